"""A message with a recording waits in the database for its transcript, and later ones behind it."""

import logging
from base64 import b64decode, b64encode
from dataclasses import asdict, replace

from agentd.core.channels import File, Incoming
from agentd.core.errors import AgentdError, Transient
from agentd.core.messages import Message
from agentd.core.tools import Image
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.messaging import channels, commands, phone, routing
from agentd.messaging.hearing.files import NOT_SAVED, Arrived
from agentd.messaging.hearing.meaning import LONGEST, Hearing
from agentd.messaging.queries import count_unheard, first_unheard
from agentd.messaging.rows import ChannelState, Unheard
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.store.tables import columns
from agentd.support.text import clip, printable
from agentd.worker import Worker

log = logging.getLogger(__name__)
MOST_WAITING = 30


def hear(
    runtime: Runtime,
    tx: Tx,
    channel: ChannelState,
    message: Incoming,
    saved: list[Arrived],
    is_late: bool,
) -> None:
    """Act on it now, or in its turn. A command or a press never waits."""
    sounds = [file.sound for file in saved if file.sound]
    notes = [file.note for file in saved]
    is_press = message.button or message.decision is not None
    is_at_once = is_press or (commands.parse(message.text.strip()) and not message.spoken)
    is_guest = routing.is_guest(runtime.settings, channel.name)
    waiting = count_unheard(tx, channel.id)
    if is_at_once or is_guest or not (sounds or message.spoken or waiting):
        Hearing(runtime, tx, channel, message, saved, is_late).act()
    elif message.spoken and not sounds:
        why = " ".join(notes).removeprefix(NOT_SAVED)
        _say(runtime, tx, channel, f"I could not fetch your voice note: {why}.")
    elif waiting >= MOST_WAITING:
        text = f"{waiting} messages wait for a transcript, so send that one again later."
        _say(runtime, tx, channel, text)
    else:
        name, content = sounds[0] if sounds else ("", None)
        if len(sounds) > 1:
            notes.append("Only the first recording of a message is transcribed")
        unheard = Unheard(
            channel=channel.id,
            incoming=asdict(message),
            saved=notes,
            photos=[b64encode(image.data).decode() for file in saved for image in file.images],
            name=name,
            sound=content,
        )
        tx.add(unheard)


class Transcriber(Worker):
    """One recording at a time, since Whisper takes every core."""

    watches = (*columns(Unheard), *columns(Agent, "mode"))

    async def step(self) -> None:
        runtime = self.runtime
        mode = current_mode(runtime.db)
        if self.jobs:
            if mode != "running":
                next(iter(self.jobs.values())).cancel()
        elif unheard := first_unheard(runtime.db):
            if unheard.sound is None:
                await self._release(unheard, "")
            elif mode != "running":
                why = f"agentd is {mode}; say /resume, then send it again"
                await self._release(unheard, Transient(why))
            else:
                self.spawn(unheard.id, self._transcribe(unheard, File(unheard.name, unheard.sound)))

    async def _transcribe(self, unheard: Unheard, file: File) -> None:
        from agentd.models.speech import transcribing

        heard: str | AgentdError
        try:
            heard = clip(printable(await transcribing.transcribe(self.runtime, file)), LONGEST)
        except AgentdError as error:
            heard = error
        except Exception as error:  # or it would be tried for ever, with every message behind it
            log.exception("transcribing crashed")
            heard = Transient(f"it crashed ({type(error).__name__}); see the log")
        await self._release(unheard, heard)

    async def _release(self, unheard: Unheard, heard: str | AgentdError) -> None:
        runtime = self.runtime
        async with runtime.store.write(unheard.id) as tx:
            if not tx.maybe(Unheard, unheard.id):  # a job was cancelled during its commit
                return
            tx.remove(unheard, "heard")
            channel = tx.get(ChannelState, unheard.channel)
            if not _is_still_paired(runtime, channel, unheard.incoming["sender"]):
                return
            message, saved = Incoming(**unheard.incoming), unheard.saved
            if message.spoken:
                _say(runtime, tx, channel, _shown(heard))
                if heard and isinstance(heard, str):
                    text = f"{heard}\n{message.text}".strip()
                    message, saved = replace(message, text=text, files=()), []
                elif message.text.strip():  # what was typed with it still counts
                    message, saved = replace(message, spoken=False), [*saved, _noted(heard)]
                else:
                    return
            elif unheard.sound is not None:
                saved = [*saved, _noted(heard)]
            images = [Image(b64decode(photo)) for photo in unheard.photos]
            files = [Arrived("\n".join(saved), images)] if saved else []
            # It is late: what has been said meanwhile is not what a bare yes was meant for.
            Hearing(runtime, tx, channel, message, files, is_late=True).act()


def _is_still_paired(runtime: Runtime, channel: ChannelState, sender: str) -> bool:
    is_there = any(
        each.id == channel.id for each in channels.configured(runtime.db, runtime.settings)
    )
    to = channels.recipient(runtime.settings, channel) if is_there else None
    return bool(to and to.owner == sender)


def _shown(heard: str | AgentdError) -> str:
    if isinstance(heard, str):
        return f"I heard: {heard}" if heard else "I heard no words in your voice note."
    return phone.worded(f"I could not listen to your voice note: {str(heard).rstrip('.')}.")


def _noted(heard: str | AgentdError) -> str:
    """For the model, as outside text."""
    if isinstance(heard, str):
        return f"The recording says: {heard}" if heard else "No words were heard in the recording"
    return f"The recording was not transcribed: {heard}"


def _say(runtime: Runtime, tx: Tx, channel: ChannelState, text: str) -> None:
    tx.add(channels.answer(runtime.settings, channel, Message(plain=text)))
