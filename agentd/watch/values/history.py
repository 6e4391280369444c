"""The numbers that a Loop has read, for a chart and for "the lowest so far"."""

from datetime import datetime, timedelta
from typing import Any, TypeGuard

from agentd.store.db import Db, Tx
from agentd.watch.queries import add_point, extremes_since
from agentd.watch.rows import Loop, value_in

MOST_POINTS = 1000
RECENT = timedelta(days=30)
FIGURES = ("lowest", "highest", "lowest_30d", "highest_30d")


def record(tx: Tx, loop: Loop, values: list[Any]) -> None:
    """Before the Loop takes the last of `values` as its reading. Only a change is written."""
    last, numbers = loop.value, [*filter(_is_number, values)]
    if loop.lowest is None:  # it may have a reading from before histories were kept
        last, numbers = None, [*filter(_is_number, [loop.value]), *numbers]
    for number in numbers:
        if number != last:
            add_point(tx, loop.id, number, MOST_POINTS)
        last = number
    known = [*filter(_is_number, (loop.lowest, loop.highest)), *numbers]
    if known and (min(known), max(known)) != (loop.lowest, loop.highest):
        tx.set(loop, lowest=min(known), highest=max(known))


def named(loop: Loop) -> list[str]:
    """The figures that its filter or a template uses."""
    written = f"{loop.when} {loop.say} {loop.do}"
    return [name for name in FIGURES if name in written]


def figures(db: Db, loop: Loop, data: Any, now: datetime) -> dict[str, Any]:
    """Those that the Loop names, for a reading with this `data` that is not recorded yet."""
    has_value = isinstance(data, dict) and ("new" in data or "value" in data)
    if not (has_value and (names := named(loop))):
        return {}
    only = next(filter(_is_number, (loop.value, value_in(data))), None)
    needs_recent = any(name.endswith("_30d") for name in names)
    recent = extremes_since(db, loop.id, now - RECENT) if needs_recent else (None, None)
    found = dict(zip(FIGURES, (loop.lowest, loop.highest, *recent), strict=True))
    return {name: data.get(name, only if found[name] is None else found[name]) for name in names}


def joined(data: Any, figures: dict[str, Any]) -> Any:
    return data | figures if figures and isinstance(data, dict) else data


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and abs(value) < 2**63
