"""`when`: a CEL expression over an event, and over the values of other Loops."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

from agentd.core.errors import Invalid
from agentd.store.tables import to_json
from agentd.support.cel import Dialect
from agentd.support.text import one_line
from agentd.watch.rows import Event

TEXTS = ("key", "title", "text", "url", "author")
_FILTERS = Dialect(
    "filter",
    # Each field is declared, so that a misspelt one is caught when the Loop is made.
    {f"event.{name}": "STRING" for name in TEXTS}
    | {"event.time": "TIMESTAMP", "event.data": "DYN", "loops": "DYN"},
    "event.title, .text, .url, .author, .key, .time and .data, and loops.NAME.value",
    'event.title.contains("x")',
)
_LITERAL = re.compile(
    r"""[rR](\"{3}|'{3}|["'])(.*?)\1|(\"{3}|'{3}|["'])((?:\\.|[^\\])*?)\3""", re.DOTALL
)
_MARK = re.compile(rf"{_LITERAL.pattern}|[][(){{}}?]|&&|\|\|", re.DOTALL)
# CEL would read the hyphen in a Loop's name as a minus.
_LOOP = re.compile(rf"{_LITERAL.pattern}|(?<![\w.])loops\.([\w-]+)(?=\.value\b)", re.DOTALL)
# Whole numbers: all but the places in a list, or only those that are calculated with.
_WHOLE = (r"(?<![\w.\[])\d+(?![\w.])", r"[-+*/]\s*\d+(?![\w.])|(?<![\w.])\d+(?=\s*[-+*/])")
DATA = r"""event\.data(?:\.\w+\b(?!\s*\()|\["?\d+"?\])*"""  # a path, in a `Skeleton`
_AS_NUMBER = re.compile(
    rf"({DATA})\s*(?:[-<>*/]|\+\s*\d|[=!]=\s*-?\d)"
    rf"|(?:[-<>*/]=?|\d\s*[=!]=|\b(?:double|int)\()\s*({DATA})(?![\w.])"
)
_PICK = re.compile(r'event\.data\.(\w+)\s*(==\s*"\d+"|in\s*\[(?:\s*"\d+"\s*,?)+\s*\])')
MOST_SUMS = 6
Path = tuple[str | int, ...]
Values = Mapping[str, Any]  # of other Loops, by name
NO_VALUES: Values = MappingProxyType({})


class Skeleton(NamedTuple):
    """A filter with each text replaced by its number, so that patterns can read the rest."""

    text: str
    literals: list[str]

    def path(self, written: str) -> Path:
        """The keys and places in a match of `DATA`."""
        steps = re.findall(r'\.(\w+)|\["(\d+)"\]|\[(\d+)\]', written.removeprefix("event.data"))
        return tuple(key or (self.literals[int(n)] if n else int(at)) for key, n, at in steps)


class Failure(NamedTuple):
    """The filter is neither true nor false."""

    message: str

    @property
    def lacks_key(self) -> bool:
        return "Key not found" in self.message or "no_such_field" in self.message.lower()


def check(when: str) -> None:
    """Raise `Invalid`, pointing at the mistake, unless `when` is a sound filter."""
    bare = skeleton(when).text
    # CEL bounds a filter's time but not its memory, and each + can double a text. A quote in a
    # comment could hide some.
    if "//" in bare or bare.count("+") > MOST_SUMS:
        raise Invalid(
            f"when: a filter may hold no comment, and at most {MOST_SUMS} of +; "
            "use matches() or contains()"
        )
    _FILTERS.check(_as_cel(when))
    if re.search(r'(?<![\w.])loops\b(?!\["\d+"\]\.value\b)', bare):
        raise Invalid("when: write another Loop's reading as loops.NAME.value")
    blank = dict.fromkeys((f"event.{name}" for name in TEXTS), "")
    if "regular expression" in (trial := str(_FILTERS.evaluate(_as_cel(when), blank))):
        raise Invalid(f"when: {trial.removeprefix('INVALID_ARGUMENT: ')}")


@lru_cache(maxsize=256)
def skeleton(when: str) -> Skeleton:
    literals: list[str] = []

    def number(literal: re.Match[str]) -> str:
        literals.append(literal[2] or literal[4] or "")
        return f'"{len(literals) - 1}"'

    return Skeleton(_LITERAL.sub(number, _as_cel(when)), literals)


def clauses(when: str) -> list[str]:
    """What its outermost || joins, or else its outermost &&. Or itself, without brackets."""
    when, depth = when.strip(), 0
    outer: list[re.Match[str]] = []
    for mark in _MARK.finditer(when):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        outer += [mark] * (depth == 0)
    if when.startswith("(") and outer and outer[0].end() == len(when):
        return clauses(when[1:-1])
    signs = [mark[0] for mark in outer]
    joint = None if "?" in signs else "||" if "||" in signs else "&&"
    cuts = [0, *(at for mark in outer if mark[0] == joint for at in mark.span()), len(when)]
    return [when[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def paths(when: str) -> list[Path]:
    """The places in `event.data` that it names."""
    bare = skeleton(when)
    return [path for path in map(bare.path, re.findall(DATA, bare.text)) if path]


def numbers(when: str) -> list[Path]:
    """Those of its `paths` that it orders, calculates with or compares with a number."""
    bare = skeleton(when)
    return [path for a, b in _AS_NUMBER.findall(bare.text) if (path := bare.path(a or b))]


def in_brief(when: str) -> str:
    """In words if it only picks values of `event.data`, as a branch or a type of change."""
    bare, picked = skeleton(when), []
    for part in bare.text.split("&&"):
        if not (found := _PICK.fullmatch(part.strip())):
            return "filtered"
        values = " or ".join(bare.literals[int(n)] for n in re.findall(r"\d+", found[2]))
        picked.append(values if found[1] == "type" else f"{found[1].replace('_', ' ')} {values}")
    return one_line(f"only: {', '.join(picked)}")


def loops_named(when: str) -> list[str]:
    bare = skeleton(when)
    return sorted({bare.literals[int(n)] for n in re.findall(r'\bloops\["(\d+)"\]', bare.text)})


def with_loop_renamed(when: str, old: str, new: str) -> str:
    """In either spelling, and not within a text."""

    def renamed(found: re.Match[str]) -> str:
        is_meant = (found[5] or found[7]) == old
        return f"loops{found[0].removeprefix('loops').replace(old, new)}" if is_meant else found[0]

    return re.sub(rf"""(?s){_LOOP.pattern}|(?<![\w.])loops\[(["'])([\w-]+)\6\]""", renamed, when)


def evaluate(when: str, event: Event, values: Values = NO_VALUES) -> bool | Failure:
    texts = {f"event.{name}": getattr(event, name) for name in (*TEXTS, "time")}
    return _evaluate(when, texts, event.data, values)


def holds(when: str, data: Any, values: Values = NO_VALUES) -> bool:
    """Whether `data` alone makes the filter true."""
    return bool(when) and data is not None and _evaluate(when, {}, data, values) is True


def _evaluate(when: str, texts: dict[str, Any], data: Any, values: Values) -> bool | Failure:
    def attempt(text: str, whole: type[int | float]) -> Any:
        known = {"event.data": _fitted(data, whole)} if "data" in when else {}
        if "loops" in when:
            known["loops"] = _fitted({name: {"value": v} for name, v in values.items()}, whole)
        return _FILTERS.evaluate(text, texts | known)

    # CEL has no `100 * 0.9`, and its `10 / 100` is 0. A price is not written to suit that.
    verdict = None if _is_a_ratio(when) else attempt(_as_cel(when), int)
    if not isinstance(verdict, bool) and (decimal := _in_decimals(when)):
        verdict = attempt(decimal, float)
    if verdict is None:
        verdict = attempt(_as_cel(when), int)
    if isinstance(verdict, bool):
        return verdict
    return Failure(str(verdict)[:200])


@lru_cache(maxsize=256)
def _as_cel(when: str) -> str:
    return _LOOP.sub(lambda found: f'loops["{found[5]}"]' if found[5] else found[0], when)


@lru_cache(maxsize=256)
def _is_a_ratio(when: str) -> bool:
    bare = skeleton(when).text
    return "/" in bare and bool(re.search(r"\bevent\.data\.first\b|\bloops\[", bare))


@lru_cache(maxsize=256)
def _in_decimals(when: str) -> str:
    """With a point in its numbers; or nothing, if it calculates nothing or is then no filter."""

    def pointed(found: re.Match[str]) -> str:
        return found[0] + ".0" * found[0][-1].isdecimal()

    for whole in _WHOLE if re.search(r"[-+*/]", skeleton(when).text) else ():
        text = re.sub(f"(?s){_LITERAL.pattern}|{whole}", pointed, _as_cel(when))
        with suppress(Invalid):
            _FILTERS.check(text)
            return text
    return ""


def _fitted(data: Any, whole: type[int | float]) -> Any:
    """`data` as it is stored. One half of a surrogate pair or one integer past 64 bits, anywhere,
    would make all of it unreadable to CEL."""
    return json.loads(to_json(data), parse_int=lambda n: whole(n) if abs(int(n)) < 2**63 else n)
