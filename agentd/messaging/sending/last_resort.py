"""Reaching the owner with no database, by config.toml and a copy of who is paired."""

import asyncio
import json
import logging
from contextlib import suppress

from agentd.config.home import Home, write_private
from agentd.core.errors import AgentdError, Ambiguous
from agentd.core.messages import Message
from agentd.core.services import Connections, Services
from agentd.core.settings import Settings
from agentd.gate.network import Network
from agentd.messaging import channels, routing
from agentd.messaging.rows import ChannelState
from agentd.messaging.sending import carrying, directly
from agentd.messaging.sending.copies import Reach
from agentd.secrets.store import Secrets
from agentd.support.clock import SystemClock

log = logging.getLogger(__name__)
DEADLINE = 20  # seconds for a channel
_FILE = "paired.json"


def remember(home: Home, reach: Reach) -> None:
    paired = {f"{c.kind}:{c.name}": [c.owner, c.heard, c.place] for c in reach.owners}
    if paired != _remembered(home):
        with suppress(OSError), home.editing():
            write_private(home.data / _FILE, json.dumps(paired))


async def send(home: Home, settings: Settings, text: str) -> bool:
    """On the first of the owner's channels that works. Returns whether it may have arrived."""
    secrets, connections = Secrets(home), Connections()
    services = Services(
        settings,
        SystemClock().now,
        Network(None),
        secrets.resolve,
        secrets.set,
        connections,
        home.cache,
        secrets.scrub,
        home.data / "connectors",
    )
    outgoing, paired = directly.outgoing(Message(plain=text, priority="urgent")), _remembered(home)
    try:
        for name, table in settings.channels.items():
            kind = table["kind"]
            owner, heard, place = paired.get(f"{kind}:{name}", ("", "", ""))
            channel = ChannelState(name=name, kind=kind, owner=owner, heard=heard, place=place)
            to = channels.recipient(settings, channel)
            if not to or routing.is_guest(settings, name):
                continue
            sending = channels.connector(settings, channel).send(services, to, outgoing)
            outcome = await carrying.guarded(asyncio.wait_for(sending, DEADLINE))
            if not isinstance(outcome, AgentdError) or isinstance(outcome, Ambiguous):
                return True
            log.warning("channel %s cannot send: %s", name, secrets.scrub(str(outcome)))
        return False
    finally:
        await connections.close()


def _remembered(home: Home) -> dict[str, list[str]]:
    try:
        return dict(json.loads((home.data / _FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
