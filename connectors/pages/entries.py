"""One entry of a list, in HTML or in JSON: what it says, and what could tell it from the others."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from agentd.core.items import Item
from agentd.support.html import LONGEST_LINK
from connectors import rows
from connectors.pages import xml
from connectors.pages.matches import Element, css, json_path, text_of

_HEADINGS = "h1,h2,h3,h4,h5,h6", "[class*=title i],[class*=headline i],[class*=subject i]"
_ID_ATTRIBUTES = "data-id", "data-key", "data-uuid", "data-guid", "data-sku", "data-asin", "id"
_MADE_UP_ID = re.compile(r"(ember|react|radix|mui|headlessui|yui|ext-gen).*\d.*|[:_«]r\w+[:_»]")
_OTHER_ID = re.compile(r"(?!.*(test|user|author|owner|request|track|session)).*([-_]id|[a-z]Id)")
_ATTRIBUTE = re.compile(r"(.*?)\s*@([\w:-]+)")
# Names of fields and classes whose values move while the entry stays the same.
_RESTLESS = re.compile(
    r"(?<![a-z])((like|(up|down)?vote|view|share|star|point|reaction|comment)s?|replies|score|"
    r"count|rank|position|index|age|ago|updated|modified|fetched|seen|(un)?read)(?![a-z])"
)
_WRAPPERS = "", "data.", "attributes.", "properties.", "node.", "fields."
_IDS = "id", "ID", "Id", "_id", "uuid", "guid", "uid", "objectID", "key", "sku", "slug"
_TITLES = "title", "title.rendered", "headline", "subject", "name", "label", "summary"
_TEXTS = "text", "body", "content", "content.rendered", "description", "message", "summary"
_LINKS = "html_url", "web_url", "absolute_url", "permalink", "link", "url", "href"
_AUTHORS = [
    f"{who}{what}"
    for who in ("author", "user", "by", "from", "sender", "creator", "username")
    for what in (".name", ".login", ".username", "")
]
_TIMES = (
    *("published_at", "publishedAt", "published", "created_at", "createdAt", "created"),
    *("created_utc", "posted_at", "date", "time", "timestamp", "updated_at", "updatedAt"),
)


class Entry(NamedTuple):
    item: Item  # with no keys yet
    id: str
    other_ids: str  # such as job_id, which may as well be that of something else
    content: str  # its text, less what is marked as a counter or an age
    key: list[str]  # what each part of the option `key` finds


def of_node(node: LexborNode, base: str, key: Sequence[str]) -> Entry:
    text, attributes = text_of(node), node.attributes
    headings = (each for selector in _HEADINGS for each in node.css(selector))
    heading = next((each for each in headings if each != node and _words(each)), None)
    anchor = _anchor(node, heading, base)
    # A link around the whole entry is no better a title than its first line.
    named = heading or (anchor if anchor and len(_words(anchor).split()) > 1 else None)
    image = node.css_first("img[alt]")
    title = (named and text_of(named)) or text or (image and image.attributes["alt"]) or ""
    stamp = node.css_first("time[datetime]")
    item = Item(
        [],
        title=title.partition("\n")[0],
        text=text,
        url=_href(anchor, base) if anchor else "",
        time=rows.moment(stamp.attributes, "datetime") if stamp else None,
    )
    ids = (attributes.get(name) or "" for name in _ID_ATTRIBUTES)
    id = next((each for each in ids if each and not _MADE_UP_ID.fullmatch(each)), "")
    parts = [_in_node(node, part) for part in key]
    return Entry(item, id, _other_ids(attributes), _content(node), parts)


def of_xml(node: LexborNode, base: str, key: Sequence[str]) -> Entry:
    """Its fields are read like those of JSON. A sitemap's link is its `loc`."""
    fields = xml.fields(node)
    entry = of_element(Element(fields, ""), base, ())
    item = replace(entry.item, url=entry.item.url or absolute(fields.get("loc", ""), base))
    return entry._replace(item=item, key=[_in_node(node, part) for part in key])


def of_element(element: Element, base: str, key: Sequence[str]) -> Entry:
    value = element.value

    def usual(names: Sequence[str]) -> list[str]:
        return [wrapper + name for wrapper in _WRAPPERS for name in names]

    fields = [*_fields(value, "")]
    body = rows.text(value, *usual(_TEXTS))
    lines = [f"{path}: {text}" if path else text for path, text in fields if text != body]
    title = rows.text(value, *usual(_TITLES)) or body.strip().partition("\n")[0] or ", ".join(lines)
    links = [rows.text(value, path) for path in usual(_LINKS)]
    if isinstance(value, str) and value.startswith("http"):
        links = [value]
    item = Item(
        [],
        title=title,
        text="\n".join([body, *lines]),
        url=next(filter(None, (absolute(link, base) for link in links)), ""),
        author=rows.text(value, *usual(_AUTHORS)),
        time=next(filter(None, (_time(value, path) for path in usual(_TIMES))), None),
        data=value,
    )
    ids = (rows.dig(value, path) for path in usual(_IDS))
    id = next((_shown(each) for each in ids if each not in (None, "")), element.name)
    steady = (f"{path}: {text}" for path, text in sorted(fields) if not _is_restless(path))
    parts = [_in_json(value, part) for part in key]
    return Entry(item, id, _other_ids(value), "\n".join(steady) or item.text, parts)


def absolute(link: str, base: str) -> str:
    """Empty for a link within the page, or to something other than the web."""
    if not (link := link.strip()) or (link.startswith("#") and link[1:2] not in ("/", "!")):
        return ""
    try:
        address = urljoin(base, link).replace(" ", "%20")
    except ValueError:
        return ""
    usable = address.startswith(("http://", "https://")) and len(address) <= LONGEST_LINK
    return address if usable else ""


def _words(node: LexborNode) -> str:
    return node.text().strip()


def _href(node: LexborNode, base: str) -> str:
    return absolute(node.attributes.get("href") or "", base)


def _anchor(node: LexborNode, heading: LexborNode | None, base: str) -> LexborNode | None:
    """The entry's own link: that of its heading, else one around it, else the wordiest."""
    around, outer = [], heading or node
    while outer.parent:
        around.append(outer)
        outer = outer.parent
    inside = sorted(node.css("a[href]"), key=lambda link: -len(_words(link)))
    links = [*(heading.css("a[href]") if heading else ()), *around, *inside]
    return next((link for link in links if link.tag == "a" and _href(link, base)), None)


def _content(node: LexborNode) -> str:
    html = node.html or ""
    copy = LexborHTMLParser(f"<table>{html}" if node.tag in ("tr", "td", "tbody") else html)
    for each in reversed(copy.css("time[datetime],[class]")):  # inner ones first
        words = _words(each)
        if each.tag == "time" and (stamp := each.attributes.get("datetime")):
            each.replace_with(stamp)
        elif len(words) < 30 and _is_restless(each.attributes.get("class") or ""):
            each.replace_with(re.sub(r"\d[\d.,]*\w?", "", words))
    copy.strip_tags(["script", "style"])
    pictures = (image.attributes.get("src") or "" for image in copy.css("img"))
    return copy.text(separator=" ").strip() or " ".join(pictures)


def _is_restless(name: str) -> bool:
    return bool(_RESTLESS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _other_ids(fields: Any) -> str:
    pairs = sorted(fields.items()) if isinstance(fields, dict) else []
    return " ".join(_shown(value) for name, value in pairs if _OTHER_ID.fullmatch(name))


def _in_node(node: LexborNode, part: str) -> str:
    """`part` is a selector, an attribute, or both as in `a@href`."""
    if both := _ATTRIBUTE.fullmatch(part):
        nodes = css(node, both[1] or "*")
        return next(filter(None, (each.attributes.get(both[2].lower()) for each in nodes)), "")
    if own := node.attributes.get(part.lower()):
        return own
    found = " ".join(map(text_of, css(node, part))).strip()
    return found or (_in_node(node, f"@{part}") if re.fullmatch(r"[\w-]+", part) else "")


def _in_json(value: Any, part: str) -> str:
    if isinstance(value, dict) and (part in value or not re.search(r"[$.\[]", part)):
        found = [value.get(part)]
    elif not isinstance(value, dict | list):
        found = []
    else:
        found = json_path(value, re.sub(r"^@(?=[.\[])", "$", part))
    return " ".join(_shown(each) for each in found if each is not None)


def _fields(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _fields(child, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for child in value:
            yield from _fields(child, path)
    elif value not in (None, ""):
        yield path, _shown(value)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _time(value: Any, path: str) -> datetime | None:
    if type(number := rows.dig(value, path)) not in (int, float):
        return rows.moment(value, path) if number else None
    seconds = number / 1000 if number > 10**11 else number
    return datetime.fromtimestamp(seconds, UTC) if 10**8 < seconds < 10**10 else None
