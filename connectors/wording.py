"""Data and diffs in words, for an alert that is read on a phone."""

import json
import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from agentd.core.errors import Invalid
from agentd.core.messages import Fact
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line, plural

MOST_FIELDS, MOST_CHANGES = 200, 5
SHORT = 80  # characters of a value that fits in a title
# The last word of a field that means nothing to a person, or must not show on a locked screen.
_UNSHOWN = re.compile(
    r"(?i)(^| )(id|ids|uid|uuid|guid|sha|hash|etag|(api)?key|token|secret|password|signature)$"
)
_ROW = re.compile(r"(?:([^:{\[]{1,100}): )?([{\[].*)", re.DOTALL)


def in_words(name: str) -> str:
    """`SeriesAdd`, `series_add` and `series.add` all read "Series add"."""
    return " ".join(re.split(r"[\s._-]+|(?<=[a-z])(?=[A-Z])", name[:200])).strip().capitalize()


def as_json(value: Any) -> str:
    """The start of it, for the details."""
    return "".join(islice(json.JSONEncoder(ensure_ascii=False, indent=1).iterencode(value), 1000))


def ending(log: str) -> str:
    """Its last lines, where a job says what went wrong."""
    lines = [line for line in log[-2000:].splitlines() if line.strip()]
    return "…\n" * (len(lines) > 3) + "\n".join(one_line(line, 130) for line in lines[-3:])


def structure_in(text: str) -> Any:
    """The object or list that `text` spells, or None."""
    try:
        return parse_json(text) if text.startswith(("{", "[")) else None
    except Invalid:
        return None


def facts(value: Any, but: str = "") -> list[Fact]:
    """Its fields, without ids, secrets and the values that the text `but` has already."""

    def is_told(text: str) -> bool:
        is_number = not re.search(r"[^\W\d]", text) and len(text) < 8  # 3 may be there by chance
        is_there = text in but and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", but)
        return bool(is_there) and not is_number and text not in ("yes", "no")

    fields = (
        (in_words(path) or "Value", text) for path, text in islice(leaves(value), MOST_FIELDS)
    )
    return [
        Fact(name, text)
        for name, text in fields
        if text and not _UNSHOWN.search(name) and not is_told(text)
    ]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, f"{path} {key}")
    elif not isinstance(value, list):
        yield path, _spelt(value)
    elif not any(isinstance(each, dict | list) for each in value[:MOST_FIELDS]):
        yield path, ", ".join(map(_spelt, value[:MOST_FIELDS]))
    else:
        for number, each in enumerate(value, 1):
            yield from leaves(each, f"{path} {number}" if len(value) > 1 else path)


def _spelt(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value).strip()


def readable(text: str) -> str:
    """With the JSON that it or each of its lines ends in, if any, as a list of fields."""
    label, row = _row(text)
    if row is None:
        if "\n" in text:
            *lines, rest = text.split("\n", MOST_FIELDS)
            return "\n".join([*map(readable, lines), rest if "\n" in rest else readable(rest)])
        return text.removesuffix("null") + "none" if text.endswith(": null") else text
    fields = (each if name == "Value" else f"{name.lower()} {each}" for name, each in facts(row))
    return label + (", ".join(fields) or "empty")


def _row(line: str) -> tuple[str, Any]:
    if match := _ROW.fullmatch(line):
        return f"{match[1]}: " if match[1] else "", structure_in(match[2])
    return "", None


def changes(diff: str) -> list[str]:
    """A line for each change in what `pages.diff` made."""
    lines, before = [], ""
    for is_change, group in groupby(diff.splitlines(), lambda line: line[:2] in ("- ", "+ ")):
        run = [*group]
        if not is_change:
            before = run[-1][2:] if run[-1].startswith("  ") else ""
            continue
        went, came = (
            [x[2:].strip() for x in run if x[0] == mark and x[2:].strip()] for mark in "-+"
        )
        if len(went) == len(came):
            lines += [
                _pair(*pair, before * (len(went) == 1)) for pair in zip(went, came, strict=True)
            ]
        else:
            lines += [f"New: {_shown(line)}" for line in came]
            lines += [f"Gone: {_shown(line)}" for line in went]
    if not (more := len(lines[MOST_CHANGES:])):
        return lines
    is_cut = diff.endswith(("more line", "more lines"))
    return [*lines[:MOST_CHANGES], f"and {'over ' * is_cut}{plural(more, 'more change')}"]


def _shown(line: str) -> str:
    return one_line(readable(line))


def _pair(old: str, new: str, before: str) -> str:
    """`before` is the line above, which often says what a bare value is."""
    (label, row), was = _row(new), _row(old)[1]
    if isinstance(row, dict) and isinstance(was, dict) and (moved := _moved(was, row)):
        return one_line(label + moved)
    old, new = _shown(old.rstrip(",")), _shown(new.rstrip(","))
    name, colon, value = new.partition(": ")
    if colon and old.startswith(name + colon):
        label, old, new = name.strip('"') + colon, old.removeprefix(name + colon), value
    else:
        is_bare = max(len(old), len(new)) <= 20 and ": " not in before
        label = f"{before.strip(' :')}: " if is_bare and 0 < len(before) <= 40 else ""
    if max(len(old), len(new)) <= SHORT:
        return f"{label}{old} → {new}"
    return f"{label or 'Now: '}{new}\nWas: {old}"


def _moved(was: dict[str, Any], row: dict[str, Any]) -> str:
    """The fields that differ, after the name that both have."""
    old, new = dict(facts(was)), dict(facts(row))
    names = [text for name, text in new.items() if old.get(name) == text and text[0].isalpha()]
    named = [new[name] for name in ("Title", "Name") if new.get(name) in names]
    differing = [
        f"{name.lower()} {old.get(name, 'none')} → {new.get(name, 'none')}"
        for name in new | old
        if old.get(name) != new.get(name)
    ]
    return ", ".join([*(named or names)[:1], *differing]) if differing else ""
