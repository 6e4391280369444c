"""Tools as the model sees them: in full for a capable model, and lean for a small one."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from agentd import plugins
from agentd.core.errors import Invalid
from agentd.core.tools import Tool
from agentd.models.contract import ToolSchema
from agentd.support.bounded_json import parse_json
from agentd.support.field_help import RARE
from agentd.tools.loops import ChangeLoop, CreateLoop

Schema = dict[str, Any]

# pydantic enforces these anyway, and they would cost tokens in every request.
_UNSAID = {"title", "default", "additionalProperties", "maxLength", "minLength", "maxItems"}
_UNSAID |= {"minItems", "minimum", "maximum", "exclusiveMinimum", "propertyNames", "pattern"}
_REWRITTEN = {"anyOf", "oneOf", "discriminator", "prefixItems", "$ref", "$defs"}
_MORE = "more"  # the object in which rare fields are given


@cache
def full(tool: type[Tool[Any]]) -> ToolSchema:
    description = " ".join(_paragraphs(tool))
    if tool is CreateLoop:  # the kinds speak for themselves, in place of its short list of them
        kinds = (f"- {name}: {each['about']}" for name, each in plugins.kind_manuals().items())
        description = "\n".join(["Set a reminder, or watch a source. Kinds:", *kinds])
    return ToolSchema(tool.tool, description, _with_objects_as_text(_parameters(tool)))


@cache
def lean(tool: type[Tool[Any]]) -> ToolSchema:
    """The docstring's first paragraph, and arguments that are only named."""
    parameters = _undescribed(_parameters(tool))
    for field in parameters["properties"].values():
        if field.get("type") == "object":
            field.pop("properties", None)
            field.pop("required", None)
    return ToolSchema(tool.tool, _paragraphs(tool)[0], parameters)


def decoded(tool: type[Tool[Any]], arguments: dict[str, Any]) -> dict[str, Any]:
    """With the objects that were given as JSON text read."""
    parameters = _parameters(tool)
    if tool is ChangeLoop:  # listing a Loop's fields twice would cost every request 1,000 tokens
        parameters = {"properties": {"changes": _parameters(CreateLoop)}}
    return dict(_decoded(parameters, arguments, tool.tool))


def unfolded(tool: type[Tool[Any]]) -> Schema:
    """Its arguments as they are declared, each in its own place."""
    # Asked itself, the tool would build its validator and keep it, though it may never be called.
    schema = TypeAdapter(tool).json_schema()
    return _plain(schema, schema.get("$defs", {}))


def _paragraphs(tool: type[Tool[Any]]) -> list[str]:
    return [" ".join(text.split()) for text in inspect.cleandoc(tool.__doc__ or "").split("\n\n")]


@cache
def _parameters(tool: type[Tool[Any]]) -> Schema:
    parameters = unfolded(tool)
    parameters.pop("description", None)
    if tool is CreateLoop:
        parameters["properties"]["options"] |= {"properties": _options()}
    return _folded(parameters)


def _options() -> Schema:
    """Those of all kinds in one object, since not every provider takes a choice of objects."""
    uses: dict[str, dict[str, Schema]] = defaultdict(dict)
    rare = defaultdict(list)
    for kind, manual in plugins.kind_manuals().items():
        for name, option in manual["options"].items():
            if option.get(RARE):
                rare[name].append(kind)
            else:
                uses[name][kind] = _plain(option, manual.get("$defs", {}))
    groups = defaultdict(list)  # an option that several kinds share is named once
    for name, kinds in rare.items():
        groups["/".join(kinds)].append(name)
    named = "; ".join(f"{kinds}: {', '.join(names)}" for kinds, names in groups.items())
    more = {"type": "object", "description": f"others; see `show`. {named}"}
    return {name: _merged(by_kind) for name, by_kind in uses.items()} | {_MORE: more}


def _folded(schema: Schema) -> Schema:
    """With each object's rare fields in one."""
    schema |= _inner(schema, _folded)
    fields = schema.get("properties", {})
    if rare := {name: fields.pop(name) for name in list(fields) if fields[name].get(RARE)}:
        said = "; ".join(f"{name}: {field['description']}" for name, field in rare.items())
        fields[_MORE] = {"type": "object", "description": said}
    return schema


def _merged(by_kind: dict[str, Schema]) -> Schema:
    meanings, types = defaultdict(list), []
    for kind, option in by_kind.items():
        meanings[option.get("description", "")].append(kind)
        if (bare := _undescribed(option)) not in types:
            types.append(bare)
    said = "; ".join(
        f"{', '.join(kinds)}: {text}".removesuffix(": ") for text, kinds in meanings.items()
    )
    return (types[0] if len(types) == 1 else {"anyOf": types}) | {"description": said}


def _plain(schema: Schema, shared: Schema) -> Schema:
    """Without references and nulls, which not every provider follows."""
    offered = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    choices = [choice for choice in offered if choice != {"type": "null"}]
    rest = {key: value for key, value in schema.items() if key not in _REWRITTEN}
    if "prefixItems" in schema:  # a tuple
        rest["items"] = {"anyOf": schema["prefixItems"]}
    if len(choices) == 1:
        return _plain(choices[0] | rest, shared)
    if "$ref" in schema:
        # Left out below, since a type that holds itself would never end.
        others = dict(shared)
        target = others.pop(schema["$ref"].rpartition("/")[2], {"type": "object"})
        return _plain(target | rest, others)
    plain = {key: value for key, value in rest.items() if key not in _UNSAID}
    if choices:
        plain["anyOf"] = [_plain(choice, shared) for choice in choices]
    return plain | _inner(plain, lambda part: _plain(part, shared))


def _undescribed(schema: Schema) -> Schema:
    bare = {key: value for key, value in schema.items() if key != "description"}
    return bare | _inner(bare, _undescribed)


def _with_objects_as_text(schema: Schema) -> Schema:
    """Gemini and OpenAI's strict mode fill an object that names no keys with {}."""
    if schema.get("type") == "object" and "properties" not in schema:
        about = ["JSON text", schema.get("description")]
        return {"type": "string", "description": ": ".join(filter(None, about))}
    return schema | _inner(schema, _with_objects_as_text)


def _inner(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """The schemas of its items and properties, each changed."""
    inner = {}
    if "items" in schema:
        inner["items"] = change(schema["items"])
    if "properties" in schema:
        inner["properties"] = {name: change(part) for name, part in schema["properties"].items()}
    return inner


def _decoded(schema: Schema, value: Any, name: str) -> Any:
    if schema.get("type") == "object" and isinstance(value, str):
        try:
            value = parse_json(value or "{}")
        except Invalid as error:
            raise Invalid(f"{name}: write a JSON object ({error})") from None
    if isinstance(value, dict) and (fields := schema.get("properties")):
        value = {k: _decoded(fields.get(k, {}), v, k) for k, v in value.items()}
        if _MORE in fields and isinstance(value.get(_MORE, 0), dict | None):
            value |= value.pop(_MORE) or {}
    if isinstance(value, list) and "items" in schema:
        return [_decoded(schema["items"], each, name) for each in value]
    return value
