"""Runs a script in Monty: a Python interpreter in a process of its own, which can touch nothing.

The blocking interface is used, in a thread, so that a script calls `fetch` without `await`.
"""

import asyncio
import contextvars
import json
import threading
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any

import pydantic_monty as monty

from agentd.core.errors import AgentdError, Invalid, Transient
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line
from agentd.support.threads import Pool
from agentd.support.traffic import visits

MAX_SECONDS = 5
MAX_MEMORY = 64 * 2**20
MAX_RESULT = 2**20
_LONGEST_FETCH = 60
_PROGRAM = "<python-input-0>"  # Monty's name for the first code that it is fed
_CALL = """
import json as _json
_json.dumps(check(_json.loads(_checkpoint)))
"""
# Not the default pool: these threads wait for fetches, which may need that one.
_THREADS = Pool(8, "script")


async def run(
    program: str, checkpoint: Any, now: datetime, fetch: Callable[[str], Awaitable[str]]
) -> Any:
    """Return what the program's `check(checkpoint)` returns, as JSON would carry it."""
    loop, over = asyncio.get_running_loop(), threading.Event()
    fetches: list[asyncio.Task[Any]] = []
    held: list[visits.Held] = []

    async def fetch_here(url: str) -> str:
        if over.is_set() or not (task := asyncio.current_task()):
            raise Transient("the check is over")
        fetches.append(task)
        try:
            return await fetch(url)
        except visits.Held as error:  # no fault of the script's, and not for it to catch
            held.append(error)
            raise

    def fetch_there(url: str) -> str:
        if over.is_set():
            raise OSError("the check is over")
        if not isinstance(url, str):
            raise TypeError("fetch takes an address as a string")
        try:
            return asyncio.run_coroutine_threadsafe(fetch_here(url), loop).result(_LONGEST_FETCH)
        except AgentdError as error:
            raise OSError(str(error)) from None

    if visit := visits.current():
        visit.hurry()  # while it waits for a host, it holds one of a few threads
    work = partial(contextvars.copy_context().run, _run, program, checkpoint, now, fetch_there)
    try:
        result = await loop.run_in_executor(_THREADS, work)
    except Invalid:
        if not held:
            raise
    finally:
        over.set()
        for task in fetches:
            task.cancel()
    if held:
        raise held[0]
    return result


def _run(program: str, checkpoint: Any, now: datetime, fetch: Callable[[str], str]) -> Any:
    limits = monty.ResourceLimits(max_feed_duration_secs=MAX_SECONDS, max_memory=MAX_MEMORY)
    policy = monty.OSPolicy(datetime=now, sleep="zero")
    given: dict[str, Any] = {"external_lookup": {"fetch": fetch}, "print_callback": lambda *_: None}
    try:
        with (
            monty.Monty(max_processes=1) as pool,
            pool.checkout(limits=limits, os_policy=policy) as session,
        ):
            session.feed_run(f"{program}\nNone", **given)  # a last expression stays inside
            result = session.feed_run(
                _CALL, inputs={"_checkpoint": json.dumps(checkpoint)}, **given
            )
    except monty.MontyError as error:
        raise Invalid(_explain(error, program)) from None
    if not isinstance(result, str) or len(result) > MAX_RESULT:
        raise Invalid("the script returned more than 1 MiB; return fewer or shorter events")
    return parse_json(result)


def _explain(error: monty.MontyError, program: str) -> str:
    if not isinstance(error, monty.MontySyntaxError | monty.MontyRuntimeError):
        return f"the script's sandbox stopped: {one_line(str(error))}"
    message = one_line(error.display("type-msg"), 300)
    if message.startswith("TimeoutError: feed time limit"):
        message = f"it computed for more than {MAX_SECONDS} seconds; look for an endless loop"
    lines = program.split("\n")
    numbers = [frame.line for frame in error.traceback() if frame.filename == _PROGRAM]
    if numbers:
        number = min(numbers[-1], len(lines))
        return (
            f"the script failed at line {number} (`{one_line(lines[number - 1], 80)}`): {message}"
        )
    if error.traceback() and isinstance(error.exception(), NameError | TypeError):
        message += "; define check(checkpoint), and return only what JSON can hold"
    return f"the script failed: {message}"
