"""`agentd pause`, `resume` and `kill`, which also work while the daemon is down."""

import time
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Literal

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.errors import Failure
from agentd.config.home import Home, HomeInUse

Mode = Literal["running", "paused", "killed"]
MEANINGS = {
    "running": "agentd is running.",
    "paused": "agentd is paused: it starts nothing until `agentd resume`.",
    "killed": "agentd is killed: it does nothing until `agentd resume`.",
}


def define_pause(parser: ArgumentParser) -> None:
    handle(parser, partial(_switch, "/pause", "paused"))


def define_resume(parser: ArgumentParser) -> None:
    handle(parser, partial(_switch, "/resume", "running"))


def define_kill(parser: ArgumentParser) -> None:
    handle(parser, partial(_switch, "/kill", "killed"))


def _switch(path: str, mode: Mode, args: Namespace) -> None:
    home, deadline = Home.find(), time.monotonic() + client.QUICK
    stored = None
    while not home.running_url() and not (stored := _store(home, mode)):
        if time.monotonic() > deadline:
            raise Failure(f"a process holds {home.lock_file} but does not listen; stop it")
        time.sleep(0.05)
    if stored:
        down = f"The daemon is not running on {home.data}. When it starts, it will be {stored}."
        output.show(args, {"mode": stored}, lambda _: [down])
    else:
        answer = client.post(path)
        output.show(args, answer, lambda _: [MEANINGS[answer["mode"]]])
        if warning := answer.get("warning"):
            output.warn(warning)


def _store(home: Home, mode: Mode) -> Mode | None:
    """None if the database is taken, as by a daemon that is just starting."""
    from agentd import daemon

    try:
        return daemon.switch(home, mode)
    except HomeInUse:
        return None
