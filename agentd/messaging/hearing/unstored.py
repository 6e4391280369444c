"""Hearing the owner while nothing can be stored.

No message is acknowledged, so the service hands each over again until it can be. The switches and
/status are answered at once, and are then passed over; the others wait.

A restart forgets what was answered. That is harmless but for a /resume, which would then undo a
later kill, or the pause of a restore. So its refusal is noted in the name of an empty file.
"""

import hashlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentd.core.channels import Incoming, Recipient
from agentd.core.messages import Message
from agentd.gate.queries import current_mode
from agentd.maintenance import storage
from agentd.messaging import commands, phone, routing
from agentd.messaging.queries import was_received
from agentd.messaging.rows import ChannelState
from agentd.messaging.sending import directly
from agentd.runs import control
from agentd.runtime import Runtime

MOST_REMEMBERED = 1000
WAITS = "Your message waits until agentd can store it."


class Unstored:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._answered: deque[tuple[int, str]] = deque(maxlen=MOST_REMEMBERED)
        self._waiting: deque[tuple[int, str]] = deque(maxlen=MOST_REMEMBERED)

    def was_answered(self, channel: ChannelState, message: Incoming) -> bool:
        return (channel.id, message.key) in self._answered or self._note(channel, message).exists()

    def stored(self, channel: ChannelState, message: Incoming) -> None:
        """The database now knows that it was received."""
        with suppress(OSError):
            self._note(channel, message).unlink()

    async def hear(
        self, channel: ChannelState, to: Recipient | None, messages: Sequence[Incoming]
    ) -> None:
        runtime = self._runtime
        if not to or routing.is_guest(runtime.settings, channel.name):
            return
        answers = []
        for message in messages:
            if message.sender == to.owner and self._is_new(channel, message):
                answer = self._obey(channel, message)
                (self._answered if answer else self._waiting).append((channel.id, message.key))
                answers.append(answer or WAITS)
        if answers:
            text = "\n".join([*dict.fromkeys(answers), "", storage.problem(runtime)])
            await directly.send(runtime, channel, to, phone.fitted(Message(plain=text)))

    def _is_new(self, channel: ChannelState, message: Incoming) -> bool:
        if self.was_answered(channel, message) or (channel.id, message.key) in self._waiting:
            return False
        with self._runtime.store.health.despite_damage():
            return not was_received(self._runtime.db, channel.id, message.key)
        return True

    def _obey(self, channel: ChannelState, message: Incoming) -> str:
        """The answer, if it is a command that does not wait."""
        runtime, text = self._runtime, "" if message.spoken else message.text.strip().lower()
        if mode := commands.stop_in(message.button or text):
            return f"agentd is {control.hold(runtime, mode)}."
        if "/resume" in (text, message.button):  # if it waited, it could undo a later /kill
            with suppress(OSError):
                self._note(channel, message).touch(mode=0o600)
            return "Nothing was resumed. Ask again once agentd can store it."
        if text != "/status":
            return ""
        with runtime.store.health.despite_damage():
            return f"agentd is {current_mode(runtime.db)}, but can do no work."
        return "agentd can do no work."

    def _note(self, channel: ChannelState, message: Incoming) -> Path:
        digest = hashlib.sha256(ascii((channel.name, message.key)).encode()).hexdigest()
        return self._runtime.home.data / f"refused-{digest[:16]}"
