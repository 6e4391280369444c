"""Read the price and stock of the product that a page is about."""

from dataclasses import replace
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from agentd.support.html import parse_html
from agentd.support.text import one_line
from connectors.products import stock
from connectors.products.layout import Layout
from connectors.products.markup import markup
from connectors.products.offers import Offer, is_for, offers
from connectors.products.product import Candidate, Product
from connectors.products.selectors import selector_for
from connectors.products.shown import BESIDE, CLEAR, LIKELY, Shown, is_called_a_price, ranked
from connectors.products.variants import matching, variants

MAX_CANDIDATES = 5
FAR_FETCHED = -2  # the score of an amount that is not worth offering
LEAD = 1.5  # of a sure price's score over that of the next amount
DISOWNED = 4  # points by which the page must prefer its own amount to a stated one


def read(document: str, url: str, *, visible: bool, variant: str = "", way: str = "") -> Product:
    """With `visible`, the price may be one that is only shown, and candidates are listed.

    `variant` names a size or colour. If the page has no such one, price and stock are None, and
    `variants` has those that it offers. `way` is that of an earlier reading: the price is then
    read from there or not at all, so that a change of source is never taken for one of price.
    """
    return of_tree(parse_html(document), url, visible=visible, variant=variant, way=way)


def of_tree(
    tree: LexborHTMLParser,
    url: str,
    *,
    visible: bool,
    variant: str = "",
    way: str = "",
    listing: bool = True,
) -> Product:
    """`read`, for a parsed page. Without `listing`, there are no candidates or unasked variants."""
    layout = Layout(tree)
    stated = offers(markup(layout.tree), layout.titles)
    shown = ranked(layout) if visible or stated else []
    by_way = {syntax: _on_offer(each, "" if variant else url) for syntax, each in stated.items()}
    tags = by_way.get("meta", [])
    prices = {syntax: _paid(each, tags, shown) for syntax, each in by_way.items()}
    prices = {syntax: offer for syntax, offer in prices.items() if offer.price}
    if visible and _likeliest(shown):
        prices["visible"] = Offer(shown[0].price, shown[0].currency)
    way = way or _best_way(prices, shown)
    offer = prices.get(way, Offer())
    said = _first_known([_any([o.in_stock for o in each]) for each in by_way.values()])
    fullest = max(stated.values(), key=len, default=[])
    product = Product(
        price=offer.price,
        currency=_currency(offer, prices, shown),
        in_stock=stock.in_stock(layout, said) if visible or stated else None,
        name=one_line(layout.titles[0].strip(), 100) if layout.titles else "",
        variants=tuple(variants(layout, fullest)) if listing or variant else (),
        candidates=_candidates(layout, shown) if visible and listing else (),
        is_sure=_is_sure(way, prices, shown) and not _is_any_amount(way, layout, shown),
        way=way if offer.price else "",
    )
    return _narrowed(product, variant) if variant else product


def structured(document: str) -> dict[str, Any]:
    """The page's structured data as plain JSON, by syntax. Those that it lacks are left out."""
    return markup(parse_html(document))


def _on_offer(among: list[Offer], url: str) -> list[Offer]:
    """The offers that a visitor to `url` would choose from."""
    among = [offer for offer in among if is_for(offer, url)] or among
    among = [offer for offer in among if offer.is_new] or among
    currency = next((offer.currency for offer in among if offer.currency), "")
    return [offer for offer in among if offer.currency in (currency, "")]


def _paid(among: list[Offer], tags: list[Offer], shown: list[Shown]) -> Offer:
    """The offer that the page puts first, or else the cheapest that can be had."""
    first = _likeliest(shown)
    offer = min(
        (offer for offer in among if offer.price),
        key=lambda offer: (offer.price != first, offer.in_stock is False, offer.price or 0),
        default=Offer(),
    )
    if not (price := offer.price):
        return offer
    seen = {each.price for each in shown}
    for tag in tags:
        if tag.former and tag.price and price in (tag.price, tag.former):
            has_ended = tag.former in seen and tag.price not in seen
            price = tag.former if has_ended else tag.price
    # "1.299" may mean 1299, and some state cents.
    if price not in seen and first in (round(price * 1000, 2), round(price / 100, 2)):
        price = first or price
    return replace(offer, price=_after_sale(price, shown))


def _likeliest(shown: list[Shown]) -> float | None:
    return shown[0].price if shown and shown[0].score >= LIKELY and not shown[0].is_former else None


def _after_sale(price: float, shown: list[Shown]) -> float:
    """Structured data often keeps a price that the page has struck out."""
    if not (first := _likeliest(shown)) or first >= price:
        return price
    beside = [
        each
        for each in shown
        if each.price == price
        and not each.run.place.is_hidden
        and abs(each.run.offset - shown[0].run.offset) <= BESIDE
    ]
    return first if beside and all(each.is_former for each in beside) else price


def _best_way(prices: dict[str, Offer], shown: list[Shown]) -> str:
    """The structured data that the page bears out best, unless it clearly shows another price."""
    stated = [way for way in prices if way != "visible"]
    if not stated:
        return next(iter(prices), "")
    best = max(stated, key=lambda way: max(_score(prices[way], shown), 0))
    least = max(CLEAR, _score(prices[best], shown) + DISOWNED)
    return "visible" if "visible" in prices and shown[0].score >= least else best


def _score(offer: Offer, shown: list[Shown]) -> float:
    return next((each.score for each in shown if each.price == offer.price), 0)


def _is_sure(way: str, prices: dict[str, Offer], shown: list[Shown]) -> bool:
    if way not in prices:
        return False
    offer = prices[way]
    score = _score(offer, shown)
    rival = next((each.score for each in shown if each.price != offer.price), 0)
    agreed = all(o.price == offer.price for each, o in prices.items() if each != "visible")
    if way == "visible":
        return agreed and score >= max(LIKELY + LEAD, rival + LEAD)
    return score >= max(rival, LIKELY) or (agreed and rival < CLEAR)


def _is_any_amount(way: str, layout: Layout, shown: list[Shown]) -> bool:
    """Nothing calls it a price and nothing is for sale, so only its place speaks for it."""
    return way == "visible" and not (is_called_a_price(shown[0]) or stock.buy_buttons(layout))


def _currency(offer: Offer, prices: dict[str, Offer], shown: list[Shown]) -> str:
    """A code from any source of the same price is better than a sign such as "$"."""
    sources: list[Offer | Shown] = [offer, *prices.values(), *shown]
    signs = [each.currency for each in sources if each.price == offer.price and each.currency]
    codes = [sign for sign in signs if len(sign) == 3 and sign.isupper()]
    return next(iter(codes + signs), "")


def _candidates(layout: Layout, shown: list[Shown]) -> tuple[Candidate, ...]:
    best: dict[float, Shown] = {}
    for each in shown:
        if each.score > FAR_FETCHED:
            best.setdefault(each.price, each)
    return tuple(
        Candidate(
            each.price,
            each.currency,
            selector_for(layout.tree, each.element),
            one_line(each.words, 120),
            is_likeliest=each.score > shown[0].score - LEAD,
        )
        for each in list(best.values())[:MAX_CANDIDATES]
    )


def _narrowed(product: Product, variant: str) -> Product:
    """If several variants fit, as one size in three colours does, any of them will do."""
    if not (fitting := matching(product.variants, variant)):
        return replace(product, price=None, in_stock=None, is_sure=False, way="")
    there = [each for each in fitting if each.in_stock] or fitting
    price = product.price  # which was checked against the page
    if price and len({each.price for each in product.variants} - {None}) > 1:
        price = min((each.price for each in there if each.price), default=price)
    # A control that looks usable says nothing if the whole product is gone.
    in_stock = _any([each.in_stock for each in fitting])
    return replace(product, price=price, in_stock=in_stock and product.in_stock is not False)


def _any(states: list[bool | None]) -> bool | None:
    return any(states) if set(states) - {None} else None


def _first_known(states: list[bool | None]) -> bool | None:
    return next((state for state in states if state is not None), None)
