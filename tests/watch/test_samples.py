"""No watch that cannot fire: what is shown, and what is refused, when a Loop is made."""

import json

import pytest

from agentd.watch.previewing import previews
from agentd.watch.previewing.samples import Sample
from tests.support.model import call, fail, say
from tests.support.web import rss

SHOP = "<title>Kettle</title><h1>A kettle for tea</h1><p class=price>$48.99</p>"


@pytest.fixture
def kettle(site):
    source = site.serve("/kettle", SHOP, content_type="text/html")
    return {"name": "kettle", "kind": "page", "source": source, "options": {"select": ".price"}}


async def refusal(agent, fields, method="POST", path="/loops"):
    answer = await agent.request(method, path, fields)
    assert answer.status == 400, answer.json
    return answer.json["error"]["message"]


async def test_a_made_up_crossing_is_the_alert_that_then_comes(agent, site, kettle):
    sample = (await agent.post("/loops", when="event.data.new < 40", **kettle))["sample"]
    assert sample["note"] == "This example is made up, not a real item. It would say"
    site.serve("/kettle", SHOP.replace("48.99", "39"), content_type="text/html")
    await agent.advance("20m")
    assert await agent.told() == [sample["alert"]]


async def test_a_real_item_is_shown_and_said_to_match_already(agent, site):
    source = site.serve("/f", rss("Coffee", "Green tea"))
    loop = await agent.post("/loops", name="f", kind="feed", source=source, mentions=["tea"])
    assert loop["sample"]["alert"].startswith("f: Green tea")
    assert "matches already" in loop["sample"]["note"]


async def test_a_webhook_gets_a_payload_that_fits_its_filter(agent):
    fields = {"when": "event.data.run.status == 'failed' && event.data.tries > 2", "lasting": "5m"}
    say = "{{ event.data.run.status }} {{ event.data.tries }} {{ event.data.by }} {{ event.note }}"
    loop = await agent.post("/loops", name="ci", kind="webhook", say=say, **fields)
    assert loop["sample"]["alert"] == "failed 3 <by> for 5m"


async def test_a_change_shows_its_alert_on_every_surface(agent, model, kettle, tmp_path):
    await agent.post("/loops", **kettle)
    ran = await agent.cli(
        "loop",
        "set",
        "kettle",
        "--say",
        "Now {{ event.data.new }}",
        "--when",
        "event.data.new < 40",
    )
    assert "This example is made up, not a real item. It would say:\n  Now 39" in ran.out

    model.script(
        call("change_loop", name="kettle", changes={"when": "event.data.new < 30"}), say("Ok")
    )
    answer = await agent.post("/chat", text="Under 30")
    assert answer["receipts"][0].endswith(
        'This example is made up, not a real item. It would say: "Now 29".'
    )

    document = {"loop": [kettle | {"when": "event.data.new < 20"}]}
    [applied] = (await agent.call("POST", "/apply", document))["items"]
    assert "$48.99 → $19" in applied["sample"]["alert"]


async def test_a_schedule_shows_its_dates(agent):
    ran = await agent.cli("watch", "0 9 * * 5")
    assert "Next: " in ran.out and ran.out.count("09:00") >= 3 and "would match" not in ran.out
    loop = await agent.post("/loops", name="s", kind="schedule", source="0 9 * * 5")
    assert [date[:10] for date in loop["sample"]["dates"]] == [
        "2027-02-05",
        "2027-02-12",
        "2027-02-19",
    ]


@pytest.mark.parametrize(
    ("when", "hints"),
    [
        ("event.data.price < 40", ["has no price; it has", "old", "Did you mean event.data.new?"]),
        ("event.data['neww'] < 40", ["Did you mean event.data.new?"]),
        ("event.title.contains('x') && event.data.price < 40", ["has no price"]),
        ("event.data.new.amount < 40", ["has no amount, since it is 48.99"]),
        ("event.data.new == '40'", ["write 40 without quotes"]),
        ("event.data.new.contains('sale')", ["could never fire"]),
        ("event.title.lowerAscii().contains('Sale')", ['write "sale"']),
        ("event.data.new < loops.nobody.value", ["no Loop named 'nobody'"]),
        ("event.data.new < loops.nobody", ["loops.NAME.value"]),
    ],
)
async def test_a_filter_that_cannot_be_true_is_refused_everywhere(agent, kettle, when, hints):
    messages = [
        await refusal(agent, kettle | {"when": when}),
        await refusal(agent, kettle | {"when": when}, path="/preview"),
        await refusal(agent, {"loop": [kettle | {"when": when}]}, path="/apply"),
    ]
    await agent.post("/loops", **kettle)
    messages.append(await refusal(agent, {"when": when}, "PATCH", "/loops/kettle"))
    assert all(hint in message for hint in hints for message in messages), messages


async def test_a_number_is_not_compared_with_a_page_that_has_none(agent, site, kettle):
    site.serve("/kettle", SHOP.replace("$48.99", "Ask for a quote"), content_type="text/html")
    fields = kettle | {"options": {}, "when": "event.data.new < 40"}
    message = await refusal(agent, fields)
    assert "No price or number was found" in message and "`select`" in message
    await agent.post(
        "/loops", **fields | {"when": "type(event.data.new) != string && event.data.new < 40"}
    )


async def test_a_key_that_the_kind_never_has_is_refused_with_no_item_to_try(agent, site):
    fields = {"name": "f", "kind": "feed", "source": site.serve("/f", rss())}
    message = await refusal(agent, fields | {"when": "has(event.data.subject)"})
    assert "it has feed, tags, enclosures. Did you mean event.title?" in message


async def test_a_key_one_level_down_is_suggested_and_has_lets_a_later_one_through(agent):
    line = "echo '" + json.dumps({"disk": {"free": 5}}) + "'"
    fields = {"name": "c", "kind": "command", "source": line}
    message = await refusal(agent, fields | {"when": "event.data.new.free < 3"})
    assert "Did you mean event.data.new.disk.free?" in message
    await agent.post("/loops", when="has(event.data.new.error)", **fields)


async def test_the_model_is_told_why_and_so_is_the_owner(agent, model, kettle):
    model.script(call("create_loop", when="event.data.price < 40", **kettle), say("All set!"))
    answer = await agent.post("/chat", text=f"Under 40 at {kettle['source']}")
    assert "Did you mean event.data.new?" in model.requests[-1].last
    [receipt] = answer["receipts"]
    assert receipt.startswith("✗ Loop kettle was not created: when: event.data has no price")


async def test_an_undecided_item_is_not_shown_as_a_match(agent, model, site):
    model.respond = fail(500)
    ran = await agent.cli("watch", site.serve("/f", rss("Tea")), "--ask", "Tea?")
    assert "0 of 1 item would match" in ran.out and "\n?  " in ran.out
    assert "made up, not a real item. It would say (if the judge says yes)" in ran.out


async def test_a_made_up_example_borrows_nothing_from_a_real_item(agent, model, site):
    feed = {"name": "f", "kind": "feed", "source": site.serve("/f", rss("Coffee", "Cocoa"))}
    model.script(call("create_loop", mentions=["tea"], **feed), say("Done."))
    [receipt] = (await agent.post("/chat", text=f"Tea at {feed['source']}"))["receipts"]
    for shown in (receipt, model.requests[-1].last):
        example = shown.partition("This example is made up, not a real item. ")[2]
        assert "A new entry: tea" in example and "Coffee" not in example and "Cocoa" not in example


async def test_a_task_is_no_orphan_while_its_loop_is_tried(agent, model, site, monkeypatch):
    of_new, meanwhile = previews.of_new, []

    async def watched(*arguments):
        meanwhile.append(await agent.get("/tasks/job"))
        return await of_new(*arguments)

    monkeypatch.setattr(previews, "of_new", watched)
    feed = {"name": "f", "kind": "feed", "source": site.serve("/f", rss("Tea")), "task": "job"}
    made = [call("create_task", name=name, goal="Sum up", start=False) for name in ("job", "bare")]
    model.script([*made, call("create_loop", **feed)], say("Done."))
    reply = await agent.post("/chat", text=f"Sum up {feed['source']}")
    await agent.settle()
    [task] = meanwhile
    assert (task["state"], task["waiting_for"]) == ("waiting", "its Loop to be set up")
    assert (await agent.get("/tasks/job"))["state"] == "monitoring"
    assert (await agent.get("/tasks/bare"))["state"] == "needs_review"
    assert sum("nothing will wake it" in line for line in reply["receipts"]) == 1
    assert not any("nothing left that would wake it" in text for text in await agent.told())


async def test_a_test_is_the_sample_marked_and_changes_nothing(agent, site, kettle):
    step = {"tool": "http_request", "arguments": {"url": site.url("/buy"), "method": "POST"}}
    loop = await agent.post("/loops", when="event.data.new < 40", times=1, do=[step], **kettle)
    for _ in range(2):
        assert (await agent.cli("loop", "fire", "kettle")).code == 0
    await agent.advance("1m")

    test = f"Test of Loop kettle. Nothing has happened.\n\n{loop['sample']['alert']}"
    assert await agent.told() == [test, test]
    assert {each["state"] for each in await agent.items("/notifications")} == {"delivered"}
    assert not await agent.items("/actions") and not await agent.items("/events")
    assert (await agent.get("/loops/kettle"))["fired"] == 0


async def test_a_briefing_runs_now_and_keeps_its_date(agent, hook, model):
    send = await hook(then="record")
    loop = await agent.post("/loops", name="b", kind="schedule", source="0 8 * * *", then="brief")
    await send("Gathered")
    model.script(call("control", name="b", action="fire"), say("Sent."))
    await agent.chat("Send b now")
    await agent.settle()
    assert (await agent.get("/loops/b"))["next_check"] == loop["next_check"]

    await agent.advance("1d")
    now, tomorrow = await agent.told()
    assert "Gathered" in now and "Nothing new" in tomorrow


@pytest.mark.parametrize(
    "when",
    [
        "event.data.new < event.data.old",
        "event.data.old - event.data.new > 5",
        "event.data.new < event.data.old * 0.9",
        '"old" in event.data && event.data.new < 40',
    ],
)
async def test_a_filter_may_name_the_old_value_that_comes_with_a_change(agent, site, kettle, when):
    await agent.post("/loops", when=when, **kettle)
    site.serve("/kettle", SHOP.replace("48.99", "39"), content_type="text/html")
    await agent.advance("20m")
    assert len(await agent.told()) == 1


@pytest.mark.parametrize(
    ("when", "title"),
    [
        (r'event.title.lowerAscii().contains("caf\u00E9")', "Café"),
        ('event.title.split(": ")[1] == "down"', "db: down"),
        ("int(event.title) > 5", "6"),
    ],
)
async def test_a_filter_that_fails_on_todays_items_may_fit_a_later_one(agent, site, when, title):
    await agent.post(
        "/loops", name="f", kind="feed", source=site.serve("/f", rss("Old")), when=when
    )
    site.serve("/f", rss("Old", title))
    await agent.advance("1h")
    assert (await agent.told())[0].startswith(f"f: {title}")


async def test_a_state_that_nothing_could_end_is_refused(agent, kettle):
    assert "nothing would ever end the state" in await refusal(agent, kettle | {"clears": True})


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"kind": "probe", "when": "event.data.new == 'DOWN'"}, 'Did you mean "down"?'),
        ({"options": {"select": "$.ok"}, "when": "event.data.new == true"}, "write true in quotes"),
        ({"mentions": ["postgres,mysql"]}, "each word on its own"),
        ({"kind": "schedule", "source": "@daily", "mentions": ["tea"]}, "says the same each time"),
        ({"kind": "schedule", "source": "@daily", "count": "2/1h"}, "never comes due as often"),
        (
            {"kind": "schedule", "source": "daily 9am UTC", "options": {"timezone": "Asia/Tokyo"}},
            "keep one",
        ),
        (
            {
                "kind": "mqtt",
                "source": "mqtt://127.0.0.1:1/a",
                "when": "event.data.value == 'true'",
            },
            "true without quotes",
        ),
    ],
)
async def test_a_word_that_never_comes_is_refused(agent, site, fields, advice):
    source = site.serve("/", '{"ok": false}', content_type="application/json")
    assert advice in await refusal(agent, {"name": "x", "kind": "page", "source": source} | fields)


async def test_a_made_up_text_is_shown_in_place_of_the_present_one(agent, site):
    source = site.serve("/", "<title>Shop</title><b>closed</b>", content_type="text/html")
    page = {"kind": "page", "source": source, "options": {"select": "b"}}
    loop = await agent.post("/loops", name="x", when="event.data.new == 'open'", **page)
    site.serve("/", "<title>Shop</title><b>open</b>", content_type="text/html")
    await agent.advance("20m")
    assert await agent.told() == [loop["sample"]["alert"]]


@pytest.mark.parametrize(("source", "is_over"), [("every 5m", True), ("every 10m", False)])
async def test_a_schedule_that_exceeds_its_budget_says_so(agent, source, is_over):
    loop = await agent.post("/loops", name="x", kind="schedule", source=source)
    assert ("no more than 6/h" in loop["sample"]["note"]) == is_over


async def test_a_made_up_item_shows_the_made_up_field(agent, site):
    flats = json.dumps([{"id": 1, "title": "Loft", "rent": 1350}])
    source = site.serve("/", flats, content_type="application/json")
    page = {"kind": "page", "source": source, "options": {"each": "$"}}
    loop = await agent.post("/loops", name="a", when="event.data.rent < 1000", **page)
    assert "Rent: 999" in loop["sample"]["alert"]

    when = "has(event.data.price) && event.data.price < 1000"
    loop = await agent.post("/loops", name="b", when=when, **page)
    assert "no item has price now, only id, title, rent" in loop["sample"]["note"]


async def test_an_object_is_not_compared_with_a_word(agent, site):
    source = site.serve("/", '[{"door": {"open": true}}]', content_type="application/json")
    page = {"name": "x", "kind": "page", "source": source, "options": {"each": "$"}}
    assert "one of its keys" in await refusal(agent, page | {"when": "event.data.door == 'open'"})


def test_a_receipt_does_not_repeat_what_the_loop_is_about():
    note = "Its Task would get (from an item that matches already, and so will not fire)"
    sample = Sample("Invoices\nFrom a shop", note, [])
    assert sample.gist("Invoices") == "What matches already will not fire."
    assert sample.gist("Bills") == f'{note}: "Invoices".'


async def test_a_receipt_speaks_of_no_example_that_it_does_not_show(agent, model, site):
    feed = {"name": "f", "kind": "feed", "source": site.serve("/f", rss("Coffee")), "about": "Tea"}
    when = "(event.author + event.title).lowerAscii().contains('tea')"
    model.script(call("create_loop", when=when, **feed), say("Done."))
    [receipt] = (await agent.post("/chat", text=f"Tea at {feed['source']}"))["receipts"]
    assert receipt.endswith(". No item that passes its filter is known yet.")
    assert "example" not in receipt
