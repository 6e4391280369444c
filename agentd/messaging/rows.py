"""The rows of chat, notifications and channels."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from agentd.core.messages import Button, Fact, Message
from agentd.store.rows import Prose, Row

NotificationKind = Literal["news", "decision", "health", "reply"]
NotificationState = Literal["pending", "held", "collapsed", "sending", "delivered"]
Life = Literal["firing", "acknowledged", "snoozed", "resolved"]
BRIEFING = "Briefing, "  # how one begins


@dataclass(kw_only=True)
class Alarm(Row):
    """Something is wrong, and the owner has been told once."""

    key: str
    text: Prose[str]
    expires: datetime | None = None
    lasting: bool = False  # the owner was told that it will not pass by itself


@dataclass(kw_only=True)
class ChatMessage(Row, table="message"):
    role: Literal["owner", "agent"]
    text: Prose[str]
    run: int | None = None  # the Run that wrote it
    channel: int | None = None  # the channel that it came on
    about: int | None = None  # the notification that it answers
    quoted: Prose[str] = ""  # what the owner forwarded with it, which is outside text
    receipts: list[str] = field(default_factory=list)
    details: Prose[str] = ""  # what its receipts leave out
    failed: bool = False  # it says that the turn could not be finished


@dataclass(kw_only=True)
class Notification(Row):
    text: Prose[str]  # the whole message, as plain text
    parts: Prose[dict[str, Any]] = field(default_factory=dict)  # of a `Message`, if it is one
    to: list[str] = field(default_factory=list)  # names of channels; none: the default route
    kind: NotificationKind = "news"
    urgent: bool = False
    task: int | None = None
    loop: int | None = None
    approval: int | None = None  # the one that it asks for
    state: NotificationState = "pending"
    due: datetime | None = None  # when a held one is released
    digest: int | None = None  # the first of those that were released with it
    sent: datetime | None = None
    channel: int | None = None  # the channel that it should go to, if that works
    file: str = ""
    alarm: str = ""  # the key of the alarm or the outage that it tells of
    recovery: bool = False  # it tells that the alarm is over
    incident: int | None = None  # the one that it tells of
    life: Life | None = None  # None: nobody has to answer it, and nobody has
    answer: str = ""  # how it was acknowledged, if by more than that word
    reminded: datetime | None = None  # when it was last told again
    snoozed_until: datetime | None = None
    returned: datetime | None = None  # when its snooze last ended
    reached: list[str] = field(default_factory=list)  # channels that heard of it while it was open
    follows: int | None = None  # the notification that it repeats, or says more about
    read: datetime | None = None  # when the owner marked it as read, or answered it

    @classmethod
    def of(cls, message: Message, **fields: Any) -> Self:
        lists = {"facts": [*map(list, message.facts)], "buttons": [*map(list, message.buttons)]}
        parts = {name: part for name, part in (vars(message) | lists).items() if part}
        if message.priority == "urgent":
            fields["urgent"] = True
        return cls(text=message.text, parts=parts, **fields)

    @property
    def is_open(self) -> bool:
        """It will be told again."""
        return self.life in ("firing", "snoozed")

    @property
    def is_reminder(self) -> bool:
        return self.kind == "news" and self.follows is not None

    @property
    def is_briefing(self) -> bool:
        """The plain list, which agentd words itself. What others word has parts."""
        return not self.parts and self.text.startswith(BRIEFING)

    @property
    def is_pressing(self) -> bool:
        """What is urgent, and what the owner is waiting for, passes a backlog."""
        return self.urgent or self.kind == "reply"

    @property
    def message(self) -> Message:
        stored = Message(**self.parts or {"plain": self.text})
        return replace(
            stored,
            facts=[Fact(*fact) for fact in stored.facts],
            buttons=[Button(*button) for button in stored.buttons],
            priority="urgent" if self.urgent else stored.priority,
        )


class Lane(NamedTuple):
    """Where copies wait: a channel's name, and how they are tied to it.

    `preferred`: any of the owner's channels will do, and that one first if there is a name.
    `named`: only that one will do. `overdue`: the same, and it was found to be down.
    `instead`: for one of the owner's channels, in place of that one.
    """

    channel: str
    bond: Literal["preferred", "named", "overdue", "instead"]

    @property
    def is_bound(self) -> bool:
        return self.bond in ("named", "overdue")


class Copy(NamedTuple):
    """A notification has these while it is `sending`."""

    lane: Lane
    pressing: bool
    notification: int


@dataclass(kw_only=True)
class ChannelState(Row, table="channel"):
    """A channel's state. Its name and kind tie it to a table of config.toml."""

    name: str
    kind: str
    owner: str = ""  # as paired; `owner` in the settings comes first
    heard: str = ""  # who last wrote from `place`
    place: str = ""
    cursor: dict[str, Any] | None = None
    code: str = ""  # a hash
    code_expires: datetime | None = None
    send_error: str = ""
    send_failures: int = 0
    send_at: datetime | None = None  # it is left alone until then
    receive_error: str = ""
    receive_failures: int = 0
    receive_at: datetime | None = None


@dataclass(kw_only=True)
class Post(Row):
    """A message on a channel, and the notification that it carried."""

    channel: int
    reference: str
    notification: int
    approval: int | None  # until the message shows what became of it
    others: list[int] = field(default_factory=list)  # the further notifications of a digest
    alert: int | None = None  # the notification whose life it shows
    stale: bool = False  # one of those has changed since


@dataclass(kw_only=True)
class Unheard(Row):
    """A message of the owner's that waits for a transcript: its own, or an earlier one's."""

    channel: int
    incoming: Prose[dict[str, Any]]  # the fields of an `Incoming`
    saved: Prose[list[str]]  # what became of its files
    photos: list[str]  # in base64
    name: str  # of the recording
    sound: bytes | None  # the copy in the workspace will not do, since a Run can change that
