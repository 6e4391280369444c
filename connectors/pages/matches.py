"""What a CSS selector or a JSON path matches in a document."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from agentd.core.errors import Invalid, Transient
from agentd.support.bounded_json import NotJson, parse_json
from agentd.support.html import html_to_text, text_within
from agentd.support.text import one_line
from connectors.pages import xml
from connectors.pages.reading import Astray

# The start of a path that names one place, as steps such as .items, ['a b'] and [0].
_DEFINITE = re.compile(r"""\$?(?P<last>\.?[^\s.\[\]*$?|&]+|\.?\[(-?\d+|'[^']*'|"[^"]*")\])*""")
_ATTRIBUTE = re.compile(r"(.*?)\s*(?<!\\)@([\w:-]+)")  # a class may hold an escaped @
# Elements that read the same in their place as alone, and so need not be parsed again.
_CONTAINER = re.compile(r"body|main|article|section|div|table|[uo]l|li|p|span|a|h[1-6]")
_COMPLAINTS = ("error", "errors", "message", "detail")


class Element(NamedTuple):
    value: Any
    name: str  # its field's name, where an object serves as a list


def vet_selector(select: str) -> None:
    """Which language it is in may be known only once the page is there, so either will do."""
    if select.startswith("$"):
        json_path({}, select)
        return
    try:
        selected(LexborHTMLParser(""), select)
    except Invalid:
        if not re.fullmatch(r"\w+(\.\w+|\[(-?\d+|\*)\])*", select):
            raise


def is_json(document: str, media: str) -> bool:
    if media.endswith("json"):
        return True
    try:
        return isinstance(parse_json(document), dict | list)
    except NotJson:
        return False


def parsed(document: str, option: str) -> Any:
    try:
        return parse_json(document)
    except NotJson:
        raise Transient(f"the answer is not JSON; for HTML, `{option}` is a CSS selector") from None


def css(tree: LexborHTMLParser | LexborNode, select: str) -> list[LexborNode]:
    try:
        nodes = tree.css(select)
    except SelectolaxError:
        raise Invalid(
            f"{one_line(select, 80)!r} is not a CSS selector; "
            "write it like '#offer .price', or like '$.offer.price' for JSON"
        ) from None
    return list({node.mem_id: node for node in nodes}.values())


def selected(tree: LexborHTMLParser | LexborNode, select: str) -> list[str]:
    """The text of each match or, with `a@href` or `@href`, the value of each such attribute."""
    if not (both := _ATTRIBUTE.fullmatch(select)):
        return [*map(text_of, css(tree, select))]
    name, found = both[2].lower(), (node.attributes for node in css(tree, both[1] or "*"))
    # One with no value, such as `disabled`, reads as its name.
    values = (attributes[name] for attributes in found if name in attributes)
    return [name if value is None else value for value in values]


def text_of(node: LexborNode) -> str:
    if isinstance(node.parser, xml.Tree):
        return xml.text_of(node)
    if node.tag in ("meta", "input"):
        return node.attributes.get("content") or node.attributes.get("value") or ""
    if node.tag in ("title", "script"):
        return node.text()
    if _CONTAINER.fullmatch(node.tag or ""):
        return text_within(node)
    html = node.html or ""
    # Outside a table, the parser would drop the tags of rows and cells.
    return html_to_text(f"<table>{html}" if node.tag in ("tbody", "thead", "tr") else html)


def json_path(value: Any, path: str) -> list[Any]:
    return [match.obj for match in _matches(value, path)]


def elements(whole: Any, path: str) -> list[Element]:
    """The matches, where a list that the path names stands for its elements."""
    found, is_definite = [], _DEFINITE.fullmatch(path)
    for match in _matches(whole, path):
        field = match.parts[-1] if match.parts and isinstance(match.parts[-1], str) else ""
        if isinstance(match.obj, list) and (field or is_definite):
            found += [Element(value, "") for value in match.obj]
        else:
            found.append(Element(match.obj, "" if not field or path.endswith(field) else field))
    return [element for element in found if element.value is not None]


def require_place(whole: Any, path: str) -> None:
    """For a path that matches nothing: raise unless the answer could be that of an empty list."""
    start = _DEFINITE.match(path)
    if not start or not start["last"] or json_path(whole, start[0]):
        return
    lists = dict(islice(_lists(whole, "$"), 10))
    # Some APIs leave out a list that is empty. An error, or a full list elsewhere, is not that.
    parents = json_path(whole, path[: start.start("last")] or "$")
    if start.end() == len(path) and parents and isinstance(parents[0], dict | list):
        complains = isinstance(whole, dict) and any(map(whole.get, _COMPLAINTS))
        if not (complains or any(lists.values())):
            return
    there = f"its lists are {', '.join(lists)}" if lists else "it holds no list"
    raise Astray(f"the answer has no {one_line(start[0], 80)}; {one_line(there, 300)}")


def _lists(value: Any, path: str) -> Iterator[tuple[str, int]]:
    """The path and the length of each list that is not inside another."""
    if isinstance(value, list):
        yield path, len(value)
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from _lists(child, path + (f".{name}" if name.isidentifier() else f"[{name!r}]"))


def _matches(value: Any, path: str) -> list[Any]:
    import jsonpath

    try:
        # Given a string, the library would parse it as JSON once more.
        return list(jsonpath.finditer(path, json.dumps(value) if isinstance(value, str) else value))
    except (jsonpath.JSONPathError, re.error, ValueError, OverflowError, RecursionError):
        raise Invalid(
            f"{one_line(path, 80)!r} is not a JSON path; write it like '$.items[0].price'"
        ) from None
