import asyncio
import resource
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from agentd.maintenance import descriptors
from tests.support.daemon import Process
from tests.support.waiting import until


async def test_idle_clients_that_take_every_descriptor_are_dropped_and_told_of(tmp_path):
    async with Process(tmp_path / "home") as agent, AsyncExitStack() as stack:
        resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (64, 64))
        host, _, port = agent.settings["listen"].partition(":")
        for _ in range(64):
            _, writer = await asyncio.open_connection(host, port)
            stack.callback(writer.close)

        await until(lambda: "has used all of the 64 files and connections" in agent.output, 30)
        [told] = await agent.told()  # though this test has closed no connection
        assert "raise its limit" in told
        assert 0 < agent.output.count("out of system resource") <= 3


async def test_the_owner_is_warned_once_while_some_are_left(agent, monkeypatch):
    async def look(share):
        limit = round(len([*Path("/dev/fd").iterdir()]) / share)
        with monkeypatch.context() as patch:
            patch.setattr(resource, "getrlimit", lambda _: (limit, limit))
            await descriptors.look(agent.runtime)
        return await agent.told()

    assert await look(0.8) == []
    [told] = await look(0.94)
    assert "nearly all" in told
    assert await look(0.94) == await look(0.8) == [told]
    assert "again" in (await look(0.3))[1]


@pytest.mark.parametrize(
    ("given", "claimed"),
    [((256, -1), [(1024, -1)]), ((256, 512), [(512, 512)]), ((4096, 8192), []), ((-1, -1), [])],
)
def test_a_low_limit_is_raised_as_far_as_allowed(monkeypatch, given, claimed):
    limits = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: given)
    monkeypatch.setattr(resource, "setrlimit", lambda _, limit: limits.append(limit))
    descriptors.claim()
    assert limits == claimed
