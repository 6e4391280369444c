"""The operations that send an alert, and those that answer one."""

import re
from typing import Annotated

from pydantic import Field

from agentd.core.errors import Conflict, Invalid
from agentd.core.fields import Strict, checked_by
from agentd.core.messages import Message
from agentd.core.settings import Settings
from agentd.messaging import routing, views
from agentd.messaging.life import stages, timing
from agentd.messaging.queries import open_alerts_of, read_alerts
from agentd.messaging.rows import ChannelState, Notification
from agentd.operation import operation
from agentd.shapes import TypedDict
from agentd.store.db import Db, Tx
from agentd.support.text import one_line, printable, unstyled
from agentd.support.text_fields import Line
from agentd.watch import alerts, loops
from agentd.watch.event_queries import events_behind
from agentd.watch.judging import examples
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import Channels


def _link(text: str) -> None:
    if not re.fullmatch(r"(https?://\S+)?", text):
        raise Invalid("begin it with https:// or http://, and leave no spaces in it")


class NewNotification(Strict):
    text: str = Field(pattern=r"\S", max_length=20_000, description="plain text")
    title: str = Field("", max_length=250)
    url: Annotated[str, checked_by(_link)] = Field("", max_length=2000, description="its link")
    urgent: bool = Field(False, description="passes quiet hours and digests")
    to: Channels = Field([], description="names of channels; none: the usual route")


class Snooze(Strict):
    until: str | None = Field(None, max_length=200, description="a time or a delay; default 1h")


class Dismissal(Strict):
    number: int | None = Field(None, ge=1, description="which of its events, from 1; default all")
    note: Line = Field("", description="why not, for the judge")


class Mark(Strict):
    read: bool = Field(True, description="false makes it unread again")


class Backlog(Strict):
    through: int | None = Field(None, ge=1, lt=2**63, description="the newest id; default all")


class MarkedView(TypedDict):
    marked: int


class DismissalView(TypedDict):
    examples: list[int]
    judged: bool  # its Loop has a judge, which will see them
    summary: str


@operation("POST", "/notifications", "Send the owner a message", views.notification, status=201)
def notify(tx: Tx, settings: Settings, given: NewNotification) -> Notification:
    routing.check(settings, "to", given.to)
    title, text = one_line(given.title, 250), unstyled(given.text).strip()
    if not text:
        raise Invalid("text: it holds nothing that can be shown")
    message = Message(title=title, plain=text, link=printable(given.url))
    return tx.add(Notification.of(message, urgent=given.urgent, to=given.to))


@operation("POST", "/notifications/{id}/read", "Mark an alert as read", views.notification)
def mark_read(tx: Tx, id: int, given: Mark) -> Notification:
    """Its reminders go on until it is acknowledged."""
    alert = stages.meant(tx, tx.get(Notification, id))
    tx.set(alert, read=(alert.read or tx.now) if given.read else None)
    return alert


@operation("POST", "/notifications/read", "Mark all alerts as read")
def mark_all_read(tx: Tx, given: Backlog) -> MarkedView:
    return {"marked": read_alerts(tx, given.through)}


@operation(
    "POST",
    "/notifications/{id}/acknowledge",
    "Say that an alert was seen, which ends its reminders",
    views.notification,
)
def acknowledge(tx: Tx, id: int) -> Notification:
    """A reminder's id stands for its alert, which is the answer."""
    stages.acknowledge(tx, tx.get(Notification, id))
    return stages.meant(tx, tx.get(Notification, id))


@operation(
    "POST",
    "/notifications/{id}/snooze",
    "Be told of an alert again later, and not before",
    views.notification,
)
def snooze(tx: Tx, settings: Settings, id: int, given: Snooze) -> Notification:
    until = timing.snooze_end(given.until or "", tx.now, settings.zone)
    stages.snooze(tx, tx.get(Notification, id), until)
    return stages.meant(tx, tx.get(Notification, id))


@operation(
    "POST",
    "/notifications/{id}/not-relevant",
    "Acknowledge an alert, and teach its judge that it was not worth telling",
)
def not_relevant(tx: Tx, id: int, given: Dismissal) -> DismissalView:
    return dismiss(tx, tx.get(Notification, id), given)


def dismiss(
    tx: Tx, message: Notification, given: Dismissal, by: ChannelState | None = None
) -> DismissalView:
    events = told_events(tx, stages.meant(tx, message))
    if not events:
        raise Conflict("no event is stored for that message, so there is none to learn from")
    if given.number and given.number > len(events):
        raise Invalid(f"number: give one from 1 to {len(events)}")
    chosen = [events[given.number - 1]] if given.number else events
    taught = [examples.add(tx, event, given.note) for event in chosen]
    if len(chosen) == len(events):
        stages.acknowledge(tx, message, by, "not relevant")
    loop = tx.get(Loop, chosen[0].loop)
    what = alerts.quoted(loop, chosen[0]) if len(chosen) == 1 else f"those {len(chosen)}"
    summary = f"Noted. The judge of {loop.name} now has {what} as an example of what to leave out."
    if not loop.ask:
        summary = (
            f"Noted, but {loop.name} has no judge that could learn from it, so more like {what} "
            "will come. Tell me what to leave out, and I will change its filter."
        )
    return {"examples": [each.id for each in taught], "judged": bool(loop.ask), "summary": summary}


def told_events(db: Db, alert: Notification) -> list[Event]:
    """Those that fired, as opposed to the ends of states."""
    return [event for event in events_behind(db, alert.id) if event.fired]


def stop_watching(tx: Tx, message: Notification, loop: Loop, by: ChannelState) -> None:
    """A pause, since a slip of the thumb must not cost the Loop."""
    stages.acknowledge(tx, message, by, "stopped watching")
    if loop.state != "ended":
        loops.pause(tx, loop)
    while left := open_alerts_of(tx, loop.id):
        stages.acknowledge(tx, left[-1], by, "stopped watching")
