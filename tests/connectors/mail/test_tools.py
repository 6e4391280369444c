import asyncio
from dataclasses import replace

import pytest
import trustme

from agentd.core.effects import Target
from agentd.core.errors import Ambiguous, Invalid, Permanent, Transient
from connectors.mail import account, line
from connectors.mail.tools import SendEmail
from loops.inbox import Inbox
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.plugins import TaskCall, Watcher, make_services
from tests.support.ports import free_port
from tests.support.smtp import SmtpServer
from tests.support.waiting import until

ME, ANN, BOB = "me@example.org", "ann@example.org", "bob@example.org"


def mail(**fields):
    return SendEmail(**{"to": [ANN], "subject": "Hi", "body": "Text"} | fields)


@pytest.fixture
def smtp():
    with SmtpServer() as server:
        yield server


@pytest.fixture
async def call(tmp_path, monkeypatch, smtp):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    connections = make_services(tmp_path).connections

    def call(key="action-1", **settings):
        work = {"address": ME, "smtp": smtp.url, "password": "env:MAIL_PASSWORD"} | settings
        services = make_services(tmp_path, mail={"work": work})
        return TaskCall(replace(services, connections=connections), key)

    yield call
    await connections.close()


async def test_the_owner_is_shown_what_is_then_sent(call, smtp):
    body = "Zwölf €\n.\n..dots\n"
    tool = mail(to=["Ann <Ann@example.org>"], cc=[BOB, BOB], body=body, in_reply_to="1@x")
    need = await tool.assess(call())
    assert need.effect == "change"
    assert need.targets == (Target("recipient", ANN), Target("recipient", BOB))
    assert all(text in need.detail for text in (ME, "Ann@example.org", BOB, "Hi", body))
    assert not smtp.received

    assert need.trace in await tool.perform(call())
    (received,) = smtp.received
    message = received.message
    assert (received.sender, received.recipients) == (ME, ["Ann@example.org", BOB])
    assert received.raw.isascii()
    assert message.get_content().replace("\r\n", "\n") == body
    assert message["Message-ID"] == need.trace != (await tool.assess(call("action-2"))).trace
    assert message["In-Reply-To"] == message["References"] == "<1@x>"
    assert message["Auto-Submitted"] == "auto-replied"


@pytest.mark.parametrize(
    "subject", ["Grüße 台北 " * 20 + "!", "word " * 60 + "end", "=?utf-8?q?a=0D=0ABcc:_x@y.z?="]
)
async def test_a_subject_arrives_as_written(call, smtp, subject):
    await mail(subject=subject).perform(call())
    message = smtp.received[0].message
    assert message["Subject"] == subject
    assert message["Auto-Submitted"] == "auto-generated"
    assert "Bcc" not in message


@pytest.mark.parametrize(
    "fields",
    [
        {"to": ["ann"]},
        {"to": [f"{ANN}, {BOB}"]},
        {"to": [f"{BOB} <{ANN}>"]},
        {"to": [f"{ANN}\r\nBcc: {BOB}"]},
        {"cc": [f"{ANN}> NOTIFY=NEVER"]},
        {"subject": f"Hi\nBcc: {BOB}"},
        {"subject": f"Hi\u2028Bcc: {BOB}"},
        {"body": "Seen\x1b[8m unseen"},
        {"in_reply_to": f"<1@x>\r\nBcc: {BOB}"},
        {"account": "home"},
    ],
)
async def test_a_malformed_mail_is_refused_before_anyone_is_asked(call, fields):
    with pytest.raises(Invalid):
        await mail(**fields).assess(call())


async def test_a_look_alike_domain_is_shown_as_it_really_is(call):
    need = await mail(to=["ann@exämple.org"]).assess(call())
    assert need.targets == (Target("recipient", "ann@xn--exmple-cua.org"),)


async def test_an_account_needs_an_smtp_server(call):
    with pytest.raises(Invalid, match=r"add an smtp address to \[mail.work\]"):
        await mail().assess(call(smtp=None))


async def test_a_partly_refused_mail_says_who_did_not_get_it(call, smtp):
    smtp.refuse[BOB] = "550 No such user"
    result = await mail(cc=[BOB]).perform(call())
    assert f"Sent to {ANN} as" in result
    assert f"Not sent to {BOB} (550 No such user)" in result
    assert smtp.received[0].recipients == [ANN]


@pytest.mark.parametrize("stage", ["recipient", "data"])
@pytest.mark.parametrize(("reply", "error"), [("451 Later", Transient), ("554 No", Permanent)])
async def test_a_refusal_means_that_nothing_was_sent(call, smtp, stage, reply, error):
    smtp.refuse_data = reply
    if stage == "recipient":
        smtp.refuse[ANN] = reply
    with pytest.raises(error, match=reply) as failure:
        await mail().perform(call())
    assert failure.type is error


@pytest.mark.parametrize("password", ["hunter2", "hünter2"])
async def test_a_wrong_password_is_permanent(call, monkeypatch, password):
    monkeypatch.setenv("MAIL_PASSWORD", password)
    with pytest.raises(Permanent, match="check user and password") as failure:
        await mail().perform(call())
    assert password not in str(failure.value)


async def test_a_server_that_is_down_or_silent_before_data_is_transient(call, smtp, monkeypatch):
    monkeypatch.setattr(line, "SILENCE", 0.3)
    smtp.hold_recipients = True
    for url in smtp.url, f"smtp://127.0.0.1:{free_port()}":
        with pytest.raises(Transient) as failure:
            await mail().perform(call(smtp=url))
        assert failure.type is Transient


async def test_a_lost_answer_to_data_is_ambiguous(call, smtp):
    smtp.drop_after_data = True
    with pytest.raises(Ambiguous):
        await mail().perform(call())
    assert len(smtp.received) == 1
    assert await mail().reconcile(call()) is None


async def test_a_send_that_is_cancelled_before_data_goes_no_further(call, smtp):
    smtp.hold_recipients = True
    sending = asyncio.create_task(mail().perform(call()))
    await until(smtp.holding.is_set)
    sending.cancel()
    await until(smtp.hung_up.is_set, timeout=line.SILENCE / 2)
    assert not smtp.received


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_certificates_are_verified(call, tmp_path, monkeypatch, scheme):
    monkeypatch.setattr(account, "is_loopback", lambda host: False)
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    with SmtpServer(ca.issue_cert("127.0.0.1"), scheme) as server:
        with pytest.raises(Permanent, match="set ca_file"):
            await mail().perform(call(smtp=server.url))
        await mail().perform(call(smtp=server.url, ca_file=str(tmp_path / "ca.pem")))
        assert len(server.received) == 1


async def test_a_remote_server_must_offer_starttls(call, monkeypatch):
    monkeypatch.setattr(account, "is_loopback", lambda host: False)
    with pytest.raises(Permanent, match="offers no encryption"):
        await mail().perform(call())


async def test_sent_holds_one_copy_which_proves_the_send(call):
    with Dovecot() as dovecot:
        first, second = call(imap=dovecot.url), call("action-2", imap=dovecot.url)
        traces = [(await mail().assess(each)).trace for each in (first, second)]
        sent = Watcher(Inbox(folder="Sent"), first.services, "work")
        await sent.check()
        assert await mail().reconcile(first) is None
        await mail().perform(first)
        assert await mail().reconcile(first) is True

        dovecot.deliver(ME, compose(message_id=traces[1]), "Sent")  # as some providers do
        await mail().perform(second)
        assert [item.trace for item in await sent.check()] == traces


async def test_a_send_does_not_depend_on_the_imap_server(call):
    down = call(imap=f"imap://127.0.0.1:{free_port()}")
    assert (await mail().perform(down)).startswith("Sent to")
    assert await mail().reconcile(down) is None
