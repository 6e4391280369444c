"""Schedules through the whole daemon. The clock starts on 1 February 2027 at 09:00 UTC."""

from datetime import datetime

import pytest


@pytest.fixture
def move_host(agent, monkeypatch):
    """Leave the zone to the computer, and set the computer's."""
    del agent.settings["timezone"]

    async def move(zone):
        monkeypatch.setattr("tzlocal.get_localzone_name", lambda: zone)
        await agent.restart()

    return move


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


async def test_a_time_after_the_clock_change_is_local(agent, move_host):
    await move_host("Europe/Berlin")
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


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
async def test_each_day_counts_once_when_the_hosts_zone_changes(agent, move_host, zone):
    await move_host("Europe/Berlin")
    await schedule(agent, "30 14 * * *")
    await agent.advance("6h")
    await move_host(zone)
    await agent.advance("2d 6h")
    due = [event["data"]["due"] for event in await agent.items("/events")]
    assert [time[5:16] for time in due] == [f"02-0{day}T14:30" for day in "123"]
    assert due[0][-6:] != due[-1][-6:]


async def test_a_stall_over_the_time_gives_one_run(agent):
    await schedule(agent, "0 10 * * *")
    await agent.advance("59m 58s")
    agent.clock.set(datetime.fromisoformat("2027-02-01T10:00:03Z"))
    await agent.advance("1h")
    assert await agent.told() == ["job\nDue Mon 01 Feb 2027 10:00 UTC"]


async def test_a_schedule_follows_a_zone_that_changed_while_the_daemon_was_down(agent):
    await agent.post("/loops", name="lunch", kind="schedule", source="every day at 12:00")
    await agent.settle()
    await agent.restart(timezone="Europe/Berlin")
    await agent.advance("2h")
    [event] = await agent.items("/events")
    assert event["data"] == {"due": "2027-02-01T12:00:00+01:00", "late": False}
