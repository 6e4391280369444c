"""What the model is shown of its own past."""

from tests.support.model import call, say
from tests.support.owner import WAIT, act, decide, fire, shared, standing, write


async def ask(agent, model, **arguments):
    model.script(call("history", **arguments), say("That."))
    await agent.chat("What did you do?")
    return model.requests[-1].results[0]


async def test_a_run_knows_when_the_last_one_was_and_what_it_did_and_told(agent, model, tmp_path):
    folder = await shared(agent, tmp_path / "docs")
    await standing(agent)
    briefing = f"Monday: {'news. ' * 200}The plumber comes at ten."
    model.script([write(folder / "log.csv"), call("notify", text=briefing), WAIT], WAIT)
    then = agent.runtime.settings.local(agent.runtime.now())
    await fire(agent)
    await decide(agent)
    await agent.advance("1d")

    await fire(agent)

    first, second = (request.last for request in model.requests)
    assert "Last Run: none" in first
    assert f"Last Run: {then}" in second
    assert "log.csv" in second and briefing in second


async def test_the_record_does_not_grow_with_the_past(agent, model):
    await standing(agent)
    model.respond = lambda _: [call("notify", text=f"No. {len(model.requests)} " * 300), WAIT]

    for _ in range(40):
        await fire(agent)

    assert "No. 39" in model.requests[-1].last and "No. 20" not in model.requests[-1].last
    assert model.requests[-1].tokens < model.requests[19].tokens + 20


async def test_history_lists_deeds_refusals_and_alerts_of_a_period(agent, model, tmp_path, hook):
    folder = await shared(agent, tmp_path / "docs")
    await standing(agent)
    model.script([call("notify", text="Long ago"), WAIT])
    await fire(agent)
    await agent.advance("10d")
    model.script(write(folder / "kept"), write(folder / "unwanted"), WAIT)
    await fire(agent)
    await decide(agent)
    await decide(agent, "deny")
    await (await hook())("The door is open")
    await agent.advance("1h")

    week = await ask(agent, model)
    _, kept, unwanted, door = week.splitlines()
    assert "write_file 1 time, 1 message to the owner" in week
    assert "[Task job]" in kept and "done: " in kept and "/kept" in kept
    assert "denied: " in unwanted and "/unwanted" in unwanted
    assert "The door is open" in door
    assert "Long ago" in await ask(agent, model, since="30d", until="5d")
    assert "The door is open" not in await ask(agent, model, task="job")
    assert "write a span back" in await ask(agent, model, since="the other day")


async def test_history_says_how_to_get_what_it_leaves_out(agent, model):
    await standing(agent)
    model.respond = lambda _: [call("notify", text=f"No. {len(model.requests)}. " * 50), WAIT]
    await agent.restart(models={"main": model.settings(context_tokens=8000)})
    for _ in range(30):
        await fire(agent)
        await agent.advance("1h")

    newest = await ask(agent, model)
    until = newest.partition('until="')[2].partition('"')[0]

    assert "No. 30." in newest and "No. 1." not in newest
    assert "30 messages" in newest and "earlier ones are left out" in newest
    assert "No. 30." not in await ask(agent, model, until=until)


async def test_a_one_off_message_is_no_standing_direction(agent, model):
    await standing(agent)
    model.script(call("tell_task", name="job", once=True))
    model.respond = lambda request: WAIT if "wait" in request.tools else say("Passed on.")
    await agent.chat("Send one now")
    await agent.settle()
    [woken] = [request for request in model.requests if "wait" in request.tools]
    await act(agent, "/tasks/job/tell", text="Keep them short")

    await fire(agent)

    assert "Send one now" in woken.last
    assert "Keep them short" in model.requests[-1].last
    assert "Send one now" not in model.requests[-1].last


async def test_a_task_that_briefs_has_the_texts_and_knows_where_they_are(agent, model, hook):
    await agent.post("/tasks", name="job", goal="Write the news up", start=False)
    daily = {"kind": "schedule", "source": "0 10 * * *", "then": "brief", "task": "job"}
    await agent.post("/loops", name="daily", **daily)
    await (await hook(then="record"))("Recall of bars", text="They hold groundnuts.")
    model.script(call("read_events"), WAIT, [call("notify", text="News"), WAIT])

    await act(agent, "/tasks/job/tell", text="Send one now", once=True)
    await agent.advance("2h")

    one_off, unasked, scheduled = (request.last for request in model.requests)
    assert "items whole): in\n" in one_off
    assert "name a loop" in unasked
    assert "Recall of bars: They hold groundnuts." in scheduled


async def test_a_refusal_is_not_recorded_as_the_owners_denial(agent, model, tmp_path):
    model.script(call("create_loop", name="f", kind="files", source=str(tmp_path)), say("No."))
    await agent.chat("Watch that folder")
    model.script(say("Well."))
    await agent.chat("And now?")
    assert ", refused by agentd: create_loop" in model.requests[-1].last
