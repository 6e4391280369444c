import asyncio
import itertools
from datetime import datetime, timedelta

import pytest

from agentd.core.kinds import Found, Item
from agentd.watch import sources
from agentd.watch.rows import Loop
from loops.feed import Feed
from tests.support.git import Repository
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.support.web import post, rss, rss_of


async def titles(agent):
    return [event["title"] for event in await agent.items("/events")]


async def hang(request):
    await asyncio.Event().wait()


async def test_the_baseline_is_silent_and_nothing_repeats_after_a_restart(agent, site, watch):
    await watch()
    await agent.advance("1h")
    assert not await agent.told()

    site.serve("/news", rss("New", "Old"))
    await agent.advance("1h")
    await agent.restart()
    for body in (rss(), rss("Old", "New")):
        site.serve("/news", body)
        await agent.advance("1h")
    assert await agent.told() == ["news: New\nAbout New\nhttps://news.example/New"]


async def test_a_repository_is_recognised_and_watched(agent, tmp_path):
    (repository := Repository(tmp_path / "code")).commit("First")
    assert (await agent.cli("watch", repository.path)).code == 0
    repository.commit("Second")
    await agent.post("/loops/code/poll")
    [title] = await titles(agent)
    assert "Second" in title


async def test_a_late_baseline_announces_what_came_after_the_loop(agent, site):
    source = site.serve("/news", status=503)
    assert (await agent.post("/loops", name="n", kind="feed", source=source))["state"] == "failing"
    new = post("New", pubDate="Mon, 01 Feb 2027 09:00:30 GMT")
    site.serve("/news", rss_of(new, post("Old", pubDate="Sun, 31 Jan 2027 09:00:00 GMT")))
    await agent.advance("1h")
    assert await titles(agent) == ["New"]


async def test_loops_made_together_spread_out(agent, watch):
    loops = [await watch(f"n{n}", every="100m") for n in range(5)]
    waits = {datetime.fromisoformat(loop["next_check"]) - agent.clock.time for loop in loops}
    assert len(waits) == 5
    assert timedelta(minutes=90) <= min(waits) < max(waits) <= timedelta(minutes=100)


async def test_an_outage_gives_one_notice_and_so_does_the_recovery(agent, site, watch):
    await watch()
    site.serve("/news", status=503)
    await agent.advance("6h")
    await agent.restart()
    site.requests.clear()
    await agent.advance("6h")
    assert 6 <= len(site.requests) <= 8
    assert not (await agent.get("/status"))["health"]["ok"]

    site.serve("/news", rss("Old"))
    await agent.advance("2h")
    failure, recovery = await agent.told()
    assert "is failing" in failure
    assert recovery == "Loop news works again."
    assert (await agent.get("/status"))["health"] == {"ok": True, "can_store": True, "problems": []}


async def test_a_blip_is_not_reported(agent, site, watch):
    await watch()
    site.serve("/news", status=503)
    assert (await agent.post("/loops/news/poll"))["state"] == "failing"
    site.serve("/news", rss("Old"))
    await agent.advance("5m")
    assert (await agent.get("/loops/news"))["state"] == "active"
    assert not await agent.told()


async def test_a_source_that_is_gone_stops_the_loop_until_it_is_resumed(agent, site, watch):
    await agent.post("/tasks", name="t", goal="Read", start=False)
    await watch(task="t")
    site.serve("/news", status=410)
    await agent.advance("3d")
    assert len(site.requests) == 2
    assert "say /resume news" in (await agent.told())[0]
    assert (await agent.get("/tasks/t"))["state"] == "needs_review"

    site.serve("/news", rss("Old"))
    await agent.post("/loops/news/resume")
    await agent.settle()
    assert (await agent.get("/loops/news"))["state"] == "active"
    assert (await agent.get("/tasks/t"))["state"] == "monitoring"


async def test_a_check_has_a_deadline(agent, site, watch, monkeypatch):
    await watch()
    site.handle("/news", hang)
    monkeypatch.setattr(sources, "DEADLINE", 0.05)
    loop = await agent.post("/loops/news/poll")
    assert "took more than" in loop["error"]
    assert loop["next_check"]


@pytest.mark.parametrize(
    ("found", "error"),
    [
        (Found([Item(["a"])], {"cursor": "x" * 65_536}), "64 KiB"),
        (Found([Item(["a"], data={"set": {1}})]), "crashed"),
        (Found([Item(["a"])], again=datetime.fromisoformat("2027-03-01")), "without a zone"),
    ],
)
async def test_a_faulty_kind_fails_visibly(agent, watch, monkeypatch, caplog, found, error):
    async def check(*_):
        return found

    await watch()
    monkeypatch.setattr(Feed, "check", check)
    assert error in (await agent.post("/loops/news/poll"))["error"]
    assert not await titles(agent)
    caplog.clear()


async def test_a_slow_source_delays_no_other_and_kill_cancels_it(agent, site, watch):
    await watch("slow", every="1m")
    await watch("quick", every="2m")
    site.handle("/slow", hang)
    site.serve("/quick", rss("New"))
    await agent.settle()
    agent.clock.set(agent.clock.time + timedelta(minutes=2))
    assert await until(lambda: titles(agent)) == ["New"]
    await agent.post("/kill")
    await agent.settle(timeout=10)
    assert (await agent.get("/loops/slow"))["error"] is None


async def test_fourteen_quiet_days_cost_nothing(agent, model, site, watch):
    await agent.post("/tasks", name="t", goal="Read", start=False)
    await watch(task="t", every="4h")
    await agent.advance("14d")
    assert len(site.requests) > 14 * 6
    assert not model.requests
    assert not await agent.told()
    assert (await agent.get("/tasks/t"))["state"] == "monitoring"


async def test_five_refused_connections_back_off_and_recover_unaided(agent, site):
    site.serve("/news", rss("Old"))
    async with Proxy(site.port) as proxy:
        source = f"http://127.0.0.1:{proxy.port}/news"
        await agent.post("/loops", name="news", kind="feed", source=source)
        await agent.settle()

    waits = []
    for failures in range(1, 6):
        agent.clock.set(agent.runtime.db.named(Loop, "news").next_check)
        await agent.settle()
        loop = agent.runtime.db.named(Loop, "news")
        assert loop.failures == failures
        waits.append(loop.next_check - agent.clock.time)
    assert all(later > 1.5 * earlier for earlier, later in itertools.pairwise(waits))

    async with proxy:
        await agent.advance("1h")
    failure, recovery = await agent.told()
    assert "is failing" in failure
    assert recovery == "Loop news works again."
