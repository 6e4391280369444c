"""Devices with their shared folders, and signed-in browsers."""

from agentd.console.routes import LONGEST_LIST, Ask, Form, Query, action, page, paged
from agentd.devices.operations import list_devices, revoke
from agentd.secrets.operations import list_sessions
from agentd.shapes import Json


@page("/devices")
async def devices(ask: Ask, query: Query) -> Json:
    return {
        "devices": await ask(list_devices, **paged(query)),
        "sessions": await ask(list_sessions, limit=LONGEST_LIST, cursor=query.get("browsers")),
    }


@action("/do/devices/{name}/unshare", uses=[revoke])
async def unshare(ask: Ask, form: Form, name: str) -> None:
    """The path goes as it is: trimmed like a typed field, it could name another folder."""
    await ask(revoke, name=name, path=form.get("path", ""))
