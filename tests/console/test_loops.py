"""The list of Loops, a Loop's page and an event's."""

import asyncio
import re
from datetime import timedelta

import pytest
from aiohttp import web
from playwright.async_api import expect

from agentd.console import charts, loop_words
from agentd.console.editing.jobs import JOBS
from agentd.core.settings import Settings
from agentd.watch.rows import Loop
from tests.loops.test_page_prices import CHEAP, Shop, boots
from tests.support.owner import fire
from tests.support.web import rss

expect.set_options(timeout=30_000)


def listed(html):
    return re.findall(r'<div><a href="/console/loops/\d+">(.*?)</a>', html)


def words(html):
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


async def states(agent):
    return {each["name"]: each["state"] for each in await agent.items("/loops?all=true")}


async def test_a_reused_name_leaves_the_old_loop_its_own_page(agent, owner):
    old = await agent.post("/loops", name="door", kind="webhook")
    await fire(agent, "door", title="Old knock", who={"names": ["<b>Ann"]})
    [stale] = re.findall(r'hx-post="/console([^"]+/remove)"', await owner.read("/loops/door"))
    await owner.ask("POST", stale)
    await agent.post("/loops", name="door", kind="webhook")
    await agent.post("/loops", name=str(old["id"]), kind="webhook")
    await fire(agent, "door", title="New knock")

    await owner.ask("POST", stale)
    assert {each["state"] for each in await agent.items("/loops")} == {"active"}
    assert len(await agent.items("/loops")) == 3
    assert f'/loops/{old["id"]}"' in await owner.read("/loops?show=ended")
    html = (await owner.read(f"/loops/{old['id']}")).partition("<main")[2]
    assert ("Old knock" in html, "New knock" in html, "hx-post" in html) == (True, False, False)
    event = await owner.read(re.search(r"/events/\d+", html)[0])
    assert f'/loops/{old["id"]}"' in event
    assert re.search(r"who . names . 1 &lt;b&gt;Ann", words(event))


async def test_the_list_is_searched_paged_and_changed_by_tag(agent, owner, site):
    for number in range(31):
        await agent.post("/loops", name=f"n{number}", kind="webhook", tags=["c#"])
    await agent.post("/loops", name="shop", kind="probe", source=site.url(), about="Über uns")
    assert listed(await owner.read("/loops?words=über")) == ["shop"]
    assert listed(await owner.read("/loops?show=trouble")) == ["shop"]
    assert "?tag=c%23" in await owner.read("/loops")
    first = await owner.read("/loops?tag=c%23")
    more = re.search(r'href="/console([^"]+)">More Loops', first)[1].replace("&amp;", "&")
    assert (len(listed(first)), listed(await owner.read(more))) == (30, ["n0"])

    for deed, state in (("pause", "paused"), ("resume", "active"), ("end", "ended")):
        await owner.ask("POST", "/loops/several", {"tag": "c#", "deed": deed})
        found = await states(agent)
        assert (found.pop("shop"), found.pop("hello")) == ("active", "active")
        assert set(found.values()) == {state}


async def test_several_loops_change_together_or_not_at_all(agent, owner, site):
    feed = await agent.post("/loops", name="f", kind="feed", source=site.serve("/f", rss("A")))
    hook = await agent.post("/loops", name="h", kind="webhook", tags=["old"])

    async def apply(*loops, **form):
        ticked = [("loop", each["id"]) for each in loops]
        return await owner.ask("POST", "/loops/several", [*ticked, *form.items()])

    assert "intervals: h." in (await apply(feed, hook, deed="every", every="6h")).html
    assert "Choose a time" in (await apply(feed, deed="snooze", until="")).html
    assert "Tick the Loops" in (await apply(deed="pause")).html
    assert (await agent.get("/loops/f"))["every"] == feed["every"]
    await apply(feed, deed="every", every="6h")
    await apply(feed, hook, deed="add_tags", tags="a, b")
    await apply(feed, hook, deed="remove_tags", tags="old")
    assert (await agent.get("/loops/f"))["every"] == "6h"
    assert [(await agent.get(f"/loops/{name}"))["tags"] for name in "fh"] == [["a", "b"]] * 2
    await apply(hook, deed="end")
    assert (await apply(feed, hook, deed="pause")).status == 409
    assert (await states(agent))["f"] == "active"


async def test_a_trial_sends_and_stores_nothing(agent, owner, site):
    await Shop(agent, site).watch(boots(120), when=CHEAP)
    source = site.serve("/f", rss("Postgres 19", "Gossip"))
    await agent.post("/loops", name="f", kind="feed", source=source, mentions=["postgres"])
    signed = {"when": "event.data.level > 2", "options": {"secret": "a-long-secret"}}
    await agent.post("/loops", name="h", kind="webhook", **signed)
    for name, sample, outcome in (
        ("p", "39.5", "1 of 1 item would match"),
        ("p", "41", "0 of 1 item would match"),
        ("p", "cheap", "like the present one, which is 120"),
        ("p", "", "0 of 1 item would match"),
        ("f", "", "1 of 2 items would match"),
        ("f", "POSTGRES", "1 of 1 item would match"),
        ("h", '{"level": 3}', "1 of 1 item would match"),
        ("h", '{"level": 1}', "0 of 1 item would match"),
        ("h", "", "give a sample"),
    ):
        assert outcome in (await owner.ask("POST", f"/loops/{name}/try", {"sample": sample})).html
    await agent.advance("5s")
    assert (await agent.items("/events"), await agent.told()) == ([], [])

    await fire(agent, "hello", title="Rain")
    replayed = await owner.ask("POST", "/loops/hello/replay", {"mentions": "sun\r\nsnow"})
    assert "0 of the last 1 event" in replayed.html
    assert "Rain" in (await owner.ask("POST", "/loops/hello/fire")).html
    await agent.settle()
    assert "Test of Loop hello" in (await agent.told())[-1]


async def test_uptime_counts_outages_and_leaves_pauses_out(agent, owner, site):
    probe = {"kind": "probe", "every": "1d", "options": {"failures": 1}}
    await agent.post("/loops", name="job", kind="webhook", silence="3h")
    await agent.advance("1m")
    unheard = words(await owner.read("/loops/job"))
    assert ("100%" in unheard, "Mostly down" in unheard, "On time" in unheard) == (
        False,
        False,
        True,
    )
    await fire(agent, "job")
    await agent.post("/loops", name="site", source=site.serve("/", "ok"), **probe)
    for wait, status in (("2h", 503), ("1h", 200)):
        await agent.advance(wait)
        site.serve("/", "ok", status)
        await agent.post("/loops/site/poll")
    await agent.advance("1h")
    assert listed(await owner.read("/loops?show=trouble")) == ["job"]
    await agent.send((await agent.get("/loops/job"))["url"])
    await agent.advance("5s")
    assert (await agent.told())[-1] == "job: Heard again"
    for name in ("site", "job"):
        await agent.post(f"/loops/{name}/pause")
    await agent.advance("4h")
    for name in ("site", "job"):
        assert re.search(
            "24 hours (75|75.03)% .* 1 outage .* 1 hour", words(await owner.read(f"/loops/{name}"))
        )


async def test_a_loop_says_why_it_fails_and_what_it_holds_back(agent, owner, site):
    await agent.post("/loops", name="f", kind="feed", source=site.serve("/f", rss("A")))
    site.serve("/f", "", 503)
    assert "The check failed" in (await owner.ask("POST", "/loops/f/check")).html
    assert re.search("503.* The next try is at", words(await owner.read("/loops/f")))

    await agent.restart(attention={"quiet_hours": "8:30 - 12pm"})
    await agent.post("/loops", name="h", kind="webhook", wakes="1/h", batch="0s")
    for title in ("First", "Second"):
        await fire(agent, "h", title=title)
    held = "1 event held until 10:00.* First.* Held until 12:00"
    html = await owner.read("/loops/h")
    assert re.search(held, words(html))
    assert "/edit#wakes" in html
    await owner.ask("POST", re.search(r'"/console([^"]+/release)"', html)[1])
    await agent.settle()
    assert (await agent.get("/loops/h"))["undelivered"] == 0
    assert "Second" in await owner.read("/alerts")


async def test_a_loops_pages_explain_an_event_as_why_does(agent, owner):
    await agent.post("/loops", name="h", kind="webhook", when="event.data.battery < 20")
    await fire(agent, "h", battery=55)
    [event] = await agent.items("/events")
    pages = [await owner.read(path) for path in ("/loops/h", f"/events/{event['id']}", "/why")]
    pages += [(await owner.ask("POST", "/loops/h/try", {"sample": '{"battery": 55}'})).html]
    for html in pages:
        assert "ts battery (55) is not below 20" in html and "filter is false" not in html


def rule(field, test, value):
    return JOBS["webhook"].clause.write({"field": field, "test": test, "value": value})


@pytest.mark.parametrize(
    ("when", "worded"),
    [
        (CHEAP, "if its value is below 40"),
        (JOBS["stock"].clause.write({}), "if it is in stock"),
        (JOBS["mail"].clause.write({"sender": "@Bank"}), 'if its author contains "@bank"'),
        (rule("event.data.level", ">", "3"), "if its level is above 3"),
        (rule('event.data["a b"]', "contains", "X"), 'if its a b contains "x"'),
        (rule("event.data.state", "==", "a && b"), 'if its state is "a && b"'),
        (rule("event.data.ok", "!=", "true"), "if its ok is not true"),
        ("event.data.new < event.data.old", "if its value is below its earlier value"),
        (
            "event.data.a > 1 && event.data.b > 2 || event.data.c > 3",
            "if (its a is above 1 and its b is above 2) or its c is above 3",
        ),
        ('!event.title.contains("a")', 'if its title does not contain "a"'),
        ("event.data.a * 2 > 1", "if it meets its advanced rule"),
    ],
)
async def test_a_filter_is_put_into_words(agent, when, worded):
    await agent.post("/loops", name="h", kind="webhook", when=when)
    said = loop_words.watches(agent.runtime.db.named(Loop, "h"))
    assert said == f"messages sent to its address {worded}"


@pytest.mark.parametrize("values", [(0, 0), (-3, 7), (0.001, 0.002), (2**62, 2**62 + 1), (5,)])
async def test_any_values_fit_their_chart(agent, values):
    now = agent.runtime.now()
    line = charts.line([(now, value) for value in values], now + timedelta(hours=1))
    assert line.levels[-1] <= min(values) <= max(values) < line.levels[0]
    assert len(set(line.levels)) == len(line.levels) <= 7


@pytest.mark.parametrize("size", ["phone"])
async def test_a_phone_checks_snoozes_copies_and_ticks(agent, page, site):
    async def slow(_):
        await answer.wait()
        return web.Response(text=rss("Fresh", "A"), content_type="application/xml")

    answer = asyncio.Event()
    await agent.post("/loops", name="f", kind="feed", source=site.serve("/f", rss("A")))
    site.handle("/f", slow)
    await page.goto(f"{agent.url}/console/loops/f")
    await (check := page.get_by_role("button", name="Check now")).click()
    await expect(check).to_have_attribute("aria-busy", "true")
    answer.set()
    await expect(page.locator("#events")).to_contain_text("Fresh")
    await expect(page.locator("#found")).to_contain_text("1 new event")
    await page.locator("#snoozing summary").click()
    await page.get_by_label("Or until").fill("2040-01-02T03:04")
    await page.get_by_role("button", name="Snooze until then").click()
    await expect(page.get_by_text("Snoozed until 02 Jan 03:04")).to_be_visible()

    await page.add_init_script("delete Navigator.prototype.clipboard")  # as on plain http
    await page.goto(f"{agent.url}/console/loops/hello")
    old = await page.locator("#url").inner_text()
    await page.get_by_role("button", name="New address").click()
    await expect(page.locator("#url")).not_to_have_text(old)
    await page.get_by_role("button", name="Copy the address").click()
    await expect(page.get_by_role("button", name="Copied")).to_be_visible()
    await page.locator("#trying summary").click()
    await (sample := page.get_by_label("A message that might")).press("Control+V")
    await expect(sample).to_have_value((await agent.get("/loops/hello"))["url"])

    await page.goto(f"{agent.url}/console/loops")
    await page.get_by_label("Select all").check()
    await agent.post("/loops", name="later", kind="webhook")
    await expect(page.get_by_label("Select later")).not_to_be_checked()
    await expect(page.locator("#ticks")).to_have_text("2 selected")
    await page.get_by_label("What to do").select_option("end")
    await page.get_by_role("button", name="Apply").click()
    await expect(page.locator("#ticked")).to_be_hidden()
    assert await states(agent) == {"f": "ended", "hello": "ended", "later": "active"}


async def test_ending_warns_of_what_it_drops(agent, owner, page):
    await agent.post("/loops", name="h", kind="webhook", wakes="1/h", batch="0s", tags=["t"])
    for title in ("First", "Second"):
        await fire(agent, "h", title=title)
    alert = next(each for each in await agent.items("/notifications") if "First" in each["text"])
    await agent.post(f"/notifications/{alert['id']}/snooze", until="4h")
    warning = "1 held event and 1 snoozed alert of h will be dropped"
    assert warning in await owner.read("/loops/h")
    assert "dropped" not in await owner.read("/loops/hello")

    await page.goto(f"{agent.url}/console/loops?tag=t")
    await page.evaluate("() => { window.confirm = (text) => void (window.asked = text); }")
    await page.locator("#whole-tag summary").click()
    for form in "#tagged", "#ticked":
        await page.get_by_label("Select h", exact=True).set_checked(form == "#ticked")
        await page.evaluate("window.asked = ''")
        await page.locator(form).get_by_label("What to do").select_option("end")
        await page.locator(form).get_by_role("button", name="Apply").click()
        assert warning in await page.evaluate("window.asked")


async def test_a_check_shows_its_matches_first(agent, owner, site):
    source = site.serve("/f", rss("Old"))
    await agent.post("/loops", name="f", kind="feed", source=source, mentions=["road"])
    site.serve("/f", rss("A", "B", "C", "Road shut", "D", "E", "F"))
    html = (await owner.ask("POST", "/loops/f/check")).html
    assert re.findall(">(Match|No match)<", html) == ["Match", "No match", "No match"]


async def test_a_list_is_told_of_without_code(agent, owner, site):
    source = site.serve("/jobs", "<p>No jobs", content_type="text/html")
    await agent.post("/loops", name="j", kind="page", source=source, options={"each": "a"})
    pages = [await owner.read("/loops"), await owner.read("/loops/j")]
    assert all("New links on " in html for html in pages)
    for html in *pages, (await owner.ask("POST", "/loops/j/check")).html:
        assert "Nothing of that sort" in html and "`" not in html


def test_empty_fields_are_left_out():
    data = {"enclosures": [], "a": {"b": None, "c": ""}, "count": 0, "ok": False}
    assert loop_words.fields(data) == [("count", "0"), ("ok", "false")]


def test_a_computer_in_utc_says_so_plainly(monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Etc/UTC")
    assert Settings().timezone == "UTC"


async def test_a_check_of_a_failing_site_is_no_good_news(agent, owner, site):
    source = site.serve("/", "ok")
    await agent.post("/loops", name="site", kind="probe", source=source, options={"failures": 2})
    site.serve("/", "no", 502)
    doubt, down = [(await owner.ask("POST", "/loops/site/check")).html for _ in range(2)]
    assert 'class="note"' in doubt and "1 of 2" in doubt and "nothing new" not in doubt
    assert 'class="note bad"' in down and "502" in down and "Match" not in down
