"""Carries what the outbox has released to each channel that it is for."""

import zlib
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from agentd.core.channels import Outgoing, Recipient
from agentd.core.errors import AgentdError
from agentd.core.messages import Message
from agentd.gate import approvals
from agentd.gate.rows import Action, Approval
from agentd.messaging import alarms, attention, buttons, channels, routing
from agentd.messaging.faults import damping
from agentd.messaging.life import stages
from agentd.messaging.queries import (
    lanes_in_use,
    stale_post,
    waiting_about,
)
from agentd.messaging.rows import ChannelState, Copy, Lane, Notification
from agentd.messaging.sending import batches, carrying, copies, digests, editing
from agentd.messaging.sending.batches import Entry
from agentd.runtime import Runtime
from agentd.store.tables import columns
from agentd.worker import Worker


class Sender(Worker):
    """One job for each channel, so that each keeps its order and a slow one delays no other."""

    watches = (
        *columns(Notification, "state", "life"),
        *columns(Action, "state"),
        *columns(Approval, "state"),
        *columns(ChannelState, "owner", "place", "send_at"),
    )

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._carried: dict[int, list[Copy]] = {}  # by each channel's latest job
        self._backlogs: dict[int, int] = {}  # the last entry while each channel was failing

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        reach, lanes = copies.reach(db, self.runtime.settings), lanes_in_use(db)
        if blocked := [lane for lane in lanes if reach.is_blocked(lane)]:
            async with self.runtime.store.write() as tx:
                for lane in blocked:
                    copies.reroute(tx, reach, lane)
            return now
        carriers = {lane: reach.carrier(lane, now, set(self.jobs)) for lane in lanes}
        later = []
        for channel, to in reach.paired.values():
            if channel.send_failures:
                self._backlogs[channel.id] = db.last_entry
            if channel.send_at and channel.send_at > now:
                later.append(channel.send_at)
            elif channel.id not in self.jobs:
                mine = [lane for lane in lanes if carriers[lane] == channel.name]
                later += filter(None, [self._start(channel, to, mine)])
        return min(later, default=None)

    def _start(self, channel: ChannelState, to: Recipient, lanes: list[Lane]) -> datetime | None:
        """The channel's next job. If it has one only later, returns when."""
        runtime, db, now = self.runtime, self.runtime.db, self.runtime.now()
        taken = {copy for id in self.jobs for copy in self._carried.get(id, [])}
        backlog = self._backlogs.get(channel.id, 0)
        batch = batches.Picker(db, channel, lanes, taken, now, backlog).next()
        self._carried[channel.id] = [copy for entry in batch for copy in entry.copies]
        if batch:
            self.spawn(channel.id, self._send(channel, to, batch))
        elif post := stale_post(db, channel.id):
            self.spawn(channel.id, editing.update(runtime, channel, to, post))
        elif channel.send_failures and not routing.is_guest(runtime.settings, channel.name):
            if (due := self._trial_due(channel)) > now:
                return due
            self.spawn(channel.id, self._try_out(channel, to))
        return None

    async def _send(self, channel: ChannelState, to: Recipient, batch: list[Entry]) -> None:
        runtime = self.runtime
        if await self._weed(channel, batch):
            return
        told = [each for entry in batch for each in entry.notifications]
        first, paths = told[0], [each.file for each in told if each.file]
        outcome = await carrying.carry(runtime, channel, to, self._outgoing(channel, batch), paths)
        async with runtime.store.write(first.id) as tx:
            channel = tx.get(ChannelState, channel.id)
            if isinstance(outcome, AgentdError):
                quietly = channels.is_notice(first)  # or each notice could cause the next
                # What is for the owner finds another way, but they must hear what a guest misses.
                urgent = first.urgent and routing.is_guest(runtime.settings, channel.name)
                channels.failed(tx, channel, "send", outcome, quietly, urgent)
                return
            channels.worked(tx, channel, "send")
            for notification in told:
                copies.arrived(tx, runtime.settings, notification, channel.name)
            editing.record(tx, channel, outcome, told)
        for notification in told:
            if notification.file and notification.state == "delivered":
                Path(notification.file).unlink(missing_ok=True)

    async def _weed(self, channel: ChannelState, batch: list[Entry]) -> bool:
        """Take out what must no longer go, and say whether there was any."""
        db, settings = self.runtime.db, self.runtime.settings
        all_told = [each for entry in batch for each in entry.notifications]
        moot = [each for each in all_told if batches.is_moot(db, each)]
        private = [each for each in all_told if not routing.may_go(settings, each, channel.name)]
        if moot or private:
            async with self.runtime.store.write() as tx:
                for notification in private:
                    copies.withdraw(tx, notification, channel.name)
                for notification in moot:
                    tx.set(notification, "collapsed", "it was decided meanwhile", state="collapsed")
        return bool(moot or private)

    def _outgoing(self, channel: ChannelState, batch: list[Entry]) -> Outgoing:
        messages = [self._message(channel, entry) for entry in batch]
        told = [each for entry in batch for each in entry.notifications]
        message = digests.digest(messages) if batch[1:] else messages[0]
        guest = routing.is_guest(self.runtime.settings, channel.name)
        message = replace(message, buttons=buttons.of(self.runtime.db, told, guest))
        first, text = told[0], message.text
        # Channels may share an account, where one's copy must not pass for a repeat of another's.
        key = f"{first.id}-{first.created.timestamp():.0f}-{channel.id}"
        if told[1:]:  # a service that drops a repeat must not drop a digest that has grown
            key += f"-{zlib.crc32(text.encode(errors='replace')):x}"
        if id := first.approval:  # for a plug-in that shows only the text
            text += f"\n{approvals.how_to_decide(id)}"
        text += "".join(f"\n{label}: {word}" for label, word in message.buttons if word[0] == "/")
        return Outgoing(key, text, first.approval, parts=message)

    def _message(self, channel: ChannelState, entry: Entry) -> Message:
        first, *later = entry.notifications
        if later:
            return digests.of_past_fault(self.runtime.settings, entry.notifications)
        if routing.is_guest(self.runtime.settings, channel.name):
            return stages.for_guest(first)
        missed = copies.missed(self.runtime.db, first, channel.name)
        return digests.standing_in(first.message, missed)

    def _trial_due(self, channel: ChannelState) -> datetime:
        """A trial is a message, so it respects quiet hours, and is rare if the channel flaps."""
        due = self.runtime.now()
        if flap := damping.damped(self.runtime.db, alarms.of_channel(channel.id, "send")):
            due = max(due, flap.changed + damping.LEAST_SETTLING / 2)
        return attention.past_quiet_hours(self.runtime.settings, due)

    async def _try_out(self, channel: ChannelState, to: Recipient) -> None:
        """A failed channel with nothing to send tries to say that it works again."""
        runtime, text = self.runtime, channels.recovery(channel, "send")
        key, ending = alarms.of_channel(channel.id, "send"), channels.outage_alarms(channel, "send")
        outgoing = Outgoing(f"back-{channel.id}-{runtime.db.last_entry}", text)
        outcome = await carrying.carry(runtime, channel, to, outgoing)
        async with runtime.store.write(channel.id) as tx:
            channel = tx.get(ChannelState, channel.id)
            if isinstance(outcome, AgentdError):
                channels.failed(tx, channel, "send", outcome)
                return
            channels.worked(tx, channel, "send")
            for notice in [each for alarm in ending for each in waiting_about(tx, alarm)]:
                tx.set(notice, "collapsed", "the channel works again", state="collapsed")
            said = Notification(text=text, kind="health", alarm=key, recovery=True, sent=tx.now)
            said.state = "delivered"
            tx.add(said, f"delivered on {channel.name}")
