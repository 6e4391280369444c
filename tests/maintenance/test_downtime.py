import asyncio
import os
import time
from datetime import timedelta

import pytest

from agentd.maintenance import downtime, liveness
from tests.support.daemon import Process
from tests.support.waiting import until
from tests.support.web import rss


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(downtime, "BEAT", 0.01)


async def recorded(agent):
    mark = agent.home.data / "alive"
    await until(lambda: mark.exists() and mark.stat().st_mtime == agent.clock.time.timestamp())


async def reports(agent):
    return [text for text in await agent.told() if text.startswith("agentd was")]


async def attend(agent):
    async with liveness.shown(agent.runtime):
        await recorded(agent)


async def down(agent, **span):
    await agent.stop()
    agent.clock.time += timedelta(**span)
    await agent.start()


async def test_downtime_is_reported_once_with_what_was_caught_up_on(agent, site, watch):
    await watch()
    await attend(agent)
    site.serve("/news", rss("Old", "One", "Two"))
    await down(agent, days=3, hours=2)
    await attend(agent)
    await agent.restart()
    await attend(agent)
    assert await reports(agent) == [
        "agentd was not running for 3d 2h, from Mon 01 Feb 2027 09:00 UTC. "
        "Since then it checked 1 Loop, found 2 new events."
    ]


async def test_sleep_is_reported_without_what_came_before(agent, hook):
    send = await hook()
    async with liveness.shown(agent.runtime):
        await recorded(agent)
        await send("Before")
        agent.clock.set(agent.clock.time + timedelta(hours=8))
        await recorded(agent)
    assert await reports(agent) == [
        "agentd was asleep for 8h, from Mon 01 Feb 2027 09:00 UTC. Nothing was due."
    ]


@pytest.mark.parametrize("minutes", [0, 9, -9])
async def test_a_restart_or_a_small_step_back_is_no_absence(agent, minutes):
    await attend(agent)
    await down(agent, minutes=minutes)
    await attend(agent)
    assert await agent.told() == []


async def test_a_clock_set_back_meanwhile_is_told_once(agent):
    await attend(agent)
    await down(agent, hours=-10)
    await attend(agent)
    await agent.restart()
    await attend(agent)
    [told] = await agent.told()
    assert "set back by about 10h, to Sun 31 Jan 2027 23:00 UTC" in told


async def test_each_step_is_told_as_what_it_was(agent):
    async with liveness.shown(agent.runtime):
        for hours in (0, -1, 1, 48, -48):
            agent.clock.set(agent.clock.time + timedelta(hours=hours))
            await recorded(agent)
    steps = ("back by about 1h", "forward again by about 1h", "asleep for 2d", "back by about 2d")
    assert all(step in told for step, told in zip(steps, await agent.told(), strict=True))


async def test_a_step_while_catching_up_is_not_overlooked(agent, site, watch):
    await watch()
    site.handle("/news", lambda _: asyncio.Event().wait())
    await attend(agent)
    site.requests.clear()
    await down(agent, days=400)
    async with liveness.shown(agent.runtime):
        await until(lambda: site.requests)
        agent.clock.set(agent.clock.time - timedelta(days=400))
        await recorded(agent)

        async def is_told():
            return any("set back by about 400d" in told for told in await agent.told())

        await until(is_told)


async def test_a_source_that_fails_is_not_called_checked(agent, site, watch):
    await watch()
    await attend(agent)
    site.serve("/news", status=503)
    await down(agent, days=1)
    await attend(agent)
    [report] = await reports(agent)
    assert report.endswith("UTC. 1 Loop could not be checked yet.")


async def test_a_paused_agent_says_that_it_did_nothing(agent, watch):
    await watch()
    await agent.post("/pause")
    await attend(agent)
    await down(agent, days=1)
    await attend(agent)
    assert "It is paused, so it caught up on nothing" in (await reports(agent))[0]


async def test_a_stop_while_catching_up_does_not_lose_the_message(agent, site, watch):
    await watch()
    await attend(agent)
    site.handle("/news", lambda _: asyncio.Event().wait())
    site.requests.clear()
    await down(agent, days=1)
    async with liveness.shown(agent.runtime):
        await until(lambda: site.requests)
    assert await reports(agent) == []
    site.serve("/news", rss("Old"))
    await agent.restart()
    await attend(agent)
    [report] = await reports(agent)
    assert "not running for 1d" in report


async def test_the_real_process_reports_downtime_after_a_crash(tmp_path):
    async with Process(tmp_path / "home") as agent:
        mark = agent.home.data / "alive"
        await until(mark.exists)
        await agent.kill()
        os.utime(mark, (time.time() - 2 * 86_400,) * 2)
        await agent.start()
        await until(lambda: "agentd was not running for 2d" in agent.output)


async def test_five_missed_jobs_share_one_message(agent):
    job = {"kind": "schedule", "source": "0 11 * * *", "options": {"late": "30m"}}
    for number in range(5):
        await agent.post("/loops", name=f"job{number}", **job)
    await attend(agent)
    await down(agent, hours=13)
    await attend(agent)
    await agent.advance("1h")
    assert [event["reason"][:6] for event in await agent.items("/events")] == ["missed"] * 5
    [message] = await agent.told()
    assert "not running for 13h" in message
