"""A connection that is read all the time, handed to the daemon one long poll after another."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any
from uuid import uuid4

from agentd.core.channels import Channel
from agentd.core.errors import AgentdError, Transient
from agentd.core.services import Services
from connectors.channels.live.sockets import Dropped
from connectors.rows import Row

POLL, GREETING = 50.0, 20.0  # seconds
HOLD = 1.5  # the longest that an answer waits for the disk; the services allow 3 seconds
MOST_FRAMES = 1000
MOST_DROPS = 10  # in a minute

Listen = Callable[["Link"], Coroutine[Any, Any, None]]


class Link:
    """A frame is handed out until the cursor that went with it comes back, and so is stored."""

    def __init__(self) -> None:
        self.session: Row | None = None  # what the service needs to go on where it stopped
        self._frames: list[tuple[Row, asyncio.Event]] = []
        self._login, self._mark, self._handed = "", "", 0
        self._news, self.is_greeted = asyncio.Event(), False
        self._reader: asyncio.Task[None] | None = None
        self._answers: set[asyncio.Task[None]] = set()
        self._drops = deque([-math.inf], MOST_DROPS)

    async def use(self, login: str) -> None:
        """A secret can change while the settings stay the same."""
        if self._login not in ("", login):
            await self.close()
            self.session = {}
        self._login = login

    async def poll(self, cursor: Row, listen: Listen) -> tuple[list[Row], Row]:
        """The frames, and what the next cursor must hold. It connects if it is not connected."""
        if cursor.get("stored") == self._mark:
            for _, stored in self._frames[: self._handed]:
                stored.set()
            del self._frames[: self._handed]
            self._handed = 0
        if not self._frames:
            await self._wait(listen)
        if self._frames:
            self._mark, self._handed = uuid4().hex, len(self._frames)
        return [frame for frame, _ in self._frames], {"stored": self._mark}

    def greeted(self, frame: Row) -> None:
        """The service has accepted the connection. From here on, a drop is routine."""
        self.is_greeted = True
        self.keep(frame)

    def keep(self, frame: Row, answer: Callable[[], Awaitable[object]] | None = None) -> None:
        """`answer` tells the service that the frame has arrived."""
        if len(self._frames) >= MOST_FRAMES:
            raise Transient("messages come faster than they can be stored")
        self._frames.append((frame, stored := asyncio.Event()))
        self._news.set()
        if answer:
            self._answers.add(job := asyncio.create_task(_answer_once(stored, answer)))
            job.add_done_callback(self._answers.discard)

    async def answered(self) -> None:
        await asyncio.gather(*self._answers)

    async def close(self) -> None:
        jobs = [job for job in (self._reader, *self._answers) if job]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

    async def _wait(self, listen: Listen) -> None:
        if not (reader := self._reader):
            reader = self._reader = asyncio.create_task(self._read(listen))
            reader.add_done_callback(lambda _: self._news.set())
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL):
                if not reader.done():
                    await self._news.wait()
        if reader.done() and not self._frames:
            self._reader = None
            if not reader.cancelled():
                reader.result()

    async def _read(self, listen: Listen) -> None:
        self.is_greeted = False
        try:
            await listen(self)
        except (Dropped, TimeoutError) as error:
            if not self.is_greeted:
                raise Transient(str(error) or "the server did not answer in time") from None
        self._drops.append(now := time.monotonic())
        if len(self._drops) == MOST_DROPS and now - self._drops[0] < 60:
            raise Transient("the server keeps dropping the connection")


class Linked(Channel):
    """A channel with a `Link`."""

    def link(self, services: Services) -> Link:
        return services.connections.get((Link, repr(self)), Link)

    async def disconnect(self, services: Services) -> None:
        await services.connections.drop((Link, repr(self)))


async def _answer_once(stored: asyncio.Event, answer: Callable[[], Awaitable[object]]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(HOLD):
            await stored.wait()
    with suppress(AgentdError):  # too late, as after a restart; the frame still counts
        await answer()
