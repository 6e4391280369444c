"""Every change of a Run's state: ready, parked for the owner or a Device, or ended.

A ready Run moves on when it is due. Its `delay` says what it waits for until then.
"""

from datetime import datetime

from agentd.gate import ledger
from agentd.gate.action_queries import has_notified, unfinished_actions
from agentd.messaging.rows import Notification
from agentd.runs.queries import (
    count_steps,
    drop_opening,
    drop_photos,
    runs_held_by,
    runs_waiting_for_a_model,
)
from agentd.runs.rows import EndedAs, Run
from agentd.store.db import Db, Tx
from agentd.tasks.code import accounts
from agentd.tasks.queries import tasks_set_up_by
from agentd.tasks.rows import Task
from agentd.watch.briefings import parts
from agentd.watch.event_queries import carry_events_over, first_events_by_loop
from agentd.watch.queries import loops_whose_judge_failed
from agentd.watch.rows import Loop


def start(
    tx: Tx,
    task: Task,
    wake: str,
    after: int | None = None,
    briefing: str = "",
    timed: bool = False,
    resumes: Run | None = None,
) -> Run:
    run = Run(task=task.id, role=task.role, wake=wake, due=tx.now)
    run.resumes = resumes.id if resumes else None
    run.after, run.briefing, run.timed = after, briefing, timed
    run.branch = resumes.branch if resumes else ""
    return tx.add(run, "started", detail=wake)


def start_turn(tx: Tx, message: int) -> Run:
    """A Run that answers the owner in chat."""
    return tx.add(Run(task=None, wake="The owner wrote.", message=message, due=tx.now))


def start_do(tx: Tx, loop: Loop, event: str) -> Run:
    """A Run that makes a Loop's calls, with values from the outside text of this `event`."""
    run = Run(task=None, loop=loop.id, role="do", wake=f"It acts on {event}.", due=tx.now)
    run.taint = [event]
    return tx.add(run, "started")


def take_over(tx: Tx, run: Run, earlier: Run, events_after: int | None = 0) -> None:
    """`run` goes on with the work of `earlier`, and with its events past an id (None: none)."""
    tx.set(run, earlier=[] if run.resumes else earlier.earlier)
    tx.set(run, since=earlier.since or earlier.id, resumes=run.resumes or earlier.resumes)
    tx.set(run, branch=earlier.branch)
    tx.set(earlier, stranded=False)
    if events_after is not None:
        cause, tx.cause = tx.cause, run.id
        carry_events_over(tx, earlier.id, run.id, events_after)
        tx.cause = cause


def rescue(tx: Tx, task: Task, wake: str, earlier: Run, resumes: Run | None = None) -> Run:
    """Start a Run that takes over from one that was cut short."""
    wake = f"{wake} An earlier Run was cut short: {earlier.ending}."
    # It was a second try, and got no answer either: the provider may refuse an event's text.
    refused = earlier.since and not count_steps(tx, earlier.id)
    run = start(
        tx, task, wake + where_events_are(tx, earlier) if refused else wake, resumes=resumes
    )
    take_over(tx, run, earlier, events_after=None if refused else 0)
    return run


def pass_briefing_on(tx: Tx, run: Run, shown: int) -> None:
    """What the model was not shown of the Run's briefing goes to a further Run."""
    if 0 < shown < len(run.briefing) and not count_steps(tx, run.id):
        start(tx, tx.get(Task, run.task or 0), parts.WAKE, briefing=parts.rest(run.briefing, shown))
        tx.set(run, briefing=run.briefing[:shown])


def where_events_are(db: Db, run: Run) -> str:
    return "".join(
        f'\nIt woke for these: read_events(loop="{loop}", after={first - 1})'
        for loop, first in first_events_by_loop(db, run.id).items()
    )


def delay(tx: Tx, run: Run, why: str, until: datetime | None) -> None:
    """It keeps its place in line. With no `until`, it waits for `retry_delayed`."""
    tx.set(run, "" if why == run.delay else "delayed", why, delay=why, due=until)


def proceed(tx: Tx, run: Run) -> None:
    """What it waited for has come."""
    tx.set(run, delay="", due=tx.now)


def park(tx: Tx, run: Run, why: str = "", *, device: str = "", over_budget: bool = False) -> None:
    """It steps aside, so that its Task's other events get through.

    With no `why`, an approval or an unknown outcome says what it waits for.
    """
    if run.state == "ended":
        return
    tx.set(
        run,
        "parked",
        why,
        state="parked",
        due=None,
        delay=why,
        device=device,
        over_budget=over_budget,
    )


def unpark(tx: Tx, run: Run) -> None:
    """Let a Run go on now. If it still lacks a decision, it parks again at no cost."""
    if run.state != "ended":
        tx.set(run, "resumed", state="ready", due=tx.now, delay="", device="", over_budget=False)


def retry_delayed(tx: Tx) -> None:
    """What held Runs and judges up (a model, the budget) may have changed."""
    for run in runs_waiting_for_a_model(tx):
        tx.set(run, due=tx.now)
    for loop in loops_whose_judge_failed(tx):
        tx.set(loop, judge_at=tx.now)


def end(tx: Tx, run: Run, ended_as: EndedAs, why: str = "") -> None:
    """It leaves no action in the air, and no briefing unsent."""
    ending = why or ended_as
    unfinished = unfinished_actions(tx, run.id)
    interrupted = any(each.state == "started" and each.effect == "own" for each in unfinished)
    for action in unfinished:
        ledger.interrupt(tx, action, ending)
    tx.set(
        run,
        "ended",
        ending,
        state="ended",
        ended_as=ended_as,
        ending=ending,
        due=None,
        delay="",
        after=None,
    )
    drop_opening(tx, run.id)
    drop_photos(tx, run.id)
    if run.task and not run.loop:
        accounts.close(tx, run, interrupted)
    if run.briefing and _is_owed(tx, run):
        tx.add(Notification(text=run.briefing, urgent=True, task=run.task), cause=run.id)
    for held in runs_held_by(tx, run.id):
        tx.set(held, after=None)
    for made in tasks_set_up_by(tx, run.id):
        tx.set(made, set_up_by=None)


def _is_owed(db: Db, run: Run) -> bool:
    """Its briefing. A Task that is done has reported, but only on the parts that it has read."""
    outcome = db.get(Task, run.task or 0).outcome
    if outcome:
        return outcome == "done" and not count_steps(db, run.id)
    return not has_notified(db, run.id)
