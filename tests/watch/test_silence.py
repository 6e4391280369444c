from datetime import timedelta

import pytest

from agentd.core.errors import Permanent, Transient
from agentd.gate.network import Network
from loops.feed import Feed
from tests.support.model import call, say
from tests.support.web import rss


async def headlines(agent):
    return [text.splitlines()[0] for text in await agent.told()]


async def test_a_missing_backup_is_told_once_and_so_is_its_return(agent, hook):
    send = await hook(silence="26h")
    for _ in range(3):
        await agent.advance("24h")
        await send("Backup done")
    assert not await agent.told()

    await agent.restart()
    await agent.advance("5d")
    await send("Backup done")
    await agent.advance("27h")

    missing = "in: Nothing has come for 26 hours"
    assert await headlines(agent) == [missing, "in: Heard again: Backup done", missing]


async def test_a_silence_says_that_something_came_which_did_not_match(agent, hook):
    send = await hook(silence="26h", when="event.title == 'Backup done'")
    await send("Backup started")
    await agent.advance("27h")

    [alert] = await agent.told()
    assert 'did not match: "Backup started"' in alert


async def test_what_came_during_downtime_counts(agent, watch, site):
    await watch(silence="2027-02-02T17:00")
    await agent.stop()
    site.serve("/news", rss("Reply", "Old"))
    agent.clock.time += timedelta(days=3)
    await agent.start()
    await agent.advance("1h")

    assert not await agent.told()
    assert (await agent.get("/loops/news"))["state"] == "ended"


async def test_no_reply_by_the_deadline_wakes_the_task(agent, model, hook):
    model.script(call("finish", summary="Chased"))
    await agent.post("/tasks", name="chase", goal="Chase the reply", start=False)
    send = await hook(task="chase", silence="2027-02-05T17:00", when='event.title == "Reply"')
    await send("Something else")
    await agent.advance("4d 7h")
    task = await agent.get("/tasks/chase")
    assert task["state"] == "monitoring"
    assert task["waiting_for"].endswith("until Fri 05 Feb 2027 17:00 UTC")

    await agent.advance("2h")
    assert "Nothing has come by Fri 05 Feb 2027 17:00 UTC" in model.requests[0].last
    assert len(await agent.told()) == 1


async def test_a_silence_that_cannot_be_is_refused(agent):
    for silence, hint in {"friday": "like 26h", "2020-01-01": "has passed"}.items():
        loop = {"name": "in", "kind": "webhook", "silence": silence}
        assert hint in (await agent.request("POST", "/loops", loop)).json["error"]["message"]


async def test_a_failing_loop_whose_wait_ends_is_no_longer_a_problem(agent, watch, monkeypatch):
    async def down(*_):
        raise Transient("it is down")

    await watch(silence="2027-02-01T12:00")
    monkeypatch.setattr(Feed, "check", down)
    await agent.advance("2h")
    assert not (await agent.get("/status"))["health"]["ok"]

    await agent.advance("2h")
    assert (await agent.get("/loops/news"))["state"] == "ended"
    assert (await agent.get("/status"))["health"] == {"ok": True, "can_store": True, "problems": []}


async def test_a_deadline_that_waited_for_the_judge_outlasts_a_change(agent, model, hook):
    model.respond = say("No verdict")
    await (await hook(silence="1h", ask="Is it the backup?", then="notify"))("Something")
    await agent.advance("2h")
    await agent.call("PATCH", "/loops/in", {"then": "record"})
    await agent.advance("1m")
    assert "in: Nothing has come for 1 hour" in await headlines(agent)


async def test_a_wait_that_is_over_holds_no_task_once_its_loop_only_records(agent, hook):
    await agent.post("/tasks", name="chase", goal="Chase the reply", start=False)
    await (await hook(task="chase", silence="2027-02-05T17:00", then="notify"))("Reply")
    await agent.advance("5d")
    await agent.call("PATCH", "/loops/in", {"then": "record"})
    await agent.advance("1m")
    assert (await agent.get("/tasks/chase"))["state"] == "needs_review"


async def deadline(agent):
    return ((await agent.get("/loops/in"))["deadline"] or "")[5:16]


@pytest.mark.parametrize("schedule", ["0 3 * * 1-5", "weekdays at 3:00"])
async def test_a_scheduled_job_is_due_at_its_next_time_plus_grace(agent, hook, schedule):
    await agent.restart(timezone="Europe/Berlin")
    send = await hook(silence=schedule, grace="30m")
    assert await deadline(agent) == "02-02T02:30"
    # Late within the grace, a little early, twice, and then on Friday.
    for wait in ("17h 29m", "23h 26m", "24h 6m", "1m", "24h"):
        await agent.advance(wait)
        await send("Done")
    assert await deadline(agent) == "02-08T02:30"
    await agent.restart()
    await agent.advance("2d 20h")
    await send("Run by hand, hours before")
    await agent.advance("4h 27m")
    assert not await agent.told()

    await agent.advance("3d")
    [alert] = await headlines(agent)
    assert alert.startswith("in: Nothing has come by Mon 08 Feb 2027 03:30 CET, though due ")
    assert "silent now" in (await agent.get("/loops/in"))["waits_for"]


async def test_a_late_event_does_not_count_for_the_next_time_too(agent, hook):
    send = await hook(silence="@hourly", grace="1h")
    await agent.advance("1h 56m")
    await send("Slow")
    assert await deadline(agent) == "02-01T12:00"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"silence": "every day at 3am"}, "02-02T04:00"),
        ({"silence": "*/10 * * * *"}, "02-01T09:15"),
        ({"silence": "2h", "grace": "10m"}, "02-01T11:10"),
        ({"silence": "every 2h", "grace": "10m"}, "02-01T11:10"),
        ({"silence": "friday 5pm"}, "02-05T17:00"),
    ],
)
async def test_the_first_deadline(agent, hook, fields, expected):
    await hook(**fields)
    assert await deadline(agent) == expected


async def test_grace_needs_silence_and_a_change_of_it_keeps_the_wait(agent, hook):
    refused = await agent.request("POST", "/loops", {"name": "a", "kind": "webhook", "grace": "1h"})
    assert "grace: " in refused.json["error"]["message"]
    await hook(silence="2h")
    await agent.advance("1h")
    await agent.call("PATCH", "/loops/in", {"grace": "5m"})
    assert await deadline(agent) == "02-01T11:05"


async def test_a_job_that_starts_must_finish_within_the_grace(agent, hook):
    send = await hook(silence="every day at 3am", grace="20m")
    start = (await agent.get("/loops/in"))["url"] + "/start"
    await Network().request(start)
    await agent.advance("19m")
    await send("Done")
    await agent.advance("1h")
    await Network().request(start)
    await agent.restart()
    await agent.advance("19m")
    assert not await agent.told()
    await agent.advance("2m")
    assert await headlines(agent) == [
        "in: The job started on Mon 01 Feb 2027 10:19 UTC and did not finish"
    ]


async def surfaces(agent):
    loop, task = await agent.get("/loops/in"), await agent.get("/tasks/chase")
    commands = (("loop", "show", "in"), ("loop", "list"), ("task", "show", "chase"), ("status",))
    printed = [(await agent.cli(*command)).out for command in commands]
    return str([loop["waits_for"], loop["summary"], loop["deadline"], task["waits"], *printed])


@pytest.mark.parametrize("cause", ["a match", "it fired", "a pause", "its end"])
async def test_a_deadline_that_will_not_fire_is_shown_nowhere(agent, model, hook, cause):
    model.respond = call("wait")
    await agent.post("/tasks", name="chase", goal="Chase the reply", start=False)
    send = await hook(task="chase", then="wake", silence="2027-02-05T17:43")
    assert ":43" in await surfaces(agent)
    if cause == "a match":
        await send("Out of office")
    elif cause == "it fired":
        await agent.advance("5d")
        await agent.post("/loops/in/poll")  # or its last check would have that time
    elif cause == "a pause":
        await agent.post("/loops/in/pause")
    else:
        await agent.call("DELETE", "/loops/in")
    await agent.advance("1m")
    assert ":43" not in await surfaces(agent)


async def test_a_loop_that_has_stopped_for_good_shows_no_deadline(agent, watch, monkeypatch):
    async def refused(*_):
        raise Permanent("the login is wrong")

    await watch("in", silence="2027-02-05T17:00")
    monkeypatch.setattr(Feed, "check", refused)
    await agent.advance("1h")
    assert not await deadline(agent)
    assert "until it is resumed" in (await agent.get("/loops/in"))["waits_for"]
    monkeypatch.undo()
    await agent.post("/loops/in/resume")
    assert await deadline(agent) == "02-05T17:00"


async def test_what_comes_in_time_reaches_the_task_whole(agent, model, hook):
    model.script(call("finish", summary="It came"))
    await agent.post("/tasks", name="chase", goal="Chase the reply", start=False)
    send = await hook(task="chase", silence="friday 5pm")
    await send("Contract", text="Signed, see the annex", pages=4711)
    await agent.advance("1m")
    for part in ("Contract", "Signed, see the annex", "4711", "deadline have ended"):
        assert part in model.requests[0].last
