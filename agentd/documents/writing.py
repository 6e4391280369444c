"""Tasks and Loops as TOML."""

import json
import re
from typing import Any

from agentd.documents.reading import Json
from agentd.support.text import printable


def toml(document: Json) -> list[str]:
    lines = ["# Set these up with `agentd apply FILE`."]
    for table, entries in document.items():
        for entry in entries:
            lines += ["", f"[[{table}]]", *pairs(entry)]
    return lines


def pairs(table: Json) -> list[str]:
    return [
        f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _value(value: Any) -> str:
    """By hand, since tomlkit leaves raw the characters that output would strip for a terminal."""
    if isinstance(value, dict):
        return f"{{ {', '.join(pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str) and printable(value) == value:
        if "\n" in value and "'''" not in value:
            return f"'''\n{value}'''"
        if '"' in value and not {"'", "\n"} & set(value):
            return f"'{value}'"
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if printable(char) == char else f"\\u{ord(char):04x}" for char in text)
