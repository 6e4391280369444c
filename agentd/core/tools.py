"""The contract of a tool."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import ClassVar, Generic, Literal

from typing_extensions import TypeVar

from agentd.core.effects import Need, Source
from agentd.core.fields import Strict
from agentd.core.services import Services
from agentd.core.settings import Settings

MAX_IMAGE = 3_750_000  # bytes, which are 5 MB in base64
# The formats that every provider takes, by how their files begin.
_FORMATS = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/webp": b"RIFF....WEBP"}

# How an argument holds the values that a template fills in. "data" is text that may be JSON, CSV or
# a form. "handle" is the mail that fired, and nothing else; so is "forward", but only where the
# argument is written. "file" is a path to read, in a fixed folder.
Fill = Literal["text", "line", "data", "url", "path", "file", "command", "handle", "forward"]


@dataclass(frozen=True)
class Image:
    """A PNG, JPEG or WebP file of up to `MAX_IMAGE` bytes."""

    data: bytes = field(repr=False)

    @property
    def media_type(self) -> str | None:
        """None for any other format."""
        found = (name for name, start in _FORMATS.items() if re.match(start, self.data, re.S))
        return next(found, None)


class Warned(str):
    """A result that the model may not expect: a clash, a refused recipient, an error status.

    A message to the owner or an ending in the same reply is held back until the model has read it.
    """


@dataclass(frozen=True)
class Call:
    services: Services
    key: str  # unique to this Action and the same after a restart: an idempotency key


CallT = TypeVar("CallT", bound=Call, default=Call, contravariant=True)


class Tool(Strict, Generic[CallT]):
    """One call of a tool. The fields are its arguments.

    The model reads the docstring and each field's description. With the lean prompt, it reads
    only the docstring's first paragraph.
    """

    tool: ClassVar[str]  # its name
    result_source: ClassVar[Source] = "outside"
    on_demand: ClassVar[bool] = False  # the lean prompt only names it, until the model asks
    # A tool with these can be in a Loop's `do`, where only the arguments named here are templates.
    fills: ClassVar[Mapping[str, Fill]] = MappingProxyType({})

    @classmethod
    def available(cls, settings: Settings) -> bool:
        """A tool that cannot work with these settings is not shown to the model."""
        return True

    async def assess(self, call: CallT) -> Need:
        """Say what this call would do, without doing it. Raise `Invalid` if it cannot work."""
        raise NotImplementedError

    async def perform(self, call: CallT) -> str:
        """Do it, and return the result for the model.

        Raise `Transient` or `Permanent` only when it is certain that nothing happened.
        Anything else that interrupts a change leads to `reconcile`.
        """
        raise NotImplementedError

    async def perform_parts(self, call: CallT) -> list[str | Image]:
        """Write this in place of `perform` if the result can hold images."""
        return [await self.perform(call)]

    async def reconcile(self, call: CallT) -> bool | None:
        """Say whether an interrupted change took effect. None leaves that to the owner."""
        return None

    async def undo(self, call: CallT) -> str:
        """Take the change back for the owner, and say what was done. Leave it out if none can be.

        Raise `Conflict` if what it made has changed since.
        """
        raise NotImplementedError
