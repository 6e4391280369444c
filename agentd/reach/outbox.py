"""Notifications are stored, then delivered. After a crash a repeat is better than a loss."""

import asyncio
import contextlib
import sys
import textwrap

from agentd.core.rows import Notification
from agentd.core.text import printable
from agentd.worker import Worker


class Outbox(Worker):
    columns = ("notification.state",)

    async def step(self) -> None:
        runtime = self.runtime
        batch = runtime.db.all(Notification, "state != 'delivered' ORDER BY id LIMIT 100")
        for notification in batch:
            time = notification.created.astimezone(runtime.settings.zone)
            # Indented, so that outside text cannot pass for a notification of its own.
            text = textwrap.indent(printable(runtime.secrets.scrub(notification.text)), "  ")
            # In a thread, so that a terminal that has stopped reading holds up nothing else.
            await asyncio.to_thread(_show, f"[{time:%H:%M} #{notification.id}] {text.lstrip()}")
        if batch:
            async with runtime.store.write() as tx:
                for notification in batch:
                    tx.set(notification, "delivered", state="delivered")


def _show(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with contextlib.suppress(OSError):  # the API still has it when the terminal is gone
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
