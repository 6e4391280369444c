"""The most memory that the daemon and its parsers hold while 40 large feeds are checked at once."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import psutil

from agentd.watch import drafts, loops
from agentd.watch.rows import Event
from agentd.watch.spec import LoopSpec
from bench import editions, workload
from bench.processes import cpu_seconds, resident_mib
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

FEEDS, EPISODES = 40, 2000
# Reading one of them whole takes seconds, so only some are, and the rest gain an episode.
READ_WHOLE = 4


async def measure(folder):
    # One wide letter makes Python's strings take four bytes for each.
    body = editions.feed(0, EPISODES, paragraphs=13).replace(b"<p>", "<p>🎙".encode())
    names = [f"show-{n}" for n in range(FEEDS)]
    agent = Process(folder)
    async with Site() as site:
        url = site.serve("/show", body)
        await seed(agent, url, names)
        async with agent:
            site.serve("/show", editions.edition(body, 1))
            before = cpu_seconds(agent.process.pid)
            checks = asyncio.gather(*(agent.post(f"/loops/{name}/poll") for name in names))
            peak = await asyncio.to_thread(most_mib, agent.process.pid, checks)
            states = {loop["state"] for loop in await checks}
            seconds = cpu_seconds(agent.process.pid) - before
    events = workload.count(agent, Event)
    require((states, events) == ({"active"}, FEEDS), f"Loops are {states} with {events} events")
    name = f"{FEEDS} feeds of {len(body) / 2**20:.0f} MiB at once"
    yield Row(f"Most memory with {name}", peak, "MiB", at_most=300)
    yield Row(f"CPU time for {name}", seconds, "s")


async def seed(agent, url, names):
    """All share one first check. Some then forget which entries they may skip."""
    specs = [LoopSpec(name=x, kind="feed", source=url, every="1d", then="record") for x in names]
    async with workload.stopped(agent) as runtime:
        made = [drafts.draft(runtime, spec) for spec in specs]
        first = await loops.baseline(runtime, made[0])
        async with runtime.store.write() as tx:
            for n, loop in enumerate(made):
                forgets = n % (FEEDS // READ_WHOLE) == 0
                loops.create(
                    tx, loop, replace(first, checkpoint={"url": url}) if forgets else first
                )


def most_mib(pid, work):
    most = 0
    while not work.done():
        with suppress(psutil.NoSuchProcess):  # a parser has just ended
            most = max(most, resident_mib(pid))
        time.sleep(0.02)
    return most
