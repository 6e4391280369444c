"""The contract of a channel. A channel knows nothing of SQL, retries, pairing or approvals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, StrictBool

from agentd.core.fields import Strict
from agentd.core.messages import Button, Message
from agentd.core.services import Services

MAX_FILE = 20 * 2**20


class File(NamedTuple):
    name: str
    content: bytes


class Recipient(NamedTuple):
    owner: str
    place: str  # where they last wrote from, such as a room; empty if they have not yet


@dataclass(frozen=True)
class Outgoing:
    key: str  # the same on every try, for a service that deduplicates
    text: str  # plain text, of any length
    approval: int | None = None  # offer a yes and a no, in the service's own way
    file: File | None = None
    parts: Message | None = None

    @property
    def message(self) -> Message:
        """What `text` says, for a service that can show more than plain text."""
        message = self.parts or Message(plain=self.text)
        if self.approval and not message.buttons:
            return replace(message, buttons=[Button("Approve", "yes"), Button("Deny", "no")])
        return message


@dataclass(frozen=True)
class Incoming:
    key: str  # the service's id for it; a repeat is dropped
    sender: str
    place: str = ""
    text: str = ""  # only what the sender wrote themselves
    quoted: str = ""  # what they forwarded or quoted
    about: str = ""  # the id, from `send`, of the message that it answers or reacts to
    decision: bool | None = None  # a button or a reaction on that message
    files: Sequence[str] = ()  # handles for `download`
    problem: str = ""  # why it cannot be read, for the owner: an encrypted room
    button: str = ""  # the word of a button that was pressed on that message
    spoken: bool = False  # its one file is a voice note that the sender recorded themselves


@dataclass(frozen=True)
class Received:
    messages: Sequence[Incoming] = ()
    cursor: dict[str, Any] = field(default_factory=dict)  # JSON


class Channel(Strict):
    """The fields are the keys of a `[channels.NAME]` table, all but `kind`.

    Failures are raised as `Transient` (try again) or `Permanent` (stop and tell the owner).
    `Invalid` or `TooLarge` from `send` refuses the message's file, and it then goes without.
    """

    listens: ClassVar[bool] = True
    edits: ClassVar[bool] = False  # whether it has `edit`, which is then used in place of `close`

    owner: str | int | None = Field(None, description="who is heard; pairing sets it too")
    guest: StrictBool = Field(False, description="someone else's: it gets only what names it")

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        """Deliver all of it, in as many parts as it takes, and return their ids."""
        raise NotImplementedError

    async def receive(
        self, services: Services, to: Recipient | None, cursor: dict[str, Any] | None
    ) -> Received:
        """One long poll, with a deadline under two minutes. `to` is None until it is paired.

        Only a later call, with the new cursor, may acknowledge the messages: they are stored then.
        While they cannot be, the old cursor comes again, and gets them and any that came since.
        """
        raise NotImplementedError

    async def download(self, services: Services, handle: str) -> File:
        """Called only for the owner's messages. Raises `TooLarge` past `MAX_FILE`."""
        raise NotImplementedError

    async def edit(self, services: Services, to: Recipient, id: str, message: Message) -> None:
        """Show `message`, with its buttons or none, in place of message `id`."""
        raise NotImplementedError

    async def check(self, services: Services) -> None:
        """Raise if these settings cannot work. Setup asks before it saves them. Sends nothing."""

    async def disconnect(self, services: Services) -> None:
        """Its table has changed or is gone: close what it keeps open between calls."""

    async def close(self, services: Services, to: Recipient, id: str, outcome: str) -> None:
        """The approval in message `id` is decided: show that, and take its buttons away."""
        await self.send(services, to, Outgoing(f"closed-{id}", outcome))
