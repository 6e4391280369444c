"""Other programs, each in a process group that ends with its caller, even after `kill -9`."""

import asyncio
import os
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress
from signal import SIGKILL, Signals
from typing import Any, NamedTuple

from agentd.core.errors import TooLarge

CANNOT_RUN = (126, 127)  # a shell's statuses for a program that it cannot start or find
LIFELINE: dict[str, Any] = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
LIFELINE |= {"env": {}, "start_new_session": True}


class Ended(NamedTuple):
    status: int  # as a shell reports it: 128 + N after signal N
    output: bytes
    errors: bytes


async def run(
    words: Sequence[str],
    *,
    seconds: float,
    limit: int,
    given: bytes | None = None,
    stop: Signals = SIGKILL,
    **options: Any,
) -> Ended:
    """Raises `TimeoutError` after `seconds`, `TooLarge` past `limit` bytes on one pipe, and
    `OSError` if it cannot start. However this ends, the whole group gets the signal `stop`."""
    stdin = DEVNULL if given is None else PIPE
    options = {"stdin": stdin, "stdout": PIPE, "stderr": PIPE} | options
    process = await asyncio.create_subprocess_exec(*words, start_new_session=True, **options)
    readers = [asyncio.create_task(_read(x, limit)) for x in (process.stdout, process.stderr)]
    guard = None
    try:
        guard = await lifeline(process.pid, stop)
        async with asyncio.timeout(seconds):
            if process.stdin:
                process.stdin.write(given or b"")
                process.stdin.close()
            output, errors = await asyncio.gather(*readers)
            status = await process.wait()
        return Ended(status if status >= 0 else 128 - status, output, errors)
    finally:
        end_group(process.pid, stop)
        for reader in readers:
            reader.cancel()
        # A process that left the group may hold the pipes open, and asyncio has no public close.
        for number in range(3):
            if pipe := process._transport.get_pipe_transport(number):  # type: ignore[attr-defined]
                pipe.close()
        if guard:
            await guard.communicate(b"\n")
        await asyncio.gather(*readers, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                await process.wait()


async def lifeline(group: int, stop: Signals = SIGKILL) -> Process:
    """A shell that signals `group` when its input closes, as it does however this process dies.
    A line of input dismisses it."""
    return await asyncio.create_subprocess_exec(*lifeline_words(group, stop), **LIFELINE)


def lifeline_words(group: int, stop: Signals = SIGKILL) -> list[str]:
    return ["/bin/sh", "-c", f"read _ || kill -s {stop.name.removeprefix('SIG')} -- -{group}"]


def end_group(group: int, stop: Signals = SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(group, stop)


async def _read(pipe: asyncio.StreamReader | None, limit: int) -> bytes:
    content = bytearray()
    while pipe and (chunk := await pipe.read(2**16)):
        content += chunk
        if len(content) > limit:
            raise TooLarge(f"the program wrote more than the limit of {limit:,} bytes")
    return bytes(content)
