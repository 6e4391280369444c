"""A form is posted to an operation, which validates it and acts."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from agentd.api.catalogue import OPERATIONS
from agentd.core.errors import Invalid
from agentd.core.fields import NAME
from agentd.documents.recipes import slug
from agentd.operation import Operation
from agentd.shapes import Json
from agentd.support.bounded_json import parse_json
from agentd.support.field_help import bare, entry
from agentd.support.text import with_point

LONGEST_TABLE = 5000
_SUFFIXES = {"POST": "", "DELETE": "/remove", "PATCH": "/edit"}

# Latin letters that are no plain letter with an accent.
_SPELT = str.maketrans({"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "þ": "th"})


def offered() -> dict[str, Operation[..., Any]]:
    changes = [each for each in OPERATIONS if each.method != "GET" and not each.not_in_console]
    return {f"/do{each.path}{_SUFFIXES[each.method]}": each for each in changes}


def fields(operation: Operation[..., Any], form: Mapping[str, str]) -> Json:
    """A field that was left empty has its default. In an edit it is emptied, not kept."""
    declared = operation.given.model_fields if operation.given else {}
    given = {}
    for name in dict(form):
        kind = declared[name].annotation if name in declared else str
        values = [value for key, value in form.items() if key == name]  # ticked boxes share a name
        text = ("\n".join(values) if entry(kind) == "list" else values[-1]).strip()
        if text or (operation.method == "PATCH" and name in declared):
            given[name] = _read(name, kind, text)
        elif operation.method == "PATCH":
            given[name] = None
    return given


def as_name(typed: str) -> str:
    """Words such as "My calendar" become my-calendar. What is a name already stays as it is."""
    typed = typed.strip()
    return (
        typed if not typed or re.fullmatch(NAME, typed) else slug(typed.lower().translate(_SPELT))
    )


def _read(name: str, kind: Any, text: str) -> Any:
    how = entry(kind)
    if bare(kind) is float:
        return with_point(text.removeprefix("$"))
    if how == "table":
        return _table(name, text)
    if how not in ("list", "objects"):
        return text
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    try:
        return lines if how == "list" else [parse_json(line) for line in lines]
    except Invalid as error:
        raise Invalid(f"{name}: write one JSON object a line ({error})") from None


def _table(name: str, text: str) -> Json:
    if len(text) > LONGEST_TABLE:
        raise Invalid(f"{name}: write at most {LONGEST_TABLE:,} characters")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f'{name}: write one a line, like select = "h1" ({error})') from None
