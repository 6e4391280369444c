"""What the OpenAPI description cannot read from the code: each route's purpose and answer."""

from typing import Any, get_args

from agentd.api.routing import Json
from agentd.core import rows

REF = "#/components/schemas/"
TEXT, ID, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
TIME = TEXT | {"format": "date-time"}
ANY: Json = {}
OBJECT = {"type": "object"}


def having(**fields: Json) -> Json:
    """An answer has at least these fields."""
    return OBJECT | {"properties": fields, "required": list(fields)}


def _maybe(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def _array(item: Json) -> Json:
    return {"type": "array", "items": item}


def _choice(literal: Any) -> Json:
    return TEXT | {"enum": list(get_args(literal))}


def shape(name: str) -> Json:
    """A name in SHAPES, or "[name]" for a list of them."""
    if name.startswith("["):
        return having(items=_array(shape(name[1:-1])), next=_maybe(TEXT))
    return {"$ref": REF + name} if name else OBJECT


_EVENT = having(
    id=ID,
    **dict.fromkeys(("loop", "title", "text", "url", "author", "reason"), TEXT),
    key=_maybe(TEXT),
    time=TIME,
    data=ANY,
    state=_choice(rows.EventState),
)
SHAPES = {
    "Error": having(error=having(code=TEXT, message=TEXT)),
    "Mode": having(mode=_choice(rows.Mode)),
    "Status": having(
        mode=_choice(rows.Mode),
        counts=OBJECT,
        health=having(ok=FLAG, problems=_array(TEXT)),
        spend=having(usd={"type": "number"}),
    ),
    "Loop": having(
        id=ID,
        **dict.fromkeys(("name", "kind", "source", "when", "ask", "wakes", "batch"), TEXT),
        **dict.fromkeys(("task", "every", "error", "url"), _maybe(TEXT)),
        then=_choice(rows.Then),
        urgent=FLAG,
        options=OBJECT,
        state=_choice(rows.LoopState),
        last_check=_maybe(TIME),
    ),
    "Event": _EVENT,
    "UnsavedEvent": having(**_EVENT["properties"] | {"id": _maybe(ID)}),
    "Task": having(
        id=ID,
        **dict.fromkeys(("name", "goal", "done_when", "check", "next_step", "blocker"), TEXT),
        constraints=_array(TEXT),
        items=_array(having(title=TEXT, state={"enum": ["pending", "done", "stuck"]}, note=TEXT)),
        state=_choice(rows.TaskState),
        outcome=_maybe(_choice(rows.Outcome)),
        waiting_for=_maybe(TEXT),
        cost={"type": "number"},
    ),
    "Approval": having(id=ID, tool=TEXT, arguments=ANY, state=_choice(rows.ApprovalState)),
    "Action": having(id=ID, tool=TEXT, arguments=ANY, state=_choice(rows.ActionState)),
    "Notification": having(id=ID, text=TEXT, state=_choice(rows.NotificationState)),
    "Device": having(
        name=TEXT, state=TEXT, folders=_array(having(path=TEXT, access=_choice(rows.Access)))
    ),
    "Why": having(id=ID, kind=TEXT, chain=_array(OBJECT)),
    "Reply": having(reply=TEXT),
    "Accepted": having(events=_array(ID)),
    "Token": having(name=TEXT, scope=TEXT, loop=_maybe(TEXT)),
    "IssuedToken": having(name=TEXT, scope=TEXT, loop=_maybe(TEXT), token=TEXT),
}

# What each route is for, and the shape of its answer. One that is not here goes by its name.
ABOUT = {
    "GET /openapi.json": ("This description", ""),
    "GET /status": ("The mode, counts, health and today's spend", "Status"),
    "POST /pause": ("Let the current step finish, then start nothing", "Mode"),
    "POST /resume": ("Go on after a pause or a kill", "Mode"),
    "POST /kill": ("Cancel all work, and void pending approvals", "Mode"),
    "POST /budget/extend": ("Add to today's budget", ""),
    "POST /chat": ("Talk to the agent; answers when the turn ends or parks", "Reply"),
    "POST /chat/warm": ("Start the model's worker ahead of a turn", ""),
    "GET /messages": ("List the conversation", "[]"),
    "GET /notifications": ("List what the agent has told the owner", "[Notification]"),
    "GET /journal": ("List every change", "[]"),
    "GET /loops": ("List Loops", "[Loop]"),
    "POST /loops": ("Create a Loop", "Loop"),
    "GET /loops/{name}": ("Show a Loop", "Loop"),
    "PATCH /loops/{name}": ("Change a Loop's fields; `options` is replaced whole", "Loop"),
    "DELETE /loops/{name}": ("End a Loop, and keep its history", "Loop"),
    "POST /loops/{name}/pause": ("Pause or snooze a Loop", "Loop"),
    "POST /loops/{name}/resume": ("Resume a Loop after a pause or a failure", "Loop"),
    "POST /loops/{name}/poll": ("Check now; answers once the events are stored", "Loop"),
    "POST /loops/{name}/rotate": ("Replace a Loop's webhook URL", "Loop"),
    "POST /loops/{name}/test": ("Replay stored events under other rules", "[UnsavedEvent]"),
    "POST /preview": ("List what a source holds now, and save nothing", "[UnsavedEvent]"),
    "GET /events": ("List events", "[Event]"),
    "GET /events/{id}": ("Show an event", "Event"),
    "GET /examples": ("List what judges were taught", "[]"),
    "POST /examples": ("Teach a judge that an event was not relevant", ""),
    "DELETE /examples/{id}": ("Remove an example", ""),
    "POST /apply": ("Create or update Tasks and Loops, all or none", ""),
    "GET /export": ("The open Tasks and live Loops", ""),
    "GET /why/{id}": ("The causes of an event, action, approval or notification", "Why"),
    "GET /cost": ("What watching and working have cost", ""),
    "GET /tasks": ("List Tasks", "[Task]"),
    "POST /tasks": ("Create a Task", "Task"),
    "GET /tasks/{name}": ("Show a Task", "Task"),
    "PATCH /tasks/{name}": ("Change a Task's fields", "Task"),
    "POST /tasks/{name}/pause": ("Pause or snooze a Task", "Task"),
    "POST /tasks/{name}/resume": ("Resume a Task", "Task"),
    "POST /tasks/{name}/stop": ("Stop a Task for good", "Task"),
    "POST /tasks/{name}/tell": ("Give a Task a direction or an answer", "Task"),
    "POST /tasks/{name}/extend": ("Add to a Task's budget", "Task"),
    "POST /tasks/{name}/retry": ("Try a Task's stuck items again", "Task"),
    "POST /tasks/{name}/rollback": ("Put back the files that a Task wrote", ""),
    "POST /tasks/{name}/export": ("Pack a Task's record and workspace into a ZIP file", ""),
    "GET /runs": ("List Runs", "[]"),
    "GET /approvals": ("List approvals", "[Approval]"),
    "GET /approvals/{id}": ("Show an approval", "Approval"),
    "POST /approvals/{id}/approve": ("Allow an action", "Approval"),
    "POST /approvals/{id}/deny": ("Refuse an action", "Approval"),
    "POST /approvals/decide": ("Decide several approvals", "[Approval]"),
    "GET /actions": ("List actions", "[Action]"),
    "POST /actions/{id}/settle": ("Say what became of an action with no known outcome", "Action"),
    "POST /actions/{id}/undo": ("Put back the file that an action wrote", ""),
    "GET /grants": ("List the grants of open Tasks", "[]"),
    "POST /grants": ("Let a Task reach something without asking", ""),
    "DELETE /grants/{id}": ("Revoke a grant", ""),
    "GET /permissions": ("List everything that the agent may do now", "[]"),
    "DELETE /permissions/{id}": ("Take back a grant, rule, pin or unused approval", ""),
    "POST /rules": ("Add a rule that allows, asks or denies", ""),
    "POST /pins": ("Pin a secret to the one origin that may receive it", ""),
    "GET /devices": ("List Devices", "[Device]"),
    "POST /devices": ("Invite a Device", "Device"),
    "DELETE /devices/{name}": ("Remove a Device", ""),
    "POST /devices/{name}/share": ("Share a folder", "Device"),
    "POST /devices/{name}/revoke": ("Stop sharing one folder, or all", "Device"),
    "GET /channels": ("List channels and their health", "[]"),
    "POST /channels/{name}/pair": ("Make a pairing code", ""),
    "POST /channels/{name}/unpair": ("Forget a channel's owner", ""),
    "POST /channels/{name}/test": ("Send a test message", ""),
    "GET /memories": ("List or search memories", "[]"),
    "POST /memories": ("Add a memory", ""),
    "PATCH /memories/{id}": ("Reword a memory", ""),
    "DELETE /memories/{id}": ("Forget a memory", ""),
    "GET /backups": ("List the backups in the data folder", "[]"),
    "POST /backups": ("Take a backup", ""),
    "POST /reload": ("Read config.toml again", ""),
    "GET /skills": ("List skills", "[]"),
    "POST /console/links": ("Make a one-time sign-in link for the console", ""),
    "GET /console/sessions": ("List the browsers that are signed in", "[]"),
    "DELETE /console/sessions/{id}": ("Sign a browser out", ""),
    "GET /tokens": ("List the tokens for scripts", "[Token]"),
    "POST /tokens": ("Make a token; only this answer holds it", "IssuedToken"),
    "DELETE /tokens/{name}": ("Revoke a token", "Token"),
}

ERRORS = {
    400: "`invalid`: a wrong value or an unknown key",
    401: "`unauthorized`: a wrong token or signature",
    403: "`refused`: past what the agent or the token may do",
    404: "`not_found`",
    409: "`conflict`: a name in use, or something that has ended or is decided",
    413: "`too_large`",
    500: "`error`: a fault in agentd",
    502: "`failed`: something outside failed, and trying again cannot help",
    503: "`unavailable`, or `offline` for a Device: try again later",
    504: "`ambiguous`: an outside request may or may not have arrived",
}
