"""Tells the owner when file descriptors run short, if possible while a message can still go.

All of it is imported at the start, since an import takes a descriptor too.
"""

import asyncio
import errno
import logging
import resource
from pathlib import Path

from agentd.core.errors import Transient
from agentd.messaging import alarms
from agentd.messaging.queries import alarms_matching
from agentd.runtime import Runtime

log = logging.getLogger(__name__)
ALARM = "descriptors"
EVERY = 5.0  # seconds
SHORT, ENOUGH = 0.9, 0.7  # of the limit
NEEDED = 1024  # checks that hang may take 400, and macOS starts a process with 256


def claim() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < NEEDED:  # no limit at all may read as -1
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < NEEDED else NEEDED, hard))


async def follow(runtime: Runtime) -> None:
    while True:
        await asyncio.sleep(EVERY)
        try:
            await look(runtime)
        except (OSError, Transient) as error:
            log.warning("cannot look after file descriptors: %s", error)


async def look(runtime: Runtime) -> None:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    share, is_told = _share_of(limit), alarms_matching(runtime.db, ALARM)
    if share >= SHORT:
        _hang_up_on_the_idle(runtime)
    if share >= SHORT and not is_told:
        text = (
            f"agentd has used {'all' if share >= 1 else 'nearly all'} of the {limit:,} files and "
            "connections that it may have open, so checks, webhooks and messages can fail. "
            "If this lasts or comes back, raise its limit of open files and restart it."
        )
        log.warning("%s", text)
        async with runtime.store.write() as tx:
            alarms.sound(tx, ALARM, text)
    elif share < ENOUGH and is_told:
        async with runtime.store.write() as tx:
            alarms.clear(tx, ALARM, "agentd can open files and connections again.")


def ran_out(error: BaseException | None) -> bool:
    """Whether that is behind the error, however it has been reworded."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return True
    return error is not None and ran_out(error.__context__)


def _share_of(limit: int) -> float:
    try:
        return len([*Path("/dev/fd").iterdir()]) / limit
    except OSError as error:
        if not ran_out(error):
            raise
        return 1


def _hang_up_on_the_idle(runtime: Runtime) -> None:
    """Clients that connect and stay are the usual cause. A request being handled is not cut off."""
    for runner in runtime.servers:
        for connection in runner.server.connections if runner.server else ():
            # aiohttp has no public way to say that a connection waits for a request.
            if connection._waiter and not connection._waiter.done():
                connection.force_close()
