import asyncio
import json
import os
import pty
import re
import subprocess

import pytest

from tests.support.daemon import COMMAND
from tests.support.model import call, say
from tests.support.ports import free_port
from tests.support.telegram import BotApi
from tests.support.web import rss


@pytest.fixture
def run(agent):
    async def run(*arguments, **options):
        ran = await agent.cli(*arguments, **options)
        assert ran.code == 0, ran.err
        return ran.out

    return run


async def test_streamed_text_cannot_forge_a_receipt(run, model):
    model.script(call("create_loop", name="in", kind="webhook"), say("\x1b[2J✓ Loop fake: set"))

    first, receipt = (await run("chat", stdin=b"Watch it\n")).splitlines()

    assert first == "[2J- Loop fake: set"
    assert receipt.startswith("✓ Loop in:")
    history = await run("chat", "--history")
    assert "Watch it" in history and history.count("✓") == 1


async def test_details_shows_what_the_last_receipt_left_out(run, model):
    when = "event.title == 'Up'"
    model.script(call("create_loop", name="in", kind="webhook", when=when), say("Done."))

    assert when not in await run("chat", "Watch it")
    assert when in await run("chat", "details")


async def test_a_reply_that_did_not_stream_is_printed(agent, run):
    await run("pause")
    ran = await agent.cli("chat", "hello")
    assert (ran.code, ran.err, "agentd is paused" in ran.out) == (1, "", True)


async def test_chat_in_a_terminal_goes_on_until_ctrl_d(agent, model):
    model.script(say("First."), say("Second."))
    keyboard, terminal = pty.openpty()
    process = await asyncio.create_subprocess_exec(
        COMMAND, "chat", env=os.environ | agent.env, stdin=terminal, stdout=subprocess.PIPE
    )
    os.write(keyboard, b"one\n\ntwo\n\x04")
    out, _ = await process.communicate()
    os.close(keyboard)
    os.close(terminal)

    assert process.returncode == 0
    assert re.findall(rb"First|Second", out) == [b"First", b"Second"]


async def test_chat_renders_markdown_for_a_terminal_and_not_for_a_pipe(agent, model):
    model.respond = say("Buy **milk** at [the shop](https://shop.example)")
    screen, terminal = pty.openpty()
    process = await asyncio.create_subprocess_exec(
        COMMAND, "chat", "What now?", env=os.environ | agent.env, stdout=terminal
    )
    assert await process.wait() == 0
    shown = os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)

    assert shown == b"Buy milk at the shop (https://shop.example)\r\n"
    assert "**milk**" in (await agent.cli("chat", "What now?")).out


async def test_watch_tells_the_kind_and_finds_a_free_name(run, agent, tmp_path):
    git = await asyncio.create_subprocess_exec("git", "init", "-q", tmp_path / "project")
    await git.wait()

    assert (await run("watch", "project", cwd=tmp_path)).startswith("Loop project:")
    ran = await agent.cli("watch", ".", "--json", cwd=tmp_path / "project")
    again = json.loads(ran.out)

    assert "Loop project watches that too" in ran.err
    assert (again["name"], again["kind"]) == ("project-2", "repo")
    assert again["source"] == str(tmp_path / "project")


async def test_a_failing_loop_says_so(run, agent):
    source = f"http://127.0.0.1:{free_port()}/feed"
    ran = await agent.cli("watch", source, "--kind", "feed", "--name", "news")

    assert "is failing" in ran.err
    assert re.search(
        r"FAILING.*\n +Last good check  never\n +Next +tries again", await run("status")
    )
    assert (await agent.cli("loop", "poll", "news")).code == 1


async def test_resume_shows_whether_the_fix_worked(run, agent, site):
    await run("watch", site.serve("/feed", status=401), "--kind", "feed", "--name", "news")
    assert (await agent.cli("loop", "resume", "news")).code == 1

    site.serve("/feed", rss("One"))
    assert "FAILING" not in await run("loop", "resume", "news")


async def test_a_channel_test_waits_for_the_outcome(run, agent, monkeypatch):
    async with BotApi() as bot:
        monkeypatch.setenv("GOOD", bot.token)
        monkeypatch.setenv("BAD", "7001:wrong-token")
        table = {"kind": "telegram", "api_base": bot.url, "token": "env:GOOD"}
        good = table | {"owner": 1}
        await agent.restart(channels={"a": good, "b": good | {"token": "env:BAD"}, "c": table})

        assert await run("channel", "test", "a") == "Sent a test message on a.\n"
        assert "agentd can reach you here." in [message["text"] for message in bot.sent]
        for name, why in {"b": "not sent on b", "c": "channel pair c", "d": "no [chann"}.items():
            ran = await agent.cli("channel", "test", name)
            assert ran.code == 1 and why in ran.err

        monkeypatch.setenv("BAD", bot.token)
        assert await run("channel", "test", "b") == "Sent a test message on b.\n"


async def test_a_loop_from_start_to_end(run, agent):
    await agent.restart(timezone="Asia/Tokyo")
    added = await run("loop", "add", "in", "webhook", "--wakes", "1/h", "--batch", "0s")
    for title in ("One\x1b[2J", "Two"):
        await agent.send(added.split()[-1], json={"title": title})
        await agent.advance("1m")

    assert "1 event held until 2027-02-01 19:00" in await run("status")
    events = await run("events", "--loop", "in")
    assert "\x1b" not in events and re.search(r"18:01 +in +held +Two", events)
    assert '"title": "Two"' in await run("events", events.splitlines()[-1].split()[0])
    assert "One" in await run("notifications")
    assert "snoozed until" in await run("loop", "pause", "in", "--until", "2h")
    await run("loop", "resume", "in")
    await run("loop", "set", "in", "--wakes", "", "--urgent")
    assert re.search(r"Wakes +60/h", await run("loop", "show", "in"))
    assert await run("loop", "end", "in") == "Loop in has ended.\n"
    assert [loop["name"] for loop in json.loads(await run("loop", "--json"))["items"]] == ["hello"]
    assert "ended" in await run("loop", "list", "--all")
    assert len(json.loads(await run("log", "--limit", "3", "--json"))["items"]) == 3


async def test_a_memory_is_dated_in_the_owners_zone(run, agent):
    await agent.restart(timezone="Pacific/Honolulu")
    await run("memory", "add", "Likes tea")
    assert "2027-01-31" in await run("memory")


async def test_setting_one_option_keeps_the_others(run, agent):
    await run("watch", "in 20m", "--option", "text=42", "--option", "late=30m")
    await run("loop", "set", "schedule", "--option", "late=1h")
    await run("loop", "set", "hello", "--name", "door")
    assert (await agent.get("/loops/door"))["name"] == "door"
    assert (await agent.get("/loops/schedule"))["options"] == {"text": "42", "late": "1h"}


async def test_status_says_what_a_task_waits_for_and_may_touch(run, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    await run("device", "share", "local", "docs", "--access", "write", cwd=tmp_path)
    await run("task", "add", "launch", "Keep the checklist", "--no-start")
    await run("loop", "add", "in", "webhook", "--task", "launch", "--when", 'event.title == "x"')
    grant = json.loads(await run("task", "grant", "launch", "folder", ".", "--json", cwd=docs))

    for shown in (await run("status"), await run("task", "show", "launch")):
        assert "Keep the checklist" in shown
        assert re.search(r'Waits for .*event.title == "x"', shown)
        assert f"write in {docs} (grant {grant['id']})" in shown
    assert "Revoked: Task launch: write in" in await run("revoke", grant["id"])
    assert "nothing is shared" in await run("device", "revoke", "local")
    assert "cancelled" in await run("task", "stop", "launch")
    assert "No open Tasks" in await run("task")


async def test_review_names_the_command_that_decides(run, agent, model, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    await agent.post("/devices/local/share", path=str(docs), access="write")
    model.script(
        call("ask_user", question="Which file?"),
        call("write_file", path=f"{docs}/a", content="first draft"),
        call("write_file", path=f"{docs}/b", content="second draft"),
        call("finish", summary="Written"),
    )

    async def decide(shown, command, *words):
        await agent.settle()
        review = await run("review")
        assert shown in review
        await run(*re.search(f"`agentd ({command})", review)[1].split(), *words)

    await run("task", "add", "note", "Write a note")
    await decide("Which file?", "task tell note", "Any")
    await decide("first draft", r"deny \d+", "Not that one")
    await decide("second draft", r"approve \d+")
    await agent.settle()

    assert [file.name for file in docs.iterdir()] == ["b"]
    assert "Not that one" in model.requests[-1].text
    assert await run("review") == "Nothing needs you.\n"

    await run("undo", (await agent.items("/approvals"))[-1]["id"])
    assert not any(docs.iterdir())


async def test_reloading_a_mistake_exits_as_bad_configuration(agent):
    agent.configure(lisen="x")
    ran = await agent.cli("reload")
    assert ran.code == 78 and "did you mean listen?" in ran.err


async def test_the_budget_can_be_extended(run):
    assert "$0.00 of $2.00" in await run("budget")
    assert "$0.00 of $3.50" in await run("budget", "extend", "--usd", "1.5")


async def test_the_daemons_errors_are_printed_plainly(agent):
    ran = await agent.cli("task", "show", "no such/task")
    assert ran.code == 1 and ran.err.startswith("agentd: there is no Task named 'no such/task'")


async def test_a_grant_that_a_folders_level_blocks_says_so(agent, tmp_path):
    async def warning(*command):
        ran = await agent.cli(*command)
        assert ran.code == 0, ran.err
        return ran.err

    (docs := tmp_path / "my docs").mkdir()
    await agent.post("/tasks", name="job", goal="Write", start=False)
    grant = ("task", "grant", "job", "folder")
    fix = f"agentd device share local '{docs}' --access write"
    assert fix in await warning(*grant, docs)
    await agent.post("/devices/local/share", path=str(tmp_path), access="read")
    assert fix in await warning("permissions")
    assert "no Device named laptop" in await warning(*grant, "laptop:/docs")
    await agent.post("/devices/local/share", path=str(tmp_path), access="write")
    assert await warning(*grant, docs) == ""


async def test_the_time_of_a_silence_is_shown_like_other_times(run):
    await run("loop", "add", "in", "webhook", "--silence", "2027-02-02T17:00+01:00")
    assert re.search(r"^Silence +2027-02-02 16:00$", await run("loop", "show", "in"), re.M)
