"""Refuses a filter that cannot be true of what its source holds."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentd import plugins
from agentd.core.errors import Invalid
from agentd.store.db import Db
from agentd.support.text import one_line
from agentd.watch.conditions import comparisons, filters, matching
from agentd.watch.conditions.comparisons import MISSING, Comparison, at, is_number, spelled
from agentd.watch.conditions.filters import Path
from agentd.watch.queries import live_loop
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import parse_count

MOST_NAMED = 30
_SPELT = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false")  # as JSON spells what is no text
_ORDERINGS = ("<", ">", "<=", ">=", "calculates")


def refuse(db: Db, loop: Loop, events: Sequence[Event], example: Event | None) -> None:
    """`events` are what the source holds now. The kind's `example` has every key that there is."""
    _require_mentions(loop)
    _require_count(loop, events)
    if not loop.when:
        return
    _require_values(db, loop)
    _require_choices(loop)
    matches = [matching.test(db, loop, event) for event in events]
    if any(match.result == "match" for match in matches):
        return
    data = [event.data for event in events]
    for mistake in (*_keys(loop.when, data, example), *_compared(loop, data)):
        raise Invalid(f"when: {mistake}")
    # Any other error, such as an index past the end, need not befall a later item.
    failure = matches and all(match.is_type_error for match in matches) and matches[0].reason
    if failure and len(matching.values_for(db, loop)) == len(loop.reads):
        raise Invalid(f"when: {failure}. It could never fire; event.data is {_shown(data[0])}")


def absent(loop: Loop, events: Sequence[Event]) -> str:
    """A key that the filter waits for with has(), and that no item has yet."""
    data = [event.data for event in events if isinstance(event.data, dict)]
    keys = [*dict.fromkeys(key for each in data for key in each)]
    for path in filters.paths(loop.when) if keys else ():
        if path[0] not in keys:
            return f"no item has {path[0]} now, only {', '.join(keys[:MOST_NAMED])}"
    return ""


def _require_values(db: Db, loop: Loop) -> None:
    for name in loop.reads:
        if not live_loop(db, name):
            raise Invalid(f"when: there is no Loop named {name!r}; create that one first")


def _require_mentions(loop: Loop) -> None:
    for each in loop.mentions:
        if re.search(r"[^\W\d],-?[^\W\d]", each):
            raise Invalid(f"mentions: {each!r} would be one phrase; give each word on its own")
    refuse_wildcards(loop.mentions)
    if loop.mentions and loop.kind == "schedule":
        raise Invalid("mentions: a schedule says the same each time; leave that out")


def refuse_wildcards(mentions: Sequence[str]) -> None:
    """A star is a letter like any other, as in "A*"."""
    for each in mentions:
        if re.search(r"[^\W\d]{2}\*|\*[^\W\d]{2}", each):
            raise Invalid(
                f"mentions: the star in {each!r} is no wildcard; leave it out, and give each "
                "form of the word, such as road, roadworks"
            )


def _require_count(loop: Loop, events: Sequence[Event]) -> None:
    most, within = parse_count(loop.count or 1)
    times = sorted(event.time for event in events)
    spans = [b - a for a, b in zip(times, times[most - 1 :], strict=False)]
    if loop.kind == "schedule" and within and spans and min(spans) >= within:
        raise Invalid(f"count: this schedule never comes due as often as {loop.count}")


def _require_choices(loop: Loop) -> None:
    known = plugins.traits(loop.kind).data_choices
    for each in comparisons.of(loop.when):
        choices = known.get(str(each.path[-1])) if len(each.path) == 2 else None
        if (
            choices
            and each.operator in ("==", "!=")
            and not each.case
            and each.value not in choices
        ):
            from difflib import get_close_matches

            close = get_close_matches(str(each.value).lower(), choices, 1)
            raise Invalid(
                f"when: {spelled(each.path)} is never {_shown(each.value)}; it is one of "
                f"{', '.join(choices)}." + "".join(f' Did you mean "{c}"?' for c in close)
            )


def _keys(when: str, data: list[Any], example: Event | None) -> Iterator[str]:
    for path in filters.paths(when):
        if example and isinstance(example.data, dict) and path[0] not in example.data:
            yield _no_such(path, 0, [example.data, *data])
        elif data and not _is_guarded(when, path):
            # The first step that no item has, below something that some do have.
            depth = next(
                (n for n in range(len(path)) if all(at(d, path[: n + 1]) is MISSING for d in data)),
                None,
            )
            if depth is not None and not (example and depth == 0) and isinstance(path[depth], str):
                hint = f" If it can come later, begin with has({spelled(('data', *path))}) &&"
                yield _no_such(path, depth, data) + hint


def _is_guarded(when: str, path: Path) -> bool:
    bare = filters.skeleton(when)
    tested = re.findall(rf"has\(\s*({filters.DATA})|\bin\s+({filters.DATA})", bare.text)
    return any(bare.path(a or b)[:1] in ((), path[:1]) for a, b in tested)


def _no_such(path: Path, depth: int, data: list[Any]) -> str:
    from difflib import get_close_matches

    above, wrong = ("data", *path[:depth]), str(path[depth])
    parents = [found for each in data if (found := at(each, path[:depth])) is not MISSING]
    keys = [*dict.fromkeys(key for each in parents if isinstance(each, dict) for key in each)]
    if not keys:
        return f"{spelled(above)} has no {wrong}, since it is {_shown(parents[0])}."
    text = f"{spelled(above)} has no {wrong}; it has {', '.join(keys[:MOST_NAMED])}."
    places = {key.lower(): (*above, key) for key in keys}
    for parent in parents[:5]:  # it may be one level further down
        for key, inner in parent.items() if isinstance(parent, dict) else ():
            if isinstance(inner, dict) and wrong in inner:
                return f"{text} Did you mean {spelled((*above, key, wrong))}?"
    places |= {name: (name,) for name in filters.TEXTS}
    places |= {"subject": ("title",), "body": ("text",), "from": ("author",), "link": ("url",)}
    close = get_close_matches(wrong.lower(), places, 1, 0.75) or [*{"new", "value"} & set(keys)]
    return f"{text} Did you mean {spelled(places[close[0]])}?" if close else text


def _compared(loop: Loop, data: list[Any]) -> Iterator[str]:
    asks_type = "type(" in filters.skeleton(loop.when).text
    for each in comparisons.of(loop.when):
        if mistake := _wrong_case(each) or _never_so(loop, each):
            yield mistake
        found = [at({"data": one}, each.path) for one in data]
        if (found := [v for v in found if v not in (MISSING, None)]) and not asks_type:
            yield from _wrong_type(loop, each, found)


def _wrong_case(each: Comparison) -> str:
    if not (each.case and isinstance(each.value, str)) or each.operator in ("!=", "matches"):
        return ""
    raw = each.value.encode()
    right = (raw.lower() if each.case == "lowerAscii" else raw.upper()).decode()
    if right == each.value or "\\" in right:  # an escape's letters are no letters
        return ""
    return f'after {each.case}(), no text has "{each.value}"; write "{right}", or use `mentions`'


def _never_so(loop: Loop, each: Comparison) -> str:
    if each.operator != "==" or not isinstance(text := each.value, str):
        return ""
    if (loop.kind, each.path) == ("inbox", ("author",)) and not re.fullmatch(r"\S+@[^\s>]+|", text):
        return "event.author is the bare address; the sender's name is event.data.from_name"
    if (loop.kind, each.path) == ("mqtt", ("data", "value")) and _SPELT.fullmatch(text):
        return f"a payload of {text} is no text, so write {text} without quotes"
    return ""


def _wrong_type(loop: Loop, each: Comparison, found: list[Any]) -> Iterator[str]:
    name, now = spelled(each.path), _shown(found[0])
    if each.operator in _ORDERINGS and is_number(each.value) and not any(map(is_number, found)):
        fix = f"If it can become one, begin with type({name}) != string &&"
        if isinstance(found[0], dict):
            numbers = [key for key, value in found[0].items() if is_number(value)]
            numbers.sort(key=lambda key: key not in ("new", "value"))
            fix = f"Did you mean {spelled((*each.path, numbers[0]))}?" if numbers else ""
        elif re.fullmatch(r"-?\d+(\.\d+)?", str(found[0])):
            fix = f"Write double({name})."
        elif loop.kind == "page" and each.path[1:] in (("new",), ("old",), ("first",)):
            how = "set the option `select` to it"
            if loop.options.get("select"):
                how = "narrow `select`, or remove the rest with `ignore`"
            fix = f"No price or number was found there: {how}. {fix}"
        yield f"{name} is compared with a number, but it is {now}. {fix}".strip()
    elif each.operator == "==" and all(isinstance(value, dict) for value in found):
        yield f"{name} is {now}, and so never {_shown(each.value)}; name one of its keys"
    elif each.operator in ("==", *_ORDERINGS) and not isinstance(found[0], dict | list):
        is_text = [isinstance(value, str) for value in (each.value, *found)]
        text = each.value if is_text[0] else found[0]
        is_spelt = _SPELT.fullmatch(str(text))
        if is_spelt and is_text[0] not in is_text[1:]:
            right = f"{text} without" if is_text[0] else f"{_shown(each.value)} in"
            yield f"{name} is {now}, so write {right} quotes"


def _shown(value: Any) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), 120)
