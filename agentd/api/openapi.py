"""The OpenAPI description, made from the route table and the types that validate requests."""

import inspect
import re
from copy import copy
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, create_model
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema, models_json_schema

from agentd.api.agent import Said
from agentd.api.catalogue import ANY, ERRORS, FLAG, ID, OBJECT, REF, SHAPES, TEXT, having, shape
from agentd.api.routing import ROUTES, Json


def describe() -> Json:
    models = {route.given: _whole(route.given) for route in ROUTES if route.given}
    refs, found = models_json_schema(
        [(model, "validation") for model in models.values()], ref_template=REF + "{model}"
    )
    schemas = found["$defs"]
    given = {model: refs[whole, "validation"] for model, whole in models.items()}
    paths = _raw_paths(given[Said])
    for route in ROUTES:
        answers = {route.status: _answer("Done", shape(route.answer))}
        operation = _operation(route.path, route.summary, answers)
        if details := inspect.getdoc(route.handler):
            operation["description"] = details
        if route.given:
            schema = schemas[given[route.given]["$ref"].removeprefix(REF)]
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
            "responses": {str(n): _answer(text, shape("Error")) for n, text in ERRORS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _raw_paths(said: Json) -> dict[str, Json]:
    """The routes that do not take and give one JSON object."""
    accepted = shape("Accepted")
    taken = {202: _answer("Stored", accepted), 200: _answer("Nothing new: a repeat", accepted)}
    forms = {"application/json": ANY, "application/x-www-form-urlencoded": OBJECT}
    content = {kind: {"schema": schema} for kind, schema in (forms | {"text/plain": TEXT}).items()}
    delivery = {"requestBody": {"content": content}}
    no_token: Json = {"security": []}
    hook = _operation("/hooks/{hook}", "Send an event to a Loop's secret URL", taken) | no_token
    send = _operation("/loops/{name}/events", "Send an event to a webhook Loop", taken)
    line = {"anyOf": [having(text=TEXT), shape("Reply"), shape("Error")]}
    about = "JSON lines: pieces of `text`, then the reply or an error"
    lines = _answer(about, line, "application/x-ndjson")
    stream = _operation("/chat/stream", "Talk to the agent, and read as it writes", {200: lines})
    health = _operation("/healthz", "Whether it runs", {200: _answer("It does", having(ok=FLAG))})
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
