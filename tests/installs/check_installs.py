"""Installs agentd outside the checkout and uses it there. Needs the package index."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.support import daemon
from tests.support.model import call, say
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
pytestmark = pytest.mark.timeout(1200)


def run(*command, **env):
    subprocess.run(command, check=True, env=os.environ | {"UV_NATIVE_TLS": "1"} | env)


@pytest.fixture(params=["pip from a wheel", "uv from git", "pipx from git"])
def installed(request, tmp_path, monkeypatch):
    source, bin = f"git+{ROOT.as_uri()}", tmp_path / "bin"
    if request.param.startswith("pip "):
        run(BIN / "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
        run(sys.executable, "-m", "venv", tmp_path)
        run(bin / "pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))
    elif request.param.startswith("uv"):
        folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(bin)}
        run(BIN / "uv", "tool", "install", "--quiet", "--python", sys.executable, source, **folders)
    else:
        folders = {"PIPX_HOME": str(tmp_path / "pipx"), "PIPX_BIN_DIR": str(bin)}
        run(BIN / "pipx", "install", "--quiet", source, PIPX_MAN_DIR=str(tmp_path), **folders)
    monkeypatch.setattr(daemon, "COMMAND", str(bin / "agentd"))
    monkeypatch.chdir(tmp_path)


async def test_the_main_job_runs_there(installed, tmp_path, model):
    model.script(
        call("create_task", name="job", goal="Answer the ping", start=False),
        call("create_loop", name="in", kind="webhook", task="job", when='event.title == "Ping"'),
        say("Watching."),
        call("finish", summary="Answered"),
    )
    async with daemon.Process(tmp_path / "home", models={"main": model.settings()}) as agent:
        url = re.search(r"URL: (\S+)", (await agent.cli("chat", "Watch for a ping")).out)[1]
        await agent.send(url, json={"title": "Ping"})
        await agent.kill()
        await agent.start()
        await until(lambda: "Task job is done" in agent.output)

        link = re.search(r"http\S+", (await agent.cli("console")).out)[0]
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            page = await (await http.get(link)).text()
            sheet = re.search(r'href="([^"]+\.css[^"]*)"', page)[1]
            assert (await http.get(agent.url + sheet)).content_type == "text/css"

        assert "morning" in (await agent.cli("apply")).out
        assert "ExecStart=" in (await agent.cli("service", "install", "--print")).out
        assert "_shtab_agentd" in (await agent.cli("completion", "bash")).out

        program = "def check(checkpoint):\n    return [], 1"
        loop = await agent.post("/loops", name="own", kind="script", source=program)
        command = re.search(r"`(.*)`", loop["error"])[1]
        env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "UV_NATIVE_TLS": "1"}
        shell = await asyncio.create_subprocess_shell(
            command, env=env | {"PIPX_HOME": str(tmp_path / "pipx")}
        )
        assert await shell.wait() == 0
        assert (await agent.post("/loops/own/poll"))["state"] == "active"
