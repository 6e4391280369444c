"""HTML as the plain text that a reader would see."""

import re
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

MAX_DEPTH = 500
_UNSEEN = ["head", "script", "style", "template", "noscript", "svg"]
_BLOCKS = (
    "address,article,aside,blockquote,br,dd,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,p,pre,section,table,tr"
)
_BREAK = "\ue000"  # stands for a line break while the source's own white space is collapsed
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*+)[^<>]*+>", re.IGNORECASE)
_NEVER_PILE_UP = re.compile(r"br|hr|img|input|link|meta|base|option|p|li|d[dt]|t[dhr]|script|style")


def parse_html(html: str) -> "LexborHTMLParser":
    """Tags deeper than `MAX_DEPTH` are dropped, since parsing takes the square of the depth."""
    from selectolax.lexbor import LexborHTMLParser

    unclosed: Counter[str] = Counter()
    depth = 0

    def shallow(tag: re.Match[str]) -> str:
        nonlocal depth
        name = tag[2].lower()
        if _NEVER_PILE_UP.fullmatch(name):
            return tag[0]
        step = -min(unclosed[name], 1) if tag[1] else 1
        if depth + step > MAX_DEPTH:
            return " "
        unclosed[name] += step
        depth += step
        return tag[0]

    return LexborHTMLParser(_TAG.sub(shallow, html) if html.count("<") > MAX_DEPTH else html)


def html_to_text(html: str) -> str:
    """One line for each block, with white space collapsed."""
    if "<" not in html and "&" not in html:
        return " ".join(html.split())

    tree = parse_html(html)
    tree.strip_tags(_UNSEEN)
    for cell in tree.css("td,th"):
        cell.insert_after(" ")
    for block in tree.css(_BLOCKS):
        block.insert_before(_BREAK)
        block.insert_after(_BREAK)
    lines = re.sub(r"\s+", " ", tree.text()).split(_BREAK)
    return "\n".join(filter(None, map(str.strip, lines)))
