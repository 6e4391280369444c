"""Filling a template so that each value stays one value, and no target moves."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote

from agentd.core.errors import Invalid
from agentd.core.tools import Fill
from agentd.support.text import one_line, printable
from agentd.watch.templates import Filled, Json, Quoted, shown

LONGEST_NAME = 150  # bytes of one value in a file's name
_JSON = re.compile(r'\s*(\{\s*"|\[\s*(["{]|[\d\s,.]*\]\s*$))')
_FORMULA = re.compile(r"\s*[=+@-](?![\d.,]*$)")
MOST_IN_COMMAND = 100  # values
_QUOTED = re.compile(r"""(?s)\\.|'[^']*'?|"(?:\\.|[^"\\])*"?""")
# Each is tried on the line up to a value; the first with its quoted parts left out.
_AT_PROGRAM = re.compile(
    r"(?:^|[;&|({\n]|\b(?:then|do|else|exec|env|sudo|xargs)\s)\s*(?:\w+=\S*\s+)*[^\s=<>]*\Z"
)
_IN_SCRIPT = re.compile(r"(?s)\b(?:eval|ssh)\s|\b(?:ba|da|k|z)?sh\s(?:.*\s)?-\w*c\b")


def write(how: Fill, filled: Filled, arguments: Mapping[str, Any]) -> str:
    """`arguments` are the call's others, which say what sort of data it is."""
    if how == "url":
        return _without_climbing(filled.joined(_in_url))
    if how in ("path", "file"):
        return _without_climbing(filled.joined(_in_path))
    if how == "command":
        return _command(filled)
    if how == "data":
        return _data(filled, arguments)
    return filled.joined(_in_line if how == "line" else _in_text)


def _in_text(value: Any) -> str:
    return printable(shown(value))


def _in_line(value: Any) -> str:
    return one_line(shown(value), 400)


def _in_url(value: Any) -> str:
    return value if isinstance(value, Quoted) else quote(_in_text(value), safe="")


def _in_path(value: Any) -> str:
    name = re.sub(r"^[.~@]|[/\\]", "_", _in_line(value))
    return name.encode()[:LONGEST_NAME].decode(errors="ignore") or "_"


def _without_climbing(path: str) -> str:
    if ".." in path.partition("?")[0].split("/"):
        raise Invalid("a value would lead out of the fixed address or folder")
    return path


def _data(filled: Filled, arguments: Mapping[str, Any]) -> str:
    if (path := str(arguments.get("path", "")).lower()).endswith((".csv", ".tsv", ".xlsx")):
        _require_whole_cells(filled)
        return _by_quotes(filled, '"', "", _in_workbook if path.endswith(".xlsx") else _in_cell)
    if "x-www-form-urlencoded" in str(arguments.get("headers", "")).lower():
        return filled.joined(_in_url)
    if _JSON.match("0".join(filled.parts)):
        return _by_quotes(filled, '"', "\\", _in_json)
    return filled.joined(_in_text)


def _in_json(value: Any, within: str) -> str:
    if within:
        return json.dumps(_in_text(value), ensure_ascii=False)[1:-1]
    return value if isinstance(value, Json) else json.dumps(value, default=shown)


def _require_whole_cells(filled: Filled) -> None:
    parts = ["\n" + filled.parts[0], *filled.parts[1:]]
    parts[-1] += "\n"
    for (before, after), within in zip(pairwise(parts), _quotes(filled, '"', ""), strict=True):
        if not (within or re.fullmatch(r"[,;\t\n][,;\t\r\n]", before[-1:] + after[:1])):
            raise Invalid('a cell that holds more than one value needs quotes: "Re: {{ … }}"')


def _in_cell(value: Any, within: str) -> str:
    text = _in_text(value)
    text = "'" * bool(_FORMULA.match(text)) + text.replace('"', '""')
    return f'"{text}"' if not within and re.search(r'[",;\t\n]', text) else text


def _in_workbook(value: Any, within: str) -> str:
    """No cell becomes a formula there. In quotes, none is taken for the line that names a sheet."""
    text = _in_text(value).replace('"', '""')
    return text if within else f'"{text}"'


def _command(filled: Filled) -> str:
    """Values are variables, which the shell expands but never reads as its own words."""
    if len(filled.values) > MOST_IN_COMMAND:
        raise Invalid(f"a command takes at most {MOST_IN_COMMAND} values")
    for before in accumulate(filled.parts[:-1], "{}value{}".format):
        inner = before.partition("$(")[2]
        is_inner = before.count("`") % 2 or (
            "$(" in before and inner.count("(") >= inner.count(")")
        )
        if is_inner or _IN_SCRIPT.search(before) or _AT_PROGRAM.search(_QUOTED.sub("q", before)):
            raise Invalid(
                "a value can be a program's argument, but not a program, a script or part of $(…)"
            )
    numbers = iter(range(1, len(filled.parts)))
    forms = {"": '"${{v{}}}"', '"': "${{v{}}}", "'": "'\"${{v{}}}\"'"}
    line = _by_quotes(filled, "\"'", "\\", lambda _, within: forms[within].format(next(numbers)))
    values = (f"v{n}={shlex.quote(_in_text(v))}; " for n, v in enumerate(filled.values, 1))
    return "".join(values) + line


def _by_quotes(filled: Filled, marks: str, escape: str, write: Callable[[Any, str], str]) -> str:
    quotes = _quotes(filled, marks, escape)
    return filled.joined(lambda value: write(value, next(quotes)))


def _quotes(filled: Filled, marks: str, escape: str) -> Iterator[str]:
    """For each value, the quotation mark that is open where it goes, if one is."""
    within = ""
    for part in filled.parts[:-1]:
        characters = iter(part)
        for character in characters:
            if character == escape and within != "'":
                next(characters, "")
            elif character in marks and within in ("", character):
                within = "" if within else character
        yield within
