"""The daemon behind real nginx, both configured from the manual's own text."""

import asyncio
import json
import os
import re
import shutil
import ssl
import tomllib
from pathlib import Path

import aiohttp
import pytest
import trustme
from yarl import URL

from tests.support.daemon import COMMAND, Client
from tests.support.model import call, hang, say
from tests.support.ports import free_port
from tests.support.waiting import until

MANUAL = Path(__file__).parents[2] / "docs" / "exposure.md"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"


@pytest.fixture
async def outside(agent, tmp_path):
    """A client that goes through nginx."""
    port = free_port()
    ours = {
        "127.0.0.1:7410": agent.settings["listen"],
        "127.0.0.1:7411": f"127.0.0.1:{free_port()}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "https://agent.example.org": f"https://127.0.0.1:{port}",
        "/etc/ssl/agentd": str(tmp_path),
    }
    text = re.sub("|".join(map(re.escape, ours)), lambda m: ours[m[0]], MANUAL.read_text())
    settings, site = (
        re.search(f"```{kind}\n(.*?)```", text, re.S)[1] for kind in ("toml", "nginx")
    )
    await agent.restart(**tomllib.loads(settings))

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "privkey.pem")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {tmp_path / kind};" for kind in kinds)
    (config := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; error_log stderr;"
        f"events {{}} http {{ {folders}\n{site} }}"
    )
    nginx = await asyncio.create_subprocess_exec(NGINX, "-e", "stderr", "-c", config)
    try:
        await until(lambda: (tmp_path / "pid").exists() or nginx.returncode is not None)
        assert nginx.returncode is None
        async with aiohttp.ClientSession(
            agent.settings["public_url"],
            connector=aiohttp.TCPConnector(
                ssl=ssl.create_default_context(cafile=tmp_path / "ca.pem")
            ),
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            timeout=aiohttp.ClientTimeout(30),
        ) as http:
            yield http
    finally:
        if nginx.returncode is None:
            nginx.kill()
        await nginx.wait()


def bearer(agent):
    return {"Authorization": f"Bearer {agent.home.token()}"}


async def test_the_webhook_port_serves_nothing_else(agent):
    await agent.restart(hooks_listen="127.0.0.1:0")
    url = URL((await agent.get("/loops/hello"))["url"])
    assert url.port != URL(agent.url).port
    assert (await agent.send(url, json={"title": "Built"})).status == 202
    for path in ("/", "/console", "/healthz", "/metrics", "/link", "/api/v1/status"):
        assert (await agent.send(url.with_path(path), "GET", headers=bearer(agent))).status == 404


async def test_a_public_webhook_url_works_until_it_is_rotated(agent, outside):
    old = URL((await agent.get("/loops/hello"))["url"])
    assert str(old.origin()) == agent.settings["hooks_url"]
    assert (await outside.post(old.path, data="x" * 500_000)).status == 202
    new = URL((await agent.post("/loops/hello/rotate"))["url"])
    assert (await outside.post(old.path, data="Two")).status == 404
    assert (await outside.post(new.path, data="Two")).status == 202
    assert (await outside.get("/api/v1/status")).status == 401


async def test_chat_arrives_while_the_model_still_writes(agent, model, outside):
    model.script([say("Once upon a time"), hang()])
    asked = outside.post("/api/v1/chat/stream", json={"text": "A story"}, headers=bearer(agent))
    async with asked as answer:
        assert json.loads(await answer.content.readline())["text"].startswith("Once")


async def test_the_console_signs_in_and_hears_of_changes(agent, outside):
    link = URL((await agent.post("/console/links"))["url"])
    origin = {"Origin": agent.settings["public_url"]}
    page = await outside.post(link.path, data=dict(link.query), headers=origin)
    assert (page.status, page.url.path) == (200, "/console")
    async with outside.get("/console/changes") as changes:
        assert await changes.content.readuntil(b"\n\n") == b"data: changed\n\n"
        await agent.post("/pause")
        assert await changes.content.readuntil(b"\n\n") == b"data: changed\n\n"


async def test_a_device_joins_and_is_read_from(agent, model, outside, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (file := folder / "plan.txt").write_text("Sail at dawn")
    laptop, code = (
        Client(tmp_path / "laptop"),
        (await agent.post("/devices", name="laptop"))["code"],
    )
    join = ("join", agent.settings["public_url"], code, "--ca-file", tmp_path / "ca.pem")
    for words in (join, ("allow", folder)):
        ran = await laptop.cli("device", *words)
        assert ran.code == 0, ran.err
    await agent.post("/devices/laptop/share", path=str(folder), access="read")
    env = os.environ | laptop.env
    device = await asyncio.create_subprocess_exec(COMMAND, "device", "run", env=env)
    try:
        await until(lambda: agent.runtime.links.online("laptop"), 60)
        model.script(call("read_file", path=str(file), device="laptop"), say("Read it."))
        await agent.chat("Read my plan")
        assert "Sail at dawn" in model.requests[-1].results[0]
    finally:
        device.terminate()
        await device.wait()
