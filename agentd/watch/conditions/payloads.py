"""A form and a query send only text, and other senders mix 9 with "9". A filter takes both."""

import copy
import json
import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any

from agentd.watch.conditions import comparisons, filters
from agentd.watch.conditions.comparisons import at, is_number
from agentd.watch.conditions.filters import Path
from agentd.watch.rows import Event, Loop

# A comma before three digits may set off thousands, so that is left to fail.
_NUMBER = re.compile(r"([-+]?\d{1,15}(?:\.\d{1,20}|,\d\d?)?) ?(?:%|°[CF]?)?", re.ASCII)
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "off", "0"), False)


def as_compared(loop: Loop, event: Event) -> Event:
    """With each value in the type of what the filter compares it with, if it spells one."""
    if loop.kind != "webhook":
        return event
    data = event.data
    for path, literals in _literals(loop.when).items():
        value = at(data, path)
        if isinstance(value, str | int | float) and (new := _like(literals, value)) is not value:
            data = _with(data, path, new)
    return event if data is event.data else replace(event, data=data)


@lru_cache(maxsize=256)
def _literals(when: str) -> dict[Path, list[Any]]:
    """None where the filter minds the types itself."""
    if "type(" in filters.skeleton(when).text:
        return {}
    found = defaultdict(list)
    for each in comparisons.of(when):
        if each.path[0] == "data" and each.path[1:] and each.operator != "holds":
            found[each.path[1:]].append(each.value)
    return {
        path: literals
        for path, literals in found.items()
        if all(map(is_number, literals)) or len({*map(type, literals)}) == 1
    }


def _like(literals: list[Any], value: str | float) -> Any:
    if not isinstance(literals[0], str):
        return _read(value, is_truth=isinstance(literals[0], bool))
    if isinstance(value, str):
        return value
    same = (each for each in literals if _read(each, isinstance(value, bool)) == value)
    return next(same, json.dumps(value))


def _read(value: str | float, is_truth: bool) -> Any:
    text = str(value).strip()
    if is_truth:
        return _TRUTHS.get(text.lower(), value)
    if not (isinstance(value, str) and (number := _NUMBER.fullmatch(text))):
        return value
    return (
        int(number[1]) if number[1].lstrip("+-").isdigit() else float(number[1].replace(",", "."))
    )


def _with(data: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    changed = copy.copy(data)
    changed[path[0]] = _with(data[path[0]], path[1:], value)
    return changed
