"""The parts of a page or a JSON answer that a Loop could watch, for the owner to pick from."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from agentd.core.errors import Invalid
from agentd.core.items import Choice
from agentd.support.bounded_json import parse_json
from agentd.support.html import parse_html
from agentd.support.text import one_line
from connectors.pages import choices, forms, matches

LONGEST_SELECTOR = 1000
_UNSEEN = "script, style, noscript, template, svg, [hidden]"
_BLOCKS = ("main", "article", "section", "table", "ul", "ol")


def of(document: str | bytes, media: str, words: str, most: int) -> list[Choice]:
    """In the page's order, and only those that hold `words`."""
    form = forms.of(document, media, None, "")
    if isinstance(document, bytes) or form in ("xml", "plain"):
        raise Invalid("parts can be picked only from a web page or from JSON")
    wanted = " ".join(words.casefold().split())
    if form == "json":
        leaves = _leaves(parse_json(document), "$")
        return [*islice((each for each in leaves if wanted in each.words.casefold()), most)]
    return [*islice(_elements(parse_html(document), wanted), most)]


def _leaves(value: Any, path: str) -> Iterator[Choice]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            is_word = re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII)
            yield from _leaves(each, path + (f".{key}" if is_word else f"[{json.dumps(key)}]"))
    elif value is not None and len(path) <= LONGEST_SELECTOR:
        text = one_line(value if isinstance(value, str) else json.dumps(value), 120)
        yield Choice({"select": path}, text, f"{path.lstrip('$.')}: {text}")


def _elements(tree: LexborHTMLParser, wanted: str) -> Iterator[Choice]:
    unseen = {node.mem_id for node in tree.css(f":is({_UNSEEN}), :is({_UNSEEN}) *")}
    aside = {node.mem_id for node in tree.css(":is(nav, header, footer) *")}
    offered = set()
    for node in sorted(tree.css("body *"), key=lambda node: node.mem_id in aside):
        is_part = node.tag in _BLOCKS or node.id or node.text(deep=False).strip()
        if node.mem_id in unseen or not is_part:
            continue
        text = " ".join(matches.text_of(node).split())
        if not text or wanted not in text.casefold() or text in offered:
            continue
        if len(selector := _selector(tree, node)) <= LONGEST_SELECTOR:
            offered.add(text)
            yield Choice({"select": selector}, one_line(text, 120), one_line(text, 120))


def _selector(tree: LexborHTMLParser, node: LexborNode) -> str:
    """From the nearest element that has a name of its own, which outlasts most changes."""
    steps: list[str] = []
    while not (name := choices.name_of(tree, node)) and node.tag != "body" and node.parent:
        alike = [each.mem_id for each in node.parent.iter() if each.tag == node.tag]
        place = f":nth-of-type({alike.index(node.mem_id) + 1})" if len(alike) > 1 else ""
        steps.append(re.sub(r"([^\w-])", r"\\\1", node.tag or "") + place)
        node = node.parent
    return " > ".join([name or "body", *reversed(steps)])
