"""What the daemon asks of the kind `calendar`, which speaks iCalendar and CalDAV."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Protocol, Self

from pydantic import Field, model_validator

from agentd.core.fields import Strict
from agentd.core.kinds import Kind
from agentd.core.services import Services
from agentd.support.field_help import Rare

_Address = Annotated[str, Field(pattern=r"^[\w.+'-]+@[\w.-]+$", max_length=254)]


class Wish(Strict):
    """What is left out stays as it is."""

    event: str = Field("", max_length=200, description="a handle, to change it")
    title: str | None = Field(None, max_length=500, description="what it is")
    start: str = Field(
        "", max_length=100, description="2027-04-01T10:00, owner's time; a date is all day"
    )
    end: str = Field("", max_length=100, description="a time, last day or 45m; default 1h")
    location: str | None = Field(None, max_length=500, description="where it is")
    notes: str | None = Field(None, max_length=10_000, description="replaces any others")
    repeat: str = Field("", max_length=500, description="an RRULE")
    invite: list[_Address] = Field([], max_length=50, description="mail addresses")
    cancel: bool = Field(False, description="removes it")
    series: bool = Field(False, description="all occurrences")
    following: bool = Field(False, description="this and later ones")
    calendar: str = Field("", max_length=300, description="if several")
    all_day: Rare[bool | None] = Field(None, description="to turn an event into one, or back")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        which = {"event", "series", "following", "calendar"}
        changes = self.model_dump(exclude_defaults=True).keys() - which
        if self.cancel and (not self.event or changes != {"cancel"}):
            raise ValueError("to cancel, give only `event`, a handle from read_calendar")
        if not self.event and not ((self.title or "").strip() and self.start):
            raise ValueError("a new event needs `title` and `start`; a change needs `event`")
        if not changes:
            raise ValueError("say what to change, or set `cancel`")
        return self


@dataclass(frozen=True)
class Edit:
    """One document on a server, before and after. Where there is none, it is ""."""

    account: str
    url: str
    before: str
    after: str


@dataclass(frozen=True)
class Write:
    edit: Edit
    etag: str  # of the document before
    trace_before: str  # this and the next: how it looks to a Loop
    trace: str


@dataclass(frozen=True)
class Plan:
    writes: list[Write]  # two where a series is split, the new part first
    summary: str
    detail: str
    involves_others: bool
    result: str  # for the model, once it is written


class Calendars(Protocol):
    async def listing(self, services: Services, account: str, period: str, words: str) -> str:
        """For the model, with handles. With no `account`, of all."""

    async def today(self, services: Services, account: str) -> list[str]:
        """The lines of its agenda."""

    async def prove(self, services: Services, account: str) -> str:
        """Read it, and say what was found."""

    async def plan(self, services: Services, wish: Wish, key: str, asked: datetime) -> Plan:
        """Changes nothing. Words such as "tomorrow" count from `asked`."""

    async def write(self, services: Services, plan: Plan) -> None:
        """Raises `Conflict` if the event has changed since it was planned."""

    async def is_written(self, services: Services, edits: Sequence[Edit]) -> bool | None:
        """False if any is still to be made. None if someone else has changed the event too."""

    async def put_back(self, services: Services, edits: Sequence[Edit]) -> None:
        """Raises `Conflict` if an event has changed since the edits."""


class CalendarKind(Kind):
    @classmethod
    def accounts(cls) -> Calendars:
        raise NotImplementedError
