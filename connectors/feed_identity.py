"""Tells which of a feed's entries have been seen before, whatever its publisher does to them.

No one field can be believed: guids are regenerated or shared, links are reused, titles and dates
are edited. So every entry leaves several marks, each a hash of some of its fields. All marks are
remembered, but only those that this document gives no reason to doubt identify an entry.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agentd.core.http import Response
from agentd.support.links import canonical
from connectors.feed_fingerprints import LENGTH, fingerprint
from connectors.feeds import Entry, read_feed

MOST_STUBS = 3400  # which fit in a checkpoint
_TAG = 3  # characters
_STUB = LENGTH + 2 * _TAG  # an entry's fingerprint, and tags of its guid and its link
_COUNTS = re.compile(
    r"\b(\d[\d,.]{0,9}|no) (comments?|points?|repl(y|ies)|votes?|likes?|views?)\b"
    r"|\b(comments|points|replies):? \(?\d+"
)
_MAY_COUNT = re.compile(  # far quicker to look for, since it begins with a space
    r" (?:(?<=[\d,.o] )(?:comment|point|repl|vote|like|view)|(?<=[s:] )\(?\d)"
)
_POSITION = re.compile(r"(.*/)?\d{1,2}")


class _Marks(NamedTuple):
    """Each is empty where the entry lacks a field that it needs. Words are title and text."""

    guid: str
    link: str
    words: str
    guid_words: str
    link_words: str
    dated_words: str
    dated_title: str  # with the link
    dated_text: str  # with the link
    whole: str


class Marked(NamedTuple):
    marks: _Marks
    entry: Entry


class Listing(NamedTuple):
    title: str
    entries: list[Marked]
    expired: bool
    skipped: Sequence[str]  # the stubs of further entries, which were not read


def read_marked(response: Response, known: str = "") -> Listing | None:
    """The feed in `response`, or None if it holds something else. Slow: call it `confined`.

    It skips the entries whose `stubs` are `known`.
    """
    kept = {known[at : at + LENGTH]: known[at : at + _STUB] for at in range(0, len(known), _STUB)}
    if not (document := read_feed(response.text(), response.url, kept)):
        return None
    entries = [Marked(_marks(x.known_by or x), replace(x, known_by=None)) for x in document.entries]
    return Listing(document.title, entries, document.expired, [kept[x] for x in document.skipped])


def stubs(listing: Listing) -> str:
    """What the next reading needs in order to skip these entries, as text for a checkpoint."""
    read = (
        entry.fingerprint + _tag(marks.guid) + _tag(marks.link)
        for marks, entry in _distinct(listing.entries).items()
        if entry.fingerprint
    )
    return "".join(dict.fromkeys([*read, *listing.skipped]))[: MOST_STUBS * _STUB]


def needs_the_rest(listing: Listing, seen: Callable[[str], bool]) -> bool:
    """Whether the skipped entries could have a mark that decides about one of the others.

    Every mark of theirs has been seen, and their stubs tell which guids and links they may have.
    """
    if not listing.skipped:
        return False
    tags = {x[at : at + _TAG] for x in listing.skipped for at in (LENGTH, LENGTH + _TAG)}
    guids = Counter(marks.guid for marks, _ in listing.entries if marks.guid)

    def is_held(mark: str) -> bool:
        return _tag(mark) in tags and seen(mark)

    def is_in_doubt(marks: _Marks) -> bool:
        # Many podcasts give every episode the same link, which has then long ceased to count.
        link = "" if seen(f"shared-{marks.link}") else marks.link
        if guids[marks.guid] > 1 or is_held(marks.guid) or is_held(link):
            return True
        if seen(marks.whole):
            return False
        is_named = link or (seen(marks.guid) and not seen(f"shared-{marks.guid}"))
        others = () if is_named else (marks.dated_title, marks.dated_text)
        return any(map(seen, (marks.words, *others)))

    return any(is_in_doubt(marks) for marks, _ in listing.entries)


def identify(
    listing: Listing, seen: Callable[[str], bool]
) -> tuple[list[tuple[Entry, list[str]]], list[str]]:
    """The distinct entries, each with its alias keys, and the further keys to remember."""
    marked = _distinct(listing.entries)
    is_alone = len(marked) + len(set(listing.skipped)) == 1
    counts = Counter(mark for marks in marked for mark in marks if mark)
    # A guid or link that two entries ever shared says nothing, even when it later stands alone.
    shared = {f"shared-{x}" for m in marked for x in (m.guid, m.link) if counts[x] > 1}

    def unshared(mark: str) -> bool:
        return counts[mark] == 1 and not seen(f"shared-{mark}")

    # Familiar words under another guid or link show that the publisher reissues those.
    familiar = [m for m in marked if counts[m.words] == 1 and seen(m.words)]
    new_guids = sum(not seen(m.guid_words) for m in familiar)
    new_links = sum(not seen(m.link_words) for m in familiar)

    identified = []
    for marks, entry in marked.items():
        if unshared(marks.guid) and not new_guids:
            keys = [marks.guid]
        elif unshared(marks.link) and not new_links and not is_alone:
            keys = [marks.link]
        else:
            keys = [marks.dated_text]
        keys += [marks.whole, marks.guid_words if marks.guid else "", marks.link_words]
        keys += [marks.dated_words, marks.dated_title]
        if new_links > 1:  # the site has moved; one alone may be a post that repeats an old one
            keys.append(marks.words)
        identified.append((entry, [key for key in keys if counts[key] == 1]))
    used = {key for _, keys in identified for key in keys}
    return identified, sorted((counts.keys() | shared) - used)


def _distinct(entries: Sequence[Marked]) -> dict[_Marks, Entry]:
    """Drop an entry that is listed again: unchanged, or with both its guid and its link."""
    marked: dict[_Marks, Entry] = {}
    listed = set()
    several_guids = len({entry.guid for _, entry in entries}) > 1
    for marks, entry in entries:
        listing = (entry.guid, entry.link)
        repeat = several_guids and all(listing) and listing in listed
        if not repeat:
            marked.setdefault(marks, entry)
        listed.add(listing)
    return marked


def _marks(entry: Entry) -> _Marks:
    guid, link = canonical(entry.guid), canonical(entry.link)
    title, text = _steady(entry.title), _steady(entry.text)
    time = entry.time.isoformat() if entry.time else ""
    worded = title or text
    # A small number may be only a place in the list, which the next entry will take over.
    place = link if _POSITION.fullmatch(guid) else ""
    return _Marks(
        guid=guid and _hash("guid", guid, place),
        link=link and _hash("link", link),
        words=worded and _hash("words", title, text),
        guid_words=worded and _hash("guid-words", guid, title, text),
        link_words=worded and _hash("link-words", link, title, text),
        dated_words=worded and time and _hash("dated-words", title, text, time),
        dated_title=title and time and _hash("dated-title", link, title, time),
        dated_text=text and _hash("dated-text", link, text, time),
        whole=_hash("whole", guid, link, title, text, time),
    )


def _steady(text: str) -> str:
    text = " ".join(text.casefold().split())
    return _COUNTS.sub("#", text) if _MAY_COUNT.search(text) else text


def _tag(mark: str) -> str:
    return fingerprint(b"", mark.encode())[:_TAG]


def _hash(name: str, *fields: str) -> str:
    digest = hashlib.sha256("\0".join(fields).encode(errors="replace")).hexdigest()
    return f"{name}:{digest[:20]}"
