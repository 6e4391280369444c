"""What a Task is waiting for, read from rows, and the state that follows from it."""

from collections.abc import Container, Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from agentd.gate.action_queries import unknown_actions
from agentd.gate.queries import pending_approvals_of
from agentd.runs.queries import open_runs
from agentd.store.db import Db, Tx
from agentd.support.units import show_duration, show_time
from agentd.tasks import notices
from agentd.tasks.queries import unfinished_among
from agentd.tasks.rows import Task
from agentd.tasks.state import Wait, derive
from agentd.watch.conditions import filters, mentions
from agentd.watch.queries import loops_that_may_wake
from agentd.watch.rows import Loop
from agentd.watch.spec import parse_count


def waits(db: Db, task: Task, exact: bool = True) -> Iterator[Wait]:
    """Unless they are to be `exact`, their words have no ids and no filters."""
    if task.outcome:
        return
    found = _waits(db, task, exact)
    if first := next(found, None):
        yield first
        yield from found
    elif task.set_up_by:  # a new Loop's preview may take most of a minute
        yield Wait("delay", "its Loop to be set up")


def _waits(db: Db, task: Task, exact: bool) -> Iterator[Wait]:
    runs = open_runs(db, task.id)
    first = next((run for run in runs if run.state == "ready"), None)  # the others queue behind it
    for run in runs:
        if run.after:
            yield Wait("delay", "the Run that sets it up to end" if exact else "its start")
        elif run.delay:
            yield Wait(
                "delay" if run.state == "ready" or run.device else "owner", run.delay, run.due
            )
        elif run is first:
            yield Wait("run", f"Run {run.id} to end" if exact else "its current work to end")
    for approval in pending_approvals_of(db, task.id):
        which = f" {approval.id}: {approval.summary}" if exact else ""
        yield Wait("owner", f"your approval{which}")
    for action in unknown_actions(db, task.id):
        which = f"action {action.id}" if exact else "this"
        yield Wait("owner", f"your word on whether {which} happened: {action.summary}")
    for question in task.questions:
        yield Wait("owner", f"your answer: {question['text']}")
    if task.trouble:
        yield Wait("owner", f"your decision: {task.trouble}")
    if task.overdue:
        more = f"/more {task.name} gives it another day"
        yield Wait("owner", f"your decision: its deadline has passed, and {more}")
    if task.awaits:
        names = ", ".join(each.name for each in unfinished_among(db, task.awaits))
        yield Wait("task", f"these Tasks to end: {names}")
    if task.wake_at:
        yield Wait("time", task.wait_reason, task.wake_at)
    if task.follow_up:
        yield Wait("time", "its follow-up", task.follow_up)
    for loop in loops_that_may_wake(db, task.id):
        over = loop.state == "ended" or loop.given_up
        if loop.wakes_task and (loop.release_at or loop.is_deciding or not over):
            note = f" ({loop.state})" if loop.state in ("paused", "failing") else ""
            yield Wait(
                "loop", f"Loop {loop.name}{note}" + (f": {condition(loop)}" if exact else "")
            )


def _matches(loop: Loop, exact: bool) -> str:
    most, within = parse_count(loop.count or 1)
    is_code = loop.kind == "command" and loop.about and not exact
    parts = [
        "what its command reports" if is_code else loop.watching,
        loop.open and "(with the text behind each link)",
        loop.mentions and mentions.wording(loop.mentions),
        loop.when and (f"where {loop.when}" if exact else f"({filters.in_brief(loop.when)})"),
        loop.ask and f'if "{loop.ask}"',
        loop.lasting and f"lasting {loop.lasting}",
        loop.count and f"({most} at a time{f', within {show_duration(within)}' if within else ''})",
        loop.clears and "(and when that is over)",
    ]
    return " ".join(part for part in parts if isinstance(part, str) and part)


def condition(loop: Loop, exact: bool = True) -> str:
    """What makes a Loop fire. Only the `exact` words spell out its filter or command."""
    matches = _matches(loop, exact)
    if not loop.silence or loop.state == "ended":
        return matches
    if not loop.deadline:
        return f"{matches} ({_unarmed(loop)})"
    silence = silence_span(loop, "until")
    if loop.begun_at:
        silence = f"until {silence_time(loop, loop.deadline)} (a job has started)"
    return f"no {matches} {silence}" if loop.then == "record" else f"{matches}, or none {silence}"


def _unarmed(loop: Loop) -> str:
    if not loop.silent_at and loop.silent and loop.repeats_silence:
        return "silent now; the next event starts a new wait"
    if not loop.silent_at:
        return "its deadline is over"
    if loop.state == "paused" or loop.given_up:
        return "its deadline cannot fire until it is resumed"
    return "its deadline cannot fire until its judge works"


def silence_span(loop: Loop, until: str) -> str:
    """Its duration, or its deadline after the word `until`."""
    if loop.repeats_silence and not loop.silence_words:
        return f"for {loop.silence}" + (f" and {loop.grace} of grace" if loop.grace else "")
    due = f", though due {loop.silence_words}" if loop.silence_words else ""
    return f"{until} {silence_time(loop, loop.silent_at)}{due}" if loop.silent_at else "in time"


def silence_time(loop: Loop, moment: datetime) -> str:
    if loop.silence_zone:
        return show_time(moment, ZoneInfo(loop.silence_zone))
    # An earlier release kept no zone, but a time has its offset.
    written = None if loop.repeats_silence else datetime.fromisoformat(loop.silence or "").tzinfo
    return show_time(moment, written or UTC)


def _deciding(db: Db, task: Task) -> list[Wait]:
    """Loops come last, and one of them says as much about a Task's state as thousands."""
    reasons = []
    for wait in waits(db, task):
        reasons.append(wait)
        if wait.kind == "loop":
            break
    return reasons


def derive_states(tx: Tx, in_reply: Container[int] = ()) -> None:
    """Derive the state of each Task that `tx` touched. Every write ends with this.

    The Tasks `in_reply` need no notice, since a receipt is about to say how they stand.
    """
    while tx.touched:
        task = tx.get(Task, tx.touched.pop())
        reasons = _deciding(tx, task)
        state = derive(task, reasons)
        if state == task.state:
            continue
        tx.set(task, state, state=state)
        if state == "needs_review" and not reasons and task.id not in in_reply:
            text = (
                f"Task {task.name} has nothing left that would wake it. Say what it should watch."
            )
            notices.stalled(tx, task, text)
