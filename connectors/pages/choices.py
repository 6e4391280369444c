"""Selectors to offer where the value is in doubt, or is no longer where it was."""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from agentd.core.items import Choice
from agentd.support.text import one_line
from connectors.pages import matches
from connectors.pages.prices import number_in
from connectors.pages.reading import Reading
from connectors.products.product import Product

MOST = 5
LONGEST_SELECTOR = 200
_NAME = re.compile(r"[a-zA-Z_][\w-]*", re.ASCII)


def of_price(tree: LexborHTMLParser, product: Product) -> list[Choice]:
    """The likeliest first, and only those that `select` would read as the same amount."""
    return [
        Choice({"select": each.selector}, each.price, one_line(each.words, 80))
        for each in product.candidates
        if len(each.selector) <= LONGEST_SELECTOR
        and number_in(" ".join(matches.selected(tree, each.selector))) == each.price
    ]


def for_repair(tree: LexborHTMLParser, product: Product, old: Reading) -> tuple[Choice, ...]:
    """What looks most like the price comes first, and of those the nearest to the last one."""
    found = [*islice(_with_the_same_text(tree, old), MOST)]
    if (last := old.number) is not None and (old.is_price or old.is_product):
        likeliest = {each.price for each in product.candidates if each.is_likeliest}
        likeliest = {product.price} if product.price and product.is_sure else likeliest
        found = [*of_price(tree, product), *found]
        found.sort(key=lambda c: (c.value not in likeliest, abs(c.value - last)))
    return tuple({choice.options["select"]: choice for choice in found}.values())[:MOST]


def _with_the_same_text(tree: LexborHTMLParser, old: Reading) -> Iterator[Choice]:
    letters = "".join(old.text.split())
    named = tree.css("body [id], body [class]") if letters else []
    for node in named:
        if "".join(node.text().split()) == letters and (selector := name_of(tree, node)):
            yield Choice({"select": selector}, old.value, one_line(old.text, 80))


def name_of(tree: LexborHTMLParser, node: LexborNode) -> str:
    """By its id or one class, if that matches nothing else."""
    names = [("#", node.id or ""), *((".", c) for c in (node.attrs.get("class") or "").split())]
    selectors = (mark + name for mark, name in names if _NAME.fullmatch(name))
    return next((s for s in selectors if len(s) <= LONGEST_SELECTOR and len(tree.css(s)) == 1), "")
