"""Whose turn it is to be parsed. Only running it tells whether work is slow."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

from agentd.support.traffic import deadlines

BYTES_A_SECOND = 100_000  # smaller work goes first, but a second of waiting makes up for this much
T = TypeVar("T")


@dataclass(eq=False)
class _Ticket:
    sort: object
    due: float
    called: asyncio.Event = field(default_factory=asyncio.Event)


class Lane:
    """Some `places` for quick work, and one more for work that outlasts its `patience`.

    If that one is taken, slow work gives its place to whoever waits, and begins again later.
    """

    def __init__(self, places: int, patience: float) -> None:
        self._free, self._patience = places, patience
        self._waiting: list[_Ticket] = []
        self._slow: list[object] = []  # the sorts of all that has or awaits the slow place
        self._slow_place = asyncio.Lock()

    async def run(
        self, attempt: Callable[[], Coroutine[Any, Any, T]], sort: object, size: float
    ) -> T:
        """While work of one `sort` is slow, more of that sort goes last."""
        ticket, running = _Ticket(sort, monotonic() + size / BYTES_A_SECOND), None
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._waiting.append(ticket)
                self._call()
                with deadlines.stopped():
                    await ticket.called.wait()
                running = asyncio.create_task(attempt())
                stack.callback(running.cancel)
                while not (await asyncio.wait([running], timeout=self._patience))[0]:
                    if not self._slow or self._waiting:
                        break
                else:
                    return running.result()
                is_put_off = bool(self._slow) and running.cancel()
                self._slow.append(sort)
                stack.callback(self._slow.remove, sort)
            finally:
                self._leave(ticket)
            with deadlines.stopped():
                await stack.enter_async_context(self._slow_place)
            return await (attempt() if is_put_off else running)

    def _leave(self, ticket: _Ticket) -> None:
        if ticket.called.is_set():
            self._free += 1
            self._call()
        else:
            self._waiting.remove(ticket)

    def _call(self) -> None:
        if self._free and self._waiting:
            first = min(self._waiting, key=lambda each: (each.sort in self._slow, each.due))
            self._waiting.remove(first)
            self._free -= 1
            first.called.set()
