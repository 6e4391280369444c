"""Notifications are stored, then delivered. After a crash a repeat is better than a loss."""

import contextlib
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
            with contextlib.suppress(OSError):  # the API still has it when the terminal is gone
                print(f"[{time:%H:%M} #{notification.id}] {text.lstrip()}", flush=True)
        if batch:
            async with runtime.store.write() as tx:
                for notification in batch:
                    tx.set(notification, "delivered", state="delivered")
