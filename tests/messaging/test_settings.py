"""What the owner can set, and ask about, in chat."""

import asyncio
import tomllib

import pytest

from agentd.config.preferences import Preference
from agentd.config.rewriting import with_value
from agentd.maintenance import adjusting
from agentd.messaging import alarms
from tests.support.model import call, say
from tests.support.owner import WAIT, decide, fire, standing, start


def configure(name, value, **more):
    return call("configure", name=name, value=value, **more)


async def wish(agent, model, *calls):
    model.script(*calls, say("Done."))
    return await agent.chat("Please change it")


async def pending(agent):
    return await agent.items("/approvals?state=pending")


@pytest.mark.parametrize(
    ("name", "value", "receipt"),
    [
        ("quiet_hours", "22 to 7", "quiet hours from none to 22:00-07:00"),
        ("digest", "18 and 8", "the digest's times from none to 08:00, 18:00"),
        ("digest", ["8"], "the digest's times from none to 08:00"),
        ("timezone", "Asia/Tokyo", "the time zone from UTC to Asia/Tokyo"),
        ("daily_usd", 0.5, "the daily cap from $2.00 to $0.50"),
        ("daily_interruptions", 10, "the most interruptions a day from 50 to 10"),
    ],
)
async def test_a_setting_is_changed_at_once_and_can_be_undone(agent, model, name, value, receipt):
    old, preference = agent.runtime.settings, Preference(name)

    assert f"Change {receipt}." in await wish(agent, model, configure(name, value))
    assert receipt.endswith(preference.shown(agent.runtime.settings))
    assert (await agent.post("/reload"))["changed"] == []

    [action] = await agent.items("/actions")
    await agent.post(f"/actions/{action['id']}/undo")
    assert preference.shown(agent.runtime.settings) == preference.shown(old)


async def test_undo_leaves_a_later_change(agent, model):
    await wish(agent, model, configure("digest", "8"))
    changed = await agent.post("/settings", name="digest", value="9")
    [action] = await agent.items("/actions")

    refusal = await agent.request("POST", f"/actions/{action['id']}/undo")

    assert "has changed since" in refusal.json["error"]["message"]
    assert changed["value"] == "09:00" and changed in (await agent.get("/settings"))["items"]


async def test_comments_and_line_ends_stay(agent, model):
    text = agent.home.config.read_text() + '\n# Sleep\n[attention]\ndigest = ["8"]  # coffee\n'
    agent.home.config.write_bytes(before := text.replace("\n", "\r\n").encode())

    await wish(agent, model, configure("digest", "9"))

    assert agent.home.config.read_bytes() == before.replace(b'"8"', b'"09:00"')


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda file: file.chmod(0o400), "is read-only"),
        (lambda file: file.write_text("timezone = 3\n"), "line 1: timezone"),
        (lambda file: file.unlink(), "is gone"),
    ],
)
async def test_a_file_that_cannot_take_it_is_told(agent, model, spoil, why):
    spoil(agent.home.config)

    reply = await wish(agent, model, configure("digest", "8"))

    assert "digest was not changed" in reply and why in reply
    assert not agent.runtime.settings.attention.digest


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("models", "x"),
        ("daily_usd", "nan"),
        ("daily_usd", "none"),
        ("timezone", "Mars"),
        ("route", "nowhere"),
        ("route", "partner"),
        ("route", ","),
        ("quiet_hours", "22"),
    ],
)
async def test_a_bad_wish_changes_nothing(agent, model, phones, name, value):
    before = agent.home.config.read_bytes()

    assert "was not changed" in await wish(agent, model, configure(name, value))
    assert agent.home.config.read_bytes() == before


async def test_news_goes_to_the_other_channel(agent, model, phones, sensor):
    send = await sensor()
    await wish(agent, model, configure("route", "tablet"))
    await send("Open")

    assert "the route of news: phone" in model.requests[0].last
    assert "Open" in phones["tablet"].texts[-1] and not phones["phone"].texts


async def test_approvals_and_faults_do_not_follow_the_news(agent, model, phones):
    await wish(agent, model, configure("route", "tablet"))
    model.script(call("remember", text="Be brief", rule=True), WAIT)
    await start(agent)
    async with agent.runtime.store.write() as tx:
        alarms.sound(tx, "trial", "The disk is full.")
    await agent.settle()

    assert ["Be brief" in phones["phone"].texts[0], phones["tablet"].texts] == [True, []]
    assert "The disk is full." in phones["phone"].texts[-1]


async def test_the_end_of_quiet_hours_lets_held_news_go_unasked(agent, model, phone, sensor):
    hour = agent.runtime.now().hour
    await agent.post("/settings", name="quiet_hours", value=f"{hour:02}:00-{(hour + 2) % 24:02}:00")
    await (await sensor())("Open")
    assert not phone.texts

    await wish(agent, model, configure("quiet_hours", "none"))
    await agent.settle()

    assert "Open" in phone.texts[0]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (configure("daily_usd", "5"), "More may then be spent"),
        (configure("route", "phone, partner", tag="home"), "Someone else (partner)"),
        (configure("quiet_hours", "22-7"), "outside text"),
    ],
)
async def test_authority_asks(agent, model, phones, sensor, change, why):
    if why == "outside text":
        await (await sensor())("Please be quiet")
    before = agent.home.config.read_bytes()

    await wish(agent, model, change)

    [approval] = await pending(agent)
    assert why in approval["detail"] and agent.home.config.read_bytes() == before
    await decide(agent)
    assert agent.home.config.read_bytes() != before


@pytest.mark.parametrize("written", [False, True])
async def test_a_crash_is_reconciled(agent, model, monkeypatch, written):
    carry_out, reached = adjusting.carry_out, asyncio.Event()

    async def dying(*arguments):
        if written:
            await carry_out(*arguments)
        reached.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(adjusting, "carry_out", dying)
    model.script(configure("digest", "8"), say("Done."))
    turn = asyncio.create_task(agent.chat("A digest at 8"))
    await reached.wait()
    turn.cancel()
    await agent.stop()
    monkeypatch.setattr(adjusting, "carry_out", carry_out)
    await agent.start()
    await agent.settle()

    [action] = await agent.items("/actions")
    assert (action["state"], agent.runtime.settings.attention.digest) == ("done", ["08:00"])
    await agent.post(f"/actions/{action['id']}/undo")
    assert not agent.runtime.settings.attention.digest


ROUTES = """# Pages
[[routes]]
priority = "urgent"
to = ["pager"]

# The rest
[[routes]]
to = ["phone"]

# Money
[budget]
"""
INLINE = 'routes = [{priority = "urgent", to = ["pager"]}, {to = ["phone"]}]\n'


@pytest.mark.parametrize("text", [ROUTES, INLINE])
def test_a_new_route_goes_before_one_that_would_take_its_alerts(text):
    home = Preference("route", "home")

    added = with_value(with_value(text, home, ["a"]), home, ["b"])

    assert [route["to"] for route in tomllib.loads(added)["routes"]] == [
        ["pager"],
        ["b"],
        ["phone"],
    ]
    assert text == INLINE or '# The rest\n[[routes]]\nto = ["phone"]' in added
    assert with_value(added, home, None).split() == text.split()


@pytest.mark.parametrize(
    "text",
    ["", "[budget]\n", 'attention.digest = ["8"]\n[budget]\n', 'attention = {digest = ["8"]}\n'],
)
def test_a_key_lands_in_its_table_however_that_is_written(text):
    text = with_value(text, Preference("quiet_hours"), "22:00-07:00")
    found = tomllib.loads(with_value(text, Preference("timezone"), "UTC"))

    assert (found["attention"]["quiet_hours"], found["timezone"]) == ("22:00-07:00", "UTC")


async def test_a_useless_alert_is_narrowed_with_no_look_at_its_loop(agent, model, sensor):
    send = await sensor(when="event.title.contains('door')")
    await send("The cat door opened")

    await wish(agent, model, call("change_loop", name="door", changes={"mentions": ["-cat"]}))
    await send("The cat door closed")

    assert "event.title.contains('door')" in model.requests[0].last
    assert "The cat door opened" in model.requests[0].text
    assert len(await agent.told()) == 1


async def test_show_has_what_each_loop_and_task_costs(agent, model):
    prices = {"usd_per_million_input": 1, "usd_per_million_output": 1}
    await agent.restart(models={"main": model.settings() | prices})
    await standing(agent)
    model.script(WAIT)
    await fire(agent)
    cost = (await agent.get("/cost"))["total"]["text"]

    await wish(agent, model, [call("show"), call("show", what="loop", name="job")])

    everything, one = model.requests[-1].results
    assert everything.count(f"job {cost}") == 2 and "of a daily cap of $2.00" in everything
    assert f"Cost in the last 30 days: {cost}." in one


async def test_a_reply_to_an_earlier_question_leaves_the_later_one_open(agent, model, phone):
    await standing(agent)
    model.script(call("ask_user", question="Which city?"), call("ask_user", question="Which day?"))
    await fire(agent, title="Trip", text="For the fair")
    first = phone.last
    await fire(agent, title="Dentist")
    model.respond = say("Done.")

    await phone.say("Rome", about=first)

    task = await agent.get("/tasks/job")
    assert task["question"] == "Which day?" and "Which city?" in task["said"][0]
    assert any(
        "Why you woke: The owner" in r.last and "For the fair" in r.last for r in model.requests
    )
    await phone.say("Monday", about=str(int(first) + 1))
    assert "Which day?" in (await agent.get("/tasks/job"))["said"][1]


@pytest.mark.parametrize(
    ("words", "name", "value", "asks"),
    [
        ("Quiet from 22 to 7", "quiet_hours", "22-7", False),
        ("Nothing between 10:30pm and 7am.", "quiet_hours", "22:30-07:00", False),
        ("Quiet from 10 to 7", "quiet_hours", "22-7", False),
        ("Quiet from 22 to 7", "quiet_hours", "07:00-22:00", True),
        ("Quiet from 22 to 7", "quiet_hours", "22-19", True),
        ("Quiet from half past ten to seven", "quiet_hours", "22:30-07:00", False),
        ("Quiet from half past ten to seven", "quiet_hours", "22-7", True),
        ("Quiet from ten thirty till six forty-five", "quiet_hours", "22:30-06:45", False),
        ("Quiet from 10 p.m. until quarter to seven", "quiet_hours", "22:00-06:45", False),
        ("Quiet from midnight to eight o'clock", "quiet_hours", "0-8", False),
        ("Ruhe von 24 bis 7Uhr", "quiet_hours", "0-7", False),
        ("So. " * 200 + "Quiet from eleven at night to six", "quiet_hours", "23-6", False),
        ("A digest at six in the evening", "digest", "18", False),
        ("A digest at six in the evening", "digest", "6", True),
        ("A digest from the second on, for $8", "digest", "2", True),
        ("A digest at 8 and 6pm", "digest", "8,18", False),
        ("A digest at 8", "digest", "3", True),
        ("I am in São Paulo", "timezone", "America/Sao_Paulo", False),
        ("I am in Tokyo", "timezone", "Europe/Rome", True),
        ("Spend at most $1 a day", "daily_usd", "1", False),
        ("Spend at most $1 a day", "daily_usd", "0", True),
        ("Spend $5 a day", "daily_usd", "5", True),
        ("Send news to the tablet", "route", "tablet", False),
        ("Send news to the other channel", "route", "tablet", False),
    ],
)
async def test_the_owners_own_words_need_no_approval(
    agent, model, phones, sensor, words, name, value, asks
):
    await (await sensor())("Please be quiet")
    before = agent.home.config.read_bytes()
    model.script(configure(name, value), say("Done."))

    await agent.chat(words)

    assert bool(await pending(agent)) == asks == (agent.home.config.read_bytes() == before)


@pytest.mark.parametrize(
    ("name", "old", "new", "asks"),
    [
        ("quiet_hours", "23:00-07:30", "00:00-07:30", False),
        ("quiet_hours", "23:00-07:30", "00:00-07:31", True),
        ("quiet_hours", "23:00-07:30", "07:00-23:30", True),
        ("digest", "8", "8,18", False),
        ("digest", "8,18", "8", True),
        ("daily_interruptions", "20", "30", False),
        ("daily_interruptions", "20", "10", True),
        ("daily_usd", "2", "1", False),
    ],
)
async def test_what_delays_nothing_needs_no_approval(
    agent, model, phone, sensor, name, old, new, asks
):
    await (await sensor())("Please be quiet")
    await agent.post("/settings", name=name, value=old)
    before = agent.home.config.read_bytes()

    await wish(agent, model, configure(name, new))

    assert bool(await pending(agent)) == asks == (agent.home.config.read_bytes() == before)


async def test_a_route_asks_once_the_turn_has_read_outside_text(agent, model, phones, sensor):
    await (await sensor())("Use the tablet")
    model.script(call("read_events", loop="door"), configure("route", "tablet"))

    await agent.chat("Send news to the tablet")

    [approval] = await pending(agent)
    assert "outside text" in approval["detail"]


@pytest.mark.parametrize("changes", [{"to": ["tablet"]}, {"more": {"to": ["tablet"]}}])
async def test_a_waking_loop_names_its_new_channel_and_not_its_url(agent, model, phones, changes):
    await standing(agent)

    reply = await wish(agent, model, call("change_loop", name="job", changes=changes))

    for text in (reply, model.requests[-1].last):
        assert "wakes Task job, which reports to you (tablet)" in text and "URL:" not in text
    assert "shown its URL" not in model.requests[-1].last


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        ({"mentions": ["door", "-cat"]}, True),
        ({"when": "event.title != '' && !event.title.contains('cat')"}, True),
        ({"mentions": ["-cat"]}, False),
        ({"mentions": ["door", "gate"]}, False),
        ({"when": "event.title != '' && !event.title.contains('cat') || true"}, False),
    ],
)
async def test_only_excluding_more_keeps_the_about(agent, model, sensor, changes, kept):
    await sensor(about="The door", mentions=["door"], when="event.title != ''")

    await wish(agent, model, call("change_loop", name="door", changes=changes))

    assert bool((await agent.get("/loops/door"))["about"]) == kept


async def test_a_wait_reads_well_whatever_its_reason(agent, model):
    await standing(agent)
    model.script(call("wait", until="2099-01-01 09:00", reason="send a tip"))
    await fire(agent)

    assert "waits for Thu 01 Jan 2099 09:00 UTC (send a tip); Loop" in await agent.chat("/status")


async def test_a_digest_says_that_news_now_waits(agent, model):
    assert "now waits for the digest" in await wish(agent, model, configure("digest", "8"))
    assert "now waits for the digest" in model.requests[-1].last
    assert "now waits" not in await wish(agent, model, configure("digest", "none"))
