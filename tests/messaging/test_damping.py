"""Faults that come and go, and the last word on what is held."""

from itertools import cycle

import pytest

from agentd.messaging import alarms
from tests.support.model import call


async def watch(agent, kind="feed", **fields):
    await agent.post("/loops", name="nas", kind=kind, source="https://a.example/nas", **fields)


async def flap(agent, hosts, times, down="10m", up="10m"):
    for _ in range(times):
        hosts.set(503, "nas")
        await agent.advance(down)
        hosts.set(200, "nas")
        await agent.advance(up)


@pytest.mark.parametrize(("status", "word"), [(200, "works again"), (503, "is failing")])
async def test_a_flapping_source_is_told_once_and_then_as_it_settles(agent, hosts, status, word):
    await watch(agent, every="1m", urgent=True)
    await flap(agent, hosts, 5)
    await agent.restart()
    await flap(agent, hosts, 5)
    *_, flapping = told = await agent.told()
    assert len(told) == 5 and flapping.startswith("Flapping: Loop nas is failing")

    hosts.set(status, "nas")
    await agent.advance("1h")
    [last] = (await agent.items("/notifications"))[5:]
    assert word in last["text"] and "It has stayed so" in last["text"] and last["urgent"]

    hosts.set(200, "nas")
    await agent.advance("1h")
    assert "works again" in (await agent.told())[-1]


async def test_slow_flapping_does_not_settle_at_every_turn(agent, hosts):
    await watch(agent, every="5m")
    await flap(agent, hosts, 8, down="50m", up="2h")
    assert len(await agent.told()) == 5


async def test_outages_far_apart_are_each_told(agent, hosts):
    await watch(agent)
    await flap(agent, hosts, 4, down="30m", up="5h")
    assert ["works again" in text for text in await agent.told()] == [False, True] * 4


async def test_what_needs_the_owner_is_told_even_while_it_flaps(agent, hosts):
    await watch(agent, every="1m")
    await flap(agent, hosts, 4)
    hosts.set(410, "nas")
    await agent.advance("3h")
    assert "has stopped" in (await agent.told())[-1]


async def test_an_ended_loop_does_not_settle(agent, hosts):
    await watch(agent, every="1m")
    await flap(agent, hosts, 4)
    await agent.call("DELETE", "/loops/nas")
    await agent.advance("3h")
    assert len(await agent.told()) == 5


@pytest.mark.parametrize("key", [alarms.of_model("main"), "backup"])
async def test_any_alarm_is_damped(agent, key):
    for _ in range(10):
        for change, text in ((alarms.sound, "Down."), (alarms.clear, "Up.")):
            async with agent.runtime.store.write() as tx:
                change(tx, key, text)
            await agent.advance("1m")
    await agent.advance("1h")
    firsts = [text.splitlines()[0] for text in await agent.told()]
    assert firsts == ["Down.", "Up.", "Down.", "Up.", "Flapping: Down.", "Up."]


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [("feed", "Flapping", "works again"), ("probe", "fails most of its checks", "steady again")],
)
async def test_mostly_failing_but_never_three_in_a_row_is_told(agent, hosts, kind, bad, good):
    await watch(agent, kind, every="1m")
    hosts.set(cycle([503, 503, 200]).__next__, "nas")
    await agent.advance("3h")
    [told] = await agent.told()
    assert bad in told

    hosts.set(200, "nas")
    await agent.advance("1h")
    _, over = await agent.told()
    assert good in over


@pytest.mark.parametrize("kind", ["feed", "probe"])
async def test_a_source_that_mostly_works_is_not_told(agent, hosts, kind):
    await watch(agent, kind, every="1m")
    hosts.set(cycle([503, 200, 200]).__next__, "nas")
    await agent.advance("2h")
    assert not await agent.told()


async def test_a_hold_that_follows_a_hold_is_not_hidden(agent, hook):
    send = await hook(when="event.title == 'open'", clears=True, wakes="1/h", batch="0s")
    for title, wait in (("open", "50m"), ("shut", "11m"), ("open", "5m")):
        await send(title)
        await agent.advance(wait)
    _, notice, released, settled = await agent.told()
    assert "open" in settled
    assert "are held until" in notice and "Further changes are held until" in released


async def test_urgent_events_past_the_budget_are_not_held_in_silence(agent, hook):
    send = await hook(urgent=True, wakes="1/h", batch="0s")
    for title in "ABC":
        await send(title)
        await agent.advance("1m")
    _, notice = await agent.items("/notifications")
    assert "its alerts are held until" in notice["text"] and notice["urgent"]


async def test_an_event_that_its_sender_calls_urgent_has_a_hold_told(agent):
    loop = await agent.post("/loops", name="in", kind="webhook", wakes="1/h", batch="0s")
    for title, priority in (("A", "3"), ("B", "3"), ("Fire", "5")):
        await agent.send(loop["url"], data=title, headers={"X-Priority": priority})
        await agent.advance("1m")
    _, notice = await agent.items("/notifications")
    assert notice["text"].endswith("Latest: Fire") and notice["urgent"]


async def test_a_tasks_held_wakes_are_told_once_a_day(agent, hook, model):
    model.respond = [call("wait", reason="More")]
    await agent.post("/tasks", name="porter", goal="Mind the door", start=False)
    send = await hook(task="porter", when="event.title == 'open'", clears=True, wakes="1/h")
    for title in ["open", "shut"] * 6:
        await send(title)
        await agent.advance("20m")
    [notice] = await agent.told()
    assert "its events for Task porter are held until" in notice


async def test_a_job_that_is_back_is_told_after_its_silence_was_changed(agent, hook):
    send = await hook(then="record", silence="1h")
    await agent.advance("2h")
    await agent.call("PATCH", "/loops/in", {"silence": "5h"})
    await send("Done")
    await agent.advance("1m")
    silent, back = await agent.told()
    assert "Nothing has come" in silent and "Heard again" in back


async def test_a_job_that_is_back_is_told_though_its_event_is_only_counted(agent, hook):
    send = await hook(silence="1h", count=3)
    await agent.advance("2h")
    await send("Done")
    await agent.advance("1m")
    assert "Heard again" in (await agent.told())[-1]


async def test_a_job_that_comes_and_goes_past_the_budget_ends_on_the_truth(agent, hook):
    send = await hook(then="record", silence="2m", wakes="1/h")
    for _ in range(8):
        await agent.advance("3m")
        await send("Done")
    await agent.advance("5m")
    assert "are held until" in (await agent.told())[-1]

    await agent.advance("1h")
    lines = [line for line in (await agent.told())[-1].splitlines() if line[0].isdigit()]
    assert "Nothing has come" in lines[-1]


async def test_an_incident_takes_over_from_a_flapping_loop(agent, hosts):
    await watch(agent, every="1m", urgent=True)
    for name in (others := ["a", "b", "c"]):
        source = f"https://a.example/{name}"
        await agent.post("/loops", name=name, kind="feed", source=source, every="1m", urgent=True)
    await flap(agent, hosts, 3)
    hosts.set(503, "nas")
    await agent.advance("4m")
    hosts.set(503, *others)
    await agent.advance("2h")
    last = (await agent.told())[-1]
    assert last.startswith("4 Loops are failing together") and "nas" in last
