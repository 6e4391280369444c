"""Where each piece of a page's text stands, as far as the HTML alone tells."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from connectors.products import wording

MAX_NODES = 100_000
MOST_REMEMBERED = 1024  # names, which a page repeats many times
MAX_RUN = 80  # so that a long description counts as a short distance
_UNSEEN = {"script", "style", "template", "noscript", "svg", "iframe", "textarea", "-comment"}
_NAMING = ("id", "class", "itemprop", "data-testid", "data-test", "data-qa", "data-price-type")
_LABELLING = ("name", "aria-label")
_CONTROLS = ("option", "label", "button", "li")
_HEADINGS = ("h2", "h3", "h4", "h5")
_HIDING = {"hidden", "hide", "d-none", "is-hidden", "u-hidden", "invisible", "ng-hide"}
# Every element that `_hides`, and a few more.
_MAY_HIDE = "[hidden],[style],[class*=hid],[class*=d-none],[class*=invisible]"
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_UNHIDING = re.compile(r"\b(sm|md|lg|xl)[:-](block|flex|inline|grid)")


class Place(NamedTuple):
    is_hidden: bool = False
    is_elsewhere: bool = False  # among other products, or around every page of the site
    is_linked: bool = False  # to another page
    is_struck: bool = False
    shared: int = 0  # how many of the title's ancestors hold this too


class Places:
    """Works out an element's place when it is asked for. That of most never is."""

    def __init__(self, tree: LexborHTMLParser, heading: LexborNode | None) -> None:
        self.spine = {node.mem_id for node in ancestry(heading)}
        self._tree = tree
        self._known: dict[int, Place] = {}

    @cached_property
    def hiding(self) -> set[int]:
        return {node.mem_id for node in self._tree.css(_MAY_HIDE) if _hides(node)}

    def of(self, node: LexborNode) -> Place:
        line, place = [], Place()
        at: LexborNode | None = node
        while at:
            if known := self._known.get(at.mem_id):
                place = known
                break
            line.append(at)
            at = None if at.tag == "body" else at.parent
        for each in reversed(line):
            place = self._known[each.mem_id] = self._within(each, place)
        return place

    def _within(self, node: LexborNode, place: Place) -> Place:
        if node.mem_id in self.spine and not _is_button(node):
            return Place(shared=place.shared + 1)
        is_elsewhere = place.is_elsewhere or node.mem_id in self._under_other_headings
        if (tag := node.tag) == "-text":
            return place._replace(is_elsewhere=is_elsewhere)
        attributes = node.attributes
        looks = _style(attributes.get("style")) + (attributes.get("class") or "")
        return Place(
            place.is_hidden or node.mem_id in self.hiding,
            is_elsewhere or tag in ("nav", "footer") or _is_named_elsewhere(names_of(node)),
            place.is_linked or (tag == "a" and leads_away(node)),
            place.is_struck or tag in ("del", "s", "strike") or "line-through" in looks,
            place.shared,
        )

    @cached_property
    def _under_other_headings(self) -> set[int]:
        """A heading such as "Related products" holds until the next one of its rank or above."""
        headings = self._tree.css(",".join(_HEADINGS))
        of_others = [node for node in headings if wording.OTHER_PRODUCTS.search(text_of(node))]
        starts, found = {node.mem_id for node in of_others}, set()
        for parent in {
            node.parent.mem_id: node.parent for node in of_others if node.parent
        }.values():
            over_others = ""
            for child in parent.iter(include_text=True):
                if child.mem_id in self.spine:
                    over_others = ""
                elif child.tag in _HEADINGS and (not over_others or child.tag <= over_others):
                    over_others = child.tag if child.mem_id in starts else ""
                if over_others:
                    found.add(child.mem_id)
        return found


@dataclass(slots=True, eq=False)
class Run:
    """A piece of text."""

    element: LexborNode
    text: str
    offset: int  # about how much text comes before
    node: LexborNode  # the text itself, or the button that it labels
    places: Places = field(repr=False)

    @property
    def place(self) -> Place:
        return self.places.of(self.node)


class Layout:
    def __init__(self, tree: LexborHTMLParser) -> None:
        self.tree = tree
        tags = tree.css('head>title,meta[property="og:title"]')[:4]
        self.titles = [tag.attributes.get("content") or tag.text() for tag in tags]
        self.heading = self._heading()
        self._places = Places(tree, self.heading)
        self._start = 0
        self._texts: dict[int, str] = {}
        if self.heading:
            self.titles.insert(0, text_of(self.heading))

    @cached_property
    def runs(self) -> list[Run]:
        """In the page's order. This visits every node, so it does the least that it can."""
        runs: list[Run] = []
        places, offset = self._places, 0
        hiding, spine = places.hiding, places.spine
        heading = self.heading.mem_id if self.heading else None
        if not (parent := self.tree.body):
            return runs
        is_hidden, node = parent.mem_id in hiding, parent.first_child
        above: list[tuple[LexborNode | None, LexborNode, bool]] = []  # where to go on
        for _ in range(MAX_NODES):
            while not node:
                if not above:
                    return runs
                node, parent, is_hidden = above.pop()
            if (tag := node.tag) == "-text":
                if text := " ".join((node.text_content or "").split()):
                    runs.append(Run(parent, text, offset, node, places))
                    if not is_hidden and parent.tag != "option":
                        offset += min(len(text), MAX_RUN)
            elif tag == "input" and _is_button(node):
                if text := " ".join((node.attributes.get("value") or "").split()):
                    runs.append(Run(node, text, offset, node, places))
                    if not (is_hidden or node.mem_id in hiding):
                        offset += min(len(text), MAX_RUN)
            else:
                if (id := node.mem_id) == heading:
                    self._start = offset
                if tag not in _UNSEEN and (child := node.first_child):
                    above.append((node.next, parent, is_hidden))
                    is_hidden = (is_hidden or id in hiding) and id not in spine
                    node, parent = child, node
                    continue
            node = node.next
        return runs

    def near(self, distance: int) -> list[Run]:
        """The runs that are less far than that from the title."""
        runs, key = self.runs, attrgetter("offset")
        first = bisect_right(runs, self._start - distance / 3, key=key)
        return runs[first : bisect_left(runs, self._start + distance, key=key)]

    def distance(self, run: Run) -> int:
        """From the title, in characters. What stands above the title is seldom the product's."""
        after = run.offset - self._start
        return after if after >= 0 else -3 * after

    def holds_title(self, node: LexborNode) -> bool:
        return node.mem_id in self._places.spine

    def text(self, node: LexborNode) -> str:
        """Remembered, since thousands of amounts may share a parent."""
        if node.mem_id not in self._texts:
            self._texts[node.mem_id] = text_of(node)
        return self._texts[node.mem_id]

    def _heading(self) -> LexborNode | None:
        """The product's name on the page. The first h1 is often the shop's logo."""
        title = words_of(" ".join(self.titles))

        def fit(node: LexborNode) -> float:
            words = words_of(text_of(node))
            shared = len(words & title)
            alike = shared / (len(words) + len(title) - shared) if words else -1
            return alike + 0.25 if node.tag == "h1" else alike if alike > 0.3 else -1

        named = 'h2,h3,[itemprop=name],[class*="title" i],[class*="name" i],[id*="title" i]'
        nodes = self.tree.css("h1")[:10]
        if title and not any(fit(node) >= 1 for node in nodes):  # which only an h1 can better
            nodes += self.tree.css(f"body :is({named})")[:300]
        best = max(nodes, key=fit, default=None)
        return best if best and fit(best) > 0 else None


def _is_button(node: LexborNode) -> bool:
    return node.tag == "input" and node.attributes.get("type") in ("submit", "button")


def _hides(node: LexborNode) -> bool:
    attributes = node.attributes
    style, classes = _style(attributes.get("style")), attributes.get("class") or ""
    return (
        "hidden" in attributes
        or "display:none" in style
        or "visibility:hidden" in style
        or not (_HIDING.isdisjoint(classes.split()) or _UNHIDING.search(classes))
    )


def _style(style: str | None) -> str:
    return style.replace(" ", "").lower() if style else ""


@lru_cache(MOST_REMEMBERED)
def _is_named_elsewhere(names: str) -> bool:
    return bool(wording.ELSEWHERE_NAMES.search(names))


def ancestry(node: LexborNode | None, most: int = 600) -> list[LexborNode]:
    """The element, then those that hold it, up to but without the body."""
    found: list[LexborNode] = []
    while most and node and node.tag not in ("body", "html", "-document"):
        found.append(node)
        node, most = node.parent, most - 1
    return found


def names_of(node: LexborNode) -> str:
    """What the page's author calls an element, as words: "oldPrice" gives "old price"."""
    return _spaced(" ".join(filter(None, map(node.attributes.get, _NAMING))))


def _spaced(names: str | None) -> str:
    return _as_words(names[:300]) if names else ""


@lru_cache(MOST_REMEMBERED)
def _as_words(names: str) -> str:
    return " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", names)).lower()


def text_of(node: LexborNode) -> str:
    """As much as a title or a label can have."""
    return " ".join(node.text(separator=" ", strip=True)[:1000].split())


def words_of(text: str) -> set[str]:
    """Scripts without spaces count by the character."""
    return set(_WORD.findall(text[:1000].casefold()))


def choice_at(run: Run) -> LexborNode | None:
    """The control that picks a size or colour, if the text is on one."""
    line = ancestry(run.element, 6)
    control = next((node for node in line[:3] if node.tag in _CONTROLS), None)
    if not control or run.place.is_elsewhere:
        return None
    names = [
        " , ".join([names_of(node), *(_spaced(node.attributes.get(name)) for name in _LABELLING)])
        for node in line
    ]
    if wording.NO_CHOICE_NAMES.search(" ".join(names[:3])):
        return None
    if control.tag == "label":
        names += _names_of_group(line)
    is_of_ids = control.parent and control.parent.attributes.get("name") == "id"
    return control if is_of_ids or any(map(wording.CHOICE_NAMES.search, names)) else None


def _names_of_group(line: list[LexborNode]) -> list[str]:
    """Radio buttons are named by their field, and by the legend above them."""
    radio = next(filter(None, (node.css_first("input[type=radio]") for node in line[:3])), None)
    if not radio:
        return []
    legend = next((node.css_first("legend") for node in line if node.tag == "fieldset"), None)
    caption = text_of(legend).split(":")[0] if legend else ""
    spaced = [_spaced(radio.attributes.get("name")), _spaced(caption)]
    return [] if any(map(wording.NO_CHOICE_NAMES.search, spaced)) else spaced


def leads_away(link: LexborNode) -> bool:
    return not re.match("#|javascript:|$", link.attributes.get("href") or "")


def is_disabled(node: LexborNode) -> bool:
    return (
        "disabled" in node.attributes
        or node.attributes.get("aria-disabled") == "true"
        or any(
            wording.GONE_NAMES.search(_spaced(name))
            for name in (node.attributes.get("class") or "").split()
            if ":" not in name  # "disabled:grey" only says how it would look
        )
    )
