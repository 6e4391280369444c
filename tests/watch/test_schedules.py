"""Schedules through the whole daemon. The clock starts on 1 February 2027 at 09:00 UTC."""

from datetime import datetime

import pytest


async def schedule(agent, source, name="job", **options):
    await agent.post("/loops", name=name, kind="schedule", source=source, options=options)


async def down_until(agent, time):
    await agent.stop()
    agent.clock.set(datetime.fromisoformat(time))
    await agent.start()
    await agent.settle()


async def test_down_from_0829_to_0832(agent):
    await schedule(agent, "30 8 * * *")
    await agent.advance("23h 29m")
    await down_until(agent, "2027-02-02T08:32Z")
    await agent.restart()
    await agent.advance("1h")
    [told] = await agent.told()
    assert "2m late" in told


async def test_jobs_that_are_too_late_are_recorded_as_missed(agent):
    for number in range(5):
        await schedule(agent, "0 11 * * *", f"job{number}", late="30m")
    await down_until(agent, "2027-02-01T22:00Z")
    assert [e["reason"][:6] for e in await agent.items("/events")] == ["missed"] * 5
    assert not await agent.told()


async def test_a_time_after_the_clock_change_is_local(agent):
    await agent.restart(timezone="Europe/Berlin")
    await schedule(agent, "2027-04-01T09:00")
    await agent.advance("90d")
    [notification] = await agent.items("/notifications")
    assert notification["created"] == "2027-04-01T07:00:00+00:00"


@pytest.mark.parametrize("eve", ["2027-03-27T12:00Z", "2027-10-30T12:00Z"])
async def test_each_time_fires_once_on_a_clock_change_night(agent, eve):
    await down_until(agent, eve)
    for hour in (1, 2):
        await schedule(agent, f"30 {hour} * * *", f"at{hour}", timezone="Europe/Berlin")
    await agent.advance("1d")
    assert [text[:3] for text in await agent.told()] == ["at1", "at2"]


async def test_after_a_long_sleep_each_occurrence_is_a_run_or_a_miss(agent):
    await schedule(agent, "0 * * * *")
    await agent.settle()
    agent.clock.set(datetime.fromisoformat("2027-02-01T17:10Z"))
    await agent.settle()
    assert [e["state"] for e in await agent.items("/events")] == ["recorded"] * 7 + ["delivered"]
