"""CPU time for a round of 100 feeds with a new entry each, against newsboat's."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

from agentd.watch.rows import Event
from bench import editions, workload
from bench.processes import cpu_seconds
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

FEEDS, ROUNDS = 100, 3


async def measure(folder):
    if not shutil.which("newsboat"):
        print("newsboat is not installed, so it is not compared", file=sys.stderr)
        return
    real = editions.real_feeds()
    bodies = [real[n % len(real)] if real else editions.feed(n) for n in range(FEEDS)]
    names = [f"feed-{n}" for n in range(FEEDS)]
    async with Site() as site, Process(folder / "agentd") as agent:

        def publish(round):
            # newsboat stores an entry once, however many feeds have its id.
            new = (editions.edition(body, round, n) for n, body in enumerate(bodies))
            return [site.serve(f"/{n}", body) for n, body in enumerate(new)]

        for name, url in zip(names, urls := publish(0), strict=True):
            await agent.post(
                "/loops", name=name, kind="feed", source=url, every="1d", then="record"
            )
        (folder / "urls").write_text("\n".join(urls))
        await asyncio.to_thread(reload, folder)
        ours = theirs = 0
        for round in range(1, ROUNDS + 1):
            publish(round)
            before = cpu_seconds(agent.process.pid)
            await workload.poll(agent, site, names)
            ours += cpu_seconds(agent.process.pid) - before
            theirs += await asyncio.to_thread(reload, folder)
    new, found, its = FEEDS * ROUNDS, workload.count(agent, Event), new_in_newsboat(folder)
    require(found == new, f"agentd found {found} of {new} new entries")
    require(its >= 0.9 * new, f"newsboat found {its} of {new}")  # it refuses a few real feeds
    name = f"CPU time for {FEEDS} {'real' if real else 'generated'} feeds, against newsboat"
    yield Row(name, 1000 * ours / ROUNDS, "ms", 1000 * theirs / ROUNDS, at_most=4)


def reload(folder):
    """Have newsboat fetch every feed, and return its CPU seconds."""
    command = ["newsboat", "-u", "urls", "-c", "cache.db", "-C", os.devnull, "-x", "reload"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
    before = os.times()
    subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True, timeout=120)
    return sum(os.times()[2:4]) - sum(before[2:4])


def new_in_newsboat(folder):
    with closing(sqlite3.connect(folder / "cache.db")) as db:
        query = "SELECT count(*) FROM rss_item WHERE url LIKE 'https://example.org/news/%'"
        return db.execute(query).fetchone()[0]
