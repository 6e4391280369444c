"""A working agent's Loops: feeds and webhooks, each with a filter of its own."""

from collections import Counter, deque
from contextlib import closing
from dataclasses import replace

from aiohttp import web

from agentd import daemon
from agentd.config.loading import load_settings
from agentd.store.db import Db
from agentd.store.integrity import read_only
from agentd.support.clock import SystemClock
from agentd.watch import drafts, loops
from agentd.watch.spec import LoopSpec
from bench.rows import require
from tests.support.web import post, rss, rss_of

OLD = [f"Post {n}" for n in range(20)]


def publish(site, number, *titles):
    headers = {"ETag": f'"{len(titles)}"'}
    return site.serve(f"/feed-{number}", rss(*titles, *OLD), headers=headers)


def release_filter(number):
    return f'event.title.matches("(?i)^release {number}$") && !event.text.contains("draft")'


async def add_loops(agent, site, pairs, **fields):
    """Create `feed-N` and `hook-N` for each N. They pass titles like "Release N"."""
    for n in range(pairs):
        source, when = publish(site, n), release_filter(n)
        await agent.post(
            "/loops", name=f"feed-{n}", kind="feed", source=source, when=when, **fields
        )
        await agent.post("/loops", name=f"hook-{n}", kind="webhook", when=when, **fields)


async def exercise(agent, site, pairs):
    """Give each Loop one event that passes its filter and one that does not."""
    for n in range(pairs):
        titles = (f"Release {n}", "Gossip")
        publish(site, n, *titles)
        await agent.post(f"/loops/feed-{n}/poll")
        url = (await agent.get(f"/loops/hook-{n}"))["url"]
        for title in titles:
            await agent.send(url, json={"title": title})
    states = [event["state"] for event in await agent.items("/events")]
    filtered = states.count("filtered")
    passed = sum(map(states.count, ("pending", "delivered")))
    require(filtered == passed == 2 * pairs, f"{passed} events passed and {filtered} did not")


async def poll(agent, site, names):
    """Check these Loops one after another. Each must ask its source once, and succeed."""
    site.requests.clear()
    states = {(await agent.post(f"/loops/{name}/poll"))["state"] for name in names}
    asked = len(site.requests)
    require((states, asked) == ({"active"}, len(names)), f"{asked} requests left Loops {states}")


def stopped(agent):
    """The runtime of a daemon that is not running, to store rows in bulk."""
    return daemon.opened(agent.home, load_settings(agent.home.config), SystemClock())


def count(agent, kind, where="1"):
    """Rows in a daemon's database, read at no cost to the daemon."""
    with closing(read_only(agent.home.database)) as connection:
        return Db(connection).count(kind, where)


class Feeds:
    """Any number of feeds. `news(number, check)` says whether that check of that feed, counted
    from 1, finds two new entries: one that passes `release_filter` and one that does not. It may
    raise an HTTP error."""

    def __init__(self, site, path, news):
        self.checks, self.changes, self._news = Counter(), 0, news
        self.url = site.handle(path, self._answer)
        site.requests = deque(maxlen=0)  # there are too many to keep

    def source(self, number):
        return f"{self.url}?n={number}"

    async def _answer(self, request):
        if "n" not in request.query:
            return web.Response(text=rss(*OLD), content_type="application/xml")
        number = int(request.query["n"])
        self.checks[number] += 1
        if not self._news(number, check := self.checks[number]):
            return web.Response(status=304)
        self.changes += 1
        titles = (f"Release {number}", "Gossip")
        new = [post(t, guid=f"{t} {check}", link=f"{self.url}/{check}/{t[0]}") for t in titles]
        new = [entry | {"description": f"Edition {check}"} for entry in new]
        body, headers = rss_of(*new, *map(post, OLD[:3])), {"ETag": f'"{check}"'}
        return web.Response(text=body, content_type="application/xml", headers=headers)


async def seed_feeds(runtime, url, specs):
    """Store a feed Loop for each spec. All share one first check, of the old entries at `url`."""
    made = [drafts.draft(runtime, LoopSpec(kind="feed", **spec)) for spec in specs]
    first = await loops.baseline(runtime, replace(made[0], source=url))
    async with runtime.store.write() as tx:
        for loop in made:
            loops.create(tx, loop, replace(first, checkpoint={"url": loop.source}))
