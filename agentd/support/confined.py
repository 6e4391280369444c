"""Parse outside input in another process with limits, since a thread cannot be stopped.

The libraries for HTML, feeds and mail all have input that costs the square of its size, and a
pattern or a calendar's rule can run away on any.
"""

import asyncio
import functools
import math
import pickle
from collections.abc import Callable
from typing import TypeVar, cast

from agentd.core.errors import AgentdError, TooLarge
from agentd.support.parsers.lanes import Lane
from agentd.support.threads import Pool

SMALL = 2**14  # bytes, of which even the square is bearable
LARGE = 2**20  # bytes, past which work has a lane of its own
SECONDS = 30  # of processor time, so load does not count; three times as long by the clock
MEMORY = 2**30
T = TypeVar("T")
_THREADS = Pool(4, "parser")  # asyncio's own may all hang on a network share


async def confined(
    work: Callable[[], T], size: float = math.inf, advice: str = "", urgent: bool = False
) -> T:
    """Return or raise what `work` does. It must be a `partial` of a module's function, and have
    no effect but its result: it may be begun twice, in a process that other work uses after it.

    Where the `size` of its input bounds its cost, small work is spared the process. Past a limit
    this raises `TooLarge`, with `advice`. `urgent` is for sending: such work begins at once and
    only once, in a process of its own that has the daemon's environment.
    """
    loop = asyncio.get_running_loop()
    if size <= SMALL:
        return await loop.run_in_executor(_THREADS, work)
    from agentd.support.parsers import pool  # an idle daemon does without

    if urgent:
        outcome = await pool.run_apart(work, SECONDS, MEMORY)
    else:
        size = len(pickle.dumps(work)) if size == math.inf else size
        attempt = functools.partial(pool.run, work, SECONDS, MEMORY)
        ordinary, large = _lanes(loop)
        lane = large if size > LARGE else ordinary
        outcome = await lane.run(attempt, getattr(work, "func", work), size)
    if isinstance(outcome, TimeoutError | MemoryError):
        is_slow = isinstance(outcome, TimeoutError)
        limit = f"{SECONDS} seconds" if is_slow else f"{MEMORY >> 20:,} MiB of memory"
        raise TooLarge(f"reading takes more than {limit}{advice and f'; {advice}'}")
    if isinstance(outcome, AgentdError):
        try:
            raise outcome
        finally:
            del outcome  # or it and this frame hold each other, and the document with them
    return cast(T, outcome)


@functools.lru_cache(1)
def _lanes(loop: asyncio.AbstractEventLoop) -> tuple[Lane, Lane]:
    """They serve only one event loop."""
    return Lane(places=2, patience=1), Lane(places=1, patience=2)
