"""Run a plug-in without a daemon."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from agentd.core.errors import Permanent
from agentd.core.kinds import Context
from agentd.core.services import Connections, Services
from agentd.core.settings import Settings
from agentd.gate.network import Network
from agentd.tools.contract import Lender


class TaskCall(Lender):
    is_chat = False


def make_services(cache, now=lambda: datetime.now(UTC), **settings):
    """Real services, except that secrets are only in memory. Close `.connections` afterwards."""
    kept = {}

    async def keep_secret(name, value):
        kept[f"secret:{name}"] = value

    async def secret(reference):
        try:
            return kept.get(reference) or os.environ[reference.removeprefix("env:")]
        except KeyError:
            raise Permanent(f"{reference} is not set") from None

    settings = Settings.model_validate({"timezone": "UTC", **settings})
    return Services(settings, now, Network(), secret, keep_secret, Connections(), cache)


class Watcher:
    """Keeps a kind's checkpoint and keys as the host does, and returns what is new."""

    def __init__(self, kind, services, source):
        self.kind, self.seen, self.checkpoint, self.found = kind, set(), None, None
        context = Context(services, "test", source, services.now(), self.seen.__contains__)
        self.context = replace(context, source=kind.vet(context))

    async def check(self):
        silent = self.checkpoint is None and self.kind.baseline
        self.found = await self.kind.check(self.context, self.checkpoint)
        new = []
        for item in self.found.items:
            if (item.announce or not silent) and self.seen.isdisjoint(item.keys):
                new.append(item)
            self.seen.update(item.keys)
        self.seen.update(self.found.known)
        self.checkpoint = self.found.checkpoint
        return new
