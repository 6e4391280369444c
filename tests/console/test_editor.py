"""Making and changing a Loop in plain words, and applying recipes and files."""

import asyncio
import re
import tomllib

import pytest
from aiohttp import web
from playwright.async_api import expect

from agentd.console.editing import answers
from agentd.console.editing.jobs import JOBS
from agentd.core.errors import Invalid
from agentd.support import amounts
from agentd.watch.spec import FIELDS
from tests.console.test_loop_fields import SAMPLE
from tests.loops.test_page_prices import UNCLEAR, boots
from tests.support.web import Site, rss

expect.set_options(timeout=30_000)
HTML = {"content_type": "text/html"}


async def save(page, name, button="Save"):
    await page.get_by_role("button", name=button, exact=True).click()
    await expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


async def test_every_job_offers_every_field_once(owner):
    for job in JOBS.values():
        html = await owner.read(f"/new-loop?job={job.key}")
        names = [name for name in re.findall(r' name="(\w+)"', html) if name in FIELDS]
        assert sorted(names + ["source"] * (job.key == "reminder")) == sorted(FIELDS), job.key


async def test_each_job_stores_what_its_words_say(agent, owner, site, tmp_path):
    shop, folder = site.serve("/p", boots(50), **HTML), tmp_path / "scans"
    folder.mkdir()
    await agent.post("/devices/local/share", path=str(folder))
    words = 'postgres, "Smith, J", -beta'
    cases = [
        ("feed", {"source": site.serve("/f", rss()), "mentions": words, "every": "2 hours"},
         {"mentions": ["postgres", "Smith, J", "-beta"], "every": "2h"}),
        ("price", {"source": shop, "below": "39,99", "when": "event.data.in_stock"},
         {"when": "event.data.new < 39.99 && (event.data.in_stock)"}),
        ("list", {"source": shop, "option.each": "p", "wakes": "30 an hour"},
         {"options": {"each": "p"}, "wakes": "30/h"}),
        ("number", {"source": shop, "above": "1.7990", "wakes": "1 every 15 minutes"},
         {"when": "event.data.new > 1.799", "wakes": "1/15m"}),
        ("stock", {"source": shop}, {"when": "event.data.in_stock"}),
        ("number", {"source": shop, "above": "60"}, {"when": "event.data.new > 60"}),
        ("down", {"source": shop, "option.failures": "2"}, {"options": {"failures": 2}}),
        ("reminder", {"days": "weekdays", "time": "08:30", "option.text": "Stand-up"},
         {"source": "weekdays at 08:30", "options": {"text": "Stand-up"}}),
        ("heartbeat", {"silence": "26 hours", "then": "record"}, {"silence": "26h"}),
        ("webhook", {"silence": "26h"}, {"silence": "26h", "then": "notify"}),
        ("folder", {"source": str(folder), "option.match": "*.pdf"},
         {"options": {"match": ["*.pdf"]}}),
    ]  # fmt: skip
    for job, typed, stored in cases:
        typed = {"then": "notify"} | typed
        answer = await owner.ask("POST", "/new-loop", {"job": job, **typed})
        assert answer.status == 200, answer.html
        loop = await agent.get(answer.headers["HX-Redirect"].removeprefix("/console"))
        assert {name: loop[name] for name in stored} == stored
        assert answers.job_of(loop).key == job
        assert (
            answers.shown(JOBS[job], loop).items()
            >= (typed | {"below": "39.99"} if job == "price" else typed).items()
        )
    refused = await owner.ask(
        "POST", "/new-loop", {"job": "price", "source": shop, "below": "1,299"}
    )
    assert "write 1299 or 1.2990" in refused.html


async def test_mail_from_someone_matches_in_any_case(agent):
    when = answers.read(JOBS["mail"], {"sender": "@Bank.example"})["when"]
    url = (await agent.post("/loops", name="in", kind="webhook", when=when, then="record"))["url"]
    for author in ("Billing@BANK.example", "a@shop.example"):
        await agent.send(url, json={"from": author})
    assert [e["state"] for e in await agent.items("/events")] == ["recorded", "filtered"]


@pytest.mark.parametrize("size", ["phone"])
async def test_an_address_and_a_word_make_a_loop(agent, site, page):
    feed, preview = (
        site.serve("/news", rss("Postgres 19 released", "Gossip")),
        page.locator("#preview"),
    )
    await page.goto(f"{agent.url}/console/new-loop")
    await page.get_by_label("Paste an address").fill(feed)
    await page.get_by_role("button", name="Continue").click()
    await page.get_by_label("Only if it mentions").fill("postgres")
    await expect(preview).to_contain_text("1 of 2 items would match")
    await expect(preview.locator(".sample")).to_contain_text("Postgres 19 released")

    asked, dropped = asyncio.Event(), asyncio.Event()

    async def slow(request):
        asked.set()
        await dropped.wait()
        return web.Response(text=rss("Stale"), content_type="application/xml")

    await page.get_by_label("Address of the site").fill("")
    await expect(preview.get_by_text("Fill in")).to_be_visible()
    await page.get_by_label("Address of the site").fill(site.handle("/slow", slow))
    await asked.wait()
    await expect(preview.get_by_text("Fill in")).to_be_hidden()
    await expect(page.get_by_text("Looking…")).to_be_visible()
    async with page.expect_event("requestfailed"):
        await page.get_by_label("Address of the site").fill("")
    dropped.set()
    await expect(preview).to_have_text("Fill in “Address of the site or its feed” to see it.")

    await page.get_by_label("Address of the site").fill(feed)
    await page.get_by_label("What it is for").fill("Postgres news")
    await expect(page.locator("[name=name]")).to_have_attribute("placeholder", "postgres-news")
    await save(page, "postgres-news", "Create Loop")
    assert (await agent.get("/loops/postgres-news"))["mentions"] == ["postgres"]


async def test_what_is_half_typed_neither_runs_nor_gets_a_login(owner, site, tmp_path):
    mark, url = tmp_path / "ran", site.serve("/f", rss("One"))
    command = {"job": "other", "kind": "command", "source": f"touch {mark}; echo 1"}
    login = {"job": "feed", "source": url, "option.user": "me", "option.password": "a-password"}
    header = {"job": "feed", "source": url, "options": 'headers = { X-Key = "a-long-key" }'}
    for form in command, login, header:
        assert "Try it" in (await owner.ask("POST", "/new-loop/preview", form)).html
    assert not mark.exists()
    assert not site.requests
    html = (await owner.ask("POST", "/new-loop/preview", login | {"full": "yes"})).html
    login["tried"] = re.search(r'name="tried" value="(\w+)"', html)[1]
    assert "One" in (await owner.ask("POST", "/new-loop/preview", login)).html
    await owner.ask("POST", "/new-loop/preview", login | {"source": url + "x"})
    assert {request.path for request in site.requests} == {"/f"}


async def test_a_value_is_picked_from_the_page(agent, owner, site, page):
    await page.goto(f"{agent.url}/console/new-loop?job=page")
    shop = site.serve("/p", UNCLEAR + "<div><p>Ships <i>soon</i></p><p>Sizes 40</p></div>", **HTML)
    await page.get_by_label("Address of the page").fill(shop)
    await page.get_by_text("Pick a part of the page").click()
    await page.get_by_role("button", name="Sizes 40").click()
    await expect(page.locator("#preview .sample")).to_be_visible()
    part = page.get_by_label("Part of the page")
    await expect(part).to_have_value("body > div > p:nth-of-type(2)")
    await part.fill("")
    await page.get_by_role("button", name="A price drops").click()
    await page.get_by_label("price is below").fill("40")
    await page.locator("#preview").get_by_role("button", name="$52.00").click()
    await page.get_by_label("becomes water-plants").fill("boots")
    await save(page, "boots", "Create Loop")
    loop = await agent.get("/loops/boots")
    assert (loop["options"], loop["value"]) == ({"select": "#two"}, 52)

    api = site.serve("/api", '{"a b": [{"level": 3}], "c": 1}', content_type="application/json")
    [found] = (await agent.post("/choices", name="x", kind="page", source=api, words="level"))[
        "items"
    ]
    assert (
        await agent.post("/loops", name="x", kind="page", source=api, options=found["options"])
    )["value"] == 3


async def test_saving_changes_only_what_was_changed(agent, site, page):
    await agent.post("/tasks", name="brew", goal="Brew", start=False)
    shop = site.serve("/p", boots(50), **HTML)
    login = {"user": "me", "password": "a-password", "ignore": "\\d+:\\d+", "render": False}
    either = "event.data.new < 40 && (event.data.in_stock) || (event.data.new < 5)"
    loops = [
        SAMPLE | {"source": site.serve("/f", rss()), "say": "\n Tea:\n{{ event.title }} "},
        {"name": "odd", "kind": "page", "source": shop, "when": either, "options": login},
        {"name": "cron", "kind": "schedule", "source": "30 8 * * 1-5", "options": {"text": "a\nb"}},
        {"name": "shell", "kind": "command", "source": "echo 'a'\necho b"},
        {"name": "hook", "kind": "webhook", "silence": "26h", "task": "brew", "about": "Backups"},
    ]
    for loop in loops:
        before = await agent.post("/loops", **loop)
        await page.goto(f"{agent.url}/console/loops/{loop['name']}/edit")
        await expect(page.locator("#preview [name=tried]")).to_be_attached()
        await expect(page.locator("#preview .bad")).to_have_count(0)
        await save(page, loop["name"])
        after = await agent.get(f"/loops/{loop['name']}")
        assert [after[name] for name in FIELDS] == [before[name] for name in FIELDS]

    await page.goto(f"{agent.url}/console/loops/hook/edit")
    await agent.request("PATCH", "/loops/hook", {"tags": ["meanwhile"]})
    await page.get_by_label("nothing comes for").fill("2 days")
    await save(page, "hook")
    after = await agent.get("/loops/hook")
    wanted = before | {"silence": "2d", "tags": ["meanwhile"]}
    assert [after[n] for n in (*FIELDS, "url")] == [wanted[n] for n in (*FIELDS, "url")]


def test_ticks_in_another_order_are_no_change():
    job, loop = JOBS["repo"], {"kind": "repo", "options": {"watch": ["issues", "releases"]}}
    shown = answers.shown(job, loop)
    posted = shown | {"option.watch": "releases, issues"}
    assert not answers.changes(loop, answers.read(job, shown), answers.read(job, posted))


async def test_a_stored_password_does_not_follow_a_new_address(agent, site, page):
    login = {"user": "me", "password": "a-password"}
    await agent.post("/loops", name="f", kind="feed", source=site.serve("/f", rss()), options=login)
    async with Site() as other:
        await page.goto(f"{agent.url}/console/loops/f/edit")
        await page.get_by_label("Address of the site").fill(other.serve("/f", rss()))
        await page.get_by_role("button", name="Try it").click()
        await expect(page.locator("#preview")).to_contain_text("never sends a stored secret")
        assert not other.requests
        await page.get_by_label("Password").fill("another-password")
        await save(page, "f")
        assert (await agent.get("/loops/f"))["source"] == other.url("/f")


async def test_a_field_is_picked_from_a_payload(agent, page):
    url = (await agent.get("/loops/hello"))["url"]
    await agent.send(url, json={"build": {"exit-code": 0, "state": "Passed"}})
    for field, test, value, when in [
        ('build["exit-code"] (last: 0)', "is not", "0", 'event.data.build["exit-code"] != 0'),
        (
            "build.state (last: Passed)",
            "contains",
            "Fail",
            'event.data.build.state.lowerAscii().contains("fail")',
        ),
    ]:
        await page.goto(f"{agent.url}/console/loops/hello/edit")
        await page.get_by_label("Only if this field").select_option(label=field)
        await page.get_by_label("Comparison").select_option(label=test)
        await page.get_by_label("Value", exact=True).fill(value)
        await expect(page.locator("#preview")).to_contain_text("No match")
        await save(page, "hello")
        assert (await agent.get("/loops/hello"))["when"] == when
    await agent.send(url, json={"build": {"state": "FAILED"}})
    assert (await agent.items("/events"))[-1]["state"] != "filtered"


async def test_a_recipe_and_a_file_are_shown_before_they_are_made(agent, owner, site, page):
    plan, show = page.locator("#plan"), page.get_by_role("button", name="Show what it makes")
    await page.goto(f"{agent.url}/console/recipes/price-watch")
    await page.get_by_label("product's page").fill(site.serve("/p", boots(50), **HTML))
    await page.get_by_label("limit").fill("45")
    await show.click()
    await expect(plan).to_contain_text("A price drops")
    await page.get_by_label("limit").fill("40")
    await expect(plan).to_be_empty()
    await show.click()
    await expect(plan).to_contain_text("40")
    assert len(await agent.items("/loops")) == 1
    await page.get_by_role("button", name="Set it up").click()
    await expect(plan).to_contain_text("Created")
    assert (await agent.items("/loops"))[-1]["when"] == "event.data.new < 40"

    feeds = {"Café": site.serve("/f", rss("One")), "Gone": site.url("/gone")}
    outlines = "".join(f'<outline text="{name}" xmlUrl="{url}"/>' for name, url in feeds.items())
    text = f'<?xml version="1.0" encoding="ISO-8859-1"?><opml>{outlines}</opml>'
    await page.goto(f"{agent.url}/console/recipes")
    file = {"name": "my.opml", "mimeType": "text/xml", "buffer": text.encode("latin-1")}
    await page.get_by_label("A file").set_input_files(file)
    await page.get_by_label("new post").select_option("record")
    await show.click()
    await page.get_by_role("button", name="Set up these 2").click()
    await expect(plan).to_contain_text("1 of them could not be read")
    assert (await agent.get("/loops/cafe"))["then"] == "record"
    assert feeds["Café"] in await owner.read("/export/feeds.opml")
    assert tomllib.loads(await owner.read("/export/agentd.toml")) == {
        "loop": (await agent.get("/export"))["loop"]
    }


def test_amounts_are_read_as_they_are_typed():
    for typed in "1.200", "1,200", "€1200", "1 200 kr", "EUR 1'200.-", "1.200,00 €", "$1,200.00":
        assert float(amounts.plain(typed, is_price=True)) == 1200, typed
    others = {"39,9": 39.9, "0.125": 0.125, "-5 °C": -5, "1,234,567": 1234567, ".5": 0.5, "09": 9}
    assert {typed: float(amounts.plain(typed)) for typed in others} == others
    for typed in "1.200", "1,799", "1.2.3", "12 34", "1k", "cheap", "1-2", "€":
        with pytest.raises(Invalid, match="write"):
            amounts.plain(typed)


async def test_only_a_schedule_is_offered_to_send_a_briefing(owner):
    for job in JOBS.values():
        html = await owner.read(f"/new-loop?job={job.key}")
        assert ('value="brief"' in html) == (job.kind == "schedule"), job.key
    for path in "/new-loop?job=feed", "/recipes/filtered-news":
        assert "Keep it for my briefing" in await owner.read(path)


async def test_a_field_is_compared_however_it_is_sent(agent):
    cases = [
        ("<", "20", [9, "9", "8%", "19,5"], [20, "100"]),
        ("==", "20", [20, "20", "20.0"], ["2", "x"]),
        ("!=", "0", [1, "1"], [0, "0"]),
        ("==", "True", [True, "true", "on"], [False, "false"]),
        ("==", "2.50", [2.5, "2.50"], [2, "2.5"]),
        ("contains", "40", [404, "404"], [200]),
    ]
    for n, (test, value, hits, misses) in enumerate(cases):
        rule = {"field": "event.data.x", "test": test, "value": value}
        when = answers.read(JOBS["webhook"], rule)["when"]
        loop = await agent.post("/loops", name=f"n{n}", kind="webhook", when=when, then="record")
        for each in *hits, *misses:
            await agent.send(loop["url"], json={"x": each})
        await agent.send(loop["url"], data={"x": hits[1]})
        states = [e["state"] for e in await agent.items(f"/events?loop=n{n}")]
        assert states == ["recorded"] * len(hits) + ["filtered"] * len(misses) + ["recorded"], when


async def test_errors_between_good_requests_are_told_once(agent):
    loop = await agent.post("/loops", name="bell", kind="webhook", when="event.data.x < 20")
    for each in ["low", 50] * 5:
        await agent.send(loop["url"], json={"x": each})
    await agent.advance("10m")
    [told] = await agent.told()
    assert "passed over 3 recent requests" in told


async def test_names_come_from_what_is_typed_or_the_title(agent, owner, site, page):
    await owner.ask("POST", "/new-loop", {"job": "webhook", "name": "NAS backup"})
    await agent.get("/loops/nas-backup")
    shop = site.serve("/p", "<title>Town news</title><p>Closed", **HTML)
    await page.goto(f"{agent.url}/console/new-loop?job=page")
    await page.get_by_label("Address of the page").fill(shop)
    await page.get_by_label("Only if it mentions").fill("open")
    await expect(page.get_by_label("What it is for")).to_have_value("Town news")
    await expect(page.get_by_role("heading", name="A made-up example")).to_be_visible()
    await save(page, "town-news", "Create Loop")

    reminder = {"job": "schedule", "source": "in 5 minutes", "option.text": "Call Mum"}
    await owner.ask("POST", "/new-loop", reminder)
    await agent.advance("6m")
    assert (await agent.told())[0].startswith("Call Mum\n")


async def test_a_heading_is_not_left_with_the_old_limit(agent, site, page):
    fields = {"source": site.serve("/p", boots(50), **HTML), "when": "event.data.new < 1200"}
    await agent.post("/loops", name="k", kind="page", about="Kettle under 1,200", **fields)
    await page.goto(f"{agent.url}/console/loops/k/edit")
    await page.get_by_label("price is below").fill("€900")
    await expect(page.locator("#preview")).to_contain_text("read as below 900")
    await expect(page.locator("#preview")).to_contain_text("will still be headed")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_text("still says “1200”")).to_be_visible()
    await page.get_by_label("Keep these words").check()
    await save(page, "k")
    assert (await agent.get("/loops/k"))["when"] == "event.data.new < 900"


async def test_the_zone_of_the_browser_is_adopted_with_one_tap(agent, owner, page):
    browser = await page.context.new_cdp_session(page)
    await browser.send("Emulation.setTimezoneOverride", {"timezoneId": "Europe/Berlin"})
    await page.reload()
    await expect(page.locator("#first-steps")).to_contain_text("this device is in Europe/Berlin")
    await agent.post("/loops", name="pills", kind="schedule", source="weekdays at 09:00")
    await page.goto(f"{agent.url}/console/new-loop?job=reminder")
    await page.get_by_role("button", name="Use Europe/Berlin").click()
    await expect(page.get_by_text("Times are now in Europe/Berlin")).to_be_visible()
    assert "09:00 (Europe/Berlin)" in await owner.read("/loops/pills")
    await page.reload()
    await expect(page.locator("#zone-offer")).to_be_hidden()
    await agent.restart(timezone="Asia/Tokyo")
    assert "(Asia/Tokyo)" in str(await agent.get("/loops/pills"))


async def test_file_names_mean_what_was_typed_and_the_example_fits(agent, owner, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    await agent.post("/devices/local/share", path=str(folder))
    for typed, globs, understood, example in [
        ("pdf", ["*.pdf"], "ends in “.pdf”", "report.pdf"),
        (".jpg, PNG gif", ["*.jpg", "*.PNG", "*.gif"], "“.jpg” or ends in", "report.jpg"),
        ("invoice", ["*invoice*"], "has “invoice” in it", "invoice.pdf"),
        ('"Makefile", a.txt', ["Makefile", "a.txt"], "is exactly “Makefile”", "Makefile"),
        ("scan-[0-9]?.*", ["scan-[0-9]?.*"], "fits", "scan-01."),
        (".tmp", ["*.tmp"], "may never report a file", ""),
    ]:
        form = {"job": "folder", "source": str(folder), "option.match": typed}
        html = (await owner.ask("POST", "/new-loop/preview", form)).html
        assert understood in html
        assert f"Created: {example}" in html if example else "made-up" not in html
        made = await owner.ask("POST", "/new-loop", form)
        loop = await agent.get(made.headers["HX-Redirect"].removeprefix("/console"))
        again = answers.read(JOBS["folder"], answers.shown(JOBS["folder"], loop))
        assert loop["options"] == again["options"] == {"match": globs}


async def test_what_is_true_already_promises_no_alert(owner, site):
    form = {"job": "price", "source": site.serve("/p", boots(850), **HTML)}
    for more, holds in [
        ({"below": "1000"}, True),
        ({"below": "800"}, False),
        ({"below": "1000", "lasting": "1h"}, False),
    ]:
        html = (await owner.ask("POST", "/new-loop/preview", form | more)).html
        assert ("That is true already" in html, "It would say" in html) == (holds, not holds)


async def test_words_match_as_the_hint_says_and_a_star_is_refused(owner, site):
    form = {"job": "feed", "source": site.serve("/f", rss("Libraries", "A library", "Roads", "A*"))}
    assert "“librar” finds" in await owner.read("/new-loop?job=feed")
    for words, outcome in ("librar", "2 of 4"), ("road, A*", "2 of 4"), ("road*", "no wildcard"):
        html = (await owner.ask("POST", "/new-loop/preview", form | {"mentions": words})).html
        assert outcome in html
    assert "no wildcard" in (await owner.ask("POST", "/new-loop", form | {"mentions": "-ad*"})).html
    assert "wildcard" in (await owner.ask("POST", "/loops/hello/replay", {"mentions": "ad*"})).html


async def test_a_reminder_says_only_its_new_words(agent, owner, page):
    reminder = {"job": "schedule", "source": "in 5 minutes", "option.text": "Bins"}
    await owner.ask("POST", "/new-loop", reminder)
    for words in "Recycling", "Glass":
        await page.goto(f"{agent.url}/console/loops/bins/edit")
        await page.get_by_label("Remind me to").fill(words)
        await save(page, "bins")
    await agent.advance("6m")
    assert (await agent.told())[0].startswith("Glass\n")


@pytest.mark.parametrize("size", ["phone"])
async def test_a_loop_is_renamed(agent, page):
    old = await agent.get("/loops/hello")
    await page.goto(f"{agent.url}/console/loops/hello/edit")
    await page.get_by_label("becomes water-plants").fill("Front door")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("heading", name="front-door", exact=True)).to_be_visible()
    assert (await agent.get("/loops/front-door"))["url"] == old["url"]
