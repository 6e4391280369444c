"""What every kind owes the daemon: baseline, repeat, restart, outage, recovery, oversize input."""

import json
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from aiohttp import web

from agentd import plugins
from agentd.watch.rows import Loop
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.forges import TOKEN, Forge
from tests.support.mosquitto import Mosquitto
from tests.support.radicale import event, ics
from tests.support.waiting import until
from tests.support.web import Site, rss

MIB = 2**20


class Source:
    """`open` returns the Loop's fields. `add` makes one piece of news that shows its label."""

    remote = True  # it can be down, and it keeps news while the daemon is
    oversize_is = "failing"  # or "refused" at the door, or one "clipped" event

    def __init__(self, agent, stack, folder):
        self.agent, self.stack, self.folder, self.labels = agent, stack, folder, []

    async def repeat(self):
        """Offer the last news again. A polled source does so by itself."""

    async def shrink(self):
        """Take away what `oversize` put there."""


class Troubled:
    """For a `Site`: while `trouble` is set, it makes every answer."""

    trouble = None

    async def _answer(self, request):
        return self.trouble() if self.trouble else await super()._answer(request)


class TroubledSite(Troubled, Site):
    pass


class TroubledForge(Troubled, Forge):
    pass


class Web(Source):
    content_type = "application/xml"

    async def open(self):
        self.site = await self.stack.enter_async_context(TroubledSite())
        return {"source": self.site.url("/it")}

    async def add(self, label):
        self.labels.append(label)
        self.site.serve("/it", self.body(), content_type=self.content_type)

    async def down(self):
        self.site.trouble = lambda: web.Response(status=503)

    async def up(self):
        self.site.trouble = None

    async def oversize(self):
        def bomb():
            response = web.Response(body=b" " * 40 * MIB, zlib_executor_size=MIB)
            response.enable_compression(web.ContentCoding.gzip)
            return response

        self.site.trouble = bomb

    shrink = up


class Feed(Web):
    def body(self):
        return rss(*reversed(self.labels))


class Page(Web):
    content_type = "text/html"

    def body(self):
        return f"<p>{self.labels[-1]}"


class Calendar(Web):
    def body(self):
        """Each appointment's reminder is due when it is added, except that of the old one."""
        start = self.agent.clock.time + timedelta(minutes=29 if self.labels[1:] else -60)
        self.events = [
            *getattr(self, "events", ()),
            event(self.labels[-1], f":{start:%Y%m%dT%H%M%SZ}"),
        ]
        return ics(*self.events)


class Script(Web):
    async def open(self):
        url = (await super().open())["source"]
        events = f"[{{'key': word, 'title': word}} for word in fetch({url!r}).split()]"
        program = f"def check(checkpoint):\n    return {events}, None"
        return {"source": program, "options": {"hosts": [self.site.host]}}

    def body(self):
        return " ".join(self.labels)


class Repo(Web):
    async def open(self):
        self.site = await self.stack.enter_async_context(TroubledForge("github", None))
        await self.agent.restart(forges=self.site.settings())
        return {"source": self.site.repo, "options": {"watch": ["issues"]}}

    async def add(self, label):
        self.site.add("issue", label)


class Inbox(Source):
    oversize_is, user = "clipped", "me@example.org"

    async def open(self):
        self.server = self.stack.enter_context(Dovecot())
        work = {"address": self.user, "imap": self.server.url, "password": "env:MAIL_PASSWORD"}
        await self.agent.restart(mail={"work": work})
        return {"source": "work"}

    async def add(self, label):
        self.server.deliver(self.user, compose(label))

    async def down(self):
        self.server.stop()

    async def up(self):
        self.server.start()

    async def oversize(self):
        self.server.deliver(self.user, compose("Huge", ("x" * 63 + "\n") * 100_000))


class Mqtt(Source):
    oversize_is = "clipped"

    async def open(self):
        self.broker = await self.stack.enter_async_context(Mosquitto(self.folder))
        return {"source": self.broker.url("it")}

    async def add(self, label):
        await self.broker.publish("it", label, retain=True)

    async def down(self):
        self.broker.stop()

    async def up(self):
        await self.broker.start()

    async def oversize(self):
        await self.broker.publish("it", "x" * (MIB // 2))


class Files(Source):
    oversize_is = "clipped"

    async def open(self):
        self.folder.mkdir()
        return {"source": str(self.folder), "options": {"settle": "0s"}}

    async def add(self, label):
        (self.folder / label).touch()

    async def down(self):
        self.folder.rename(self.folder.with_name("away"))

    async def up(self):
        self.folder.with_name("away").rename(self.folder)

    async def oversize(self):
        with (outside := self.folder.with_name("huge")).open("wb") as file:
            file.truncate(1024 * MIB)
        outside.rename(self.folder / "huge")


class Command(Source):
    async def open(self):
        self.folder.mkdir()
        command = f"cd {self.folder}; test -e down && sleep 60; cat value; cat huge 2>&-; true"
        return {"source": command, "options": {"timeout": "3s"}}

    async def add(self, label):
        (self.folder / "value").write_text(label)

    async def down(self):
        (self.folder / "down").touch()

    async def up(self):
        (self.folder / "down").unlink()

    async def oversize(self):
        (self.folder / "huge").write_bytes(b"x" * 2 * MIB)

    async def shrink(self):
        (self.folder / "huge").unlink()


class Probe(Web):
    """Its news is that the site goes down or comes back. The site's outage is no fault of the
    Loop's, so the outage here is the daemon's."""

    remote = False

    async def open(self):
        self.site = await self.stack.enter_async_context(TroubledSite())
        options = {"without": "first", "failures": 1}
        return {"source": self.site.url("/second"), "options": options}  # a recovery names it

    async def add(self, label):
        self.site.serve("/second", label)

    async def outage(self, label):
        await self.agent.stop()
        await self.add(label)
        await self.agent.start()


class Webhook(Source):
    """Its outage is the daemon's, after which the sender tries again."""

    remote, oversize_is, url = False, "refused", None

    async def open(self):
        return {}

    async def add(self, label):
        self.labels.append(label)
        if label != "old":  # before the Loop there is no URL to send to
            await self.repeat()

    async def repeat(self):
        self.url = self.url or (await self.agent.get("/loops/it"))["url"]
        key = {"Idempotency-Key": self.labels[-1]}
        answer = await self.agent.send(self.url, json={"title": self.labels[-1]}, headers=key)
        assert answer.status < 300

    async def outage(self, label):
        await self.agent.stop()
        with pytest.raises(OSError):
            await self.add(label)
        await self.agent.start()
        await self.repeat()

    async def oversize(self):
        return await self.agent.send(self.url, data=b"x" * (MIB + 1))


class Schedule(Source):
    """Its news is that a day has passed, and its outage is the daemon's."""

    remote, oversize_is = False, "refused"

    async def open(self):
        return {"source": "every 1d", "options": {"text": "first second"}}

    async def add(self, label):
        await self.agent.advance("1d")

    async def outage(self, label):
        await self.agent.stop()
        self.agent.clock.set(self.agent.clock.time + timedelta(days=1, hours=1))
        await self.agent.start()

    async def oversize(self):
        return await self.agent.request("PATCH", "/loops/it", {"source": "1," * 20_000})


SOURCES = {
    source.__name__.lower(): source
    for source in (
        Calendar,
        Command,
        Feed,
        Files,
        Inbox,
        Mqtt,
        Page,
        Probe,
        Repo,
        Schedule,
        Script,
        Webhook,
    )
}


@pytest.fixture(params=plugins.names("kinds"))
async def source(request, agent, tmp_path, monkeypatch):
    """The source of the Loop "it". It held something old before, and has had one piece of news."""
    assert request.param in SOURCES, f"add a Source for the {request.param} kind to this file"
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    async with AsyncExitStack() as stack:
        source = SOURCES[request.param](agent, stack, tmp_path / "source")
        fields = await source.open()
        await source.add("old")
        await agent.post("/loops", name="it", kind=request.param, **fields)
        await expect(agent)
        await source.add("first")
        await expect(agent, "first")
        yield source
        await agent.stop()


async def check(agent):
    await agent.settle()
    if agent.runtime.db.named(Loop, "it").every:
        await agent.post("/loops/it/poll")
    await agent.advance("5s")
    return agent.runtime.db.named(Loop, "it")


async def expect(agent, *labels):
    """The Loop is well, and has delivered exactly these events."""

    async def arrived():
        await check(agent)
        return len(await agent.items("/events?loop=it")) >= len(labels)

    await until(arrived)
    loop = await check(agent)
    events = await agent.items("/events?loop=it")
    assert (loop.state, loop.error) == ("active", "")
    assert [event["state"] for event in events] == ["delivered"] * len(labels)
    for label, each in zip(labels, events, strict=True):
        assert label in each["title"] + each["text"]
        assert len(json.dumps(each)) < MIB // 4


async def expect_failing(agent, checkpoint):
    loop = await check(agent)
    assert (loop.state, loop.checkpoint) == ("failing", checkpoint)
    assert loop.error
    assert loop.next_check, "it must try again by itself"


async def test_the_baseline_is_silent_and_neither_repeat_nor_restart_says_anything_twice(
    agent, source
):
    await source.repeat()
    await expect(agent, "first")
    await agent.restart()
    await source.repeat()
    await expect(agent, "first")
    assert len(await agent.told()) == 1
    await source.add("second")
    await expect(agent, "first", "second")


async def test_a_check_that_finds_nothing_writes_nothing(agent, source):
    store, statements = agent.runtime.store, []
    await check(agent)
    await store.catch_up()
    store._writer.set_trace_callback(statements.append)
    await check(agent)
    assert not [each for each in statements if each.startswith(("INSERT", "UPDATE", "DELETE"))]


async def test_what_came_before_an_outage_arrives_once_after_it(agent, source):
    if source.remote:
        checkpoint = (await check(agent)).checkpoint
        await agent.stop()
        await source.add("second")
        await source.down()
        await agent.start()
        await expect_failing(agent, checkpoint)
        await source.up()
        await agent.advance("5m")
        assert (await agent.get("/loops/it"))["state"] == "active"
    else:
        await source.outage("second")
    await expect(agent, "first", "second")


async def test_oversize_input_is_bounded_and_harms_nothing(agent, source, hook):
    send, checkpoint, labels = await hook(), (await check(agent)).checkpoint, ["first"]
    answer = await source.oversize()
    if source.oversize_is == "failing":
        await expect_failing(agent, checkpoint)
    elif source.oversize_is == "refused":
        assert answer.status in (400, 413)
        assert answer.json["error"]["message"]
    else:
        labels.append("")
        await expect(agent, *labels)
    await send("Another Loop")
    await agent.advance("5s")
    assert "in: Another Loop" in await agent.told()
    await source.shrink()
    await expect(agent, *labels)
    await source.add("second")
    await expect(agent, *labels, "second")
