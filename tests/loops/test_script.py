import asyncio
import gzip
from dataclasses import replace

import pytest

from agentd.core.errors import Invalid, Transient
from agentd.gate.network import Network
from connectors.scripts import fetch, sandbox
from loops.script import Script
from tests.support.plugins import Watcher, make_services
from tests.support.waiting import until
from tests.support.web import Site

LISTING = """import json
def check(checkpoint):
    rows = json.loads(fetch("%s"))
    return [{"key": row, "title": f"Row {row}"} for row in rows], None
"""


@pytest.fixture
def watch(tmp_path, site):
    return lambda source: Watcher(Script(hosts=[site.host]), make_services(tmp_path), source)


def doing(*lines):
    return "def check(checkpoint):\n" + "".join(f"    {line}\n" for line in lines)


async def test_keys_are_reported_once_and_an_outage_loses_nothing(watch, site):
    watcher = watch("\ufeff" + (LISTING % site.serve("/rows", "[1]")).replace("\n", "\r\n"))
    assert await watcher.check() == []
    site.serve("/rows", status=503)
    with pytest.raises(Transient, match=r"line 3 .*answered 503"):
        await watcher.check()
    site.serve("/rows", "[1, 2]")
    assert [item.title for item in await watcher.check()] == ["Row 2"]
    assert await watcher.check() == []
    assert {request.method for request in site.requests} == {"GET"}


async def test_the_checkpoint_comes_back_and_keyless_events_are_always_new(watch, capfd):
    watcher = watch(doing("print('noise')", "return [{'title': 'tick'}], (checkpoint or 0) + 1"))
    assert [len(await watcher.check()) for _ in range(3)] == [0, 1, 1]
    assert watcher.checkpoint["state"] == 3
    assert "noise" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x = 1\ndef check(:", "line 2 .*SyntaxError"),
        (doing("x = 0", "return 1 / x"), r"line 3 \(`return 1 / x`\): ZeroDivisionError"),
        (doing("import socket"), "line 2"),
        (doing("import os", "return [], os.getenv('MADE_UP')"), "line 3"),
        (doing("while True: pass"), "endless loop"),
        (doing("x = 'x' * 10**9"), "line 2 .*MemoryError"),
        (doing("return []"), "return events, checkpoint"),
        (doing("return [], {1}"), "JSON"),
        (doing("return [{'titel': 'a'}], 0"), r"events\.0\.titel"),
        (doing("return [{'title': 'a'}] * 501, 0"), "at most 500"),
        (doing("return [], 'x' * 70000"), "checkpoint is over"),
        (doing("return [], 'x' * 2**21"), "1 MiB"),
        (doing("fetch(1)"), "line 2 .*string"),
        ("checks = 1", r"define check\(checkpoint\)"),
        pytest.param(doing("pass") + "#" * 20_000, "20,000", id="long"),
    ],
)
async def test_a_script_that_fails_at_first_is_invalid(watch, program, message, monkeypatch):
    if "while" in program:
        monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.2)
    with pytest.raises(Invalid, match=message):
        await watch(program).check()


async def test_there_are_no_files(watch, tmp_path):
    (tmp_path / "note").write_text("private")
    with pytest.raises(Invalid, match="PermissionError"):
        await watch(doing(f"return [], open('{tmp_path}/note').read()")).check()


async def test_an_undeclared_host_gets_no_request_even_by_redirect(watch, site):
    async with Site() as other:
        outside = other.serve("/rows", "[]")
        for url in (outside, site.redirect("/out", outside), f"http://{site.host}@{other.host}/"):
            with pytest.raises(Invalid, match="not declared"):
                await watch(LISTING % url).check()
        assert other.requests == []
    site.serve("/rows", "[1]")
    await (watcher := watch(LISTING % site.redirect("/in", "/rows"))).check()
    assert len(watcher.found.items) == 1


async def test_declaring_a_private_host_does_not_open_it(watch, site):
    watcher = watch(LISTING % site.serve("/rows", "[]"))
    services = replace(watcher.context.services, http=Network(frozenset()))
    with pytest.raises(Invalid, match="private network"):
        await watcher.kind.check(replace(watcher.context, services=services), None)


async def test_requests_and_bytes_are_bounded(watch, site):
    with pytest.raises(Invalid, match="20 requests"):
        await watch(LISTING % site.redirect("/round", "/round")).check()
    assert len(site.requests) == fetch.MAX_REQUESTS
    bomb = site.serve("/big", gzip.compress(b" " * 2**21), headers={"Content-Encoding": "gzip"})
    with pytest.raises(Invalid, match="5 MiB"):
        await watch(doing(f"for _ in range(3): fetch('{bomb}')")).check()


async def test_another_charset_is_decoded(watch, site):
    url = site.serve("/", "Grüße".encode("latin-1"), content_type="text/plain; charset=ISO-8859-1")
    await (watcher := watch(doing(f"return [], fetch('{url}')"))).check()
    assert watcher.checkpoint["state"] == "Grüße"


async def test_cancelling_ends_the_fetch(watch, site):
    dropped = asyncio.Event()

    async def hang(_):
        try:
            await asyncio.Event().wait()
        finally:
            dropped.set()

    check = asyncio.create_task(watch(LISTING % site.handle("/", hang)).check())
    await until(lambda: site.requests)
    check.cancel()
    await until(dropped.is_set, 10)


async def test_the_hosts_are_shown_and_the_program_is_not(watch, site):
    watcher = watch(LISTING)
    assert watcher.kind.describe(watcher.context) == f"events from a script that reads {site.host}"
    assert watcher.kind.reach(watcher.context).urls == [f"https://{site.host}/"]


async def test_the_daemon_enables_only_a_script_that_works(agent, site):
    loop = {"name": "rows", "kind": "script", "options": {"hosts": [site.host]}}
    loop["source"] = LISTING % site.serve("/rows", "not JSON")
    assert (await agent.request("POST", "/loops", loop)).status == 400
    site.serve("/rows", "[1]")
    await agent.post("/loops", **loop)
    site.serve("/rows", "[1, 2]")
    await agent.advance("20m")
    assert [event["title"] for event in await agent.items("/events")] == ["Row 2"]
