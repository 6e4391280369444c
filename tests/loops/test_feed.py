import json
from datetime import UTC, datetime, timedelta

import pytest

from agentd.core.errors import Invalid, Permanent, TooLarge, Transient
from connectors import feed_slices
from loops.feed import Feed
from tests.support.plugins import Watcher, make_services
from tests.support.web import post, rss, rss_of

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
MONDAY = "Mon, 03 Dec 2029 10:00:00 GMT"


@pytest.fixture
def services(tmp_path):
    return make_services(tmp_path, lambda: NOW)


@pytest.fixture
def publish(site, services):
    """Put a document at /feed, check it, and return the new titles."""
    watcher = Watcher(Feed(), services, site.url("/feed"))

    async def publish(body="", **answer):
        site.serve("/feed", body, **answer)
        return await news(watcher)

    publish.watcher = watcher
    return publish


async def news(watcher):
    return [item.title for item in await watcher.check()]


def page(site, *feeds):
    links = "".join(f'<LINK REL="Alternate" type="application/rss+xml" href="{x}">' for x in feeds)
    return site.serve("/blog/", f"<!doctype html><html>{links}<p>Hello", content_type="text/html")


async def test_only_entries_after_the_first_check_are_new(publish):
    assert await publish(rss("A")) == []
    await publish(rss_of(post("B", pubDate=MONDAY, category="tools"), post("A")))
    item = publish.watcher.found.items[0]
    assert (item.title, item.text, item.url) == ("B", "About B", "https://news.example/B")
    assert item.time == datetime(2029, 12, 3, 10, tzinfo=UTC)
    assert item.data == {"feed": "News", "tags": ["tools"], "enclosures": []}


@pytest.mark.parametrize(
    ("told", "value", "asked"),
    [("ETag", 'W/"1"', "If-None-Match"), ("Last-Modified", MONDAY, "If-Modified-Since")],
)
async def test_validators_go_back_verbatim(publish, site, told, value, asked):
    for _ in range(3):
        await publish(rss("A"), headers={told: value})
    assert [request.headers.get(asked) for request in site.requests] == [None, value, value]
    assert not publish.watcher.found.items
    assert await publish(rss("B", "A")) == ["B"]


async def test_the_same_body_again_is_not_parsed(publish, site, monkeypatch):
    await publish(rss("A"), headers={"ETag": '"1"'})
    monkeypatch.delattr(feed_slices, "read_marked")
    for _ in range(2):
        assert await publish(rss("A"), headers={"ETag": '"2"'}) == []
    assert site.requests[-1].headers["If-None-Match"] == '"2"'


@pytest.mark.parametrize(
    ("control", "minutes"),
    [("public, max-age=600", 10), ("max-age=999999", 60), ("no-cache, max-age=600", None)],
)
async def test_max_age_delays_the_next_check_by_an_hour_at_most(publish, control, minutes):
    await publish(rss("A"), headers={"Cache-Control": control})
    assert publish.watcher.found.not_before == (minutes and NOW + timedelta(minutes=minutes))


@pytest.mark.parametrize(
    ("status", "value", "wait"),
    [
        (429, "120", timedelta(minutes=2)),
        (503, "Tue, 01 Jan 2030 13:00:00 GMT", timedelta(hours=1)),
        (503, "99999999", timedelta(days=1)),
        (404, "soon", None),
    ],
)
async def test_retry_after_is_passed_on(publish, status, value, wait):
    with pytest.raises(Transient, match=str(status)) as raised:
        await publish(status=status, headers={"Retry-After": value})
    assert raised.value.retry_after == wait


async def test_a_feed_that_is_gone_fails_for_good(publish):
    with pytest.raises(Permanent, match="410"):
        await publish(status=410)


async def test_an_expired_json_feed_ends_the_loop(publish):
    feed = {"version": "https://jsonfeed.org/version/1.1", "items": [], "expired": True}
    await publish(json.dumps(feed))
    assert publish.watcher.found.ended


@pytest.mark.parametrize(("status", "next_path"), [(301, "/new"), (308, "/new"), (302, "/feed")])
async def test_only_a_permanent_redirect_is_remembered(publish, site, status, next_path):
    await publish(rss("A"))
    site.serve("/new", rss("B", "A"))
    assert await publish(status=status, headers={"Location": "/new"}) == ["B"]
    site.requests.clear()
    await publish.watcher.check()
    assert site.requests[0].path == next_path


async def test_a_redirect_to_something_else_is_not_remembered(publish, site):
    await publish(rss("A"))
    with pytest.raises(Transient, match="no feed"):
        await publish(status=301, headers={"Location": page(site)})
    assert await publish(rss("B", "A")) == ["B"]


async def test_a_page_leads_to_its_first_working_feed_and_is_read_once(site, services):
    site.serve("/blog/rss", rss("A"))
    watcher = Watcher(Feed(), services, page(site, "/missing", "rss"))
    await watcher.check()
    site.serve("/blog/rss", rss("B", "A"))
    assert await news(watcher) == ["B"]
    assert [x.path for x in site.requests] == ["/blog/", "/missing", "/blog/rss", "/blog/rss"]


async def test_a_page_without_a_feed_says_what_to_do(site, services):
    with pytest.raises(Invalid, match="links to none"):
        await Watcher(Feed(), services, page(site)).check()


async def test_recognise_ranks_a_feed_above_a_page_that_links_to_one(site, services):
    assert await Feed.recognise(services, site.serve("/rss", rss(), content_type="text/html")) == 95
    assert await Feed.recognise(services, page(site, "/rss")) == 50
    for source in (page(site), site.serve("/api", '{"a": 1}'), "/a/path", "0 9 * * *", "a@b:c"):
        assert await Feed.recognise(services, source) == 0


async def test_recognise_says_why_an_address_could_not_be_read(site, services):
    with pytest.raises(Transient, match="404"):
        await Feed.recognise(services, site.url("/typo"))


@pytest.mark.parametrize(
    "typed", [" example.org/rss\n", "feed://example.org/rss", "feed:https://example.org/rss"]
)
def test_an_address_may_be_typed_loosely(services, typed):
    assert Watcher(Feed(), services, typed).context.source == "https://example.org/rss"


@pytest.mark.parametrize("typed", ["", "file:///rss", "https://me:pw@example.org/rss"])
def test_other_sources_are_refused(services, typed):
    with pytest.raises(Invalid):
        Watcher(Feed(), services, typed)


def without(entry, *names):
    return {name: value for name, value in entry.items() if name not in names}


# Each makes an entry from its title, its place in the list and the number of the edition.
PUBLISHERS = {
    "careful": lambda t, place, n: post(t),
    "renumbers": lambda t, place, n: post(t, guid=str(place)),
    "regenerates guids": lambda t, place, n: post(t, guid=f"urn:{t}:{n}"),
    "one guid for all": lambda t, place, n: post(t, guid="urn:same"),
    "one link for all": lambda t, place, n: without(post(t, link="https://a.example/"), "guid"),
    "re-dates": lambda t, place, n: post(t, pubDate=f"2029-12-0{n + 1}"),
    "re-dates bare titles": lambda t, place, n: {"title": t, "pubDate": f"2029-12-0{n + 1}"},
    "re-dates and renumbers": lambda t, place, n: post(
        t, guid=str(place + 100 * n), pubDate=f"2029-12-0{n + 1}"
    ),
    "counts comments": lambda t, place, n: {"title": t, "description": f"{n} comments"},
    "edits": lambda t, place, n: post(t, description=f"Draft {n} of {t}"),
    "edits without guids": lambda t, place, n: without(post(t, description=f"{t} v{n}"), "guid"),
    "tracks": lambda t, place, n: {"title": t, "link": f"https://a.example/{t}?utm_id={n}"},
    "moves house": lambda t, place, n: without(post(t, link=f"https://{n}.example/{t}"), "guid"),
}


@pytest.mark.parametrize("publisher", PUBLISHERS)
async def test_every_entry_is_new_once_whatever_the_publisher_does(publish, publisher):
    editions = [("CBA", ""), ("ABC", ""), ("DCB", "D"), ("", ""), ("EDCBA", "E"), ("BEA", "")]
    for number, (titles, new) in enumerate(editions):
        entries = [PUBLISHERS[publisher](t, place, number) for place, t in enumerate(titles)]
        assert await publish(rss_of(*entries)) == list(new), f"edition {number}"


async def test_a_recurring_title_is_new_each_time(publish):
    issues = [post("Weekly", guid=f"urn:{n}", link=f"https://a.example/{n}") for n in range(3)]
    await publish(rss_of(issues[0]))
    assert await publish(rss_of(issues[1], issues[0])) == ["Weekly"]
    assert await publish(rss_of(issues[2], issues[1])) == ["Weekly"]


async def test_a_corrected_title_is_not_new(publish):
    await publish(rss("Teh news", "A"))
    assert await publish(rss_of(post("Teh news") | {"title": "The news"}, post("A"))) == []


async def test_an_entry_that_is_listed_twice_is_new_once(publish):
    await publish(rss("A"))
    assert await publish(rss("B", "B", "A")) == ["B"]


async def test_an_empty_entry_wakes_no_one(publish):
    await publish(rss_of({"pubDate": MONDAY}, post("A")))
    assert [item.skip for item in publish.watcher.found.items] == ["the entry is empty", ""]


@pytest.mark.parametrize("body", ["", "<html>Back soon</html>", rss("B", "A")[:-90], '{"vers'])
async def test_a_broken_answer_is_retried_and_changes_nothing(publish, body):
    await publish(rss("A"))
    with pytest.raises(Transient):
        await publish(body)
    assert await publish(rss("B", "A")) == ["B"]


async def test_an_empty_feed_that_returns_under_the_same_etag_is_read(publish):
    await publish(rss("A"))
    await publish(rss(), headers={"ETag": '"2"'})
    assert await publish(rss("B", "A"), headers={"ETag": '"2"'}) == ["B"]


@pytest.mark.parametrize(
    "flaw",
    [
        "<title>Fish & chips <b></title>",
        "<title>\x00\x0b &nbsp; &bogus;</title>",
        "<title>&#xD83D; &#99999999999; &#x110000;</title>",
        "<title>X</title><pubDate>0000-00-00T00:00:00Z</pubDate>",
        "<title>X</title><pubDate>9999-12-31T23:59:59-12:00</pubDate>",
        "<title>X</title><link>http://[broken</link><enclosure/><category/>",
        "<title>X</title><description><![CDATA[never closed</description>",
        "<title>X</title><description><![if x]><!bad <!-- open</description>",
        "<title>X</title><width>wide</width></image></author><newlocation/>",
        "",
    ],
)
async def test_one_bad_item_hides_no_other_and_repeats_none(publish, flaw):
    await publish(rss("A"))
    document = rss("C", "B", "A").replace("</item>", f"</item><item>{flaw}</item>", 1)
    assert {"A", "B", "C"}.intersection(await publish(document)) == {"B", "C"}
    assert await publish(f"{document}\n") == []
    assert await publish(rss("C", "B", "A")) == []


async def test_an_entry_that_was_known_by_its_caption_is_not_new(publish):
    caption = "<media:description>A lawn</media:description>"
    feed = (
        '<rss xmlns:media="http://search.yahoo.com/mrss/"><channel><item>{}</item></channel></rss>'
    )
    await publish(feed.format("<description>A lawn</description>"))  # as it used to be read
    assert await publish(feed.format(f"<description>Frost</description>{caption}")) == []
    assert publish.watcher.found.items[0].text == "Frost"


async def test_an_entry_whose_ampersands_were_misread_is_not_new(publish):
    feed = "<rss><channel><item><title>{}</title><link>/p?a=1{}=2</link></item></channel></rss>"
    await publish(feed.format("B&amp;B; open", "©"))  # as it used to be read
    assert await publish(feed.format("B&B open", "&copy")) == []
    (item,) = publish.watcher.found.items
    assert item.title == "B&B open" and item.url.endswith("/p?a=1&copy=2")


def podcast(numbers):
    notes = "Café notes <item> " * 40
    items = (
        f"<item><title>E{n}</title><description><![CDATA[{n} {notes}]]></description></item>"
        for n in numbers
    )
    return f"<rss><channel>{''.join(items)}<title>Pod</title></channel></rss>"


@pytest.fixture
def sliced(monkeypatch):
    monkeypatch.setattr(feed_slices, "SLICE", 3000)
    monkeypatch.setattr(feed_slices, "LONG", 3000)
    monkeypatch.setattr(feed_slices, "WHOLE_TEXTS", 2)


async def test_a_feed_reads_alike_whole_and_in_slices(publish, monkeypatch):
    await publish(podcast(range(1, 20)))
    whole = publish.watcher.found.items
    monkeypatch.setattr(feed_slices, "SLICE", 3000)
    publish.watcher.checkpoint = {}  # so that every entry is read again
    assert await publish(podcast(range(1, 20))) == []
    assert publish.watcher.found.items == whole


async def test_a_large_feed_has_news_anywhere_and_whole_texts_at_its_ends(publish, sliced):
    await publish(podcast([*range(1, 10), *range(11, 20)]))
    assert await publish(podcast(range(21))) == ["E0", "E10", "E20"]
    assert [item.text.endswith("…") for item in publish.watcher.found.items] == [False] * 3
    publish.watcher.checkpoint = {}  # so that every entry is read again
    assert await publish(podcast(range(21))) == []
    short = [item.text.endswith("…") for item in publish.watcher.found.items]
    assert short == [False] * 2 + [True] * 17 + [False] * 2


async def test_a_large_feed_that_is_cut_off_or_past_a_limit_fails(publish, sliced, monkeypatch):
    with pytest.raises(Transient, match="cut off"):
        await publish(podcast(range(20))[:-200])
    monkeypatch.setattr(feed_slices, "MAX_ENTRIES", 19)
    with pytest.raises(TooLarge, match="19 entries"):
        await publish(podcast(range(20)))


async def test_a_feed_may_be_larger_than_other_answers(publish):
    padded = rss("A", "B").replace("</item>", f"</item>{' ' * 6 * 2**20}")
    await publish(rss("A"))
    assert await publish(padded) == ["B"]
