"""Messages, notifications and channels as programs see them."""

from datetime import datetime
from typing import Literal

from agentd.core.messages import Priority
from agentd.core.settings import Settings
from agentd.messaging import channels, replies, routing
from agentd.messaging.life import timing
from agentd.messaging.rows import (
    ChannelState,
    ChatMessage,
    Life,
    Notification,
    NotificationKind,
    NotificationState,
)
from agentd.shapes import RowView, TypedDict, copied
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop


class FactView(TypedDict):
    name: str
    value: str


class PartsView(TypedDict):
    title: str
    body: str  # Markdown
    plain: str
    facts: list[FactView]
    link: str
    details: str
    priority: Priority


class NotificationView(RowView):
    text: str
    parts: PartsView
    kind: NotificationKind
    urgent: bool
    to: list[str]
    state: NotificationState
    due: datetime | None
    sent: datetime | None
    approval: int | None
    task: str | None
    task_id: int | None
    loop: str | None
    loop_id: int | None
    life: Life | None
    read: datetime | None
    snoozed_until: datetime | None
    returned: datetime | None  # when its snooze last ended
    next_reminder: datetime | None
    repeats: int | None  # the alert that it is a reminder of


def notification(db: Db, settings: Settings, now: datetime, row: Notification) -> NotificationView:
    facts = [copied(FactView, fact) for fact in row.message.facts]
    return {
        **copied(NotificationView, row),
        "parts": {**copied(PartsView, row.message), "facts": facts},
        "task": db.name_of(Task, row.task),
        "task_id": row.task,
        "loop": db.name_of(Loop, row.loop),
        "loop_id": row.loop,
        "next_reminder": timing.next_reminder(db, settings, now, row) if row.is_open else None,
        "repeats": row.follows if row.is_reminder else None,
    }


class MessageView(RowView):
    role: Literal["owner", "agent"]
    text: str
    quoted: str  # what the owner forwarded with it, and where its files are
    receipts: list[str]
    details: str
    failed: bool  # it says that the turn could not be finished


def message(row: ChatMessage) -> MessageView:
    return copied(MessageView, row)


class ReplyView(RowView):
    """`reply` is what to show: the model's `text`, then the `receipts`."""

    text: str
    receipts: list[str]
    details: str
    failed: bool
    reply: str


def reply(row: ChatMessage) -> ReplyView:
    return {**copied(ReplyView, row), "reply": replies.in_full(row)}


class ChannelView(TypedDict):
    name: str
    kind: str
    state: str
    owner: str | None
    error: str | None
    guest: bool


def channel(settings: Settings, row: ChannelState) -> ChannelView:
    to, error = channels.recipient(settings, row), row.send_error or row.receive_error
    return {
        **copied(ChannelView, row),
        "state": "failing"
        if row.send_error
        else "degraded"
        if error
        else "ok"
        if to
        else "unpaired",
        "owner": to.owner if to else None,
        "error": error or None,
        "guest": routing.is_guest(settings, row.name),
    }
