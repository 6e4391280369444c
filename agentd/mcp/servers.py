"""Talks to each server through a process that lives only while it is needed.

The SDK takes some 34 MiB, and only an exit gives that back. `process` is the other end.
"""

import asyncio
import contextlib
import json
import os
import sys
import time
from asyncio.subprocess import PIPE, Process
from typing import Any

from agentd.core.errors import Ambiguous, Invalid, Permanent, Transient
from agentd.gate.queries import current_mode
from agentd.runtime import Runtime
from agentd.support import extras
from agentd.support.text import one_line
from agentd.support.units import parse_duration

Json = dict[str, Any]
LONGEST_ANSWER = 16 * 2**20
_INHERITED = ("HOME", "LOGNAME", "PATH", "PYTHONPATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "USER")
_GLANCE = 0.25  # seconds between looks at the kill switch, while a server runs
_GRACE = 7  # the SDK takes up to 6.5 seconds to end a server that resists


def named(runtime: Runtime, name: str) -> "Server":
    if name not in runtime.settings.mcp:
        raise Invalid(f"there is no such MCP server; use one of {', '.join(runtime.settings.mcp)}")
    return runtime.connections.get((__name__, name), lambda: Server(runtime, name))


class Server:
    """One configured server. It gets one request at a time."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self._runtime, self._name, self.settings = runtime, name, runtime.settings.mcp[name]
        self._turn, self._used = asyncio.Lock(), 0.0
        self._child: Process | None = None
        self._keepers: set[asyncio.Task[None]] = set()
        self._last_words = b""

    async def tools(self, name: str = "", arguments: Json | None = None) -> tuple[Json, str]:
        """The definitions by name, and what is wrong with these arguments for that tool."""
        order = {"call": False, "name": name, "arguments": arguments}
        answer = None
        if self._child:  # it may have died, or lost its session, since it was last used
            with contextlib.suppress(Ambiguous):
                answer = await self._ask(order)
        answer = answer or await self._ask(order)
        return answer["tools"], answer["problem"] or ""

    async def call(self, name: str, arguments: Json) -> str:
        answer = await self._ask({"call": True, "name": name, "arguments": arguments})
        if answer["failed"]:
            raise Permanent(f"the tool reports a failure (outside text follows)\n{answer['text']}")
        return str(answer["text"])

    async def close(self) -> None:
        self._dismiss()
        if self._keepers:
            await asyncio.wait(self._keepers)

    async def _ask(self, order: Json) -> Json:
        async with self._turn:
            child = self._child or await self._start()
            assert child.stdout
            try:
                async with asyncio.timeout(parse_duration(self.settings.timeout).total_seconds()):
                    _write(child, order)
                    line = await child.stdout.readline()
                answer: Json = json.loads(line) if line else {"broken": "it was stopped"}
            except TimeoutError:
                answer = {"broken": f"no answer within its `timeout` of {self.settings.timeout}"}
            except ValueError:
                answer = {"broken": f"its answer is longer than {LONGEST_ANSWER:,} bytes"}
            except asyncio.CancelledError:
                self._dismiss()
                raise
            self._used = time.monotonic()
            if "broken" not in answer:
                return answer
            self._dismiss()
            scrub = self._runtime.secrets.scrub  # before any cut, which could split a secret
            why = f"the MCP server {self._name} failed: {one_line(scrub(answer['broken']))}"
            said = scrub(self._last_words.decode(errors="replace")).strip()[-300:]
            raise Ambiguous(f"{why}; it last printed: {one_line(said, 300)}" if said else why)

    async def _start(self) -> Process:
        extras.require("mcp")
        await self.close()  # the one before may still hold a port or a profile
        settings, resolve = self.settings, self._runtime.secrets.resolve
        env = {name: await resolve(secret) for name, secret in settings.env.items()}
        headers = {name.title(): await resolve(secret) for name, secret in settings.headers.items()}
        if " " not in headers.get("Authorization", " "):
            headers["Authorization"] = f"Bearer {headers['Authorization']}"
        folder = self._runtime.home.cache / "mcp" / self._name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "agentd.mcp.process"),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                cwd=folder,
                limit=LONGEST_ANSWER,
                start_new_session=True,  # Ctrl-C is for the daemon, which decides what stops when
            )
        except OSError as error:
            raise Transient(f"cannot start the MCP worker: {error.strerror}") from None
        command = [os.path.expanduser(word) for word in settings.command]  # noqa: PTH111
        _write(child, {"command": command, "env": env, "url": settings.url, "headers": headers})
        self._child, self._last_words = child, b""
        self._keepers = {asyncio.create_task(self._keep(child))}
        return child

    def _dismiss(self) -> None:
        """When its input closes, a worker gives its server time to exit."""
        if self._child and self._child.stdin:
            self._child.stdin.close()
        self._child = None

    async def _keep(self, child: Process) -> None:
        """See one worker through its life: until it is dismissed, idle, or the agent is killed."""
        idle = parse_duration(self.settings.idle).total_seconds()
        listening = asyncio.create_task(self._listen(child))
        while self._child is child:
            unused = not self._turn.locked() and time.monotonic() > self._used + idle
            if unused or current_mode(self._runtime.db) == "killed":
                self._dismiss()
            else:
                await asyncio.sleep(_GLANCE)
        try:
            async with asyncio.timeout(_GRACE):
                await child.wait()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
        listening.cancel()

    async def _listen(self, child: Process) -> None:
        assert child.stderr
        while chunk := await child.stderr.read(2**16):
            self._last_words = (self._last_words + chunk)[-(2**14) :]


def _write(child: Process, message: Json) -> None:
    if child.stdin and not child.stdin.is_closing():
        child.stdin.write(json.dumps(message).encode() + b"\n")
