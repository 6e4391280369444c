"""A write that the database refuses is no fault of a source or of the judge."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from agentd import worker
from agentd.core.errors import Unwritable
from tests.support.waiting import until
from tests.support.web import rss
from tests.support.writes import refuse_write
from tests.watch.test_judge import ASK, judge, states


@pytest.fixture
def refuse(agent, monkeypatch, caplog):
    """Roll back the next write that makes this change, named as in `Tx.changed`."""
    awaited = set()

    def is_chosen(tx):
        if chosen := awaited & tx.changed:
            awaited.clear()
        return chosen

    refuse_write(agent.runtime, monkeypatch, is_chosen)
    yield awaited.add
    assert not awaited


async def test_the_judge_goes_on_without_a_backoff(agent, model, hook, refuse, caplog):
    model.respond = judge
    await (await hook(ask=ASK))("a cat")
    refuse("usage")
    await agent.advance("2s")
    assert await states(agent) == ["delivered"]
    caplog.clear()


async def test_a_poll_that_stored_nothing_says_so(agent, site, watch, refuse, caplog):
    await watch()
    site.serve("/news", rss("New"))
    refuse("event")
    assert (await agent.request("POST", "/loops/news/poll")).status == 503
    assert (await agent.get("/loops/news"))["state"] == "active"
    await agent.post("/loops/news/poll")
    assert await states(agent) == ["pending"]
    caplog.clear()


async def test_a_reload_is_tried_again_as_a_whole(agent, refuse):
    await agent.post("/loops", name="ten", kind="schedule", source="0 10 * * *")
    agent.configure(timezone="Asia/Tokyo")
    refuse("loop.next_check")
    assert (await agent.request("POST", "/reload")).status == 503
    assert (await agent.post("/reload"))["changed"] == ["timezone"]
    await agent.settle()
    assert "T01:00" in (await agent.get("/loops/ten"))["next_check"]


async def test_a_full_disk_does_not_make_the_daemon_hammer_a_source(
    agent, site, watch, monkeypatch, caplog
):
    await watch(every="1m")
    await agent.settle()
    site.serve("/news", rss("New"))  # a check that finds nothing needs no write
    pauses = []

    def full(cause=None):
        raise Unwritable("cannot write to the database (disk is full)")

    async def sleep(seconds):
        pauses.append(seconds)
        await asyncio.sleep(0)

    time = SimpleNamespace(monotonic=lambda: sum(pauses))
    with monkeypatch.context() as patch:
        patch.setattr(agent.runtime.store, "write", full)
        patch.setattr(worker, "time", time)
        patch.setattr(worker, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
        agent.clock.set(agent.clock.time + timedelta(minutes=1))
        await until(lambda: len(pauses) >= 9)
    assert pauses[:9] == [2, 4, 8, 16, 32, 64, 128, 256, 300]
    caplog.clear()
