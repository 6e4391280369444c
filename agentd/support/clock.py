"""Time is handed in, so that a month can be simulated in seconds."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime, timedelta
from typing import Protocol

# asyncio's timers stand still while a laptop sleeps, so long waits look at the wall clock again.
LONGEST_NAP = 20.0
GLANCE = 2.0  # seconds between looks for a step of the clock
SLIP = timedelta(seconds=5)  # a clock that moves by less is only being adjusted


class Clock(Protocol):
    setbacks: int  # how often it has been set back by more than `SLIP`

    def now(self) -> datetime: ...

    async def wait(self, hint: asyncio.Event, until: datetime | None) -> None:
        """Return when `hint` is set, `until` has come or the clock is set back. Returning early
        is allowed."""


class SystemClock:
    def __init__(self) -> None:
        self.setbacks = 0
        self._sleepers: set[asyncio.Event] = set()
        self._lead = _lead()

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def wait(self, hint: asyncio.Event, until: datetime | None) -> None:
        nap = None if until is None else min((until - self.now()).total_seconds(), LONGEST_NAP)
        self._sleepers.add(hint)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(nap):
                    await hint.wait()
        finally:
            self._sleepers.discard(hint)

    async def follow(self) -> None:
        """Wake all who wait when the clock is set, or the computer has slept."""
        while True:
            await asyncio.sleep(GLANCE)
            before, self._lead = self._lead, _lead()
            if abs(self._lead - before) > SLIP:
                self.setbacks += self._lead < before
                for hint in self._sleepers:
                    hint.set()


def is_within(span: timedelta, since: datetime | None, now: datetime) -> bool:
    """A time that lies ahead is from before the clock was set back, and so of unknown age."""
    return since is not None and since <= now < since + span


def _lead() -> timedelta:
    """Of the wall clock over the monotonic one, which nobody can set."""
    return timedelta(seconds=time.time() - time.monotonic())
