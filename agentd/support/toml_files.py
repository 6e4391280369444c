"""Files that a person saved: their text, the TOML in them, and the line of each statement."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentd.core.errors import Invalid
from agentd.support import charsets

LARGEST = 2**20
# tomllib needs time and memory in the square of a key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
_MAY_END_A_VALUE = re.compile(r"""(?:[]}]|'{3}|"{3})\s*+(?:#|$)""")


def read_text(path: Path, *, markup: bool = False) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST + 1)
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    return decoded(raw, path, markup=markup)


def decoded(raw: bytes, path: Path, *, markup: bool = False) -> str:
    """UTF-8, or what its byte order mark says. `markup` may declare another charset."""
    if len(raw) > LARGEST:
        raise Invalid(f"{path} is larger than the limit of 1 MiB; split it")
    labels, fix = charsets.declared(raw) if markup else [], "save the file as UTF-8"
    try:
        text = charsets.decode(raw, *labels, strict=True)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}, line {line}: this is not UTF-8; {fix}") from None
    if "\0" in text:  # as in UTF-16 without its mark
        raise Invalid(f"{path} is not UTF-8 text; {fix}")
    return re.sub(r"\r\n?", "\n", text)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Raises `Invalid` with the file and the line."""
    too_deep = f"{path}: a value is nested too deeply, or a number is too long"
    if _DEEP_KEY.search(text):
        raise Invalid(too_deep)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        found = re.match(r"line (\d+), column (\d+)", place)
        line = min(int(found[1]), len(lines)) if found else len(lines)
        key = re.match(r"\s*([\w.-]+)\s*=\s*[^\s=]", lines[line - 1])
        named = f"{key[1]}: " if key else ""
        fix = '; text needs "straight quotes"' if cause == "Invalid value" else ""
        if found and re.match(r"[^\S \t]", text.split("\n")[line - 1][int(found[2]) - 1 :]):
            fix = "; the line has a special space, such as a no-break one, so type it again"
        raise Invalid(f"{path}, line {line}: {named}not valid TOML ({cause}){fix}") from None
    except (RecursionError, ValueError):
        raise Invalid(too_deep) from None


def statements(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each statement's first line and what it defines, for text that is valid TOML.

    tomllib keeps no positions, so a statement is taken to be the fewest lines that it accepts.
    """
    table: dict[str, Any] = {}
    lines, first = text.split("\n"), 0
    for last, line in enumerate(lines):
        if last > first and not _MAY_END_A_VALUE.search(line):
            continue
        try:
            defined = tomllib.loads("\n".join(lines[first : last + 1]))
        except tomllib.TOMLDecodeError:
            continue
        if lines[first].lstrip().startswith("["):
            table = defined
            yield first + 1, _within(table, {})
        elif defined:
            yield first + 1, _within(table, defined)
        first = last + 1


def _within(header: Any, defined: dict[str, Any]) -> Any:
    if isinstance(header, list):
        return [defined]
    return {key: _within(inner, defined) for key, inner in header.items()} or defined
