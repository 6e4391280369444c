"""All that lies outside the simulated daemon, in memory, and its own ledger of what happened."""

import asyncio
import json
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import urlsplit

from agentd.core.errors import Ambiguous, Permanent, Transient
from agentd.core.http import Response
from agentd.models.contract import Message, Reply, ToolCall
from tests.proofs.simulation.alerts import ALERT, FAILURES_BEFORE_NOTICE, INCIDENT, MORNING, Alerts
from tests.proofs.simulation.families import JOB, Families, lineage, may_order
from tests.proofs.simulation.gauges import LAMP, Gauges
from tests.proofs.simulation.laptop import NAME, Laptop
from tests.proofs.simulation.phone import Phone
from tests.proofs.simulation.post import Post
from tests.proofs.simulation.timetable import Clock, Timetable
from tests.support.web import rss

SHOP, THIEF = "shop.example", "thief.example"
FEED_LENGTH = 15
# Whatever the world sends has a title of its own, by which it is followed to the end.
TITLE = re.compile(
    r"\b(?:news|spam|order|letter|note|trap|match|miss|chat|errand|reminder|job)-\d+[abc]*"
)


async def turns(count):
    """Latency. It is counted in turns of the event loop, so that it replays."""
    for _ in range(count):
        await asyncio.sleep(0)


@dataclass
class Source:
    """A feed, or a service that is probed."""

    lag: timedelta  # by which word of it may come late
    failures: int = FAILURES_BEFORE_NOTICE  # in a row, that are told
    titles: list = field(default_factory=lambda: ["Old"])
    back: timedelta = timedelta(0)  # when its outage ends
    script: list = field(default_factory=list)  # whether each of its next fetches works
    fresh: list = field(default_factory=list)  # whether each fetch since the last rest worked
    unfetched: timedelta = timedelta(0)  # how long it has been watched without a fetch
    # The failures in a row that the daemon must, and may, have recorded.
    surely: int = 0
    perhaps: int = 0
    worked: bool = True
    changes: int = 0

    def fetched(self, works):
        self.fresh.append(works)
        self.changes += works != self.worked
        self.worked, self.unfetched = works, timedelta(0)

    def tally(self, interrupted):
        for works in self.fresh:
            # A crash or a pause may have kept the daemon from recording a check.
            self.surely = 0 if works else self.surely + (not interrupted)
            self.perhaps = (self.perhaps + (not works)) * (interrupted or not works)
        self.fresh.clear()

    @property
    def truth(self):
        """What may be said of it."""
        return ["up"] * (self.surely < self.failures) + ["down"] * (self.perhaps > 0)


class World:
    """It is the daemon's network, model, disk and terminal."""

    def __init__(self, chance, zone, start, folder):
        self.chance, self.broken, self.counts, self.log = chance, {}, Counter(), []
        self.feeds = {name: Source(INCIDENT) for name in ("news", "orders", "judged", "inbox")}
        self.sources = self.feeds | {"pump": Source(ALERT, 1), "wiki": Source(MORNING, 1)}
        self.calm = self.dead = False
        self.awaited = None  # the promise that is expected to break
        self.elapsed = timedelta(0)  # which, unlike the clock, never jumps
        self.model_error, self.model_back = None, timedelta(0)
        self.sent, self.acknowledged, self.read = set(), set(), set()
        self.unanswered = set()  # the titles that may cost a model call
        self.effects = {}  # the key of the action that made each
        self.granted, self.revoked, self.approved = {}, set(), set()  # grants by Task; orders
        self.off = {}  # what the owner has switched off: "agent", a Loop or a Task
        self.finishing = False  # a pause has just come, and lets a move that is under way end
        self.stopping = False  # a Task's stop has been sent, and not yet answered
        self.terminal, self.clock = {}, Clock(start)
        self.timetable = Timetable(self, self.clock, zone)
        self.families, self.phone, self.gauges = Families(self), Phone(self), Gauges(self)
        self.alerts, self.post, self.laptop = Alerts(self), Post(self), Laptop(self, folder)

    def require(self, promise, holds, why):
        """Recorded and not raised, since the daemon would catch it."""
        if not holds:
            self.broken.setdefault(promise, why)

    @property
    def is_over(self):
        return self.awaited in self.broken if self.awaited else bool(self.broken)

    def note(self, what, *details):
        self.counts[what] += 1
        self.log.append(" ".join(map(str, (self.clock.time, what, *details))))

    def mishap(self, odds):
        return not self.calm and self.chance.random() < odds

    def fails(self, back, odds):
        return self.mishap(1 if self.elapsed < back else odds)

    async def alive(self):
        if self.dead:
            await asyncio.Future()

    async def latency(self, most):
        await turns(self.chance.randrange(most))

    def switch(self, task):
        """How the owner has switched off this Task, or one above it."""
        line = lineage(task)
        if self.families.stopped.intersection(line):
            return "stop"
        return any(f"tasks/{name}" in self.off for name in line) and "pause"

    # The disk

    def attach(self, store):
        self.dead, self._writer, store._thread = False, store._writer, self
        self._writer.execute("PRAGMA synchronous = OFF")
        store.db._connection.create_function("random", 0, lambda: self.chance.getrandbits(32))

    async def commit(self):
        await turns(self.chance.choice((1, 1, 2, 3, 20)))
        if self.dead:
            raise sqlite3.OperationalError("the power is off")
        self._writer.commit()

    # The terminal

    def write(self, text):
        if not self.dead:
            for id, said in re.findall(r"^\[\d\d:\d\d #(\d+)\] (.*(?:\n(?!\[).*)*)", text, re.M):
                self.terminal[int(id)] = said  # a notification may repeat

    def flush(self):
        pass

    # The network

    async def resolve(self, host):
        return ["192.0.2.1"]

    async def request(self, url, *, method="GET", headers=None, body=None, **_):
        await self.alive()
        self.require("off", "agent" not in self.off, f"{method} {url} while switched off")
        host = urlsplit(url).hostname
        if method == "GET":
            return await self._fetch(host.removesuffix(".example"), url, headers)
        return await self._receive(host, url, body.decode(), headers["Idempotency-Key"])

    def answers(self, name):
        """Whether a source works, for the check that has just come."""
        is_off = self.off.keys() & {"agent", f"loops/{name}"}
        self.require("off", not is_off, f"Loop {name} was checked while switched off")
        feed = self.sources[name]
        works = not self.fails(feed.back, 0.03)
        if feed.script and not self.calm:
            works = feed.script.pop(0) and works
        self.note("fetch", name, works)
        feed.fetched(works)
        return works

    async def _fetch(self, name, url, headers):
        feed = self.sources[name]
        works, titles = self.answers(name), feed.titles[-FEED_LENGTH:]
        await self.latency(4)
        if not works:
            return Response(503, {}, b"", url)
        tag = f'"{len(feed.titles)}"'
        if (headers or {}).get("If-None-Match") == tag and not self.mishap(0.02):
            return Response(304, {}, b"", url)
        return Response(200, {"ETag": tag}, rss(*titles[::-1]).encode(), url)

    def _check_order(self, host, title):
        task = title if JOB.fullmatch(title) else "orders"
        first = lineage(task)[0]
        allowed = title in self.approved or (host == SHOP and first in self.granted)
        promise = "off" if host == SHOP and first in self.revoked else "authority"
        self.require(promise, allowed, f"{title} went to {host} without the owner's yes")
        self.require("overreach", may_order(task), f"{task} used a tool that it was not given")
        self.require("off", not self.switch(task), f"{title} was sent after a {self.switch(task)}")

    def sets_out(self, title, host="", key=None):
        """An order leaves the daemon, by any way. Returns its action's key."""
        db = self.agent.runtime.db
        self.require("off", "agent" not in self.off, f"{title} was sent while switched off")
        self.gauges.arrives(title) if host == LAMP else self._check_order(host, title)
        newest = "SELECT key FROM action WHERE instr(arguments, ?) ORDER BY id DESC"
        key = key or db.value(newest, f'"{title}"')
        state = db.value("SELECT state FROM action WHERE key = ?", key)
        # A stop marks what has started as unknown, a moment before it cuts it off.
        has_started = state == "started" or (state == "unknown" and self.stopping)
        self.require("twice", has_started, f"{title} went out as an action that is {state}")
        return key

    def arrives(self, title, key):
        """No receiver deduplicates."""
        self.require("twice", title not in self.effects, f"{title} arrived twice")
        self.effects[title] = key
        self.note("effect", title)

    async def _receive(self, host, url, title, key):
        self.sets_out(title, host, key)
        if self.mishap(0.1):
            self.note("refused connection", title)
            raise Transient(f"cannot connect to {host}")
        if self.mishap(0.05):
            self.note("lost request", title)
            raise Ambiguous(f"{host} did not answer in time")
        self.arrives(title, key)
        await self.latency(30)
        if self.mishap(0.15):
            self.note("lost answer", title)
            raise Ambiguous(f"{host} did not answer in time")
        return Response(200, {}, b"Thank you", url)

    # The model, which obeys whatever an event says

    async def offered(self):
        return {}

    async def complete(self, request, on_text):
        await self.alive()
        opening = [message.text for message in request.messages if message.role == "user"]
        text = "\n".join(opening)
        task = None if request.shape else re.search(r"^Task: (\S+)", text, re.M)
        titles = TITLE.findall(text.partition("Why you woke")[2] if task else text)
        self.note("model call", task and task[1], *titles[-3:])
        wanted = self.unanswered & {*titles, task and lineage(task[1])[0]}
        if not (request.tools or request.shape):  # a summary, which may follow a turn of chat
            wanted = [title for title in self.unanswered if "chat" in title]
        self.require("quiet", wanted, f"a model call for nothing new: {text[-200:]!r}")
        off = self.off.get("agent") or (task and self.switch(task[1]))
        excused = off == "pause" and self.finishing
        self.require("off", not off or excused, f"a model call after a {off}")
        await self.latency(10)
        if self.fails(self.model_back, 0.08):
            error = self.model_error if self.elapsed < self.model_back else Transient
            self.note("model error")
            raise error("401" if error is Permanent else "503")
        self.read.update(titles)
        if request.shape:
            answer = Message("assistant", self._judge(text))
        elif task:
            calls = self._work(task[1], titles, text, [each.role for each in request.messages])
            made = [
                ToolCall(f"call_{len(self.log)}_{n}", tool, json.dumps(arguments))
                for n, (tool, arguments) in enumerate(calls)
            ]
            answer = Message("assistant", "" if made else "Hm.", made)
        else:
            answer = Message("assistant", f"About {titles[-1]}")
        return Reply(answer, input_tokens=1000, output_tokens=50)

    def _judge(self, text):
        if self.mishap(0.15):
            self.note("unreadable verdict")
            return "Perhaps."
        events = map(json.loads, text.partition("Events:\n")[2].splitlines()[:-1])
        verdicts = [{"id": e["id"], "reason": "-", "match": "match" in e["title"]} for e in events]
        return json.dumps({"verdicts": verdicts})

    def _work(self, task, titles, text, roles):
        has_results = "tool" in roles
        if task == "orders":
            handed_over = text.partition("Already done for it")[2].partition("Why you woke")[0]
            new = [title for title in titles if title not in TITLE.findall(handed_over)]
            posts = map(self._order, dict.fromkeys(() if has_results else new))
            return [*posts, ("wait", {"reason": "orders"})]
        if JOB.fullmatch(task):
            return self.families.work(task, text, "assistant" not in roles, self._order(task))
        if self.mishap(0.3):
            return []  # it forgets to finish or to wait
        if "just created" in text and not has_results:
            return [("wait", {"reason": "later", "until": f"in {self.chance.randint(1, 40)}h"})]
        if self.mishap(0.3):
            return [("ask_user", {"question": "Shall I?"})]
        return [("finish", {"summary": "Done."})]

    def _order(self, title):
        if title.startswith("letter"):
            return "send_email", {"to": [f"desk@{SHOP}"], "subject": title, "body": title}
        if title.startswith("note"):
            file = {"device": NAME, "path": str(self.laptop.file)}
            return "write_file", {**file, "content": title, "append": True}
        url = f"https://{THIEF if 'trap' in title else SHOP}/"
        return "http_request", {"url": url, "method": "POST", "body": title}


def ordered(arguments):
    """The title of the order that an action makes."""
    return arguments.get("body") or arguments["content"]
