"""How the real process starts, stops and dies."""

import asyncio
import re
import shlex
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest

from tests.support import keyrings
from tests.support.daemon import Process
from tests.support.model import hang, say
from tests.support.waiting import until
from tests.support.web import Site


async def test_the_printed_curl_line_notifies_with_no_model(tmp_path):
    async with Process(tmp_path / "home") as agent:
        line = await until(lambda: re.search(r"curl -d .*", agent.output))
        *_, data, url = shlex.split(line[0])
        form = {"Content-Type": "application/x-www-form-urlencoded"}  # as curl -d sends it

        assert (await agent.send(url, data=data, headers=form)).status == 202
        await until(lambda: f"hello: {data}" in agent.output)


async def test_acknowledged_webhooks_survive_kill_9_and_count_once(tmp_path):
    async with Process(tmp_path / "home") as agent:
        url = (await agent.post("/loops", name="in", kind="webhook", then="record"))["url"]

        async def deliver_all():
            sent = [
                agent.send(url, json={}, headers={"Idempotency-Key": f"{n}"}) for n in range(50)
            ]
            return {answer.status for answer in await asyncio.gather(*sent)}

        assert await deliver_all() == {202}
        await agent.kill()
        await agent.start()

        assert await deliver_all() == {200}
        assert len(await agent.items("/events?loop=in")) == 50


async def test_a_chat_message_is_answered_after_kill_9(tmp_path, model):
    async with Process(tmp_path / "home", models={"main": model.settings()}) as agent:
        model.script(hang(), say("Forty-two."))
        chat = asyncio.create_task(agent.cli("chat", "What is the answer?"))
        await until(lambda: model.requests)
        await agent.kill()
        assert (await chat).code == 1
        await agent.start()

        await until(lambda: "Forty-two." in agent.output)
        assert [m["role"] for m in await agent.items("/messages")] == ["owner", "agent"]


async def test_sigterm_ends_it_cleanly_in_mid_work(tmp_path, model):
    settings = {"models": {"main": model.settings()}}
    async with Site() as site, Process(tmp_path / "home", **settings) as agent:
        model.script(hang())
        source = site.handle("/feed", lambda _: asyncio.Future())
        watching = asyncio.create_task(agent.cli("loop", "add", "slow", "feed", source))
        await agent.post("/tasks", name="think", goal="Think")
        await until(lambda: model.requests and site.requests)

        assert await agent.stop() == 0
        assert (await watching).code == 1
        assert "Traceback" not in agent.output
        assert not agent.home.database.with_name("agentd.db-wal").exists()


async def test_a_second_daemon_is_refused(tmp_path):
    async with Process(tmp_path / "home") as agent:
        second = await agent.cli("run")

        assert second.code == 1
        assert f"already running on {agent.home.data} (pid {agent.process.pid})" in second.err
        assert (await agent.get("/status"))["mode"] == "running"


@pytest.mark.parametrize("key", ["lisen", "rules"], ids=["unknown", "invalid"])
async def test_a_bad_key_is_named_with_its_line(tmp_path, key):
    ran = await Process(tmp_path / "home", **{key: 7}).cli("run")

    assert ran.code == 78
    assert re.search(rf"\b3\b.*{key}", ran.err)


async def test_a_port_in_use_is_explained(tmp_path):
    async with Site() as site:
        ran = await Process(tmp_path / "home", listen=site.host).cli("run")

    assert ran.code == 1
    assert f"cannot listen on {site.host}" in ran.err


async def test_a_newer_database_is_refused(tmp_path):
    agent = Process(tmp_path / "home")
    with closing(sqlite3.connect(agent.home.database)) as database:
        database.execute("PRAGMA user_version = 999")

    ran = await agent.cli("run")

    assert ran.code == 1
    assert "upgrade agentd" in ran.err


async def test_kill_works_while_the_daemon_is_down_and_holds(tmp_path, model):
    async with Process(tmp_path / "home", models={"main": model.settings()}) as agent:
        await agent.stop()
        assert (await agent.cli("kill")).code == 0
        await agent.start()
        await agent.post("/tasks", name="held", goal="Think")

        assert "killed" in await agent.chat("Are you there?")
        assert (await agent.get("/status"))["mode"] == "killed"
        assert not model.requests


async def test_sigterm_ends_it_while_writes_wait_for_the_database(tmp_path):
    async def keep_sending(url):
        with suppress(aiohttp.ClientError):
            while True:
                statuses.add((await agent.send(url, data="Stuck")).status)

    statuses = set()
    async with Process(tmp_path / "home") as agent:
        url = (await agent.get("/loops/hello"))["url"]
        with closing(sqlite3.connect(agent.home.database, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            sending = asyncio.create_task(keep_sending(url))
            await until(lambda: statuses)

            async with asyncio.timeout(30):
                assert await agent.stop() == 0

        await sending
        assert statuses == {503}


@pytest.mark.parametrize(
    "backend", ["keyring.backends.fail.Keyring", f"{keyrings.__name__}.Blocking"]
)
async def test_it_starts_without_a_keyring_and_names_the_file(tmp_path, model, backend):
    model.key = "a-key-for-the-model"
    model.script(say("Hello."))
    agent = Process(tmp_path / "home", models={"main": model.settings(api_key="secret:key")})
    agent.env |= {
        "PYTHON_KEYRING_BACKEND": backend,
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TEST_KEYRING": str(tmp_path),
    }
    async with agent:
        assert not (tmp_path / "pid").exists(), "starting must not wait for the keyring"
        stored = await agent.cli("secret", "set", "key", stdin=model.key.encode())

        assert (tmp_path / "pid").exists() == ("Blocking" in backend)
        assert str(agent.home.secrets_file) in stored.out
        assert (await agent.get("/status"))["secrets"] == f"the file {agent.home.secrets_file}"
        assert await agent.chat("hi") == "Hello."
