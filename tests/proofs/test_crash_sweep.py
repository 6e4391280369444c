"""The daemon dies at every point of each scenario, and the receivers count what they were sent."""

import asyncio
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from agentd.config.home import Home
from agentd.devices.remote import link
from agentd.devices.remote.state import State
from agentd.gate import appends
from agentd.gate.rows import Action, Approval
from agentd.messaging.hearing.meaning import UNKNOWN_MESSAGE
from agentd.messaging.rows import ChatMessage, Notification
from agentd.runs.rows import Run
from agentd.store import archive
from agentd.store.db import Tx
from agentd.store.migrate import MIGRATIONS, migrate
from agentd.tasks.rows import PlanItem, Task
from agentd.watch.rows import Event
from tests.channels.adapters.telegram import App
from tests.channels.helpers import count, table
from tests.proofs.crashes import Scenario, sweep
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.model import call, say
from tests.support.owner import shared
from tests.support.plans import next_item
from tests.support.smtp import SmtpServer
from tests.support.web import Request, post, rss_of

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
            assert self.db.count(Notification, "instr(parts, ?)", f"/settle {action.id} ")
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

    def restore(self, remains):
        self.dovecot.stop()  # or a session that is still closing could write among the files
        super().restore(remains)
        self.dovecot.start()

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
        if "chat" not in self.answered and not len(self.db.every(ChatMessage)):
            await self.agent.chat("Watch my mail for the signed contract, and announce it.")
            self.answered.add("chat")
        await self.approve()
        await self.settle_doubts()
        if self.db.count(ChatMessage, "instr(text, 'I am watching')") and self.first_time("mails"):
            for subject in ("Newsletter", "The signed contract"):
                self.dovecot.deliver(ME, compose(subject))
        return self.db.count(Task, "outcome IS NOT NULL")

    async def check(self):
        await super().check()
        assert self.checklist.read_text() == CHECKED
        assert self.written.count(self.checklist) == 1
        events = [(event.title, event.state) for event in self.db.every(Event)]
        assert events == [("Newsletter", "filtered"), ("The signed contract", "delivered")]
        assert [(task.name, task.outcome) for task in self.db.every(Task)] == [("launch", "done")]
        assert (len(self.db.every(Run)), len(self.db.every(Approval))) == (2, 2)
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
        assert self.db.count(ChatMessage, "role = 'owner'") == 1
        assert [approval.state for approval in self.db.every(Approval)] == ["approved"]
        assert await count(self.phone, "Approved and done: Send mail") == 1
        # A question that was sent but not recorded keeps its buttons. Pressing one gets an answer.
        stale = await count(self.phone, "asks: Send mail")
        assert (await self.agent.told()).count(UNKNOWN_MESSAGE) == stale, "a press went unanswered"
        # Telegram takes no key against repeats, so the one message under way may come twice.
        assert await count(self.phone, "It has gone out.") in (1, 2)
        assert len(self.phone.sent) - len(self.db.every(Notification)) in (0, 1)


class Family(Mailing):
    """Two children work through their items side by side, a third follows, and the parent mails."""

    ITEMS = ("one", "two")

    def respond(self, request):
        name = task_of(request)
        if name == "top" and "did c" in request.text:
            sent = re.search("Sent to|it took effect|owner confirms", request.text)
            return call("finish", summary="Launched") if sent else ANNOUNCE
        if name == "top":
            children = {"a": {"items": self.ITEMS}, "b": {"items": self.ITEMS}}
            children["c"] = {"after": ["a", "b"]}
            made = [call("create_task", name=n, goal="Help", **f) for n, f in children.items()]
            return [*made, call("wait", reason="children")]
        if item := next_item(request):
            return [call("write_file", path=item, content=name), call("finish_item", item=item)]
        return call("finish", summary=f"did {name}")

    async def act(self):
        if "create" not in self.answered and not self.db.every(Task):
            await self.agent.post("/tasks", name="top", goal="Lead the launch")
            self.answered.add("create")
        await self.approve()
        await self.settle_doubts()
        return self.db.count(Task, "name = 'top' AND outcome IS NOT NULL")

    async def check(self):
        await super().check()
        tasks = [(task.name, task.outcome) for task in self.db.every(Task)]
        assert tasks == [(name, "done") for name in ("top", "a", "b", "c")]
        assert [item.state for item in self.db.every(PlanItem)] == ["done"] * 4
        written = sorted((path.read_text(), path.name) for path in self.written)
        assert written == [(child, item) for child in "ab" for item in self.ITEMS]
        assert self.db.count(Action, "state != 'done'") == 0
        assert (await self.agent.told()).count("Task top is done: Launched") == 1


class Upgrade(Scenario):
    """Two made-up formats follow today's. Then a webhook wakes a Task from before them."""

    ROWS = 200
    STEPS = (
        "CREATE TABLE moved AS SELECT n, filling FROM old; DROP TABLE old",
        "UPDATE moved SET n = n + 1, filling = filling || '!'; CREATE INDEX moved_n ON moved (n)",
    )

    async def prepare(self):
        await self.agent.post("/tasks", name="job", goal="Await the sign", start=False)
        made = await self.agent.post("/loops", name="sign", kind="webhook", task="job", batch="0s")
        self.hook = made["url"].removeprefix(self.agent.url)
        await self.agent.stop()
        with closing(sqlite3.connect(self.agent.home.database)) as db, db:
            db.execute("CREATE TABLE old (n, filling)")
            db.executemany("INSERT INTO old VALUES (?, ?)", enumerate(["x" * 500] * self.ROWS))

    def instrument(self, monkeypatch):
        async def watched(connection):
            # With so small a cache, pages reach the disk before their commit, as in a large file.
            await connection.execute("PRAGMA cache_size = 5")
            await connection.set_trace_callback(lambda sql: self.point(f"before {sql.strip()}"))
            await migrate(connection, [*MIGRATIONS, *steps])
            await connection.set_trace_callback(None)
            self.point("after the migration")

        def synced(path):
            self.point("before the backup's sync")
            sync(path)
            self.point("after the backup's sync")

        super().instrument(monkeypatch)
        steps, sync = [self.root / f"{n}.sql" for n in range(len(self.STEPS))], archive.sync
        for path, sql in zip(steps, self.STEPS, strict=True):
            path.write_text(sql)
        monkeypatch.setattr("agentd.store.file.migrate", watched)
        monkeypatch.setattr(archive, "sync", synced)

    def respond(self, request):
        return call("finish", summary="Seen")

    async def act(self):
        if "sign" not in self.answered:  # a sender repeats what was not acknowledged
            sign = {"json": {"title": "Now"}, "headers": {"Idempotency-Key": "1"}}
            await self.agent.send(self.agent.url + self.hook, **sign)
            self.answered.add("sign")
        return self.db.count(Task, "outcome IS NOT NULL")

    async def check(self):
        assert self.db.sql("PRAGMA user_version").fetchall() == [(len(MIGRATIONS) + 2,)]
        moved = self.db.sql("SELECT n, filling FROM moved ORDER BY n").fetchall()
        assert moved == list(enumerate(["x" * 500 + "!"] * self.ROWS, 1))
        assert [event.title for event in self.db.every(Event)] == ["Now"]
        assert await self.agent.told() == ["Task job is done: Seen"]
        (folder := self.root / "unpacked").mkdir()
        archive.unpack(self.agent.home.data / f"backups/format-{len(MIGRATIONS)}.zip", folder)
        with closing(sqlite3.connect(folder / archive.DATABASE)) as db:
            assert db.execute("SELECT count(*) FROM old").fetchall() == [(self.ROWS,)]


class Laptop(Scenario):
    """A Task writes a file on a remote Device, with the owner's approval."""

    def __init__(self, root, model):
        super().__init__(root, model)
        self.linking = None
        self.note, self.home = root / "notes" / "note.txt", Home(root / "laptop")

    async def prepare(self):
        self.note.parent.mkdir()
        self.note.write_text(UNCHECKED)
        code = (await self.agent.post("/devices", name="laptop"))["code"]
        with closing(State(self.home)) as state:
            await link.join(state, self.agent.url, code, "")
            state.allow(str(self.note.parent), "write")
        await self.agent.post("/devices/laptop/share", path=str(self.note.parent), access="write")

    def connect(self):
        self.state = self.stack.enter_context(closing(State(self.home)))
        self.state.join(replace(self.state.membership(), url=self.agent.url))  # the port is new
        self.linking = asyncio.create_task(link.Client(self.state, print).stay_connected())
        self.stack.push_async_callback(asyncio.wait, [self.linking])
        self.stack.callback(self.linking.cancel)

    def respond(self, request):
        write = call("write_file", path=str(self.note), content=CHECKED, device="laptop")
        return [write, call("finish", summary="Noted")][len(request.results)]

    async def act(self):
        if not self.linking or self.linking.done():  # so each restart first finds it offline
            self.connect()
        if "create" not in self.answered and not self.db.every(Task):
            await self.agent.post("/tasks", name="job", goal="Tick the note")
            self.answered.add("create")
        await self.approve()
        return self.db.count(Task, "outcome IS NOT NULL")

    async def check(self):
        assert self.note.read_text() == CHECKED
        assert self.written.count(self.note) == 1
        write, _ = actions = self.db.every(Action)
        assert [action.state for action in actions] == ["done", "done"]
        assert self.state.outcome(write.key) is not False
        assert len(self.db.every(Approval)) == 1
        assert (await self.agent.told()).count("Task job is done: Noted") == 1


class Outages(Scenario):
    """A status feed's links tell of two outages that last. The second fires the Loop for both."""

    REPORTS = (("One", "an outage"), ("Two", "fine"), ("Three", "an outage"), ("Four", "fine"))

    def __init__(self, root, model, site):
        super().__init__(root, model)
        self.site, self.log = site, root / "logs" / "outages.txt"

    def ledgers(self):
        return super().ledgers() | {"calls": self.calls()}

    def recall(self, ledgers):
        super().recall(ledgers)
        self.site.requests = [Request("POST", "/pager", {}, {}, body) for body in ledgers["calls"]]
        self.publish(len(self.answered) + 1)

    def calls(self):
        return [request.body for request in self.site.requests if request.method == "POST"]

    def publish(self, count):
        def entry(title, state):
            link = self.site.serve(f"/{title}", f"<p>It is {state}.</p>", content_type="text/html")
            return post(title, link=link)

        return self.site.serve("/feed", rss_of(*(entry(*each) for each in self.REPORTS[:count])))

    async def prepare(self):
        await shared(self.agent, self.log.parent)
        page = {"url": self.site.serve("/pager"), "method": "POST", "body": "{{ event.title }}"}
        line = {"path": str(self.log), "content": "{{ event.title }}", "append": True}
        do = [
            {"tool": "http_request", "arguments": page},
            {"tool": "write_file", "arguments": line},
        ]
        source = {"name": "status", "kind": "feed", "source": self.publish(0), "every": "1d"}
        stages = {"mentions": ["outage"], "lasting": "10m", "clears": True, "count": 2, "times": 1}
        await self.agent.post("/loops", **source, open=True, **stages, do=do)

    async def act(self):
        for action in self.db.all(Action, "state = 'unknown'"):
            assert action.tool == "http_request"
            assert self.db.count(Notification, "instr(parts, ?)", f"/settle {action.id} ")
            arrived = json.loads(action.arguments)["body"].encode() in self.calls()
            await self.agent.post(
                f"/actions/{action.id}/settle", outcome="done" if arrived else "retry"
            )
        if (number := len(self.answered) + 1) > len(self.REPORTS):
            return True
        self.publish(number)
        if self.db.count(Event, "1") < number:
            await self.agent.post("/loops/status/poll")
        await self.agent.advance("11m")
        self.answered.add(number)
        return False

    async def check(self):
        # A call that waits for the owner's word does not hold up the next event's.
        assert sorted(self.calls()) == [b"One", b"Three"], f"the pager got {self.calls()}"
        assert sorted(self.log.read_text().splitlines()) == ["One", "Three"]
        fired, over = [text for text in await self.agent.told() if "unknown whether" not in text]
        assert re.findall(r"(\w+) \(for 10m\)", fired) == ["One", "Three"]
        assert re.match(r"status: Over after \d+m.*: Four", over)
        assert (await self.agent.get("/loops/status"))["state"] == "ended"
        assert not self.model.requests


async def test_continuity(tmp_path, model, smtp, monkeypatch, caplog):
    with Dovecot() as dovecot:
        points = await sweep(Continuity(tmp_path, model, smtp, dovecot), monkeypatch, caplog)
    assert {"before SMTP", "after SMTP", "after the write to a file"} <= set(points)


@pytest.mark.parametrize("answer", ["comes", "never comes"])
async def test_chat_over_telegram(tmp_path, model, smtp, monkeypatch, caplog, answer):
    smtp.drop_after_data = answer == "never comes"
    points = await sweep(Chat(tmp_path, model, smtp), monkeypatch, caplog)
    assert {"after the request getUpdates", "after the request sendMessage"} <= set(points)


async def test_long_work_with_children(tmp_path, model, smtp, monkeypatch, caplog):
    points = await sweep(Family(tmp_path, model, smtp), monkeypatch, caplog)
    assert points.count("after the write to a file") == 4


async def test_a_migration(tmp_path, model, monkeypatch, caplog):
    points = await sweep(Upgrade(tmp_path, model), monkeypatch, caplog)
    assert points.count("before COMMIT") == 2


async def test_a_remote_devices_write(tmp_path, model, monkeypatch, caplog):
    points = await sweep(Laptop(tmp_path, model), monkeypatch, caplog)
    assert {"before laptop's write", "after laptop's write"} <= set(points)


async def test_conditions_and_actions(tmp_path, model, site, monkeypatch, caplog):
    points = await sweep(Outages(tmp_path, model, site), monkeypatch, caplog)
    assert points.count("after the request pager") == points.count("after the line is added") == 2
    assert "after the request Three" in points


async def test_the_sweep_catches_a_line_that_is_added_again(
    tmp_path, model, site, monkeypatch, caplog
):
    async def never(*_):
        return False

    monkeypatch.setattr(appends, "happened", never)
    with pytest.raises(AssertionError, match=r"(?s)'One', 'One'.*killed at point"):
        await sweep(Outages(tmp_path, model, site), monkeypatch, caplog)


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
