"""Bytes that the daemon sends to the disk while nothing happens, on the simulated clock."""

import secrets
import sqlite3
from contextlib import closing

import aiomqtt
import psutil
from aiohttp import web

from bench import workload
from bench.rows import Row, require
from tests.support.daemon import Simulated
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import until
from tests.support.web import Site, rss

PACES = {"second": "1s", "minute": "1m"}
MESSAGES = 300


async def measure(folder):
    async with Site() as site, await made(folder / "idle") as agent:
        checks, written = await idle_hour(agent, site, folder)
    name = f"Disk written in an idle hour with 100 Loops ({checks:,} requests)"
    yield Row(name, written / 2**20, "MiB", at_most=2)
    async with Mosquitto(folder / "broker") as broker:
        for words, pace in PACES.items():
            async with await made(folder / words) as agent:
                each = await filtered_messages(agent, broker, words, pace)
            name = f"Disk written for a filtered MQTT message, at one a {words}"
            yield Row(name, each / 1024, "KiB", at_most=4)


async def made(home):
    """By SQLite. A copied file is cached in large pieces, and Linux counts a piece as a whole."""
    async with workload.stopped(agent := Simulated(home)):
        return agent


async def idle_hour(agent, site, folder):
    """Half of the feeds, and all pages, differ at each request in a way that is no news."""

    async def restless_feed(_):
        body = rss(*workload.OLD).replace("<channel>", f"<channel><!-- {secrets.token_hex()} -->")
        return web.Response(text=body, content_type="application/xml")

    async def restless_page(_):
        body = f'<meta name="csrf" content="{secrets.token_hex()}"><p id="price">40</p>'
        return web.Response(text=body, content_type="text/html")

    (shared := folder / "papers").mkdir()
    (shared / "letter.txt").write_text("Dear all")
    groups = [
        (25, {"kind": "feed", "source": workload.publish(site, 0)}),
        (25, {"kind": "feed", "source": site.handle("/restless", restless_feed)}),
        (25, {"kind": "page", "source": site.handle("/shop", restless_page)}),
        (20, {"kind": "probe", "source": site.serve("/up", "ok")}),
        (5, {"kind": "files", "source": str(shared)}),
    ]
    for n, spec in enumerate(spec for count, spec in groups for _ in range(count)):
        await agent.post("/loops", name=f"loop-{n}", **spec)
    await agent.advance("2m")
    site.requests.clear()
    before = await written(agent)
    await agent.advance("1h")
    after = await written(agent)

    states = {loop["state"] for loop in await agent.items("/loops")}
    checks = len(site.requests)
    require(states == {"active"} and checks >= 75 * 4 + 20 * 60, f"{checks} checks, {states}")
    require(not await agent.items("/events"), "the hour was not idle")
    require(after > before, "this file system counts no writes; set TMPDIR to a disk")
    return checks, after - before


async def filtered_messages(agent, broker, topic, pace):
    """With QoS 1, and each only once the daemon has taken the one before."""
    store, when = agent.runtime.store, "event.data.value > 3000.0"
    await agent.post("/loops", name="plug", kind="mqtt", source=broker.url(topic), when=when)
    await broker.publish(topic, 0)
    await until(lambda: agent.items("/events"))
    await agent.settle()
    before = await written(agent)
    async with aiomqtt.Client("127.0.0.1", broker.port) as plug:
        for n in range(MESSAGES):
            writes = store.writes
            await plug.publish(topic, 40 + n / 100, qos=1)
            await until(lambda writes=writes: store.writes > writes)
            await agent.advance(pace)
    after = await written(agent)
    stored = len(await agent.items("/events?state=filtered")) - 1
    require(stored == MESSAGES, f"{stored} of {MESSAGES} messages were stored")
    return (after - before) / MESSAGES


async def written(agent):
    """So far, with all that is put off: what waits in memory, and the copying of the WAL."""
    await agent.runtime.store.catch_up()
    with closing(sqlite3.connect(agent.home.database)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
    return psutil.Process().io_counters().write_bytes
