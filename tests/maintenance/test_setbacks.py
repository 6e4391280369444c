"""A clock that is set back must not stretch the daemon's own delays."""

from datetime import timedelta

import pytest

from agentd.maintenance import backups
from agentd.models import budget
from agentd.store.queries import SET_BACK, last_pruned
from agentd.store.rows import Journal
from tests.support.model import call, fail, say
from tests.support.web import rss


@pytest.fixture(params=["running", "down"])
def set_back(request, agent):
    async def step(days=2):
        await agent.settle()
        if request.param == "down":
            await agent.stop()
        agent.clock.set(agent.clock.time - timedelta(days=days))
        if request.param == "down":
            await agent.start()

    return step


async def test_loops_are_still_checked_and_their_budgets_return(agent, site, watch, set_back):
    await watch(every="10m", wakes="1/h")
    site.serve("/news", rss("First"))
    await agent.advance("15m")
    await set_back()
    site.serve("/news", rss("Second"))
    await agent.advance("61m")
    assert [text.splitlines()[0] for text in await agent.told()] == ["news: First", "news: Second"]


async def test_a_backoff_ends_but_a_named_time_stays(agent, model, set_back):
    model.script(call("wait", reason="later", until="in 1h"))
    await agent.post("/tasks", name="named", goal="Wait")
    await agent.settle()
    model.script(fail(503, retry_after=60), call("finish", summary="Done."))
    await agent.post("/tasks", name="delayed", goal="Finish")
    await set_back()
    await agent.advance("2h")
    states = {task["name"]: task["state"] for task in await agent.items("/tasks")}
    assert states == {"named": "waiting", "delayed": "stopped"}


async def run_ahead(agent, days):
    await agent.settle()
    agent.clock.set(agent.clock.time + timedelta(days=days))
    await agent.settle()


async def test_a_schedule_loses_and_repeats_nothing_when_a_wrong_clock_is_put_right(
    agent, set_back
):
    await agent.post("/loops", name="pills", kind="schedule", source="every day at 10:00")
    await agent.advance("2h")
    await run_ahead(agent, 3)
    await set_back(4)
    await agent.advance("5d")
    events = await agent.items("/events")
    fired = [event["data"]["due"][8:10] for event in events if event["state"] == "delivered"]
    assert fired == ["01", "04", "02", "03", "05"]


async def test_a_silence_is_still_noticed(agent, hook, set_back):
    await hook(silence="1h")
    await set_back()
    await agent.advance("59m")
    assert not await agent.told()
    await agent.advance("2m")
    assert "Nothing has come" in (await agent.told())[0]


async def test_a_job_that_was_last_heard_ahead_of_the_clock_is_still_awaited(agent, hook, set_back):
    await hook(silence="every day at 3:00")
    await set_back(365)
    await agent.advance("2d")
    assert "Nothing has come" in (await agent.told())[0]


async def test_a_condition_still_lasts(agent, hook, set_back):
    send = await hook(when="event.title == 'hot'", lasting="10m", batch="0s")
    await send("hot")
    await set_back()
    await agent.advance("9m")
    assert not await agent.told()
    await agent.advance("2m")
    assert "hot" in (await agent.told())[0]


async def test_a_counted_match_still_lapses(agent, hook, set_back):
    send = await hook(count="2/10m", batch="0s")
    await send("first")
    await set_back()
    await agent.advance("11m")
    await send("second")
    await agent.settle()
    assert [event["state"] for event in await agent.items("/events")] == ["filtered", "gathered"]


async def test_an_approval_still_expires(agent, model, tmp_path, set_back):
    await agent.restart(limits={"approval_expiry": "2h"})
    (notes := tmp_path / "notes").mkdir()
    await agent.post("/devices/local/share", path=str(notes), access="write")
    model.script(call("write_file", path=str(notes / "list"), content="Milk"))
    await agent.post("/tasks", name="note", goal="Note it")
    await set_back()
    for span, state in (("119m", "pending"), ("2m", "expired")):
        await agent.advance(span)
        assert [approval["state"] for approval in await agent.items("/approvals")] == [state]


async def test_an_invitation_lives_no_longer(agent, set_back):
    code = (await agent.post("/devices", name="laptop"))["code"]
    await set_back()
    await agent.advance("16m")
    assert (await agent.send(f"{agent.url}/link/join", json={"code": code})).status == 401


async def test_held_news_does_not_wait_for_the_wrong_clocks_morning(agent, hook, set_back):
    await agent.restart(attention={"daily_interruptions": 1})
    send = await hook(batch="0s")
    for title in ("first", "second"):
        await send(title)
        await agent.settle()

    async def states():
        return [n["state"] for n in await agent.items("/notifications") if n["kind"] == "news"]

    assert await states() == ["delivered", "held"]
    await set_back()
    await agent.settle()
    assert await states() == ["delivered", "delivered"]


async def test_what_was_spent_ahead_of_the_clock_is_not_todays(agent, model, set_back):
    def spent():
        return budget.today(agent.runtime.db, agent.runtime.settings, agent.clock.time).spent

    model.script(say("Hello."))
    await agent.chat("Hello")
    assert any(spent())
    await set_back()
    assert not any(spent())


async def test_backups_and_pruning_go_on(agent, set_back):
    await agent.restart(backup={"every": "1d"})
    await run_ahead(agent, 400)
    await set_back(399)
    await agent.advance("2d")
    now = agent.clock.time
    assert any(time <= now for time in backups.made(agent.home, "scheduled").values())
    assert last_pruned(agent.runtime.db) <= now


async def test_it_is_dealt_with_once(agent, watch, set_back):
    await watch()
    await agent.post("/pause")
    await set_back()
    await agent.settle()
    await agent.restart()
    await agent.settle()
    assert agent.runtime.db.count(Journal, "kind = 'agent' AND what = ?", SET_BACK) == 1
