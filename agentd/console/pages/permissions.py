"""What the agent may do unasked, and what it may never do."""

from agentd.console.routes import Ask, page
from agentd.gate.operations import list_permissions
from agentd.shapes import Json


@page("/permissions")
async def permissions(ask: Ask) -> Json:
    return {"permissions": (await ask(list_permissions))["items"]}
