"""The one shape of background work: look at rows, do what is due, sleep until more is."""

import asyncio
import logging
from collections.abc import Coroutine, Hashable
from datetime import datetime
from typing import Any, ClassVar

from agentd.runtime import Runtime

log = logging.getLogger(__name__)
PAUSE_AFTER_FAULT = 2.0  # keeps a full disk or a bug from turning into a busy loop


class Worker:
    """Holds no work of its own, so a crash loses nothing: the next `step` finds the same rows."""

    columns: ClassVar[tuple[str, ...]]  # a commit that changes one of these calls for a step
    waits_outside: ClassVar[bool] = False  # its jobs are open connections, and no sign of work

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.jobs: dict[Hashable, asyncio.Task[None]] = {}
        self._hint = asyncio.Event()

    async def step(self) -> datetime | None:
        """Do or start what is due, and return when more will be."""
        raise NotImplementedError

    async def run(self) -> None:
        with self.runtime.store.hints(self.columns) as self._hint:
            try:
                while True:
                    self._hint.clear()
                    try:
                        await self.runtime.clock.wait(self._hint, await self.step())
                    except Exception:
                        await self._recover()
            finally:
                jobs = list(self.jobs.values())
                for job in jobs:
                    job.cancel()
                await asyncio.gather(*jobs, return_exceptions=True)

    def spawn(self, key: Hashable, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` beside other jobs, and step again when it ends."""

        async def guarded() -> None:
            try:
                await work
            except Exception:
                await self._recover()

        def finished(_: object) -> None:
            work.close()  # in case it was cancelled before it began
            del self.jobs[key]
            self._hint.set()

        job = self.jobs[key] = asyncio.create_task(guarded())
        job.add_done_callback(finished)
        return job

    async def _recover(self) -> None:
        log.exception("%s failed and will try again", type(self).__name__)
        await asyncio.sleep(PAUSE_AFTER_FAULT)
