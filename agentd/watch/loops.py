"""How a Loop's row changes. Operations, tools and timers all come here."""

from collections.abc import Set
from datetime import datetime

from agentd.core.errors import AgentdError, Conflict, Invalid, Refused
from agentd.core.kinds import Found
from agentd.messaging import alarms
from agentd.messaging.faults import incidents
from agentd.messaging.life import stages
from agentd.messaging.rows import Notification
from agentd.runs import lifecycle
from agentd.runs.queries import open_runs_of_do
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.support.text import one_line
from agentd.support.units import require_future
from agentd.tasks.rows import Task
from agentd.watch import checks, intake, silence, sources
from agentd.watch.conditions import firing, readings, renaming
from agentd.watch.ending import forget, forget_states, retire
from agentd.watch.event_queries import shelve_undelivered
from agentd.watch.queries import forget_wakes, has_told_state, live_loop
from agentd.watch.rows import Loop, LoopState
from agentd.watch.spec import FIELDS

Baseline = Found | AgentdError
NEW_URL = "given a new URL"  # in the journal


async def baseline(runtime: Runtime, loop: Loop) -> Baseline:
    """A new Loop's first check. A source that is down makes it failing; a mistake is raised."""
    outcome = await sources.check(runtime, loop)
    if isinstance(outcome, Invalid | Refused):
        raise outcome
    return outcome


def require_free_name(db: Db, name: str) -> None:
    if live_loop(db, name):
        raise Conflict(f"a Loop named {name!r} exists; change that one or choose another name")


def webhook_named(db: Db, name: str) -> Loop:
    loop = db.named(Loop, name)
    if loop.kind != "webhook":
        raise Invalid(f"Loop {name} is of kind {loop.kind}; name a webhook Loop")
    if loop.state == "ended":
        raise Conflict(f"Loop {name} has ended; create a new one")
    return loop


def create(tx: Tx, loop: Loop, first: Baseline) -> Loop:
    require_free_name(tx, loop.name)
    _require_open_task(tx, loop)
    silence.arm(tx, tx.add(loop))
    checks.record(tx, loop, first)
    return loop


def moves(old: Loop, new: Loop) -> bool:
    """Whether a change makes the old checkpoint meaningless, so that a new baseline is needed."""
    return (old.source, old.options) != (new.source, new.options)


def change(tx: Tx, loop: Loop, new: Loop, first: Baseline | None) -> None:
    _require_alive(loop)
    _require_open_task(tx, new)
    fields = (*FIELDS, "watching", "reads")
    changes = {f: getattr(new, f) for f in fields if getattr(new, f) != getattr(loop, f)}
    if not changes:
        return
    if "name" in changes:
        require_free_name(tx, new.name)
        renaming.follow(tx, loop, new)
    was_repeating = loop.repeats_silence
    had_state, owed_an_end = loop.has_state, has_told_state(tx, loop.id)
    if "times" in changes and new.times and new.times <= loop.fired:
        raise Invalid(f"times: it has fired {loop.fired} already; give more, or end the Loop")
    tx.set(loop, f"changed {', '.join(c for c in changes if c in FIELDS)}", **changes)
    if bool(new.hook) != bool(loop.hook):  # otherwise it keeps its URL
        tx.set(loop, NEW_URL if new.hook else "", hook=new.hook)
    tx.set(loop, said=new.said)
    if changes.keys() & {"silence", "grace"}:
        silence.change(tx, loop, new, "silence" in changes, was_repeating)
    _change_memory(tx, loop, changes.keys(), had_state, moved=first is not None)
    if loop.judge_at:
        tx.set(loop, judge_at=tx.now, judge_failures=0)
    if changes.get("then") == "record" and not loop.do:
        _shelve(tx, loop, "the Loop now only records")
    elif loop.release_at:
        tx.set(loop, release_at=tx.now)
    if first:
        paused = loop.state == "paused"
        tx.set(loop, since=new.since, checkpoint=None, private_hosts=new.private_hosts)
        checks.record(tx, loop, first)  # now, or what arrives during a pause would count as old
        if owed_an_end and not has_told_state(tx, loop.id):
            now = f" Now: {one_line(loop.current)}" if loop.current else ""
            text = f"{loop.name}: It was changed, so its last alert no longer stands.{now}"
            tx.add(Notification(text=text, loop=loop.id))
        if paused and loop.state != "ended":
            tx.set(loop, state="paused", next_check=None)
    elif loop.next_check or ((loop.silence or loop.states) and loop.state == "active"):
        tx.set(loop, next_check=tx.now)  # a check reviews silence and states
    firing.end_if_spent(tx, loop)


def _change_memory(tx: Tx, loop: Loop, changes: Set[str], had_state: bool, moved: bool) -> None:
    """What matched the old condition does not count for the new one. A failure goes on."""
    if not loop.times:
        tx.set(loop, fired=0)
    if changes & {"then", "task"}:  # their ends may no longer go to the owner
        incidents.drop_alerts(tx, loop)
    if "do" in changes:
        alarms.clear(tx, alarms.of_do(loop))
    why, is_new = "the Loop was changed before it could fire", changes & {"when", "mentions", "ask"}
    if moved or is_new:
        forget(tx, loop, why, wholly=moved)
        tx.set(loop, reading=None if moved else loop.reading)
        intake.note_holding(tx, loop)
    elif had_state != loop.has_state:
        forget_states(tx, loop, why, faults=False, told=True)
    if (is_new or had_state != loop.has_state) and (reading := readings.as_item(loop)):
        checks.start_from(tx, loop, [reading], shown=True)
    if "count" in changes:
        firing.recount(tx, loop)


def pause(tx: Tx, loop: Loop, until: datetime | None = None) -> None:
    _require_alive(loop)
    require_future(until, tx.now)
    what = "snoozed" if until else "paused"
    tx.set(loop, what, state="paused", resume_at=until, next_check=None)
    incidents.paused(tx, loop)


def resume(tx: Tx, loop: Loop) -> None:
    """Also restarts a Loop that failed for good."""
    _require_alive(loop)
    state: LoopState = "failing" if loop.failures else "active"
    tx.set(loop, "resumed", state=state, resume_at=None, next_check=tx.now)


def release(tx: Tx, loop: Loop) -> None:
    """What its budget holds back goes now, since that starts anew."""
    _require_alive(loop)
    if loop.state == "paused":
        raise Conflict(f"Loop {loop.name} is paused; resume it first")
    forget_wakes(tx, loop.id)
    tx.set(loop, "given a fresh budget", release_at=tx.now)


def end(tx: Tx, loop: Loop) -> None:
    _shelve(tx, loop, "the Loop ended")
    for run in open_runs_of_do(tx, loop.id):
        lifecycle.end(tx, run, "stopped", "the Loop ended")
    alarms.clear(tx, alarms.of_do(loop))
    stages.close(tx, loop)
    retire(tx, loop)


def _shelve(tx: Tx, loop: Loop, reason: str) -> None:
    shelve_undelivered(tx, loop.id, reason)
    tx.set(loop, release_at=None, open_at=None, judge_at=None, backlog=0)
    alarms.clear(tx, alarms.of_judge(loop))


def _require_alive(loop: Loop) -> None:
    if loop.state == "ended":
        raise Conflict(f"Loop {loop.name} has ended; create a new one")


def _require_open_task(db: Db, loop: Loop) -> None:
    if loop.task and (task := db.get(Task, loop.task)).outcome:
        raise Conflict(f"Task {task.name} has stopped; create a new one")
