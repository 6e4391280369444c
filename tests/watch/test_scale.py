"""What one Loop or Task costs does not depend on how many others there are.

The cost is the number of instructions that SQLite runs, which no load on the machine changes.
"""

import asyncio
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from itertools import count

from aiohttp import web

from agentd.gate.rows import Grant
from agentd.maintenance.timers import Timers
from agentd.messaging.rows import Alarm
from agentd.tasks.rows import Task
from agentd.watch.poller import Poller
from agentd.watch.rows import Loop
from tests.support.model import call
from tests.support.waiting import until
from tests.support.web import rss

CROWD = 1000  # a pass over it takes three instructions a row or more


@contextmanager
def instructions(agent):
    counted = []
    connections = agent.runtime.db._connection, agent.runtime.store._writer
    for connection in connections:
        connection.set_progress_handler(lambda: counted.append(1), 1)
    yield counted
    for connection in connections:
        connection.set_progress_handler(None, 1)


async def crowd(agent, row, **changes):
    async with agent.runtime.store.write() as tx:
        for n in range(CROWD):
            tx.add(replace(row, name=f"{row.name}-{n}", **changes))
    await agent.settle()


async def test_a_check_and_its_run_read_no_other_loops_or_tasks(agent, model, site, watch):
    model.respond, numbers = [call("notify", text="News"), call("wait", reason="More")], count()
    await agent.post("/tasks", name="reader", goal="Report news", start=False)
    await watch(task="reader", every="1h", batch="0s", when='event.title != "Gossip"')
    db, later = agent.runtime.db, agent.clock.time + timedelta(days=30)

    async def cost():
        site.serve("/news", rss(f"Entry {next(numbers)}"))
        model.requests.clear()
        with instructions(agent) as counted:
            await agent.post("/loops/news/pause", until="in 1m")
            await agent.advance("2m")
        assert len(model.requests) == 1
        return len(counted)

    await cost()
    alone = await cost()
    await crowd(agent, db.named(Loop, "news"), task=None, then="notify", next_check=later)
    await crowd(agent, db.named(Task, "reader"), wake_at=later, deadline=later)
    assert await cost() < alone + CROWD


async def test_a_check_makes_no_query_for_each_that_is_under_way(agent, site, watch):
    await watch()
    await watch("slow")
    site.handle("/slow", lambda _: asyncio.Future())
    site.requests.clear()
    async with agent.runtime.store.write() as tx:
        for n in range(100):
            tx.add(replace(tx.named(Loop, "slow"), name=f"slow-{n}", next_check=tx.now))
    await until(lambda: site.requests and len(agent.runtime.worker(Poller).jobs) == 100)

    queries = []
    agent.runtime.db._connection.set_trace_callback(queries.append)
    await agent.post("/loops/news/poll")
    assert 0 < len(queries) < 100


async def test_a_check_reads_no_other_loops_of_its_task(agent, watch):
    await agent.post("/tasks", name="reader", goal="Report news", start=False)
    await watch(task="reader")

    async def cost():
        with instructions(agent) as counted:
            await agent.post("/loops/news/poll")
            await agent.settle()
        return len(counted)

    alone = await cost()
    await crowd(agent, agent.runtime.db.named(Loop, "news"))
    assert await cost() < alone + CROWD


async def test_timers_read_nothing_that_is_over_or_has_no_time(agent):
    await agent.post("/tasks", name="old", goal="Be done", start=False)
    past, task = agent.clock.time - timedelta(days=1), agent.runtime.db.named(Task, "old")
    await crowd(agent, task, outcome="done", deadline=past)
    async with agent.runtime.store.write() as tx:
        for n in range(CROWD):
            tx.add(Alarm(key=f"loop:{n}", text="It is failing"))
            tx.add(Grant(task=task.id, kind="host", name=f"{n}", expires=past, revoked=True))
    await agent.settle()
    with instructions(agent) as counted:
        await agent.runtime.worker(Timers).step()
    assert 0 < len(counted) < CROWD


async def test_a_crowd_on_one_host_is_begun_in_part_and_keeps_no_other_back(agent, site, watch):
    await watch("slow")
    await agent.post("/loops", name="elsewhere", kind="probe", source="disk:/")
    gate, jobs = asyncio.Event(), agent.runtime.worker(Poller).jobs

    async def held(_):
        await gate.wait()
        return web.Response(status=304)

    site.handle("/slow", held)
    site.requests.clear()
    async with agent.runtime.store.write() as tx:
        for n in range(150):
            tx.add(replace(tx.named(Loop, "slow"), name=f"slow-{n}", next_check=tx.now))
        urgent = tx.add(replace(tx.named(Loop, "slow-0"), name="urgent", urgent=True))
        other = tx.add(replace(tx.named(Loop, "elsewhere"), name="other", next_check=tx.now))
    await until(lambda: agent.runtime.db.get(Loop, other.id).next_check > agent.clock.time)
    await until(lambda: len(jobs) == 101)
    assert urgent.id in jobs
    gate.set()
    await until(lambda: len(site.requests) == 151)
