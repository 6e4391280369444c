"""The `feed` kind: new entries in a web feed."""

import asyncio
import hashlib
import re
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple
from urllib.parse import urlsplit

from agentd.core.errors import AgentdError, Invalid, Transient
from agentd.core.fetching import Fetching
from agentd.core.http import Response
from agentd.core.kinds import Checkpoint, Context, Found, Item, Reach
from agentd.core.services import Services
from agentd.support.confined import confined
from agentd.support.text import one_line
from connectors import feed_slices
from connectors.address import web_address
from connectors.feed_identity import Listing, identify, needs_the_rest, stubs
from connectors.feeds import Entry, advertised_feeds

_ACCEPT = (
    "application/atom+xml, application/rss+xml, application/feed+json, "
    "application/xml;q=0.9, */*;q=0.5"
)
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_LONGEST_REST = timedelta(hours=1)
_MOST_CANDIDATES = 3
MAX_FEED, _IN_MEMORY = 64 * 2**20, 2**20  # bytes


class _Answer(NamedTuple):
    response: Response  # with the start of its body if that is no feed, and else with none
    digest: str
    listing: Listing | None  # None also if the body is the same as last time


class Feed(Fetching):
    """New RSS, Atom or JSON feed entries. source: its URL, or a page that links to it. data: tags.

    Also in data: feed (its title) and enclosures.
    """

    inbound = True
    shortcuts = ("validators", "digest", "stubs")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        try:
            feed, context = cls(), cls.at(services, _address(source))
            if (answer := await _get(feed, context, context.source, {})).listing:
                return 95
            await _discover(feed, context, answer.response)
        except Invalid:  # other errors say why the address could not be read
            return 0
        return 50

    def vet(self, context: Context) -> str:
        return _address(context.source)

    def describe(self, context: Context) -> str:
        return f"new entries in {context.source}"

    def example(self, context: Context) -> Item:
        data = {"feed": "An example", "tags": [], "enclosures": []}
        return Item([], "A new entry", url="https://example.org/entry", data=data)

    def reach(self, context: Context) -> Reach:
        return Reach(urls=[context.source])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        services, last = context.services, checkpoint or {}
        url = last.get("url", context.source)
        answer = await _get(self, context, url, last)
        rest = _fresh_until(answer.response, services.now())
        if answer.response.status == 304 and checkpoint:
            return Found(checkpoint=checkpoint, not_before=rest)
        if answer.digest == last.get("digest"):  # many servers never answer 304
            return Found(checkpoint=last | _checkpoint(url, answer), not_before=rest)

        if not (listing := answer.listing):
            if checkpoint or not answer.response.body.strip():
                raise Transient(f"{urlsplit(url).hostname} answered with something that is no feed")
            url, answer, listing = await _discover(self, context, answer.response)

        entries, known = identify(listing, context.seen)
        checkpoint = _checkpoint(url, answer)
        if kept := stubs(listing):
            checkpoint["stubs"] = kept
        elif not entries:  # if it is empty by accident, it may come back under the same validators
            checkpoint = {"url": checkpoint["url"]}
        return Found(
            items=[_item(entry, keys, listing) for entry, keys in entries],
            checkpoint=checkpoint | {"title": listing.title},
            known=known,
            not_before=_fresh_until(answer.response, services.now()),
            ended="the feed says that it has ended" if listing.expired else "",
        )


def _address(source: str) -> str:
    url = re.sub(r"(?i)^feed:(//)?", "", source.strip())
    return web_address(url, "https://example.org/feed.xml")


async def _get(feed: Feed, context: Context, url: str, last: Checkpoint) -> _Answer:
    headers = {"Accept": _ACCEPT, **last.get("validators", {})}
    with SpooledTemporaryFile(_IN_MEMORY) as body:
        response = await feed.fetch(context, url, headers=headers, limit=MAX_FEED, into=body)
        response.raise_for_status(context.services.now())
        digest = await _digest(body)
        if response.status == 304 or digest == last.get("digest"):
            return _Answer(response, digest, None)
        listing = await feed_slices.read(response, body, last.get("stubs", ""))
        if listing and needs_the_rest(listing, context.seen):
            listing = await feed_slices.read(response, body)
        if listing:
            return _Answer(response, digest, listing)
        body.seek(0)
        return _Answer(replace(response, body=body.read(_IN_MEMORY)), digest, None)


async def _digest(body: IO[bytes]) -> str:
    digest = hashlib.sha256(body.read(_IN_MEMORY))
    while more := body.read(_IN_MEMORY):
        await asyncio.sleep(0)  # others get a turn, without the cost of a thread
        digest.update(more)
    return digest.hexdigest()[:32]


def _checkpoint(url: str, answer: _Answer) -> Checkpoint:
    response = answer.response
    validators = {
        ask: value
        for told, ask in _VALIDATORS.items()
        if (value := response.headers.get(told)) and value.isprintable()
    }
    url = response.url if response.moved else url
    return {"url": url, "validators": validators, "digest": answer.digest}


async def _discover(feed: Feed, context: Context, page: Response) -> tuple[str, _Answer, Listing]:
    """The first working feed that `page` advertises."""
    failure: AgentdError = Invalid(
        "this address is not a feed and links to none; "
        "give the feed's own address, or watch it with the `page` kind"
    )
    html = page.text()
    advertised = await confined(partial(advertised_feeds, html, page.url), len(html))
    for url in advertised[:_MOST_CANDIDATES]:
        try:
            if (answer := await _get(feed, context, url, {})).listing:
                return url, answer, answer.listing
        except AgentdError as error:
            failure = error
    raise failure


def _fresh_until(response: Response, now: datetime) -> datetime | None:
    control = response.headers.get("Cache-Control", "").lower()
    match = re.search(r'\bmax-age="?(\d{1,10})', control)
    if not match or "no-cache" in control or "no-store" in control:
        return None
    return now + min(timedelta(seconds=int(match[1])), _LONGEST_REST)


def _item(entry: Entry, keys: list[str], listing: Listing) -> Item:
    return Item(
        keys=keys,
        title=entry.title or one_line(entry.text, 100),
        text=entry.text,
        url=entry.link,
        author=entry.author,
        time=entry.time,
        data={"feed": listing.title, "tags": [*entry.tags], "enclosures": [*entry.enclosures]},
        skip="" if entry.title or entry.text or entry.link else "the entry is empty",
    )
