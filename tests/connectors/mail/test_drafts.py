"""Sending what is in Drafts, through the daemon, with a real Dovecot and SMTP server."""

import asyncio
import re

import pytest

from connectors.mail import filing, folders, imap
from tests.support.dovecot import compose
from tests.support.model import call, say
from tests.support.owner import WAIT, decide, fire, shared, standing, states

pytestmark = pytest.mark.slow
ME, BOB, EVE = "me@example.org", "bob@example.org", "eve@example.net"
NOTE = {"to": [BOB], "subject": "Visit", "body": "On Monday"}
HANDLE = re.compile(r"work:\d+:\w+:Drafts")
OWN = (
    "From: Me <alias@example.org>\r\nTo: Bob <bob@example.org>\r\nBcc: eve@example.net\r\n"
    "Subject: Mine\r\nMessage-ID: <1@phone>\r\nDate: Mon, 1 Jan 2001 10:00:00 +0000\r\n"
    "X-Mozilla-Draft-Info: internal/draft\r\nIn-Reply-To: <0@x>\r\nMIME-Version: 1.0\r\n"
    "Content-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: 8bit\r\n"
    "\r\n<b>Zwölf</b>\r\n.\r\n"
).encode()


def send_it(request):
    return call("send_email", draft=HANDLE.findall(request.text)[-1])


@pytest.fixture
def save(dovecot, user):
    """As a mail program does: a new mail takes the place of the old."""

    def save(raw):
        with dovecot.client(user) as phone:
            phone.select_folder("Drafts")
            phone.delete_messages(phone.search())
            phone.expunge()
            phone.append("Drafts", raw, [b"\\Draft"])

    return save


@pytest.fixture
async def drafted(agent, model, smtp, held):
    model.script(call("draft_mail", **NOTE), say("Saved."))
    await agent.chat("Draft it")
    await decide(agent)
    return held("Drafts")[0]


async def ask(agent, model, *steps):
    model.script(*steps, send_it, say("Done."))
    await agent.chat("Looks good, send it")
    return await agent.items("/approvals?state=pending")


async def result(agent):
    return (await agent.items("/actions"))[-1]["result"]


@pytest.mark.parametrize(("body", "named"), [("Three beds, please", 0), ("Pay at once today", 1)])
async def test_only_outside_text_in_a_draft_is_named(
    agent, model, smtp, held, dovecot, user, site, body, named
):
    def reply(request):
        return call(
            "draft_reply", mail=re.findall(r"work:\d+:\w+:INBOX", request.text)[-1], body=body
        )

    dovecot.deliver(user, compose(), "INBOX")
    url = site.serve("/bill", "Pay at once today")
    model.script(call("http_request", url=url), call("search_mail"), reply, say("Saved."))
    await agent.chat(f"Read {url} and draft a reply")
    await decide(agent)

    await ask(agent, model)

    text = (await agent.told())[-1]
    assert "Send mail" in text and "Draft a reply" not in text
    assert text.count("appears in") == text.count(f'the result of "GET {url}"') == named


async def test_a_draft_goes_once_as_the_owner_left_it(agent, model, smtp, held, drafted, save):
    save(drafted.replace(b"Monday", b"Tuesday").replace(BOB.encode(), EVE.encode()))
    [asked] = await ask(agent, model)
    assert asked["detail"] == f"From: {ME}\nTo: {EVE}\nSubject: Visit\n\nOn Tuesday"

    await decide(agent)

    [sent] = smtp.received
    assert (sent.recipients, sent.message.get_content().strip()) == ([EVE], "On Tuesday")
    assert not re.search(rb"X-Draft|Auto-Submitted", sent.raw)
    assert (held("Drafts"), held("Sent")) == ([], [sent.raw])
    assert await ask(agent, model) == []
    assert "was sent, removed or saved anew" in await result(agent)


@pytest.mark.parametrize("edit", [(b"Monday", b"Sunday"), (b"To:", b"Bcc: x@example.net\r\nTo:")])
async def test_a_yes_is_void_if_the_draft_changes(agent, model, smtp, drafted, save, edit):
    [first] = await ask(agent, model)
    save(drafted.replace(*edit))
    await decide(agent)
    assert (await states(agent, "/approvals"), smtp.received) == (
        ["approved", "void", "pending"],
        [],
    )
    [second] = await agent.items("/approvals?state=pending")
    assert second["detail"] != first["detail"]
    await decide(agent)
    assert len(smtp.received) == 1


async def test_the_owners_own_draft_keeps_its_form_and_its_secrets(agent, model, smtp, held, save):
    save(OWN)
    [asked] = await ask(agent, model, call("search_mail", folder="Drafts"))
    assert asked["detail"].startswith(f"From: alias@example.org\nTo: {BOB}\nBcc: {EVE}\n")

    await decide(agent)

    [sent] = smtp.received
    assert sent.recipients == [BOB, EVE]
    assert sent.raw.endswith(OWN[OWN.index(b"In-Reply-To") :])
    assert not re.search(rb"eve@|Mozilla|1 Jan 2001", sent.raw)
    assert (held("Drafts"), held("Sent")) == ([], [f"Bcc: {EVE}\r\n".encode() + sent.raw])


async def test_no_grant_sends_a_draft_and_its_files(agent, model, smtp, held, tmp_path):
    docs = await shared(agent, tmp_path / "docs", "read")
    (docs / "a.pdf").write_bytes(content := bytes(range(256)) * 2000)
    await standing(agent)
    await agent.post("/grants", task="job", kind="mailbox", name="work")
    await agent.post("/grants", task="job", kind="recipient", name=BOB)
    model.script(call("draft_mail", attach=[f"{docs}/a.pdf"], **NOTE), send_it, WAIT)
    await fire(agent)
    [asked] = await agent.items("/approvals?state=pending")
    assert "Attached: a.pdf (512 kB)" in asked["detail"]
    await decide(agent)
    sent = smtp.received[0].message
    assert [part.get_content() for part in sent.iter_attachments()] == [content]
    assert sent["Auto-Submitted"] == "auto-generated"


async def test_a_rule_sees_the_recipients_of_a_draft(agent, model, drafted):
    await agent.post("/rules", verdict="deny", when=f'"{BOB}" in arguments.to')
    assert await ask(agent, model) == []
    assert "forbids" in await result(agent)


async def test_what_cannot_go_as_it_is_is_refused(agent, model, smtp, dovecot, user, save):
    faults = {
        re.sub(rb"(?m)^(To|Bcc): .*\n", b"", OWN): "no recipient",
        OWN.replace(b"Bcc:", b"To:"): "several To",
        OWN.replace(b"eve@example.net", b"eve"): "no plain mail address",
        OWN + b"word\r\n" * 30_000: "cannot be shown in full",
    }
    for raw, why in faults.items():
        save(raw)
        assert await ask(agent, model, call("search_mail", folder="Drafts")) == []
        assert why in await result(agent)
    dovecot.deliver(user, compose())
    for more, why in ({}, "handle of a draft"), ({"cc": [EVE]}, "goes as it is"):
        model.script(call("send_email", draft=f"work:1:{'0' * 12}:INBOX", **more), say("No."))
        await agent.chat("Send it")
        assert why in await result(agent)


async def test_a_refused_draft_stays(agent, model, smtp, held, drafted):
    smtp.refuse[BOB] = "550 No such user"
    await ask(agent, model)
    await decide(agent)
    assert "No such user" in await result(agent)
    assert held("Drafts") == [drafted]


@pytest.mark.parametrize(
    ("before", "is_edited", "state", "left"),
    [
        (filing.remove_sent, False, "done", 0),
        (filing.remove_sent, True, "done", 1),
        (folders.file_in_sent, False, "unknown", 1),
    ],
)
async def test_a_draft_goes_once_across_a_crash(
    agent, model, smtp, held, drafted, save, monkeypatch, before, is_edited, state, left
):
    [asked] = await ask(agent, model)
    real, reached = imap.Connection.run, asyncio.Event()

    async def hang(self, operation, *arguments):
        if operation is not before:
            return await real(self, operation, *arguments)
        reached.set()
        return await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(imap.Connection, "run", hang)
        await agent.post(f"/approvals/{asked['id']}/approve")
        await asyncio.wait_for(reached.wait(), 60)
        await agent.stop()
    if is_edited:
        save(drafted.replace(b"Monday", b"Sunday"))
    await agent.start()
    await agent.advance("1m")

    assert (await states(agent, "/actions"))[-1] == state
    assert (len(smtp.received), len(held("Drafts"))) == (1, left)


async def test_a_reply_that_the_owner_dictated_is_not_marked_automatic(agent, model, smtp):
    model.script(call("send_email", in_reply_to="<1@x>", **NOTE), say("Sent."))
    await agent.chat("Tell Bob: on Monday")
    await decide(agent)
    assert smtp.received[0].message["Auto-Submitted"] is None


@pytest.mark.parametrize("room", [5000, 500])
async def test_a_draft_stays_in_view_until_it_is_sent(agent, model, drafted, monkeypatch, room):
    async def is_listed_after_other_work(name):
        loops = [call("create_loop", name=f"{name}{n}", kind="webhook") for n in range(13)]
        model.script(loops[:7], loops[7:], say("Done."), say("Hello."))
        await agent.chat("Watch these")
        await agent.chat("Hello")
        return bool(HANDLE.search(model.requests[-1].last))

    monkeypatch.setattr("agentd.runs.record.RECENT_ROOM", room)
    assert await is_listed_after_other_work("a")
    await ask(agent, model)
    await decide(agent)
    assert not await is_listed_after_other_work("b")
