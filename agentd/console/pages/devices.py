"""Devices, chat apps and signed-in browsers."""

from agentd.console.routes import Ask, page
from agentd.devices.operations import list_devices
from agentd.messaging.operations import list_channels
from agentd.secrets.operations import list_sessions
from agentd.shapes import Json


@page("/devices")
async def devices(ask: Ask) -> Json:
    return {
        "devices": (await ask(list_devices))["items"],
        "channels": (await ask(list_channels))["items"],
        "sessions": (await ask(list_sessions))["items"],
    }
