"""Whether a product can be had, as a page states it or shows it."""

import re
from typing import Any

from connectors.products import wording
from connectors.products.layout import Layout, Run, ancestry, choice_at, is_disabled, names_of

NEAR = 1500  # characters from the title
_GONE = re.compile(
    "outofstock|soldout|discontinued|unavailable|notavailable|notinstock|backorder|reserved"
    "|^(oos|false|no|sold)$"
)
_THERE = re.compile(
    "instock|limitedavailability|onlineonly|instoreonly|preorder|presale|madetoorder|available"
    "|^(true|yes)$"
)


def stated(value: Any) -> bool | None:
    """From schema.org's names in any spelling, or from plain words."""
    text = str(value)[:200]
    letters = re.sub("[^a-z]", "", text.lower())
    if _GONE.search(letters):
        return False
    if letters == "notsold" or _THERE.search(letters):
        return True
    if wording.SOLD_OUT.search(text):
        return False
    return True if wording.IN_STOCK.search(text) else None


def in_stock(layout: Layout, said: bool | None) -> bool | None:
    """Structured data is believed, except against a notice on a page with no button to buy.

    Some templates say "in stock" whatever the truth.
    """
    if said is False:
        return False
    is_gone = _has_notice(layout, wording.SOLD_OUT)
    if said:
        return not is_gone or bool(buy_buttons(layout))
    if any(not any(map(is_disabled, ancestry(run.element, 2))) for run in buy_buttons(layout)):
        return True
    return False if is_gone else _has_notice(layout, wording.IN_STOCK) or None


def buy_buttons(layout: Layout) -> list[Run]:
    return [
        run
        for run in layout.near(3 * NEAR)
        if len(run.text) <= 40
        and (wording.BUY.search(run.text) or _is_named_to_buy(run))
        and not (run.place.is_hidden or run.place.is_elsewhere)
    ]


def _is_named_to_buy(run: Run) -> bool:
    """For languages whose words are not known. The same button may say "Sold out"."""
    for node in ancestry(run.element, 3):
        is_named = node.tag in ("button", "input") and wording.BUY_NAMES.search(names_of(node))
        if is_named and not is_disabled(node):
            return not wording.SOLD_OUT.search(run.text)
    return False


def _has_notice(layout: Layout, words: re.Pattern[str]) -> bool:
    return any(
        len(run.text) <= 80
        and words.search(run.text)
        and not (run.place.is_hidden or run.place.is_elsewhere or run.place.is_linked)
        and not wording.ASIDE_FROM_STOCK.search(run.text)
        and not choice_at(run)  # that is about one size
        for run in layout.near(NEAR)
    )
