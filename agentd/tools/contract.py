"""What a built-in tool asks of the kind that speaks its protocol.

Such a tool needs both the daemon's parts and a connector, and neither may import the other.
"""

from typing import Any, NamedTuple

from agentd.core.kinds import Kind
from agentd.core.services import Services
from agentd.core.tools import Call


class Attached(NamedTuple):
    name: str  # as its sender wrote it
    content: bytes


class Lender(Call):
    """The other way round: what a connector's tool may ask of the Run that calls it."""

    @property
    def is_chat(self) -> bool:
        """Whether it answers the owner in chat, and is not the work of a Task or Loop."""
        raise NotImplementedError

    async def lend(self, path: str) -> tuple[str, Attached]:
        """Where a file really is, and the file, if `read_file` may read it."""
        raise NotImplementedError

    def was_handed(self, source: str) -> bool:
        """Whether this path or mail's handle came from a Loop, and was not the model's pick."""
        raise NotImplementedError


class Mailbox(Kind):
    """The kind `inbox`."""

    @classmethod
    async def attachments(cls, services: Services, mail: str, which: int | str) -> list[Attached]:
        """By their number from 1, or a pattern of names. Raises `Invalid` if there is none."""
        raise NotImplementedError


class Pages(Kind):
    """The kind `page`."""

    @classmethod
    async def structured(cls, document: str) -> dict[str, Any]:
        """What a page says in JSON-LD and the like, by syntax."""
        raise NotImplementedError


class Broker(Kind):
    """The kind `mqtt`, whose options are the login."""

    def broker_of(self, url: str) -> str:
        """Its host, with the port if one is written. Raises `Invalid` unless `url` is one topic."""
        raise NotImplementedError

    async def publish(self, services: Services, url: str, payload: bytes, retain: bool) -> bool:
        """False if the broker says that nobody is subscribed."""
        raise NotImplementedError
