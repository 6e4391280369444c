"""What the owner's accounts hold in a span, and the handles by which the model names it."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial

from agentd.core.errors import AgentdError, Invalid, Transient
from agentd.core.fetching import Fetching
from agentd.core.services import Services
from agentd.support.confined import confined
from agentd.support.text import one_line
from connectors.calendars import occurrences
from connectors.calendars.agenda import show_period
from connectors.calendars.occurrences import Occurrence
from connectors.calendars.server import Resource, Server

_HANDLE = re.compile(r"(.+):((?:19|2\d)\d{6})(T\d{4}([+-]\d{4,6})?)?:([0-9a-f]{8})")


@dataclass(frozen=True)
class Appointment:
    account: str
    resource: Resource
    one: Occurrence

    @property
    def calendar(self) -> str:
        return label(self.account, self.resource.collection)

    def handle(self, zone: tzinfo) -> str:
        """With the day and time that the owner sees, since a model reads them too."""
        stamp = "%Y%m%d" if self.one.all_day else "%Y%m%dT%H%M%z"
        return f"{self.account}:{self.one.start.astimezone(zone):{stamp}}:{self.digest}"

    @property
    def digest(self) -> str:
        """It holds only while the occurrence is as the model read it."""
        one = self.one
        facts = self.resource.url, one.uid, f"{one.end}", one.title, one.location, one.description
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]

    @property
    def repeats(self) -> bool:
        """Known only over CalDAV, where each series has a document of its own."""
        return bool(re.search(r"(?im)^R(RULE|DATE|ECURRENCE-ID)", self._events))

    @property
    def _rule(self) -> str:
        return one_line(" and ".join(re.findall(r"(?im)^RRULE[^:\n]*:(.*)", self._events)), 300)

    @property
    def _events(self) -> str:
        """Unfolded, and without the time zones, which have rules of their own."""
        text = re.sub(r"\r?\n[ \t]", "", self.resource.text)
        return "\n".join(re.findall(r"(?ims)^BEGIN:VEVENT.*?^END:VEVENT", text))

    def line(self, zone: tzinfo, notes: int = 300) -> str:
        one, is_writable = self.one, bool(self.resource.url)
        facts = [
            f"{show_period(one, zone)} {one.title}",
            one.location and f"at {one.location}",
            f"repeats {self._rule}".strip() if is_writable and self.repeats else "",
            ", ".join(one.attendees) and f"with {one_line(', '.join(one.attendees), 300)}",
            one.description and f"notes: {one_line(one.description, notes)}",
            f"in {self.calendar}",
            f"handle {self.handle(zone)}" if is_writable else "read-only",
        ]
        return f"- {' | '.join(filter(None, facts))}"


@dataclass
class Reading:
    appointments: list[Appointment] = field(default_factory=list)  # by start
    unreadable: list[str] = field(default_factory=list)  # titles
    failures: dict[str, AgentdError] = field(default_factory=dict)  # by account


def label(account: str, collection: str) -> str:
    return f"{account}/{collection}" if collection else account


def server(services: Services, account: str) -> Server:
    if not (settings := services.settings.calendars.get(account)):
        known = ", ".join(services.settings.calendars) or "none"
        raise Invalid(f"there is no calendar {one_line(account, 60)!r}; there are: {known}")
    login = Fetching(user=settings.user, password=settings.password, ca_file=settings.ca_file)
    return Server(services, settings.url, login)


def parse_handle(handle: str, zone: tzinfo) -> tuple[str, datetime, str]:
    """Its account, the minute in which it starts, and its digest."""
    try:
        if found := _HANDLE.fullmatch(handle):
            account, day, clock, offset, digest = found.groups("")
            start = datetime.fromisoformat(day + clock)
            if not offset:  # an earlier release wrote a time in UTC
                start = start.replace(tzinfo=UTC if clock else zone)
            return account, start.astimezone(UTC), digest
    except (ValueError, OverflowError):
        pass
    raise Invalid("event: that is no handle; copy one from read_calendar")


async def read(services: Services, names: Sequence[str], start: datetime, end: datetime) -> Reading:
    """One account's failure hides nothing of the others."""
    reading, zone = Reading(), services.settings.zone

    async def add(account: str, source: Server) -> None:
        try:
            if not (resources := await source.resources((start, end))):
                return
            work = partial(_expanded, account, resources, start, end, zone)
            found = await confined(work, advice="ask for fewer days")
        except AgentdError as error:
            reading.failures[account] = error
        else:
            reading.appointments += found.appointments
            reading.unreadable += found.unreadable

    servers = {name: server(services, name) for name in names}
    await asyncio.gather(*(add(name, source) for name, source in servers.items()))
    reading.appointments.sort(key=lambda each: (each.one.start, each.one.title, each.account))
    return reading


async def read_one(services: Services, account: str, start: datetime, end: datetime) -> Reading:
    reading = await read(services, [account], start, end)
    if reading.failures:
        raise reading.failures[account]
    return reading


def _expanded(
    account: str, resources: list[Resource], start: datetime, end: datetime, zone: tzinfo
) -> Reading:
    reading, seconds = Reading(), occurrences.SECONDS_FOR_A_RULE
    for resource in resources:
        try:
            span = occurrences.between([resource.text], start, end, zone, seconds)
        except Transient:
            if not resource.url:
                raise
            span = occurrences.Span([], [occurrences.title_in(resource.text)])
        reading.appointments += [Appointment(account, resource, one) for one in span.occurrences]
        reading.unreadable += span.unreadable
    return reading
