"""Files of Tasks and Loops as people save them, and the line on which each entry stands."""

import re
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any

from agentd.core.errors import Invalid
from agentd.support import toml_files
from agentd.support.bounded_json import MAX_DEPTH

TABLES = ("task", "loop")
Json = dict[str, Any]
Place = tuple[str, int, str]  # a table, an entry's index, and a key or ""


@dataclass
class Document:
    path: Path
    content: Json
    text: str = ""  # the TOML, if it is that
    lines: dict[Place, int] = field(default_factory=dict)

    def place(self, table: str, index: int = 0, key: str = "") -> str:
        """The file, and the line of the key or else of its entry."""
        self.lines = self.lines or _lines(self.text)
        nearest = ((table, index, key), (table, index, ""), (table, 0, ""))
        line = next((self.lines[place] for place in nearest if place in self.lines), 1)
        return f"{self.path}, line {line}"

    def blame(self, table: str, index: int, problem: str) -> str:
        name = self.content[table][index].get("name")
        entry = f"{table.capitalize()} {name if isinstance(name, str) else f'number {index + 1}'}"
        key = re.split(r"[.:]", problem, maxsplit=1)[0]
        return f"{self.place(table, index, key)}: {entry[:80]}: {problem}"

    @property
    def tables(self) -> Json:
        """As `POST /apply` takes them."""
        return {table: self.content.get(table, []) for table in TABLES}

    def placed(self, problems: str) -> str:
        """The refusal of `POST /apply`, with each entry's name and line in place of its index."""

        def place(found: re.Match[str]) -> str:
            table, index = found[1], int(found[2])
            is_listed = index < len(self.tables[table])
            return self.blame(table, index, found[3]) if is_listed else found[0]

        return re.sub(r"(?m)^(task|loop)\.(\d{1,4}): (.*)", place, problems)


def read(path: Path, upload: bytes | None = None) -> Document:
    """With `upload`, the path only names it."""
    text = toml_files.read_text(path) if upload is None else toml_files.decoded(upload, path)
    document = Document(path, parsed(text, path), text)
    for key, value in document.content.items():
        if key not in (*TABLES, "input", "description"):
            problem = "unknown key; the file holds [[task]], [[loop]] and [input.NAME] tables"
        elif key in TABLES and not (
            isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
        ):
            problem = f"write each one as a table under [[{key}]], with double brackets"
        else:
            continue
        raise Invalid(f"{document.place(key)}: {key}: {problem}")
    return document


def parsed(text: str, path: Path) -> Json:
    return dict(_plain(toml_files.parse_toml(text, path), path))


def _plain(value: Any, path: Path, depth: int = 0) -> Any:
    """As JSON: a bare date or time becomes the text that it would be in quotes."""
    if depth > MAX_DEPTH:
        raise Invalid(f"{path}: a value is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {key: _plain(each, path, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, path, depth + 1) for each in value]
    if isinstance(value, time):
        return value.isoformat("auto" if value.second else "minutes")
    return value.isoformat() if isinstance(value, date) else value


def _lines(text: str) -> dict[Place, int]:
    rows, lines, latest = text.split("\n"), dict[Place, int](), dict[str, int]()
    for number, defined in toml_files.statements(text):
        for table, value in defined.items():
            if isinstance(value, list) and rows[number - 1].lstrip().startswith("[["):
                latest[table] = latest.get(table, -1) + 1
            entry = value[0] if isinstance(value, list) and value else value
            for key in ("", *(entry if isinstance(entry, dict) else ())):
                lines.setdefault((table, latest.get(table, 0), key), number)
    return lines
