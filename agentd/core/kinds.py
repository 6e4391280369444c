"""The contract of a Loop kind. A kind knows nothing of SQL, timing, retries or models."""

import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar

from pydantic import InstanceOf, ValidationError, ValidatorFunctionWrapHandler, field_validator

from agentd.core.errors import NotFound, Transient
from agentd.core.fields import SECRET_SCHEMES, Strict
from agentd.core.items import Choice as Choice
from agentd.core.items import Item as Item
from agentd.core.items import Lost as Lost
from agentd.core.messages import Message
from agentd.core.services import Services

Checkpoint = dict[str, Any]
MAX_CHECKPOINT = 64 * 1024


@dataclass(frozen=True)
class Found:
    """The result of a check. The host commits all of it, or none."""

    items: Sequence[Item] = ()  # in the source's order
    checkpoint: Checkpoint = field(default_factory=dict)  # a small cursor, as JSON
    known: Sequence[str] = ()  # keys to remember without an event, once `items` are sorted out
    again: datetime | None = None  # check again at exactly this time, if the interval is longer
    not_before: datetime | None = None  # the source asks to be left alone until then
    current: str | None = None  # how things stand, for briefings: a price, today's agenda
    ended: str = ""  # why there will be nothing more
    reading: Item | None = None  # a source's one value, when it is as it was and so is no item
    # What it watches has failed this check. It may report that as a `fault` only after several,
    # and this lets Loops that fail together be told together.
    doubt: InstanceOf[Transient] | None = None


@dataclass(frozen=True)
class Burst:
    """What a listener has heard since it last yielded. The host takes it in one write."""

    items: Sequence[Item]
    # How many it had no room for, of which the owner is told: those that `Context.refuses`, and
    # the others.
    shed: int = 0
    lost: int = 0


@dataclass(frozen=True)
class Delivery:
    """An inbound HTTP request."""

    headers: Mapping[str, str]  # looked up without regard to case
    query: Mapping[str, str]
    body: bytes
    method: str = "POST"
    path: str = ""  # what follows the Loop's URL, such as "/fail"; see `Kind.paths`


@dataclass(frozen=True)
class Reply:
    """A request's items, for a sender that expects an answer of its own."""

    items: Sequence[Item]
    # Given the ids of the new events, once they are stored. An object is sent as JSON, with
    # `events` added.
    answer: Callable[[list[int]], str | dict[str, Any]]
    status: int | None = 200  # None: as usual, 202 or for a repeat 200


@dataclass(frozen=True)
class Context:
    services: Services
    name: str
    source: str
    created: datetime
    seen: Callable[[str], bool]  # whether this Loop has stored a key
    limit: int = 50  # with no checkpoint: how many of the latest items are wanted in full
    wants: frozenset[str] = frozenset()  # the keys of `data` that the Loop's filter names
    numbers: frozenset[str] = frozenset()  # those of them that it takes for numbers
    former_names: Sequence[str] = ()
    filed_as: str = ""
    refuses: Callable[[Item], bool] = lambda _: False  # for a listener: the Loop's filter does

    @property
    def key(self) -> str:
        """Name caches and sessions by this, which outlasts a rename."""
        return self.filed_as or self.name


@dataclass(frozen=True)
class Reach:
    """What a Loop would touch. The gate reads it when the model asks for one."""

    urls: Sequence[str] = ()
    paths: Sequence[str] = ()
    command: str = ""
    roams: bool = False  # it picks its own addresses on the hosts of `urls`


class Kind(Strict):
    """A kind of source. The fields are a Loop's `options`.

    The model always sees their descriptions and the docstring's first paragraph, and reads the
    rest with `show`.

    An instance lives for one call, so it keeps no state. Failures are raised as `Transient`
    (try again), `Permanent` (stop and tell the owner) or `Invalid` (the Loop is written wrongly).
    """

    every: ClassVar[timedelta | None] = timedelta(minutes=15)  # None: the source is not polled
    baseline: ClassVar[bool] = True  # what the first check finds is remembered, not announced
    listens: ClassVar[bool] = False
    punctual: ClassVar[bool] = False  # its events are times that the owner set
    inbound: ClassVar[bool] = False  # the model cannot write its events, so their links are offers
    paths: ClassVar[bool] = False  # `receive` also gets HEAD, and paths below the Loop's URL
    told_by_title: ClassVar[bool] = True  # so a list of several events leaves out their texts
    secrets: ClassVar[tuple[str, ...]] = ()  # the options that hold a secret's reference
    # Keys of the checkpoint that only save work, like an ETag. A crash may undo a change of them.
    shortcuts: ClassVar[tuple[str, ...]] = ()
    # Keys of `data` with all their values. A filter that waits for another is refused.
    data_choices: ClassVar[Mapping[str, Sequence[str]]] = {}

    @field_validator("*", mode="wrap")
    @classmethod
    def _text_needs_no_quotes(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Flags, TOML and forms all read `variant=42` as a number."""
        try:
            return validate(given)
        except ValidationError as error:
            if not any(each["type"] in ("string_type", "list_type") for each in error.errors()):
                raise
        return validate([*map(_as_text, given)] if isinstance(given, list) else _as_text(given))

    @classmethod
    def is_punctual(cls, options: Mapping[str, Any]) -> bool:
        """For a kind whose options decide that."""
        return cls.punctual

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        """How sure it is that `source` is of this kind, from 0 (it is not) to 100."""
        return 0

    @classmethod
    def swap_secrets(cls, options: Mapping[str, Any], swap: Callable[[str], str]) -> dict[str, Any]:
        """`options`, with each secret that was typed in place of a reference put through `swap`."""
        swapped = dict(options)
        for option in cls.secrets:
            value = _as_text(options.get(option))
            if value and isinstance(value, str) and not value.startswith(SECRET_SCHEMES):
                swapped[option] = swap(value)
        return swapped

    def references(self) -> list[str]:
        """The secrets that its options name."""
        options = self.model_dump(by_alias=True)
        return [str(options[option]) for option in self.secrets if options.get(option)]

    def vet(self, context: Context) -> str:
        """Return the source as it should be stored, or raise `Invalid`. No network here."""
        return context.source

    def describe(self, context: Context) -> str:
        """What the Loop waits for, as a phrase: "new mail in work/INBOX"."""
        return f"changes in {context.source}"

    def blind_spot(self, context: Context) -> str:
        """What the Loop will miss though its maker may expect it, and the fix. No network here."""
        return ""

    def example(self, context: Context) -> Item | None:
        """A made-up item, with every key that `data` can have. None if the source decides those.

        A filter that names another key is refused. It also stands in for a real item in a test.
        """
        return None

    @classmethod
    def as_message(cls, item: Item) -> Message:
        """How a stored item reads on a phone: `title` says what happened, and raw material goes in
        `details`. The host names the Loop and the author, shortens it, and drops repeats."""
        return Message(item.title, plain=item.text, link=item.url)

    def fed_by(self, context: Context, tool: str, arguments: Mapping[str, Any]) -> bool:
        """Whether this call would come back as an item. A `do` that never ends is refused."""
        return False

    def remote(self) -> str | None:
        """The other Device on which the source lies. Its checks run there."""
        return None

    def reach(self, context: Context) -> Reach:
        return Reach()

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        """Return what came after `checkpoint`, or with None what the source holds now.

        Returning an item again is harmless, since the host decides what is new.
        """
        return Found()

    async def look(self, context: Context, query: str) -> Sequence[Item]:
        """What the source holds now, for the model to read. A kind may give `query` a meaning."""
        return (await self.check(context, None)).items

    async def choices(self, context: Context, words: str) -> Sequence[Choice]:
        """Up to `context.limit` parts of the source that hold `words`, for the owner to pick."""
        return ()

    def listen(self, context: Context) -> AsyncIterator[Item | Burst | None]:
        """With `listens`: yield items as they come, or None as a hint to check now.

        The next is asked for once the last is committed. Only an item without keys that comes
        to nothing but a filtered event may still wait for its commit then.
        """
        raise NotImplementedError

    def takes_webhooks(self) -> bool:
        """Whether the Loop gets a URL."""
        return type(self).receive is not Kind.receive

    async def receive(self, context: Context, delivery: Delivery) -> Sequence[Item] | Reply:
        """Verify and read a request to the Loop's URL. Items without keys are always new."""
        raise NotFound("this Loop takes no webhooks")


def _as_text(given: Any) -> Any:
    return json.dumps(given) if isinstance(given, bool | int | float) else given
