"""Reads RSS, Atom, RDF and JSON Feed documents, and finds the feeds that a page advertises."""

import io
import json
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import struct_time
from typing import Any
from urllib.parse import urljoin

from agentd.core.errors import TooLarge, Transient
from agentd.support.html import html_to_text, parse_html
from agentd.support.text import clip, one_line, printable
from connectors.feed_fingerprints import fingerprint, sift
from connectors.rows import Row, rows

MAX_ENTRIES = 25_000
MAX_ELEMENTS = 250_000
MAX_TEXT = 20_000
_COMMENT_OR_ROOT = re.compile(
    rb"(?is)<!--.*?-->|<((?:[\w-]{1,20}:)?(?:rss|feed|rdf|html)|channel)[\s>]"
)
# Some publishers wrap their feed in an otherwise empty page, which does not count as the root.
_WRAPPED = re.compile(rb"(?i)<body[^<>]*>\s*(?:<\?xml[^<>]*>\s*)?(?=<(?:rss|feed)\s)")
# An entity that is long, or refers to another, can multiply a document's size.
_EXPANDING_ENTITY = re.compile(rb"<!ENTITY(?:[^>]{300}|[^>]{0,300}&[^#])")
_ENTRY_START = re.compile(rb"(?=<(?:item|entry)[\s>/])")
_CHARACTER = re.compile(rb"&#(?:[xX]([0-9a-fA-F]{4,20})|(\d{5,20}));")
# An & that begins no reference, outside CDATA. feedparser would read `&copy=2` as `©=2`.
_AMPERSAND = re.compile(rb"(?s)(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!\w+;|#\d|#[xX][0-9a-fA-F])")
_MEDIA_PREFIX = re.compile(rb"""xmlns:(\w{1,20})\s*=\s*["']https?://search\.yahoo\.com/mrss""")
_FEED_TYPES = ("application/atom+xml", "application/rss+xml", "application/rdf+xml")
_JSON_TYPES = ("application/feed+json", "application/json")


@dataclass(frozen=True)
class Entry:
    guid: str = ""
    link: str = ""
    title: str = ""
    text: str = ""
    author: str = ""
    time: datetime | None = None
    tags: tuple[str, ...] = ()
    enclosures: tuple[str, ...] = ()
    # The entry as it reads before its document is mended. Stored marks are made of that.
    known_by: "Entry | None" = field(default=None, compare=False)
    fingerprint: str = field(default="", compare=False)  # none in a malformed document


@dataclass(frozen=True)
class Document:
    title: str
    entries: list[Entry]
    expired: bool = False
    skipped: tuple[str, ...] = ()  # the fingerprints of further entries, which were not read
    damaged: bool = field(default=False, compare=False)


def read_feed(text: str, url: str, known: Container[str] = ()) -> Document | None:
    """The feed in `text`, or None if it holds something else. Slow: call it `confined`.

    Entries with a `known` fingerprint are skipped.
    """
    text = text.lstrip().removeprefix("\ufeff")
    if text.startswith("{"):
        return _read_json(text, url, known)
    rest, left, skipped = sift(text.encode(), url, known)
    document = _read_mended(rest, url)
    # One flaw changes how every entry reads, and leaves in doubt where each ends.
    if not document or document.damaged or len(document.entries) != len(left):
        return _read_mended(text.encode(), url) if skipped else document
    entries = [replace(x, fingerprint=mark) for x, mark in zip(document.entries, left, strict=True)]
    return replace(document, entries=entries, skipped=tuple(skipped))


def advertised_feeds(html: str, url: str) -> list[str]:
    """The feeds that a page links to, in its own order."""
    tree = parse_html(html)
    base = tree.css_first("base[href]")
    here = _absolute(url, base.attributes["href"] if base else "") or url
    links = [
        _absolute(here, link.attributes["href"])
        for link in tree.css("link[rel~=alternate i][type][href]")
        if (link.attributes["type"] or "").lower().startswith(_FEED_TYPES + _JSON_TYPES)
    ]
    return list(dict.fromkeys(filter(None, links)))


def _read_mended(content: bytes, url: str) -> Document | None:
    if not (literal := _read_xml(content, url)):
        return None
    escaped = content
    if literal.damaged:
        escaped = _AMPERSAND.sub(lambda found: found[1] or b"&amp;", content)
    captioned = literal if escaped == content else _read_again(escaped, url, literal)
    bare = _without_captions(escaped)
    own = captioned if bare == escaped else _read_again(bare, url, captioned)
    if own is literal:
        return literal
    readings = zip(own.entries, captioned.entries, literal.entries, strict=True)
    entries = [replace(_in_own_words(a, b), known_by=c) for a, b, c in readings]
    return Document(own.title, entries, damaged=literal.damaged)


def _without_captions(content: bytes) -> bytes:
    """feedparser takes the title and description of an entry's picture for its own."""
    prefixes = b"|".join({b"media", *_MEDIA_PREFIX.findall(content)[:10]})
    names = rb"(?:%b):(?:title|description)|image" % prefixes
    caption = re.compile(rb"(?s)<(%b)(?:\s[^<>]*)?(?<!/)>.*?</\1\s*>" % names)
    first = _ENTRY_START.search(content)
    return (
        content[: first.start()] + caption.sub(b"", content[first.start() :]) if first else content
    )


def _in_own_words(own: Entry, captioned: Entry) -> Entry:
    """A video or a photo may have no words but its caption."""
    return own if own.text else replace(captioned, title=own.title or captioned.title)


def _read_again(mended: bytes, url: str, before: Document) -> Document:
    """Mending must lose no entry, as it would after a caption that is never closed."""
    after = _read_xml(mended, url)
    return after if after and len(after.entries) == len(before.entries) else before


def _read_xml(content: bytes, url: str) -> Document | None:
    if not (root := _root(content)):
        return None
    if _EXPANDING_ENTITY.search(content, 0, root.start()):
        raise TooLarge("the feed declares XML entities that could expand without limit")
    # Without its prologue a document can declare no entities and name no outside files.
    content = _CHARACTER.sub(_possible_character, content[root.start() :])
    head, *pieces = _ENTRY_START.split(content, MAX_ENTRIES + 1)
    limit(len(pieces), MAX_ENTRIES, "entries")
    limit(content.count(b"<") - content.count(b"</"), MAX_ELEMENTS, "elements")
    parsed = _parse(content, url)
    damaged = not parsed or parsed.bozo
    # The lenient parser would hand over half an entry, which would then look like a new one.
    if damaged and not re.search(rb"(?i)</(?:%b|channel>\s*\Z)" % root[1], content):
        raise Transient("the feed is cut off before its end")
    entries = parsed.entries if parsed else []
    if damaged and len(entries) < len(pieces):  # one entry has swallowed others: read each alone
        opening = head[: head.find(b">", 0, 4096) + 1]
        alone = (_parse(b"%b%b</%b>" % (opening, piece, root[1]), url) for piece in pieces)
        entries = [entry for result in alone if result for entry in result.entries]
        parsed = _parse(head, url)
    if not parsed:
        raise Transient("the feed is too malformed to read")
    title = one_line(_plain(parsed.feed.get("title_detail")))
    return Document(title, [_xml_entry(entry, url) for entry in entries], damaged=bool(damaged))


def _root(content: bytes, start: int = 0) -> re.Match[bytes] | None:
    root = next((found for found in _COMMENT_OR_ROOT.finditer(content, start) if found[1]), None)
    if not (root and root[1].lower().endswith(b"html")):
        return root
    wrapped = _WRAPPED.search(content, root.end())
    return wrapped and _root(content, wrapped.end())


def _parse(content: bytes, url: str) -> Any:
    """feedparser's result, or None where it gives up."""
    import feedparser

    try:
        return feedparser.parse(
            io.BytesIO(b'<?xml version="1.0"?>' + content),  # plain bytes could name a local file
            response_headers={"content-type": "application/xml", "content-location": url},
            sanitize_html=False,
            resolve_relative_uris=False,
        )
    except (ValueError, LookupError, OverflowError, AssertionError, AttributeError, TypeError):
        return None


def _possible_character(reference: re.Match[bytes]) -> bytes:
    """feedparser gives up at half an emoji, or a number past the end of Unicode."""
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    return b"&#xFFFD;" if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else reference[0]


def _xml_entry(entry: Any, url: str) -> Entry:
    """An element that is named like one of feedparser's fields can put anything in that field."""
    texts = [*rows(entry.get("content")), entry.get("summary_detail")]
    links = rows(entry.get("links"))
    files = _links(url, [x for x in links if x.get("rel") == "enclosure"], "href")
    pages = _links(url, [x for x in links if x.get("rel") == "alternate"], "href")
    tags = (_string(tag, "term") for tag in rows(entry.get("tags")))
    # feedparser takes any id for a link, and resolves one such as "42" against the feed's address.
    link = _absolute(url, _string(entry, "link"))
    if entry.get("guidislink") and pages:
        link = pages[0]
    return Entry(
        guid=_string(entry, "id"),
        link=link or next(iter(files), ""),
        title=one_line(_plain(entry.get("title_detail")), 1000),
        text=next(filter(None, map(_plain, texts)), "") or _text(_string(entry, "summary"), True),
        author=one_line(_string(entry, "author")),
        time=_xml_time(entry.get("published_parsed") or dict.get(entry, "updated_parsed")),
        tags=tuple(one_line(tag) for tag in tags if tag),
        enclosures=files,
    )


def _xml_time(stamp: object) -> datetime | None:
    try:
        return datetime(*stamp[:6], tzinfo=UTC) if isinstance(stamp, struct_time) else None
    except ValueError:
        return None


def _read_json(text: str, url: str, known: Container[str]) -> Document | None:
    try:
        feed, _ = json.JSONDecoder(strict=False).raw_decode(text)  # caches add a footer
    except (ValueError, RecursionError):
        raise Transient("the feed is cut off, or is not valid JSON") from None
    is_feed = "jsonfeed.org" in _string(feed, "version") or {"home_page_url", "feed_url"} & {*feed}
    if not (is_feed and isinstance(feed.get("items"), list)):
        return None
    limit(len(feed["items"]), MAX_ENTRIES, "entries")
    entries, skipped = [], []
    for item in rows(feed["items"]):
        if (mark := fingerprint(url.encode(errors="replace"), json.dumps(item).encode())) in known:
            skipped.append(mark)
        else:
            entries.append(replace(_json_entry(item, feed, url), fingerprint=mark))
    title = one_line(_string(feed, "title"))
    return Document(title, entries, feed.get("expired") is True, tuple(skipped))


def _json_entry(item: Row, feed: Row, url: str) -> Entry:
    authors = (who for x in (item, feed) for who in rows(x.get("authors") or [x.get("author")]))
    tags = item.get("tags")
    return Entry(
        guid=printable(_string(item, "id")),
        link=_absolute(url, _string(item, "url", "external_url")),
        title=one_line(_string(item, "title"), 1000),
        text=_text(_string(item, "content_html"), True)
        or _text(_string(item, "content_text", "summary"), False),
        author=one_line(_string(next(authors, {}), "name")),
        time=_json_time(_string(item, "date_published", "date_modified")),
        tags=tuple(one_line(str(tag)) for tag in tags) if isinstance(tags, list) else (),
        enclosures=_links(url, item.get("attachments"), "url"),
    )


def _json_time(text: str) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(text.strip().upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            continue
    return None


def _string(holder: Mapping[str, Any], *names: str) -> str:
    """The first of these fields that holds text or a number."""
    values = (holder.get(name) for name in names)
    return next((str(x) for x in values if isinstance(x, str | int | float) and x != ""), "")


def _links(base: str, holders: object, name: str) -> tuple[str, ...]:
    return tuple(filter(None, (_absolute(base, _string(x, name)) for x in rows(holders))))


def _absolute(base: str, link: str | None) -> str:
    """`link` as a web address, or nothing if it is another thing, such as `javascript:`."""
    try:
        url = urljoin(base, printable(link.strip())) if link else ""
    except ValueError:
        return ""
    return url if url.lower().startswith(("http://", "https://")) else ""


def _plain(detail: Any) -> str:
    if not isinstance(detail, dict):
        return ""
    return _text(_string(detail, "value"), "html" in _string(detail, "type"))


def _text(text: str, is_html: bool) -> str:
    text = text[: MAX_TEXT * 5]
    return clip(printable(html_to_text(text) if is_html else text).strip(), MAX_TEXT)


def limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(f"the feed has more than the limit of {most:,} {what}")
