"""Durable webhook intake, against an aiohttp handler that does nothing."""

import hmac
import json
import sqlite3
import uuid
from contextlib import closing
from statistics import median
from typing import NamedTuple
from urllib.parse import urlsplit

from bench import load
from bench.processes import cpu_seconds, python
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.waiting import until

ROUNDS, REQUESTS, CONNECTIONS, BODY_BYTES = 5, 10_000, 64, 1024
SECRET = "a secret for the benchmark"
NOTHING = """
import socket
from aiohttp import web

async def nothing(request):
    return web.Response(status=202)

app = web.Application()
app.router.add_post("/hooks/{hook}", nothing)
listener = socket.create_server(("127.0.0.1", 0))
web.run_app(app, sock=listener, access_log=None, print=lambda _: print(listener.getsockname()[1]))
"""


class Rates(NamedTuple):
    """Requests for each second of the clock, of the server's CPU and of the generator's."""

    clock: float
    server: float
    generator: float


async def measure(folder):
    ours, bare, sent = [], [], []
    async with Process(folder / "home") as agent, python(NOTHING) as (pid, port):

        async def delivered():
            return not (await agent.get("/events?state=pending&limit=1"))["items"]

        for n in range(ROUNDS):
            options = {"secret": SECRET}
            loop = await agent.post("/loops", name=f"in-{n}", kind="webhook", options=options)
            url, ids = urlsplit(loop["url"]), [str(uuid.uuid4()) for _ in range(REQUESTS)]
            requests = [signed(url.path, id) for id in ids]
            sent += ids
            bare.append(await rates(pid, int(port), requests, lambda: True))
            ours.append(await rates(agent.process.pid, url.port, requests, delivered))
        await agent.kill()

    with closing(sqlite3.connect(agent.home.database)) as db:
        stored = dict(db.execute("SELECT key, data FROM event"))
    lost = sum(json.loads(stored.get(id, "null")) != json.loads(body(id)) for id in sent)
    ours, bare = (Rates(*map(median, zip(*rounds, strict=True))) for rounds in (ours, bare))
    require(bare.generator > bare.server, "the load generator is the bottleneck")
    yield Row("Webhooks accepted a second", ours.clock, baseline=bare.clock, at_least=0.30)
    yield Row("Webhooks accepted a CPU second", ours.server, baseline=bare.server)
    yield Row(f"Webhooks lost of {len(sent):,} accepted, after kill -9", lost, at_most=0)
    yield Row("Load generator, requests a CPU second", bare.generator, baseline=bare.server)


async def rates(pid, port, requests, finished):
    """The server's CPU time includes what it does after its answers, until it is `finished`."""
    before = cpu_seconds(pid)
    result = await load.send(port, requests, CONNECTIONS)
    require(result.statuses == {202: len(requests)}, f"the answers were {dict(result.statuses)}")
    await until(finished)
    times = (result.seconds, cpu_seconds(pid) - before, result.cpu_seconds)
    return Rates(*(len(requests) / seconds for seconds in times))


def body(id):
    fields = {"title": f"Build {id} passed", "status": "passed", "text": ""}
    fields["text"] = ("Each step ended well. " * 50)[: BODY_BYTES - len(json.dumps(fields))]
    return json.dumps(fields).encode()


def signed(path, id):
    """As GitHub sends it."""
    content = body(id)
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Delivery": id,
        "X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), content, 'sha256').hex()}",
    }
    return load.post(path, headers, content)
