"""Listens on each channel for the owner, whose messages are stored before they are acknowledged."""

import asyncio
import contextlib
import time
from datetime import datetime, timedelta

from agentd.core.channels import Channel, File, Incoming, Received, Recipient
from agentd.core.errors import AgentdError, Transient
from agentd.core.messages import Message
from agentd.messaging import channels, routing
from agentd.messaging.hearing import voice
from agentd.messaging.hearing.files import MOST_FILES, NOT_SAVED, Arrived, keep
from agentd.messaging.hearing.meaning import ONLY_ALERTS
from agentd.messaging.hearing.unstored import Unstored
from agentd.messaging.queries import add_received, was_received
from agentd.messaging.rows import ChannelState
from agentd.messaging.sending.carrying import guarded
from agentd.models.speech.sound import is_sound
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.store.tables import columns
from agentd.worker import Worker

DOWNLOAD_PAUSES = (1, 4)  # seconds between tries; short, since later messages wait
SHORTEST_POLL = 1.0  # seconds; a service that answers at once with nothing must not spin us
# Seconds between polls while nothing can be stored, and after one of those has failed.
UNSTORED_POLL, UNSTORED_RETRY = 3.0, 30.0
CATCHING_UP = timedelta(seconds=30)  # for what was written while nobody listened to come in


class Receiver(Worker):
    """It listens while the agent is paused or killed too, or /resume could not be said."""

    watches = columns(ChannelState, "receive_at")
    waits_outside = True

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._caught_up: dict[int, datetime | None] = {}  # by channel; None: it missed nothing
        self._channels: list[ChannelState] = []  # from when they could last be read
        self._unstored = Unstored(runtime)

    async def step(self) -> datetime | None:
        runtime, now = self.runtime, self.runtime.now()
        later = []
        with runtime.store.health.despite_damage():
            self._channels = channels.configured(runtime.db, runtime.settings)
        for channel in self._channels:
            if channel.receive_at and channel.receive_at > now:
                later.append(channel.receive_at)
            elif (
                channel.id not in self.jobs
                and channels.connector(runtime.settings, channel).listens
            ):
                self.spawn(channel.id, self._poll(channel))
        return min(later, default=None)

    async def _poll(self, channel: ChannelState) -> None:
        try:
            await self._receive(channel)
        except Exception as error:
            # Other jobs wait until the fault is over, but a /kill must still be heard.
            if not self._is_outage(error):
                raise

    async def _receive(self, channel: ChannelState) -> None:
        runtime = self.runtime
        connector = channels.connector(runtime.settings, channel)
        to = channels.recipient(runtime.settings, channel)
        began = time.monotonic()
        if channel.receive_failures or channel.id not in self._caught_up:
            self._caught_up[channel.id] = runtime.now() + CATCHING_UP if channel.cursor else None
        caught_up = self._caught_up[channel.id]
        received = await guarded(connector.receive(runtime.services(), to, channel.cursor))
        if runtime.store.health.fault:
            await self._hear_unstored(channel, to, received)
            return
        if isinstance(received, AgentdError):
            async with runtime.store.write(channel.id) as tx:
                channels.failed(tx, tx.get(ChannelState, channel.id), "receive", received)
            return
        left = caught_up - runtime.now() if caught_up else timedelta()
        is_catching_up = timedelta() < left <= CATCHING_UP  # more, if the clock was set back
        is_late = is_catching_up or bool(channel.receive_failures)
        for message in received.messages:
            to = channels.recipient(runtime.settings, runtime.db.get(ChannelState, channel.id))
            saved = await _download(runtime, connector, channel, to, message)
            async with runtime.store.write(channel.id) as tx:
                if self._unstored.was_answered(channel, message):
                    add_received(tx, channel.id, message.key)
                _take(runtime, tx, tx.get(ChannelState, channel.id), message, saved, is_late)
            self._unstored.stored(channel, message)
        moved = received.cursor != (channel.cursor or {})
        if moved or channel.receive_failures:
            async with runtime.store.write(channel.id) as tx:
                channels.worked(tx, channel := tx.get(ChannelState, channel.id), "receive")
                tx.set(channel, cursor=received.cursor)
        if not moved:
            await asyncio.sleep(began + SHORTEST_POLL - time.monotonic())

    async def _hear_unstored(
        self, channel: ChannelState, to: Recipient | None, received: Received | AgentdError
    ) -> None:
        self._caught_up.pop(channel.id, None)  # what waits will come late
        if isinstance(received, AgentdError):
            asked = received.retry_after if isinstance(received, Transient) else None
            await asyncio.sleep(max(UNSTORED_RETRY, asked.total_seconds() if asked else 0))
        else:
            await self._unstored.hear(channel, to, received.messages)
            await asyncio.sleep(UNSTORED_POLL)


async def _download(
    runtime: Runtime,
    connector: Channel,
    channel: ChannelState,
    to: Recipient | None,
    message: Incoming,
) -> list[Arrived]:
    """Put the owner's files in the chat's workspace, and say where."""

    async def save(handle: str) -> Arrived:
        file = await _fetch(runtime, connector, handle)
        arrived = await keep(runtime, file)
        return arrived._replace(sound=file) if message.spoken or is_sound(file.name) else arrived

    if not (message.files and to and message.sender == to.owner):
        return []
    if routing.is_guest(runtime.settings, channel.name):
        return []
    if was_received(runtime.db, channel.id, message.key):
        return []
    notes = [await guarded(save(handle)) for handle in message.files[:MOST_FILES]]
    if len(message.files) > MOST_FILES:
        notes.append(Arrived(f"More files came; only {MOST_FILES} are kept from one message"))
    return [n if isinstance(n, Arrived) else Arrived(f"{NOT_SAVED}{n}") for n in notes]


async def _fetch(runtime: Runtime, connector: Channel, handle: str) -> File:
    for pause in DOWNLOAD_PAUSES:
        with contextlib.suppress(Transient):
            return await connector.download(runtime.services(), handle)
        await asyncio.sleep(pause)
    return await connector.download(runtime.services(), handle)


def _take(
    runtime: Runtime,
    tx: Tx,
    channel: ChannelState,
    message: Incoming,
    saved: list[Arrived],
    is_late: bool,
) -> None:
    def answer(text: str) -> None:
        tx.add(channels.answer(runtime.settings, channel, Message(plain=text)))

    to = channels.recipient(runtime.settings, channel)
    pairs = channels.holds_code(tx, channel, message.text)
    if not (pairs or (to and message.sender == to.owner)):
        return
    if not add_received(tx, channel.id, message.key):
        return
    if channels.is_down(channel):  # they may have mended it from the phone, and await an answer
        tx.set(channel, send_at=None)
    if message.place and not message.problem:
        tx.set(channel, heard=message.sender, place=message.place)
    if pairs:
        tx.set(channel, "paired", owner=message.sender, code="", code_expires=None)
        is_guest = routing.is_guest(runtime.settings, channel.name)
        answer(
            f"Paired. {ONLY_ALERTS if is_guest else 'Say what you want watched or done, or /help.'}"
        )
    elif message.problem:
        answer(message.problem)
    else:
        voice.hear(runtime, tx, channel, message, saved, is_late)
