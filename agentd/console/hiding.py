"""Known secrets are taken out of every page, and what stands for them is never stored.

It works on the finished HTML, so that no template can forget it. Only texts and the attributes that
hold data change, since a secret such as "password" is also a word of the markup. A tag with
`data-verbatim`, and the text that follows it, are left alone: the owner needs them as they are.
"""

import html
import re
from collections.abc import Callable

from agentd.core.errors import Invalid
from agentd.secrets.scrub import PLACEHOLDER
from agentd.shapes import Json

Scrub = Callable[[str], str]
# Stands in what a form sends back. Stored text may hold the usual placeholder, and can be edited.
HIDDEN = "[hidden secret]"
_TAG_AND_TEXT = re.compile(r"""(^|<(?:[^>"']|"[^"]*"|'[^']*')*>)([^<]*)""")
_ATTRIBUTE = re.compile(r"""(\s[\w-]+)(?:=(["'])(.*?)\2)?""", re.DOTALL)
_DATA = re.compile(r"value|href|title|alt|placeholder|aria-label|hx-confirm|hx-vals|data-.*")


def in_page(page: str, scrub: Scrub) -> str:
    if scrub(whole := html.unescape(page)) == whole:
        return page

    def attribute(found: re.Match[str]) -> str:
        name, quote, value = found.groups()
        if not value or not _DATA.fullmatch(name.strip()):
            return found[0]
        path = value.partition("?")[0] if name.strip() == "href" and value[0] == "/" else ""
        rest = _escaped(value.removeprefix(path), lambda text: in_field(text, scrub))
        return f"{name}={quote}{path}{rest}{quote}"

    def piece(found: re.Match[str]) -> str:
        tag, text = found.groups()
        if any(name.strip() == "data-verbatim" for name, _, _ in _ATTRIBUTE.findall(tag)):
            return found[0]
        hide = (lambda text: in_field(text, scrub)) if tag.startswith("<textarea") else scrub
        return _ATTRIBUTE.sub(attribute, tag) + _escaped(text, hide)

    return _TAG_AND_TEXT.sub(piece, page)


def in_field(text: str, scrub: Scrub) -> str:
    """As a form shows it."""
    return PLACEHOLDER.join(
        scrub(part).replace(PLACEHOLDER, HIDDEN) for part in text.split(PLACEHOLDER)
    )


def require_whole(fields: Json) -> None:
    """Putting the secret back instead would let a form move it to another address."""
    if HIDDEN in str(fields):
        raise Invalid(
            f"Not saved: {HIDDEN} stands for one of your secrets, which the console never shows. "
            "Type the value in its place, or take it out."
        )


def _escaped(markup: str, hide: Scrub) -> str:
    hidden = hide(text := html.unescape(markup))
    return markup if hidden == text else html.escape(hidden)
