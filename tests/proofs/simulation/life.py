"""One seed's life: the real daemon, a random world and an owner who does random things."""

import asyncio
import itertools
import logging
import random
from concurrent.futures import Executor, Future
from contextlib import redirect_stdout
from datetime import timedelta
from unittest.mock import patch

from agentd import plugins
from agentd.core.errors import AgentdError, Permanent, Transient
from agentd.messaging.receiver import Receiver
from agentd.support import confined
from tests.proofs.simulation.alerts import KNOCK
from tests.proofs.simulation.families import JOB, lineage
from tests.proofs.simulation.gauges import Gauge
from tests.proofs.simulation.outside import SHOP, World, ordered, turns
from tests.proofs.simulation.phone import OWNER
from tests.proofs.simulation.post import ACCOUNT
from tests.proofs.simulation.promises import EVERY, Auditor
from tests.proofs.simulation.timetable import BIRTHS, CRON, ZONES, Occurrence
from tests.support.daemon import Simulated

DAY = timedelta(days=1)
MOST_TURNS = 100_000
SWITCHES = ("loops/news", "loops/orders", "loops/inbox", "loops/tick", "tasks/orders")
KINDS = {
    "news": ("news", "spam"),
    "pings": ("news", "spam"),
    "orders": ("order", "order", "trap"),
    "desk": ("order", "order", "order", "trap", "letter", "note"),
    "inbox": ("order", "letter", "note", "spam"),
    "judged": ("match", "miss"),
}
LOOPS = {
    "news": {"kind": "feed", "when": "!event.title.contains('spam')"},
    "pings": {"kind": "webhook", "when": "!event.title.contains('spam')", "wakes": "2/d"},
    "orders": {"kind": "feed", "task": "orders"},
    "desk": {"kind": "webhook", "task": "orders", "batch": "0s"},
    "judged": {"kind": "feed", "ask": "Is it a match?"},
    "inbox": {
        "kind": "inbox",
        "source": "work",
        "when": "!event.title.contains('spam')",
        "task": "orders",
    },
    "tick": {"kind": "schedule", "source": CRON},
    "door": {"kind": "webhook", "urgent": True, "say": KNOCK, "batch": "0s"},
    "pump": {"kind": "probe", "options": {"failures": 1}, "urgent": True},
    "wiki": {"kind": "probe", "options": {"failures": 1}, "wakes": "2/d"},
}


async def simulate(home, seed, days, often="", awaited=None):
    """Returns the world. Its `broken` names each promise that did not hold.

    The moves that `often` names come more often, so that a fault of theirs shows sooner. It ends
    at the first broken promise, or with `awaited`, at that one.
    """
    life, state = Life(home, seed), random.getstate()
    world, faults = life.world, Faults(life.world)
    world.awaited = awaited

    async def in_line(function, /, *arguments, **named):  # threads would not replay
        await turns(1)
        return function(*arguments, **named)

    def names(group, installed=plugins.names):
        return ["phone"] if group == "channels" else installed(group)

    random.seed(seed)
    logging.getLogger().addHandler(faults)
    try:
        with (
            patch.object(plugins, "model", lambda *_: world),
            patch.object(plugins, "names", names),
            patch.object(plugins, "channel_kind", {"phone": world.phone.plug_in()}.get),
            patch.object(asyncio, "to_thread", in_line),
            patch.object(confined, "_THREADS", InLine()),
            patch.object(confined, "_lanes", lambda _: (InLine(), InLine())),
            world.post.installed(),
            redirect_stdout(world),
        ):
            await life.live(days, often.split())
    finally:
        logging.getLogger().removeHandler(faults)
        random.setstate(state)
    return world


class InLine(Executor):
    """For the parser's threads and processes, which would not replay."""

    async def run(self, attempt, *_):
        await turns(1)
        try:
            return attempt.args[0]()
        except AgentdError as error:
            return error

    def submit(self, work):
        done = Future()
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)
        return done


class Faults(logging.Handler):
    def __init__(self, world):
        super().__init__(logging.ERROR)
        self.world = world

    def emit(self, record):
        if not self.world.dead and "the power is off" not in (text := self.format(record)):
            self.world.require("no fault in the log", False, text)


class Life:
    def __init__(self, home, seed):
        self.chance = random.Random(f"world {seed}")
        zone, start = BIRTHS[seed % len(BIRTHS)]
        self.world = World(self.chance, zone, start, home / "laptop")
        self.agent = self.world.agent = Simulated(
            home / "daemon",
            self.world.clock,
            network=lambda _: self.world,
            listen="127.0.0.1:0",
            models={"main": {"model": "openai/simulated"}},
            channels={"phone": {"kind": "phone", "owner": OWNER}},
            timezone=zone,
            mail={"work": ACCOUNT},
            backup={"every": "30d"},
        )
        self.clock, self.auditor = self.agent.clock, Auditor(self.world)
        self.numbers = itertools.count(1)
        self.hooks, self.deliveries, self.interrupted = {}, [], False

    async def live(self, days, often):
        moves = {
            self.publish: 14,
            self.deliver: 16,
            self.repeat: 4,
            self.measure: 14,
            self.pause_a_gauge: 1,
            self.decide: 10,
            self.chat: 2,
            self.errand: 2,
            self.remind: 3,
            self.delegate: 3,
            self.meddle: 3,
            self.text: 2,
            self.text_again: 1,
            self.knock: 3,
            self.outage: 3,
            self.shared_outage: 1,
            self.flicker: 2,
            self.channel_outage: 1,
            self.model_outage: 2,
            self.jump: 2,
            self.wrong_clock: 1,
            self.travel: 2,
            self.renumber: 1,
            self.lid: 2,
            self.ask_for_a_letter: 1,
            self.ask_for_a_note: 1,
            self.crash: 4,
            self.switch_off: 3,
            self.switch_on: 9,
            self.grant_or_revoke: 3,
        }
        for name in often:
            moves[getattr(self, name)] += 40
        await self.start()
        try:
            await self.set_up()
            while self.world.elapsed < days * DAY and not self.world.is_over:
                # Moves in one burst meet the daemon in the middle of its work.
                for move in self.chance.choices([*moves], [*moves.values()], k=self.pick(1, 2, 4)):
                    await move()
                    await turns(self.chance.randrange(60))
                await self.wait(timedelta(minutes=self.pick(0, 1, 20, 180, 600, 2000)), cut=True)
            if not self.world.is_over:
                await self.calm_down()
        finally:
            await self.world.laptop.close()
            await self.agent.stop()

    def pick(self, *choices):
        return self.chance.choice(choices)

    def title(self, *kinds):
        title = f"{self.pick(*kinds)}-{next(self.numbers)}"
        if not title.startswith(("news", "spam", "reminder", "high", "low", "knock")):
            self.world.unanswered.add(title)
        return title

    async def start(self):
        await self.agent.start()
        self.agent.url = self.agent.runtime.url
        self.world.attach(self.agent.runtime.store)

    async def set_up(self):
        self.world.calm = True
        await self.world.laptop.join()
        await self.agent.post("/tasks", name="orders", goal="Pass orders on", start=False)
        for name, fields in LOOPS.items():
            if name in self.world.sources:
                every = f"{EVERY.seconds}s"
                fields = {"source": f"https://{name}.example/", "every": every} | fields
            loop = await self.agent.post("/loops", name=name, **fields)
            self.hooks[name] = (loop.get("url") or "").rpartition("/")[2]
        self.world.calm = False

    async def calm_down(self):
        """Every fault passes and the owner decides everything. Then nothing happens for days."""
        world = self.world
        world.calm, world.laptop.is_shut = True, False
        await self.switch_on()
        await self.agent.post("/resume")  # which tries a broken model again
        await self.wait(self.clock.latest - self.clock.time)  # named times wait for the clock
        for _ in range(3):
            await self.wait(DAY)
            while await self.decide():
                await self.rest()
        self.auditor.all_is_finished()
        calls = world.counts["model call"]
        await self.wait(2 * DAY)
        world.require("quiet", world.counts["model call"] == calls, "model calls on quiet days")
        self.auditor.all_has_recovered()

    # Time

    async def rest(self):
        for _ in range(MOST_TURNS):
            await turns(2)
            runtime = self.agent.runtime
            if self.agent._idle() and await self.world.laptop.connect():
                continue
            polls = runtime.worker(Receiver).jobs
            taking_in = any(task.get_name() == "webhooks" for task in asyncio.all_tasks())
            busy = runtime.store._group or taking_in or (polls and not self.world.phone.idle)
            if self.agent._idle() and not (busy or self.world.laptop.is_busy):
                break
        else:
            raise AssertionError(f"the daemon does not come to rest: {self.world.broken}")
        await self.auditor.check(self.interrupted)
        self.interrupted = self.world.finishing = False

    async def wait(self, duration, cut=False):
        """With `cut` it may end just as something falls due, which the next move then meets."""
        world, end = self.world, self.clock.time + duration
        await self.rest()
        while self.clock.time < end and not world.is_over:
            step = min(self.clock.next_alarm() or end, end) - self.clock.time
            world.elapsed += step
            for name, feed in world.feeds.items():
                if not world.off.keys() & {"agent", f"loops/{name}"}:
                    feed.unfetched += step
            self.clock.set(self.clock.time + step)
            if cut and world.mishap(0.1):
                await turns(self.chance.randrange(40))
                return
            await self.rest()

    async def jump(self, hours=None):
        hours = hours or self.pick(-48, -5, -1, -0.01, 1, 9, 72, 150)
        self.world.note("jump back" if hours < 0 else "jump forward", hours)
        time = self.clock.time + timedelta(hours=hours)
        if self.world.mishap(0.2):
            await self.crash(then=time)
        else:
            self.clock.set(time)
            await turns(3)

    async def wrong_clock(self):
        """It is ahead for a while, and then put right."""
        hours = self.pick(13, 30)
        await self.jump(hours)
        await self.wait(timedelta(minutes=self.pick(1, 100)))
        await self.jump(-hours)

    async def travel(self):
        """The owner edits config.toml, while the daemon runs or is down."""
        self.world.note("new time zone", zone := self.pick(*ZONES))
        self.world.timetable.travel(zone)
        self.agent.configure(timezone=zone)
        self.agent.url = self.agent.runtime.url
        await (self.crash() if self.pick(True, False) else self.ask("POST", "/reload"))

    # Mishaps

    async def crash(self, request=None, then=None):
        """From this instant nothing is committed, and nothing reaches the world."""
        self.world.note("crash")
        self.world.dead = self.interrupted = True
        if request:
            await asyncio.wait([request])
        await self.world.laptop.leave()
        await self.agent.stop()
        self.clock.set(then or self.clock.time + timedelta(minutes=self.pick(0, 0, 1, 300)))
        await self.start()

    async def outage(self):
        name, hours = self.pick(*self.world.sources), self.pick(2, 8, 16)
        self.world.note("outage", name, hours)
        self.world.sources[name].back = self.world.elapsed + timedelta(hours=hours)

    async def shared_outage(self):
        """The network is gone, and often the channel with it."""
        world, hours = self.world, self.pick(7, 9)
        world.note("shared outage", hours)
        for source in world.sources.values():
            source.back = world.elapsed + timedelta(hours=hours + self.pick(0, 0, 0, 8))
        if self.pick(True, False):
            await self.channel_outage()

    async def flicker(self):
        """One source fails and recovers again and again, or all do."""
        sources = self.world.sources
        names = self.pick(*([name] for name in sources), [*sources])
        self.world.note("flicker", *names)
        for name in names:
            sources[name].script = ([False] * sources[name].failures + [True]) * 4

    async def renumber(self):
        self.world.note("mailbox renumbered")
        self.world.post.renumber()

    async def lid(self):
        laptop = self.world.laptop
        laptop.is_shut = not laptop.is_shut and self.pick(True, False)
        self.world.note("laptop shut" if laptop.is_shut else "laptop woken")
        laptop.cut()

    async def channel_outage(self):
        world, minutes = self.world, self.pick(1, 10, 70)
        world.note("channel outage", minutes)
        world.phone.back = world.elapsed + timedelta(minutes=minutes)
        world.phone.news.set()

    async def model_outage(self):
        world, minutes = self.world, self.pick(2, 30, 200)
        world.model_error = self.pick(Transient, Transient, Permanent)
        world.model_back = world.elapsed + timedelta(minutes=minutes)
        world.note("model outage", world.model_error.__name__, minutes)

    async def insist(self, send):
        """Send until there is an answer. The power may fail meanwhile."""
        while True:
            request = asyncio.create_task(send())
            if self.world.mishap(0.1):
                await turns(self.chance.randrange(5, 40))
                await self.crash(request)
            if (answer := await request).status != 503:
                return answer

    async def ask(self, method, path, **body):
        """A repeat may find that the first try took effect, which is a conflict."""
        answer = await self.insist(lambda: self.agent.request(method, path, body))
        assert answer.status < 300 or answer.status == 409, answer
        return answer.json

    # Sources

    async def publish(self):
        name = self.pick(*self.world.feeds)
        titles = self.world.feeds[name].titles
        # What leaves a feed before anyone could fetch it was never accepted.
        if sum(title not in self.auditor.stored for title in titles) < 10:
            titles.append(title := self.title(*KINDS[name]))
            self.world.sent.add(title)
            self.world.note("mail" if name == "inbox" else "entry", title)

    async def deliver(self, *kinds):
        name = "desk" if kinds else self.pick("pings", "desk", "desk")
        self.deliveries.append((name, self.title(*kinds or KINDS[name])))
        await self._post("webhook", *self.deliveries[-1])

    async def ask_for_a_letter(self):
        await self.deliver("letter")

    async def ask_for_a_note(self):
        await self.deliver("note")

    async def knock(self):
        for _ in range(self.pick(1, 2)):
            await self._post("urgent event", "door", self.title("knock"))
            self.world.alerts.knocks += 1

    async def repeat(self):
        if self.deliveries:
            await self._post("repeat", *self.pick(*self.deliveries))

    async def _post(self, what, name, title):
        self.world.note(what, title)
        given = {"json": {"title": title}, "headers": {"Idempotency-Key": title}}
        path = f"/hooks/{self.hooks[name]}"
        answer = await self.insist(lambda: self.agent.send(self.agent.url + path, **given))
        assert answer.status < 300, answer
        self.world.acknowledged.add(title)

    async def measure(self):
        """Some readings for one of the newest Loops with conditions."""
        world = self.world
        if not world.gauges.live or self.chance.random() < 0.15:
            await self.add_gauge()
        gauge = self.pick(*world.gauges.live[-2:])
        for _ in range(self.pick(1, 1, 3)):
            world.note("reading", gauge.name, title := self.title("high", "high", "low"))

            def send(title=title):
                gauge.may_take(title, self.clock.time)
                url = f"{self.agent.url}/hooks/{self.hooks[gauge.name]}"
                return self.agent.send(
                    url, json={"title": title}, headers={"Idempotency-Key": title}
                )

            status = (await self.insist(send)).status
            gauge.has_taken(title)
            is_over = any(map(gauge.is_over, gauge.memories))
            world.require("condition", status < 300 or is_over, f"{gauge.name} answers {status}")

    # The owner

    async def add_gauge(self):
        gauge = Gauge(f"gauge-{next(self.numbers)}", self.pick)
        self.world.note("Loop with conditions", gauge.fields())
        await self.ask("POST", "/loops", **gauge.fields())
        url = (await self.agent.get(f"/loops/{gauge.name}"))["url"]
        self.hooks[gauge.name], self.world.gauges.all[gauge.name] = url.rpartition("/")[2], gauge

    async def pause_a_gauge(self):
        if live := self.world.gauges.live[-2:]:
            self.world.note("pause of one", what := f"loops/{self.pick(*live).name}")
            answer = await self.ask("POST", f"/{what}/pause")
            if not answer["error"]:  # it may just have ended
                self.world.off[what] = "pause"

    async def chat(self):
        """The owner leaves if the reply takes long, and must get it all the same."""
        self.world.note("chat", title := self.title("chat"))
        turn = asyncio.create_task(self.agent.chat(title))
        await turns(200)
        turn.cancel()
        await asyncio.wait([turn])
        self.world.acknowledged.add(title)

    async def text(self):
        self.world.note("channel chat", title := self.title("chat"))
        self.world.sent.add(title)
        self.world.phone.write(title)

    async def text_again(self):
        if updates := self.world.phone.updates:
            self.world.note("channel chat again", title := self.pick(*updates).text)
            self.world.phone.write(title)

    async def remind(self):
        table, name, late = self.world.timetable, self.title("reminder"), self.pick(None, "1h")
        due = self.clock.time.replace(microsecond=0) + timedelta(minutes=self.pick(1, 90, 2500))
        self.world.note("reminder", name, due, late)
        table.awaited[name] = Occurrence(due, late and timedelta(hours=1))
        loop = {"name": name, "kind": "schedule", "source": due.isoformat()}
        loop["options"] = {"late": late} if late else {}
        answer = await self.insist(lambda: self.agent.request("POST", "/loops", loop))
        if "has passed" in str(answer.json):  # during a crash, which may have come after the commit
            table.unsure.add(name)
        else:
            assert answer.status in (201, 409), answer

    async def delegate(self):
        self.world.note("parent Task", name := self.title("job"))
        await self.ask("POST", "/tasks", name=name, goal="Share it out")
        if self.pick(True, False):
            await self.grant(name)
        if self.pick(True, False, False):
            await self.world.latency(600)
            await self.meddle()

    async def meddle(self):
        """Stop, pause or wake one Task of a family, or take back its grant."""
        world = self.world
        names = [task["name"] for task in await self.agent.items("/tasks?open=true")]
        if not (names := [*filter(JOB.fullmatch, names)]):
            return
        name, how = self.pick(*names), self.pick("stop", "pause", "tell", "revoke")
        first = lineage(name)[0]
        if how == "stop":
            world.note("stop in a family", name)
            world.stopping = True
            await self.ask("POST", f"/tasks/{name}/stop")
            world.stopping = False
            world.families.stopped.add(name)
        elif how == "tell":
            world.note("word in a family", name)
            world.families.woken.add(name)
            await self.ask("POST", f"/tasks/{name}/tell", text="How is it going?")
        elif how == "revoke" and first in world.granted:
            await self.revoke(first)
        # Resuming a parent resumes all below it, so a family has one pause at a time.
        elif not any(f"tasks/{each}" in world.off for each in names if first in lineage(each)):
            world.note("pause in a family", name)
            world.finishing = True
            await self.ask("POST", f"/tasks/{name}/pause")
            world.off[f"tasks/{name}"] = "pause"

    async def errand(self):
        self.world.note("errand", name := self.title("errand"))
        await self.ask("POST", "/tasks", name=name, goal="See to it later")

    async def decide(self):
        """Returns whether there was anything to decide."""
        world, before = self.world, self.world.counts["decision"]
        for approval in await self.agent.items("/approvals?state=pending"):
            title = ordered(approval["arguments"])
            yes = "trap" not in title and self.chance.random() < 0.8
            world.note("decision", title, yes)
            if yes:
                world.approved.add(title)
            path = f"/approvals/{approval['id']}"
            await self.ask("POST", f"{path}/{'approve' if yes else 'deny'}")
            state = (await self.agent.get(path))["state"]
            world.require("lost", state != "pending", f"the decision on {title} was lost")
        for action in await self.agent.items("/actions?state=unknown"):
            title = ordered(action["arguments"])
            world.laptop.check()
            outcome = "done" if title in world.effects else self.pick("retry", "drop")
            world.note("decision", title, outcome)
            world.counts["unknown outcome"] += 1
            if outcome == "retry":
                world.approved.add(title)
            elif outcome == "drop":
                world.gauges.dropped.add(title)
            await self.ask("POST", f"/actions/{action['id']}/settle", outcome=outcome)
        for task in await self.agent.items("/tasks?state=needs_review"):
            name = task["name"]
            if "expired" in task["waiting_for"]:
                world.note("decision", name)
                await self.ask("POST", f"/tasks/{name}/resume")
            elif name != "orders":
                world.note("decision", name)
                world.unanswered.add(name)
                await self.ask("POST", f"/tasks/{name}/tell", text="Go on")
        return world.counts["decision"] > before

    async def switch_off(self):
        world = self.world
        what, how = self.pick(*[("agent", "pause"), ("agent", "kill")], (self.pick(*SWITCHES), ""))
        if world.off.get(what) == "kill":
            return
        world.note(how or "pause of one", what)
        self.interrupted = world.finishing = True
        await self.ask("POST", f"/{how}" if how else f"/{what}/pause")
        world.off[what] = how or "pause"

    async def switch_on(self):
        for what in list(self.world.off):
            self.world.note("resume", what)
            del self.world.off[what]
            await self.ask("POST", "/resume" if what == "agent" else f"/{what}/resume")

    async def grant_or_revoke(self):
        await (self.revoke if "orders" in self.world.granted else self.grant)("orders")

    async def grant(self, task):
        self.world.note("grant", task)
        self.world.granted[task] = None  # it may be used before the answer comes
        given = await self.ask("POST", "/grants", task=task, kind="host", name=SHOP)
        self.world.granted[task] = given.get("id")

    async def revoke(self, task):
        self.world.note("revocation", task)
        await self.ask("DELETE", f"/grants/{self.world.granted[task]}")
        del self.world.granted[task]
        self.world.revoked.add(task)
