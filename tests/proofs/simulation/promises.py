"""The promises, checked against the world's ledger whenever the daemon has come to rest.

What must hold at the very moment of a request is checked where it arrives, in `outside`.
"""

import json
from collections import Counter
from datetime import timedelta

from agentd.gate.queries import current_mode
from agentd.gate.rows import Action
from agentd.messaging.operations import get_why
from agentd.messaging.rows import ChatMessage, Notification
from agentd.runs.rows import Run
from agentd.support.clock import SLIP
from agentd.tasks.rows import Task
from agentd.watch.rows import Event, Loop
from tests.proofs.simulation.alerts import FAILURES_BEFORE_NOTICE, INCIDENT, Lag
from tests.proofs.simulation.gauges import READING
from tests.proofs.simulation.outside import ordered
from tests.proofs.simulation.timetable import name_of
from tests.proofs.simulation.words import Words

EVERY = timedelta(hours=6)
FATES = {"spam": "filtered", "miss": "declined"}  # all others are delivered


class Auditor:
    """It keeps what it has seen, since the daemon prunes old rows."""

    def __init__(self, world):
        self.world, self.require = world, world.require
        self.stored, self.open, self.newest = Counter(), {}, 0
        self.accounted, self.heard, self.answered = set(), set(), set()
        self.words, self.lag, self.alarmed = Words(), Lag(world), {}  # by the terminal

    @property
    def db(self):
        return self.world.agent.runtime.db

    async def check(self, interrupted):
        self.nothing_accepted_is_lost()
        self.no_promise_is_an_orphan()
        self.world.timetable.nothing_is_overdue()
        self.world.families.check(self.db)
        self.world.phone.check(self.db)
        self.world.laptop.check()
        self.world.gauges.check(self.db)
        await self.follow_events()
        await self.follow_effects()
        await self.follow_messages()
        for source in self.world.sources.values():
            source.tally(interrupted)
        self.silence_means_healthy()
        self.world.alerts.check()
        expected = {"pause": "paused", "kill": "killed", None: "running"}
        mode = expected[self.world.off.get("agent")]
        self.require(
            "off",
            current_mode(self.db) == mode,
            f"agentd is {current_mode(self.db)}, and not {mode}",
        )

    def nothing_accepted_is_lost(self):
        unprobed = "loop NOT IN (SELECT id FROM loop WHERE kind = 'probe')"  # see `alerts`
        events = self.db.all(Event, f"id > ? AND {unprobed} ORDER BY id", self.newest)
        timed = [event for event in events if event.title.startswith(("tick", "reminder"))]
        self.world.timetable.stored(timed)
        self.world.counts["event"] += len(events)
        for event in events:
            self.stored[title := name_of(event)] += 1
            self.require("twice", self.stored[title] == 1, f"two events for {title}")
            has_own_account = READING.match(title) or title.startswith("knock")
            if not ((event in timed and event.state == "recorded") or has_own_account):
                self.open[event.id] = title
        for message in self.db.all(ChatMessage, "id > ?", self.newest):
            if message.role == "owner":
                self.stored[text := message.text] += 1
                self.require("heard twice", self.stored[text] == 1, f"{text} was heard twice")
            else:
                asked = self.db.get(ChatMessage, self.db.get(Run, message.run).message)
                self.answered.add(asked.text)
        self.newest = self.db.value("SELECT max(id) FROM journal")
        lost = self.world.acknowledged - self.stored.keys()
        self.require("lost", not lost, f"acknowledged, but not stored: {lost}")

    def no_promise_is_an_orphan(self):
        db, now = self.db, self.world.agent.clock.time
        for task in db.all(Task, "outcome IS NULL"):
            ready = db.count(Run, "task = ? AND state = 'ready'", task.id)
            parked = db.count(Run, "task = ? AND state = 'parked' AND device = 'laptop'", task.id)
            away = parked and self.world.laptop.is_shut
            reason = {
                "working": ready,
                "waiting": ready or away or task.awaits or (task.wake_at and task.wake_at > now),
                "monitoring": db.count(Loop, "task = ? AND state != 'ended'", task.id),
                "paused": self.world.switch(task.name),
                "needs_review": True,
            }.get(task.state)
            self.require("orphan", reason, f"nothing will wake {task.name}, which is {task.state}")
            if task.state == "working" and not self.world.off:
                first = db.find(Run, "task = ? AND state = 'ready' ORDER BY id", task.id)
                in_line = first and (first.delay or now < first.due <= now + SLIP)
                self.require("orphan", in_line, f"{task.name} is working, but nothing moves")
        awake = "SELECT name FROM task WHERE wake_at OR id IN (SELECT task FROM run WHERE {})"
        busy = {name for (name,) in db.sql(awake.format("state IN ('ready', 'parked')"))}
        busy |= {m.text for m in db.all(ChatMessage, "id IN (SELECT message FROM run WHERE due)")}
        busy |= self.world.sent - self.stored.keys()  # still with the chat service
        self.world.unanswered -= {
            title
            for title in self.world.unanswered
            if title.startswith(("errand", "chat", "orders")) and title not in busy
        }

    def silence_means_healthy(self):
        """At once, unless an incident is under way, or the owner was told that the feed flaps."""
        is_incident = any(w.together and w.state != "up" for w in self.words.last.values())
        for name, feed in self.world.feeds.items():
            word = self.words.of(name)
            wait = INCIDENT if is_incident else None
            if word.state == "down":
                # An incident also names those that have only begun to fail.
                wrong = feed.perhaps < (1 if word.together else FAILURES_BEFORE_NOTICE)
                why = f"{name} works, but was last said to fail"
            else:
                wrong = word.state == "up" and feed.surely >= FAILURES_BEFORE_NOTICE
                why = f"{name} is down, and the owner was not told"
            self.require("silence", not self.lag.exceeds(name, wrong, wait), why)
            if word.state == "up":
                # A clock that goes back while the daemon is down can hide up to one interval.
                late = f"{name} has had no check for {feed.unfetched}"
                self.require("silence", feed.unfetched <= 2 * EVERY, late)

    async def follow_events(self):
        world = self.world
        for id, title in list(self.open.items()):
            event = self.db.get(Event, id)
            run = self.db.find(Run, "id = ?", event.delivery)
            told = self.db.find(Notification, "id = ?", event.delivery)
            if event.state in ("pending", "held") or (run and run.state != "ended"):
                continue
            if told and told.state == "held":
                continue
            del self.open[id]
            if not (run and run.ended_as == "cut_short"):  # as by a jump; the next Run takes it up
                world.unanswered.discard(title)
            fate = FATES.get(title.partition("-")[0], "delivered")
            self.require("lost", event.state == fate, f"{title} is {event.state}, and not {fate}")
            if run:
                self.require("lost", title in world.read, f"the model never saw {title}")
            elif told:
                shown = world.terminal.get(told.id, "")
                reached = event.title in shown.split() or " more: " in shown
                self.require("lost", reached, f"the owner never saw {title}")
            why = await self.explained(id, "loop")
            self.require("explained", why["outcome"], f"no outcome for {title}")

    async def follow_effects(self):
        effects, db = self.world.effects, self.db
        outward = "tool IN ('http_request', 'send_email', 'write_file')"
        for action in db.all(Action, f"state = 'done' AND {outward}"):
            if action.key in self.accounted:
                continue
            self.accounted.add(action.key)
            title = ordered(json.loads(action.arguments))
            self.require("lost", title in effects, f"{title} is done, but never arrived")
            why = await self.explained(action.id, *_origin(title), "run")
            if not READING.match(title):
                self.require("explained", why["cost"]["total"]["tokens"], f"{title} cost nothing")
        for title, key in effects.items():
            if key not in self.accounted:
                state = db.value("SELECT state FROM action WHERE key = ?", key)
                self.require("twice", state in ("started", "unknown"), f"{title} is {state}")

    async def follow_messages(self):
        for id in [id for id in self.world.terminal if id not in self.heard]:
            self.heard.add(id)
            text = self.world.terminal[id]
            self.world.counts["notification"] += 1
            if " asks: POST" in text:
                await self.explained(id, *_origin(text), "run", "action", "approval")
            elif text.startswith(("news:", "judged:", "pings:", "tick:", "reminder-")):
                await self.explained(id, "loop", "event")
            for name, before, word in self.words.read(text):
                self.world.counts["incident" if word.together else f"told {word.state}"] += 1
                if name in self.world.feeds and not word.together:
                    self.require("silence", word.state != before.state, f"told twice: {text}")
                    is_steady = word.state == "flapping" and self.world.feeds[name].changes < 5
                    self.require("silence", not is_steady, f"{name} does not flap: {text}")
            # An outage that turns out to need the owner is news again.
            for sign, failing in ((" is failing", 1), (" cannot be used", 2), (" works again", 0)):
                subject, found, _ = text.removeprefix("Flapping: ").partition(sign)
                if found and subject.startswith("The model"):
                    failing = 0.5 if text.startswith("Flapping: ") else failing
                    before = self.alarmed.get(subject, 0)
                    news = failing > before if failing else before > 0
                    self.require("silence", news, f"told twice: {text}")
                    self.alarmed[subject] = failing

    async def explained(self, id, *kinds):
        why = await get_why.perform(self.world.agent.runtime, {}, id=id)
        missing = set(kinds) - {link["kind"] for link in why["chain"]}
        self.require("explained", not missing, f"the chain of {why['kind']} {id} lacks {missing}")
        return why

    def all_is_finished(self):
        """Once every fault has passed and the owner has decided everything."""
        world = self.world
        world.gauges.all_is_done()
        missing = world.sent - self.stored.keys()
        self.require("lost", not missing, f"never stored: {missing}")
        self.require("lost", not self.open, f"never dealt with: {self.open}")
        ignored = {title for title in world.acknowledged if "chat" in title} - self.answered
        self.require("lost", not ignored, f"never answered: {ignored}")
        left = [task.name for task in self.db.all(Task, "outcome IS NULL AND name != 'orders'")]
        self.require("orphan", not left, f"never finished: {left}")

    def all_has_recovered(self):
        """Once what flapped has had the time to settle."""
        failing = [name for name, failing in self.alarmed.items() if failing]
        failing += [name for name in self.world.feeds if self.words.of(name).state != "up"]
        self.require("silence", not failing, f"no recovery: {failing}")
        self.world.alerts.all_is_well()


def _origin(text):
    """A child's order may go back to a word from the owner, and never goes back to a Loop."""
    return () if "job-" in text else ("loop", "event")
