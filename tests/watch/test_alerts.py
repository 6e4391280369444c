"""Each kind's alert, as the owner reads it."""

import json
import re

import pytest

from agentd.core.kinds import Item
from agentd.messaging.rows import Notification
from agentd.watch import alerts, intake
from agentd.watch.rows import Loop
from loops.webhook import Webhook
from tests.support.model import say
from tests.support.web import rss


def last(agent):
    return agent.runtime.db.every(Notification)[-1].message


async def poll(agent, name):
    await agent.post(f"/loops/{name}/poll")
    await agent.advance("3s")
    return last(agent)


@pytest.fixture
async def command(agent, tmp_path):
    """A Loop over a script, whose lines are then changed."""
    script = tmp_path / "check.sh"

    async def change(old, new, **fields):
        script.write_text(old)
        made = await agent.post(
            "/loops", name="check", kind="command", source=f"sh {script}", **fields
        )
        script.write_text(new)
        return made, await poll(agent, "check")

    return change


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("echo 200", "echo 503", "check: 200 → 503"),
        ("echo 80%", "echo 91%", "check: 80% → 91%"),
        ("echo 1.9", "echo 1.10", "check: 1.9 → 1.10"),
        ("true", "echo found", "check: New: found"),
        ("echo ok", "echo No route >&2; exit 7", "check: Failed with exit status 7\nNo route"),
        ("exit 1", "echo fine", "check: It succeeds again\nfine"),
        (
            "echo a; echo b; echo c",
            "echo a; echo c; echo d",
            "check: The output changed\nGone: b\nNew: d",
        ),
        (
            """echo '{"pool": "tank", "health": "ONLINE"}'""",
            """echo '{"pool": "tank", "health": "DEGRADED"}'""",
            "check: tank, health ONLINE → DEGRADED",
        ),
    ],
)
async def test_a_command_tells_of_its_output_and_keeps_the_command_for_details(
    agent, command, old, new, text
):
    _, alert = await command(old, new)
    assert alert.text == text
    assert "check.sh" in alert.details
    [event] = await agent.items("/events")
    assert event["title"].startswith("sh /")  # as released filters know it


async def test_about_heads_the_alert_and_the_sample_is_that_very_alert(agent, command):
    fields = {"about": "The disk is over 90% full", "when": "event.data.new > 90"}
    made, alert = await command("echo 80%", "echo 91%", **fields)
    assert (alert.title, alert.plain) == ("The disk is over 90% full", "80% → 91%")
    assert made["sample"]["alert"] == alert.text == (await agent.told())[-1]
    assert "event.data.new > 90" in alert.details


@pytest.mark.parametrize(
    ("media", "old", "new", "options", "text"),
    [
        ("text/html", "<b>45</b>", "<b>39</b>", {"select": "b"}, ": 45 → 39"),
        (
            "text/html",
            "<p>Tickets</p><p>Not yet on sale</p><p>Contact</p>",
            "<p>Tickets</p><p>On sale now</p><p>Contact</p>",
            {},
            ": Tickets: Not yet on sale → On sale now",
        ),
        (
            "text/html",
            "<p>News</p><p>Closed in May</p>",
            "<p>News</p><p>Open again in June</p><p>New hours</p>",
            {},
            ": New: Open again in June\nNew: New hours\nGone: Closed in May",
        ),
        (
            "application/json",
            '{"status": "ok", "version": 3}',
            '{"status": "degraded", "version": 3}',
            {},
            ": status: ok → degraded",
        ),
        ("application/json", '{"open": false}', '{"open": true}', {}, ": open: false → true"),
        (
            "application/json",
            '{"parts": [{"id": 1, "name": "API", "state": "up"}], "v": 1}',
            '{"parts": [{"id": 1, "name": "API", "state": "down"}], "v": 1}',
            {},
            ": parts: API, state up → down",
        ),
        (
            "application/json",
            '[{"name": "Ann"}]',
            '[{"name": "Ann"}, {"name": "Bo", "id": 2}]',
            {},
            ": New: name Bo",
        ),
        (
            "text/html",
            "<title>P</title><h1>P</h1><p>Open 9 to 17</p>",
            "<title>P</title><h1>P</h1><p>Open 9 to 16</p>",
            {},
            ": Open 9 to 17 → Open 9 to 16",
        ),
        (
            "application/json",
            '{"eta": "2027-01-05T11:00:00+01:00", "v": 1}',
            '{"eta": null, "v": 1}',
            {},
            ": eta: Tue 05 Jan 2027 10:00 UTC → none",
        ),
        (
            "application/json",
            '{"at": "2027-01-05T10:00:01Z", "v": 1}',
            '{"at": "2027-01-05T10:00:02Z", "v": 1}',
            {},
            ": at: 2027-01-05T10:00:01Z → 2027-01-05T10:00:02Z",
        ),
        ("application/json", '[{"v": 1}]', '[{"v": 2}]', {}, ": v 1 → 2"),
    ],
)
async def test_a_page_tells_what_changed_with_no_diff_and_no_json(
    agent, site, media, old, new, options, text
):
    url = site.serve("/p", old, content_type=media)
    await agent.post("/loops", name="p", kind="page", source=url, options=options)
    site.serve("/p", new, content_type=media)
    alert = await poll(agent, "p")
    assert alert.text == f"p{text}\n{url}"
    assert "\n+ " in alert.details


async def test_a_price_is_told_once(agent, site):
    def serve(price):
        offer = {"@type": "Offer", "price": price, "priceCurrency": "EUR"}
        product = json.dumps({"@type": "Product", "name": "Kettle", "offers": offer})
        page = f'<title>Kettle</title><script type="application/ld+json">{product}</script>'
        return site.serve("/p", page, content_type="text/html")

    fields = {"about": "The kettle is under €40", "when": "event.data.new < 40"}
    made = await agent.post("/loops", name="p", kind="page", source=serve("45.00"), **fields)
    url = serve("39.00")
    text = f"The kettle is under €40\nKettle: 45.00 EUR → 39.00 EUR\n{url}"
    assert (await poll(agent, "p")).text == made["sample"]["alert"] == text


async def test_a_json_item_shows_its_fields_and_not_its_title_and_link_again(agent, site):
    url = site.serve("/p", "[]", content_type="application/json")
    await agent.post("/loops", name="flats", kind="page", source=url, options={"each": "$[*]"})
    flat = {"id": 71, "title": "Two rooms", "url": "https://example.org/71", "rent": 900}
    flat |= {"description": "Bright and quiet.", "has_balcony": True}
    site.serve("/p", json.dumps([flat]), content_type="application/json")
    assert (await poll(agent, "flats")).text == (
        "flats: Two rooms\nBright and quiet.\nRent: 900\nHas balcony: yes\nhttps://example.org/71"
    )


ALERTMANAGER = {
    "status": "firing",
    "startsAt": "2027-01-01T00:00:00Z",
    "labels": {"alertname": "DiskFull", "instance": "nas", "job": "node"},
    "annotations": {"description": "Only 2% is left."},
    "generatorURL": "https://example.org/graph",
}


@pytest.mark.parametrize(
    ("path", "sent", "text"),
    [
        ("", {"data": "Backup done\n12 GB"}, "in: Backup done\n12 GB"),
        ("", {"data": "word " * 50}, "in\n" + "word " * 49 + "word"),
        ("", {"json": {"title": "Done", "size": 3}}, "in: Done"),
        (
            "",
            {"json": {"room": "cellar", "water": True, "id": 4, "api_key": "k"}},
            "in\nRoom: cellar\nWater: yes",
        ),
        ("", {"json": {"event": "door", "state": "open"}}, "in: door\nState: open"),
        ("", {"data": {"caller": "Ann", "line": "2"}}, "in\nCaller: Ann\nLine: 2"),
        ("", {"json": [1, 2]}, "in\nValue: 1, 2"),
        ("", {"json": {"title": "Run", "text": '{"failed": 2}'}}, "in: Run\nFailed: 2"),
        ("", {}, "in: A request came"),
        (
            "/2",
            {"data": "one\ntwo\nthree\nNo space left"},
            "in: Failed with exit status 2\n…\ntwo\nthree\nNo space left",
        ),
        (
            "",
            {"json": {"groupKey": "g", "alerts": [ALERTMANAGER]}},
            "in: Firing: DiskFull on nas\nOnly 2% is left.\nhttps://example.org/graph",
        ),
        (
            "",
            {"json": {"heartbeat": {"status": 0, "msg": "timeout"}, "monitor": {"name": "NAS"}}},
            "in: NAS is down\ntimeout",
        ),
    ],
)
async def test_a_webhook_is_told_in_words(agent, path, sent, text):
    url = (await agent.post("/loops", name="in", kind="webhook"))["url"]
    await agent.send(url + path, **sent)
    await agent.advance("3s")
    assert await agent.told() == [text]


async def test_the_field_that_the_filter_names_is_shown_first(agent):
    when = "event.data.battery_level < 10"
    url = (await agent.post("/loops", name="in", kind="webhook", when=when))["url"]
    await agent.send(url, json=dict.fromkeys("abcdefgh", 1) | {"battery_level": 7})
    await agent.advance("3s")
    assert last(agent).text == "in\nBattery level: 7\nA: 1\nB: 1\nC: 1\nD: 1"
    assert '"h": 1' in last(agent).details


FILE = {"type": "created", "path": "/scans/tax/a.pdf", "size": 48_200}
MAIL = {"attachments": [{"name": "invoice.pdf"}]}


@pytest.mark.parametrize(
    ("kind", "item", "text"),
    [
        (
            "mqtt",
            Item([], "hall/door: open", "open", data={"topic": "hall/door", "value": "open"}),
            "hall/door: open",
        ),
        (
            "mqtt",
            Item([], 'z/a: {"leak": true}', data={"topic": "z/a", "value": {"leak": True}}),
            "z/a\nLeak: yes",
        ),
        (
            "files",
            Item([], "Created: tax/a.pdf", "/scans/tax/a.pdf, 48,200 bytes", data=FILE),
            "Created: tax/a.pdf\n48.2 kB, in /scans",
        ),
        (
            "files",
            Item([], "Deleted: tax/a.pdf", data=FILE | {"type": "deleted"}),
            "Deleted: tax/a.pdf\nFrom /scans",
        ),
        (
            "inbox",
            Item([], "", "Hello,\n\n\nit is due.", author="a@example.org", data=MAIL),
            "(no subject) (a@example.org)\nHello,\nit is due.\nAttached: invoice.pdf",
        ),
        (
            "repo",
            Item([], "Fix", "Fix\n\nIt leaked.", "", "Ann", data={"type": "commit", "branch": "m"}),
            "Commit on m: Fix (Ann)\nIt leaked.",
        ),
        (
            "repo",
            Item([], "Issue #3 opened: Crash", "<!-- Say how -->\nAt start.", data={"type": ""}),
            "Issue #3 opened: Crash\nAt start.",
        ),
        (
            "calendar",
            Item([], "Dentist, Mon 10:00", "When: Mon 10:00\nWhere: High Street"),
            "Dentist, Mon 10:00\nWhere: High Street",
        ),
        ("schedule", Item([], "Pack " * 50, "Due now"), f"Reminder\n{'Pack ' * 49}Pack\nDue now"),
        ("script", Item([], "Low tide", "Low tide", "javascript:alert(1)"), "Low tide"),
    ],
)
async def test_a_stored_item_of_each_kind(agent, kind, item, text):
    loop = agent.runtime.db.named(Loop, "hello")
    loop.kind, now = kind, agent.runtime.now()
    alert = alerts.message(agent.runtime.settings, loop, [intake.event_of(loop, item, now)], 1)
    assert alert.text == f"hello: {text}"
    assert not alert.body


async def test_a_reminder_says_its_words_once(agent):
    await agent.post("/loops", name="tea", kind="schedule", source="in 5m")
    fields = {"about": "Call Ann", "options": {"text": "Call Ann"}}
    await agent.post("/loops", name="ann", kind="schedule", source="in 6m", **fields)
    await agent.advance("7m")
    assert [re.sub("Due .*", "Due", text) for text in await agent.told()] == [
        "tea\nDue",
        "Call Ann\nDue",
    ]


async def test_a_probe_and_its_all_clear(agent, site):
    url, host = site.serve("/", "ok"), site.serve("/", "ok").split("/")[2]
    fields = {"about": "My site is down", "options": {"failures": 1}, "every": "1h"}
    await agent.post("/loops", name="site", kind="probe", source=url, **fields)
    site.serve("/", status=503)
    down = await poll(agent, "site")
    assert (down.title, down.link) == ("My site is down", url)
    assert re.fullmatch(rf"{host}/? is down: .*503.*", down.plain)
    site.serve("/", "ok")
    over = await poll(agent, "site")
    assert over.title.startswith("All clear: ")
    assert over.plain.startswith("Over after 3s. It was: My site is down")
    assert re.fullmatch(rf"{host}/? is up", over.plain.splitlines()[1])


async def test_the_judges_reason_is_told_even_of_what_was_counted(agent, site, watch, model):
    def judge(request):
        count = len(request.last.partition("Events:\n")[2].splitlines()[:-1])
        verdicts = [{"id": n + 1, "reason": "A cat.", "match": True} for n in range(count)]
        return say(json.dumps({"verdicts": verdicts}))

    model.respond = judge
    await watch(ask="Is it about cats?")
    await watch("pair", ask="Is it about cats?", about="Cats", count=2)
    site.serve("/news", rss("Tom", "Old"))
    alert = await poll(agent, "news")
    assert alert.title == "news: Tom"
    assert alert.facts == [("You asked", "Is it about cats?"), ("Why", "A cat.")]
    site.serve("/pair", rss("Tom", "Kit", "Old"))
    alert = await poll(agent, "pair")
    assert alert.title == "2 updates: Cats"
    assert alert.plain.count(" — A cat.") == 2


async def test_a_long_batch_points_to_the_console(agent, hook):
    send = await hook()
    for number in range(12):
        await send(f"Parcel {number}", url="https://example.org/parcels")
    await agent.advance("3s")
    assert last(agent).text.endswith(
        "10. Parcel 9\nand 2 more, on the Loop's page in the console\nhttps://example.org/parcels"
    )


async def test_say_is_the_whole_text_and_the_channel_gets_a_link_that_it_lacks(agent, hook):
    send = await hook(say="*{{ event.title }}*")
    await send("Parcel", url="https://example.org/1")
    await agent.advance("3s")
    assert await agent.told() == ["*Parcel*"]
    assert (last(agent).body, last(agent).link) == ("", "https://example.org/1")
    await send("See https://example.org/2", url="https://example.org/1")
    await agent.advance("3s")
    assert last(agent).link == ""


async def test_silence_and_its_end_name_no_command(agent, tmp_path):
    (file := tmp_path / "count").write_text("1")
    fields = {"source": f"cat {file}", "silence": "1h", "every": "1d"}
    await agent.post("/loops", name="check", kind="command", **fields)
    await agent.advance("61m")
    file.write_text("2")
    await poll(agent, "check")
    assert await agent.told() == ["check: Nothing has come for 1 hour", "check: Heard again: 1 → 2"]


async def test_a_briefing_words_events_as_alerts_do(agent):
    url = (await agent.post("/loops", name="in", kind="webhook", then="record"))["url"]
    await agent.post("/loops", name="brief", kind="schedule", source="in 5m", then="brief")
    await agent.send(url, json={"room": "cellar", "water": True})
    await agent.advance("6m")
    assert last(agent).text.endswith("in:\n- Room: cellar, Water: yes")


async def test_a_kind_that_cannot_word_an_event_costs_no_alert(agent, hook, monkeypatch, caplog):
    monkeypatch.setattr(Webhook, "as_message", lambda item: 1 / 0)
    await (await hook())("Parcel")
    await agent.advance("3s")
    assert await agent.told() == ["in: Parcel"]
    assert "cannot word an event" in caplog.text
    caplog.clear()


async def test_about_stands_for_the_filter_until_the_condition_changes(agent, hook):
    await hook(about=" Big\nparcels ", when="event.data.kg > 20")
    status = await agent.chat("/status")
    assert "Big parcels" in status
    assert "event.data" not in status

    async def change(**fields):
        return (await agent.call("PATCH", "/loops/in", fields))["about"]

    assert await change(urgent=True, when="event.data.kg > 20") == "Big parcels"
    assert await change(when="event.data.kg < 1", about="Small parcels") == "Small parcels"
    assert await change(when="event.data.kg > 5") is None
