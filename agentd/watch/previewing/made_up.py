"""Makes up an event that passes a Loop's filter, from one that does not."""

import copy
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from agentd.store.db import Db
from agentd.watch.conditions import comparisons, filters, matching, mentions
from agentd.watch.conditions.comparisons import MISSING, Comparison, at, is_number
from agentd.watch.conditions.filters import Path
from agentd.watch.rows import Event, Loop

STOCK = "in_stock"
_FACTORS = (0.95, 1.05, 0.89, 1.11, 0.8, 1.2, 0.7, 1.3, 0.49, 1.51, 2.1, 0.1, 10)


def crossing(db: Db, loop: Loop, base: Event) -> Event | None:
    """None if these few guesses do not pass, which does not show that nothing can."""
    for data, texts in _candidates(db, loop, base):
        event = replace(base, data=data, **texts)
        if matching.test(db, loop, event).result == "match":
            return _retold(loop, base, _with_fields_retold(loop, base, event))
    return None


def _candidates(db: Db, loop: Loop, base: Event) -> Iterator[tuple[Any, dict[str, Any]]]:
    fields = {"data": copy.deepcopy(base.data), "title": base.title, "text": base.text}
    key = value_key(base)
    now = at(base.data, (key,))
    if key == "new":
        fields["data"]["old"] = now
    for each in comparisons.of(loop.when):
        if each.operator != "calculates" and each.path != ("data",):
            _put(fields, each.path, _satisfying(each, at(fields, each.path)))
    if (STOCK,) in filters.paths(loop.when) and at(base.data, (STOCK,)) is not MISSING:
        for in_stock in (True, False):  # named on its own, it is compared with nothing
            yield from _varied(db, loop, base, fields, {STOCK: in_stock})
    else:
        yield from _varied(db, loop, base, fields, {})


def _varied(
    db: Db, loop: Loop, base: Event, fields: dict[str, Any], more: dict[str, Any]
) -> Iterator[tuple[Any, dict[str, Any]]]:
    key = value_key(base)
    fields, now = dict(fields), at(base.data, (key,))
    for word in mentions.wanted(loop.mentions)[:1]:
        fields["title"] = f"{fields['title']}: {word}"
    data = fields.pop("data")
    data = data | more if more else data
    is_changed = bool(more) or (data != base.data and at(data, (key,)) != now)
    if is_changed or not is_number(now):
        yield data, fields
    for start in (now, *matching.values_for(db, loop).values()) if is_number(now) else ():
        for factor in _FACTORS if is_number(start) else ():
            yield data | {key: type(now)(round((start or 1) * factor, 2))}, fields
    yield data, fields


def value_key(base: Event) -> str:
    """Where a reading has its value."""
    return next((key for key in ("new", "value") if at(base.data, (key,)) is not MISSING), "")


def _satisfying(each: Comparison, present: Any) -> Any:
    value = each.value
    if is_number(value):
        step = 1 if abs(value) >= 10 or isinstance(value, int) else abs(value) / 10 or 1
        return round(value + step * {"<": -1, ">": 1, "!=": 1}.get(each.operator, 0), 6)
    if each.operator == "holds":
        return [value]
    if each.operator == "!=":
        return present if present not in (value, MISSING) else "other"
    if each.operator == "matches":
        value = re.sub(r"\(\?\w+\)|\\[bB]|[\\^$()?*+]", "", value.split("|")[0])
    if each.operator in ("contains", "matches") and each.path in (("title",), ("text",)):
        return f"{present}: {value}" if present else value
    return f"someone{value}" if str(value).startswith("@") else value


def _put(fields: dict[Any, Any], path: Path, value: Any) -> None:
    for step in path[:-1]:
        if not isinstance(fields.get(step), dict):
            fields[step] = {}
        fields = fields[step]
    fields[path[-1]] = value


def _with_fields_retold(loop: Loop, base: Event, event: Event) -> Event:
    """Where the title or text quotes a field that was made up, as in "Added: Lunch"."""
    for path in filters.paths(loop.when):
        old, new = at(base.data, path), at(event.data, path)
        if len(path) == 1 and path[0] in ("new", "value"):
            continue
        if old != new and isinstance(old, str | int | float) and old != "":
            quoted = re.compile(rf"(?i)(?<![\w.]){re.escape(_spelt(old))}(?!\w)")
            retell = partial(quoted.sub, partial(_in_case, _spelt(new)), count=1)
            event = replace(event, title=retell(event.title), text=retell(event.text))
    return event


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _in_case(word: str, model: re.Match[str]) -> str:
    return word.capitalize() if model[0].istitle() else word


def _priced(data: dict[str, Any]) -> str:
    """As a product's price is told. Nothing for any other value."""
    is_price = "currency" in data and is_number(data.get("new"))
    return f"{data['new']:.2f} {data['currency']}".rstrip() if is_price else ""


def _restocked(base: Event, event: Event) -> Event:
    parts = ["back in stock", _priced(event.data)] if event.data.get(STOCK) else ["sold out"]
    news = ", ".join(filter(None, parts))
    return replace(event, title=f"{base.title.rpartition(': ')[0]}: {news}", text="")


def _retold(loop: Loop, base: Event, event: Event) -> Event:
    """A reading's title and text show its value, as the real ones would."""
    if (STOCK,) in filters.paths(loop.when) and at(base.data, ("first",)) is not MISSING:
        return _restocked(base, event)
    for key in ("new", "value"):
        old, new = at(base.data, (key,)), at(event.data, (key,))
        if MISSING not in (old, new) and old != new and (name := base.title.rpartition(": ")[0]):
            shown = base.title.rpartition(": ")[2].rpartition("→ ")[2].removesuffix(", sold out")
            now = _spelt(new)
            if shown and shown == _priced(base.data):
                now = _priced(event.data) or now
            elif is_number(old) and is_number(new):  # it keeps its unit
                now = re.sub(r"-?\d(?:[\d.,]*\d)?", f"{new:.15g}", shown, count=1)
            elif old is None and STOCK in event.data:  # it has been sold out from the start
                return _restocked(base, replace(event, data=event.data | {STOCK: True}))
            elif key == "new" and shown != old:  # the title does not end in its value
                break
            if key == "value":
                return replace(event, title=f"{name}: {now}", text=now)
            diff = f"- {shown}\n+ {now}"
            data = event.data | {"diff": diff} if "diff" in event.data else event.data
            return replace(event, title=f"{name}: {shown} → {now}", text=diff, data=data)
    return event
