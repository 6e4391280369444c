"""How a row's fields map to the columns of its table."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Any, Generic, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import pydantic_core
from typing_extensions import is_typeddict

from agentd.store.rows import TABLE_NAMES, Row

R = TypeVar("R", bound=Row)
Convert = Callable[[Any], Any]


def to_json(value: Any) -> str:
    try:
        return pydantic_core.to_json(value).decode()  # five times as fast as `json`
    except ValueError:  # half a surrogate pair, which UTF-8 cannot store, must not fail the write
        return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def from_json(text: str) -> Any:
    """Most columns of most rows hold an empty list or map."""
    return [] if text == "[]" else {} if text == "{}" else json.loads(text)


def to_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _converters(hint: Any) -> tuple[Convert, Convert] | None:
    """How to write and read a value that SQLite has no type for."""
    if get_origin(hint) in (Union, UnionType):
        hint = get_args(hint)[0]
    if hint is datetime:
        return datetime.timestamp, to_time
    if hint is bool:
        return int, bool
    if hint is Any or get_origin(hint) in (list, dict) or is_typeddict(hint):
        return to_json, from_json
    return None


class Table(Generic[R]):
    def __init__(self, row_type: type[R]) -> None:
        hints = get_type_hints(row_type)
        listed = ", ".join(f'"{field}"' for field in hints)
        marks = ", ".join("?" * len(hints))
        self.name = TABLE_NAMES[row_type]
        self.select = f'SELECT {listed} FROM "{self.name}"'
        self.insert = f'INSERT INTO "{self.name}" ({listed}) VALUES ({marks})'
        self.fields = list(hints)
        annotated = get_type_hints(row_type, include_extras=True).items()
        self.prose = [
            name for name, hint in annotated if "prose" in getattr(hint, "__metadata__", ())
        ]
        self._row_type, self._values = row_type, attrgetter(*hints)
        self._convert = {name: pair for name in hints if (pair := _converters(hints[name]))}
        self._writers = [(self.fields.index(name), pair[0]) for name, pair in self._convert.items()]

    def record(self, row: R) -> list[Any]:
        """The values for `insert`."""
        values = [*self._values(row)]
        for place, write in self._writers:
            if (value := values[place]) is not None:
                values[place] = write(value)
        return values

    def encode(self, values: dict[str, Any]) -> list[Any]:
        convert = self._convert
        return [
            convert[name][0](value) if name in convert and value is not None else value
            for name, value in values.items()
        ]

    def decode(self, record: Sequence[Any], newer: dict[int, dict[str, Any]] | None = None) -> R:
        values = dict(zip(self.fields, record, strict=True))
        if newer:
            values |= newer.get(values["id"], {})
        for name, (_, read) in self._convert.items():
            if values[name] is not None:
                values[name] = read(values[name])
        return self._row_type(**values)


table = cast(Callable[[type[Any]], Table[Any]], cache(Table))


def columns(kind: type[Row], *names: str) -> tuple[str, ...]:
    """For `Store.hints`: these columns, and a new row of their table."""
    if unknown := set(names) - set(table(kind).fields):
        raise ValueError(f"{kind.__name__} has no column {unknown.pop()!r}")
    return (table(kind).name, *(f"{table(kind).name}.{name}" for name in names))
