"""What a filter compares with what. Patterns find the usual forms, and pass over the rest."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from agentd.watch.conditions import filters
from agentd.watch.conditions.filters import DATA, Path

MISSING = object()
_FIELD = rf"(?:event\.(?:{'|'.join(filters.TEXTS)})\b|{DATA})"
_CASE = r"(?:\.trim\(\))?(?:\.(lowerAscii|upperAscii)\(\))?"
_VALUE = r'-?\d+(?:\.\d+)?(?![\w.])|"\d+"|true\b|false\b'
_ALONE = r"(?=\s*(?:$|[)&|?:,]))"  # and so no part of a sum
_COMPARED = re.compile(rf"({_FIELD}){_CASE}\s*(==|!=|<=|>=|<|>|in\s*\[)\s*({_VALUE})")
_TESTED = re.compile(rf'({_FIELD}){_CASE}\.(contains|startsWith|endsWith|matches)\(\s*("\d+")\s*\)')
_REVERSED = re.compile(
    rf"(?:^|(?<=[(&|!]))\s*({_VALUE})\s*(==|!=|<=|>=|<|>|in)\s*({_FIELD}){_ALONE}"
)
_CALCULATED = re.compile(rf"({DATA})\s*[-*/]|[-*/]\s*({DATA})")
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "in": "holds"}


class Comparison(NamedTuple):
    path: Path  # from the event: ("title",) or ("data", "new")
    case: str  # lowerAscii, upperAscii or nothing
    operator: str
    value: Any


def of(when: str) -> list[Comparison]:
    bare = filters.skeleton(when)

    def path(field: str) -> Path:
        return ("data", *bare.path(field)) if field.startswith("event.data") else (field[6:],)

    def value(text: str) -> Any:
        if text.startswith('"'):
            return bare.literals[int(text[1:-1])]
        return text == "true" if text.isalpha() else float(text) if "." in text else int(text)

    def found() -> Iterator[Comparison]:
        for field, case, operator, text in _COMPARED.findall(bare.text) + _TESTED.findall(
            bare.text
        ):
            operator = "==" if operator.endswith("[") else operator
            yield Comparison(path(field), case, operator, value(text))
        for text, operator, field in _REVERSED.findall(bare.text):
            yield Comparison(path(field), "", _MIRRORED.get(operator, operator), value(text))
        for left, right in _CALCULATED.findall(bare.text):
            yield Comparison(path(left or right), "", "calculates", 0)

    return list(found())


def only(when: str) -> Comparison | None:
    """If the filter is one comparison, and nothing else."""
    bare = filters.skeleton(when).text.strip()
    return of(when)[0] if _COMPARED.fullmatch(bare) or _TESTED.fullmatch(bare) else None


def at(data: Any, path: Path) -> Any:
    """The value there, or `MISSING`."""
    for step in path:
        places = range(len(data)) if isinstance(data, list) else data
        if not isinstance(data, dict | list) or step not in places:
            return MISSING
        data = cast(Any, data)[step]
    return data


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def spelled(path: Path) -> str:
    steps = (f".{s}" if str(s).isidentifier() else f"[{s!r}]" for s in path)
    return "event" + "".join(steps)
