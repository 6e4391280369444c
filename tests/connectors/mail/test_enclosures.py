"""Drafts, forwards and attachments, through the daemon, with a real Dovecot and SMTP server."""

import asyncio
import re
from email import message_from_bytes
from email.policy import SMTP, default

import pytest

from connectors.mail import enclosing, imap
from connectors.mail.filing import save_draft
from tests.support.dovecot import PASSWORD, compose, with_files
from tests.support.model import call, say
from tests.support.owner import WAIT, act, decide, fire, shared, standing, start, states
from tests.support.waiting import until

pytestmark = pytest.mark.slow
ME, BOB = "me@example.org", "bob@example.org"
PDF = b"%PDF\0\xff\r\n.\n"
NOTE = {"to": [BOB], "subject": "Hi", "body": "See the file."}


@pytest.fixture
async def docs(agent, smtp, tmp_path):
    folder = await shared(agent, tmp_path / "docs", "read")
    (folder / "a.pdf").write_bytes(PDF)
    return folder


def files(raw):
    parts = message_from_bytes(raw, policy=default).walk()
    return {p.get_filename(): p.get_payload(decode=True) for p in parts if p.get_filename()}


def on_mail(tool, **arguments):
    """HANDLE stands for the last mail that the model has heard of."""

    def step(request):
        handle = re.findall(r"work:\d+:\w+:INBOX", request.text)[-1]

        def filled(value):
            return [*map(filled, value)] if type(value) is list else value.replace("HANDLE", handle)

        return call(tool, **{name: filled(value) for name, value in arguments.items()})

    return step


async def asked(agent):
    [approval] = await agent.items("/approvals?state=pending")
    return approval


async def last(agent):
    return (await agent.items("/actions"))[-1]


async def test_files_arrive_whole_under_their_names(agent, model, smtp, docs, dovecot, user, held):
    own = {"Größe 台北 " * 9 + ".csv": "ä;b\n".encode(), 'a "b"; c.eml': b"To: x\n", "empty": b""}
    for name, content in own.items():
        (docs / name).write_bytes(content)
    dovecot.deliver(user, with_files(("x.pdf", b"X"), ("y.pdf", PDF)))
    attach = [*(str(docs / name) for name in own), "made.txt", "HANDLE#2"]
    model.script(
        [call("write_file", path="made.txt", content="Made"), call("search_mail")],
        on_mail("send_email", attach=attach, **NOTE),
        say("Sent."),
    )
    await agent.chat("Go")
    detail = (await asked(agent))["detail"]
    assert f"Attached: empty (0 bytes), from {docs}\n" in detail
    assert "Attached: y.pdf (10 bytes), from the mail from ann@example.org: Files" in detail

    await decide(agent)

    [sent] = smtp.received
    assert files(sent.raw) == own | {"made.txt": b"Made", "y.pdf": PDF}
    assert sent.raw.isascii()
    assert held("Sent") == [sent.raw]


async def test_a_yes_is_void_if_a_file_changes(agent, model, smtp, docs):
    model.script(call("send_email", attach=[f"{docs}/a.pdf"], **NOTE), say("Sent."))
    await agent.chat("Go")
    (docs / "a.pdf").write_bytes(PDF[::-1])
    await decide(agent)
    assert (await states(agent, "/approvals"), smtp.received) == (["void", "pending"], [])
    await decide(agent)
    assert files(smtp.received[0].raw) == {"a.pdf": PDF[::-1]}


async def test_what_cannot_be_attached_is_said_before_anyone_is_asked(
    agent, model, smtp, docs, tmp_path, monkeypatch
):
    monkeypatch.setattr(enclosing, "MOST_BYTES", 100)
    (tmp_path / "private").write_text("mine")
    (docs / "link").symlink_to(tmp_path / "private")
    (docs / "big").write_bytes(bytes(101))
    (docs / "login.txt").write_text(f"It is {PASSWORD}")
    (docs / ".env").write_text("A=1")
    errors = {"../private": "shared", "link": "shared", ".env": ".env", "gone": "does not exist"}
    errors |= {"": "is a folder", "big": "several mails", "login.txt": "secrets"}
    calls = [call("send_email", attach=[f"{docs}/{name}"], **NOTE) for name in errors]
    model.script(call("search_mail"), calls, say("No."))
    await agent.chat("Go")
    for action, error in zip((await agent.items("/actions"))[1:], errors.values(), strict=True):
        assert re.match(f"Error: .*{error}", action["result"])
    assert (await agent.items("/approvals"), smtp.received) == ([], [])


async def test_a_mail_past_the_servers_limit_is_not_begun(agent, model, smtp, docs):
    smtp._controller.SMTP_kwargs["data_size_limit"] = 200_000
    (docs / "big").write_bytes(bytes(200_000))
    model.script(call("send_email", attach=[f"{docs}/big"], **NOTE), say("No."))
    await agent.chat("Go")
    await decide(agent)
    assert "up to 0.2 MB, and this one comes to 0.3 MB" in (await last(agent))["result"]


async def test_a_forward_keeps_text_layout_pictures_and_files(agent, model, smtp, dovecot, user):
    mail = message_from_bytes(compose("Größe", "Pay 12 €", message_id="<1@x>"), policy=SMTP)
    mail.add_alternative('<b>Pay 12 €</b><img src="cid:logo@x">', subtype="html")
    mail.get_payload(1).add_related(b"PNG", "image", "png", cid="<logo@x>")
    mail.add_attachment(PDF, "application", "pdf", filename="Rechnung März.pdf")
    dovecot.deliver(user, mail.as_bytes())
    forward = on_mail("send_email", to=[BOB], body="<FYI>", forward="HANDLE")
    model.script(call("search_mail"), forward, say("Sent."))
    await agent.chat("Go")
    assert 'Forwards: "Größe" from ann@example.org\nAttached: ' in (await asked(agent))["detail"]

    await decide(agent)

    sent = smtp.received[0].message
    assert (sent["Subject"], sent["References"]) == ("Fwd: Größe", "<1@x>")
    text, page = (sent.get_body([kind]).get_content() for kind in ("plain", "html"))
    assert re.match(r"(?s)<FYI>\s+-+ Forwarded.*From: ann@example.org.*Pay 12 €", text)
    assert re.match(r"(?s)<p>&lt;FYI&gt;.*<b>Pay 12 €</b>", page)
    assert files(smtp.received[0].raw) == {"attachment.png": b"PNG", "Rechnung März.pdf": PDF}
    assert [*sent.get_body(["related"]).iter_parts()][1]["Content-ID"] == "<logo@x>"


@pytest.mark.parametrize(
    ("arguments", "goes"),
    [
        ({"forward": "HANDLE"}, True),
        ({"attach": ["HANDLE#*.pdf"]}, True),
        ({"attach": ["DOCS/a.pdf"], "to": [ME]}, True),
        ({"attach": ["DOCS/a.pdf"], "forward": "HANDLE"}, False),
        ({"forward": "HANDLE", "search": True}, False),
        ({"attach": ["HANDLE"], "search": True}, False),
    ],
)
async def test_a_grant_covers_only_the_mail_that_woke_the_task(
    agent, model, smtp, docs, dovecot, user, arguments, goes
):
    arguments = NOTE | arguments
    arguments["attach"] = [path.replace("DOCS", str(docs)) for path in arguments.get("attach", [])]
    dovecot.deliver(user, with_files(("private.pdf", b"P"), subject="Private"))
    await start(agent, start=False)
    await agent.post("/grants", task="job", kind="recipient", name="@example.org")
    await act(agent, "/loops", name="in", kind="inbox", task="job", batch="0s")
    search = [call("search_mail", words="Private")] * arguments.pop("search", False)
    model.script(*search, on_mail("send_email", **arguments), WAIT)

    dovecot.deliver(user, with_files(("a.pdf", PDF)))
    await agent.advance("1m")
    await until(lambda: model.requests)
    await agent.settle()

    assert [files(sent.raw) for sent in smtp.received] == [{"a.pdf": PDF}] * goes
    assert all(sent.message["Auto-Submitted"] == "auto-generated" for sent in smtp.received)
    assert await states(agent, "/approvals") == ["pending"] * (not goes)


async def test_a_task_cannot_hand_itself_mail_with_a_loop(agent, model, smtp, dovecot, user):
    dovecot.deliver(user, with_files(("private.pdf", b"P")))
    await standing(agent)
    await agent.post("/grants", task="job", kind="recipient", name=BOB)
    loop = call("create_loop", name="all", kind="inbox", task="job", options={"backlog": True})
    model.script(loop, WAIT, on_mail("send_email", to=[BOB], forward="HANDLE"), WAIT)
    await fire(agent)
    await agent.advance("1m")
    await until(lambda: agent.items("/approvals"))
    assert ((await asked(agent))["summary"][:7], smtp.received) == ("Forward", [])


async def test_a_bounded_child_attaches_nothing_from_elsewhere(agent, model, smtp, docs):
    (docs / "open").mkdir()
    child = call("create_task", name="kid", goal="Mail it", folders=[f"{docs}/open"])
    send = call("send_email", attach=[f"{docs}/a.pdf"], **NOTE)
    model.script([child, WAIT], send, call("ask_user", question="Where is it?"))
    await start(agent)
    [tried] = [action for action in await agent.items("/actions") if action["tool"] == "send_email"]
    assert (tried["state"], await agent.items("/approvals")) == ("denied", [])


async def test_a_loop_forwards_with_no_model_but_not_a_bounce(agent, model, smtp, dovecot, user):
    do = [{"tool": "send_email", "arguments": {"to": [BOB], "forward": True}}]
    await act(agent, "/loops", name="in", kind="inbox", do=do)
    await agent.stop()
    dovecot.deliver(user, with_files(("a.pdf", PDF), subject="Invoice"))
    dovecot.deliver(user, compose("Undelivered: Fwd: Invoice", auto_submitted="auto-replied"))
    await agent.start()
    await until(lambda: agent.items("/approvals"))
    [sent] = smtp.received
    assert (sent.message["Subject"], files(sent.raw)) == ("Fwd: Invoice", {"a.pdf": PDF})
    assert sent.message["Auto-Submitted"] == "auto-generated"
    assert f"Started by agentd itself: forward the mail to {BOB}." in "".join(await agent.told())
    assert not model.requests


async def test_a_loop_attaches_from_a_fixed_folder(agent, smtp, docs):
    def loop(**arguments):
        do = [{"tool": "send_email", "arguments": NOTE | arguments}]
        return {"name": "out", "kind": "webhook", "then": "record", "do": do}

    for wrong in {"attach": ["{{ event.title }}"]}, {"attach": [f"{docs}/../x"]}, {"forward": True}:
        with pytest.raises(AssertionError, match=r"do\.0"):
            await agent.post("/loops", **loop(**wrong))
    made = await act(agent, "/loops", **loop(attach=[f"{docs}/{{{{ event.title }}}}"]))
    await agent.send(made["url"], json={"title": "a.pdf"})
    await agent.settle()
    assert files(smtp.received[0].raw) == {"a.pdf": PDF}


async def test_a_draft_needs_no_recipient_and_is_undone_unless_edited(
    agent, model, docs, dovecot, user, held
):
    draft = call("draft_mail", subject="News", body="Signed", attach=[f"{docs}/a.pdf"])
    await standing(agent)
    await agent.post("/grants", task="job", kind="mailbox", name="work")
    model.script([draft, draft, call("finish", summary="Drafted")])
    await fire(agent)
    first, second = held("Drafts")
    assert files(first) == {"a.pdf": PDF}
    assert not re.search(rb"(?m)^(To|Auto-Submitted):", first)
    with dovecot.client(user) as phone:
        phone.select_folder("Drafts")
        phone.delete_messages([2])
        phone.expunge()
        phone.append("Drafts", edited := second.replace(b"Signed", b"Sealed"))

    once, twice = [await agent.post("/tasks/job/rollback") for _ in range(2)]

    assert (once["undone"], twice["undone"]) == (["Removed the draft from work/Drafts"], [])
    assert ["left as it is" in line for line in twice["left"]] == [True]
    assert held("Drafts") == [edited]


@pytest.mark.parametrize("saved", [False, True])
async def test_a_drafted_forward_is_saved_once_across_a_crash(
    agent, model, smtp, dovecot, user, held, monkeypatch, saved
):
    dovecot.deliver(user, with_files(("a.pdf", PDF)))
    model.script(call("search_mail"), on_mail("draft_mail", forward="HANDLE"), say("Saved."))
    await agent.chat("Go")
    real, reached = imap.Connection.run, asyncio.Event()

    async def hang(self, operation, *arguments):
        if operation is not save_draft:
            return await real(self, operation, *arguments)
        if saved:
            await real(self, operation, *arguments)
        reached.set()
        return await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(imap.Connection, "run", hang)
        await agent.post(f"/approvals/{(await asked(agent))['id']}/approve")
        await asyncio.wait_for(reached.wait(), 60)
        await agent.stop()
    await agent.start()
    await agent.advance("1m")

    assert (await last(agent))["state"] == "done"
    assert [files(raw) for raw in held("Drafts")] == [{"a.pdf": PDF}]
