"""Hands the memory that a spell of work left behind back to the system."""

import asyncio
import ctypes
import gc

from agentd.store.store import Store
from agentd.support.threads import Crews

EVERY = 45  # seconds
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")  # others keep far less


def prepare() -> None:
    """Call before any thread starts. Each would get a heap of its own, and keep it."""
    asyncio.get_running_loop().set_default_executor(Crews(8, "work"))
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


async def follow(store: Store) -> None:
    """Tidying takes some milliseconds, so it is skipped while nothing is written."""
    tidied = 0
    while True:
        await asyncio.sleep(EVERY)
        if tidied != store.writes:
            tidied = store.writes
            await tidy(store)


async def tidy(store: Store) -> None:
    gc.collect()
    await store.release_memory()
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
