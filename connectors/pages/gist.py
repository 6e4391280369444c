"""A page without what differs at every request: comments, tokens and most of its scripts."""

import re

from selectolax.lexbor import LexborHTMLParser

from connectors.products.shown import PRICE_IN_SCRIPT

# For HTML as the parser writes it, which escapes "<" and ">" except in comments and in raw text.
_PART = re.compile(
    r"""<(?:
        !--(?s:.*?)-->
      | (script|style|iframe|noembed|noframes|plaintext|xmp)(?=[ >]) [^<]*+ (?:<(?!/\1>)[^<]*+)*+
      | input\ (?=[^>]*?type="hidden")[^>]*+
      | meta\ (?=[^>]*?name="[^"]*?(?:csrf|token|nonce|trace|request))[^>]*+
    )""",
    re.VERBOSE,
)
_STATES_DATA = re.compile(r"(?i)<\w[^>]*?(ld\+json| item(prop|scope|type)=| property=| typeof=)")


def of(tree: LexborHTMLParser) -> str:
    """While this stays the same, so do the page's text and its product's name, price and stock.

    Variants may not, since they are read from scripts too.
    """
    kept: list[str] = []
    html, end = tree.html or "", 0
    for part in _PART.finditer(html):
        start = part.start()
        if html.find("<", html.rfind(">", 0, start) + 1, start) >= 0:
            return html  # a broken tag has taken this for a name, so it is not what it seems
        kept += html[end:start], _what_is_read(part)
        end = part.end()
    return "".join([*kept, html[end:]])


def _what_is_read(part: re.Match[str]) -> str:
    if part[1] not in (None, "script", "style") or _STATES_DATA.match(part[0]):
        return part[0]
    return f"<{' '.join(PRICE_IN_SCRIPT.findall(part[0])) if part[1] else ''}>"
