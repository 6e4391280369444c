"""Delivers a Loop's events in batches, within its budget. What is past the budget is held."""

from datetime import datetime, timedelta

from agentd import plugins
from agentd.calendars import accounts
from agentd.calendars.accounts import Agendas
from agentd.core.settings import Settings
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.messaging import alarms, routing
from agentd.messaging.life import stages
from agentd.messaging.queries import alarm_was_told
from agentd.messaging.rows import Notification
from agentd.runs import lifecycle
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import LAST, Db, Tx
from agentd.store.tables import columns
from agentd.support.clock import is_within
from agentd.support.text import one_line
from agentd.support.units import parse_rate
from agentd.tasks.rows import Task
from agentd.watch import alerts, outages, wakes
from agentd.watch.briefings import gathering, parts
from agentd.watch.conditions import firing, settling
from agentd.watch.doing import calls
from agentd.watch.event_queries import (
    any_ready_is_urgent,
    count_ready,
    deliver_ready_events,
    delivery_before,
    first_ready_event,
    hold_ready_events,
    last_ready_events,
    ready_events,
    undelivered_events,
)
from agentd.watch.queries import loops_behind, loops_to_release, next_release_after
from agentd.watch.rows import Event, Loop
from agentd.worker import Worker

MOST_ACTED_ON = 100  # events in one wake of a Loop with `do`
BETWEEN_TASK_NOTICES, BRIEF_HOLD = timedelta(days=1), timedelta(minutes=5)
AGENDA_KEEPS = timedelta(hours=1)


class Dispatcher(Worker):
    watches = (
        *columns(Loop, "release_at", "state"),
        *columns(Run, "state"),
        *columns(Task, "paused"),
        *columns(Agent, "mode"),
    )

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._read_at: datetime | None = None
        self._agendas: Agendas = {}

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        read_at, self._read_at = self._read_at, None
        agendas = self._agendas if is_within(AGENDA_KEEPS, read_at, now) else None
        is_awaited = False
        if _due(db, now):
            async with self.runtime.store.write() as tx:
                woken: dict[int, int] = {}
                for loop in _due(tx, now):
                    settings = self.runtime.settings
                    own = agendas if gathering.has_agenda(settings, loop) else {}
                    if own is None:
                        is_awaited = True
                    elif not _needs_own_run(tx, settings, loop, woken):
                        _release(tx, settings, loop, woken, own)
        if is_awaited and not self.jobs:
            self.spawn("agendas", self._read_agendas())
        return next_release_after(db, now)

    async def _read_agendas(self) -> None:
        """Beside the other Loops, so that a slow calendar holds up only the briefing."""
        self._agendas = await accounts.agendas(self.runtime.services())
        self._read_at = self.runtime.now()


def _release(
    tx: Tx, settings: Settings, loop: Loop, woken: dict[int, int], agendas: Agendas
) -> None:
    if first_ready_event(tx, loop.id):
        if _holds(tx, settings, loop):
            return
        through = _act(tx, settings, loop) if loop.do else LAST
        if not _deliver(tx, settings, loop, through, woken, agendas) or loop.do:
            wakes.spend(tx, loop)
    has_more = bool(loop.do and first_ready_event(tx, loop.id))
    left = undelivered_events(tx, loop.id) if has_more or loop.is_deciding else []
    tx.set(loop, release_at=tx.now if has_more else None, backlog=sum(map(firing.size, left)))


def _holds(tx: Tx, settings: Settings, loop: Loop) -> bool:
    """Hold its events if they must wait for its budget."""
    if not (until := wakes.returns(tx, loop, tx.now)):
        return False
    if (settled := settling.due(tx, loop, tx.now)) and settled <= tx.now:
        return False
    tx.cause = loop.id
    hold_ready_events(tx, loop.id, wakes.excuse(loop))
    _tell_of_hold(tx, settings, loop, until)
    # Asked again, since that notice has the latest.
    tx.set(loop, release_at=min(until, settling.due(tx, loop, tx.now) or until))
    return True


def _tell_of_hold(tx: Tx, settings: Settings, loop: Loop, until: datetime) -> None:
    """Else the last word on a value or a state could stand for an hour, and be false."""
    [last] = last_ready_events(tx, loop.id, LAST, 1)
    is_urgent = loop.urgent or any_ready_is_urgent(tx, loop.id, LAST)
    matters = is_urgent or alerts.follows_state(loop, last)
    if not (matters and firing.is_told(loop, last)) or _hold_was_told(tx, loop):
        return
    task = tx.name_of(Task, loop.task) if loop.then != "notify" else None
    notice = alarms.notice(alarms.of_wakes(loop), alerts.holding(settings, loop, last, until, task))
    notice.urgent = pressing(loop) or is_urgent
    notice.to = routing.of_loop(settings, loop, notice.urgent)
    tx.add(notice, cause=last.id)


def _hold_was_told(tx: Tx, loop: Loop) -> bool:
    """Lately. A Task may work for days with no word, and should not become noisy by being busy."""
    span = parse_rate(loop.wakes).per
    if loop.task and loop.then != "notify":
        span = max(span, BETWEEN_TASK_NOTICES)
    return alarm_was_told(tx, str(alarms.of_wakes(loop)), tx.now - span)


def _act(tx: Tx, settings: Settings, loop: Loop) -> int:
    """Start `do` for the first ready events, and return the id of the last of them."""
    events = ready_events(tx, loop.id, MOST_ACTED_ON)
    for event in events:
        if event.fired:
            calls.start(tx, settings, loop, event)
            if not firing.is_told(loop, event):
                tx.set(event, "recorded", state="recorded", reason="")
    return events[-1].id


def _deliver(
    tx: Tx, settings: Settings, loop: Loop, through: int, woken: dict[int, int], agendas: Agendas
) -> bool:
    """Returns whether an incident took the events, which uses no wake.

    `woken` maps Tasks to their new Runs, so that Loops which fire together wake once.
    """
    first = first_ready_event(tx, loop.id)
    if not first or first > through:
        return False
    tx.cause = first
    briefing = gathering.gather(tx, settings, loop, agendas) if loop.then == "brief" else ""
    if briefing and loop.task:
        task = tx.get(Task, loop.task)
        tx.cause = lifecycle.start(tx, task, parts.WAKE, briefing=briefing).id
    elif briefing:
        to = routing.of_loop(settings, loop, urgent=True)
        tx.cause = tx.add(Notification(text=briefing, urgent=True, loop=loop.id, to=to)).id
    elif loop.task and loop.then != "notify":
        if loop.task not in woken:
            task = tx.get(Task, loop.task)
            woken[task.id] = lifecycle.start(tx, task, _wake(settings, loop)).id
        tx.cause = woken[loop.task]
    else:
        events, count = _batch(tx, loop, through)
        alert = _notification(tx, settings, loop, events, count, through)
        if delivery := outages.hand_over(tx, loop, events, count, alert.message):
            tx.cause = delivery
            deliver_ready_events(tx, loop.id, delivery, through)
            return True
        alert.to = routing.of_loop(settings, loop, alert.urgent)
        if joined := _left_waiting(tx, loop, events):
            alert.to = routing.also(alert.to, joined)
        if count == 1:
            outages.mark(alert, loop, events[0])
        tx.cause = tx.add(alert).id
    deliver_ready_events(tx, loop.id, tx.cause, through)
    if loop.remind and (told := tx.maybe(Notification, tx.cause)):
        stages.begin(tx, told, loop)
    return False


def _left_waiting(db: Db, loop: Loop, events: list[Event]) -> list[str]:
    ends = [event for event in events if loop.escalate and (event.good or not event.fired)]
    told = (db.maybe(Notification, delivery_before(db, event)) for event in ends)
    return [name for alert in told for name in stages.left_waiting(alert, loop)]


def _wake(settings: Settings, loop: Loop) -> str:
    guests = ", ".join(routing.guests_of(settings, loop))
    return "New events arrived." + (
        f" notify and send_file reach someone other than the owner ({guests})." if guests else ""
    )


def _needs_own_run(db: Db, settings: Settings, loop: Loop, woken: dict[int, int]) -> bool:
    """Loops for different people do not share a Run, so this one waits for the other's to end."""
    if not (loop.task and loop.task in woken and loop.wakes_task and settings.channels):
        return False
    other = loops_behind(db, woken[loop.task])[0]
    return {*routing.guests_of(settings, other)} != {*routing.guests_of(settings, loop)}


def pressing(loop: Loop) -> bool:
    """Its messages pass quiet hours: it is urgent, or its times are the owner's own."""
    return loop.urgent or plugins.is_punctual(loop.kind, loop.options)


def _due(db: Db, now: datetime) -> list[Loop]:
    if current_mode(db) != "running":
        return []
    return loops_to_release(db, now)


def _batch(db: Db, loop: Loop, through: int) -> tuple[list[Event], int]:
    """The events that an alert shows, and how many it stands for."""
    count = count_ready(db, loop.id, through)
    most = alerts.MOST_SAID if loop.say else alerts.LISTED
    if count > most and not loop.say:
        [last] = last_ready_events(db, loop.id, through, 1)
        if not alerts.follows_state(loop, last):
            return ready_events(db, loop.id, most), count
    return last_ready_events(db, loop.id, through, most), count


def _further_hold(tx: Tx, settings: Settings, loop: Loop, last: Event) -> str:
    """A hold is told once in a while, so in between the alert before it must say so."""
    until = wakes.returns(tx, loop, tx.now, spending=1)
    if not until or until - tx.now < BRIEF_HOLD:
        return ""
    if alerts.follows_state(loop, last) and _hold_was_told(tx, loop):
        return f"Further changes are held until {settings.local(until)}."
    return ""


def _notification(
    tx: Tx, settings: Settings, loop: Loop, events: list[Event], count: int, through: int
) -> Notification:
    alert = alerts.message(settings, loop, events, count)
    alert = alerts.with_line(alert, _further_hold(tx, settings, loop, events[-1]))
    if loop.reading and loop.current and any(event.state == "held" for event in events):
        # A filter hides the changes back.
        alert = alerts.with_line(alert, f"Now: {one_line(loop.current)}")
    notification = Notification.of(
        alert,
        urgent=pressing(loop) or any_ready_is_urgent(tx, loop.id, through),
        task=loop.task,
        loop=loop.id,
    )
    notification.text = alerts.text(alert)
    return notification
