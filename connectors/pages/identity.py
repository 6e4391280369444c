"""Tells the items of a list apart, whatever their order, their counters and their ages."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agentd.core.items import Item
from agentd.support.links import TRACKING

_NUMBER = r"(?<![\w.,])\d[\d.,]{0,12}"
_COUNTED = r"((like|(up)?vote|view|share|star|point|reaction|comment|retweet)s?|repl(y|ies))"
_ICON = "[♥❤♡👍💬★⭐▲👁]\ufe0f?+"
_UNIT = r"([smhdwy]|mo|(sec|second|min|minute|hr|hour|day|week|month|year)s?)"
_RESTLESS = re.compile(
    rf"({_NUMBER} ?[km]?|\bno) {_COUNTED}\b|\b{_COUNTED}:? ?\(?{_NUMBER}[km]?\)?"
    rf"|{_ICON} ?{_NUMBER}[km]?|{_NUMBER}[km]? ?{_ICON}(?! ?\d[\d.,km]*+(?! ?{_ICON}))"
    rf"|(\b(about|over|almost|less than) )?({_NUMBER} ?{_UNIT},? ){{1,3}}ago\b"
    rf"|(\b(about|over|almost|less than) )?\b(an?|one|a few) {_UNIT} ago\b"
    r"|\b(just now|moments ago|today|yesterday|last (week|month|year))\b"
    r"|\b(vor|il y a|hace) \d+ (se[ckg]|min|st|std|h|tag|jour|d[ií]a|woche|sem|mo|mes)\w*"
)


class Marked(NamedTuple):
    item: Item
    name: str  # by its key, else its id, else its link; empty if it has none
    is_chosen: bool  # by the option `key`
    aliases: list[str]  # while the name is its alone, any of these means the same item
    content: str
    exact: str  # with its counters and its age


def mark(
    item: Item, id: str, link: str, other_ids: str, content: str, key: Sequence[str]
) -> Marked:
    words = re.findall(r"\w+|[^\w\s.,:;()·•|–—-]", _RESTLESS.sub("", _flat(content)))
    link = _plain(link)
    steady, exact = _hash(id, link, *key, *words), _hash(item.text)
    if key and all(key):
        return Marked(item, name := _hash("key", *key), True, [name], name, "")
    if id and not any(key):
        return Marked(item, name := _hash("id", id), False, [name], steady, exact)
    if any(key) or not (link or other_ids):
        return Marked(item, "", False, [], steady, exact)
    # A link that comes with a wholly different title has been reused, as /latest is.
    name = _hash("link", link, other_ids)
    title = re.findall(r"[^\W\d]+", _RESTLESS.sub("", _flat(item.title)))
    longest = sorted(set(title), key=lambda word: (-len(word), word))[:3]
    return Marked(item, name, False, [_hash(name, w) for w in longest] or [name], steady, exact)


def identify(marked: Sequence[Marked], seen: Callable[[str], bool]) -> tuple[list[Item], list[str]]:
    """The distinct items with their keys, and the further keys to remember."""
    # From the end, since a newcomer that looks like an older item is usually above it.
    distinct = {(each.content, each.exact): each for each in reversed(marked)}.values()
    contents = defaultdict(set)
    for each in distinct:
        contents[each.name].add(each.content)
    # A name that two items ever shared says nothing, even when it later stands alone.
    shared = {f"shared-{name}" for name, found in contents.items() if name and len(found) > 1}
    items, alike = [], Counter[str]()
    for each in distinct:
        alike[each.content] += 1
        keys, mark = [f"{each.content}.{alike[each.content]}"], f"shared-{each.name}"
        if each.name and (each.is_chosen or not (mark in shared or seen(mark))):
            keys += each.aliases
        items.append(replace(each.item, keys=keys))
    return items[::-1], sorted(shared)


def _flat(text: str) -> str:
    return " ".join(text.casefold().split())


def _plain(link: str) -> str:
    address, _, query = link.partition("://")[2].partition("?")
    query, _, fragment = query.partition("#")
    kept = sorted(pair for pair in query.split("&") if pair and not TRACKING.match(pair))
    return " ".join(filter(None, [address.rstrip("/"), *kept, fragment]))


def _hash(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
