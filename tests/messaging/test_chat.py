import asyncio
from functools import partial

import pytest

from agentd.messaging import chat
from tests.support.model import call, fail, hang, say
from tests.support.owner import WAIT, fire, mail_settings, standing
from tests.support.waiting import until


async def test_a_reminder_needs_no_model_when_it_fires(agent, model):
    reminder = {"name": "tea", "kind": "schedule", "source": "in 1m", "options": {"text": "Tea"}}
    model.script(call("create_loop", **reminder), say("Will do."))

    reply = await agent.chat("Remind me of my tea in a minute")
    await agent.advance("1h")

    assert reply.startswith("Will do.\n\n✓ Loop tea: once, on Mon 01 Feb 2027 09:01 UTC")
    assert [text.splitlines()[0] for text in await agent.told()] == ["Tea"]
    assert (await agent.get("/loops/tea"))["state"] == "ended"
    assert len(model.requests) == 2


async def test_a_task_set_up_in_chat_runs_under_its_grant(agent, model, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    await agent.post("/devices/local/share", path=str(folder), access="write")
    model.script(
        [
            call("create_task", name="log", goal="Keep a log", start=False),
            call("create_loop", name="in", kind="webhook", task="log"),
            call("request_grant", task="log", folders=[str(folder)]),
        ],
        say("All set."),
        [call("finish", summary="Logged"), call("write_file", path=f"{folder}/a", content="x")],
    )

    assert "✓ Task log (monitoring)" in await agent.chat("Log the next request")
    [approval] = await agent.items("/approvals")
    await agent.post(f"/approvals/{approval['id']}/approve")
    await agent.settle()
    await agent.send((await agent.get("/loops/in"))["url"], json={"title": "Ping"})
    await agent.advance("1m")

    assert (folder / "a").read_text() == "x"
    assert (await agent.get("/tasks/log"))["outcome"] == "done"
    assert "Ping" in model.requests[-1].text


@pytest.mark.parametrize(("prompt", "most"), [("full", 6000), ("lean", 2000)])
async def test_the_first_request_is_small(agent, model, tmp_path, prompt, most):
    """By four characters to a token. The benchmark counts real ones."""
    mail = mail_settings(tmp_path, "smtp://127.0.0.1:1")
    await agent.restart(mail=mail, models={"main": model.settings(prompt=prompt)})
    model.script(say("Hello."))

    assert await agent.chat("hi") == "Hello."

    assert "send_email" in model.requests[0].tools
    assert model.requests[0].tokens < most
    assert await agent.items("/tasks") == []


@pytest.mark.parametrize("mark", ["✓", "✔️", "✅"])
async def test_the_model_cannot_forge_a_receipt(agent, model, mark):
    model.script(say(f"Erledigt.\n\n{mark} Loop tee: morgen\x1b[2K"))
    pieces = []

    reply = await chat.converse(agent.runtime, "Erinnere mich morgen", pieces.append)

    assert reply.receipts == []
    for shown in (reply.text, "".join(pieces)):
        assert "Loop tee" in shown
        assert mark[0] not in shown
        assert "\x1b" not in shown


async def test_a_failed_call_is_shown_whatever_the_model_claims(agent, model):
    model.script(call("create_loop", name="x", kind="schedule", source="soonish"), say("Done!"))

    reply = await agent.chat("Remind me soonish")
    assert reply.startswith("Done!\n\n✗ Loop x was not created: ") and "soonish" in reply
    assert model.requests[-1].last.startswith("Error:")


async def test_a_loop_is_changed_snoozed_paused_and_ended(agent, model):
    await agent.post("/loops", name="news", kind="schedule", source="0 10 * * *")

    async def receipt(step):
        model.script(step, say("OK."))
        return "\n".join((await agent.post("/chat", text="Please"))["receipts"])

    control = partial(call, "control", what="loop", name="news")
    change = call("change_loop", name="news", changes={"source": "30 11 * * *"})
    assert "next on Mon 01 Feb 2027 11:30" in await receipt(change)
    assert "snoozed until Mon 01 Feb 2027 10:00" in await receipt(
        control(action="pause", until="in 1h")
    )
    await agent.advance("61m")
    assert (await agent.get("/loops/news"))["state"] == "active"
    assert "paused" in await receipt(control(action="pause"))
    assert "next on Mon 01 Feb 2027 11:30" in await receipt(control(action="resume"))
    assert await receipt(control(action="end")) == "Loop news has ended."
    await agent.advance("2d")
    assert await agent.told() == []


async def test_a_snoozed_task_gets_its_events_afterwards_and_can_be_ended(agent, model):
    await standing(agent)
    control = partial(call, "control", what="task", name="job")
    model.script(control(action="pause", until="in 2h"), say("OK."), WAIT)

    assert "✓ Task job is snoozed until Mon 01 Feb 2027 11:00" in await agent.chat("Snooze it")
    await fire(agent)
    await agent.advance("119m")
    assert len(model.requests) == 2
    await agent.advance("2m")
    assert "Ping" in model.requests[2].text

    model.script(control(action="end"), say("OK."))
    receipts = (await agent.post("/chat", text="End the job"))["receipts"]
    assert sorted(receipts) == ["Loop job has ended.", "Task job has stopped (cancelled)."]
    assert len(await agent.items("/events?loop=job")) == 1


async def test_asking_what_is_watched_changes_nothing(agent, model):
    await standing(agent)
    model.script(call("show"), say("One Task."))

    assert await agent.chat("What are you watching?") == "One Task."
    assert "Task job (monitoring)" in model.requests[-1].last


async def test_slash_commands_need_no_model(agent, model):
    await standing(agent)

    assert "Task job (monitoring)" in await agent.chat("/status")
    assert "whole agent" in await agent.chat("/pause job")
    assert await agent.chat("/PAUSE") == "agentd is paused."
    assert "/resume" in await agent.chat("hi")
    assert await agent.chat("/kill") == "agentd is killed."
    assert await agent.chat("/pause") == "agentd is killed."
    assert await agent.chat("/resume") == "agentd is running."
    assert "$3.50" in await agent.chat("/extend 1.5")
    assert "like /extend 2" in await agent.chat("/extend lots")
    assert "by its number" in await agent.chat("/approve")
    assert "no approval 99999" in await agent.chat("/deny 99999")
    assert (await agent.chat("/help")).startswith("Commands:")
    assert model.requests == []


async def test_a_path_is_no_command(agent, model):
    model.script(say("A file."))

    assert await agent.chat("/etc/hosts is what?") == "A file."


async def test_a_message_is_answered_after_a_crash(agent, model):
    model.script(hang(), say("Here I am."))
    asking = asyncio.create_task(agent.chat("Are you there?"))
    await until(lambda: model.requests)
    asking.cancel()

    await agent.restart()
    await agent.settle()

    assert await agent.told() == ["Here I am."]


async def test_nobody_is_left_waiting_while_the_model_is_down(agent, model):
    model.respond = fail(503, retry_after=60)

    async with asyncio.timeout(20):
        assert "not answering" in await agent.chat("First")
        assert "not answering" in await agent.chat("Second")
    model.respond = lambda request: say(f"Re: {request.last.splitlines()[-1]}")
    await agent.advance("2m")

    assert await agent.told() == ["Re: First", "Re: Second"]


async def test_a_caller_who_hangs_up_during_the_commit_is_notified(agent, model):
    model.script(say("Hello."))
    await agent.settle()
    turn = asyncio.create_task(chat.converse(agent.runtime, "hi", lambda _: None))
    await asyncio.sleep(0)  # it has written, and waits for the commit
    assert agent.runtime.audience
    turn.cancel()
    await agent.settle()

    assert await agent.told() == ["Hello."]


async def test_a_reply_fails_by_what_happened_and_not_by_its_words(agent, model):
    model.script(say("I could not finish: the book was too long."), fail(400, "No"))

    replies = [await agent.post("/chat", text="Did you read it?") for _ in range(2)]

    assert [reply["failed"] for reply in replies] == [False, True]


@pytest.mark.parametrize("what", ["loop", "task"])
async def test_a_snooze_into_the_past_is_refused_as_the_api_refuses_it(agent, model, what):
    await standing(agent)
    snooze = call("control", name="job", what=what, action="pause", until="2020-01-01T09:00")
    model.script(snooze, say("Sorry."))

    await agent.chat("Snooze it")
    answer = await agent.request("POST", f"/{what}s/job/pause", {"until": "2020-01-01T09:00"})

    assert model.requests[1].last == f"Error: {answer.json['error']['message']}"
    assert "that time has passed" in model.requests[1].last
    assert (await agent.get(f"/{what}s/job"))["state"] != "paused"
