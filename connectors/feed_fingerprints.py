"""Knows an entry again by its bytes, which costs a hundredth of parsing it."""

import base64
import hashlib
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

LENGTH = 8  # characters, or 48 bits
_MARKUP = re.compile(rb"<(?:(!\[CDATA\[|!--|\?)|(/)?(?:item|entry)(?=[\s>/])[^<>]*+>?)")
_ENDS = {b"![CDATA[": b"]]>", b"!--": b"-->", b"?": b">"}
_SCOPE = re.compile(rb"""\s(?:xmlns|xml:base|base)[^\s=<>]{0,40}\s*=\s*["'][^"'<>]*""")


class Sifted(NamedTuple):
    rest: bytes  # the document, without the entries that are known
    left: list[str]  # the fingerprint of each entry in `rest`
    skipped: list[str]


def fingerprint(scope: bytes, entry: bytes) -> str:
    """`scope` is whatever else decides how the entry reads."""
    return base64.b64encode(hashlib.sha256(scope + entry).digest()[: LENGTH * 3 // 4]).decode()


def sift(xml: bytes, url: str, known: Container[str]) -> Sifted:
    """This can be trusted only if the rest turns out to be well-formed."""
    parts, left, skipped, scope, place = [], [], [], b"", 0
    for start, end in _spans(xml):
        # The address, the bases and the namespaces above an entry change what it says.
        scope = (
            scope or hashlib.sha256(repr((url, _SCOPE.findall(xml, 0, start))).encode()).digest()
        )
        if (mark := fingerprint(scope, xml[start:end])) in known:
            skipped.append(mark)
            parts.append(xml[place:start])
            place = end
        else:
            left.append(mark)
    return Sifted(b"".join([*parts, xml[place:]]), left, skipped)


def entry_starts(xml: bytes) -> list[int]:
    return [tag.start() for tag in _entry_tags(xml) if not tag[2]]


def _spans(xml: bytes) -> Iterator[tuple[int, int]]:
    start = depth = 0
    for tag in _entry_tags(xml):
        if not depth:
            start = tag.start()
        depth = max(depth - 1, 0) if tag[2] else depth + (not tag[0].endswith(b"/>"))
        if not depth:
            yield start, tag.end()


def _entry_tags(xml: bytes) -> Iterator[re.Match[bytes]]:
    """The tags that open and close entries, without those that are only quoted."""
    place = 0
    while found := _MARKUP.search(xml, place):
        if not found[1]:
            yield found
            place = found.end()
        elif (place := xml.find(_ENDS[found[1]], found.end())) < 0:
            return
