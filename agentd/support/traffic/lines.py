"""Waiting in line for something scarce."""

import asyncio
from collections.abc import Hashable

PATIENCE = 2.0  # seconds, after which work counts as slow
MOST_REMEMBERED = 4096


class Ticket:
    """`admitted` is set when its turn has come. `leave` must follow, admitted or not."""

    def __init__(self, line: "Line", size: int) -> None:
        self.line, self.size, self.admitted = line, size, asyncio.Event()

    def hurry(self) -> None:
        self.line.hurry(self)

    def leave(self) -> None:
        self.line.leave(self)


class Line:
    """Admits tickets in order while their sizes fit in `room`. A larger one goes alone.

    Those that are hurried may use `spare` as well.
    """

    def __init__(self, room: int, spare: int = 0) -> None:
        self._free = self._room = room
        self._spare = spare
        self._inside: set[Ticket] = set()
        self._ahead: dict[Ticket, None] = {}
        self._behind: dict[Ticket, None] = {}

    @property
    def is_empty(self) -> bool:
        return not self._inside

    def join(self, size: int = 1) -> Ticket:
        self._behind[ticket := Ticket(self, min(size, self._room))] = None
        self._admit()
        return ticket

    def hurry(self, ticket: Ticket) -> None:
        """It goes before all that have not been hurried."""
        if ticket in self._behind:
            self._ahead[ticket] = self._behind.pop(ticket)
            self._admit()

    def leave(self, ticket: Ticket) -> None:
        self._ahead.pop(ticket, None)
        self._behind.pop(ticket, None)
        if ticket in self._inside:
            self._inside.remove(ticket)
            self._free += ticket.size
        self._admit()

    def _admit(self) -> None:
        while waiting := self._ahead or self._behind:
            ticket = next(iter(waiting))
            if ticket.size > self._free + (self._spare if self._ahead else 0):
                return
            del waiting[ticket]
            self._inside.add(ticket)
            self._free -= ticket.size
            ticket.admitted.set()


class Lanes:
    """Two lines for each key, with `room` in each: one for quick work and one for slow.

    Work that outlasts PATIENCE moves over as soon as it can, and starts there the next time. So
    what is known to hang fills only the slow lane. The quick one has `spare` for those in a hurry.
    """

    def __init__(self, room: int, spare: int = 0) -> None:
        self._room, self._spare = room, spare
        self._lines: dict[tuple[Hashable, bool], Line] = {}
        self._slow: dict[int, None] = {}  # hashes, since a name may be a long address

    def join(self, key: Hashable, name: str) -> "Place":
        return Place(self, key, name)

    def take(self, key: Hashable, is_slow: bool) -> Ticket:
        line = Line(self._room, 0 if is_slow else self._spare)
        return self._lines.setdefault((key, is_slow), line).join()

    def forget_if_empty(self, key: Hashable) -> None:
        for lane in ((key, False), (key, True)):
            if lane in self._lines and self._lines[lane].is_empty:
                del self._lines[lane]

    def was_slow(self, name: str) -> bool:
        return hash(name) in self._slow

    def remember(self, name: str, is_slow: bool) -> None:
        self._slow.pop(hash(name), None)
        if is_slow:
            self._slow[hash(name)] = None
        if len(self._slow) > MOST_REMEMBERED:
            del self._slow[next(iter(self._slow))]


class Place:
    """A ticket in `Lanes`. Its time runs from `begin`."""

    def __init__(self, lanes: Lanes, key: Hashable, name: str) -> None:
        self._lanes, self._key, self._name = lanes, key, name
        self._in_slow_lane = lanes.was_slow(name)
        self._tickets = [lanes.take(key, self._in_slow_lane)]
        self.admitted = self._tickets[0].admitted
        self._timer: asyncio.TimerHandle | None = None
        self._moving: asyncio.Task[None] | None = None

    def hurry(self) -> None:
        self._tickets[0].hurry()

    def begin(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(PATIENCE, self._outstay)

    def leave(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._lanes.remember(self._name, self._moving is not None)
            self._timer = None
        if self._moving:
            self._moving.cancel()
        for ticket in self._tickets:
            ticket.leave()
        self._lanes.forget_if_empty(self._key)

    def _outstay(self) -> None:
        self._moving = asyncio.create_task(self._move())

    async def _move(self) -> None:
        if not self._in_slow_lane:
            self._tickets.append(slow := self._lanes.take(self._key, True))
            slow.hurry()  # it is under way, and keeps quick work waiting
            await slow.admitted.wait()
            self._tickets[0].leave()
