"""Where the recipes are, and how inputs go into a document: always as values, never as code."""

import hashlib
import json
import re
import shlex
import unicodedata
from pathlib import Path
from typing import Any, Literal

import agentd
from agentd.core.errors import Invalid
from agentd.core.fields import Strict, validated
from agentd.documents.reading import TABLES, Document, Json

Value = bool | int | float | str
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_QUOTED = re.compile(r"""("{3}|'{3}|["'])(?:\\.|(?!\1)[^\\])*+(\1)?""", re.DOTALL)
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


class Input(Strict):
    description: str
    type: Literal["text", "number", "boolean", "path"] = "text"
    default: Value | None = None

    def read(self, text: str) -> Value:
        word = text.strip().lower()
        if not word and self.default != "":
            raise Invalid("it must not be empty")
        if self.type == "number":
            if not re.fullmatch(r"-?\d{1,15}(\.\d{1,15})?", word):
                raise Invalid("write a number, such as 40 or 39.99")
            return float(word) if "." in word else int(word)
        if self.type == "boolean":
            if word not in _TRUTHS:
                raise Invalid("write true or false")
            return _TRUTHS[word]
        is_relative = self.type == "path" and word and not text.startswith("~")
        return str(Path(text).absolute()) if is_relative else text


def installed() -> dict[str, Path]:
    """They are inside the package in a wheel, and beside it in a checkout."""
    package = Path(agentd.__file__).parent
    found = sorted(package.glob("share/config/recipes/*.toml"))
    return {
        path.stem: path for path in found or sorted(package.parent.glob("config/recipes/*.toml"))
    }


def inputs(document: Document) -> dict[str, Input]:
    declared, found = document.content.get("input", {}), {}
    if not isinstance(declared, dict):
        raise Invalid(f"{document.place('input')}: input: write each one as [input.NAME]")
    for name, fields in declared.items():
        try:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise Invalid("name it with small letters, digits and _")
            each = found[name] = validated(Input, fields)
            if each.type in ("number", "boolean") and each.default not in (None, ""):
                each.default = each.read(str(each.default))  # it may stand in quotes
        except Invalid as error:
            raise Invalid(f"{document.place('input', 0, name)}: input {name}: {error}") from None
    return found


def values(declared: dict[str, Input], given: dict[str, str]) -> dict[str, Value]:
    problems = [f"there is no input {name!r}" for name in given if name not in declared]
    found: dict[str, Value] = {}
    for name, each in declared.items():
        try:
            if name in given:
                found[name] = each.read(given[name])
            elif each.default is None:
                raise Invalid("it is required")
            else:
                found[name] = each.default
        except Invalid as error:
            problems.append(f"input {name}: {error}")
    if problems:
        raise Invalid("; ".join(problems))
    return found


def fill(document: Document, given: dict[str, Value]) -> None:
    for table in TABLES:
        for index, entry in enumerate(document.content.get(table, [])):
            try:
                document.content[table][index] = _entry(entry, given)
            except Invalid as error:
                raise Invalid(document.blame(table, index, str(error))) from None


def slug(text: str, longest: int = 40) -> str:
    """Part of a name. Where letters are lost, a digest keeps different texts apart."""
    plain = unicodedata.normalize("NFKD", re.sub(r"^\w+://(www\.)?", "", text).lower())
    words = "-".join(
        re.findall(r"[^\W_]+", "".join(c for c in plain if not unicodedata.combining(c)))
    )
    if words and words.isascii() and len(words) <= longest:
        return words
    if text == "/":
        return "root"
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return "-".join([*re.findall(r"[a-z0-9]+", words[: longest - 7]), digest])


def _entry(entry: Json, given: dict[str, Value]) -> Json:
    def filled(key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return _filled(value, given)
        used = {name: given[name] for name in _PLACEHOLDER.findall(value) if name in given}
        language = entry.get("kind") if key == "source" else None
        if key in ("name", "task"):
            return _spliced(value, {name: slug(str(each)) for name, each in used.items()})
        if key == "check" or language == "command":  # the shell expands them, as variables
            return "".join(f"{n}={shlex.quote(str(v))}; " for n, v in used.items()) + value
        if used and (key == "when" or language == "script"):
            quoted = [text[0] for text in _QUOTED.finditer(value) if text[2]]
            if any(f"${{{name}}}" in text for text in quoted for name in used):
                raise Invalid(f"{key}: an input brings its own quotes; remove those around it")
            spell = repr if language else lambda each: json.dumps(each, ensure_ascii=False)
            return _spliced(value, {name: spell(each) for name, each in used.items()})
        return _filled(value, given)

    return {k: new for k, v in entry.items() if (new := filled(k, v)) != "" or v == ""}


def _filled(value: Any, given: dict[str, Value]) -> Any:
    """A placeholder alone keeps its input's type, and leaves its key out if the input is empty."""
    if isinstance(value, dict):
        return {k: new for k, v in value.items() if (new := _filled(v, given)) != "" or v == ""}
    if isinstance(value, list):
        return [_filled(each, given) for each in value]
    if not isinstance(value, str):
        return value
    alone = _PLACEHOLDER.fullmatch(value)
    return given.get(alone[1], value) if alone else _spliced(value, given)


def _spliced(text: str, given: Json) -> str:
    return _PLACEHOLDER.sub(lambda found: str(given.get(found[1], found[0])), text)
