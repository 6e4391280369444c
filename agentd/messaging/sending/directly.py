"""Messages that go past the outbox, for when nothing can be stored."""

import logging
import os

from agentd.core.channels import Outgoing, Recipient
from agentd.core.errors import AgentdError
from agentd.core.messages import Message
from agentd.messaging import routing
from agentd.messaging.rows import ChannelState, Notification
from agentd.messaging.sending import carrying
from agentd.messaging.sending.copies import Reach
from agentd.runtime import Runtime

log = logging.getLogger(__name__)


def outgoing(said: Message) -> Outgoing:
    """It has no row to take its key from."""
    return Outgoing(f"direct-{os.urandom(8).hex()}", said.text, parts=said)


async def send(runtime: Runtime, channel: ChannelState, to: Recipient, said: Message) -> bool:
    """Whether it arrived."""
    outcome = await carrying.carry(runtime, channel, to, outgoing(said))
    if isinstance(outcome, AgentdError):
        log.warning("channel %s cannot send: %s", channel.name, outcome)
    return not isinstance(outcome, AgentdError)


async def to_owner(runtime: Runtime, reach: Reach, said: Message) -> bool:
    """A fault goes where the routes say, or else to the first of the owner's channels that works.
    Returns whether it arrived anywhere."""
    settings = runtime.settings
    names = routing.destinations(settings, Notification.of(said, kind="health"))
    own = [c.name for c in reach.owners if c.name in settings.channels]
    arrived = [await send(runtime, *reach.paired[name], said) for name in own if name in names]
    if any(arrived) and routing.USUAL not in names:
        return True
    for name in own:
        if name not in names and await send(runtime, *reach.paired[name], said):
            return True
    return any(arrived)
