"""Each page of the console with 100,000 stored events, against itself with 1,000."""

import re
import time
from contextlib import AsyncExitStack
from statistics import median

import aiohttp

from agentd.core.kinds import Item
from agentd.messaging.rows import Notification
from agentd.watch import intake
from agentd.watch.rows import Event, Loop
from bench.rows import Row, require
from tests.console.helpers import Visitor, furnish
from tests.support.daemon import Simulated
from tests.support.model import ScriptedModel

SIZES, DAYS, ROUNDS = (100_000, 1000), 20, 21
LOOPS = ("/loops/busy", "/loops/busy?period=month", "/loops?show=trouble", "/loops?words=busy")


async def measure(folder):
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        sites = [await prepare(stack, http, folder / str(size), size) for size in SIZES]
        rows = []
        for name in sites[0][1]:
            rounds = [[await ms(v, paths[name]) for v, paths in sites] for _ in range(ROUNDS)]
            large, small = map(median, zip(*rounds, strict=True))
            rows.append(Row(f"Page /console{name}", large, "ms", small, at_most=2))
    for row in rows:
        yield row


async def prepare(stack, http, folder, size):
    folder.mkdir()
    model = await stack.enter_async_context(ScriptedModel())
    daemon = Simulated(folder / "home", models={"main": model.settings()})
    agent = await stack.enter_async_context(daemon)
    watched = {"when": 'event.title == "Release"', "silence": "20h", "then": "notify"}
    await agent.post("/loops", name="busy", kind="webhook", **watched)  # so it has an uptime
    for day in range(DAYS):
        titles = ["Release" if n % 50 == 0 else "Gossip" for n in range(size // DAYS)]
        items = [Item([f"{day}-{n}"], title, "Words " * 40) for n, title in enumerate(titles)]
        async with agent.runtime.store.write() as tx:
            intake.accept(tx, tx.named(Loop, "busy"), items)
        await agent.advance("1d")
    db = agent.runtime.db
    require(db.count(Event, "subject = ''") == size, "the events were not stored")
    async with agent.runtime.store.write() as tx:  # an alert of the same length at both sizes
        intake.accept(tx, tx.named(Loop, "busy"), [Item([f"{n}"], "Release") for n in range(25)])
    await agent.advance("1h")
    alert = db.find(Notification, "kind = 'news' ORDER BY id DESC").id
    *paths, approval, event = await furnish(agent, model, folder / "plans")
    named = {re.sub(r"/\d+$", "/ID", path): path for path in (*paths, *LOOPS)}
    named |= {"/why/APPROVAL": approval, "/why/EVENT": event}
    named["/events/EVENT"] = event.replace("/why/", "/events/")
    named["/why/LOOP"] = f"/why/{db.named(Loop, 'busy').id}"
    named["/alerts/ALERT"] = f"/alerts/{alert}"
    searches = ("/alerts?only=unread", "/alerts?words=release", "/why?words=gossip")
    named |= {path: path for path in searches}
    await (visitor := Visitor(agent, http)).sign_in()
    return visitor, named


async def ms(visitor, path):
    began = time.perf_counter()
    await visitor.read(path)
    return 1000 * (time.perf_counter() - began)
