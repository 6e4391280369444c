"""A product's price and stock as a Loop's reading, given what the Loop read last."""

from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser

from agentd.core.errors import Transient
from agentd.core.items import Lost
from agentd.support.text import one_line
from connectors.pages import choices, likeness
from connectors.pages.prices import structured_price
from connectors.pages.reading import Asked, Astray, Reading
from connectors.products import reading as products
from connectors.products.product import Product


def product(tree: LexborHTMLParser, asked: Asked, old: Reading | None) -> Product:
    visible = asked.price or asked.stock or bool(asked.select or asked.variant)
    way = old.way if old and not asked.select else ""
    found = products.of_tree(
        tree,
        asked.url,
        visible=visible,
        variant=asked.variant,
        way=way,
        listing=asked.price and not old,  # only a new Loop on the price is offered choices
    )
    if asked.variant and found.price is None and found.in_stock is None:
        return _without_the_variant(found, asked.variant, old)
    if found.in_stock is None and asked.stock and not old:
        raise Astray(
            "the page does not say in a known way whether it is in stock; "
            "`select` the words that do, and name them in `mentions`"
        )
    return found


def price(
    tree: LexborHTMLParser, found: Product, asked: Asked, old: Reading | None
) -> Reading | None:
    """For a Loop with no `select`. None if this is no product's page."""
    text, number, name = found.text, found.price, one_line(found.name, 100)
    if old and old.form == "price":
        text, number = structured_price(tree) or ("", None)
        number, name = (None if number == 0 != old.number else number), ""
    form = old.form if old else "product"
    if number is not None:
        reading = replace(Reading.of(form, text, number, name, 1), way=found.way)
    elif found.in_stock is False or (found.in_stock and not _needs_a_price(asked, old)):
        reading = old or Reading.of(form, "", None, name, 1)  # its last price stands
    elif old:
        raise lost("the page no longer states a price", tree, asked, old)
    else:
        return None
    return with_stock(reading, found, old)


def with_stock(reading: Reading, found: Product, old: Reading | None) -> Reading:
    in_stock = found.in_stock
    if in_stock is None and old and old.in_stock is not None:
        in_stock = True  # many shops only ever say that something is sold out
    currency = reading.text.partition(" ")[2] if reading.form == "price" else found.currency
    name = found.name if reading.is_product else ""  # a selector may be meant for a daily deal
    return replace(reading, in_stock=in_stock, currency=currency or reading.currency, name=name)


def lost(why: str, tree: LexborHTMLParser, asked: Asked, old: Reading) -> Lost:
    if asked.variant:  # a selector knows nothing of variants
        return Lost(why)
    found = products.of_tree(tree, asked.url, visible=True)
    if found.candidates:  # a price that cannot be compared is no repair
        likeness.require_same_product(found.name, old)
        likeness.require_same_currency(found.currency, found.text, old)
    return Lost(why, choices.for_repair(tree, found, old))


def _needs_a_price(asked: Asked, old: Reading | None) -> bool:
    """A Loop on the stock alone does without, and so does one that never had a price."""
    if asked.price or asked.stock or asked.variant:
        return asked.price
    return not old or old.number is not None


def _without_the_variant(found: Product, variant: str, old: Reading | None) -> Product:
    names = one_line(", ".join(each.name for each in found.variants), 400)
    if not old:
        there = f"it has {names}" if names else "it lists none that can be read"
        raise Astray(f"variant: the page has no {one_line(variant, 80)!r}; {there}")
    if not names:
        raise Transient(f"the page no longer lists {one_line(variant, 80)!r} or any other variant")
    return replace(found, in_stock=False)  # shops leave out the sizes that they lack
