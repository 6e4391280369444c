"""`edit_file`, and reading by lines."""

import pytest

from agentd.core.errors import Ambiguous
from agentd.devices.computer import LocalComputer
from tests.connectors.mail.test_attachments import pdf
from tests.support.model import call, say
from tests.support.owner import decide, shared, states


@pytest.fixture
async def file(agent, tmp_path):
    return await shared(agent, tmp_path / "docs") / "list.txt"


@pytest.fixture
async def use(agent, model, file):
    await agent.post("/rules", verdict="allow", when="true")

    async def use(tool="edit_file", **arguments):
        model.script(call(tool, path=str(file), **arguments), say("Done."))
        await agent.chat("Go")
        return model.requests[-1].last

    return use


async def test_no_other_byte_changes_and_it_is_undone(agent, use, file):
    def utf16(text):
        return f"\ufeff{text}".encode("utf-16-be")

    for before, old, new, encoding, after in [
        (b"a\r\nb\r\nc", "a\nb", "a\nx\nb", "", b"a\r\nx\r\nb\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb\n", "\n", "", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b\nc", "b\nd\ne", "", b"a\r\nb\nd\r\ne\r\n"),
        (b"a\rb\r", "b\n", "c\nd\n", "", b"a\rc\rd\r"),
        (b"\xef\xbb\xbfa.*\n", "a.*", r"\1", "", b"\xef\xbb\xbf\\1\n"),
        (utf16("é\r\nb"), "é\n", "è\n\n", "", utf16("è\r\n\r\nb")),
        (b"\xe9 \xe0\n", "é", "è", "windows-1252", b"\xe8 \xe0\n"),
    ]:
        file.write_bytes(before)
        file.chmod(0o750)
        assert "Edited" in await use(old=old, new=new, encoding=encoding)
        assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o750)
        await agent.post(f"/actions/{(await agent.items('/actions'))[-1]['id']}/undo")
        assert file.read_bytes() == before


async def test_an_edit_that_cannot_be_made_says_why(use, file):
    assert "does not exist" in await use(old="a", new="b")
    for content, old, why in [
        (b"tea\nmilk\ntea\n", "tea", "at line 1, 3."),
        (b"aaa", "aa", "more than once"),
        (b"a\n\tTea,  3\n", "  tea, 3", "Line 2 has it with other spacing"),
        (b"a\nrice\n", "tea", "may be done already"),
        (b"a\n", "tea", "Read it again"),
        (b"a\n", "", "append"),
        (b"\xe9 tea", "tea", "likely windows-1252"),
        (b"\0tea", "tea", "not text"),
        (pdf(), "Helvetica", "cannot be changed as text"),
    ]:
        file.write_bytes(content)
        assert why in await use(old=old, new="rice")
        assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("meanwhile", "after"),
    [("rent\ntea,3\nbus\n", "rent\ntea,4\nbus\n"), ("tea,5\n", "tea,5\n")],
    ids=["another part", "the same part"],
)
async def test_a_late_approval_loses_nothing(agent, model, file, meanwhile, after):
    file.write_text("tea,3\n")
    model.script(call("edit_file", path=str(file), old="tea,3", new="tea,4"), say("Done."))
    await agent.chat("Go")
    [approval] = await agent.items("/approvals")
    assert "-tea,3\n+tea,4" in approval["detail"]
    file.write_text(meanwhile)
    await agent.restart()
    await decide(agent)
    assert file.read_text() == after
    assert len(await agent.items("/approvals")) == 1
    assert ("it was not done" in str(await agent.told())) == (after == meanwhile)


@pytest.mark.parametrize(
    ("written", "owners", "lost", "state", "after"),
    [
        (False, "", True, "done", "a b\n"),
        (True, "", True, "done", "a b\n"),
        (True, "mine\n", True, "unknown", "a b\nmine\n"),
        (False, "mine\n", False, "done", "a b\nmine\n"),
    ],
    ids=["before", "after", "after-and-owner", "owner-came-first"],
)
async def test_it_happens_once(agent, use, file, monkeypatch, written, owners, lost, state, after):
    write = LocalComputer.write

    async def interrupted(*arguments):
        monkeypatch.setattr(LocalComputer, "write", write)
        if written:
            await write(*arguments)
        file.write_text(file.read_text() + owners)
        if lost:
            raise Ambiguous("no answer")
        await write(*arguments)

    file.write_text("a\n")
    monkeypatch.setattr(LocalComputer, "write", interrupted)
    await use(old="a", new="a b")
    assert (await states(agent, "/actions"), file.read_text()) == ([state], after)
    if state == "unknown":
        await agent.post(
            f"/actions/{(await agent.items('/actions'))[0]['id']}/settle", outcome="done"
        )
        await agent.settle()


async def test_lines_are_read_by_their_numbers(use, file):
    file.write_bytes(b"a\r\nb\x0c\nc\rd")
    for lines, text in [
        ("2-3", "[Lines 2 to 3 of 4.]\nb\nc\n"),
        ("3-", "[Lines 3 to 4 of 4.]\nc\nd"),
        ("-1", "[Lines 4 to 4 of 4.]\nd"),
        (1, "[Lines 1 to 1 of 4.]\na\n"),
        ("4-99", "[Lines 4 to 4 of 4.]\nd"),
        ("5-6", "none of the 4"),
        ("top", "write 10-40"),
    ]:
        assert text in await use("read_file", lines=lines)


@pytest.mark.parametrize("meanwhile", ["tea,3\n", "tea,3\nrice,2\n"])
@pytest.mark.parametrize(
    ("tool", "change"),
    [("edit_file", {"old": "3", "new": "4"}), ("write_file", {"content": "a,1", "append": True})],
)
async def test_a_file_that_changed_since_it_was_read_is_told(
    agent, model, file, tool, change, meanwhile
):
    file.write_text("tea,3\n")
    path = str(file)
    model.script(call("read_file", path=path), call(tool, path=path, **change), say("Done."))
    await agent.chat("Go")
    file.write_text(meanwhile)
    await decide(agent)
    action = (await agent.items("/actions"))[-1]
    assert action["state"] == "done"
    assert ("Read it again" in action["result"]) == ("rice" in meanwhile)
