"""Wait on a condition, never on a fixed sleep."""

import asyncio
import inspect
import time


async def until(condition, timeout=30):
    """Return the first true result of `condition`, which may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(0.02)
