"""The OpenAPI description, made from the route table and the types that validate requests."""

import inspect
import re
from copy import copy
from importlib.metadata import version
from typing import Any, get_args

from pydantic import BaseModel, create_model
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema, models_json_schema

from agentd.api.agent import Said
from agentd.api.routing import ROUTES, Json
from agentd.core import rows

_REF = "#/components/schemas/"
TEXT, ID, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
TIME = TEXT | {"format": "date-time"}
ANY: Json = {}
OBJECT = {"type": "object"}


def _object(**fields: Json) -> Json:
    """An answer has at least these fields."""
    return OBJECT | {"properties": fields, "required": list(fields)}


def _maybe(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def _array(item: Json) -> Json:
    return {"type": "array", "items": item}


def _choice(literal: Any) -> Json:
    return TEXT | {"enum": list(get_args(literal))}


def _shape(name: str) -> Json:
    """A name in SHAPES, or "[name]" for a list of them."""
    if name.startswith("["):
        return _object(items=_array(_shape(name[1:-1])), next=_maybe(TEXT))
    return {"$ref": _REF + name} if name else OBJECT


_EVENT = _object(
    id=ID,
    **dict.fromkeys(("loop", "title", "text", "url", "author", "reason"), TEXT),
    key=_maybe(TEXT),
    time=TIME,
    data=ANY,
    state=_choice(rows.EventState),
)
SHAPES = {
    "Error": _object(error=_object(code=TEXT, message=TEXT)),
    "Mode": _object(mode=_choice(rows.Mode)),
    "Status": _object(
        mode=_choice(rows.Mode),
        counts=OBJECT,
        health=_object(ok=FLAG, problems=_array(TEXT)),
        spend=_object(usd={"type": "number"}),
    ),
    "Loop": _object(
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
    "UnsavedEvent": _object(**_EVENT["properties"] | {"id": _maybe(ID)}),
    "Task": _object(
        id=ID,
        **dict.fromkeys(("name", "goal", "done_when", "check", "next_step", "blocker"), TEXT),
        constraints=_array(TEXT),
        items=_array(_object(title=TEXT, state={"enum": ["pending", "done", "stuck"]}, note=TEXT)),
        state=_choice(rows.TaskState),
        outcome=_maybe(_choice(rows.Outcome)),
        waiting_for=_maybe(TEXT),
        cost={"type": "number"},
    ),
    "Approval": _object(id=ID, tool=TEXT, arguments=ANY, state=_choice(rows.ApprovalState)),
    "Action": _object(id=ID, tool=TEXT, arguments=ANY, state=_choice(rows.ActionState)),
    "Notification": _object(id=ID, text=TEXT, state=_choice(rows.NotificationState)),
    "Device": _object(
        name=TEXT, state=TEXT, folders=_array(_object(path=TEXT, access=_choice(rows.Access)))
    ),
    "Why": _object(id=ID, kind=TEXT, chain=_array(OBJECT)),
    "Reply": _object(reply=TEXT),
    "Accepted": _object(events=_array(ID)),
    "Token": _object(name=TEXT, scope=TEXT, loop=_maybe(TEXT)),
    "IssuedToken": _object(name=TEXT, scope=TEXT, loop=_maybe(TEXT), token=TEXT),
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
    503: "`unavailable`: try again later",
    504: "`ambiguous`: an outside request may or may not have arrived",
}


def describe() -> Json:
    models = {route.given: _whole(route.given) for route in ROUTES if route.given}
    refs, found = models_json_schema(
        [(model, "validation") for model in models.values()], ref_template=_REF + "{model}"
    )
    schemas = found["$defs"]
    given = {model: refs[whole, "validation"] for model, whole in models.items()}
    paths = _raw_paths(given[Said])
    for route in ROUTES:
        usual = route.handler.__name__.replace("_", " ").capitalize(), ""
        summary, shape = ABOUT.get(f"{route.method} {route.path}", usual)
        operation = _operation(route.path, summary, {route.status: _answer("Done", _shape(shape))})
        if details := inspect.getdoc(route.handler):
            operation["description"] = details
        if route.given:
            schema = schemas[given[route.given]["$ref"].removeprefix(_REF)]
            if route.method == "GET":
                operation["parameters"] += _query(schema)
            else:
                operation["requestBody"] = _body(given[route.given], "required" in schema)
        paths.setdefault(f"/api/v1{route.path}", {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "agentd",
            "version": version("agentd-daemon"),
            "description": "Answers may hold more fields than are named here. Lists are newest "
            "first; pass `next` as `cursor` for the following page.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas | SHAPES,
            "responses": {str(n): _answer(text, _shape("Error")) for n, text in ERRORS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _raw_paths(said: Json) -> dict[str, Json]:
    """The routes that do not take and give one JSON object."""
    accepted = _shape("Accepted")
    taken = {202: _answer("Stored", accepted), 200: _answer("Nothing new: a repeat", accepted)}
    forms = {"application/json": ANY, "application/x-www-form-urlencoded": OBJECT}
    content = {kind: {"schema": schema} for kind, schema in (forms | {"text/plain": TEXT}).items()}
    delivery = {"requestBody": {"content": content}}
    no_token: Json = {"security": []}
    hook = _operation("/hooks/{hook}", "Send an event to a Loop's secret URL", taken) | no_token
    send = _operation("/loops/{name}/events", "Send an event to a webhook Loop", taken)
    line = {"anyOf": [_object(text=TEXT), _shape("Reply"), _shape("Error")]}
    about = "JSON lines: pieces of `text`, then the reply or an error"
    lines = _answer(about, line, "application/x-ndjson")
    stream = _operation("/chat/stream", "Talk to the agent, and read as it writes", {200: lines})
    health = _operation("/healthz", "Whether it runs", {200: _answer("It does", _object(ok=FLAG))})
    figures = {200: _answer("Prometheus's text format", TEXT, "text/plain")}
    return {
        "/metrics": {"get": _operation("/metrics", "Metrics for Prometheus", figures)},
        "/healthz": {"get": health | no_token},
        "/hooks/{hook}": {"post": hook | delivery, "put": hook | delivery, "get": hook},
        "/api/v1/loops/{name}/events": {"post": send | delivery},
        "/api/v1/chat/stream": {"post": stream | {"requestBody": _body(said, True)}},
    }


def _whole(model: type[BaseModel]) -> type[BaseModel]:
    """With the fields that are hidden or abridged in a tool's schema to save tokens."""
    restored: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        kept = [m for m in field.metadata if type(m) not in (SkipJsonSchema, WithJsonSchema)]
        if kept != field.metadata:
            plain = copy(field)
            plain.metadata = kept
            restored[name] = field.annotation, plain
    return create_model(model.__name__, __base__=model, **restored) if restored else model


def _operation(path: str, summary: str, answers: dict[int, Json]) -> Json:
    parts = {"id": ID | {"minimum": 0, "maximum": 10**18 - 1}}
    errors = {str(status): {"$ref": f"#/components/responses/{status}"} for status in ERRORS}
    return {
        "summary": summary,
        "tags": [path.split("/")[1]],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": parts.get(name, TEXT)}
            for name in re.findall(r"\{(\w+)\}", path)
        ],
        "responses": {str(status): answer for status, answer in answers.items()} | errors,
    }


def _query(schema: Json) -> list[Json]:
    """A query cannot say null; a parameter is left out instead."""
    parameters = []
    for name, field in schema["properties"].items():
        plain = {key: value for key, value in field.items() if key != "anyOf" and value is not None}
        plain |= field.get("anyOf", [{}])[0]
        required = name in schema.get("required", ())
        parameters.append({"name": name, "in": "query", "required": required, "schema": plain})
    return parameters


def _body(schema: Json, required: bool) -> Json:
    return {"required": required, "content": {"application/json": {"schema": schema}}}


def _answer(description: str, schema: Json, kind: str = "application/json") -> Json:
    return {"description": description, "content": {kind: {"schema": schema}}}
