"""Acts on the times that rows hold: a Task's wake, the end of a snooze, an expiry."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from agentd.core.settings import Settings
from agentd.gate import approvals, grants
from agentd.gate.queries import APPROVAL_EXPIRIES, APPROVAL_REMINDERS, GRANT_EXPIRIES
from agentd.gate.rows import Action, Approval
from agentd.messaging import alarms, channels
from agentd.messaging.faults.queries import FLAPS_DUE, INCIDENTS_DUE
from agentd.messaging.faults.rows import Incident
from agentd.messaging.queries import (
    ALARM_EXPIRIES,
    alarms_matching,
)
from agentd.messaging.rows import Alarm
from agentd.runs import endings, lifecycle
from agentd.runs.queries import any_task_is_ready
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Due, Tx
from agentd.store.queries import latest_written
from agentd.store.tables import columns
from agentd.support.clock import SLIP
from agentd.tasks import budgets, notices, tasks
from agentd.tasks.queries import DEADLINES, FOLLOW_UPS, TASK_SNOOZES, WAKE_TIMES
from agentd.tasks.rows import Task
from agentd.watch import loops
from agentd.watch.conditions import firing
from agentd.watch.queries import (
    COUNT_LAPSES,
    LOOP_SNOOZES,
    last_poll,
)
from agentd.worker import Worker


def _expire(runtime: Runtime, tx: Tx, approval: Approval) -> None:
    tx.set(approval, "expired", state="expired")
    run = tx.get(Run, tx.get(Action, approval.action).run)
    why = f"the request for approval expired ({approval.summary})"
    if run.task is None:
        endings.cut_short(runtime, tx, run, why)
        return
    task = tx.get(Task, run.task)
    lifecycle.park(tx, run, f"your decision: {why}, and /continue {task.name} asks again")
    notices.stalled(tx, task, f"Task {task.name} needs you: {why}.", "Ask again")


def _moot(db: Db, settings: Settings) -> list[Alarm]:
    """Alarms about models and channels that have left the settings, and so can never recover."""
    keys = alarms.of_model("*"), alarms.of_channel("*", "*")
    sounding = [alarm for key in keys for alarm in alarms_matching(db, key)]
    return [alarm for alarm in sounding if alarm.key not in _alarms_in_use(db, settings)]


def _alarms_in_use(db: Db, settings: Settings) -> Iterator[str]:
    yield from map(alarms.of_model, settings.models)
    for channel in channels.configured(db, settings):
        yield from (alarms.of_channel(channel.id, way) for way in ("send", "receive"))
    if any_task_is_ready(db):  # Tasks need this one, even if it is missing
        yield alarms.of_model("main")


def _report(runtime: Runtime, tx: Tx, incident: Incident) -> None:
    from agentd.messaging.faults import reports

    reports.report(tx, runtime.settings, incident)


# Each act must take its row out of what is due.
TIMERS: dict[Due[Any], Callable[[Runtime, Tx, Any], None]] = {
    WAKE_TIMES: lambda _, tx, task: tasks.wake(tx, task),
    FOLLOW_UPS: lambda runtime, tx, task: tasks.follow_up(tx, runtime.settings, task),
    TASK_SNOOZES: lambda _, tx, task: tasks.resume(tx, task),
    DEADLINES: lambda _, tx, task: budgets.miss_deadline(tx, task),
    LOOP_SNOOZES: lambda _, tx, loop: loops.resume(tx, loop),
    COUNT_LAPSES: lambda _, tx, loop: firing.lapse(tx, loop),
    APPROVAL_EXPIRIES: _expire,
    APPROVAL_REMINDERS: lambda _, tx, approval: approvals.remind(tx, approval),
    GRANT_EXPIRIES: lambda _, tx, grant: grants.revoke(tx, grant),
    ALARM_EXPIRIES: lambda _, tx, alarm: alarms.expire(tx, alarm),
    FLAPS_DUE: lambda _, tx, flap: alarms.settle(tx, flap),
    INCIDENTS_DUE: _report,
}


class Timers(Worker):
    watches = tuple(name for due in TIMERS for name in columns(due.kind, due.column))
    _setbacks: int | None = None  # how many it has dealt with; None until its first step

    async def step(self) -> datetime | None:
        runtime, db = self.runtime, self.runtime.db
        while self._setbacks != (setbacks := runtime.clock.setbacks):
            if self._setbacks is not None or _is_ahead(db, runtime.now()):
                from agentd.maintenance.setbacks import mend

                async with runtime.store.write() as tx:
                    mend(runtime, tx)
            self._setbacks = setbacks
        if moot := _moot(db, runtime.settings):
            async with runtime.store.write() as tx:
                for alarm in moot:
                    alarms.clear(tx, alarm.key)
        if (first := _first(db)) and first <= runtime.now():
            async with runtime.store.write() as tx:
                for due, act in TIMERS.items():
                    # One at a time, since acting on one row may change the next.
                    while row := due.row(tx):
                        tx.cause = row.id
                        act(runtime, tx, row)
            return _first(db)
        return first


def _is_ahead(db: Db, now: datetime) -> bool:
    """Whether the clock was set back while the daemon was down, or just before."""
    return any(time and time > now + SLIP for time in (last_poll(db), latest_written(db)))


def _first(db: Db) -> datetime | None:
    return min(filter(None, (due.first(db) for due in TIMERS)), default=None)
