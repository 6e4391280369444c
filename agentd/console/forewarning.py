"""Tells the owner before a browser changes a chat app, which would outlast its sign-in.

It comes first, since the change may be what cuts the owner off.
"""

import asyncio
from contextlib import suppress
from typing import Any

from agentd.core.messages import Message
from agentd.messaging.operations import pair, unpair
from agentd.messaging.rows import Notification
from agentd.messaging.sending import copies
from agentd.operation import Operation
from agentd.runtime import Runtime
from agentd.secrets import references
from agentd.secrets.keeping import delete_secret, set_secret
from agentd.setup.operations import remove_channel, set_channel
from agentd.shapes import Json
from agentd.store.tables import columns

PATIENCE = 5  # seconds; an app that is down must not block its own repair
_DEEDS: dict[Operation[..., Any], str] = {
    set_channel: "is adding or changing a chat app",
    pair: "has asked for a code that pairs the chat app {}",
    unpair: "is unpairing the chat app {}",
    remove_channel: "is removing the chat app {}",
}
_ADVICE = "If that is not you, sign it out under Devices in the console, and look through Set-up."


async def before(runtime: Runtime, operation: Operation[..., Any], fields: Json) -> None:
    if not (deed := _deed(runtime, operation, str(fields.get("name", "")))):
        return
    if not (to := [each.name for each in copies.reach(runtime.db, runtime.settings).owners]):
        return
    said = Message(plain=f"A browser that is signed in {deed}. {_ADVICE}", priority="urgent")
    with runtime.store.hints.of(columns(Notification, "state")) as hint, suppress(TimeoutError):
        async with runtime.store.write() as tx:
            told = tx.add(Notification.of(said, kind="health", to=to))
        async with asyncio.timeout(PATIENCE):
            while runtime.db.get(Notification, told.id).state != "delivered":
                await hint.wait()
                hint.clear()


def _deed(runtime: Runtime, operation: Operation[..., Any], name: str) -> str:
    tables = runtime.settings.channels
    if operation in (set_secret, delete_secret):  # a token or a topic says whose app it is
        reference = f"secret:{name.removeprefix('secret:')}"
        users = (key.partition(".")[0] for key, it in references.within(tables) if it == reference)
        return next((f"is changing a secret of the chat app {user}" for user in users), "")
    is_real = operation is set_channel or name in tables
    return _DEEDS.get(operation, "").format(name) if is_real else ""
