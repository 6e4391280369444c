"""How a Task's row changes. Operations, tools and timers all come here."""

import json
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from agentd.core.errors import Conflict, Invalid
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.messaging import alarms
from agentd.messaging.life import stages
from agentd.messaging.queries import open_alerts_of, run_that_caused
from agentd.messaging.rows import Notification
from agentd.runs import lifecycle, taint
from agentd.runs.queries import open_runs, ready_runs, run_that_noted, stranded_run
from agentd.runs.rows import Run
from agentd.secrets import entrusting
from agentd.store.db import Db, Tx
from agentd.support.text import clip, printable
from agentd.support.units import parse_time, require_future
from agentd.tasks import budgets, notices, plans, questions
from agentd.tasks.code import accounts, places
from agentd.tasks.queries import (
    dependencies_of,
    items_of,
    open_children,
    open_descendants,
    unfinished_among,
    unstopped_task,
)
from agentd.tasks.rows import Direction, Outcome, Question, Task
from agentd.tasks.spec import TaskSpec
from agentd.tasks.waits import waits
from agentd.watch import loops
from agentd.watch.event_queries import events_of
from agentd.watch.queries import loops_behind, loops_of

WAITS, _FOLLOW_UP_SET = "waits until", "follow-up set"  # in the journal
_PLAIN = ("goal", "done_when", "constraints", "check", "stop_when", "protect", "evaluate", "model")


class Place(NamedTuple):
    """Where a child stands."""

    parent: Task
    after: list[int]
    only: dict[str, list[str]]


def create(
    tx: Tx, settings: Settings, spec: TaskSpec, by: Run | None = None, place: Place | None = None
) -> Task:
    """A Task that a Run creates starts once that Run has ended, with its Loops and grants."""
    if unstopped_task(tx, spec.name):
        raise Conflict(f"a Task named {spec.name!r} is open; stop it or choose another name")
    task = Task(name=spec.name, by_owner=by is None, **_columns(settings, tx.now, spec))
    _require_entrusted(tx, task.code)
    task.per_incident = not place
    task.set_up_by = by.id if by and not spec.start else None
    if place:
        task.parent, task.after, task.only = place.parent.id, place.after, place.only
        task.awaits = [each.id for each in unfinished_among(tx, place.after)]
        task.constraints = [*dict.fromkeys(place.parent.constraints + task.constraints)]
        task.model = task.model or place.parent.model
        if place.parent.code:
            task.code = place.parent.code
            task.git = {"onto": place.parent.git.get("branch", "")}
            task.protect = [*dict.fromkeys(place.parent.protect + task.protect)]
            if spec.items or "ITEM" not in place.parent.check:
                task.check = task.check or place.parent.check
    task.follow_up = follow_up_time(settings, tx.now, spec.follow_up)
    task.follow_up_said = spec.follow_up or ""
    task.allowance = budgets.is_allowance(task)
    tx.add(task)
    if place:
        tx.set(place.parent, awaits=[*place.parent.awaits, task.id])
    tx.cause, cause = task.id, tx.cause
    plans.add(tx, task, spec.items, spec.depends)
    if spec.start and not task.awaits:
        lifecycle.start(tx, task, "The Task was just created.", after=by.id if by else None)
    tx.cause = cause
    return task


def written(db: Db, task: Task) -> dict[str, Any]:
    """A stored Task's fields as they would be written."""
    return {name: getattr(task, name) for name in ("name", *_PLAIN)} | {
        "budget": task.budget or None,
        "code": task.code or None,
        "follow_up": task.follow_up and task.follow_up.isoformat(),
        "items": [item.title for item in items_of(db, task.id)],
        "depends": dependencies_of(db, task.id),
    }


def amend(tx: Tx, settings: Settings, task: Task, changes: dict[str, Any]) -> None:
    """Change the contract. Only the owner comes here."""
    _require_open(task)
    if changes.get("name", task.name) != task.name:
        raise Invalid("name: it cannot be changed; stop this Task and create another")
    old = written(tx, task)
    if "items" in changes and isinstance(kept := changes["items"], list):
        old["depends"] = {
            a: [b for b in bs if b in kept] for a, bs in old["depends"].items() if a in kept
        }
    spec = validated(TaskSpec, old | changes)
    columns = _columns(settings, tx.now, spec)
    _require_entrusted(tx, columns["code"])
    moved = any(columns["code"].get(key) != task.code.get(key) for key in ("repo", "base"))
    if moved and (task.git or task.steps or task.parent):
        raise Invalid("code: repo and base cannot change once it has begun; create another Task")
    tx.set(task, f"changed {', '.join(changes)}", **columns)
    if "code" in changes:
        for child in open_children(tx, task):
            amend(tx, settings, child, {"code": task.code or None})
    if changes.keys() & {"items", "depends"}:
        plans.replace(tx, task, spec.items, spec.depends)
    if "budget" in changes:
        budgets.release(tx, task)
    if "follow_up" in changes:
        set_follow_up(tx, settings, task, spec.follow_up)


def _require_entrusted(db: Db, code: dict[str, Any]) -> None:
    entrusting.require(
        entrusting.of_code(code),
        lambda: (route for task in db.every(Task) for route in entrusting.of_code(task.code)),
    )


def follow_up_time(settings: Settings, now: datetime, text: str | None) -> datetime | None:
    if not text or text.strip().lower() in ("", "none"):
        return None
    try:
        moment = parse_time(text, now, settings.zone)
    except Invalid as error:
        raise Invalid(f"follow_up: {error}") from None
    if moment <= now:
        raise Invalid(f"follow_up: that time has passed; it is now {settings.local(now)}")
    return moment


def set_follow_up(tx: Tx, settings: Settings, task: Task, text: str | None) -> None:
    _require_open(task)
    if moment := follow_up_time(settings, tx.now, text):
        tx.set(task, _FOLLOW_UP_SET, settings.local(moment), follow_up=moment)
    elif task.follow_up:
        tx.set(task, "follow-up removed", follow_up=None)


def follow_up(tx: Tx, settings: Settings, task: Task) -> None:
    """Its time has come."""
    wake = (
        f"Its follow-up, set for {settings.local(task.follow_up or tx.now)}, is due, and the Task "
        "has not finished. Check what has come since, and do what the goal says for this case. "
        "It fires once; update_task sets another."
    )
    lifecycle.start(tx, task, wake, timed=True, resumes=run_that_noted(tx, task.id, _FOLLOW_UP_SET))
    tx.set(task, follow_up=None)


def wake(tx: Tx, task: Task) -> None:
    """The time of its `wait` has come."""
    why = f"The time that you were waiting for has come: {task.wait_reason}"
    lifecycle.start(tx, task, why, timed=True, resumes=run_that_noted(tx, task.id, WAITS))
    tx.set(task, wake_at=None, wait_reason="")


def _columns(settings: Settings, now: datetime, spec: TaskSpec) -> dict[str, Any]:
    if spec.model and spec.model not in settings.models:
        raise Invalid(f"model: use one of {', '.join(settings.models)}")
    code = places.resolved(spec.code).model_dump(exclude_defaults=True) if spec.code else {}
    return (
        spec.model_dump(include=set(_PLAIN))
        | {"code": code}
        | budgets.columns(settings, now, spec.budget)
    )


def pause(tx: Tx, task: Task, until: datetime | None = None) -> None:
    """Its Loops keep watching, and their events wait for it."""
    _require_open(task)
    require_future(until, tx.now)
    together = {each.id for each in _paused_with(tx, task)}
    for each in (task, *open_descendants(tx, task)):
        # A longer pause that a child was given for itself stands.
        is_longer = each.paused and (not each.resume_at or (until and each.resume_at > until))
        if not is_longer or each.id in together:
            tx.set(each, "snoozed" if until else "paused", paused=True, resume_at=until)


def _paused_with(tx: Tx, task: Task) -> list[Task]:
    """The Task if it is paused, and those below it whose pause ends when its own does."""
    below = open_descendants(tx, task) if task.paused else []
    return [each for each in (task, *below) if each.paused and each.resume_at == task.resume_at]


def resume(tx: Tx, task: Task) -> None:
    """End a pause. If there is none, restart a Task that was cut short or awaits nothing."""
    _require_open(task)
    if task.paused:
        for each in _paused_with(tx, task):
            tx.set(each, "resumed", paused=False, resume_at=None)
        return
    for run in open_runs(tx, task.id):
        if run.delay:
            lifecycle.unpark(tx, run)
    if task.trouble or not any(waits(tx, task)):
        _restart(tx, task, "The owner asked you to go on.")
        tx.set(task, "resumed", trouble="")


def tell(
    tx: Tx,
    settings: Settings,
    task: Task,
    words: str,
    once: bool = False,
    about: Notification | None = None,
    answers: Question | None = None,
    aside: bool = False,
) -> None:
    """Give a Task the owner's own words. With `once`, only the Run that they start sees them.

    Unless the question that it `answers` is given, they answer the message of the Task's that
    they are `about`, or else, unless said as an `aside`, its only open question.
    Where that leaves a doubt, the Task is shown its questions, and they stay open.
    """
    _require_open(task)
    said = Direction(text=printable(words), date=settings.local(tx.now), once=once)
    wake = f"The owner has just said: {json.dumps(said['text'], ensure_ascii=False)}"
    reply_to = about if about and about.task == task.id and not about.approval else None
    only = task.questions[0] if len(task.questions) == 1 and not aside else None
    meant = task.open_question(reply_to.id) if reply_to else answers or only
    if meant:
        said["question"], said["asked"] = clip(meant["text"], questions.LONGEST), meant["asked"]
        wake += f' It may answer your question: "{meant["text"]}" If it does not, ask again.'
    elif reply_to:
        text = reply_to.message.body or reply_to.text
        said["question"], said["asked"] = clip(text, questions.LONGEST), reply_to.id
        quoted = json.dumps(clip(text, 2000), ensure_ascii=False)
        wake += f" It is a reply to your earlier message {quoted}."
    resumes = run_that_caused(tx, said["asked"]) if "asked" in said else None
    if task.questions and not meant and not (reply_to and reply_to.kind == "decision"):
        listed, events = questions.candidates(tx, task)
        events += [each.id for each in events_of(tx, resumes.id, 1)] if resumes else []
        resumes = resumes or run_that_caused(tx, task.questions[-1]["asked"])
        run = _restart(tx, task, f"{wake} {listed}", resumes)
        tx.set(run, earlier=sorted(set(events)))
        said["run"] = run.id
    else:
        _restart(tx, task, wake, resumes)
    rest = [each for each in task.questions if each != meant]
    tx.set(task, "directed", directions=[*task.directions, said], questions=rest, trouble="")


def pass_note(tx: Tx, settings: Settings, task: Task, note: str) -> None:
    """What the owner said in approving something for the Task. It wakes nothing."""
    if note.strip():
        said = Direction(text=note, date=settings.local(tx.now), once=False)
        tx.set(task, "directed", directions=[*task.directions, said])


def _restart(tx: Tx, task: Task, wake: str, resumes: Run | None = None) -> Run:
    """Start a Run. If the last one was cut short, this one takes over its events and its work."""
    if earlier := stranded_run(tx, task.id):
        return lifecycle.rescue(tx, task, wake, earlier, resumes)
    return lifecycle.start(tx, task, wake, resumes=resumes)


def stop(tx: Tx, task: Task, outcome: Outcome, summary: str = "") -> None:
    """End the Task with its Runs and Loops. Its history stays."""
    _require_open(task)
    tx.set(task, outcome, outcome=outcome, summary=printable(summary))
    tx.set(task, awaits=[], wake_at=None, follow_up=None, questions=[], trouble="")
    tx.set(task, paused=False, resume_at=None, overdue=False)
    alarms.clear(tx, alarms.of_task(task))
    for child in open_children(tx, task):
        if not tx.get(Task, child.id).outcome:
            stop(tx, child, "cancelled", "Its parent stopped.")
    for run in open_runs(tx, task.id):
        lifecycle.end(tx, run, "stopped", f"the Task stopped ({outcome})")
    for loop in loops_of(tx, task.id, ended=True):
        loops.end(tx, loop)
    if task.parent and not (parent := tx.get(Task, task.parent)).outcome:
        for other in (*open_children(tx, parent), parent):
            _hear_of(tx, tx.get(Task, other.id), task)


def complete(tx: Tx, task: Task, summary: str, verdict: str = "") -> None:
    """The counts in the report come from rows. A child reports to its parent alone."""
    where = _whereabouts(tx, task) if task.code and not task.parent else ""
    stop(tx, task, "done", summary)
    if not task.parent:
        facts = "\n".join(filter(None, [plans.report(tx, task), where, verdict]))
        result = notices.saying(f"Task {task.name} is done:", summary, facts)
        report = tx.add(Notification.of(result, task=task.id))
        if run := run_that_caused(tx, report.id):  # it may be the only word of what woke that Run
            woke = loops_behind(tx, run.id)
            tx.set(report, urgent=any(loop.urgent for loop in woke))
            untold = (loop for loop in woke if not open_alerts_of(tx, loop.id))
            stages.begin(tx, report, *untold)


def _whereabouts(tx: Tx, task: Task) -> str:
    runs = open_runs(tx, task.id)
    account = accounts.tell(tx, task, runs[-1].id if runs else 0)
    is_empty = task.git.get("head") == task.git.get("base")
    if "branch" in task.git or task.git.get("uncommitted") or is_empty:
        return account
    return f"Its work is on the branch {places.branch_name(task)} in {task.code['repo']}."


def _hear_of(tx: Tx, task: Task, ended: Task) -> None:
    if task.outcome or (ended.id not in task.after and ended.parent != task.id):
        return
    taint.pass_on(tx, task, ended.taint)  # it will read that Task's result
    if ended.id in task.after and ended.outcome != "done":
        stop(tx, task, "failed", f"It needed Task {ended.name}, which is {ended.outcome}.")
    elif ended.id in task.awaits:
        tx.set(task, awaits=[id for id in task.awaits if id != ended.id])
        if not task.awaits:
            maker = run_that_caused(tx, ended.id) if ended.parent == task.id else None
            lifecycle.start(
                tx, task, "The Tasks that you were waiting for have ended.", resumes=maker
            )


def will_wake(db: Db, task: Task) -> bool:
    """Whether anything but the Run in hand will bring the Task back."""
    # Trouble does not count, since the Run in hand clears it as it ends.
    untroubled = replace(task, trouble="")
    has_reason = any(wait.kind != "run" for wait in waits(db, untroubled))
    return has_reason or len(ready_runs(db, task.id)) > 1


def _require_open(task: Task) -> None:
    if task.outcome:
        raise Conflict(f"Task {task.name} has stopped ({task.outcome}); create a new one")
