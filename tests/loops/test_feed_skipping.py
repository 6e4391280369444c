"""Entries whose bytes are as they were are not parsed, and that changes no event."""

import json
import random
from xml.sax.saxutils import escape

import pytest

from agentd.core.errors import TooLarge, Transient
from agentd.core.kinds import MAX_CHECKPOINT
from connectors import feed_identity, feed_slices
from connectors.feeds import read_feed
from loops.feed import Feed
from tests.support.plugins import Watcher, make_services
from tests.support.web import post, rss, rss_of

URL = "https://news.example/feed"


@pytest.fixture
def watcher(site, tmp_path):
    return Watcher(Feed(), make_services(tmp_path), site.url("/feed"))


@pytest.fixture
def publish(site, watcher):
    """Put a document at /feed and check it. Returns the titles that are new, and those read."""

    async def publish(body):
        site.serve("/feed", body)
        new = await watcher.check()
        return tuple("".join(x.title for x in items) for items in (new, watcher.found.items))

    return publish


def atom(*titles, base="https://a.example/"):
    entry = '<entry xml:lang="en"><id>urn:{0}</id><title>{0}</title><link href="{0}"/></entry >'
    entries = "".join(map(entry.format, titles))
    return f'<feed xmlns="http://www.w3.org/2005/Atom" xml:base="{base}">{entries}</feed>'


def json_feed(*titles):
    items = [{"id": title, "title": title} for title in titles]
    return json.dumps({"version": "https://jsonfeed.org/version/1", "items": items})


def quoting(*titles):
    quote = "<![CDATA[</item><item>]]><!-- </item> --><?note ?></description>"
    return rss(*titles).replace("</description>", quote)


def utf16(*titles):
    return rss(*titles).encode("utf-16")


def one_link(*titles):
    return rss_of(*(post(title, link="https://show.example/") for title in titles))


@pytest.mark.parametrize("feed", [rss, atom, json_feed, quoting, utf16, one_link])
async def test_only_the_new_entry_is_read(publish, feed):
    assert await publish(feed("B", "A")) == ("", "BA")
    assert await publish(feed("B", "C", "A")) == ("C", "C")
    assert await publish(feed("A", "B")) == ("", "")
    assert await publish(feed("D", "A", "B", "E")) == ("DE", "DE")


async def test_a_new_title_alone_is_noted_and_the_validators_stay(publish, site, watcher):
    await publish(rss("A"))
    site.serve("/feed", rss("A").replace("News", "Olds"), headers={"ETag": '"2"'})
    await watcher.check()
    assert (watcher.found.items, watcher.checkpoint["title"]) == ([], "Olds")
    await watcher.check()
    assert site.requests[-1].headers["If-None-Match"] == '"2"'


async def test_a_changed_counter_has_only_its_entry_read_and_stores_nothing(publish, watcher):
    await publish(rss_of(post("B", views="1"), post("A")))
    keys = set(watcher.seen)
    assert await publish(rss_of(post("B", views="2"), post("A"))) == ("", "B")
    assert watcher.seen == keys


async def test_an_edit_is_told_from_a_new_entry_that_shares_a_guid(publish):
    await publish(rss("B", "A"))
    edited, sharing = post("B", description="Mended"), post("C", guid=post("A")["guid"])
    assert await publish(rss_of(edited, post("A"))) == ("", "B")
    assert await publish(rss_of(sharing, edited, post("A"))) == ("C", "CBA")


async def test_another_base_has_every_entry_read(publish):
    await publish(atom("B", "A"))
    assert await publish(atom("B", "A", base="https://b.example/")) == ("", "BA")


async def test_a_flaw_has_every_entry_read_for_as_long_as_it_lasts(publish):
    await publish(rss("A"))
    assert await publish(rss("B", "A").replace("News", "R&D")) == ("B", "BA")
    assert await publish(rss("C", "B", "A")) == ("C", "CBA")
    assert await publish(rss("D", "C", "B", "A")) == ("D", "D")


async def test_a_feed_that_is_cut_off_after_known_entries_fails(publish):
    await publish(rss("B", "A"))
    with pytest.raises(Transient, match="cut off"):
        await publish(rss("B", "A").partition("</channel>")[0])


async def test_skipped_entries_count_towards_the_limit(publish, monkeypatch):
    monkeypatch.setattr(feed_slices, "MAX_ENTRIES", 2)
    await publish(rss("B", "A"))
    with pytest.raises(TooLarge, match="2 entries"):
        await publish(rss("C", "B", "A"))


async def test_entries_past_those_kept_are_read_each_time(publish, watcher, monkeypatch):
    most = feed_identity.MOST_STUBS
    monkeypatch.setattr(feed_identity, "MOST_STUBS", 2)
    await publish(rss("C", "B", "A"))
    assert len(watcher.checkpoint["stubs"]) / 2 * most < 0.75 * MAX_CHECKPOINT
    assert await publish(rss("D", "C", "B", "A")) == ("D", "DA")


@pytest.mark.parametrize(
    "body",
    [
        '<a:feed xmlns:a="http://www.w3.org/2005/Atom"><a:entry><a:id>1</a:id></a:entry></a:feed>',
        "<rss><channel><item><title>A</title><item><title>B</title></item></item></channel></rss>",
    ],
    ids=["prefixed", "nested"],
)
def test_entries_whose_bounds_are_unclear_get_no_fingerprint(body):
    assert {entry.fingerprint for entry in read_feed(body, URL).entries} == {""}


def editions(rng):
    """A careless publisher, whose fields come from so few values that they often collide."""
    names = ("guid", "link", "title", "description", "pubDate", "views")
    spreads = {name: rng.choice([0, 1, 4, 28, 9999, 9999]) for name in names}

    def value(name):
        n = rng.randrange(spreads[name])
        forms = {"link": f"https://a.example/p{n}", "pubDate": f"{2000 + n % 999}-01-01"}
        return forms.get(name, escape(f"{name} & {n}"))

    used = [name for name in names if spreads[name]] or ["title"]
    spreads["title"] = spreads["title"] or 9999
    listed, dropped = [], []
    for _ in range(12):
        for step in rng.choices(["add", "edit", "drop", "back"], [6, 2, 2, 1], k=2):
            place = rng.randrange(len(listed) or 1)
            if step == "edit" and listed:
                name = rng.choice(used)
                listed[place] = listed[place] | {name: value(name)}
            elif step == "drop" and listed:
                dropped.append(listed.pop(place))
            elif step == "back" and dropped:
                listed.insert(place, dropped.pop())
            else:
                listed.insert(place, {name: value(name) for name in used})
        yield rss_of(*listed)


async def test_skipping_changes_no_event_and_no_key(site, tmp_path):
    rng, services, spared = random.Random(0), make_services(tmp_path), 0
    for _ in range(12):
        skips, reads_all = (Watcher(Feed(), services, site.url("/feed")) for _ in range(2))
        for edition in editions(rng):
            site.serve("/feed", edition)
            assert await skips.check() == await reads_all.check(), edition
            assert skips.seen == reads_all.seen
            reads_all.checkpoint = {}
            spared += len(reads_all.found.items) - len(skips.found.items)
    assert spared > 0
