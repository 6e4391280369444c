"""A chat service in memory, which the daemon meets as a channel plug-in."""

import asyncio
from datetime import timedelta

from agentd.core.channels import Channel, Incoming, Received
from agentd.core.errors import Transient
from agentd.messaging.rows import Notification

OWNER = "owner"
CATCHING_UP = timedelta(minutes=6)  # a failed channel is tried again within five


class Phone:
    def __init__(self, world):
        self.world, self.require = world, world.require
        self.back = self.failed = timedelta(0)  # when its outage ends, and when a send last failed
        self.updates, self.confirmed = [], 0  # the owner's messages, with their repeats
        self.news, self.polling = asyncio.Event(), False
        self.shown, self.owed, self.newest = {}, {}, 0
        self.inbox, self.checked = [], 0  # each key and text, in the order of their arrival

    def plug_in(self):
        class Chat(Channel):
            send, receive = staticmethod(self.send), staticmethod(self.receive)

        return Chat

    def write(self, title):
        self.updates.append(Incoming(key=title, sender=OWNER, text=title))
        self.news.set()

    @property
    def idle(self):
        return self.polling and not self.news.is_set()

    async def receive(self, services, to, cursor):
        world, start = self.world, cursor["next"] if cursor else 0
        await world.alive()
        world.acknowledged.update(update.text for update in self.updates[self.confirmed : start])
        self.confirmed = max(self.confirmed, start)
        self.news.clear()
        if self.confirmed == len(self.updates) and world.elapsed >= self.back:
            self.polling = True
            try:
                await self.news.wait()
            finally:
                self.polling = False
        await world.latency(10)
        if world.fails(self.back, 0.05) or self.confirmed == len(self.updates):
            raise Transient("503")
        return Received(self.updates[self.confirmed :], {"next": len(self.updates)})

    async def send(self, services, to, message):
        world = self.world
        await world.alive()
        if not (refused := world.fails(self.back, 0.03)):
            world.note("channel repeat" if message.key in self.shown else "channel message")
            self.shown[message.key] = message.text
            self.inbox.append((message.key, message.text))
        await world.latency(10)
        if refused or world.mishap(0.03):
            self.failed = world.elapsed
            raise Transient("503" if refused else "no answer")
        return [message.key]

    def check(self, db):
        for (id,) in db.sql("SELECT id FROM notification WHERE id > ? ORDER BY id", self.newest):
            self.owed[id], self.newest = self.checked, id
        self.checked = len(self.inbox)
        if self.world.elapsed < self.failed + CATCHING_UP:
            return
        for id, since in list(self.owed.items()):
            owed = db.get(Notification, id)
            if owed.state == "held":
                continue
            del self.owed[id]
            # The owner has decided it already, or has heard that the outage it tells of is over.
            is_back = any(key.startswith("back-") for key, _ in self.inbox[since:])
            is_past = is_back and owed.alarm.startswith("channel:")
            moot = owed.state == "collapsed" and (owed.approval or is_past)
            texts = [text for key, text in self.inbox[since:] if _may_carry(key, owed)]
            reached = moot or any(owed.text in text or _folds(db, owed, text) for text in texts)
            self.require("undelivered", reached, f"the channel never got {id}: {owed.text}")


def _may_carry(key, notification):
    """A message has the key of its first notification. A trial of the channel has none."""
    first = key.partition("-")[0]
    return int(first) <= notification.id if first.isdigit() else notification.recovery


def _folds(db, owed, text):
    """A fault that was over before it could be sent is one line with its recovery."""
    if not (owed.alarm and " The fault " in text.replace("\n", " ")):
        return False
    ends = db.all(Notification, "alarm = ? AND recovery AND id >= ?", owed.alarm, owed.id)
    return any(all(line.removesuffix(".") in text for line in e.text.splitlines()) for e in ends)
