"""The amounts that a page shows, ranked by how much each looks like the product's price."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborNode

from connectors.products import wording
from connectors.products.amounts import Amount, amounts_in, joined
from connectors.products.layout import Layout, Run, ancestry, leads_away, names_of, text_of
from connectors.products.stock import buy_buttons

MAX_AMOUNTS = 1000
MAX_LINE = 100  # a longer text is prose
MAX_TEASER = 250
BESIDE = 60  # characters between a former price and the present one
LIKELY = 3.0  # the least score of a price
CLEAR = 7.0  # the score of one that may overrule structured data
# It starts with fixed letters, which are searched for many times quicker than a choice of two.
PRICE_IN_SCRIPT = re.compile(r"""rice(?<=[pP]rice)["']?\s?[:=]\s?["']?(\d+(?:\.\d+)?)""")
_DIGIT = re.compile(r"\d")
_WORDY = re.compile(r"[\w%(]{2}|%")
_PER_UNIT = re.compile(
    r"\s*(/|per |pro |par |al )\s*(\d+ ?)?(k?g|m?l|lit\w+|oz|lb|count|mo|mth|100)\b", re.IGNORECASE
)


@dataclass
class Shown:
    price: float
    currency: str
    element: LexborNode
    run: Run
    words: str
    is_former: bool  # struck out, or labelled as the list price
    is_usual: bool  # labelled as the price without a sale
    is_other: bool  # a saving, a fee or an instalment
    score: float

    @property
    def is_plain(self) -> bool:
        return not (self.is_former or self.is_other or self.run.place.is_hidden)


def ranked(layout: Layout) -> list[Shown]:
    """The likeliest first."""
    if not (found := list(_amounts(layout))):
        return []
    _mark_former(layout, found)
    buttons = [run.offset for run in buy_buttons(layout)][:20]
    patterns = {each.element.mem_id: _pattern(each.element) for each in found}
    alike, times = defaultdict(set), defaultdict[float, int](int)
    for each in found:
        alike[patterns[each.element.mem_id]].add(each.price)
        times[each.price] += not each.run.place.is_elsewhere
    in_scripts = _in_scripts(layout)
    likely = [each for each in found if each.score > 0 and each.is_plain]
    closest = max((each.run.place.shared for each in likely), default=0)
    for each in found:
        gap = min((abs(each.run.offset - button) for button in buttons), default=math.inf)
        each.score += 4 / (1 + layout.distance(each.run) / 500) + 1.5 / (1 + gap / 200)
        each.score += each.run.place.shared >= closest
        each.score -= 4 * each.is_former + 4 * each.is_other
        each.score += 0.5 * (times[each.price] > 1) + 0.75 * (each.price in in_scripts)
        is_row = len(alike[patterns[each.element.mem_id]]) > 2
        each.score -= 5 if _is_teaser(layout, each.element) else 3 * is_row
    return sorted(found, key=lambda each: -each.score)


def _mark_former(layout: Layout, found: list[Shown]) -> None:
    """A style sheet may strike a price out unseen. A discount that adds up gives that away."""
    percents = [
        (run.offset, int(percent))
        for run in layout.runs
        if "%" in run.text and len(run.text) <= MAX_LINE
        for percent in re.findall(r"(?<![\d.,])(\d\d?) ?%", run.text)
        if not wording.TAX.search(run.text)
    ][:MAX_AMOUNTS]
    for index, high in enumerate(found):
        at = high.run.offset
        near = [e for e in found[max(index - 4, 0) : index + 5] if abs(e.run.offset - at) <= BESIDE]
        lower = [e.price for e in near if e.is_plain and high.price / 5 < e.price < high.price]
        stated = [percent for offset, percent in percents if abs(offset - at) <= BESIDE]
        saved = {each.price for each in near if each.is_other}
        for low in lower:
            share = 100 * (1 - low / high.price)
            adds_up = round(high.price - low, 2) in saved or any(abs(share - p) < 1 for p in stated)
            high.is_former |= high.is_usual or adds_up
        high.score -= 0.75 * bool(lower)


def _in_scripts(layout: Layout) -> set[float]:
    """Pages tell the price to their scripts too, though seldom in a form that can be relied on."""
    scripts = " ".join(node.text() for node in layout.tree.css('script:not([type*="ld+json"])'))
    return set(map(float, PRICE_IN_SCRIPT.findall(scripts)))


def _is_teaser(layout: Layout, element: LexborNode) -> bool:
    """Whether it is in a small box whose picture and name both lead to one other page."""
    for box in ancestry(element, 5):
        if layout.holds_title(box) or len(layout.text(box)) > MAX_TEASER:
            break
        links = [link for link in box.css("a[href]")[:10] if leads_away(link)]
        pictured = {link.attributes["href"] for link in links if link.css_first("img")}
        if any(link.attributes["href"] in pictured and len(text_of(link)) > 3 for link in links):
            return True
    return False


def _amounts(layout: Layout) -> Iterator[Shown]:
    seen: set[int] = set()
    for index, run in enumerate(layout.runs):
        if len(seen) >= MAX_AMOUNTS:
            return
        if len(run.text) > MAX_LINE or not _DIGIT.search(run.text):
            continue
        element, text = _whole(layout, run)
        if element.mem_id in seen and text != run.text:
            continue
        amounts = amounts_in(text)
        is_bare = len(amounts) == 1 and not _WORDY.search(_DIGIT.sub("", text))
        for amount in amounts:
            if amount.currency or (is_bare and wording.PRICE_NAMES.search(_names(element, 2))):
                seen.add(element.mem_id)
                yield _judged(amount, text, element, run, _label(layout.runs, index, element))


def _whole(layout: Layout, run: Run) -> tuple[LexborNode, str]:
    """The smallest element with all of an amount, whose sign and cents may stand apart."""
    best = run.element, run.text
    has_sign = any(amount.currency for amount in amounts_in(run.text))
    if has_sign and re.search(r"\d[.,]\d\d(?!\d)", run.text):
        return best
    for element in ancestry(run.element, 3):
        if len(whole := layout.text(element)) > 40:
            break
        amounts = amounts_in(text := joined(whole))
        if len(amounts) != 1:
            break
        if text != whole or (amounts[0].currency and not has_sign):
            best = element, text
            if amounts[0].currency:
                break
    return best


def _label(runs: list[Run], index: int, element: LexborNode) -> str:
    """The few words before an amount, if they are in the same small box."""
    boxes = {node.mem_id for node in ancestry(element, 3)}
    for run in reversed(runs[max(index - 2, 0) : index]):
        if len(run.text) > 3 or run.text.isalpha() or not run.text.isascii():
            is_near = any(node.mem_id in boxes for node in ancestry(run.element, 3))
            is_label = len(run.text) <= 30 and not re.search(r"\d", run.text)
            return run.text if is_near and is_label else ""
    return ""


def _judged(amount: Amount, text: str, element: LexborNode, run: Run, label: str) -> Shown:
    """Scores an amount by its own looks."""
    before, after, place = text[: amount.start], text[amount.end :], run.place
    lead = re.split(r"\d", before)[-1].strip() or label
    trail = re.split(r"[\d+&,(]", after[:20])[0]
    names = [*map(names_of, ancestry(element, 4))]
    own, around = " , ".join(names[:2]), " , ".join(names)
    is_former = bool(
        place.is_struck or wording.FORMER_NAMES.search(own) or wording.FORMER_PRICE.search(lead)
    )
    is_other = bool(
        any(wording.OTHER_AMOUNT.search(t) and not _is_free(t) for t in (lead, trail))
        or wording.OTHER_NAMES.search(own)
        or _PER_UNIT.match(after)
        or re.search(r"(^\W*[-−+]|\dx) ?$", before)
    )
    is_named = wording.PRICE_NAMES.search(around)
    signs = (
        (1.5, is_named),
        (1.0, wording.PRICE_NAMES.search("".join(names[:1]))),
        (1.0, is_named and wording.PRESENT_NAMES.search(own)),
        (1.0, wording.PRESENT_PRICE.search(lead)),
        (0.5, element.tag in ("h1", "h2", "h3", "b", "strong", "ins")),
        (-1.0, not amount.currency),
        (-1.5, len(before + after) > 20),
        (-1.5, element.tag == "option"),
        (-2.5, place.is_linked),
        (-3.0, place.is_hidden),
        (-5.0, place.is_elsewhere),
        (-2.0, re.search(r"\d\D{0,5}(-|–|~| to) ?$", before)),  # the upper end of a range
    )
    score = sum(weight for weight, holds in signs if holds)
    words = f"{label} {text}".strip()
    is_usual = bool(wording.USUAL_PRICE.search(f"{lead} {own}"))
    return Shown(
        amount.price, amount.currency, element, run, words, is_former, is_usual, is_other, score
    )


def is_called_a_price(amount: Shown) -> bool:
    named = wording.PRICE_NAMES.search(_names(amount.element, 4))
    return bool(named or wording.PRESENT_PRICE.search(amount.words))


def _is_free(words: str) -> bool:
    """Unlike "Free delivery over", a mere "Free delivery" is not about the amount beside it."""
    return bool(wording.FREE.search(words)) and len(words.split()) <= 2


def _names(element: LexborNode, levels: int) -> str:
    return " , ".join(map(names_of, ancestry(element, levels)))


def _pattern(element: LexborNode) -> tuple[tuple[str | None, str], ...]:
    return tuple((node.tag, names_of(node)) for node in ancestry(element, 3))
