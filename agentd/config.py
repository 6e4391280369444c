"""Read `config.toml`, and say exactly where a mistake is."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd import plugins
from agentd.core.errors import BadConfig, Invalid
from agentd.core.settings import Settings
from agentd.core.text import one_line

MAX_TOML = 2**20
_MOST_PROBLEMS = 10

Location = Sequence[int | str]


def load_settings(path: Path) -> Settings:
    """A missing file means defaults. Any mistake raises `BadConfig`."""
    try:
        text = _read(path) if path.is_symlink() or path.exists() else ""
        settings = Settings.model_validate(_parse(text, path))
    except (Invalid, OSError) as error:
        raise BadConfig(str(error)) from None
    except ValidationError as error:
        problems = error.errors()[:_MOST_PROBLEMS]
        raise BadConfig("\n".join(_report(each, text, path) for each in problems)) from None
    if reports := [_report(each, text, path) for each in _channel_problems(settings)]:
        raise BadConfig("\n".join(reports))
    return settings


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
            for problem in error.errors():
                problem["loc"] = (*place, *problem["loc"])
                yield problem


def read_toml(path: Path) -> dict[str, Any]:
    """The file's content, or `Invalid` with the file and the line."""
    return _parse(_read(path), path)


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_TOML + 1)
        if len(raw) > MAX_TOML:
            raise Invalid(f"{path} is larger than the limit of 1 MiB")
        return raw.decode("utf-8-sig")
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from None


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        found = re.match(r"line (\d+)", place)
        line = min(int(found[1]), len(lines)) if found else len(lines)
        key = re.match(r"\s*([\w.-]+)\s*=\s*[^\s=]", lines[line - 1])
        named = f"{key[1]}: " if key else ""
        fix = '; text needs "straight quotes"' if cause == "Invalid value" else ""
        raise Invalid(f"{path}, line {line}: {named}not valid TOML ({cause}){fix}") from None
    except (RecursionError, ValueError):
        raise Invalid(f"{path}: a value is nested too deeply, or a number is too long") from None


def _report(problem: ErrorDetails, text: str, path: Path) -> str:
    location: Location = problem["loc"]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = f"unknown key; {_suggest(location)}"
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
    return f"{path}, line {_line_of(location, text)}: {key}: {message}"


def _suggest(location: Location) -> str:
    shape: Any = Settings
    for key in location[:-1]:
        shape = (
            get_args(shape)[-1]
            if get_origin(shape)
            else getattr(shape.model_fields.get(key), "annotation", None)
        )
    known = list(getattr(shape, "model_fields", ()))
    key = str(location[-1]).lower()
    if key not in known and key in Settings.model_fields:
        return "move it above the first [table]"
    if close := get_close_matches(key, known, n=1):
        return f"did you mean {close[0]}?"
    return f"the keys here are {', '.join(known)}"


def _line_of(location: Location, text: str) -> int:
    """The first line that defines the key or, failing that, the nearest table around it."""

    def depth(statement: tuple[int, Any]) -> int:
        value = statement[1]
        for matched, key in enumerate(location):
            if not isinstance(value, dict) or key not in value:
                return matched
            value = value[key]
        return len(location)

    return max(_statements(text), key=depth, default=(1, None))[0]


def _statements(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each statement's first line and what it defines, since tomllib keeps no positions."""
    table, pending, start = "", "", 1
    for number, line in enumerate(text.split("\n"), 1):
        if not pending:
            start = number
        pending += line + "\n"
        is_header = pending.lstrip().startswith("[")
        try:
            defined = tomllib.loads(pending if is_header else table + pending)
        except tomllib.TOMLDecodeError:
            continue  # the value goes on in the next line
        yield start, defined
        table, pending = pending if is_header else table, ""
