"""A visit is one reading of a source, and all that it waits for: a place, a host, and memory.

Requests outside a visit, such as those of a message or a tool, wait for none of these.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from agentd.core.errors import Transient
from agentd.core.http import Response, retry_after
from agentd.support.traffic import deadlines
from agentd.support.traffic.lines import Lanes, Line, Place, Ticket

# Each of these two, and as many again that are slow.
CHECKS_AT_ONCE, REQUESTS_TO_A_HOST = 200, 4
SPARE = 2  # further requests to a host, of visits that are pressing
SMALL, LARGE = 2**17, 2**21  # bytes that a visit has fetched; a small one waits for no memory
ROOM = 2**24  # bytes being parsed, for the large and for those between
_ASKS_FOR_A_PAUSE = (403, 429, 503)


class Held(Transient):
    """The request was not sent, since its host has asked another Loop for a pause."""

    def __init__(self, message: str, now: datetime, until: datetime) -> None:
        super().__init__(message, until - now)
        self.until = until


@dataclass
class Pause:
    since: datetime
    until: datetime
    status: int
    told: set[str]  # the Loops that got this answer. Their own backoff obeys it.

    def covers(self, now: datetime) -> bool:
        return self.since <= now < self.until  # a clock that is set back must not prolong it

    def error(self, host: str, now: datetime) -> Held:
        return Held(f"{host} has asked for a pause (it answered {self.status})", now, self.until)


class Traffic:
    """What all visits share."""

    def __init__(self) -> None:
        self.checks, self.hosts = Lanes(CHECKS_AT_ONCE), Lanes(REQUESTS_TO_A_HOST, SPARE)
        self.medium, self.large = Line(ROOM), Line(ROOM)
        self.arriving = 0  # bytes in memory that are not yet being parsed
        self.pauses: dict[str, Pause] = {}
        self.visits: set[Visit] = set()

    def hurry(self, name: str) -> None:
        """Somebody now waits for this Loop."""
        for visit in self.visits:
            if visit.name == name:
                visit.hurry()


@dataclass(eq=False)
class Visit:
    traffic: Traffic
    name: str  # of its Loop
    now: Callable[[], datetime]
    is_pressing: bool = False  # it goes first in every line
    needs_place: bool = True
    obeys_pauses: bool = True

    def __post_init__(self) -> None:
        self._place: Place | None = None
        self._share: Ticket | None = None  # of memory
        self._awaited: set[Place | Ticket] = set()
        self._requests: set[Place] = set()
        self._fetched = 0

    @asynccontextmanager
    async def made(self) -> AsyncIterator[None]:
        self.traffic.visits.add(self)
        token = _current.set(self)
        try:
            if self.needs_place:
                self._place = self._join_checks()
                await self._wait(self._place)
                self._place.begin()
            yield
        finally:
            self.traffic.visits.remove(self)
            self._give_up_place()
            self._give_up_share()
            _current.reset(token)

    @asynccontextmanager
    async def turn(self, host: str, url: str, size: Callable[[], int]) -> AsyncIterator[None]:
        """Around one request, after which `size` bytes are to be parsed. May raise `Held`.

        None wait in a ring: who waits for a host holds nothing, and who holds memory never waits.
        """
        self._obey(host)
        self._give_up_share()
        with ExitStack() as held:
            held.callback((at_host := self.traffic.hosts.join(host, url)).leave)
            self._requests.add(at_host)
            held.callback(self._requests.remove, at_host)
            if not at_host.admitted.is_set():
                self._give_up_place()
            await self._wait(at_host)
            if self.needs_place and not self._place:
                held.callback((place := self._join_checks()).leave)
                await self._wait(place)
                place.begin()
            self._obey(host)
            at_host.begin()
            yield
            at_host.leave()
            await self._make_room(size())

    def heard(self, host: str, response: Response) -> None:
        now, pauses = self.now(), self.traffic.pauses
        if response.status in _ASKS_FOR_A_PAUSE and (wait := retry_after(response.headers, now)):
            for over in [each for each, pause in pauses.items() if not pause.covers(now)]:
                del pauses[over]
            pause = pauses.setdefault(host, Pause(now, now, response.status, set()))
            pause.until = max(pause.until, now + wait)
            pause.told.add(self.name)

    def hurry(self) -> None:
        self.is_pressing = True
        for ticket in self._awaited:
            ticket.hurry()

    def _obey(self, host: str) -> None:
        pause, now = self.traffic.pauses.get(host), self.now()
        if self.obeys_pauses and pause and pause.covers(now) and self.name not in pause.told:
            raise pause.error(host, now)

    def _join_checks(self) -> Place:
        return self.traffic.checks.join(self.is_pressing, self.name)

    async def _make_room(self, size: int) -> None:
        """For all that it has fetched, until it ends or makes another request."""
        self._fetched += size
        if self._fetched <= SMALL:
            return
        line = self.traffic.large if self._fetched > LARGE else self.traffic.medium
        share = line.join(self._fetched)
        try:
            await self._wait(share)
            if len(self._requests) == 1:  # else the last of them will
                self._share = share
        finally:
            if self._share is not share:
                share.leave()

    async def _wait(self, ticket: Place | Ticket) -> None:
        if self.is_pressing:
            ticket.hurry()
        if not ticket.admitted.is_set():
            self._awaited.add(ticket)
            try:
                with deadlines.stopped():
                    await ticket.admitted.wait()
            finally:
                self._awaited.remove(ticket)
        if self not in self.traffic.visits:  # a request that its kind left behind
            raise asyncio.CancelledError

    def _give_up_place(self) -> None:
        if self._place:
            self._place.leave()
        self._place = None

    def _give_up_share(self) -> None:
        if self._share:
            self._share.leave()
        self._share = None


_current: ContextVar[Visit | None] = ContextVar("visit", default=None)


def current() -> Visit | None:
    """A task that a visit started, such as a connection that is kept, may outlive it."""
    visit = _current.get()
    return visit if visit and visit in visit.traffic.visits else None
