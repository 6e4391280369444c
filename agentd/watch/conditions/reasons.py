"""A filter's verdict in plain words: which of its conditions decided, and on what value."""

import json
import re

from agentd.support.text import one_line
from agentd.watch.conditions import filters
from agentd.watch.previewing import comparisons
from agentd.watch.rows import Event

# As `matching` words them. Each holds the filter as it was then.
_VERDICT = re.compile(
    r"(?s)the (?:filter is (true|false)|condition (held already)"
    r"|filter (gave no verdict) \(.*?\)): (.*)"
)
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


def in_words(reason: str, event: Event) -> str:
    """Any other reason is plain already."""
    if not (verdict := _VERDICT.fullmatch(reason)):
        return reason
    result, is_repeat, has_failed, when = verdict.groups()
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
    if (test := comparisons.only(single.removeprefix("!"))) and test.operator in _TESTS:
        return [_compared(test, holds != single.startswith("!"), event)]
    return [f"it {'meets' if holds else 'does not meet'} the condition {single}"]


def _compared(test: comparisons.Comparison, holds: bool, event: Event) -> str:
    steps = [str(step) for step in test.path[1:] or test.path]
    field = " ".join(_FIELDS.get(step, step.replace("_", " ")) for step in steps)
    actual, wanted = comparisons.at(vars(event), test.path), _shown(test.value)
    is_telling = len(test.path) > 1 and isinstance(actual, str | int | float)
    aside = f" ({_shown(actual)})" if is_telling and actual != test.value else ""
    return f"its {field}{aside} {_TESTS[test.operator][not holds]} {wanted}"


def _shown(value: object) -> str:
    return f'"{one_line(value, 80)}"' if isinstance(value, str) else json.dumps(value)
