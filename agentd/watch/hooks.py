"""Webhooks: verified, stored, and only then answered, even while the agent is paused or killed."""

from agentd.core.errors import NotFound
from agentd.core.kinds import Delivery
from agentd.core.rows import Event, Loop
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.watch import intake, sources


async def receive(runtime: Runtime, hook: str, delivery: Delivery) -> list[Event]:
    """Return the new events, which are none for a repeat."""
    loop = _addressed(runtime.db, hook)
    items = await sources.kind_of(loop).receive(sources.context_of(runtime, loop), delivery)
    async with runtime.store.write() as tx:
        loop = _addressed(tx, hook)
        intake.require_room(loop, runtime.settings)
        tx.set(loop, last_check=tx.now)
        events = intake.accept(tx, loop, items)
        # A check decides health, so the owner learns when refusals begin and when they are over.
        if loop.state == ("active" if intake.full(loop, runtime.settings) else "failing"):
            tx.set(loop, next_check=tx.now)
    return events


def _addressed(db: Db, hook: str) -> Loop:
    if loop := db.find(Loop, "hook = ? AND state != 'ended'", hook):
        return loop
    raise NotFound("no Loop has this address; `agentd loop show NAME` prints a Loop's")
