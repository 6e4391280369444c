import gzip
import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from agentd.core.errors import Invalid, TooLarge, Transient
from agentd.core.fields import validated
from agentd.core.kinds import MAX_CHECKPOINT
from agentd.support import confined
from loops import page as kind
from loops.page import Page
from tests.support.plugins import Watcher, make_services


def product(price):
    data = json.dumps({"@type": "Product", "offers": {"price": price, "priceCurrency": "EUR"}})
    return f'<title>Kettle</title><script type="application/ld+json">{data}</script><p>Buy it'


@pytest.fixture
def services(tmp_path):
    return make_services(tmp_path, lambda: datetime(2030, 1, 1, tzinfo=UTC))


@pytest.fixture
def watch(site, services):
    """Returns a function that publishes a page, checks it and returns the new items."""

    def watch(*wants, **options):
        async def publish(body, content_type="text/html", **answer):
            site.serve("/p", body, content_type=content_type, **answer)
            return await publish.watcher.check()

        publish.watcher = Watcher(validated(Page, options), services, site.url("/p"))
        publish.watcher.context = replace(publish.watcher.context, wants=frozenset(wants))
        return publish

    return watch


async def test_the_first_check_shows_the_value_and_a_change_has_both(watch):
    publish = watch()
    assert await publish(product(45)) == []
    found = publish.watcher.found
    assert (found.current, found.items[0].data["new"]) == ("45.00 EUR", 45)
    assert await publish(product("45.0") + " today") == []
    [item] = await publish(product("39.90"))
    assert item.title == "Kettle: 45.00 EUR → 39.90 EUR"
    values = {"old": 45, "new": 39.9, "first": 45, "count": 1}
    assert item.data == values | {"currency": "EUR", "in_stock": None}
    assert item.unchanged == item.data | {"new": 45}


async def test_a_return_to_an_earlier_value_is_news_and_a_repeated_check_is_not(watch):
    publish = watch()
    assert [len(await publish(value)) for value in "ABA"] == [0, 1, 1]
    before = publish.watcher.checkpoint
    assert len(await publish("B")) == 1
    publish.watcher.checkpoint = before
    assert await publish("B") == []


async def test_an_unchanged_page_is_neither_decoded_nor_parsed(watch, monkeypatch):
    publish = watch()
    await publish("<p>Open")
    await publish("<p class=new>Open")
    monkeypatch.delattr(kind, "confined")
    monkeypatch.delattr(kind, "_document")
    assert await publish("<p class=new>Open") == []
    assert publish.watcher.found.current == "Open"


async def test_shuffled_rows_and_a_ticking_clock_are_nothing_and_a_digit_is_one_event(watch):
    def page(clock, *rows):
        return f"<p>As of {clock}<table>" + "".join(f"<tr><td>{a}<td>{b}" for a, b in rows)

    publish = watch(ignore=r"\d\d:\d\d", ignore_order=True)
    await publish(page("09:00", ("Tea", "$4.10"), ("Milk", "$1.20")))
    assert await publish(page("09:15", ("Milk", "$1.20"), ("Tea", "$4.10"))) == []
    [item] = await publish(page("09:30", ("Tea", "$4.19"), ("Milk", "$1.20")))
    assert item.text == "  Milk $1.20\n- Tea $4.10\n+ Tea $4.19"


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ({}, "<p>Open", ""),
        ({}, product(5), "<p>Back soon"),
        ({"select": "b"}, "<b>5</b>", "<b></b>"),
        ({}, '{"a": 1}', "<p>Back soon"),
        ({}, "[1]", "[]"),
        ({"select": "$.a"}, '{"a": 1}', '{"a": null}'),
    ],
)
async def test_a_value_that_is_missing_for_a_moment_is_no_change(watch, options, good, bad):
    publish = watch(**options)
    await publish(good)
    with pytest.raises(Transient):
        await publish(bad)
    assert await publish(good) == []


@pytest.mark.parametrize("options", [{"select": "div["}, {"select": "$.a["}, {"ignore": ["("]}])
async def test_a_wrong_option_is_refused_at_once(watch, options):
    with pytest.raises(Invalid, match="is not a"):
        watch(**options)


async def test_the_same_words_in_other_charsets_are_no_change(watch):
    publish, words = watch(), "Цена 5"
    await publish(words)
    assert await publish(words.encode("koi8-r"), "text/html; charset=KOI8-R") == []
    assert await publish(f'<meta charset="windows-1251">{words}'.encode("cp1251")) == []
    assert await publish(words.encode("utf-16")) == []
    assert await publish(words, "text/html; charset=zlib") == []


async def test_a_long_page_fits_the_checkpoint_and_its_end_still_counts(watch):
    publish, noise = watch(), random.Random(1).randbytes(200_000).hex("\n", 20)
    await publish(noise, "text/plain")
    [item] = await publish(f"{noise}\nmore", "text/plain")
    assert "set `select`" in item.text
    assert len(json.dumps(publish.watcher.checkpoint)) < MAX_CHECKPOINT


async def test_a_change_late_in_a_long_paragraph_is_shown(watch):
    publish = watch()
    await publish("word " * 200 + "open")
    [item] = await publish("word " * 200 + "closed")
    assert item.text.endswith("word closed")


async def test_input_past_a_limit_is_refused(watch, monkeypatch):
    with pytest.raises(TooLarge):
        await watch()(gzip.compress(b" " * 2**24), headers={"Content-Encoding": "gzip"})
    monkeypatch.setattr(confined, "SECONDS", 1)
    with pytest.raises(TooLarge, match="simplify"):
        await watch(ignore="(a+)+$")("a" * 60 + "!")


async def test_recognising(services, site):
    for body, media, score in (
        (product(5), "text/html", 60),
        ("<p>No price", "text/html", 20),
        ("{}", "application/json", 20),
        ("PNG", "image/png", 0),
    ):
        assert await Page.recognise(services, site.serve("/p", body, content_type=media)) == score
    assert await Page.recognise(services, "every 2h") == 0


async def test_through_the_daemon_once_for_each_crossing_then_failing(agent, site):
    source = site.serve("/p", product(45), content_type="text/html")
    await agent.post(
        "/loops", name="kettle", kind="page", source=source, when="event.data.new < 40"
    )
    await agent.settle()
    for price in (39.9, 38, 41, 39):
        site.serve("/p", product(price), content_type="text/html")
        await agent.advance("16m")
    first, second = await agent.told()
    assert "→ 39.90 EUR" in first and "→ 39.00 EUR" in second
    site.serve("/p", "<p>Gone", content_type="text/html")
    await agent.advance("25m")
    assert "no longer states a price" in (await agent.told())[2]


async def test_the_first_value_stays_and_an_unchanged_one_is_still_read(watch):
    publish = watch(select="b")
    for price in (100, 95, 80):
        await publish(f"<b>{price}</b>")
    assert await publish("<b>80</b> today") == []
    reading = publish.watcher.found.reading
    assert reading.data == reading.unchanged == {"old": 80, "new": 80, "first": 100, "count": 1}
    example = Page().example(publish.watcher.context)
    assert reading.data.keys() | {"currency", "in_stock"} == example.data.keys()


async def test_a_long_first_value_fits_the_checkpoint_and_is_known_again(watch):
    publish, noise = watch(), "😀" * 30_000 + random.Random(1).randbytes(200_000).hex("\n", 20)
    await publish(noise, "text/plain")
    [item] = await publish(f"x{noise}", "text/plain")
    assert item.data["first"].startswith("😀" * 300)
    assert len(json.dumps(publish.watcher.checkpoint)) < MAX_CHECKPOINT
    [item] = await publish(noise, "text/plain")
    assert item.data["first"] == item.data["new"]


@pytest.mark.parametrize("next_page", ["<b>50</b><b></b>", "<b>50</b><b></b> today"])
async def test_a_checkpoint_of_the_release_gives_the_first_value_and_no_event(watch, next_page):
    publish = watch(select="b")
    await publish("<b>60</b>")
    await publish("<b>50</b><b></b>")
    del publish.watcher.checkpoint["first"], publish.watcher.checkpoint["reading"]["count"]
    del publish.watcher.checkpoint["how"]
    await publish(next_page)
    found = publish.watcher.found
    assert (found.items, found.reading.data) == (
        (),
        {"old": 50, "new": 50, "first": 50, "count": 2},
    )
    [item] = await publish("<b>40</b>")
    assert item.data["first"] == 50


@pytest.mark.parametrize(
    ("select", "document", "count"),
    [
        ("img", "<img><img><img>", 3),
        ("li", "<p>No jobs", 0),
        ("$.jobs", '{"jobs": [1, 2, 3]}', 3),
        ("jobs", '{"jobs": [1, 2, 3]}', 3),
        ("$.jobs[*]", '{"jobs": [[1, 2, 3]]}', 1),
        ("$.jobs[?@.n > 1]", '{"jobs": [{"n": 1}, {"n": 2, "m": 3}]}', 1),
        ("$.jobs[?@.n > 5]", '{"jobs": [{"n": 1}]}', 0),
        ("$.jobs", '{"jobs": null}', 0),
        ("$.jobs", '{"total": 0}', 0),
        ("", "[]", 0),
        ("", "[4, 5]", 2),
    ],
)
async def test_counting(watch, select, document, count):
    await (publish := watch("count", select=select))(document)
    assert publish.watcher.found.items[0].data["count"] == count
    assert publish.watcher.found.current.startswith(
        f"{count} match" if count else "Nothing matches"
    )


async def test_a_change_of_the_count_alone_is_a_change(watch):
    publish = watch(select="li")
    await publish("<li>Tea")
    [item] = await publish("<li>Tea<li>")
    assert (item.unchanged["count"], item.data["count"]) == (1, 2)
    assert item.title.endswith("1 → 2 matches")


async def test_no_match_is_zero_only_while_it_is_counted(watch):
    await (publish := watch("count", select="li"))("<p>No jobs")
    publish.watcher.context = replace(publish.watcher.context, wants=frozenset())
    with pytest.raises(Transient, match="nothing is found"):
        await publish("<p>No jobs")
    await (publish := watch(select="$.jobs"))('{"jobs": []}')
    assert publish.watcher.found.items[0].data["count"] == 0


async def test_what_cannot_be_counted_is_refused_and_an_error_is_not_zero(watch):
    with pytest.raises(Invalid, match="how often `select` matches"):
        await watch("count")("<li>One")
    with pytest.raises(Invalid, match=r"its lists are \$.jobs"):
        await watch("count", select="$.jbos[*]")('{"jobs": []}')
    await (publish := watch("count", select="$.jobs"))('{"jobs": [1]}')
    for answer in ('{"error": "slow down"}', ""):
        with pytest.raises(Transient):
            await publish(answer)


@pytest.mark.parametrize(
    ("select", "when", "page", "numbers", "told"),
    [
        (
            "$.price",
            "event.data.new <= event.data.first * 0.9",
            lambda n: json.dumps({"price": n}),
            [200, 181, 180, 150, 190, 170],
            ["181 → 180", "190 → 170"],
        ),
        (
            "li",
            "event.data.count >= 8",
            lambda n: "<h1>Jobs</h1>" + "<li>Job" * n,
            [0, 7, 8, 9, 0, 12],
            ["7 → 8 matches", "0 → 12 matches"],
        ),
    ],
    ids=["first", "count"],
)
async def test_a_relative_or_counted_condition_fires_once_for_each_crossing(
    agent, site, select, when, page, numbers, told
):
    source = site.serve("/p", page(numbers[0]), content_type="text/html")
    await agent.post(
        "/loops", name="p", kind="page", source=source, when=when, options={"select": select}
    )
    for number in numbers[1:]:
        site.serve("/p", page(number), content_type="text/html")
        await agent.advance("16m")
    assert all(part in text for part, text in zip(told, await agent.told(), strict=True))
