"""A working agent's Loops: feeds and webhooks, each with a filter of its own."""

from bench.rows import require
from tests.support.web import rss

OLD = [f"Post {n}" for n in range(20)]


def publish(site, number, *titles):
    headers = {"ETag": f'"{len(titles)}"'}
    return site.serve(f"/feed-{number}", rss(*titles, *OLD), headers=headers)


async def add_loops(agent, site, pairs, **fields):
    """Create `feed-N` and `hook-N` for each N. They pass titles like "Release N"."""
    for n in range(pairs):
        when = f'event.title.matches("(?i)^release {n}$") && !event.text.contains("draft")'
        source = publish(site, n)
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
