"""`when`: a CEL expression over an event."""

import re
from functools import cache, lru_cache
from typing import Any

from agentd.core import cel
from agentd.core.errors import Invalid
from agentd.core.rows import Event

_TEXTS = ("key", "title", "text", "url", "author")
_FIELDS = "event.title, .text, .url, .author, .key, .time and .data"
# CEL bounds a filter's time but not its memory, so what can multiply a text is left out.
_GROWS = re.compile(r"\b(replace|join|format)\b\s*\(|//")
_LITERAL = re.compile(
    r"""[rR](\"{3}|'{3}|["']).*?\1|(\"{3}|'{3}|["'])(?:\\.|[^\\])*?\2""", re.DOTALL
)
MOST_SUMS = 6


@cache
def _environment() -> Any:
    # Each field is declared, so that a misspelt one is caught when the Loop is made.
    variables = {f"event.{name}": "STRING" for name in _TEXTS}
    return cel.environment(variables | {"event.time": "TIMESTAMP", "event.data": "DYN"})


@lru_cache(maxsize=128)
def _compile(when: str) -> Any:
    return _environment().compile(when)


def check(when: str) -> None:
    """Raise `Invalid`, pointing at the mistake, unless `when` is a sound filter."""
    bare = _LITERAL.sub("", when)
    if _GROWS.search(bare) or bare.count("+") > MOST_SUMS:
        raise Invalid(
            f"when: a filter may hold no comment, replace, join or format, and at most {MOST_SUMS} "
            "of +; use matches() or contains()"
        )
    try:
        program = _compile(when)
    except RuntimeError as error:
        mistake = str(error).partition("<input>:")[2] or str(error)
        mistake = mistake.removesuffix(" [INVALID_ARGUMENT]").replace(" (in container '')", "")
        raise Invalid(f"when: {mistake}\nA filter is CEL over {_FIELDS}.") from None
    if str(program.return_type()) not in ("BOOL", "DYN"):
        raise Invalid('when: a filter must be true or false, like event.title.contains("x")')
    blank = dict.fromkeys((f"event.{name}" for name in _TEXTS), "")
    if "regular expression" in (trial := str(_evaluate(when, blank))):
        raise Invalid(f"when: {trial.removeprefix('INVALID_ARGUMENT: ')}")


def objection(when: str, event: Event) -> str:
    """Why `event` does not pass, or nothing if it does."""
    values = {f"event.{name}": getattr(event, name) for name in (*_TEXTS, "time")}
    if "data" in when:
        values["event.data"] = _fitted(event.data)
    verdict = _evaluate(when, values)
    if isinstance(verdict, bool):
        return "" if verdict else f"the filter is false: {when}"
    return f"the filter gave no verdict ({str(verdict)[:200]}): {when}"


def holds(when: str, data: Any) -> bool:
    """Whether `data` alone makes the filter true."""
    return (
        bool(when) and data is not None and _evaluate(when, {"event.data": _fitted(data)}) is True
    )


def _evaluate(when: str, values: dict[str, Any]) -> Any:
    """CEL returns most errors as values, but raises some, such as too many iterations."""
    try:
        return _compile(when).eval(data=values).value()
    except RuntimeError as error:
        return error


def _fitted(data: Any) -> Any:
    """One integer past 64 bits, anywhere, would make all of `data` unreadable to CEL."""
    if isinstance(data, dict):
        return {key: _fitted(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_fitted(value) for value in data]
    return str(data) if isinstance(data, int) and abs(data) >= 2**63 else data
