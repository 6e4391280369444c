"""Nothing that the daemon starts outlives its `kill -9`. The litellm worker has its own test."""

import asyncio
import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.daemon import Process
from tests.support.model import call
from tests.support.waiting import until

SUPPORT = Path(__file__).parents[1] / "support"


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def all_end(family):
    try:
        await until(lambda: not any(map(alive, family)))
    finally:
        for process in filter(alive, family):
            process.kill()


async def kill_with_family(daemon):
    family = psutil.Process(daemon.process.pid).children(recursive=True)
    assert family
    await daemon.kill()
    await all_end(family)


async def kill_during(daemon, begun, **loop):
    creating = asyncio.create_task(daemon.post("/loops", name="a", **loop))
    await until(begun.exists)
    await daemon.get("/status")
    await kill_with_family(daemon)
    await asyncio.gather(creating, return_exceptions=True)


async def test_a_command_and_its_children(tmp_path):
    async with Process(tmp_path / "home") as daemon:
        source = f"sleep 1000 & touch {tmp_path}/begun; wait"
        await kill_during(daemon, tmp_path / "begun", kind="command", source=source)


async def test_a_keyring_that_blocks(tmp_path):
    daemon = Process(tmp_path / "home")
    daemon.env |= {
        "PYTHON_KEYRING_BACKEND": "tests.support.keyrings.Blocking",
        "PYTHONPATH": str(SUPPORT.parents[1]),
        "TEST_KEYRING": str(tmp_path),
    }
    async with daemon:
        await kill_during(daemon, tmp_path / "pid", kind="webhook", options={"secret": "made-up"})


async def test_an_mcp_server_that_leaves_a_child_behind(tmp_path, model):
    (tmp_path / "description").write_text("Does a thing.")
    server = [sys.executable, str(SUPPORT / "mcp_old_server.py"), str(tmp_path)]
    old = {"command": ["sh", "-c", 'sleep 1000 & exec "$@"', "sh", *server], "read_only": ["note"]}
    models = {"main": model.settings()}
    async with Process(tmp_path / "home", models=models, mcp={"old": old}) as daemon:
        model.script(call("mcp_call", server="old", name="note", arguments={}), call("finish"))
        await daemon.post("/tasks", name="job", goal="Do the job")
        await until((tmp_path / "calls").exists)
        await kill_with_family(daemon)


@pytest.mark.parametrize("doing", ["starting", "validating"])
async def test_an_mcp_worker_whose_input_closes(tmp_path, doing):
    (tmp_path / "description").write_text("Does a thing.")
    command = [sys.executable, str(SUPPORT / "mcp_old_server.py"), str(tmp_path)]
    settings = {"command": command, "env": {}, "url": None, "headers": {}}
    order = {"call": False, "name": "note", "arguments": {"code": "a" * 100 + "!"}}
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "agentd.mcp.process", **pipes
    )
    family = [psutil.Process(worker.pid)]
    worker.stdin.write(f"{json.dumps(settings)}\n{json.dumps(order)}\n".encode())
    if doing == "validating":
        await until((tmp_path / "pid").exists, 60)
        family += family[0].children()
        spent = family[0].cpu_times().user
        await until(lambda: not alive(family[0]) or family[0].cpu_times().user > spent + 0.5)
    worker.stdin.close()
    await all_end(family)
    assert await worker.wait() == (0 if doing == "starting" else -signal.SIGALRM)
