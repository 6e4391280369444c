from agentd.watch import briefings
from tests.support.model import say
from tests.watch.test_judge import ASK, judge


async def daily(agent):
    await agent.post("/loops", name="daily", kind="schedule", source="0 10 * * *", then="brief")


async def briefs(agent):
    return [text for text in await agent.told() if text.startswith("Briefing")]


async def test_an_event_that_is_judged_after_a_briefing_is_in_the_next(agent, model, hook):
    await daily(agent)
    model.respond = say("No verdict")
    await (await hook(then="record", ask=ASK))("a cat")
    await agent.advance("2h")
    model.respond = judge
    await agent.advance("2d")
    assert ["a cat" in text for text in await briefs(agent)] == [False, True, False]


async def test_quiet_loops_take_no_room_and_the_rest_are_counted(agent, monkeypatch):
    monkeypatch.setattr(briefings, "MOST_LOOPS", 2)
    await daily(agent)
    for name in ("quiet", "still", "a", "b", "c"):
        loop = await agent.post("/loops", name=name, kind="webhook", then="record")
        if len(name) == 1:
            await agent.send(loop["url"], json={"title": f"For {name}"})
    await agent.advance("2h")
    [text] = await briefs(agent)
    assert text.endswith("a:\n- For a\n\nb:\n- For b\n\nand 1 more Loop: `agentd events`")
