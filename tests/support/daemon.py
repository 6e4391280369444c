"""The daemon for tests: in this process on a virtual clock, or as the real process."""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp

from agentd import daemon
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.gate.network import Network
from agentd.store.store import open_store
from agentd.support.units import parse_duration
from tests.support.clock import VirtualClock
from tests.support.ports import free_port
from tests.support.waiting import until

COMMAND = str(Path(sys.executable).with_name("agentd"))


class Answer(NamedTuple):
    status: int
    json: dict


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class Client:
    """What an owner can do: write config.toml, call the API, run commands."""

    def __init__(self, root, **settings):
        self.home, self.settings = Home(root), {}
        self.home.create()
        self.env = {
            "AGENTD_HOME": str(root),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        self.configure(**{"listen": f"127.0.0.1:{free_port()}", "timezone": "UTC", **settings})

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    def configure(self, **settings):
        """Replace top-level keys. The daemon reads them when it starts."""
        self.settings |= settings
        self.url = f"http://{self.settings['listen']}"
        self.home.config.write_text("".join(f"{k} = {toml(v)}\n" for k, v in self.settings.items()))

    async def restart(self, **settings):
        await self.stop()
        self.configure(**settings)
        await self.start()

    async def send(self, url, method="POST", **options):
        """Any request, with no token; for webhooks."""
        async with aiohttp.ClientSession() as http, http.request(method, url, **options) as answer:
            is_json = answer.content_type.endswith("json")
            return Answer(answer.status, await (answer.json() if is_json else answer.text()))

    async def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.home.token()}"}
        return await self.send(f"{self.url}/api/v1{path}", method, json=body, headers=headers)

    async def call(self, method, path, body=None):
        status, answer = await self.request(method, path, body)
        assert status < 300, answer
        return answer

    async def get(self, path):
        return await self.call("GET", path)

    async def post(self, path, /, **body):
        return await self.call("POST", path, body)

    async def items(self, path):
        """A whole list, oldest first."""
        items, cursor = [], ""
        while cursor is not None:
            page = await self.get(f"{path}{'&' if '?' in path else '?'}limit=1000{cursor}")
            items += page["items"]
            cursor = page["next"] and f"&cursor={page['next']}"
        return items[::-1]

    async def chat(self, text):
        return (await self.post("/chat", text=text))["reply"]

    async def told(self):
        return [notification["text"] for notification in await self.items("/notifications")]

    async def cli(self, *arguments, stdin=b"", cwd=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            COMMAND, *map(str, arguments), env=os.environ | self.env, cwd=cwd, **pipes
        )
        out, err = await process.communicate(stdin)
        return Ran(process.returncode, out.decode(), err.decode())


class Simulated(Client):
    """The real daemon in this process. Time stands still until `advance`."""

    _empty_database = b""

    def __init__(self, root, clock=None, network=Network, **settings):
        super().__init__(root, **settings)
        self.clock, self.network, self._stack = clock or VirtualClock(), network, AsyncExitStack()

    async def start(self):
        if not self.home.database.exists():
            await self._lay_database()
        opened = daemon.opened(self.home, load_settings(self.home.config), self.clock, self.network)
        self.runtime = await self._stack.enter_async_context(opened)
        await self._stack.enter_async_context(daemon.running(self.runtime))

    async def stop(self):
        """Cancels whatever is under way, so it leaves the rows that a crash would."""
        await self._stack.aclose()

    async def settle(self, timeout=60):
        """Wait until the daemon has nothing to do at this moment."""
        deadline, turns = time.monotonic() + timeout, 0
        while True:
            await self.runtime.store.flush()
            await asyncio.sleep(0 if (turns := turns + 1) < 20 else 0.001)
            if self._idle():
                return
            assert time.monotonic() < deadline, "the daemon does not come to rest"

    async def advance(self, duration):
        """Let time pass, such as "2h", and stop at every moment at which something is due."""
        end = self.clock.time + parse_duration(duration)
        await self.settle()
        while self.clock.time < end:
            self.clock.set(min(self.clock.next_alarm() or end, end))
            await self.settle()

    async def _lay_database(self):
        """The migrations take ten times as long as the rest of a start, so they run only once.
        Every `Process` runs them itself."""
        file = self.home.database
        if Simulated._empty_database:
            file.touch(mode=0o600)
            file.write_bytes(Simulated._empty_database)
        else:
            async with open_store(file, self.clock.now):
                pass
            Simulated._empty_database = file.read_bytes()

    def _idle(self):
        workers, sleepers = self.runtime.workers, self.clock.sleepers
        busy = any(worker.jobs for worker in workers if not worker.waits_outside)
        asleep = len(sleepers) == len(workers) and not any(hint.is_set() for hint in sleepers)
        return asleep and not busy


class Process(Client):
    """`agentd run`. `output` holds all that it has printed, over every start."""

    process = None

    @property
    def output(self):
        return self._log.read_text()

    async def start(self):
        self._log = self.home.data.with_name(f"{self.home.data.name}.log")
        with self._log.open("a") as log:
            self.process = await asyncio.create_subprocess_exec(
                COMMAND, "run", env=os.environ | self.env, stdout=log, stderr=log
            )
        await until(lambda: self.home.running_url() or self.process.returncode is not None, 60)
        assert self.process.returncode is None, self.output

    async def stop(self, number=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(number)
        return await self.process.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)
