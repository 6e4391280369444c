"""The daemon dies at every point of each scenario, and the receivers count what they were sent."""

import re

import pytest

from agentd.core.rows import Action, Approval, Event, Message, Notification, Run, Task
from agentd.store.db import Tx
from tests.channels.adapters.telegram import App
from tests.channels.helpers import count, table
from tests.proofs.crashes import Scenario, sweep
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.model import call, say
from tests.support.smtp import SmtpServer

pytestmark = pytest.mark.timeout(600)

ME = "me@example.org"
ANNOUNCE = call("send_email", to=["all@example.org"], subject="We launch", body="It is signed.")
UNCHECKED, CHECKED = "- [ ] contract\n", "- [x] contract\n"


@pytest.fixture
def smtp(monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    with SmtpServer() as server:
        yield server


def task_of(request):
    found = re.search(r"^Task: (.*)", request.text, re.M)
    return found and found[1]


class Mailing(Scenario):
    """A scenario that ends in one mail."""

    def __init__(self, root, model, smtp):
        super().__init__(root, model)
        self.smtp = smtp
        self.account = {"address": ME, "smtp": smtp.url, "password": "env:MAIL_PASSWORD"}

    async def surround(self, stack):
        return {"mail": {"work": self.account}}

    def ledgers(self):
        return super().ledgers() | {"mail": self.smtp.received}

    def recall(self, ledgers):
        super().recall(ledgers)
        self.smtp.received = ledgers["mail"]

    async def settle_doubts(self):
        """Asked whether the mail went, the owner looks at the receiver."""
        for action in self.db.all(Action, "state = 'unknown'"):
            assert action.tool == "send_email"
            assert self.db.count(Notification, "instr(text, ?)", f"agentd settle {action.id} ")
            outcome = "done" if self.smtp.received else "retry"
            await self.agent.post(f"/actions/{action.id}/settle", outcome=outcome)

    async def check(self):
        mails = [(mail.recipients, mail.message["Subject"]) for mail in self.smtp.received]
        assert mails == [(["all@example.org"], "We launch")], f"{len(mails)} mails arrived"


class Continuity(Mailing):
    """Chat sets up a Task, its Loop and a grant. A mail wakes it; it writes, asks and sends."""

    def __init__(self, root, model, smtp, dovecot):
        super().__init__(root, model, smtp)
        self.dovecot, self.checklist = dovecot, root / "plans" / "checklist.md"
        self.account["imap"] = dovecot.url
        self.folders.append(dovecot._root / "mail")

    async def prepare(self):
        self.checklist.parent.mkdir()
        self.checklist.write_text(UNCHECKED)
        self.dovecot.deliver(ME, compose("Last year's signed contract"))
        folder = str(self.checklist.parent)
        await self.agent.post("/devices/local/share", path=folder, access="write")

    def respond(self, request):
        when = 'event.title.contains("signed contract")'
        loop = {"name": "contract", "kind": "inbox", "source": "work", "when": when}
        chat = [
            call("create_task", name="launch", goal="Announce the contract", start=False),
            call("create_loop", **loop, task="launch"),
            call("request_grant", task="launch", folders=[str(self.checklist.parent)]),
            say("I am watching for it."),
        ]
        work = [
            call("read_file", path=str(self.checklist)),
            call("write_file", path=str(self.checklist), content=CHECKED),
            ANNOUNCE,
            call("finish", summary="Announced"),
        ]
        return (work if task_of(request) else chat)[len(request.results)]

    async def act(self):
        if "chat" not in self.answered and not len(self.db.all(Message)):
            await self.agent.chat("Watch my mail for the signed contract, and announce it.")
            self.answered.add("chat")
        await self.approve()
        await self.settle_doubts()
        if self.db.count(Message, "instr(text, 'I am watching')") and self.first_time("mails"):
            for subject in ("Newsletter", "The signed contract"):
                self.dovecot.deliver(ME, compose(subject))
        return self.db.count(Task, "outcome IS NOT NULL")

    async def check(self):
        await super().check()
        assert self.checklist.read_text() == CHECKED
        assert self.written.count(self.checklist) == 1
        events = [(event.title, event.state) for event in self.db.all(Event)]
        assert events == [("Newsletter", "filtered"), ("The signed contract", "delivered")]
        assert [(task.name, task.outcome) for task in self.db.all(Task)] == [("launch", "done")]
        assert (len(self.db.all(Run)), len(self.db.all(Approval))) == (2, 2)
        assert self.db.count(Action, "state != 'done'") == 0
        assert (await self.agent.told()).count("Task launch is done: Announced") == 1


class Chat(Mailing):
    """The owner asks for a mail on Telegram, and approves it with the button."""

    KEPT = ("queue", "sent", "unanswered")
    phone, chat = None, None

    async def surround(self, stack):
        # A new server, so that no request of an earlier daemon can reach this one's chat.
        old, self.phone = self.phone, await stack.enter_async_context(App(self.root))
        if old:
            self.phone.ids, self.phone.update_ids = old.ids, old.update_ids
        vars(self.phone).update(self.chat or {})
        return await super().surround(stack) | {"channels": {"phone": table(self.phone)}}

    def ledgers(self):
        return super().ledgers() | {"chat": {key: getattr(self.phone, key) for key in self.KEPT}}

    def recall(self, ledgers):
        super().recall(ledgers)
        self.chat = ledgers["chat"]

    def respond(self, request):
        return [ANNOUNCE, say("It has gone out.")][len(request.results)]

    async def act(self):
        if self.first_time("ask"):
            await self.phone.say("Announce the launch.")
        for shown in await self.phone.shown():
            if "asks: Send mail" in shown.text and self.first_time(("press", shown.id)):
                await self.phone.press(shown, yes=True)
        await self.settle_doubts()
        return await count(self.phone, "It has gone out.") and not self.phone.queue

    async def check(self):
        await super().check()
        assert self.db.count(Message, "role = 'owner'") == 1
        assert [approval.state for approval in self.db.all(Approval)] == ["approved"]
        assert await count(self.phone, "Approved: Send mail") >= 1
        # Telegram takes no key against repeats, so the one message under way may come twice.
        assert await count(self.phone, "It has gone out.") in (1, 2)
        assert len(self.phone.sent) - len(self.db.all(Notification)) in (0, 1)


async def test_continuity(tmp_path, model, smtp, monkeypatch, caplog):
    with Dovecot() as dovecot:
        points = await sweep(Continuity(tmp_path, model, smtp, dovecot), monkeypatch, caplog)
    assert {"before SMTP", "after SMTP", "after the write to a file"} <= set(points)


async def test_chat_over_telegram(tmp_path, model, smtp, monkeypatch, caplog):
    points = await sweep(Chat(tmp_path, model, smtp), monkeypatch, caplog)
    assert {"after SMTP", "after the request getUpdates", "after the request sendMessage"} <= set(
        points
    )


async def test_the_sweep_catches_a_ledger_that_skips_started(
    tmp_path, model, smtp, monkeypatch, caplog
):
    def forgetful(tx, row, *what, **changes):
        if changes.get("state") != "started":
            real(tx, row, *what, **changes)

    real = Tx.set
    monkeypatch.setattr(Tx, "set", forgetful)
    with pytest.raises(AssertionError, match=r"(?s)2 mails arrived.*killed at point"):
        await sweep(Chat(tmp_path, model, smtp), monkeypatch, caplog)
