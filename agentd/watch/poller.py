"""Checks each Loop when it is due. Checks run side by side, so a slow source delays no other."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from agentd.core.errors import Conflict, Transient
from agentd.gate.addresses import host_of
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.store.db import Tx
from agentd.store.tables import columns
from agentd.watch import checks, sources
from agentd.watch.queries import (
    loops_to_check,
    next_check_after,
    no_longer_watching,
    polled_before,
    routine_sources,
)
from agentd.watch.rows import Loop
from agentd.watch.values import repairs
from agentd.worker import Worker

MOST_FOR_A_HOST, MOST_IN_ALL = 100, 1000  # checks that run or wait
REST_FOR_A_CHECK = 25e-6  # seconds


class Poller(Worker):
    watches = (*columns(Loop, "next_check"), *columns(Agent, "mode"))

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        if current_mode(db) != "running":
            for job in self.jobs.values():
                job.cancel()
            return None
        for id in no_longer_watching(db, self.jobs):
            self.jobs[id].cancel()
        due = loops_to_check(db, now)
        is_crowd = len(due) > MOST_FOR_A_HOST
        for id in self._with_room(due) if is_crowd else due:
            if id not in self.jobs:
                self.spawn(id, self._check(id))  # it waits for its turn in `sources.visit`
        if is_crowd:  # a step looks at them all, so one for each that ends would cost the square
            await asyncio.sleep(len(due) * REST_FOR_A_CHECK)
        return next_check_after(db, now)

    def _with_room(self, due: list[int]) -> Iterator[int]:
        """A check that waits holds memory, so the rest stay rows. Nothing urgent is kept back."""
        routine = routine_sources(self.runtime.db, {*due, *self.jobs})
        origins = {id: tuple(source.split("/", 3)[:3]) for id, source in routine.items()}
        begun = Counter(origins[id] for id in self.jobs if id in origins)
        for id in due:
            if id not in origins:
                yield id
            elif id not in self.jobs and len(self.jobs) < MOST_IN_ALL:
                begun[origins[id]] += 1
                if begun[origins[id]] <= MOST_FOR_A_HOST:
                    yield id

    async def poll(self, loop: Loop) -> None:
        """Make a check that starts after this call, whatever the backoff, and wait for it."""
        while earlier := self.jobs.get(loop.id):
            self.runtime.traffic.hurry(loop.name)
            await asyncio.wait([earlier])
        db = self.runtime.db
        if current_mode(db) != "running":
            raise Conflict(f"agentd is {current_mode(db)}; `agentd resume` lets it check again")
        if (state := db.get(Loop, loop.id).state) in ("paused", "ended"):
            raise Conflict(f"Loop {loop.name} is {state}, so it is not checked")
        check = asyncio.create_task(self._check(loop.id, True))  # a job would keep its error
        self.spawn(loop.id, asyncio.wait_for(check, None))
        await asyncio.wait([check])
        if not check.cancelled():
            check.result()

    async def _check(self, id: int, is_awaited: bool = False) -> None:
        runtime = self.runtime
        before = runtime.db.get(Loop, id)
        outcome = await sources.check(runtime, before, is_awaited=is_awaited)
        repair = await repairs.propose(runtime, before, outcome)

        def record(tx: Tx) -> None:
            loop = tx.get(Loop, id)
            # A Loop that was changed meanwhile is checked again, as it is now.
            unchanged = loop.state in ("active", "failing") and loop.since == before.since
            if unchanged and current_mode(tx) == "running":
                hinted = loop.next_check != before.next_check
                if repair:
                    repairs.keep(tx, loop, repair)
                checks.record(tx, loop, outcome)
                if hinted and loop.state == "active":
                    tx.set(loop, next_check=tx.now)
                if isinstance(outcome, Transient) and outcome.retry_after:
                    self._pass_on_pause(tx, loop)

        await runtime.store.jot(id, record, partial(checks.may_wait, outcome))

    def _pass_on_pause(self, tx: Tx, loop: Loop) -> None:
        """Put off the host's other Loops now, so that it shows and outlasts a restart."""
        host = host_of(loop.source)
        pause = self.runtime.traffic.pauses.get(host)
        if not (pause and pause.covers(tx.now) and loop.name in pause.told):
            return
        for other in polled_before(tx, pause.until, host):
            is_free = other.id not in self.jobs and other.name not in pause.told
            if is_free and host_of(other.source) == host and sources.obeys_pauses(other):
                checks.record(tx, other, pause.error(host, tx.now))
