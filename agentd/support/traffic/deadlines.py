"""Deadlines that stand still while their work waits in line, which is no fault of its source."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar


class _Deadline:
    def __init__(self, timeout: asyncio.Timeout) -> None:
        self.is_over = False  # a task that was started within it may outlive it
        self._timeout, self._stops, self._left = timeout, 0, 0.0

    def stop(self) -> None:
        self._stops += 1
        if self._runs and (when := self._timeout.when()) is not None:
            self._left = when - asyncio.get_running_loop().time()
            self._timeout.reschedule(None)

    def go_on(self) -> None:
        self._stops -= 1
        if self._runs and not self._stops:
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._left)

    @property
    def _runs(self) -> bool:
        return not (self.is_over or self._timeout.expired())


_around: ContextVar[tuple[_Deadline, ...]] = ContextVar("deadlines", default=())


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """As `asyncio.timeout`, but for the time spent in `stopped`."""
    async with asyncio.timeout(seconds) as timeout:
        token = _around.set((*_around.get(), own := _Deadline(timeout)))
        try:
            yield
        finally:
            own.is_over = True
            _around.reset(token)


@contextmanager
def stopped() -> Iterator[None]:
    """Stops every deadline around it."""
    deadlines = _around.get()
    for each in deadlines:
        each.stop()
    try:
        yield
    finally:
        for each in deadlines:
            each.go_on()
