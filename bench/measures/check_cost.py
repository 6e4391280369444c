"""CPU time for a check of a page or feed that has changed, against a bare fetch and parse."""

import asyncio
import io
import time
import urllib.request

import feedparser
from selectolax.lexbor import LexborHTMLParser

from agentd.watch.rows import Event
from bench import editions, workload
from bench.processes import cpu_seconds
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

SOURCES, ROUNDS = 20, 5
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


async def measure(folder):
    pages, feeds = [*map(editions.page, range(2 * SOURCES))], [*map(editions.feed, range(SOURCES))]
    texts, products = pages[::2], pages[1::2]

    def new_text(n, round):
        return texts[n].replace(b"<main>", b"<main><p>Notice %d</p>" % round)

    def new_price(n, round):
        shown = '<main><h1>Pan</h1><p class="price">€12.50</p><button>Add to cart</button>'
        page = products[n].replace(b"<main>", shown.encode())
        return page.replace(b"12.50", b"%d.50" % (12 + round))

    def new_attribute(n, round):
        return pages[n].replace(b"<main>", b'<main data-visit="%d">' % round)

    def new_comment(n, round):
        return pages[n] + b"<!-- made in %d ms -->" % round

    def new_entry(n, round):
        return editions.edition(feeds[n], round)

    def edited_entry(n, round):
        return feeds[n].replace(b"]]>", b"Update %d]]>" % round, 1)

    def all_edited(n, round):
        return feeds[n].replace(b"]]>", b"Update %d]]>" % round)

    cases = (
        ("a page with new text", "page", new_text, 1, 4),
        ("a product with a new price", "page", new_price, 1, 4),
        ("a page with a new attribute", "page", new_attribute, 0, 4),
        ("a page with a new comment", "page", new_comment, 0, 4),
        ("a feed with a new entry", "feed", new_entry, 1, 3),
        ("a feed with an edited entry", "feed", edited_entry, 0, 3),
        ("a feed with every entry edited", "feed", all_edited, 0, None),  # the worst case
    )
    for number, (name, kind, body, news, target) in enumerate(cases):
        async with Site() as site, Process(folder / str(number)) as agent:
            ours, bare = await compare(agent, site, kind, body)
            events = workload.count(agent, Event)
        require(events == news * SOURCES * ROUNDS, f"{name} gave {events} events in all")
        yield Row(f"CPU time for {name}", ours, "ms", bare, at_most=target)


async def compare(agent, site, kind, body):
    """Milliseconds for a check, and for the bare work on the same bytes. They take turns."""
    media = "text/html; charset=utf-8" if kind == "page" else "application/xml"

    def publish(round):
        return [site.serve(f"/{n}", body(n, round), content_type=media) for n in range(SOURCES)]

    for n, url in enumerate(urls := publish(0)):
        await agent.post("/loops", name=f"l{n}", kind=kind, source=url, every="1d", then="record")
    await asyncio.to_thread(bare_seconds, kind, urls[:1])
    before, bare = cpu_seconds(agent.process.pid), 0
    for round in range(1, ROUNDS + 1):
        publish(round)
        await workload.poll(agent, site, [f"l{n}" for n in range(SOURCES)])
        bare += await asyncio.to_thread(bare_seconds, kind, urls)
    ours = cpu_seconds(agent.process.pid) - before
    return (1000 * seconds / (SOURCES * ROUNDS) for seconds in (ours, bare))


def bare_seconds(kind, urls):
    before = time.thread_time()
    for url in urls:
        with _DIRECT.open(url, timeout=30) as answer:
            body = answer.read()
        if kind == "feed":
            read = feedparser.parse(
                io.BytesIO(body), sanitize_html=False, resolve_relative_uris=False
            ).entries
        else:
            tree = LexborHTMLParser(body.decode())
            tree.strip_tags(["script", "style"])
            read = tree.body.text()
        require(read, f"the bare parser found nothing in a {kind}")
    return time.thread_time() - before
