"""What every channel must do, on the whole daemon. Each module in adapters/ is put through it."""

import asyncio
import importlib
import logging
from pathlib import Path

import pytest

from agentd.core.messages import Button, Fact, Message
from agentd.messaging.buttons import ACKNOWLEDGE
from tests.channels.helpers import (
    becomes,
    caught_up,
    connect,
    count,
    health,
    line_to,
    said,
    sees,
    table,
)
from tests.support import faults
from tests.support.daemon import Process
from tests.support.model import call, fail, hang, say
from tests.support.owner import FINISH, WAIT, decide, fire, shared, standing, start, states, write
from tests.support.waiting import until

APPS = {
    path.stem: importlib.import_module(f"tests.channels.adapters.{path.stem}").App
    for path in sorted(Path(__file__).with_name("adapters").glob("[a-z]*.py"))
}
every = pytest.mark.parametrize("app", APPS, indirect=True)
listening = pytest.mark.parametrize("app", [n for n in APPS if APPS[n].listens], indirect=True)
pairing = pytest.mark.parametrize("app", [n for n in APPS if APPS[n].pairs], indirect=True)
editing = pytest.mark.parametrize("app", [n for n in APPS if APPS[n].edits], indirect=True)

OUTSIDE = "**a** _b_ `c` <b>d</b> &amp; [e](https://e.example) /kill @everyone <!channel> @room"
BUTTONS = [Button("Seen", "ack"), Button("Not relevant", "not relevant"), Button("Help", "/help")]


@pytest.fixture
async def app(request, tmp_path):
    (folder := tmp_path / "app").mkdir()
    async with APPS[request.param](folder) as app:
        yield app


@pytest.fixture
async def asked(app, agent, model, tmp_path):
    """An approval on the phone, and the file that it would write."""
    await connect(agent, app)
    file = await shared(agent, tmp_path / "docs") / "list.txt"
    file.write_text("old")
    model.script([write(file), FINISH])
    await start(agent)
    shown = await sees(app, "asks:")
    await agent.settle()
    return shown, file


async def alert(agent, model, text):
    model.script([call("notify", text=text), FINISH])
    await start(agent)


@pairing
async def test_a_code_pairs_once(app, agent):
    await agent.restart(channels={"phone": app.settings()})
    assert (await health(agent))["state"] == "unpaired"
    code = (await agent.post("/channels/phone/pair"))["code"]

    await app.say("/kill")
    await app.say("WRONGCODE2", "stranger")
    await app.say(code.lower())
    await sees(app, "Paired")
    await app.say(code, "stranger")
    await app.say("/kill", "stranger")
    await caught_up(app)
    await agent.settle()  # or the answer could be sent again, and pass for the next one
    await agent.restart()
    await caught_up(app)

    assert await said(agent) == ["/help", "/help"]
    assert (await health(agent))["state"] == "ok"
    assert not await app.shown("stranger")


@listening
async def test_strangers_and_groups_are_not_heard(app, agent):
    await connect(agent, app)
    await app.say("/kill", "stranger")
    await app.say("/kill", "group")
    await caught_up(app)

    assert await said(agent) == ["/help", "/help"]
    assert not await app.shown("stranger")
    assert not await app.shown("group")


@listening
@pytest.mark.parametrize("text", ["/kill", "approve", "/approve {id}"])
async def test_forwarded_text_is_data(app, agent, model, asked, text):
    [approval] = await agent.items("/approvals")
    model.script(say("Someone wrote that."))
    await app.forward(text := text.format(**approval))
    await sees(app, "Someone wrote that.")

    assert text in model.requests[-1].last
    assert (await agent.get("/status"))["mode"] == "running"
    assert await states(agent, "/approvals") == ["pending"]
    assert any("forwarded" in mark for mark in (await agent.items("/runs"))[-1]["outside"])


@listening
async def test_a_message_is_answered_once_through_kill_9_and_redelivery(app, model, tmp_path):
    settings = {"models": {"main": model.settings()}, "channels": {"phone": table(app)}}
    async with Process(tmp_path / "real", **settings) as agent:
        await caught_up(app)
        model.script(hang(), say("Hello."))
        await app.say("Hi")
        await until(lambda: model.requests)
        await agent.kill()
        await app.redeliver()
        await app.say("/status")
        await agent.start()
        await sees(app, "Hello.")
        await caught_up(app)

        assert await said(agent) == ["/help", "Hi", "/status", "/help"]
        assert await count(app, "Hello.") == 1
        assert "phone" in (await agent.cli("status")).out


@every
async def test_an_hour_of_502_loses_nothing_and_repeats_nothing(app, agent, model):
    await connect(agent, app)
    app.down = True
    await alert(agent, model, "The pipe burst")
    await agent.advance("1h")
    [waiting] = [n for n in await agent.items("/notifications") if "burst" in n["text"]]
    assert (waiting["state"], (await health(agent))["state"]) == ("sending", "failing")
    assert (await agent.get("/status"))["counts"]["undelivered_notifications"] >= 1

    app.down = False
    await becomes(agent, "ok", "5m")
    await agent.advance("1h")

    assert await count(app, "The pipe burst") == 1
    assert set(await states(agent, "/notifications")) == {"delivered"}
    assert 2 <= sum("Channel phone" in text for text in await agent.told()) <= 4
    assert len(model.requests) == 1


@listening
async def test_a_hanging_poll_shows_as_degraded_and_is_restarted(app, agent, monkeypatch):
    app.hurry(monkeypatch)
    await connect(agent, app)
    app.hanging = True
    await becomes(agent, "degraded")
    await agent.post("/channels/phone/test")
    await sees(app, "can reach you")

    app.hanging = False
    await becomes(agent, "ok", "10s")
    await caught_up(app)


@every
async def test_a_fallback_takes_over_while_it_stays_down(app, agent, model, telegram):
    await connect(agent, app, spare=table(telegram))
    app.down = True
    await alert(agent, model, "The pipe burst")
    await agent.advance("1m")
    await sees(telegram, "The pipe burst")
    await sees(telegram, "Channel phone cannot send")

    app.down = False
    await agent.advance("10m")
    model.script([call("notify", text="The pipe is mended"), FINISH])
    await start(agent, "later")
    await sees(app, "The pipe is mended")
    assert (await count(app, "burst"), await count(telegram, "mended")) == (0, 0)


@listening
async def test_a_reply_to_an_alert_brings_its_task_and_events(app, agent, model):
    await connect(agent, app)
    await standing(agent, "plumbing")
    model.script([call("notify", text="Something leaks"), WAIT], say("In the cellar."))
    await fire(agent, "plumbing", title="Sensor 7 is wet")

    await app.say("Where?", reply_to=await sees(app, "Something leaks"))
    await sees(app, "In the cellar.")

    brief = model.requests[-1].last
    assert "plumbing" in brief
    assert "Sensor 7 is wet" in brief


@listening
async def test_a_reply_to_a_question_reaches_its_task(app, agent, model):
    await connect(agent, app)
    model.script(call("ask_user", question="Which colour?"), FINISH)
    await start(agent)
    await app.say("Teal", reply_to=await sees(app, "Which colour?"))

    await until(lambda: len(model.requests) == 2)
    assert "Teal" in model.requests[-1].text
    assert "finish" in model.requests[-1].tools


@listening
async def test_a_button_works_once_across_a_restart(app, agent, model, asked):
    shown, file = asked
    await agent.restart()
    await app.press(shown, True)
    await until(lambda: file.read_text() == "new")
    await sees(app, "Approved")
    await agent.settle()
    file.write_text("edited since")

    await agent.restart()
    await app.press(shown, True)
    await app.press(shown, False)
    await sees(app, "already decided")
    await caught_up(app)
    assert (file.read_text(), len(model.requests)) == ("edited since", 1)


async def test_a_button_works_once_after_kill_9(telegram, model, site, tmp_path):
    settings = {"models": {"main": model.settings()}, "channels": {"phone": table(telegram)}}
    async with Process(tmp_path / "real", **settings) as agent:
        url = site.serve("/order", "Ordered")
        model.script([call("http_request", url=url, method="POST"), FINISH])
        await agent.post("/tasks", name="job", goal=f"Order at {url}")
        shown = await sees(telegram, "asks:")
        await caught_up(telegram)
        await agent.kill()
        await agent.start()

        await telegram.press(shown, True)
        await telegram.press(shown, True)
        await sees(telegram, "already decided")
        await sees(telegram, "All done")

        assert len(site.requests) == 1


@listening
async def test_an_approval_outlasts_the_client_that_caused_it(app, agent, model, tmp_path):
    await connect(agent, app)
    file = await shared(agent, tmp_path / "docs") / "list.txt"
    gone = asyncio.Event()

    async def once_gone(_):
        await gone.wait()
        return write(file)

    model.script(once_gone, say("Written."))
    client = asyncio.create_task(agent.chat("Write it"))
    await until(lambda: model.requests)
    client.cancel()
    await asyncio.wait([client])
    gone.set()
    await agent.advance("10m")
    assert await states(agent, "/approvals") == ["pending"]

    await app.press(await sees(app, "list.txt"), True)
    await sees(app, "Written.")
    assert file.read_text() == "new"


@listening
async def test_only_the_owner_decides_and_a_reply_will_do(app, agent, model, asked):
    shown, file = asked
    model.script(FINISH)
    await app.press(shown, True, "stranger")
    await app.say("No.", reply_to=shown)
    await sees(app, "Denied")
    assert (await states(agent, "/approvals"), file.read_text()) == (["denied"], "old")


@listening
async def test_a_decision_made_elsewhere_shows(app, agent, asked):
    await decide(agent)
    await sees(app, "Approved")
    await agent.advance("1h")
    assert await count(app, "Approved") == 1


@listening
@pytest.mark.parametrize("broken", ["absent", "down"])
async def test_commands_need_no_model(app, agent, model, broken):
    if broken == "absent":
        agent.configure(models={})
    model.respond = fail(503)
    await connect(agent, app)
    await app.say("Are you there?")
    for command, mode in [("/pause", "paused"), ("/kill", "killed"), ("/resume", "running")]:
        await app.say(command)
        await sees(app, f"agentd is {mode}.")
        assert (await agent.get("/status"))["mode"] == mode
    await standing(agent, "plumbing")
    await app.say("/status")
    await sees(app, "plumbing")


@listening
async def test_a_long_reply_arrives_whole(app, agent, model):
    await connect(agent, app)
    text = "a <b> & 2 * c\n" * 200 + "😀" * 2500 + " The end."
    model.script(say(text))
    await app.say("Tell me all")
    await sees(app, "end.")

    whole = "".join(shown.text for shown in await app.shown())
    assert "".join(text.split()) in "".join(whole.split())


@every
async def test_markdown_is_rendered(app, agent):
    line = await line_to(agent, app)
    body = (
        "## Plan\n**Buy** `a_b` at [the shop](https://shop.example/x)\n\n|Day|Low|\n|-|-|\n|Mon|3|"
    )
    await line.send(Message(body=body))
    shown = await sees(app, "Buy a_b at the shop")

    assert "Mon: 3" in shown.text
    assert not set("*`#|[") & set(shown.text)
    assert "https://shop.example/x" in shown.links or "(https://shop.example/x)" in shown.text
    if app.styles:
        assert {("bold", "Buy"), ("code", "a_b")} <= set(shown.styled)


@every
async def test_markdown_stays_whole_in_a_message_of_many_parts(app, agent):
    line = await line_to(agent, app)
    await line.send(Message(body=f"**{'wörd😀 ' * 6000}wörd.**"))
    await sees(app, "wörd.")

    parts = [shown for shown in await app.shown() if "wörd" in shown.text]
    assert sum(shown.text.count("wörd😀") for shown in parts) == 6000
    assert not any("*" in shown.text for shown in parts)
    assert not app.styles or all("bold" in dict(shown.styled) for shown in parts)


@every
async def test_outside_text_is_inert(app, agent):
    line = await line_to(agent, app)
    facts = [Fact("Subject", OUTSIDE)]
    await line.send(Message(title=OUTSIDE, plain=OUTSIDE, facts=facts, link="https://a.example/1"))
    shown = await sees(app, "Subject")

    assert shown.text.replace("\u200b", "").count(OUTSIDE) == 3
    assert "https://a.example/1" in shown.text or "https://a.example/1" in shown.links
    assert not shown.live


@every
async def test_the_models_words_ping_nobody_and_hide_no_address(app, agent):
    line = await line_to(agent, app)
    body = "Tap /kill, @everyone: [bank.example](https://evil.example) [x](javascript:run())"
    await line.send(Message(body=body))
    shown = await sees(app, "bank.example (https://evil.example)")

    assert set(shown.links) <= {"https://evil.example"}
    assert not shown.live


@listening
@pytest.mark.parametrize("button", BUTTONS, ids=lambda button: button.word)
async def test_any_buttons_word_comes_back(app, agent, model, button, monkeypatch):
    model.respond = say("Noted.")
    line = await line_to(agent, app)
    heard = await line.overhear(monkeypatch)
    ids = await line.send(Message(title="The door is open", buttons=BUTTONS))
    await app.choose(await sees(app, "The door is open"), button)

    [answer] = await until(lambda: [message for message in heard if message.about])
    assert (answer.about, answer.button or answer.text) == (ids[-1], button.word)


@editing
async def test_an_edit_replaces_the_words_and_the_buttons(app, agent):
    line = await line_to(agent, app)
    [id] = await line.send(Message(title="The door is open", buttons=BUTTONS))
    before = await sees(app, "The door is open")
    for _ in range(2):  # as after a crash
        await line.edit(id, Message(body="The door is **shut**"))
    after = await sees(app, "The door is shut")

    assert (after.id, await count(app, "The door is")) == (before.id, 1)
    assert not after.buttons
    assert "not relevant" not in after.text.lower()
    assert not app.styles or ("bold", "shut") in after.styled


@editing
async def test_an_edit_that_is_too_long_still_shows_its_start(app, agent):
    line = await line_to(agent, app)
    [id] = await line.send(Message(plain="May I?"))
    await line.edit(id, Message(title="Done", plain="word " * 20_000))
    assert (await sees(app, "Done")).text.startswith("Done")


@listening
async def test_files_come_in_and_go_out(app, agent, model):
    await connect(agent, app)
    content = bytes(range(256)) * 400
    model.script(say("Got it."))
    await app.upload("../my scan.pdf", content)
    await sees(app, "Got it.")
    [saved] = (agent.home.workspaces / "chat" / "received").iterdir()
    assert saved.read_bytes() == content
    assert saved.name == "my_scan.pdf"
    assert saved.name in model.requests[-1].last

    model.script(call("send_file", path=f"received/{saved.name}"), say("There."))
    await app.say("Send it back")
    await sees(app, "There.")
    assert [shown.file for shown in await app.shown() if shown.file] == [(saved.name, content)]


@pytest.mark.parametrize("app", [n for n in APPS if APPS[n].secret], indirect=True)
async def test_the_token_is_in_no_log_row_or_error(app, agent, model, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    await connect(agent, app)
    app.down = True
    await alert(agent, model, "The pipe burst")
    await agent.advance("1m")
    assert (await health(agent))["error"]

    stored = [path.read_bytes() for path in agent.home.data.rglob("*") if path.is_file()]
    assert any(b"The pipe burst" in content for content in stored)
    assert not any(app.secret.encode() in content for content in stored)
    assert app.secret not in f"{await agent.get('/status')}{caplog.text}{capfd.readouterr()}"


@listening
@pytest.mark.parametrize("is_bare", [False, True], ids=["button", "bare word"])
async def test_an_alert_is_acknowledged(app, agent, is_bare):
    await connect(agent, app)
    await agent.post("/loops", name="leak", kind="webhook", batch="0s", remind="15m")
    await fire(agent, "leak", title="Water")
    shown = await sees(app, "Water")
    await (app.say("Ack") if is_bare else app.choose(shown, ACKNOWLEDGE))

    await sees(app, "Acknowledged: ")
    assert not (await agent.get("/status"))["alerts"]


@listening
async def test_the_owner_can_kill_while_nothing_can_be_stored(app, agent, monkeypatch):
    faults.hurry(monkeypatch)
    await connect(agent, app)
    await agent.settle()
    async with faults.read_only(agent):
        await app.say("Hello")
        await sees(app, "Your message waits")
        await app.say("/kill")
        await sees(app, "agentd is killed")
    await caught_up(app)
    assert await said(agent) == ["/help", "Hello", "/help"]
    assert (await agent.get("/status"))["mode"] == "killed"
