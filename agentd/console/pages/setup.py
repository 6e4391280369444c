"""Set-up: the model, accounts, chat apps, preferences, secrets, health and backups."""

from agentd.console.routes import Ask, page
from agentd.maintenance.operations import list_settings
from agentd.shapes import Json


@page("/setup")
async def setup(ask: Ask) -> Json:
    return {"preferences": (await ask(list_settings))["items"]}
