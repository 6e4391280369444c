"""The one shape of background work: look at rows, do what is due, sleep until more is."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Coroutine, Hashable
from datetime import datetime
from typing import Any, ClassVar

from agentd.core.errors import Transient, Unwritable
from agentd.runtime import Runtime
from agentd.store.health import FAULT
from agentd.support import threads

log = logging.getLogger(__name__)
PAUSE_AFTER_FAULT = 2.0  # keeps a full disk or a bug from turning into a busy loop
LONGEST_PAUSE = 300.0
# In seconds of the monotonic clock, which stands still while the computer sleeps.
LONGEST_STEP = 120.0
MOST_FAULTS, FAULTS_WITHIN = 5, 60.0


class Worker:
    """Holds no work of its own, so a crash loses nothing: the next `step` finds the same rows."""

    watches: ClassVar[
        tuple[str, ...]
    ]  # a commit that changes one of these columns calls for a step
    waits_outside: ClassVar[bool] = False  # its jobs are open connections, and no sign of work

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.jobs: dict[Any, asyncio.Task[None]] = {}
        self._hint = asyncio.Event()
        self._step_began = math.inf  # while it waits, no step is late
        self._faults = deque([-math.inf] * MOST_FAULTS, MOST_FAULTS)
        self._ended = False
        self._pause, self._resumes = 0.0, -math.inf

    @property
    def trouble(self) -> str | None:
        """Why it makes no progress, if it makes none. Waiting for work is no trouble."""
        now = time.monotonic()
        if self._ended:
            return "has stopped"
        if now - self._step_began > LONGEST_STEP:
            return "is stuck"
        return "keeps failing" if now - self._faults[0] < FAULTS_WITHIN else None

    async def step(self) -> datetime | None:
        """Do or start what is due, and return when more will be."""
        raise NotImplementedError

    async def run(self) -> None:
        threads.crew.set(type(self).__name__)
        with self.runtime.store.hints.of((*self.watches, FAULT)) as self._hint:
            try:
                while True:
                    self._hint.clear()
                    try:
                        await self.runtime.clock.wait(self._hint, await self._timed_step())
                    except Exception as error:
                        if self._is_outage(error):
                            await self._hint.wait()
                        else:
                            await self._recover(error)
            finally:
                self._ended = True
                jobs = list(self.jobs.values())
                for job in jobs:
                    job.cancel()
                await asyncio.gather(*jobs, return_exceptions=True)

    def spawn(self, key: Hashable, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` beside other jobs, and step again when it ends."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                if self._is_outage(error):  # a new try might fetch, send or pay again in vain
                    pause = asyncio.sleep(self._wait(time.monotonic()))
                    await asyncio.gather(pause, self.runtime.store.health.mended())
                else:
                    await self._recover(error)

        def finished(_: object) -> None:
            work.close()  # in case it was cancelled before it began
            del self.jobs[key]
            self._hint.set()

        job = self.jobs[key] = asyncio.create_task(guarded())
        job.add_done_callback(finished)
        return job

    async def _timed_step(self) -> datetime | None:
        self._step_began = time.monotonic()
        try:
            return await self.step()
        finally:
            self._step_began = math.inf

    def _is_outage(self, error: Exception) -> bool:
        """Nothing can be stored. The store finds out when that ends, and the owner is told."""
        store = self.runtime.store
        return isinstance(store.health.blamed(error), Unwritable) and bool(store.health.fault)

    async def _recover(self, error: Exception) -> None:
        now = time.monotonic()
        # A full disk passes by itself, and a restart by the watchdog would not help.
        if not isinstance(error, Transient) and now - self._faults[-1] > PAUSE_AFTER_FAULT / 2:
            self._faults.append(now)  # jobs that fail together count once
        log.exception("%s failed and will try again", type(self).__name__)
        await asyncio.sleep(self._wait(now) if isinstance(error, Unwritable) else PAUSE_AFTER_FAULT)

    def _wait(self, now: float) -> float:
        """For the database. A try may fetch or send before it writes, so tries grow rarer."""
        if now >= self._resumes:  # else another job has begun this pause
            is_repeat = now - self._resumes < FAULTS_WITHIN
            self._pause = min(2 * self._pause, LONGEST_PAUSE) if is_repeat else PAUSE_AFTER_FAULT
            self._resumes = now + self._pause
        return self._resumes - now


def troubles(runtime: Runtime) -> list[str]:
    """Empty while the daemon is healthy."""
    return [f"{type(each).__name__} {why}" for each in runtime.workers if (why := each.trouble)]
