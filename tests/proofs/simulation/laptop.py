"""A real Device with a real file, at the end of a link in memory that keeps dropping."""

import asyncio
import json

from aiohttp import WSMessage, WSMsgType

from agentd.config.home import Home
from agentd.devices.remote import frames, link
from agentd.devices.remote.state import Membership, State
from agentd.devices.rows import Device

NAME = "laptop"


class End:
    """Of a WebSocket. `carry` takes what is sent on it."""

    def __init__(self, carry):
        self.inbox, self.send_str = asyncio.Queue(), carry

    async def __aiter__(self):
        while (text := await self.inbox.get()) is not None:
            yield WSMessage(WSMsgType.TEXT, text, None)


class Laptop:
    def __init__(self, world, root):
        self.world, self.root, self.file = world, root, root / "notes" / "notes.txt"
        self.state, self.client, self.ends, self.sides = None, None, (), []
        self.is_shut, self.keys, self.lines = False, {}, 0

    async def join(self):
        agent, folder = self.world.agent, str(self.file.parent)
        self.file.parent.mkdir(parents=True)
        self.file.touch()
        code = (await agent.post("/devices", name=NAME))["code"]
        key = (await agent.send(agent.url + frames.JOIN, json={"code": code})).json["key"]
        self.state = State(Home(self.root / "home"))
        self.state._db.execute("PRAGMA synchronous = OFF")
        self.state.join(Membership(NAME, agent.url, key, ""))
        self.state.allow(folder, "write")
        await agent.post(f"/devices/{NAME}/share", path=folder, access="write")
        self.client = link.Client(self.state, print)

    @property
    def is_busy(self):
        return bool(self.client and self.client._jobs)

    async def connect(self):
        """Returns whether it had to."""
        if self.ends or self.is_shut or not self.client:
            return False
        await self.leave()
        runtime = self.world.agent.runtime

        def carry(to):
            async def send(text):
                if self.ends is not ends or self.world.dead:
                    return
                call = json.loads(text).get("call") or {}
                if call.get("do") == "append":
                    title = frames.shaped(frames.Content, call["content"]).decode().strip()
                    self.keys[title] = self.world.sets_out(title)
                if self.world.mishap(0.06):
                    self.world.note("dropped link")
                    self.cut()
                else:
                    ends[to].inbox.put_nowait(text)

            return send

        self.ends = ends = End(carry(1)), End(carry(0))
        serving = runtime.links.serve(runtime.db.named(Device, NAME), ends[0])
        self.sides = [asyncio.create_task(side) for side in (serving, self.client._serve(ends[1]))]
        return True

    def cut(self):
        for end in self.ends:
            end.inbox.put_nowait(None)
        self.ends = ()

    async def leave(self):
        """A write that has reached it goes on to its end."""
        self.cut()
        await asyncio.gather(*self.sides, return_exceptions=self.world.dead)
        await asyncio.gather(*self.client._jobs if self.client else (), return_exceptions=True)
        self.sides = []

    async def close(self):
        await self.leave()
        if self.state:
            self.state.close()

    def check(self):
        lines = self.file.read_text().split() if self.client else []
        for title in lines[self.lines :]:
            self.world.arrives(title, self.keys[title])
            self.world.counts["line on a Device"] += 1
        self.lines = len(lines)
