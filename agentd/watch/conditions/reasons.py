"""A filter in plain words: what it asks, which of its conditions decided, and on what value."""

import json
import re

from agentd.support.text import one_line
from agentd.watch.conditions import comparisons, filters
from agentd.watch.rows import Event

# As `matching` words them. Each holds the filter as it was then.
_VERDICT = re.compile(
    r"(?s)the (?:filter is (true|false)|condition (held already)"
    r"|filter (gave no verdict) \(.*?\)): (.*)"
)
_OTHERS = {  # as `states` and `wakes` word them
    r"the condition held already, (for .*)": r"that has been so \1 already",
    r"the Loop has used its budget of \S+": "the Loop has spoken up as often as its limit allows",
}
UNWORDED = "it meets its advanced rule"
_EARLIER = "event.data.old"
_FIELDS = {"url": "link", "key": "identifier", "new": "value", "old": "earlier value"}
_TESTS = {  # if it holds, and if not
    "==": ("is", "is not"),
    "!=": ("is not", "is"),
    "<": ("is below", "is not below"),
    ">": ("is above", "is not above"),
    "<=": ("is at most", "is above"),
    ">=": ("is at least", "is below"),
    "contains": ("contains", "does not contain"),
    "startsWith": ("begins with", "does not begin with"),
    "endsWith": ("ends with", "does not end with"),
    "matches": ("fits the pattern", "does not fit the pattern"),
}


def wanted(when: str) -> str:
    """What the filter asks of an event, to follow "if"."""
    if len(parts := filters.clauses(when)) == 1:
        return _single(parts[0], True) or UNWORDED
    after_first = when.partition(parts[0])[2].lstrip()
    words = (f"({wanted(part)})" if filters.clauses(part)[1:] else wanted(part) for part in parts)
    return (" or " if after_first.startswith("||") else " and ").join(dict.fromkeys(words))


def in_words(reason: str, event: Event) -> str:
    """Any other reason is plain already."""
    if not (verdict := _VERDICT.fullmatch(reason)):
        for stored, plain in _OTHERS.items():
            reason = re.sub(f"^{stored}$", plain, reason)
        return reason
    result, is_repeat, has_failed, when = verdict.groups()
    if has_failed and UNWORDED not in (asked := wanted(when)):
        lack = (
            "lacks the field"
            if filters.Failure(reason).lacks_key
            else "has the wrong kind of value"
        )
        return f"it {lack} to tell if {asked}"
    if has_failed:
        lacks = "lacks a field of" if filters.Failure(reason).lacks_key else "does not fit"
        return f"it {lacks} the condition {when}"
    words = " and ".join(_deciding(when, result != "false", event))
    return f"{words}, but that was so before" if is_repeat else words


def _deciding(when: str, holds: bool, event: Event) -> list[str]:
    """The conditions that gave `when` its result."""
    if len(parts := filters.clauses(when)) > 1 and not filters.loops_named(when):
        alike = (part for part in parts if filters.evaluate(part, event) is holds)
        if found := [words for part in alike for words in _deciding(part, holds, event)]:
            return found
    single = parts[0] if len(parts) == 1 else when
    meets = "meets" if holds else "does not meet"
    return [_single(single, holds, event) or f"it {meets} the condition {single}"]


def _single(when: str, holds: bool, event: Event | None = None) -> str:
    """Nothing unless it is one comparison, or one field that is true or false."""
    holds = holds != when.startswith("!")
    when = re.sub(r"^double\((.*?)\)(?=\s*[<>])", r"\1", when.removeprefix("!"))
    is_with_earlier = when.endswith(_EARLIER)
    when = when.removesuffix(_EARLIER) + "0" * is_with_earlier
    test = comparisons.only(when) or comparisons.only(f"{when} == true")
    if not test or test.operator not in _TESTS:
        return ""
    if (test.path, test.operator) == (("data", "in_stock"), "=="):
        return "it is in stock" if holds == test.value else "it is not in stock"
    steps = [str(step) for step in test.path[1:] or test.path]
    field = " ".join(_FIELDS.get(step, step.replace("_", " ")) for step in steps)
    actual = event and comparisons.at(vars(event), test.path)
    is_telling = len(test.path) > 1 and isinstance(actual, str | int | float)
    aside = f" ({_shown(actual)})" if is_telling and actual != test.value else ""
    other = "its earlier value" if is_with_earlier else _shown(test.value)
    return f"its {field}{aside} {_TESTS[test.operator][not holds]} {other}"


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return f'"{one_line(value, 80)}"' if isinstance(value, str) else json.dumps(value)
