"""A scheduled check, and resident memory, with 10,000 feed Loops against 1,000."""

import asyncio
import sqlite3
import time
from contextlib import closing

from agentd.watch.rows import Event, Loop
from bench import workload
from bench.processes import cpu_seconds, resident_mib
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

SIZES = MANY, FEW = 10_000, 1000
# In a burst, one wake of the poller would serve many checks, and so hide what a wake costs.
TIMED, SECONDS = 1000, 25


async def measure(folder):
    agents = [Process(folder / str(size)) for size in SIZES]
    async with Site() as site:
        feeds = [workload.Feeds(site, f"/{size}", news(size)) for size in SIZES]
        for agent, its, size in zip(agents, feeds, SIZES, strict=True):
            await seed(agent, its, size)
        async with agents[0], agents[1]:
            await asyncio.gather(*map(check, agents, feeds, SIZES, (0, 0)))
            before = [cpu_seconds(agent.process.pid) for agent in agents]
            await asyncio.gather(*map(check, agents, feeds, (TIMED,) * 2, (SECONDS,) * 2))
            after = [cpu_seconds(agent.process.pid) for agent in agents]
            large, small = (resident_mib(agent.process.pid) for agent in agents)

    for agent, its, size in zip(agents, feeds, SIZES, strict=True):
        done = len(its.checks), its.checks.total(), its.changes
        require(done == (size, size + TIMED, size + TIMED // 10), f"feeds, checks, changes: {done}")
        for state in ("recorded", "filtered"):
            events = workload.count(agent, Event, f"state = '{state}'")
            require(events == its.changes, f"{its.changes} changes gave {events} {state} events")
    slow, quick = (1e6 * (end - start) / TIMED for start, end in zip(before, after, strict=True))
    name, further = f"{MANY:,} Loops, against {FEW:,}", 1024 * (large - small) / (MANY - FEW)
    yield Row(f"CPU time for a check with {name}", slow, "µs", quick, at_most=1.2)
    yield Row(f"Memory with {name}", large, "MiB", small)
    yield Row("Memory for each further Loop", further, "KiB", at_most=4)


def news(size):
    """At every first check, and at a tenth of the timed ones."""
    return lambda number, check: check == 1 or number % (10 * size // TIMED) == 0


async def seed(agent, feeds, size):
    specs = [
        {"name": f"feed-{n}", "source": feeds.source(n), "when": workload.release_filter(n)}
        | {"every": "1d", "then": "record"}
        for n in range(size)
    ]
    async with workload.stopped(agent) as runtime:
        await workload.seed_feeds(runtime, feeds.url, specs)


async def check(agent, feeds, how_many, seconds):
    """Make Loops from all over the table due, evenly over `seconds`, and wait for their checks."""
    goal = feeds.checks.total() + how_many
    await agent.post("/pause")
    with closing(sqlite3.connect(agent.home.database)) as db, db:
        ids = [id for (id,) in db.execute("SELECT id FROM loop WHERE kind = 'feed' ORDER BY id")]
        start, chosen = time.time() + 1, ids[:: len(ids) // how_many]
        times = [(start + seconds * n / how_many, id) for n, id in enumerate(chosen)]
        db.executemany("UPDATE loop SET next_check = ? WHERE id = ?", times)
    await agent.post("/resume")
    due = f"next_check <= {start + seconds}"
    async with asyncio.timeout(1200):
        while feeds.checks.total() < goal or workload.count(agent, Loop, due):
            await asyncio.sleep(0.5)
            if feeds.checks.total() >= goal:
                await agent.post("/resume")  # any write stores the times of quiet checks
            require(agent.process.returncode is None, "the daemon has exited")
    failing = workload.count(agent, Loop, "state != 'active'")
    require(not failing, f"{failing} Loops are not active")
