import asyncio
import json
import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from agentd.cli import commands, output
from agentd.cli.loops import drafts, watch
from tests.support.daemon import COMMAND, Client, Process
from tests.support.model import hang, say

ROOT = Path(__file__).parents[2]


@pytest.fixture
def down(tmp_path):
    return Client(tmp_path / "home")


async def test_exit_codes(down):
    assert (await down.cli("--version")).out.startswith("agentd 0.")
    assert (await down.cli("approve", "x")).code == 2
    message = f"agentd: the daemon is not running on {down.home.data}; start it with `agentd run`\n"
    assert await down.cli("status") == (1, "", message)
    down.configure(lisen="x")
    ran = await down.cli("run")
    assert ran.code == 78 and "lisen" in ran.err


@pytest.mark.parametrize(
    ("line", "usage", "advice"),
    [
        ("stauts", "agentd [-h]", "did you mean status?"),
        ("loop lst", "agentd loop [-h]", "did you mean list?"),
        ("device allow . --access Write", "agentd device allow", "did you mean write?"),
        ("loop xyz", "agentd loop [-h]", "choose from"),
        ("loop list --al", "agentd loop list", "unrecognized arguments: --al\n"),
        ("memory add I like tea", "agentd memory add", "like tea; put text with spaces in quotes"),
    ],
)
def test_a_mistyped_line_gets_its_own_usage_and_advice(line, usage, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        commands.parser(line.split()[:1]).parse_args(line.split())
    said = capsys.readouterr().err
    assert said.startswith(f"usage: {usage}") and advice in said


async def test_help_is_a_command_too(down):
    ran = await down.cli("help", "loop", "add")
    assert ran.code == 0 and ran.out.startswith("usage: agentd loop add")


@pytest.mark.parametrize("line", ["loop --all", "task --all", "feedback --loop=news"])
def test_a_flag_counts_on_either_side_of_list(line):
    name, flag = line.split()
    parse = commands.parser([name]).parse_args
    assert parse([name, flag, "list"]) == parse([name, "list", flag]) == parse([name, flag])
    assert parse([name]) == parse([name, "list"]) != parse([name, flag])


async def test_a_wrong_path_is_named(down):
    ran = await down.cli("device", "join", "http://127.0.0.1:1", "CODE", "--ca-file", "ca.pem")
    assert ran == (1, "", "agentd: cannot use ca.pem: No such file or directory\n")
    ran = await down.cli("restore", "~no-such-user/a.zip")
    assert ran.err.startswith("agentd: there is no file ~no-such-user/a.zip")


async def test_a_kill_while_the_daemon_is_down_holds_once_it_starts(tmp_path):
    agent = Process(tmp_path / "home")
    assert "will be killed" in (await agent.cli("kill")).out
    async with agent:
        assert (await agent.cli("status")).out.startswith("agentd is killed")
        assert json.loads((await agent.cli("resume", "--json")).out) == {"mode": "running"}
        second = await agent.cli("run")
        assert second.code == 1 and "already running" in second.err


async def test_a_secret_comes_from_stdin_and_never_from_an_argument(down):
    refused = await down.cli("secret", "set", "mail", "hunter2")
    assert refused.code == 2 and "hunter2" not in refused.err

    await down.cli("secret", "set", "mail", stdin=b"\xef\xbb\xbfhunter2\r\n")
    assert json.loads(down.home.secrets_file.read_text()) == {"mail": {"value": "hunter2"}}
    listed = (await down.cli("secret")).out
    assert "mail" in listed and "hunter2" not in listed
    assert (await down.cli("secret", "remove", "mail")).code == 0
    assert (await down.cli("secret", "remove", "mail")).code == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
async def test_piped_text_may_be_utf_16(agent, model, encoding):
    await agent.cli("secret", "set", "mail", stdin="pâss\r\n".encode(encoding))
    assert json.loads(agent.home.secrets_file.read_text()) == {"mail": {"value": "pâss"}}
    model.script(say("Hi"))
    await agent.cli("chat", stdin="Café".encode(encoding))
    assert (await agent.items("/messages"))[0]["text"] == "Café"


async def test_a_secret_that_would_be_garbled_or_cut_is_refused(down):
    for value in "pâss".encode("cp1252"), b"x" * 2**16 + b"\nmore":
        assert "up to 64 KiB" in (await down.cli("secret", "set", "mail", stdin=value)).err
    assert not down.home.secrets_file.exists()


async def test_status_imports_nothing_of_the_daemon(agent):
    agent.env["PYTHONVERBOSE"] = "1"
    ran = await agent.cli("status")
    imported = set(re.findall(r"^import '([\w.]+)'", ran.err, re.MULTILINE))

    assert ran.code == 0 and "agentd.cli.status" in imported
    assert not imported & {"aiohttp", "pydantic", "asyncio", "sqlite3", "agentd.daemon"}


async def test_a_closed_pipe_prints_no_traceback(agent):
    reader, writer = os.pipe()
    os.close(reader)
    process = await asyncio.create_subprocess_exec(
        COMMAND, "log", env=os.environ | agent.env, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (await process.communicate())[1] == b""


async def test_a_reply_streams_and_ctrl_c_prints_no_traceback(agent, model):
    model.script([say("Thinking"), hang()])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        COMMAND, "chat", "hi", env=os.environ | agent.env, **pipes
    )
    assert await process.stdout.readexactly(3) == b"Thi"
    process.send_signal(signal.SIGINT)
    assert (await process.communicate())[1].strip() == b""


def test_the_ctrl_c_test_also_passes_in_a_background_job():
    test = f"{__file__}::{test_a_reply_streams_and_ctrl_c_prints_no_traceback.__name__}"
    job = ["sh", "-c", '"$@" & wait $!', "sh", sys.executable, "-m", "pytest", "--timeout=60", test]
    ran = subprocess.run(job, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_every_command_in_the_docs_parses():
    pages = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    scripts = "".join(re.findall(r"```sh\n(.*?)```", pages, re.DOTALL))
    lines = re.findall(r"^agentd (.+)", scripts.replace("\\\n", ""), re.MULTILINE)
    assert lines
    parser = commands.parser()
    for line in lines:
        words = takewhile(
            lambda word: word not in "<>|" or not word, shlex.split(line, comments=True)
        )
        assert parser.parse_args(list(words)).handler


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("n=3", 3),
        ("on=false", False),
        ('tags=["a"]', ["a"]),
        ("late=30m", "30m"),
        ("x=NaN", "NaN"),
        ("x=null", "null"),
        ("x=a=b", "a=b"),
        ("secret=1234", "1234"),
        ("text=true", "true"),
    ],
)
def test_option_values(typed, value):
    assert drafts.option(typed)[1] == value


@pytest.mark.parametrize(
    ("source", "kind", "name"),
    [
        ("https://me:pw@www.example.org:8443/feed.xml?key=1", "feed", "example-org"),
        ("git@example.org:team/Project.git", "repo", "project"),
        ("/code/project/.git", "repo", "project"),
        ("/code/日本", "repo", "repo"),
        ("work", "inbox", "work"),
    ],
)
def test_a_name_is_made_from_the_source(source, kind, name):
    assert watch.name_for(source, kind) == name


def test_a_table_fits_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "26")
    assert output.table(("A", "B"), [("日本", "x" * 50), ("a\nb", "c")]) == [
        "A     B",
        f"日本  {'x' * 19}…",
        "a b   c",
    ]


def test_the_service_units_start_the_daemon():
    unit = (ROOT / "systemd/agentd.service").read_text()
    assert "agentd run\n" in unit and "\nRestartPreventExitStatus=78\n" in unit
    plist = plistlib.loads((ROOT / "systemd/agentd.plist").read_bytes())
    assert 'agentd" run' in plist["ProgramArguments"][-1]


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_a_script_can_tell_that_a_chat_turn_failed(agent, model, flags):
    model.respond = say("Hello")
    assert (await agent.cli("chat", *flags, "Hi")).code == 0
    await agent.post("/pause")
    ran = await agent.cli("chat", *flags, "Hi")
    assert (ran.code, "agentd is paused" in ran.out) == (1, True)
