"""One responsibility, two crashes: the real process, Dovecot, SMTP, and a model behind HTTP."""

import pytest

from tests.support.daemon import Process
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.model import call, say
from tests.support.smtp import SmtpServer
from tests.support.waiting import until

ME = "me@example.org"
FILTER = 'event.title.lowerAscii().contains("signed contract")'
UNCHECKED, CHECKED = "- [ ] contract\n- [ ] launch\n", "- [x] contract\n- [ ] launch\n"


@pytest.fixture
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture
def smtp():
    with SmtpServer() as server:
        yield server


@pytest.fixture
async def agent(tmp_path, model, dovecot, smtp, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    work = {"address": ME, "imap": dovecot.url, "smtp": smtp.url, "password": "env:MAIL_PASSWORD"}
    settings = {"models": {"main": model.settings()}, "mail": {"work": work}}
    async with Process(tmp_path / "home", **settings) as agent:
        yield agent


async def test_a_responsibility_survives_two_crashes(agent, model, dovecot, smtp, tmp_path):
    async def reach(state):
        async def reached():
            return (await agent.get("/tasks/launch"))["state"] == state

        await until(reached)

    async def both_say(*phrases):
        for command in (["status"], ["task", "show", "launch"]):
            ran = await agent.cli(*command)
            assert ran.code == 0, ran.err
            for phrase in phrases:
                assert phrase in " ".join(ran.out.split()), ran.out

    (folder := tmp_path / "plans").mkdir()
    (checklist := folder / "checklist.md").write_text(UNCHECKED)
    dovecot.deliver(ME, compose("Last year's signed contract"))
    assert (await agent.cli("device", "share", "local", folder, "--access", "write")).code == 0

    # The owner asks in chat, and approves the grant.
    goal = "When the signed contract comes, update the checklist and prepare the announcement."
    model.script(
        call("create_task", name="launch", goal=goal, start=False),
        call(
            "create_loop", name="contract", kind="inbox", source="work", when=FILTER, task="launch"
        ),
        call("request_grant", task="launch", folders=[str(folder)]),
        say("I am watching for it."),
    )
    asked = await agent.cli("chat", f"Watch my mail for the signed contract. {goal}")
    assert "✓ Task launch (monitoring)" in asked.out
    assert f"✓ Loop contract: new mail in work/INBOX where {FILTER}; wakes Task launch" in asked.out
    [grant] = await agent.items("/approvals")
    assert (await agent.cli("approve", grant["id"])).code == 0
    await until(lambda: f"✓ Task launch may write in {folder}" in agent.output)
    await both_say(goal, "monitoring", FILTER, f"write in {folder}")
    set_up = len(model.requests)

    # Other mail costs nothing. The contract arrives while the daemon is dead.
    for number in range(20):
        dovecot.deliver(ME, compose(f"Newsletter {number}"))

    async def all_filtered():
        return len(await agent.items("/events?loop=contract&state=filtered")) == 20

    await until(all_filtered)
    await agent.kill()
    assert len(model.requests) == set_up
    dovecot.deliver(ME, compose("The signed contract", "Here it is.", "legal@acme.example"))

    # It wakes once, writes under its grant, and stops before the announcement.
    model.script(
        call("read_file", path=str(checklist)),
        call("write_file", path=str(checklist), content=CHECKED),
        call("send_email", to=["all@example.org"], subject="We launch", body="It is signed."),
    )
    await agent.start()
    await reach("needs_review")
    assert "legal@acme.example" in model.requests[set_up].last
    assert checklist.read_text() == CHECKED
    assert not smtp.received
    await both_say("Send mail to all@example.org: We launch", f"write in {folder}")

    # The approval outlives another crash, and counts once.
    await agent.kill()
    model.script(call("finish", summary="The announcement has gone out."))
    await agent.start()
    [sending] = await agent.items("/approvals?state=pending")
    first, second = [await agent.cli("approve", sending["id"]) for _ in range(2)]
    assert (first.code, second.code) == (0, 1)
    assert "already decided" in second.err
    await reach("stopped")

    assert [(m.recipients, m.message["Subject"]) for m in smtp.received] == [
        (["all@example.org"], "We launch")
    ]
    assert (await agent.get("/tasks/launch"))["outcome"] == "done"
    assert (await agent.get("/loops/contract"))["state"] == "ended"
    assert len(await agent.items("/runs?task=launch")) == 1
    assert len(model.requests) == set_up + 4
    assert "The announcement has gone out." in (await agent.cli("task", "show", "launch")).out
    assert PASSWORD not in agent.output
