"""The daemon's side of the links that Devices open to it."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, cast

from aiohttp import web

from agentd.core.errors import Ambiguous, NotFound, Transient
from agentd.core.fields import validated
from agentd.core.kinds import Found
from agentd.devices.contract import Command, Exit, Offline, Stat, Unfinished
from agentd.devices.queries import device_named
from agentd.devices.remote import frames
from agentd.devices.remote.frames import (
    Answer,
    Append,
    Call,
    Change,
    Execute,
    Look,
    Outcome,
    Request,
    Watch,
    Write,
)
from agentd.devices.rows import Device
from agentd.runs import lifecycle
from agentd.runs.queries import runs_waiting_for_device
from agentd.store.db import Tx
from agentd.store.store import Store
from agentd.watch.rows import Loop

DEADLINE = 120  # for an answer, on top of a command's own limit


class Link:
    """One connection, and the calls that await an answer on it."""

    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket, self._ids = socket, itertools.count(1)
        self._calls: dict[int, tuple[asyncio.Future[Answer | None], Callable[[], None]]] = {}
        self.reader = asyncio.create_task(self._read())

    async def ask(self, request: Request, on_hint: Callable[[], None]) -> Answer | None:
        """None if the link dropped first."""
        if len(self._calls) >= frames.MOST_CALLS:
            raise Transient(f"{frames.MOST_CALLS} calls are under way on that Device")
        id = request.id = next(self._ids)
        text = frames.encode(request)
        answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self._calls[id] = answer, on_hint
        try:
            await self._send(text, frames.SEND_DEADLINE)
            return await answer
        except asyncio.CancelledError:
            await self._send(frames.encode(Request(id=id)), 1)
            raise
        finally:
            del self._calls[id]

    async def _send(self, text: str, deadline: float) -> None:
        try:
            async with asyncio.timeout(deadline):
                await self._socket.send_str(text)
        except OSError:
            self.drop()

    def drop(self) -> None:
        self.reader.cancel()
        for answer, _ in self._calls.values():
            if not answer.done():
                answer.set_result(None)

    async def _read(self) -> None:
        async for message in self._socket:
            answer = validated(Answer, frames.decode(message))
            if call := self._calls.get(answer.id):
                awaited, on_hint = call
                if answer.hint:
                    on_hint()
                elif not awaited.done():
                    awaited.set_result(answer)


class Links:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[int, Link] = {}
        self._arrival = asyncio.Event()

    def online(self, name: str) -> bool:
        device = device_named(self._store.db, name)
        return device is not None and device.id in self._open

    async def serve(self, device: Device, socket: web.WebSocketResponse) -> None:
        """Until the link drops. A Device that comes back replaces its old link."""
        self.drop(device)
        link = self._open[device.id] = Link(socket)
        try:
            async with self._store.write(device.id) as tx:
                tx.get(Device, device.id)  # it may have been removed meanwhile
                resume(tx, device)
            self._arrival.set()
            self._arrival = asyncio.Event()
            await asyncio.wait([link.reader])
            if not link.reader.cancelled():
                link.reader.result()
        finally:
            link.drop()
            if self._open.get(device.id) is link:
                del self._open[device.id]

    def drop(self, device: Device) -> None:
        if link := self._open.pop(device.id, None):
            link.drop()

    async def call(
        self, name: str, call: Call, shape: Any, on_hint: Callable[[], None] = lambda: None
    ) -> Any:
        device = device_named(self._store.db, name)
        if not device:
            raise NotFound(f"there is no device named {name!r}; see `agentd device list`")
        if not (link := self._open.get(device.id)):
            raise Offline(name)
        deadline = DEADLINE + (call.command.seconds if isinstance(call, Execute) else 0)
        try:
            async with asyncio.timeout(None if call.do == "listen" else deadline):
                answer = await link.ask(Request(id=0, call=call, shared=device.folders), on_hint)
        except TimeoutError:
            raise Ambiguous(f"{name} did not answer within {deadline:g} seconds") from None
        if answer is None:
            if self._open.get(device.id) is link:
                self.drop(device)
            if isinstance(call, Change):
                raise Ambiguous(f"the link to {name} dropped")
            raise Offline(name)
        if answer.error:
            raise answer.raised(name)
        return frames.shaped(shape, answer.result)

    async def check(self, name: str, loop: Loop, limit: int) -> Found:
        watch = _watch("check", loop)
        watch.checkpoint, watch.limit = loop.checkpoint, limit
        return cast(Found, await self.call(name, watch, Found))

    async def listen(self, name: str, loop: Loop) -> AsyncIterator[None]:
        """The Device's hints, and one whenever it connects, so that the Loop catches up."""
        hinted = asyncio.Event()

        async def relay() -> None:
            while True:
                while not self.online(name):
                    await self._arrival.wait()
                hinted.set()
                with suppress(Offline):
                    await self.call(name, _watch("listen", loop), None, hinted.set)
                    return

        relaying = asyncio.create_task(relay())
        relaying.add_done_callback(lambda _: hinted.set())
        try:
            while not relaying.done():
                await hinted.wait()
                hinted.clear()
                yield None
            relaying.result()
        finally:
            relaying.cancel()


def resume(tx: Tx, device: Device) -> None:
    for run in runs_waiting_for_device(tx, device.name):
        lifecycle.unpark(tx, run)


def _watch(do: Literal["check", "listen"], loop: Loop) -> Watch:
    return Watch(do=do, name=loop.key, path=loop.source, options=loop.options, since=loop.since)


class RemoteComputer:
    def __init__(self, links: Links, name: str) -> None:
        self._links, self._name = links, name

    async def stat(self, path: str, access: str, hashed: bool = True) -> Stat:
        return cast(
            Stat, await self._look(Stat, do="stat", path=path, access=access, hashed=hashed)
        )

    async def read(self, path: str, span: tuple[int, int] | None = None) -> bytes:
        return cast(bytes, await self._look(frames.Content, do="read", path=path, span=span))

    async def list(self, path: str) -> Sequence[str]:
        return cast(Sequence[str], await self._look(Sequence[str], do="list", path=path))

    async def search(self, path: str, words: str) -> Sequence[str]:
        found = await self._look(Sequence[str], do="search", path=path, words=words)
        return cast(Sequence[str], found)

    async def write(self, key: str, path: str, content: bytes | None, expected: str) -> None:
        fields = {"key": key, "path": path, "content": content, "expected": expected}
        await self._links.call(self._name, validated(Write, fields), None)

    async def append(self, key: str, path: str, content: bytes, back: bool = False) -> None:
        fields = {"key": key, "path": path, "content": content, "back": back}
        await self._links.call(self._name, validated(Append, fields), None)

    async def run(self, key: str, command: Command) -> Exit:
        call = Execute(key=key, command=command)
        return cast(Exit, await self._links.call(self._name, call, Exit))

    async def outcome(self, key: str) -> Exit | bool | None:
        shape = Exit | bool | Literal["unfinished"] | None
        outcome = await self._links.call(self._name, Outcome(key=key), shape)
        if outcome == frames.UNFINISHED:
            raise Unfinished(self._name)
        return cast(Exit | bool | None, outcome)

    async def _look(self, shape: Any, **fields: Any) -> Any:
        return await self._links.call(self._name, validated(Look, fields), shape)
