"""Stored values as the fields of a form, and what the owner changed in them.

A field that comes back as it was shown changes nothing, so no value is respelled by being looked
at, and none that was changed elsewhere meanwhile is put back.
"""

import copy
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentd.console.hiding import Scrub, in_field
from agentd.core.errors import Conflict, Invalid
from agentd.shapes import Json
from agentd.support.bounded_json import parse_json
from agentd.support.text import with_point

Kind = Literal["text", "prose", "lines", "number", "time", "switch", "json"]
_PROSE = ("body", "content", "goal", "message", "new", "notes", "old", "payload", "text", "work")
_ADDRESSES = ("to", "cc", "bcc", "recipients")
_ADDRESS = re.compile(r'(?:"[^"\n]*"|[^,;\n])+')  # a name in quotes may hold a comma
_SCHEMA_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


@dataclass(frozen=True)
class Input:
    path: tuple[str, ...]
    label: str
    kind: Kind = "text"
    value: Any = None
    hint: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    group: str = ""  # the heading under which it is folded away
    emptied: Any = None  # its value once it has been emptied

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def text(self) -> str:
        if self.value is None:
            return ""
        if self.kind == "switch":
            return "true" if self.value else ""
        if self.kind == "json":
            return json.dumps(self.value, indent=2, ensure_ascii=False) if self.value else ""
        return _unix("\n".join(self.value) if self.kind == "lines" else str(self.value))

    @property
    def mark(self) -> str:
        """Sent along as `was.NAME`."""
        return _mark(self.text)

    def read(self, text: str) -> Any:
        if self.kind == "switch":
            return bool(text)
        if self.kind == "lines":
            lines = _ADDRESS.findall(text) if self.name in _ADDRESSES else text.split("\n")
            return [line.strip() for line in lines if line.strip()]
        if not text.strip():
            return self.emptied
        if self.kind in ("number", "json"):
            try:
                return parse_json(with_point(text) if self.kind == "number" else text)
            except Invalid as error:
                why = "write a number, such as 0.5" if self.kind == "number" else error
                raise Invalid(f"{self.label}: {why}") from None
        return text.replace("\n", "\r\n") if "\r\n" in str(self.value) else text


def changes(inputs: Sequence[Input], form: Mapping[str, str], stored: Json, scrub: Scrub) -> Json:
    """The new values by their outermost names. What else `stored` has under those is kept."""
    changed: Json = {}
    for each in inputs:
        if each.name not in form and f"was.{each.name}" not in form:
            continue
        text, was = _unix(form.get(each.name, "")), form.get(f"was.{each.name}", each.mark)
        if _mark(text) in (was, each.mark) or text == in_field(each.text, scrub):
            continue
        if was != each.mark:
            raise Conflict(
                f"Not saved: “{each.label}” was changed elsewhere while you were editing. "
                "Copy what you typed, then reload the page to see the other version."
            )
        outermost, *inner = each.path
        if not inner:
            changed[outermost] = each.read(text)
            continue
        if outermost not in changed:
            changed[outermost] = copy.deepcopy(stored.get(outermost)) or {}
        table = changed[outermost]
        for key in inner[:-1]:
            table = table.setdefault(key, {})
        table[inner[-1]] = each.read(text)
        if table[inner[-1]] is None:
            del table[inner[-1]]
    return changed


def of_arguments(schema: Json, given: Json, defaults: Json) -> list[Input]:
    """A tool's arguments. Those that the call left out are folded away."""
    inputs: list[Input] = []
    for name, part in schema["properties"].items():
        group = "" if name in given else "More fields"
        value, is_text = given.get(name, defaults.get(name)), defaults.get(name, "") == ""
        inputs += _of_value((name,), part, value, group, "" if is_text else None)
    return inputs


def _of_value(
    path: tuple[str, ...], schema: Json, value: Any, group: str, emptied: str | None = None
) -> Iterator[Input]:
    form = _SCHEMA_TYPES.get(type(value)) or schema.get("type", "string")
    known, held = schema.get("properties", {}), value if isinstance(value, dict) else {}
    if form == "object" and (held or known):
        for key in {**held, **known}:
            folded = group if key in held else "More fields"
            yield from _of_value((*path, key), known.get(key, {}), held.get(key), folded)
        return
    kind = _kind(path[-1], form, schema, value)
    label = ": ".join(key.replace("_", " ") for key in path)
    apart = "With commas between them." if ".".join(path) in _ADDRESSES else "One on each line."
    about = {"lines": apart, "json": "As JSON."}.get(kind)
    hint = about or (schema.get("description", "") if group else "")  # a value explains itself
    choices = {each: each for each in schema.get("enum", []) if kind == "text"}
    choices = {"": "As usual", **choices} if choices and value is None else choices
    label = label[:1].upper() + label[1:]
    yield Input(path, label, kind, value, hint, choices, group, emptied)


def _kind(name: str, form: str, schema: Json, value: Any) -> Kind:
    if form == "array":
        holds_text = schema.get("items", {}).get("type", "string") == "string"
        are_lines = all(isinstance(each, str) and "\n" not in each for each in value or [])
        return "lines" if holds_text and are_lines else "json"
    if form == "string":
        is_long = len(value or "") > 60 or "\n" in _unix(value or "")
        return "prose" if is_long or name in _PROSE else "text"
    kinds: dict[str, Kind] = {"boolean": "switch", "integer": "number", "number": "number"}
    return kinds.get(form, "json")


def _unix(text: str) -> str:
    """A browser has its own ends of lines."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
