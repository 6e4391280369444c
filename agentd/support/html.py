"""HTML as the plain text that a reader would see."""

import re
from typing import TYPE_CHECKING
from urllib.parse import quote, urljoin

from agentd.support import article
from agentd.support.formats import nesting

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

MOST_OTHER_LINKS = 40
USUAL_LINK, LONGEST_LINK = 40, 2000
LITTLE_AROUND = 3000  # characters, which bury no article
_AROUND = "nav,aside,footer,body>header,[role=navigation],[role=banner],[role=contentinfo]"
_COMMENTS = ":is(section,div,ol,ul):is(#comments,.comments)"
_UNSEEN = ["head", "script", "style", "template", "noscript", "svg"]
_BLOCKS = (
    "address,article,aside,blockquote,br,dd,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,p,pre,section,table,tr"
)
_OF_A_PRODUCT = re.compile(
    r"""schema\.org/Product\b|"@type"\s*:\s*"Product"|content=["'](og:)?product\b"""
)
_BREAK = "\ue000"  # stands for a line break while the source's own white space is collapsed
# What stands before and after an element's text. None for one whose text is not seen.
_GAPS: dict[str | None, tuple[str, str] | None] = {
    **dict.fromkeys(_BLOCKS.split(","), (_BREAK, _BREAK)),
    **dict.fromkeys(("td", "th"), ("", " ")),
    **dict.fromkeys(_UNSEEN),
}


def parse_html(html: str) -> "LexborHTMLParser":
    """Tags that nest too deeply are dropped, since parsing takes the square of the depth."""
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        return LexborHTMLParser(nesting.limited(html))
    except SelectolaxError:  # any text is HTML, so it fails only for lack of memory
        raise MemoryError from None


def html_to_text(html: str) -> str:
    """One line for each block, with white space collapsed."""
    if "<" not in html and "&" not in html:
        return " ".join(html.split())

    root = parse_html(html).root
    return text_within(root) if root else ""


def text_within(element: "LexborNode") -> str:
    """`html_to_text` for what is parsed already. The tree stays as it is."""
    parts: list[str] = []
    above: list[tuple[LexborNode | None, str]] = []  # where to go on, after which gap
    node = element.first_child
    while node or above:
        if not node:
            node, gap = above.pop()
            parts.append(gap)
        elif (tag := node.tag) == "-text":
            parts.append(node.text_content or "")
            node = node.next
        elif tag not in _GAPS:
            if following := node.next:
                above.append((following, ""))
            node = node.first_child
        elif gaps := _GAPS[tag]:
            parts.append(gaps[0])
            above.append((node.next, gaps[1]))
            node = node.first_child
        else:
            node = node.next
    lines = filter(None, "".join(parts).split(_BREAK))
    return "\n".join(filter(None, map(" ".join, map(str.split, lines))))


def page_to_text(html: str, url: str, whole: bool = False) -> str:
    """A page's title and main text, then a few of its other links. Links read `text <URL>`."""
    tree = parse_html(html)
    title, base = tree.css_first("head>title"), tree.css_first("base[href]")
    heading = " ".join(title.text().split()) if title else ""
    url = (base and _absolute(base, url)) or url
    tree.strip_tags(_UNSEEN)
    if not (body := tree.body):
        return heading
    labels: dict[str, str] = {}
    for link in body.css("a[href]"):
        if address := _absolute(link, url):
            labels.setdefault(address, " ".join(link.text().split())[:80])
    main = body if whole else _main_part(body)
    found = None if whole else _buried_article(html, main)
    for link in main.css("a[href]"):
        if address := _absolute(link, url):
            link.insert_after(f" <{address}> ")
    if comments := main.css_first(_COMMENTS):
        comments.insert_before(f"{_BREAK}(Readers' comments follow.)")
    text = _article_first(main, found)
    if found and found.is_all:
        text += "\n\n(That is the article alone; view=all has the whole page.)"
    shown = set(re.findall(r"<(http[^\s<>]+)>", text))
    others = [f"{label} <{to}>".strip() for to, label in labels.items() if to not in shown]
    rest = "\n".join(["Other links:", *others[:MOST_OTHER_LINKS]]) if others else ""
    return "\n\n".join(filter(None, (heading, text, rest)))


def readable_text(html: str) -> str:
    """A page's main text, without what stands around it on every page of the site."""
    tree = parse_html(html)
    tree.strip_tags(_UNSEEN)
    if not tree.body:
        return ""
    main = _main_part(tree.body)
    return _article_first(main, _buried_article(html, main))


def _buried_article(html: str, main: "LexborNode") -> article.Article | None:
    """A small page is read in the daemon, which must not load the extractor, and buries little.

    A product's description is no article: the price stands beside it.
    """
    from agentd.support.confined import SMALL  # with asyncio, which other parsers can do without

    if len(html) <= SMALL or _size(main) <= LITTLE_AROUND or _OF_A_PRODUCT.search(html):
        return None
    found = article.find(main)
    return found if found and _size(main) - _size(found.node) > LITTLE_AROUND else None


def _article_first(main: "LexborNode", found: article.Article | None) -> str:
    if not found:
        return text_within(main)
    text = text_within(found.node)
    if found.is_all:
        return text
    found.node.decompose()
    return f"{text}\n\nAround that:\n{text_within(main)}"


def _size(node: "LexborNode") -> int:
    """About how long it is as text, with its links' addresses."""
    return len("".join(node.text().split())) + USUAL_LINK * len(node.css("a[href]"))


def _main_part(body: "LexborNode") -> "LexborNode":
    for selector in ("main,[role=main]", "article"):
        found = body.css(selector)
        # The only article of a page may be a teaser beside its real text.
        least = _size(body) // 3 if selector == "article" else 0
        if len(found) == 1 and _size(found[0]) > least:
            return found[0]
    for node in reversed(body.css(_AROUND)):  # inner ones first, while they still exist
        node.decompose()
    return body


def _absolute(link: "LexborNode", base: str) -> str:
    """Empty for a link within the page, or to something other than the web."""
    href = (link.attributes.get("href") or "").strip()
    try:
        address = quote(urljoin(base, href), safe="%/:?#[]@!$&()*+,;=~")
    except ValueError:
        return ""
    usable = address.startswith(("http://", "https://")) and len(address) <= LONGEST_LINK
    return address if usable and href and not href.startswith("#") else ""
