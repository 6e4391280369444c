"""Commits what waits in memory, if no other commit has taken it along in time."""

from datetime import datetime

from agentd.store.later import BEGUN, LONGEST_WAIT
from agentd.worker import Worker


class Scribe(Worker):
    watches = (BEGUN,)

    async def step(self) -> datetime | None:
        store = self.runtime.store
        if store.later.is_due(self.runtime.now()):
            await store.catch_up()
        return store.later.since and store.later.since + LONGEST_WAIT
