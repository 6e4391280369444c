"""Webhooks: verified, stored, and only then answered, even while the agent is paused or killed."""

import asyncio
from collections.abc import Sequence
from itertools import chain, islice

from agentd.core.errors import NotFound
from agentd.core.kinds import Delivery, Item
from agentd.core.rows import Event, Loop
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.watch import intake, sources

GATHER = 0.002  # seconds


class Batch:
    """Requests that reach one Loop together. They share one look-up and one write."""

    def __init__(self, runtime: Runtime, hook: str) -> None:
        self.deliveries: list[Delivery] = []
        self.outcomes = asyncio.create_task(self._take(runtime, hook))

    async def _take(self, runtime: Runtime, hook: str) -> list[list[Event] | Exception]:
        await runtime.store.flush()  # more join while a commit is under way
        if len(self.deliveries) > 1:  # a burst: a commit costs as much as many requests
            await asyncio.sleep(GATHER)
        del runtime.batches[hook]
        loop = _addressed(runtime.db, hook)
        kind, context = sources.kind_of(loop), sources.context_of(runtime, loop)
        items: dict[int, Sequence[Item]] = {}
        outcomes: dict[int, list[Event] | Exception] = {}
        for n, delivery in enumerate(self.deliveries):
            try:
                items[n] = await kind.receive(context, delivery)
            except Exception as error:  # one bad request must not fail the others
                outcomes[n] = error
        if items:
            async with runtime.store.write() as tx:
                loop = _addressed(tx, hook)
                intake.require_room(loop, runtime.settings)
                tx.set(loop, last_check=tx.now)
                events = iter(intake.accept(tx, loop, chain(*items.values())))
                # A check decides health, so the owner learns when refusals begin and end.
                if loop.state == ("active" if intake.full(loop, runtime.settings) else "failing"):
                    tx.set(loop, next_check=tx.now)
            for n, own in items.items():
                outcomes[n] = [event for event in islice(events, len(own)) if event]
        return [outcomes[n] for n in range(len(self.deliveries))]


async def receive(runtime: Runtime, hook: str, delivery: Delivery) -> list[Event]:
    """Return the new events, which are none for a repeat."""
    if not (batch := runtime.batches.get(hook)):
        batch = runtime.batches[hook] = Batch(runtime, hook)
    place = len(batch.deliveries)
    batch.deliveries.append(delivery)
    outcome = (await asyncio.shield(batch.outcomes))[place]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _addressed(db: Db, hook: str) -> Loop:
    if loop := db.find(Loop, "hook = ? AND state != 'ended'", hook):
        return loop
    raise NotFound("no Loop has this address; `agentd loop show NAME` prints a Loop's")
