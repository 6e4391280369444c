"""Runs a shell command unattended, with a deadline, bounded output and none of our secrets."""

import asyncio
import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentd.core.errors import TooLarge, Transient

MAX_OUTPUT = 2**20
_INHERITED = re.compile(r"PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LC_(ALL|CTYPE)|XDG_RUNTIME_DIR")


class Outcome(NamedTuple):
    status: int  # as a shell reports it: 128 + N after signal N
    output: str
    errors: str


async def run(command: str, timeout: float) -> Outcome:
    """However this ends, the command's whole process group ends with it."""
    try:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", "--", command),
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            cwd=Path.home() if Path.home().is_dir() else "/",
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise Transient(f"cannot start the command: {error.strerror}") from None
    assert process.stdout and process.stderr
    readers = [asyncio.create_task(_read(pipe)) for pipe in (process.stdout, process.stderr)]
    try:
        async with asyncio.timeout(timeout):
            output, errors = await asyncio.gather(*readers)
            status = await process.wait()
    except TimeoutError:
        raise Transient(
            f"the command did not finish within {timeout:g} seconds; raise `timeout` if it is slow"
        ) from None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
        # A process that left the group may hold the pipes open, and asyncio has no public close.
        process._transport.close()  # type: ignore[attr-defined]
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 2)
    return Outcome(status if status >= 0 else 128 - status, output, errors)


async def _read(pipe: asyncio.StreamReader) -> str:
    content = bytearray()
    while chunk := await pipe.read(2**16):
        content += chunk
        if len(content) > MAX_OUTPUT:
            raise TooLarge("the command wrote more than 1 MiB; narrow it with grep or tail")
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
