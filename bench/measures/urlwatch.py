"""CPU time for a round of 100 shop pages that have all changed, against urlwatch's."""

import asyncio
import gzip
import json
import os
import re
import shutil
import subprocess
import sys

from agentd.watch.rows import Event
from bench import editions, workload
from bench.processes import cpu_seconds
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

PAGES = 100
_HTML = "text/html; charset=utf-8"
_BODY = re.compile(rb"(?i)</head\s*>.*?<body[^>]*>|<main>", re.DOTALL)


async def measure(folder):
    if not shutil.which("urlwatch"):
        print("urlwatch is not installed, so it is not compared", file=sys.stderr)
        return
    real = real_pages()
    bodies = [real[n % len(real)] if real else editions.page(n) for n in range(PAGES)]
    names = [f"page-{n}" for n in range(PAGES)]
    name = f"CPU time for {PAGES} {'real' if real else 'generated'} shop pages"
    async with Site() as site, Process(folder / "agentd") as agent:

        def publish(token, notice):
            new = (edition(body, token, notice) for body in bodies)
            return [site.serve(f"/{n}", b, content_type=_HTML) for n, b in enumerate(new)]

        texts = 0  # the others are watched for their price, which stays
        for each, url in zip(names, urls := publish(0, 0), strict=True):
            await agent.post(
                "/loops", name=each, kind="page", source=url, every="1d", then="record"
            )
            texts += "Notice 0" in (await agent.get(f"/loops/{each}"))["current"]
        jobs = ({"url": url, "filter": [{"html2text": "re"}]} for url in urls)
        (folder / "urls.yaml").write_text("\n---\n".join(map(json.dumps, jobs)))
        await asyncio.to_thread(run, folder)

        for change, notice in ("a new token", 0), ("new text", 1):
            publish(notice + 1, notice)
            before = cpu_seconds(agent.process.pid)
            await workload.poll(agent, site, names)
            ours = cpu_seconds(agent.process.pid) - before
            theirs, told = await asyncio.to_thread(run, folder)
            found = workload.count(agent, Event), told
            require(found == (notice * texts, notice * PAGES), f"{change} was told {found} times")
            yield Row(f"{name} with {change}, against urlwatch", 1000 * ours, "ms", 1000 * theirs)


def real_pages():
    """The shops' pages among the samples, if there are any."""
    bodies = (gzip.decompress(f.read_bytes()) for f in sorted(editions.SAMPLES.glob("shops/*.gz")))
    return [body for body in bodies if _BODY.search(body)]


def edition(body, token, notice):
    """With a form's token, which nobody sees, and a first line of text."""
    at = _BODY.search(body).end()
    new = f'<input type="hidden" name="token" value="{token}">\n<p>Notice {notice}</p>\n'
    return body[:at] + new.encode() + body[at:]


def run(folder):
    """Have urlwatch check every page. Returns its CPU seconds, and how many it found changed."""
    command = ["urlwatch", "--urls", "urls.yaml", "--cache", "cache.db", "--config", "config.yaml"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
    before = os.times()
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, check=True, timeout=120
    )
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, len(re.findall(rb"(?m)^\d+\. CHANGED: ", done.stdout))
