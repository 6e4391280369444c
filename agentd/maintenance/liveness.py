"""Signs of life, for systemd and for a dead-man service. They stop when a worker is in trouble.

When nothing can be stored, only the ping stops, since a restart by the watchdog would not help.

These are no Workers, since they must go on when Workers do not, and they keep real time.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentd.core.errors import AgentdError
from agentd.maintenance import downtime, storage
from agentd.maintenance.systemd import Manager
from agentd.runtime import Runtime
from agentd.worker import troubles

log = logging.getLogger(__name__)
PING_EVERY = 300.0


@asynccontextmanager
async def shown(runtime: Runtime) -> AsyncIterator[None]:
    """Enter once the daemon listens, and leave when it begins to stop."""
    manager = Manager()
    manager.tell("READY=1", _status(runtime, []))
    duties = [downtime.watch(runtime), storage.Lookout(runtime).run(), _ping(runtime)]
    if manager.watchdog:
        duties.append(_feed(runtime, manager))
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        yield
    finally:
        manager.tell("STOPPING=1")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _feed(runtime: Runtime, manager: Manager) -> None:
    while True:
        if wrong := troubles(runtime):
            log.warning("the watchdog is not fed: %s", "; ".join(wrong))
            manager.tell(_status(runtime, wrong))
        else:
            manager.tell("WATCHDOG=1", _status(runtime, wrong))
        await asyncio.sleep(manager.watchdog / 3)


async def _ping(runtime: Runtime) -> None:
    while True:
        # Waiting comes first, so that a daemon that is restarted again and again stays silent.
        await asyncio.sleep(PING_EVERY)
        if (url := runtime.settings.deadman) and not (
            troubles(runtime) or runtime.store.health.fault
        ):
            try:
                response = await runtime.network(None).request(url, limit=2**16)
                response.raise_for_status(runtime.now())
            except AgentdError as error:
                log.warning("the dead-man ping failed: %s", error)


def _status(runtime: Runtime, wrong: list[str]) -> str:
    return (
        f"STATUS={'; '.join(wrong) or runtime.store.health.fault or f'Listening at {runtime.url}'}"
    )
