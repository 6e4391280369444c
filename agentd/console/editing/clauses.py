"""Answers in plain words that stand for a piece of CEL or a schedule, and the way back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from agentd.core.errors import Invalid
from agentd.support import amounts
from agentd.support.text import one_line

Answers = Mapping[str, str]
TESTS = {"==": "is", "!=": "is not", "contains": "contains", ">": "is above", "<": "is below"}
_TEXT = r'"(?:[^"\\]|\\.)*"'
_PATH = rf"event\.data(?:\.\w+|\[(?:\d+|{_TEXT})\])+"
_RESERVED = ("in", "true", "false", "null")  # CEL takes none of these after a dot
DEEPEST = 6


class Clause:
    field = "when"  # that it writes
    required = True  # a Loop without it is not of its job

    def write(self, answers: Answers) -> str:
        raise NotImplementedError

    def guess(self, text: str) -> Answers | None:
        raise NotImplementedError

    def read(self, text: str) -> Answers | None:
        """The answers that write exactly this."""
        with suppress(ValueError, Invalid):
            if (answers := self.guess(text)) is not None and self.write(answers) == text:
                return answers
        return None


@dataclass(frozen=True)
class Fixed(Clause):
    text: str

    def write(self, answers: Answers) -> str:
        return self.text

    def guess(self, text: str) -> Answers:
        return {}


@dataclass(frozen=True)
class Limit(Clause):
    name: str
    operator: str

    def write(self, answers: Answers) -> str:
        limit = answers.get(self.name)
        return f"event.data.new {self.operator} {number(self.name, limit)}" if limit else ""

    def guess(self, text: str) -> Answers:
        return {self.name: amounts.unmistakable(text.rpartition(" ")[2])}


class Sender(Clause):
    required = False

    def write(self, answers: Answers) -> str:
        if not (sender := answers.get("sender", "").lower()):
            return ""
        if re.search(r"[\s,<]", sender):
            raise Invalid("sender: write one mail address, or a part of one")
        return f"event.author.lowerAscii().contains({_quoted(sender)})"

    def guess(self, text: str) -> Answers | None:
        found = re.search(_TEXT, text)
        return {"sender": json.loads(found[0])} if found else None


class Rule(Clause):
    """A test of one field of a payload, which is read as the type of the value."""

    required = False

    def write(self, answers: Answers) -> str:
        path, test, value = (answers.get(name, "") for name in ("field", "test", "value"))
        if not path and not value:
            return ""
        if not re.fullmatch(_PATH, path) or test not in TESTS:
            raise Invalid("field: pick the field that the value is compared with")
        if test == "contains":
            return f"{path}.lowerAscii().contains({_quoted(re.sub('[A-Z]', _lower, value))})"
        if test in "<>":
            return f"{path} {test} {number('value', value)}"
        is_bare = re.fullmatch(r"(?ai)true|false|0|-?[1-9]\d{0,14}", value)  # 007 and 1.10 are text
        return f"{path} {test} {value.lower() if is_bare else _quoted(value)}"

    def guess(self, text: str) -> Answers | None:
        test = r"(?:\.lowerAscii\(\)\.(contains)\((.*)\)| (==|!=|<|>) (.*))"
        if not (found := re.fullmatch(rf"({_PATH}){test}", text)):
            return None
        how, value = found[2] or found[4], found[3] or found[5] or ""
        value = amounts.unmistakable(value) if how in "<>" else _spelt(json.loads(value))
        return {"field": found[1], "test": how, "value": value}


@dataclass(frozen=True)
class Weekly(Clause):
    days: tuple[str, ...]
    field = "source"

    def write(self, answers: Answers) -> str:
        return f"{answers.get('days')} at {answers['time']}" if answers.get("time") else ""

    def guess(self, text: str) -> Answers | None:
        found = re.fullmatch(r"(.+) at (\d\d:\d\d)", text)
        return {"days": found[1], "time": found[2]} if found and found[1] in self.days else None


def number(name: str, text: str, is_price: bool = False) -> str:
    try:
        return amounts.plain(text, is_price or name == "below")
    except Invalid as error:
        raise Invalid(f"{name}: {error}") from None


def understood(answers: Answers) -> str:
    """The limit that was typed, as it was read."""
    limits = {"below": "<", "above": ">", "value": answers.get("test", "")}
    for name, test in limits.items():
        if test in ("<", ">") and answers.get(name):
            amount = f"{Decimal(number(name, answers[name])):,f}".replace(",", "\N{NBSP}")
            return f"{TESTS[test].removeprefix('is ')} {amount}"
    return ""


def fields_of(data: Any, path: str = "event.data", depth: int = 0) -> Iterator[tuple[str, str]]:
    """What a `Rule` can test in a payload, each with its words."""
    if isinstance(data, dict | list) and depth < DEEPEST:
        for key, each in data.items() if isinstance(data, dict) else enumerate(data[:1]):
            is_word = re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII) and key not in _RESERVED
            yield from fields_of(
                each, path + (f".{key}" if is_word else f"[{_quoted(key)}]"), depth + 1
            )
    elif depth and isinstance(data, str | int | float):
        yield path, f"{field_name(path)} (last: {one_line(_spelt(data), 40)})"


def field_name(path: str) -> str:
    return path.removeprefix("event.data").removeprefix(".")


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _quoted(text: str | int) -> str:
    return json.dumps(text, ensure_ascii=False)


def _lower(letter: re.Match[str]) -> str:
    return letter[0].lower()
