"""`write_file` with `append`."""

import asyncio
import os

import pytest

from agentd.devices.computer import LocalComputer
from tests.support.model import call, say
from tests.support.owner import act, decide, shared, states


@pytest.fixture
async def log(agent, tmp_path):
    return await shared(agent, tmp_path / "docs") / "log.txt"


@pytest.fixture
async def append(agent, model, log):
    """From chat, under a rule that allows it. Returns the action."""
    await agent.post("/rules", verdict="allow", when='tool == "write_file"')

    async def append(content, **more):
        arguments = {"path": str(log), "content": content, "append": True} | more
        model.script(call("write_file", **arguments), say("Done."))
        await agent.chat("Go")
        return (await agent.items("/actions"))[-1]

    return append


async def undo(agent, action):
    return await agent.request("POST", f"/actions/{action['id']}/undo")


def utf16(text, order="le"):
    return f"\ufeff{text}".encode(f"utf-16-{order}")


@pytest.mark.parametrize(
    ("before", "content", "encoding", "after"),
    [
        (None, "é", "", "é\n".encode()),
        (b"", "a\n", "", b"a\n"),
        (b"x", "a", "", b"x\na\n"),
        (b"x\r\ny", "a\nb", "", b"x\r\ny\r\na\r\nb\r\n"),
        (b"x\r\ny\n", "a\r\n", "", b"x\r\ny\na\n"),
        (b"x\r", "a", "", b"x\ra\r"),
        (b"\xef\xbb\xbf", "a", "", b"\xef\xbb\xbfa\n"),
        (utf16("x\r\ny"), "é", "", utf16("x\r\ny\r\né\r\n")),
        (utf16("x\n", "be"), "é", "", utf16("x\né\n", "be")),
        (b"\xe9\n", "è", "windows-1252", b"\xe9\n\xe8\n"),
        (b"\xe9\n", "a", "", b"\xe9\na\n"),
        ("€".encode() * 30_000, "é", "", ("€" * 30_000 + "\né\n").encode()),
    ],
    ids=range(12),
)
async def test_a_line_fits_its_file_and_is_undone(
    agent, append, log, before, content, encoding, after
):
    if before is not None:
        log.write_bytes(before)
    action = await append(content, encoding=encoding)
    assert log.read_bytes() == after
    await undo(agent, action)
    assert (log.read_bytes() if log.exists() else None) == before


async def test_the_approval_says_that_the_file_is_new(agent, model, log):
    model.script(call("write_file", path=str(log), content="a", append=True))
    await agent.chat("Note it")
    assert f"Create {log}\nThere is no such file yet." in (await agent.told())[-1]


async def test_what_would_do_damage_is_refused(append, log, tmp_path):
    log.write_bytes(b"\xe9\n")
    assert "give its `encoding` (most likely windows-1252" in (await append("é"))["result"]
    assert "has no '😀'" in (await append("😀", encoding="windows-1252"))["result"]
    assert "is a folder" in (await append("a", path=str(log.parent)))["result"]
    assert "not shared" in (await append("a", path=str(tmp_path / "other")))["result"]
    os.link(log, tmp_path / "other")
    assert "hard link" in (await append("a"))["result"]
    assert log.read_bytes() == b"\xe9\n"


async def test_a_large_log_takes_lines_and_is_never_copied(agent, append, log):
    log.write_bytes(old := b"0123456789\n" * 2_000_000)
    first, second = await append("a"), await append("b")
    assert log.read_bytes() == old + b"a\nb\n"
    assert not (agent.home.data / "undo").exists()
    assert "undo the later ones first" in str((await undo(agent, first)).json)
    await undo(agent, second)
    await undo(agent, first)
    assert log.read_bytes() == old


async def test_undo_leaves_the_other_lines(agent, append, log):
    log.write_text("a")
    first, second, third = [await append(line) for line in "abc"]
    with log.open("a") as file:
        file.write("my b\n")
    await undo(agent, first)
    assert log.read_text() == "a\nb\nc\nmy b\n"
    await undo(agent, second)
    assert log.read_text() == "a\nc\nmy b\n"
    assert (await undo(agent, second)).status == 409
    log.write_text("c\nc\n")
    assert (await undo(agent, third)).status == 409
    assert log.read_text() == "c\nc\n"


async def test_an_approval_holds_while_the_owner_writes_on(agent, model, log):
    log.write_text("a\n")
    model.script(call("write_file", path=str(log), content="c", append=True), say("Done."))
    await agent.chat("Go")
    assert log.read_text() == "a\n"
    log.write_text("a\nb")
    await decide(agent)
    assert log.read_text() == "a\nb\nc\n"


@pytest.fixture
async def send(hook, log):
    arguments = {"path": str(log), "content": "{{ event.title }}", "append": True}
    return await hook(then="record", do=[{"tool": "write_file", "arguments": arguments}])


@pytest.mark.parametrize(
    ("written", "meanwhile", "state", "after"),
    [
        (False, "a\n", "done", "a\na\n"),
        (True, "a\na\n", "done", "a\na\n"),
        (False, "a\nmy a\n", "done", "a\nmy a\na\n"),
        (True, "a\na\nmine\n", "done", "a\na\nmine\n"),
        (True, "", "unknown", ""),
        (False, "a\na", "unknown", "a\na"),
    ],
    ids=["before", "after", "before-and-owner", "after-and-owner", "rotated", "half"],
)
async def test_once_across_a_crash(agent, send, log, monkeypatch, written, meanwhile, state, after):
    log.write_text("a\n")
    real, reached = LocalComputer.append, asyncio.Event()

    async def hang(*arguments):
        if written:
            await real(*arguments)
        reached.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(LocalComputer, "append", hang)
        await send("a")
        await asyncio.wait_for(reached.wait(), 60)
        await agent.stop()
    log.write_text(meanwhile)
    await agent.start()
    await agent.advance("1m")
    assert (await states(agent, "/actions"), log.read_text()) == ([state], after)


async def test_loops_that_share_a_file_lose_no_line(agent, log):
    log.write_text("start")
    do = [{"tool": "write_file", "arguments": {"path": str(log), "content": "a", "append": True}}]
    loops = [
        await agent.post("/loops", name=n, kind="webhook", then="record", do=do) for n in "abc"
    ]
    await agent.post("/pause")
    for loop in loops * 2:
        await agent.send(loop["url"], json={"title": "x"})
    await act(agent, "/resume")
    await agent.advance("1m")
    assert log.read_text() == "start\n" + "a\n" * 6
