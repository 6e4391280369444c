"""With a real Dovecot."""

import asyncio
import re
from email import message_from_bytes
from email.policy import SMTP

import pytest

from agentd.devices.computer import LocalComputer
from agentd.tools.files import attachments
from tests.support.dovecot import PASSWORD, compose, with_files
from tests.support.model import call, say
from tests.support.owner import act, decide, shared, states
from tests.support.waiting import until

pytestmark = pytest.mark.slow
FILES = ("a.pdf", b"%PDF\0\xff"), ("b [1].PDF", b"B"), ("c.png", b"C")


def held(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.is_symlink()}


@pytest.fixture
async def folder(agent, dovecot, user, tmp_path, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    account = {"address": user, "imap": dovecot.url, "password": "env:MAIL_PASSWORD"}
    await agent.restart(mail={"work": account})
    return await shared(agent, tmp_path / "docs")


@pytest.fixture
def save(agent, model, dovecot, user, folder):
    """Deliver a mail, have the model save from it, approve that, and return the action."""

    async def save(*files, verdict="approve", **arguments):
        def saving(request):
            mail = re.search(r"work:\S+", request.last)[0]
            return call("save_attachment", **{"mail": mail, "folder": str(folder)} | arguments)

        dovecot.deliver(user, with_files(*files))
        model.script(call("search_mail"), saving, say("Done."))
        await agent.chat("Go")
        if await agent.items("/approvals?state=pending"):
            await decide(agent, verdict)
        return (await agent.items("/actions"))[-1]

    return save


@pytest.mark.parametrize(
    ("which", "wanted"),
    [(None, FILES), (3, FILES[2:]), ("*.pdf", FILES[:2]), ("b [1].PDF", FILES[1:2])],
)
async def test_the_chosen_files_are_saved_and_undone(agent, save, folder, which, wanted):
    action = await save(*FILES, attachment=which)
    assert held(folder) == dict(wanted)
    await agent.post(f"/actions/{action['id']}/undo")
    assert held(folder) == {}


async def test_no_file_is_overwritten_or_saved_twice(agent, save, folder):
    (folder / "a.pdf").write_bytes(b"mine")
    files = ("a.pdf", b"1"), ("a.pdf", b"2")
    first = await save(*files)
    assert "is there already" in (await save(*files))["result"]
    await save(("x", b"3"), name="a.pdf")
    saved = {"a (2).pdf": b"1", "a (3).pdf": b"2", "a (4).pdf": b"3"}
    assert held(folder) == {"a.pdf": b"mine"} | saved

    (folder / "a (2).pdf").write_bytes(b"edited")
    assert (await agent.request("POST", f"/actions/{first['id']}/undo")).status == 409
    assert held(folder) == {"a.pdf": b"mine", "a (2).pdf": b"edited", "a (4).pdf": b"3"}


async def test_a_senders_name_stays_one_harmless_name(save, folder, tmp_path):
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / "in").symlink_to(folder / "other")
    names = {
        "../../up.txt": "up.txt",
        "C:\\dir\\win.txt": "win.txt",
        "Bill 3/2027.pdf": "Bill 3_2027.pdf",
        ".envrc": "envrc",
        "..": "attachment",
        None: "attachment.pdf",
        "-rf $(x)": "rf _(x)",
        "a\u202efdp\u200b.exe": "afdp.exe",
        "é" * 300 + ".pdf": "é" * 90 + ".pdf",
        "id_rsa": "id_rsa (2)",
        "sitecustomize.py": "sitecustomize (2).py",
        "out": "out (2)",
        "in": "in (2)",
    }
    await save(*((name, b"x") for name in names))
    assert held(folder) == dict.fromkeys(names.values(), b"x")
    assert not (tmp_path / "outside").exists()


async def test_an_attached_mail_is_saved_as_a_mail_and_the_workspace_is_free(agent, save, tmp_path):
    inner = with_files(FILES[0], subject="Größe")
    await save(("fwd.eml", message_from_bytes(inner, policy=SMTP)), folder="mail")
    assert next(tmp_path.rglob("mail/fwd.eml")).read_bytes() == inner
    assert await agent.items("/approvals") == []


async def test_what_cannot_be_saved_says_why(save, folder, tmp_path, monkeypatch):
    for arguments, message in (
        ({"attachment": 4}, "the mail has 1: a.pdf, 2: b [1].PDF, 3: c.png"),
        ({"attachment": 0}, "no attachment matches"),
        ({"attachment": "*.doc"}, "no attachment matches"),
        ({"name": "../a"}, "one file's name"),
        ({"folder": str(tmp_path)}, "not shared"),
        ({"mail": "nonsense"}, "give a handle"),
        ({"verdict": "deny"}, "denied"),
    ):
        assert message in (await save(*FILES, **arguments))["result"]
    assert "has no attachment" in (await save())["result"]
    monkeypatch.setattr(attachments, "MAX_FILE", 1)
    assert "a.pdf is larger than" in (await save(*FILES[::-1]))["result"]
    assert held(folder) == {}


@pytest.mark.parametrize("written", [0, 1, 2])
async def test_a_loop_saves_each_file_once_across_a_crash(
    agent, dovecot, user, folder, monkeypatch, written
):
    arguments = {"folder": f"{folder}/{{{{ event.title }}}}", "attachment": "*.pdf"}
    do = [{"tool": "save_attachment", "arguments": arguments}]
    when = 'event.data.attachments.exists(a, a.name.endsWith(".pdf"))'
    await act(agent, "/loops", name="in", kind="inbox", when=when, then="record", do=do)
    real, done, reached = LocalComputer.write, [], asyncio.Event()

    async def hang(*arguments):
        if len(done) < written:
            done.append(await real(*arguments))
        if len(done) == written:
            reached.set()
            await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(LocalComputer, "write", hang)
        await agent.stop()
        dovecot.deliver(user, with_files(FILES[2]))
        dovecot.deliver(user, with_files(*FILES, subject="../May"))
        await agent.start()
        await asyncio.wait_for(reached.wait(), 60)
        await agent.stop()
    await agent.start()
    await agent.advance("1m")

    assert await states(agent, "/actions") == ["done"]
    assert held(folder / "_._May") == dict(FILES[:2])
    await agent.post(f"/actions/{(await agent.items('/actions'))[0]['id']}/undo")
    assert held(folder / "_._May") == {}


async def test_the_tenth_unread_mail_is_answered_and_filed_with_no_model(
    agent, model, dovecot, user, folder
):
    for _ in range(7):
        dovecot.deliver(user, compose())
    do = [
        {"tool": "draft_reply", "arguments": {"body": "About {{ event.title }}"}},
        {"tool": "file_mail", "arguments": {"action": "archive"}},
    ]
    await act(
        agent, "/loops", name="in", kind="inbox", when="event.data.unread >= 10", times=1, do=do
    )
    await agent.stop()
    for number in range(8, 12):
        dovecot.deliver(user, compose(f"Number {number}"))
    await agent.start()
    await agent.advance("2m")

    assert "Number 10" in (await until(agent.told))[0]
    with dovecot.client(user) as client:
        for name, words in ("Drafts", "About Number 10"), ("Archive", "Number 10"):
            client.select_folder(name)
            assert client.search(["TEXT", words]) == client.search() == [1]
    assert model.requests == []


async def test_a_mail_read_in_one_turn_can_be_saved_from_in_the_next(
    agent, model, dovecot, user, folder
):
    def on_the_mail(tool, **arguments):
        return lambda request: call(
            tool, mail=re.search(r"work:\S+INBOX", request.text)[0], **arguments
        )

    dovecot.deliver(user, with_files(*FILES))
    model.script(call("search_mail"), on_the_mail("read_mail"), say("Three files."))
    await agent.chat("What came?")
    model.script(on_the_mail("save_attachment", folder=str(folder)), say("Done."))
    await agent.chat("Save them")
    if await agent.items("/approvals?state=pending"):
        await decide(agent, "approve")

    assert held(folder) == dict(FILES)
