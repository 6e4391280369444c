"""An action in the owner's words: what it was, and what became of it."""

from agentd.gate import rules
from agentd.gate.queries import latest_approval
from agentd.gate.rows import Action
from agentd.store.db import Db

# For a call that has no summary. The other tools' names read well with spaces.
_TOOLS = {
    "notify": "Tell you something",
    "ask_user": "Ask you a question",
    "wait": "Wait",
    "finish": "Finish the Task",
    "finish_item": "Finish an item of the plan",
    "update_task": "Update its notes and plan",
    "set_contract": "Say when the Task is done",
    "create_task": "Create a Task",
    "tell_task": "Tell a Task something",
    "create_loop": "Create a Loop",
    "change_loop": "Change a Loop",
    "request_grant": "Ask for a permission",
    "control": "Pause, resume or end something",
    "configure": "Change a setting",
    "show": "Look up a Task or Loop",
    "load_tools": "Get more tools ready",
    "http_request": "Reach a web address",
    "mcp_call": "Use a connected service",
    "mcp_tools": "See what the connected services offer",
    "not_relevant": "Mark something as not relevant",
    "read_events": "Read what has come in",
    "verdict": "Judge the Task's work",
}


def name(action: Action) -> str:
    if action.summary not in ("", action.tool):
        return action.summary
    return _TOOLS.get(action.tool) or action.tool.replace("_", " ").capitalize()


def denial(db: Db, action: Action) -> str:
    """Who stopped one that is `denied`, as the rest of a sentence about it."""
    approval = latest_approval(db, action.id)
    if approval and approval.state == "denied":
        return "was denied by you"
    if approval and approval.state == "expired":
        return "was not done, since you did not answer in time"
    if approval and approval.state == "void":
        return "was not done, since the request was withdrawn"
    if rules.OWNERS in action.failure:
        return "was refused, since a rule of yours forbids it"
    return f"was refused by agentd: {action.failure}"
