"""Buttons and short replies. The scripted model fails a test that calls it unasked."""

import pytest

from agentd.core.messages import Button, Message
from agentd.messaging.rows import ChannelState, Notification, Post
from agentd.messaging.sending import editing
from tests.support.model import call, say
from tests.support.owner import FINISH, act, fire, shared, start, states, write


async def tell(agent, message, **fields):
    async with agent.runtime.store.write() as tx:
        tx.add(Notification.of(message, **fields))
    await agent.settle()


async def waiting(agent):
    return {alert["loop"]: alert["life"] for alert in (await agent.get("/status"))["alerts"]}


@pytest.fixture
async def leak(phone, sensor):
    """An alert that waits for an answer, and is the last thing said."""
    await (await sensor("leak", remind="15m"))("Water")
    return phone.last


@pytest.fixture
def ask(agent, model, tmp_path):
    """Have a Task ask for an approval."""

    async def ask(name="job"):
        file = await shared(agent, tmp_path / "docs") / f"{name}.txt"
        file.write_text("old")
        model.script(write(file), FINISH)
        await start(agent, name)

    return ask


async def test_each_message_gets_the_buttons_that_fit(agent, model, phone, sensor):
    def words():
        return [word for word in phone.buttons if word != "details"]

    await (await sensor("leak", remind="15m"))("Water")
    assert words() == ["ack", "snooze"]
    door = await sensor(when="event.title == 'open'", clears=True)
    await door("open")
    assert words() == ["snooze", "stop"]
    await door("closed")
    assert words() == []
    model.script(say("Hello"))
    await phone.say("Hi")
    assert phone.buttons == []


async def test_the_ways_to_acknowledge(agent, phone, sensor):
    send = await sensor(remind="15m")
    await act(agent, "/notifications", text="Something else")
    for words in ("ack", "ACK!", "Acknowledged.", "/ack", "👍", "👍🏽", "ok, thanks", "Done", "✔️"):
        for is_reply in (True, False):
            await send("open")
            said = await phone.say(words, about=phone.last * is_reply)
            assert said.startswith("Acknowledged: ") and not await waiting(agent), words
    await send("open")
    await phone.say(about=phone.last, decision=True)
    assert not await waiting(agent)


async def test_a_double_tap_is_harmless_and_works_while_paused(agent, phone, leak):
    await act(agent, "/pause")
    assert (await phone.press("ack", on=leak)).startswith("Acknowledged: ")
    assert (await phone.press("ack", on=leak)).startswith("Acknowledged already")


async def test_sentences_go_to_the_model(agent, model, phone, sensor):
    send = await sensor(remind="15m")
    for words in (
        "stop watching the feed about X",
        "ok thanks, now do the other thing",
        "snooze the news until Monday",
        "details of my flight",
        "not relevant because it is about tea",
        "acknowledge receipt",
        "ok?",
    ):
        for is_reply in (True, False):
            await send("open")
            model.script(say("From the model"))
            assert await phone.say(words, about=phone.last * is_reply) == "From the model", words
    assert await waiting(agent) == {"door": "firing"}


async def test_ok_means_an_alert_only_if_that_was_last_and_waits(agent, model, phone, leak):
    await act(agent, "/notifications", text="Shall I book it?")
    model.script(say("Booked"))
    assert await phone.say("ok") == "Booked"
    assert "Water" in await phone.say("ack")


async def test_what_is_forwarded_answers_nothing(agent, model, phone, leak):
    model.script(say("A forward"))
    assert await phone.say("ok", quoted="See you at five") == "A forward"
    assert await waiting(agent) == {"leak": "firing"}


async def test_a_bare_reply_does_not_guess_between_alerts(agent, phone, sensor, leak):
    await (await sensor("Smoke", remind="15m"))("Kitchen")
    assert '"ack leak"' in await phone.say("ok")
    await (await sensor("post"))("A parcel")
    await (await sensor("news"))("A story")
    assert "reply to the one" in await phone.say("stop")
    await phone.say("ack smoke")
    assert await waiting(agent) == {"leak": "firing"}
    assert set(await states(agent, "/loops")) == {"active"}


async def test_the_ways_to_snooze(agent, phone, leak):
    for words, until in {
        "Snooze": "01T10:00",
        "snooze 2h": "01T11:00",
        "snooze 10": "01T09:10",
        "snooze it for 30 minutes.": "01T09:30",
        "snooze for an hour": "01T10:00",
        "snooze until tomorrow 9": "02T09:00",
        "snooze until tomorrow": "02T08:00",
        "snooze until the morning": "02T08:00",
        "snooze until Friday at 3": "05T15:00",
        "snooze until 11": "01T11:00",
        "snooze until 7": "01T19:00",
        "snooze till 5pm": "01T17:00",
    }.items():
        assert (await phone.say(words)).startswith("Snoozed until"), words
        [alert] = (await agent.get("/status"))["alerts"]
        assert alert["snoozed_until"] == f"2027-02-{until}:00+00:00", words
    assert "is not a time" in await phone.say("snooze until whenever")
    assert (await phone.say("snooze 1h")).startswith("Snoozed until")


async def test_stop_watching_can_be_undone(agent, phone, leak):
    for undo in ({"button": "/resume"}, {"text": "/resume"}, {"text": "/resume leak"}):
        assert "/resume leak" in await phone.say("Stop watching", about=leak)
        assert (await agent.get("/loops/leak"))["state"] == "paused" and not await waiting(agent)
        assert "watching again" in await phone.say(about=phone.last * ("button" in undo), **undo)
        assert (await agent.get("/loops/leak"))["state"] == "active"


async def test_not_relevant_teaches_the_judge(agent, model, phone, sensor):
    send = await sensor()
    await send("Tea prices")
    assert "has no judge" in await phone.say("Not relevant")

    await agent.call("PATCH", "/loops/door", {"ask": "Is it news?"})
    for _ in range(2):
        assert "The judge of door" in await phone.press("not relevant", on="0")
    assert [example["title"] for example in await agent.items("/examples")] == ["Tea prices"]


async def test_not_relevant_asks_which_of_several(agent, phone, sensor):
    send = await sensor(batch="1m")
    for title in ("Tea", "Coffee"):
        await send(title)
    await agent.advance("1m")
    assert "2. Coffee" in await phone.press("not relevant")
    assert "from 1 to 2" in await phone.say("not relevant 3")
    await phone.say("not relevant 2")
    assert [example["title"] for example in await agent.items("/examples")] == ["Coffee"]

    alert = (await agent.items("/notifications"))[0]
    dismissal = await agent.post(f"/notifications/{alert['id']}/not-relevant")
    assert len(dismissal["examples"]) == 2 and not dismissal["judged"]


async def test_details_are_shown_on_request(agent, phone):
    await tell(agent, Message(plain="Short", details="The long story"))
    assert phone.buttons == ["details"]
    assert await phone.say("Details?") == await phone.press("details", on="0") == "The long story"


async def test_a_digest_is_acknowledged_whole(agent, phone, sensor):
    await agent.restart(attention={"digest": ["10:00"]})
    await (await sensor("news"))("A story")
    for name in ("leak", "smoke"):
        await (await sensor(name, remind="15m"))("Alarm")
    await agent.advance("61m")
    assert len(phone.shown) == 1 and phone.buttons == ["ack"]
    await phone.say("ok")
    assert not await waiting(agent)


async def test_a_command_runs_only_from_a_button_that_was_offered(agent, phone):
    await act(agent, "/pause")
    await tell(agent, Message(plain="Paused", buttons=[Button("Resume", "/resume")]))
    for forged in ("/kill", "/extend", "write a poem"):
        assert "no such button" in await phone.press(forged, on="0")
    assert "no record" in await phone.press("/resume", on="99")
    assert await phone.press("/resume", on="0") == "agentd is running."


async def test_a_bare_yes_decides_the_one_approval(agent, phone, ask):
    await ask()
    await phone.say("Yes!")
    await ask("other")
    await phone.say("no")
    assert await states(agent, "/approvals") == ["approved", "denied"]


async def test_a_bare_yes_decides_nothing_that_is_in_doubt(agent, model, phones, ask):
    await ask()
    phone = phones["phone"]
    model.script(say("One"), say("Two"), say("Three"), say("Four"))
    await phones["tablet"].say("yes")  # it was not asked there
    await phone.say(quoted="yes")
    await phone.say("yes")  # the model spoke last
    await agent.chat("yes")  # a terminal does not show what Tasks ask
    await ask("other")
    assert "Several approvals" in await phone.say("yes")
    assert await states(agent, "/approvals") == ["pending", "pending"]


async def test_a_bare_yes_in_the_terminal(agent, model, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "list.txt"
    file.write_text("old")
    model.script(write(file), say("Written"))
    await agent.chat("Rewrite the list")
    assert (await agent.chat("yes")).startswith("Approved")
    await agent.settle()
    assert file.read_text() == "new"


async def test_a_bare_yes_in_the_terminal_lists_several_approvals(agent, model, tmp_path, ask):
    await ask()
    (file := tmp_path / "docs/list.txt").write_text("old")
    model.script(write(file))
    await agent.chat("Rewrite the list")
    answer = await agent.chat("yes")
    assert "job.txt" in answer and "list.txt" in answer and answer.count("/approve") == 2
    assert await states(agent, "/approvals") == ["pending", "pending"]


async def test_ack_in_the_terminal(agent, leak):
    assert "/ack leak" in await agent.chat("/status")
    assert "Water" in await agent.chat("ack")
    assert "no alert waits" in await agent.chat("/ack")


async def test_a_reply_to_a_tasks_question_is_its_answer(agent, model, phone):
    model.script(call("ask_user", question="Go on, or stop?"), FINISH)
    await start(agent)
    assert "Passed to Task job" in await phone.say("stop", about=phone.last)


async def test_a_guest_acknowledges_their_own_and_commands_nothing(
    agent, phone, partner, sensor, ask, leak
):
    await ask()
    await (await sensor(to=["partner"], remind="15m"))("open")
    alert, before = partner.last, len(phone.shown)
    for said in (
        *({"text": text} for text in ("/kill", "/console", "/status", "Hello", "ack leak")),
        *({"text": text, "about": alert} for text in ("details", "stop", "snooze", "no")),
        *({"button": word, "about": alert} for word in ("details", "stop", "/resume")),
        {"files": ["handle"]},
    ):
        assert "only carries alerts" in await partner.say(**said), said
    assert await waiting(agent) == {"leak": "firing", "door": "firing"}

    await partner.say("yes")
    await partner.say("ack")
    assert await waiting(agent) == {"leak": "firing"}
    assert await states(agent, "/approvals") == ["pending"]
    assert len(phone.shown) == before and not await agent.items("/messages")


async def say_while_stopped(agent, phone, words):
    """The service hands it over only once agentd has started, and has posted what was waiting."""
    await agent.restart()
    await agent.settle()
    return await phone.say(words)


async def test_a_bare_yes_from_before_the_start_decides_nothing(agent, phone, ask):
    await phone.say("/status")
    await ask()
    assert "came late" in await say_while_stopped(agent, phone, "yes")
    assert "came late" in await phone.say("yes")
    assert [each["state"] for each in await agent.items("/approvals")] == ["pending"]
    await phone.press("yes")
    assert "is done" in "".join(phone.texts)


async def test_a_bare_ok_from_before_the_start_answers_no_alert(agent, phone, sensor):
    await phone.say("/status")
    await (await sensor("leak", remind="15m"))("Water")
    assert "came late" in await say_while_stopped(agent, phone, "ok")
    assert await waiting(agent) == {"leak": "firing"}
    await agent.advance("1m")
    assert (await phone.say("ok")).startswith("Acknowledged: ")


async def test_a_forgotten_memory_leaves_the_answer_to_details(agent, model, phone):
    model.script(call("remember", text="Greet in quokkaspeak", rule=True))
    model.respond = say("Fine.")
    await phone.say("Make it a rule")
    await agent.advance("25h")
    assert "quokkaspeak" in await phone.say("details")
    await phone.press("yes")
    [rule] = await agent.items("/memories")
    await agent.call("DELETE", f"/memories/{rule['id']}")
    assert "quokkaspeak" not in repr(agent.runtime.db.every(Notification))


async def test_a_bare_reply_is_not_in_doubt_for_what_is_over_or_talked_past(
    agent, model, phone, sensor
):
    door, news = await sensor(when="event.title == 'open'", clears=True), await sensor("news")
    await door("open")
    await door("closed")
    await news("One")
    await news("Two")
    assert "news is paused" in await phone.say("stop watching")
    assert "watching again" in await phone.say("/resume news")
    assert await phone.say("/resume news") == "Loop news was not paused."

    await door("open")
    model.script(say("Hello"))
    await phone.say("Hi")
    await news("Three")
    assert (await phone.say("snooze 2h")).startswith("Snoozed until")


async def test_a_number_answers_which(agent, phone, sensor):
    send = await sensor(batch="1m")
    for title in ("Tea", "Coffee"):
        await send(title)
    await agent.advance("1m")
    await phone.press("not relevant")
    assert "from 1 to 2" in await phone.say("0")
    await phone.say("2")
    assert [example["title"] for example in await agent.items("/examples")] == ["Coffee"]


async def test_an_event_is_named_as_its_alert_words_it(agent, phone):
    await agent.post("/loops", name="orders", kind="webhook", batch="0s")
    await fire(agent, "orders", total=250)
    assert 'more like "Total: 250"' in await phone.say("not relevant")


@pytest.mark.parametrize(
    ("words", "status"),
    [("ack", "acknowledged"), ("stop", "stopped watching"), ("not relevant", "not relevant")],
)
async def test_an_alert_shows_how_it_was_answered(agent, phone, leak, words, status):
    await phone.say(words)
    db = agent.runtime.db
    [channel] = (each for each in db.every(ChannelState) if each.name == "phone")
    shown = editing._message(db, agent.runtime.settings, channel, db.every(Post)[0])
    assert shown.facts[-1] == ("Status", status)


async def test_an_alert_is_named_with_its_lines_apart(agent, phone):
    await agent.post("/loops", name="cold", kind="webhook", about="Warm", remind="1m", batch="0s")
    await fire(agent, "cold", temp=4)
    assert '("Warm · Temp: 4") is not acknowledged' in await phone.say("/status")
    assert await phone.say("ack") == "Acknowledged: Warm · Temp: 4"


async def test_the_model_can_acknowledge(agent, model, phone, leak):
    model.script(call("control", name="leak", action="acknowledge"), say("Good."))
    assert "✓ The alert of Loop leak is acknowledged." in await phone.say("mopped it up")
    assert "action=acknowledge: leak" in model.requests[0].last
    assert not await waiting(agent) and set(await states(agent, "/loops")) == {"active"}
