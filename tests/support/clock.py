"""A clock that moves only when a test moves it."""

import asyncio
from datetime import UTC, datetime

from agentd.support.clock import SLIP


class VirtualClock:
    def __init__(self, start=datetime(2027, 2, 1, 9, 0, tzinfo=UTC)):
        self.time, self.sleepers, self.setbacks = start, {}, 0

    def now(self):
        return self.time

    async def wait(self, hint, until):
        if until is not None and until <= self.time:
            await asyncio.sleep(0)
            return
        self.sleepers[hint] = until
        try:
            await hint.wait()
        finally:
            del self.sleepers[hint]

    def set(self, time):
        is_setback, self.time = time < self.time - SLIP, time
        self.setbacks += is_setback
        for hint, until in self.sleepers.items():
            if is_setback or (until is not None and until <= time):
                hint.set()

    def next_alarm(self):
        return min(filter(None, self.sleepers.values()), default=None)
