"""From a document to the value that is watched."""

import json
import re
from dataclasses import replace
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from agentd.core.errors import Invalid, Transient
from agentd.support.formats import pdf
from agentd.support.html import parse_html
from agentd.support.text import one_line, printable
from connectors.pages import choices, forms, gist, likeness, matches, shops, xml
from connectors.pages.prices import number_in
from connectors.pages.reading import Asked, Astray, Form, Reading, TooMany, digest_of

LONGEST_PDF = 2_000_000  # characters
_UNCOUNTED = "data.count is how often `select` matches; set that to what you want counted"


def read(document: str | bytes, media: str, asked: Asked, old: Reading | None = None) -> Reading:
    """Raises `Transient` if the value is missing, since it is often back a moment later."""
    form = forms.of(document, media, old.form if old else None, asked.select)
    if asked.count and not asked.select and form != "json":
        raise Astray(_UNCOUNTED)
    if (asked.variant or asked.stock) and form not in ("text", "product", "price"):
        raise Astray("stock and variants are read from a shop's web page, and this is none")
    if isinstance(document, bytes):
        reading = _of_text(form, _from_pdf(document), asked, old)
    elif form == "json":
        text, number, count = _from_json(document, asked.select, asked.ignore_order, asked.count)
        reading = _of_text(form, text, asked, old, count)
        reading = reading if number is None else replace(reading, number=number)
    elif form == "xml":
        texts = matches.selected(xml.parse(document), asked.select or "html > body > *")
        reading = _of_text(form, "\n".join(texts), asked, old, len(texts))
    elif form == "plain" or (media == "text/plain" and form == "text" and not asked.select):
        reading = _of_text(form, document, asked, old)
    else:
        reading = _from_html(document, asked, old)
        return likeness.vetted(reading, old) if old else reading
    if not (reading.text or asked.count):
        raise Transient(_missing(asked))
    return reading


def _from_html(document: str, asked: Asked, old: Reading | None) -> Reading:
    """Finding a product costs several times the parse, and often only a token in a page is new."""
    tree = parse_html(document)
    is_text = asked.select or (old and not old.is_product)
    texts = matches.selected(tree, asked.select or "body") if is_text else []
    may_be_a_shop = not old or old.is_product or old.currency or asked.stock
    seen = digest_of(f"{asked} {texts} {gist.of(tree)}") if may_be_a_shop else ""
    if old and seen and seen == old.gist and not asked.variant:
        return old
    title = one_line(node.text(), 100) if (node := tree.css_first("title")) else ""
    if is_text:
        reading = _of_text("text", "\n".join(texts), asked, old, len(texts))
        return replace(_with_stock(tree, reading, asked, old), title=title, gist=seen)
    product = shops.product(tree, asked, old)
    priced = shops.price(tree, product, asked, old)
    reading = priced or _of_text("text", "\n".join(matches.selected(tree, "body")), asked, old)
    if not (reading.text or reading.is_product):
        raise Transient(_missing(asked))
    is_guess = asked.price and not (old or asked.variant or product.is_sure)
    offered = choices.of_price(tree, product)[: choices.MOST] if is_guess else []
    return replace(reading, title=reading.title or title, choices=offered, gist=seen)


def _with_stock(
    tree: LexborHTMLParser, reading: Reading, asked: Asked, old: Reading | None
) -> Reading:
    """A selected price is on a product's page too, and may be gone while that is sold out."""
    is_gone = not asked.count and (
        not reading.text or (old and old.currency and not reading.is_price)
    )
    if asked.stock or (old and old.currency) or (reading.is_price and not old):
        product = shops.product(tree, asked, old)
        if is_gone and old and product.in_stock is False:
            return replace(old, in_stock=False)
        reading = shops.with_stock(reading, product, old)
    if reading.text or asked.count:
        return reading
    if old and asked.select:
        raise shops.lost(_missing(asked), tree, asked, old)
    raise Transient(_missing(asked))


def _of_text(form: Form, text: str, asked: Asked, old: Reading | None, count: int = 1) -> Reading:
    for pattern in asked.ignore:
        text = re.sub(pattern, "", text, flags=re.MULTILINE)
    lines = filter(None, map(" ".join, map(str.split, printable(text).splitlines())))
    text = "\n".join(sorted(lines) if asked.ignore_order else lines)
    return Reading.of(form, text, number_in(text, asked.decimal), "", count, old)


def _missing(asked: Asked) -> str:
    select = one_line(asked.select, 80)
    what = f"nothing is found at {select!r}" if select else "the page has no text"
    return f"{what}; check `select` and `ignore`, or set `render` if it needs scripts"


def _from_pdf(document: bytes) -> str:
    try:
        text = pdf.text_of("the PDF", document, LONGEST_PDF)
    except Invalid as error:  # a file that is being replaced is whole again soon
        raise Astray(str(error)) from None
    if len(text) > LONGEST_PDF:
        raise TooMany(f"the PDF has more than {LONGEST_PDF:,} characters")
    if not text:
        raise Astray("the PDF has no text; it may be a scan")
    return text


def _from_json(
    document: str, select: str, ignore_order: bool, counting: bool
) -> tuple[str, float | None, int]:
    whole, path = matches.parsed(document, "select"), select or "$"
    if not select and counting and not isinstance(whole, list):
        raise Astray(_UNCOUNTED)
    if not select and not counting and whole in ([], {}):
        raise Transient("the answer is empty; set `select` to '$' if that is a value to watch")
    found = [value for value in matches.json_path(whole, path) if value is not None]
    if counting and not found:
        matches.require_place(whole, path)
    if len(found) == 1 and type(found[0]) in (int, float):
        return str(found[0]), found[0] if abs(found[0]) < 2**63 else None, 1
    text = "\n".join(line for value in found for line in _lines(value, ignore_order))
    return text, None, len(matches.elements(whole, path))


def _lines(value: Any, ignore_order: bool, path: str = "") -> list[str]:
    """A line for each field, and one for each element of a list, so that a row stays whole."""
    if isinstance(value, dict) and value:
        return [
            line
            for key in sorted(value)
            for line in _lines(value[key], ignore_order, f"{path}.{key}" if path else key)
        ]
    rows = value if isinstance(value, list) and value else [value]
    if ignore_order:
        rows = _sorted(rows)
    return [f"{path}: {_show(row)}" if path else _show(row) for row in rows]


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(child) for key, child in value.items()}
    return sorted(map(_sorted, value), key=_show) if isinstance(value, list) else value


def _show(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
