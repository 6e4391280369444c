"""What may wait in memory for a commit, and what may not."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count

import pytest
from aiohttp import web

from agentd.core.kinds import Burst, Item
from agentd.watch.listeners import Listeners
from agentd.watch.queries import count_overdue, last_poll, loop_figures
from agentd.watch.rows import Loop
from tests.support.web import rss

HIGH = "event.data.value > 100.0"


def on_disk(agent, query):
    with closing(sqlite3.connect(agent.home.database)) as db:
        return db.execute(query).fetchone()[0]


def commits(agent):
    """A list that grows by one with each commit that follows."""
    made = []
    agent.runtime.store._writer.set_trace_callback(lambda sql: sql == "COMMIT" and made.append(1))
    return made


@pytest.mark.parametrize("kind", ["feed", "page", "probe"])
async def test_checks_that_find_nothing_share_a_commit_every_half_hour(agent, site, kind):
    numbers = count()

    async def restless(_):
        body, media = (rss("Old"), "application/xml") if kind == "feed" else ("Same", "text/html")
        return web.Response(text=f"{body}<!-- {next(numbers)} -->", content_type=media)

    await agent.post("/loops", name="x", kind=kind, source=site.handle("/x", restless), every="2m")
    await agent.advance("2m")
    await agent.runtime.store.catch_up()
    site.requests.clear()
    made = commits(agent)
    await agent.advance("40m")
    assert 20 <= len(site.requests) <= 23
    assert len(made) == 1


async def test_a_feed_whose_entries_are_only_respelt_waits_too(agent, site, watch):
    await watch(every="2m")
    site.serve("/news", rss("Old"))
    await agent.advance("2m")
    await agent.runtime.store.catch_up()
    made, stubs = commits(agent), set()
    for number in range(5):
        site.serve("/news", rss("Old").replace("</item>", f"<!-- {number} --></item>"))
        await agent.advance("2m")
        stubs.add(agent.runtime.db.named(Loop, "news").checkpoint["stubs"])
    assert len(stubs) == 5 and not made


async def test_the_times_that_are_shown_are_those_of_the_last_check(agent, watch):
    await watch(every="1m")
    began, db = agent.clock.time, agent.runtime.db
    await agent.advance("5m")
    loop, now = await agent.get("/loops/news"), agent.clock.time
    last, due = (datetime.fromisoformat(loop[name]) for name in ("last_check", "next_check"))
    assert now - timedelta(minutes=1) <= last <= now < due
    assert {each.name: each.last_check for each in loop_figures(db)}["news"] == pytest.approx(
        last.timestamp(), abs=1
    )
    assert abs(last_poll(db) - last) < timedelta(seconds=1)
    assert (count_overdue(db, now), count_overdue(db, now + timedelta(minutes=1))) == (0, 1)
    assert on_disk(agent, "SELECT last_check FROM loop WHERE name = 'news'") == began.timestamp()
    await agent.restart()
    assert await agent.get("/loops/news") == loop


async def test_a_lone_check_is_stored_in_the_end(agent, watch):
    await watch(every="1d")
    began = agent.clock.time
    await agent.advance("25h")
    assert on_disk(agent, "SELECT last_check FROM loop WHERE name = 'news'") > began.timestamp()


async def test_after_a_crash_the_check_is_made_again_and_news_is_told_once(agent, site, watch):
    await watch(every="1m", batch="0s")
    await agent.advance("3m")
    site.serve("/news", rss("New", "Old"))
    await agent.advance("3m")
    agent.runtime.store.later.clear()
    await agent.restart()
    await agent.settle()
    assert (
        datetime.fromisoformat((await agent.get("/loops/news"))["last_check"]) == agent.clock.time
    )
    assert [event["title"] for event in await agent.items("/events")] == ["New"]


async def test_a_pause_is_not_undone_by_what_was_jotted(agent, site, watch):
    await watch(every="1m")
    await agent.advance("2m")
    await agent.post("/loops/news/pause")
    site.requests.clear()
    await agent.advance("20m")
    assert not site.requests


def reading(value, topic="plug"):
    return Item([], f"{topic}: {value}", data={"value": value}, subject=topic)


@pytest.fixture
def pushed(agent):
    """Create a Loop. Returns a function that hands it values as a listener does, one by one, and
    says how many of its events are on disk."""

    async def create(**fields):
        fields = {"when": HIGH, "batch": "0s"} | fields
        id = (await agent.post("/loops", name="plug", kind="webhook", **fields))["id"]

        async def push(*heard):
            for each in heard:
                await agent.settle()
                each = each if isinstance(each, Burst | Item) else reading(each)
                await agent.runtime.worker(Listeners)._heard(id, each)
            return on_disk(agent, f"SELECT count(*) FROM event WHERE loop = {id}")

        return push

    return create


async def test_filtered_items_wait_for_a_match_a_question_or_the_half_hour(agent, pushed):
    push = await pushed()
    assert await push(1, 2) == 0
    assert await push(500) == 3
    assert await push(3) == 3
    assert [event["data"]["value"] for event in await agent.items("/events")] == [1, 2, 500, 3]
    assert await push(4) == 4
    await agent.advance("30m")
    assert await push() == 5
    assert len(await agent.told()) == 1


async def test_an_item_is_tested_by_the_filter_of_its_time(agent, pushed):
    push = await pushed()
    await push(50)
    await agent.call("PATCH", "/loops/plug", {"when": "event.data.value > 10.0"})
    await push(60)
    events = await agent.items("/events")
    assert [event["state"] == "filtered" for event in events] == [True, False]


async def test_what_begins_or_ends_a_state_does_not_wait(agent, pushed):
    push = await pushed(clears=True)
    assert [await push(value) for value in (1, 500, 600, 700, 2, 3)] == [0, 2, 2, 2, 5, 5]


async def test_a_sign_of_life_does_not_wait(pushed):
    push = await pushed(clears=True, silence="1h")
    assert await push(500, 600) == 2


async def test_a_value_that_another_loop_reads_does_not_wait(agent, pushed):
    push = await pushed()
    await push(1)
    await agent.post("/loops", name="other", kind="webhook", when="loops.plug.value > 5.0")
    assert [await push(value) for value in (1, 7)] == [1, 3]


async def test_a_filter_sees_the_history_of_what_came_just_before(agent, pushed):
    push = await pushed(when="event.data.value > event.data.lowest + 5.0")
    await push(10, 1, 8, Burst([reading(-9), reading(0)]))
    passed = [e["data"]["value"] for e in await agent.items("/events") if e["state"] != "filtered"]
    assert passed == [8, 0]


async def test_a_broken_filter_is_told_at_once_and_so_is_its_recovery(agent, pushed):
    push = await pushed()
    assert await push("on", "on", "on") == 3
    assert await push("on") == 3
    assert await push(1) == 5
    broken, mended = await agent.told()
    assert "keeps failing" in broken
    assert "works again" in mended


async def test_drops_are_told_once_and_again_when_they_may_matter(agent, pushed):
    push = await pushed()
    await push(Burst([], shed=1200), Burst([], shed=5))
    await push(Burst([], shed=1, lost=3), Burst([], lost=4), Burst([], shed=9))
    harmless, harmful = await agent.told()
    assert "at least 1,200 messages, but none that its filter passes" in harmless
    assert "at least 3 messages that may have mattered" in harmful
    await agent.advance("25h")
    await push(Burst([], shed=2))
    assert len(await agent.told()) == 3
