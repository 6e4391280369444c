"""Read `config.toml`, and say exactly where a mistake is."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd import plugins
from agentd.config import speech
from agentd.core.errors import BadConfig, Invalid
from agentd.core.settings import Settings
from agentd.support import toml_files
from agentd.support.text import one_line

_MOST_PROBLEMS = 10

Location = Sequence[int | str]
Statements = list[tuple[int, dict[str, Any]]]


def load_settings(path: Path) -> Settings:
    """A missing file means defaults. Any mistake raises `BadConfig`."""
    try:
        text = toml_files.read_text(path) if path.is_symlink() or path.exists() else ""
        settings = Settings.model_validate(toml_files.parse_toml(text, path))
    except (Invalid, OSError) as error:
        raise BadConfig(str(error)) from None
    except ValidationError as error:
        problems = error.errors()[:_MOST_PROBLEMS]
    else:
        found = chain(_channel_problems(settings), _route_problems(settings))
        if not (problems := list(islice(found, _MOST_PROBLEMS))):
            return settings
    statements = list(toml_files.statements(text))
    raise BadConfig("\n".join(_report(each, statements, path) for each in problems))


def _channel_problems(settings: Settings) -> Iterator[ErrorDetails]:
    for name, table in settings.channels.items():
        place, kinds = ("channels", name), plugins.names("channels")
        if table.get("kind") not in kinds:
            message = f"use one of {', '.join(kinds)}"
            yield ErrorDetails(type="kind", loc=(*place, "kind"), msg=message, input=None)
            continue
        try:
            plugins.channel(table)
        except ValidationError as error:
            keys = ["kind", *plugins.channel_kind(table["kind"]).model_fields]
            for problem in error.errors():
                problem["loc"], problem["ctx"] = (*place, *problem["loc"]), {"keys": keys}
                yield problem


def _route_problems(settings: Settings) -> Iterator[ErrorDetails]:
    for number, route in enumerate(settings.routes):
        for name in route.to:
            if name not in settings.channels:
                known = ", ".join(settings.channels) or f"it once [channels.{name}] is there"
                message = f"there is no channel {name!r}; use {known}"
            elif settings.channels[name].get("guest") and not route.tags:
                message = f"{name} is a guest's, so give the route the `tags` that are for them"
            else:
                continue
            yield ErrorDetails(type="route", loc=("routes", number, "to"), msg=message, input=None)


def _report(problem: ErrorDetails, statements: Statements, path: Path) -> str:
    location: Location = problem["loc"]
    if location and location[0] == speech.TABLE:
        location = (*speech.TABLE.split("."), *location[1:])
        problem["ctx"] = {"keys": list(speech.SpeechSettings.model_fields)}
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = problem.get("ctx", {}).get("keys") or _keys_at(location[:-1])
        message = f"unknown key; {_suggest(str(location[-1]).lower(), known)}"
    elif problem["type"] == "missing":
        message = "this key is required; add it to the table"
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"this must be a table, written [{'.'.join(map(str, location))}]"
    elif not location:  # a rule over several tables names its key in the message
        key, _, message = message.partition(": ")
        location = key.split(".")
    elif isinstance(value := problem["input"], str):
        # Whatever a parser quotes back may be a secret, pasted in the wrong place.
        message = re.sub(
            r"""(['"])(.{2,}?)\1""",
            lambda quoted: "the value" if quoted[2].rstrip("…") in repr(value) else quoted[0],
            message.replace(repr(value), "the value"),
        )
    key = one_line(".".join(map(str, location)))
    return f"{path}, line {_line_of(location, statements)}: {key}: {message}"


def _keys_at(table: Location) -> list[str]:
    shape: Any = Settings
    for key in table:
        shape = get_args(shape)[-1] if get_origin(shape) else shape.model_fields[key].annotation
        if get_origin(shape) is UnionType:  # a table that may be left out
            shape = get_args(shape)[0]
    return [field.alias or key for key, field in shape.model_fields.items()]


def _suggest(key: str, known: list[str]) -> str:
    from difflib import get_close_matches

    if key not in known and key in Settings.model_fields:
        return "move it above the first [table]"
    if close := get_close_matches(key, known, n=1):
        return f"did you mean {close[0]}?"
    return f"the keys here are {', '.join(known)}"


def _line_of(location: Location, statements: Statements) -> int:
    """The first line that defines the key or, failing that, the nearest table around it."""

    def depth(statement: tuple[int, Any]) -> int:
        value = statement[1]
        for matched, key in enumerate(location):
            if not isinstance(value, dict) or key not in value:
                return matched
            value = value[key]
        return len(location)

    return max(statements, key=depth, default=(1, None))[0]
