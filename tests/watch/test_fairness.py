"""One slow source delays no other, and nothing delays a reminder or a message."""

import asyncio
import socket
import threading
from collections import Counter
from contextlib import AsyncExitStack
from datetime import datetime, timedelta

import pytest
from aiohttp import web

from agentd.core.kinds import Found
from agentd.gate.network import Network
from agentd.support import threads
from agentd.support.traffic import lines, visits
from agentd.support.traffic.lines import Lanes, Line
from agentd.watch import sources
from loops.feed import Feed
from tests.support.waiting import until
from tests.support.web import Site, rss


class Gate:
    """Answers with a feed once it is opened, and counts the requests that it holds."""

    def __init__(self):
        self.opened, self.held, self.most = asyncio.Event(), 0, 0

    async def answer(self, request):
        self.held += 1
        self.most = max(self.most, self.held)
        try:
            await self.opened.wait()
        finally:
            self.held -= 1
        return web.Response(text=rss("Old"))


@pytest.fixture(autouse=True)
def endless_patience(monkeypatch):
    monkeypatch.setattr(lines, "PATIENCE", 600)


async def add(agent, site, *names, **fields):
    for name in names:
        source = site.serve(f"/{name}", rss("Old"))
        await agent.post("/loops", **{"name": name, "kind": "feed", "source": source, **fields})


async def crowd(agent, site, count, **fields):
    """Loops on one host, whose next checks hang."""
    gate, names = Gate(), [f"crowd{site.port}-{n}" for n in range(count)]
    await add(agent, site, *names, **fields)
    for name in names:
        site.handle(f"/{name}", gate.answer)
    return gate


def skip(agent, **span):
    """Without waiting for the checks that then fall due."""
    agent.clock.set(agent.clock.time + timedelta(**span))


async def is_checked(agent, name):
    last = (await agent.get(f"/loops/{name}"))["last_check"]
    return datetime.fromisoformat(last) == agent.clock.time


async def errors(agent):
    return [loop["error"] for loop in await agent.items("/loops") if loop["error"]]


async def test_a_host_gets_a_few_requests_at_once_and_all_in_the_end(agent, site):
    gate = await crowd(agent, site, 12)
    skip(agent, hours=1)
    await until(lambda: gate.held == 4 and len(agent.runtime.traffic.visits) == 12)
    gate.opened.set()
    await agent.settle()
    assert gate.most == 4
    assert Counter(Counter(request.path for request in site.requests).values()) == {2: 12}
    assert not await errors(agent)


async def test_waiting_for_a_host_takes_no_place_from_another(agent, site):
    gate = await crowd(agent, site, 12)
    async with Site() as other:
        await add(agent, other, "other", every="2h")
        agent.runtime.traffic.checks = Lanes(5)
        skip(agent, hours=2)
        await until(lambda: is_checked(agent, "other"))
    assert gate.held == 4


@pytest.mark.parametrize("kind", ["feed", "probe"])
async def test_waiting_for_a_host_counts_against_no_deadline(agent, site, monkeypatch, kind):
    gate = await crowd(agent, site, 4, every="1h")
    options = {"timeout": "1s"} if kind == "probe" else {}
    await add(agent, site, "late", kind=kind, every="2h", options=options)
    skip(agent, hours=1)
    await until(lambda: gate.held == 4)
    monkeypatch.setattr(sources, "DEADLINE", 1)
    skip(agent, hours=1)
    await until(lambda: len(agent.runtime.traffic.visits) == 5)
    await asyncio.sleep(1.1)  # the deadline itself
    gate.opened.set()
    await agent.settle()
    assert [request.path for request in site.requests].count("/late") == 2
    assert await is_checked(agent, "late")
    assert not await errors(agent)


async def test_addresses_that_hang_make_way_and_then_keep_to_their_own_lane(
    agent, site, monkeypatch
):
    gate = await crowd(agent, site, 8, every="1h")
    await add(agent, site, "well", every="2h")
    monkeypatch.setattr(lines, "PATIENCE", 0.01)
    skip(agent, hours=1)
    await until(lambda: gate.held == 8)
    await asyncio.sleep(0.02)  # the patience itself
    gate.opened.set()
    await agent.settle()

    gate.opened.clear()
    skip(agent, hours=1)
    await until(lambda: is_checked(agent, "well"))
    await until(lambda: gate.held == 4)
    assert gate.most == 8


async def test_the_owner_and_an_urgent_loop_pass_a_crowd_at_their_host(agent, site):
    gate = await crowd(agent, site, 8, every="1h")
    await add(agent, site, "asked", every="2h")
    await add(agent, site, "urgent", every="2h", urgent=True)
    skip(agent, hours=1)
    await until(lambda: gate.held == 4)
    skip(agent, hours=1)
    await until(lambda: is_checked(agent, "urgent"))
    assert not await is_checked(agent, "asked")
    await agent.post("/loops/asked/poll")
    assert await is_checked(agent, "asked")
    await add(agent, site, "new")
    assert (await Network().request(site.serve("/send", "sent"))).body == b"sent"
    assert gate.held == 4


async def test_a_reminder_comes_while_every_place_is_taken(agent, site):
    gate = await crowd(agent, site, 3)
    await agent.post("/loops", name="pills", kind="schedule", source="in 2 hours")
    agent.runtime.traffic.checks = Lanes(2)
    skip(agent, hours=1)
    await until(lambda: gate.held == 2)
    skip(agent, hours=1)
    assert "pills" in str(await until(agent.told))
    assert gate.most == 2


async def test_a_pause_gives_back_all_that_its_checks_held(agent, site):
    gate = await crowd(agent, site, 6)
    skip(agent, hours=1)
    await until(lambda: gate.held == 4)
    await agent.post("/pause")
    await until(lambda: not gate.held and not agent.runtime.traffic.visits)
    await agent.post("/resume")
    await until(lambda: gate.held == 4)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_hosts_retry_after_holds_its_other_loops_also_after_a_restart(agent, site, status):
    await add(agent, site, "first", "second")
    async with Site() as other:
        await add(agent, other, "other")
        site.serve("/first", status=status, headers={"Retry-After": "7200"})
        await agent.post("/loops/first/poll")
        site.requests.clear()

        for second in (await agent.get("/loops/second"), await agent.post("/loops/second/poll")):
            due = datetime.fromisoformat(second["next_check"])
            assert due == agent.clock.time + timedelta(hours=2)
            assert second["state"] == "active"
            assert f"asked for a pause (it answered {status})" in second["error"]
        assert "second was not checked: " in (await agent.cli("loop", "poll", "second")).err
        await agent.restart()
        await agent.advance("119m")
        assert not site.requests
        assert len(other.requests) > 1

        site.serve("/first", rss("Old"))
        site.serve("/second", rss("New", "Old"))
        await agent.advance("5m")
    assert not await errors(agent)
    assert [text.splitlines()[0] for text in await agent.told()] == ["second: New"]


async def test_those_in_line_are_not_sent_once_the_host_asks_for_a_pause(agent, site):
    names = [f"feed{n}" for n in range(12)]
    await add(agent, site, *names)
    for name in names:
        site.serve(f"/{name}", status=429, headers={"Retry-After": "600"})
    site.requests.clear()
    skip(agent, hours=1)
    await agent.settle()
    states = Counter(loop["state"] for loop in await agent.items("/loops") if loop["error"])
    assert len(site.requests) == 4
    assert states == {"failing": 4, "active": 8}


async def test_a_pause_holds_a_new_loop_but_no_probe_and_no_message(agent, site):
    await add(agent, site, "first")
    await add(agent, site, "up", kind="probe", every="5m")
    site.serve("/first", status=429, headers={"Retry-After": "3600"})
    await agent.post("/loops/first/poll")
    site.requests.clear()
    await add(agent, site, "new")
    waits = (await agent.get("/loops/new"))["summary"]
    assert "waits, since" in waits and "next try" in waits and "FAILING" not in waits
    with pytest.raises(AssertionError, match="asked for a pause"):
        await agent.post("/recognise", source=site.url("/other"))
    await agent.advance("5m")
    await Network().request(site.serve("/send"))
    assert [request.path for request in site.requests] == ["/up", "/send"]
    await agent.advance("55m")
    assert await is_checked(agent, "new")


async def test_an_address_that_always_asks_for_a_pause_starves_no_other(agent, site):
    await add(agent, site, "broken", "well")
    site.serve("/broken", status=503, headers={"Retry-After": "3600"})
    await agent.advance("3h")
    site.serve("/well", rss("New", "Old"))
    await agent.advance("2h")
    assert any(text.startswith("well: New") for text in await agent.told())


async def test_a_loop_that_is_held_for_over_a_day_is_failing(agent, site):
    await add(agent, site, "first", "second")
    site.serve("/first", status=429, headers={"Retry-After": "86400"})
    await agent.post("/loops/first/poll")
    skip(agent, hours=20)
    await agent.post("/loops/first/poll")
    assert (await agent.post("/loops/second/poll"))["state"] == "active"
    skip(agent, hours=6)
    assert (await agent.post("/loops/second/poll"))["state"] == "failing"


async def test_large_answers_are_parsed_a_few_at_a_time_and_small_ones_at_once(agent, monkeypatch):
    parsing, done, traffic = [], asyncio.Event(), agent.runtime.traffic
    large = bytes(range(256)) * (visits.LARGE // 200)

    async def check(self, context, checkpoint):
        body = (await context.services.http.request(context.source)).body
        if len(body) > visits.SMALL:
            parsing.append(body == large)
            await done.wait()
        return Found()

    async def trickle(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(large)
        await done.wait()
        return response

    async with AsyncExitStack() as stack:
        sites = [await stack.enter_async_context(Site()) for _ in range(2)]
        await add(agent, sites[0], "slow1", "slow2", every="1h")
        await add(agent, sites[1], *(names := [f"large{n}" for n in range(10)]), every="2h")
        await add(agent, sites[1], "small", every="3h")
        monkeypatch.setattr(Feed, "check", check)
        traffic.large = Line(2 * len(large))
        for name in ("slow1", "slow2"):
            sites[0].handle(f"/{name}", trickle)
        for name in names:
            sites[1].serve(f"/{name}", large)

        skip(agent, hours=1)
        await until(lambda: traffic.arriving == 2 * len(large))
        skip(agent, hours=1)
        await until(lambda: len(parsing) == 2 and len(sites[1].requests) == 21)
        skip(agent, hours=1)
        await until(lambda: is_checked(agent, "small"))
        assert len(parsing) == 2
        done.set()
        await agent.settle()
    assert len(parsing) >= 12
    assert all(parsing)
    assert traffic.arriving == 0
    assert traffic.large.is_empty


async def test_names_that_get_no_answer_delay_no_other(agent, site, monkeypatch):
    look_up, asked, over = socket.getaddrinfo, [], threading.Event()

    def resolver(name, *arguments, **options):
        if name.startswith("dead"):
            asked.append(name)
            over.wait(30)
            raise socket.gaierror("no answer")
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    over.set()
    for n in range(30):
        await add(agent, site, f"dead{n}", source=f"http://dead{n % 15}.test:{site.port}/{n}")
    await add(agent, site, "well", source=f"http://well.test:{site.port}/well", every="2h")
    over.clear()
    asked.clear()
    try:
        skip(agent, hours=1)
        await until(lambda: len(asked) == 15)
        skip(agent, hours=1)
        await until(lambda: is_checked(agent, "well"), 8)
        assert len(asked) == 15
    finally:
        over.set()


async def test_threads_that_hang_for_a_source_delay_no_message(agent, site, monkeypatch):
    asyncio.get_running_loop().set_default_executor(threads.Crews(1, "test"))
    hangs, over = threading.Event(), threading.Event()

    async def check(self, context, checkpoint):
        await asyncio.to_thread(lambda: (hangs.set(), over.wait(30)))
        return Found()

    await add(agent, site, "share")
    await agent.post("/loops", name="pills", kind="schedule", source="in 2 hours")
    monkeypatch.setattr(Feed, "check", check)

    async def delivered():
        return [n for n in await agent.items("/notifications") if n["state"] == "delivered"]

    try:
        skip(agent, hours=1)
        await until(hangs.is_set)
        skip(agent, hours=1)
        await until(delivered, 20)
    finally:
        over.set()


async def test_a_script_obeys_a_pause_too(agent, site):
    await add(agent, site, "first")
    program = f"def check(_):\n    fetch({site.serve('/data', 'ok')!r})\n    return [], None"
    await add(agent, site, "own", kind="script", source=program, options={"hosts": [site.host]})
    site.serve("/first", status=429, headers={"Retry-After": "3600"})
    await agent.post("/loops/first/poll")
    site.requests.clear()
    own = await agent.post("/loops/own/poll")
    assert "asked for a pause" in own["error"]
    assert own["state"] == "active"
    assert not site.requests
