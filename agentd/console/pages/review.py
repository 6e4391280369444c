"""What waits for the owner's decision."""

from agentd.console.routes import Ask, page
from agentd.gate.operations import list_actions, list_approvals
from agentd.shapes import Json
from agentd.tasks.operations import list_tasks


@page("/review")
async def review(ask: Ask) -> Json:
    pending = await ask(list_approvals, state="pending")
    unknown = await ask(list_actions, state="unknown")
    stalled = await ask(list_tasks, state="needs_review")
    listed = {each["task"] for each in pending["items"] + unknown["items"]}
    return {
        "approvals": pending["items"][::-1],
        "unknown": unknown["items"],
        "questions": [task for task in stalled["items"] if task["name"] not in listed],
    }
