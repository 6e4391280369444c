import re

import pytest

from tests.brain.helpers import act, decide, start
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.model import call, say
from tests.support.smtp import SmtpServer
from tests.support.waiting import until

ME = "me@example.org"


@pytest.fixture
async def servers(agent, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    with Dovecot() as dovecot, SmtpServer() as smtp:
        urls = {"imap": dovecot.url, "smtp": smtp.url}
        await agent.restart(mail={"work": {"address": ME, "password": "env:MAIL_PASSWORD", **urls}})
        yield dovecot, smtp
        await agent.stop()


async def watch(agent, name, **options):
    await act(agent, "/loops", name=name, kind="inbox", task="job", batch="0s", options=options)


async def events(agent, loop, count):
    async def arrived():
        return len(await agent.items(f"/events?loop={loop}")) >= count

    await agent.advance("1m")
    await until(arrived)
    await agent.advance("1m")
    return await agent.items(f"/events?loop={loop}")


async def test_the_agents_own_mail_in_the_inbox_does_not_wake_it(agent, model, servers):
    dovecot, smtp = servers
    await start(agent, start=False)
    await watch(agent, "inbox")
    model.script(call("send_email", to=[ME], subject="Note", body="Text"), say("Sent."))
    dovecot.deliver(ME, compose("From Ann"))
    await events(agent, "inbox", 1)
    await decide(agent)
    assert len(model.requests) == 2

    dovecot.deliver(ME, b"Received: by mx.example.org\r\n" + smtp.received[0].raw)
    _, own = await events(agent, "inbox", 2)

    assert (own["title"], own["state"]) == ("Note", "filtered")
    assert "the agent's own doing" in own["reason"]
    assert len(model.requests) == 2


async def test_one_grant_covers_triage_and_a_moved_mail_wakes_nothing(agent, model, servers):
    dovecot, _ = servers
    await start(agent, start=False)
    await agent.post("/grants", task="job", kind="mailbox", name="work")
    await watch(agent, "archive", folder="Archive")
    dovecot.deliver(ME, raw := compose("Unread"))

    def using(tool, **arguments):
        def step(request):
            handle = re.search(r"work:1:\w+:INBOX", str(request.body))[0]
            return call(tool, mail=handle, **arguments)

        return step

    model.script(
        using("draft_reply", body="Thanks"), using("file_mail", action="archive"), say("Filed.")
    )
    await watch(agent, "inbox", backlog=True)
    (moved,) = await events(agent, "archive", 1)
    assert moved["state"] == "filtered"
    assert await agent.items("/approvals") == []
    assert len(model.requests) == 3
    with dovecot.client(ME) as client:
        assert client.select_folder("Drafts")[b"EXISTS"] == 1

    model.script(say("It is back."))
    dovecot.deliver(ME, raw)  # the same mail elsewhere is not the agent's doing
    await events(agent, "inbox", 2)
    assert len(model.requests) == 4
