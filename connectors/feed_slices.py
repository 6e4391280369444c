"""Reads a feed from a file, a slice at a time, so that its size does not decide the memory used."""

import asyncio
import contextlib
import functools
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO

from agentd.core.http import Response
from agentd.support.confined import confined
from agentd.support.text import clip
from agentd.support.traffic import deadlines
from connectors.feed_fingerprints import entry_starts
from connectors.feed_identity import Listing, Marked, read_marked
from connectors.feeds import MAX_ENTRIES, limit

SLICE, LONG = 2**20, 4 * 2**20  # bytes
WHOLE_TEXTS, SHORT_TEXT = 100, 300
_ENTRY_END = re.compile(rb"</(?:item|entry)\s*>")


async def read(response: Response, body: IO[bytes], known: str = "") -> Listing | None:
    """The feed in `body`, or None if that holds something else. It skips the `known` stubs."""
    size, listing = body.seek(0, io.SEEK_END), None
    media = {"Content-Type": response.headers.get("Content-Type", "")}
    async with contextlib.AsyncExitStack() as held:
        if size > SLICE:
            with deadlines.stopped():
                await held.enter_async_context(_turn(asyncio.get_running_loop()))
        for piece in _slices(body, size):
            document = Response(response.status, media, piece, response.url)
            if not (part := await confined(partial(read_marked, document, known), len(piece))):
                return None
            entries = [*listing.entries, *part.entries] if listing else part.entries
            skipped = [*listing.skipped, *part.skipped] if listing else part.skipped
            limit(len(entries) + len(skipped), MAX_ENTRIES, "entries")
            entries = _lightened(entries) if size > LONG else entries
            listing = part._replace(entries=entries, skipped=skipped)
    return listing


@functools.lru_cache(1)
def _turn(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """Large feeds wait on disk, and leave a parser free for the small ones."""
    return asyncio.Lock()


def _slices(body: IO[bytes], size: int) -> Iterator[bytes]:
    """Whole documents that share out the entries. JSON, and XML in UTF-16, stay in one piece."""
    body.seek(0)
    head, rest = b"", body.read(SLICE)
    is_json = rest.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    tail = _tail(body, size) if size > SLICE else b""
    while body.tell() < size and not is_json:
        if len(starts := entry_starts(rest)) > 1:
            head = head or rest[: starts[0]]
            yield head + rest[starts[0] : starts[-1]] + tail
            rest = rest[starts[-1] :]
        rest += body.read(max(SLICE, len(rest)))  # doubling, lest a long entry be searched often
    yield head + rest + body.read()


def _tail(body: IO[bytes], size: int) -> bytes:
    """What follows the last entry. A feed that is cut off thus fails at its first slice."""
    place = body.tell()
    body.seek(max(size - SLICE, 0))
    tail = _ENTRY_END.split(body.read())[-1]
    body.seek(place)
    return tail


def _lightened(entries: list[Marked]) -> list[Marked]:
    """Only those that are likely to be news keep a whole text: the newest, and either end."""
    dated = sorted((x.entry.time, n) for n, x in enumerate(entries) if x.entry.time)
    newest = {n for _, n in dated[-WHOLE_TEXTS:]}
    for n in range(WHOLE_TEXTS, len(entries) - WHOLE_TEXTS):
        marks, entry = entries[n]
        if n not in newest and len(entry.text) > SHORT_TEXT:
            entries[n] = Marked(marks, replace(entry, text=clip(entry.text, SHORT_TEXT)))
    return entries
