import asyncio
import io
import random
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from tempfile import SpooledTemporaryFile

import pytest

from agentd.core.http import Response
from agentd.support import threads
from agentd.support.parsers.lanes import Lane
from agentd.support.traffic import bodies, deadlines, lines, lookups, visits
from agentd.support.traffic.lines import Lanes, Line
from agentd.support.traffic.visits import Held, Traffic, Visit
from connectors import feed_slices
from tests.support.waiting import until
from tests.support.web import rss

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def admitted(tickets):
    return [ticket.admitted.is_set() for ticket in tickets]


def test_a_line_keeps_its_order_and_lets_what_is_too_large_go_alone():
    line = Line(10)
    tickets = [line.join(size) for size in (6, 99, 1)]
    assert admitted(tickets) == [True, False, False]
    tickets[0].leave()
    assert admitted(tickets) == [True, True, False]
    tickets[0].leave()
    assert not tickets[2].admitted.is_set()
    tickets[1].leave()
    assert tickets[2].admitted.is_set()


def test_only_those_in_a_hurry_use_the_spare_room():
    line = Line(1, spare=1)
    tickets = [line.join() for _ in range(4)]
    tickets[2].hurry()
    tickets[3].hurry()
    assert admitted(tickets) == [True, False, True, False]
    tickets[2].leave()
    assert admitted(tickets) == [True, False, True, True]


async def test_a_deadline_runs_on_after_a_wait_in_line():
    passed = []
    with pytest.raises(TimeoutError):
        async with deadlines.deadline(0.05), deadlines.deadline(30):
            with deadlines.stopped():
                with deadlines.stopped():
                    pass
                await asyncio.sleep(0.1)
            passed.append("the line")
            await asyncio.Event().wait()
    assert passed


@pytest.mark.parametrize("patience", [0, 30])
async def test_waiting_for_the_parser_counts_against_no_deadline(patience):
    lane, began = Lane(places=1, patience=patience), asyncio.Event()

    async def slow():
        began.set()
        await asyncio.sleep(0.6)  # past the deadline

    async def quick():
        for _ in range(10):
            await asyncio.sleep(0)
        return "parsed"

    ahead = asyncio.create_task(lane.run(slow, "slow", 0))
    await began.wait()
    async with deadlines.deadline(0.4):
        assert await lane.run(quick, "quick", 0) == "parsed"
    await ahead


def test_what_arrives_goes_to_a_file_once_memory_is_taken_unless_it_is_small():
    traffic, piece = Traffic(), bytes(visits.SMALL)
    with bodies.receiving(None, traffic) as first, SpooledTemporaryFile() as file:
        first.write(bytes(bodies.ROOM))
        with bodies.receiving(file, traffic) as second:
            second.write(piece)
            assert file.name is None
            second.write(piece)
            assert file.name is not None
            assert traffic.arriving == bodies.ROOM
        file.seek(0)
        assert file.read() == 2 * piece
    assert traffic.arriving == 0


async def test_a_clock_that_is_set_back_does_not_prolong_a_pause():
    traffic = Traffic()
    Visit(traffic, "a", lambda: NOON).heard("host", Response(429, {"Retry-After": "60"}, b"", ""))

    async def ask(now):
        visit = Visit(traffic, "b", lambda: now)
        async with visit.made(), visit.turn("host", "/", int):
            pass

    with pytest.raises(Held):
        await ask(NOON)
    await ask(NOON - timedelta(hours=1))


@pytest.mark.parametrize("seed", range(5))
async def test_any_mix_of_visits_ends_and_keeps_nothing(seed, monkeypatch):
    monkeypatch.setattr(lines, "PATIENCE", 0.002)
    dice, traffic, asking = random.Random(seed), Traffic(), {"a": 0, "b": 0}
    traffic.checks = Lanes(6)

    async def request(visit):
        host = dice.choice("ab")
        size = dice.choice([10, visits.LARGE, visits.ROOM])
        async with visit.turn(host, f"{host}/{dice.randrange(20)}", lambda: size):
            asking[host] += 1
            try:
                assert asking[host] <= 10
                await asyncio.sleep(dice.choice([0, 0, 0.005]))
            finally:
                asking[host] -= 1

    async def check(name):
        visit = Visit(traffic, name, lambda: NOON, is_pressing=dice.random() < 0.2)
        async with visit.made():
            for _ in range(2):
                await asyncio.gather(*(request(visit) for _ in range(dice.randint(1, 3))))

    checks = [asyncio.create_task(check(str(n))) for n in range(60)]
    for each in dice.sample(checks, 20):
        await asyncio.sleep(0.001)
        each.cancel()
    async with asyncio.timeout(30):
        outcomes = await asyncio.gather(*checks, return_exceptions=True)
    assert not [each for each in outcomes if isinstance(each, Exception)]
    assert not traffic.visits
    await until(lambda: not traffic.hosts._lines)
    assert traffic.medium.is_empty
    assert traffic.large.is_empty
    assert not traffic.checks._lines


@pytest.mark.parametrize("turns", range(5))
async def test_a_check_that_is_cancelled_as_its_name_is_found_goes_no_further(monkeypatch, turns):
    answer = Future()
    monkeypatch.setitem(lookups._under_way, (threads.crew.get(), "site.test"), answer)
    asking = asyncio.create_task(lookups.look_up("site.test"))
    await asyncio.sleep(0)
    answer.set_result(["127.0.0.1"])
    for _ in range(turns):
        await asyncio.sleep(0)
    was_in_time = asking.cancel()
    await asyncio.wait([asking])
    assert asking.cancelled() == was_in_time


async def test_waiting_behind_another_large_feed_counts_against_no_deadline(monkeypatch):
    body = io.BytesIO(rss("One", "Two", "Three").encode())
    response = Response(200, {}, b"", "http://site.test/feed")
    await feed_slices.read(response, body)  # the first has to import the parser
    monkeypatch.setattr(feed_slices, "SLICE", len(body.getvalue()) - 1)

    async def check():
        async with deadlines.deadline(0.5):
            return await feed_slices.read(response, body)

    async with feed_slices._turn(asyncio.get_running_loop()):
        waiting = asyncio.create_task(check())
        await asyncio.sleep(0.6)  # the deadline itself
    assert len((await waiting).entries) == 3
