"""Repeats the alerts that nobody has answered, and resolves those that are over."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from agentd.core.messages import Fact, Message
from agentd.core.settings import Settings
from agentd.gate.rows import Action, Agent
from agentd.messaging import routing
from agentd.messaging.faults.queries import still_failing
from agentd.messaging.faults.rows import Fault
from agentd.messaging.life import stages
from agentd.messaging.life.timing import loop_of, next_reminder
from agentd.messaging.queries import open_alerts, unsent_reminders_of
from agentd.messaging.rows import Notification
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.store.rows import Journal
from agentd.store.tables import columns
from agentd.support.clock import is_within
from agentd.watch.rows import Loop
from agentd.worker import Worker

MOST_NAMED = 5  # of the earlier alerts that a reminder speaks for
PATIENCE, GLANCE = timedelta(seconds=30), timedelta(seconds=1)


class Reminders(Worker):
    """A Loop has one reminder for all its alerts to one place, and the next counts from that."""

    watches = (
        *columns(Notification, "life", "sent", "reminded"),
        *columns(Loop, "state", "states", "silent", "remind"),
        *columns(Fault, "over", "notice"),
        *columns(Agent, "mode"),
    )

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._waiting_since: dict[int, datetime] = {}

    async def step(self) -> datetime | None:
        db, settings, now = self.runtime.db, self.runtime.settings, self.runtime.now()
        groups, later = _groups(db), []
        self._waiting_since = {k: since for k, since in self._waiting_since.items() if k in groups}
        for key, alerts in groups.items():
            times = (next_reminder(db, settings, now, alert) for alert in alerts)
            due = min(filter(None, times), default=None)
            is_due = bool(due and due <= now)
            if any(_why_done(db, alert) for alert in alerts):
                async with self.runtime.store.write() as tx:
                    _tidy(tx, alerts)
            elif is_due and self._awaits_check(key, now):
                later.append(now + GLANCE)
            elif is_due:
                async with self.runtime.store.write() as tx:
                    _remind(tx, settings, alerts)
                later.append(now)
            elif due:
                later.append(due)
        return min(later, default=None)

    def _awaits_check(self, key: int, now: datetime) -> bool:
        """After downtime or a pause, the check that is due may find that all is well."""
        loop, since = self.runtime.db.maybe(Loop, key), self._waiting_since.pop(key, now)
        if loop and loop.next_check and loop.next_check <= now and is_within(PATIENCE, since, now):
            self._waiting_since[key] = since
        return key in self._waiting_since


def _groups(db: Db) -> dict[int, list[Notification]]:
    """By the id of their Loop. Any other alert stands alone, under its own."""
    groups = defaultdict(list)
    for alert in open_alerts(db):
        groups[(alert.kind == "news" and alert.loop) or alert.id].append(alert)
    return groups


def _why_done(db: Db, alert: Notification) -> str:
    if alert.life == "firing" and not _loop_reminds(db, alert):
        return "its Loop no longer reminds"
    return stages.why_over(db, alert)


def _loop_reminds(db: Db, alert: Notification) -> bool:
    loop = loop_of(db, alert)
    return bool(loop and loop.remind and alert.kind == "news")


def _still_open(tx: Tx, alerts: list[Notification]) -> list[Notification]:
    return [fresh for each in alerts if (fresh := tx.get(Notification, each.id)).is_open]


def _tidy(tx: Tx, alerts: list[Notification]) -> None:
    for alert in _still_open(tx, alerts):
        if why := _why_done(tx, alert):
            tx.cause = alert.id
            stages.resolve(tx, alert, why)


def _remind(tx: Tx, settings: Settings, alerts: list[Notification]) -> None:
    alerts = [alert for alert in _still_open(tx, alerts) if not _why_done(tx, alert)]
    due = [a for a in alerts if (at := next_reminder(tx, settings, tx.now, a)) and at <= tx.now]
    if not due:
        return
    # One route at a time, since each may be for other people.
    alerts, due = ([a for a in some if a.to == due[0].to] for some in (alerts, due))
    told = [alert for alert in alerts if alert in due or (alert.life == "firing" and alert.sent)]
    is_ignored = any(alert.life == "firing" for alert in due)
    tx.cause = told[-1].id
    for alert in told:
        for earlier in unsent_reminders_of(tx, alert.id):  # or an outage would pile them up
            tx.set(earlier, "collapsed", "a newer reminder took its place", state="collapsed")
        if alert.life == "snoozed":
            stages.wake(tx, alert, _loop_reminds(tx, alert))
        tx.set(alert, reminded=tx.now)
    reminder = Notification.of(
        _message(tx, settings, told),
        urgent=any(alert.urgent for alert in told),
        loop=told[-1].loop,
        follows=told[-1].id,
        to=told[-1].to,
    )
    loop = loop_of(tx, told[-1])
    if is_ignored and loop and loop.escalate:  # the end of a snooze is no reason to call others
        barred = routing.guests(settings, loop.escalate) if _is_report(tx, told[-1]) else []
        reminder.to = routing.also(reminder.to, (n for n in loop.escalate if n not in barred))
    why = "nobody had acknowledged it" if is_ignored else "its snooze was over"
    tx.add(reminder, "reminder", detail=why)


def _is_report(db: Db, alert: Notification) -> bool:
    """Of a Task's end, which is for no guest."""
    entry = db.maybe(Journal, alert.id)
    action = db.maybe(Action, entry.cause) if entry else None
    return bool(action and action.tool != "notify")


def _message(db: Db, settings: Settings, alerts: list[Notification]) -> Message:
    *earlier, latest = alerts
    said = latest.message
    facts = [*said.facts, Fact("First told", settings.local(latest.sent or latest.created))]
    facts += [Fact("Before that", stages.excerpt(a)) for a in earlier[::-1][:MOST_NAMED]]
    if len(earlier) > MOST_NAMED:
        facts.append(Fact("Earlier ones", str(len(earlier) - MOST_NAMED)))
    if latest.incident and said.title:  # one with none is of a single Loop
        names = (loop.name for loop in still_failing(db, latest.id))
        facts.append(Fact("Failing now", ", ".join(names)))
    title = f"Reminder: {said.title}" if said.title else "Reminder"
    return replace(said, title=title, facts=facts)
