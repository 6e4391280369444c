"""Answers in plain words that stand for a piece of CEL or a schedule, and the way back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentd.core.errors import Invalid
from agentd.support.text import one_line, with_point

Answers = Mapping[str, str]
TESTS = {"==": "is", "!=": "is not", "contains": "contains", ">": "is above", "<": "is below"}
_NUMBER = r"-?\d{1,15}(?:\.\d{1,15})?"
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
        return {self.name: text.rpartition(" ")[2]}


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
    """A test of one field of a payload. `field` is its type and its path, as `fields_of` gives."""

    required = False

    def write(self, answers: Answers) -> str:
        sort, _, path = answers.get("field", "").partition(" ")
        test, value = answers.get("test", ""), answers.get("value", "")
        if not path and not value:
            return ""
        if not re.fullmatch(_PATH, path) or test not in TESTS:
            raise Invalid("field: pick the field that the value is compared with")
        if test == "contains":
            if sort != "text":
                raise Invalid("test: this field holds no text; choose another comparison")
            return f"{path}.lowerAscii().contains({_quoted(re.sub('[A-Z]', _lower, value))})"
        if test in "<>":
            if sort == "switch":
                raise Invalid("test: this field is true or false; choose “is” or “is not”")
            limit = number("value", value)
            if sort == "text":  # CEL compares a double only with a double
                return f"double({path}) {test} {limit}{'' if '.' in limit else '.0'}"
            return f"{path} {test} {limit}"
        if sort == "switch":
            if value.lower() not in ("true", "false"):
                raise Invalid("value: write true or false")
            return f"{path} {test} {value.lower()}"
        return f"{path} {test} {_quoted(value) if sort == 'text' else number('value', value)}"

    def guess(self, text: str) -> Answers | None:
        test = r"(?:\.lowerAscii\(\)\.(contains)\((.*)\)|\)? (==|!=|<|>) (.*))"
        if not (found := re.fullmatch(rf"(double\()?({_PATH}){test}", text)):
            return None
        value = json.loads(found[4] or found[6] or "")
        sort = "text" if found[1] else _sort(value)
        return {"field": f"{sort} {found[2]}", "test": found[3] or found[5], "value": _spelt(value)}


@dataclass(frozen=True)
class Weekly(Clause):
    days: tuple[str, ...]
    field = "source"

    def write(self, answers: Answers) -> str:
        return f"{answers.get('days')} at {answers['time']}" if answers.get("time") else ""

    def guess(self, text: str) -> Answers | None:
        found = re.fullmatch(r"(.+) at (\d\d:\d\d)", text)
        return {"days": found[1], "time": found[2]} if found and found[1] in self.days else None


def number(name: str, text: str) -> str:
    if not re.fullmatch(_NUMBER, plain := with_point(text)):
        raise Invalid(f"{name}: write a plain number, such as 1200 or 39.99")
    return plain


def fields_of(data: Any, path: str = "event.data", depth: int = 0) -> Iterator[tuple[str, str]]:
    """What a `Rule` can test in a payload, each with its words."""
    if isinstance(data, dict | list) and depth < DEEPEST:
        for key, each in data.items() if isinstance(data, dict) else enumerate(data[:1]):
            is_word = re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII) and key not in _RESERVED
            yield from fields_of(
                each, path + (f".{key}" if is_word else f"[{_quoted(key)}]"), depth + 1
            )
    elif depth and isinstance(data, str | int | float):
        choice = f"{_sort(data)} {path}"
        yield choice, f"{field_name(choice)} (last: {one_line(_spelt(data), 40)})"


def field_name(choice: str) -> str:
    return choice.partition("event.data")[2].removeprefix(".")


def _sort(value: Any) -> str:
    return "text" if isinstance(value, str) else "switch" if isinstance(value, bool) else "number"


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _quoted(text: str | int) -> str:
    return json.dumps(text, ensure_ascii=False)


def _lower(letter: re.Match[str]) -> str:
    return letter[0].lower()
