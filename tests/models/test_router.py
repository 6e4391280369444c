import pytest

from tests.brain.helpers import FINISH, WAIT, act, fire, standing, start, state, states
from tests.support.model import ScriptedModel, cut, fail, say


@pytest.fixture
async def spare(agent, model):
    async with ScriptedModel() as spare:
        main = model.settings(fallbacks=["spare"])
        await agent.restart(models={"main": main, "spare": spare.settings()})
        yield spare


@pytest.mark.parametrize("failure", [fail(500), fail(429), fail(401), fail(400), cut()])
async def test_a_fallback_answers(agent, model, spare, failure):
    model.script(failure)
    spare.script(say("From the spare."))

    assert await agent.chat("hi") == "From the spare."


async def test_a_failing_model_is_left_alone_until_its_time(agent, model, spare):
    await standing(agent)
    model.script(fail(429, retry_after=300), WAIT)
    spare.respond = WAIT

    await fire(agent)
    await agent.advance("4m")
    await fire(agent)
    assert (len(model.requests), len(spare.requests)) == (1, 2)

    await agent.advance("2m")
    await fire(agent)
    assert (len(model.requests), len(spare.requests)) == (2, 2)


async def test_an_outage_has_one_notice_few_calls_and_one_recovery(agent, model):
    model.respond = fail(503)
    await start(agent)
    await agent.advance("1h")
    assert 5 <= len(model.requests) < 30
    [notice] = await agent.told()
    assert "is failing" in notice

    model.respond = FINISH
    await agent.advance("20m")

    assert await state(agent) == "stopped"
    assert sum("works again" in text for text in await agent.told()) == 1


@pytest.mark.parametrize("failure", [fail(401), fail(429, "No credit", "insufficient_quota")])
async def test_a_refused_key_stops_calls_with_one_notice_and_keeps_events(agent, model, failure):
    model.respond = failure
    await standing(agent)
    await standing(agent, "other")
    for loop, title in (("job", "One"), ("other", "Two"), ("job", "Three")):
        await fire(agent, loop, title=title)
    await agent.advance("2d")
    assert len(model.requests) == 1
    await agent.restart()
    await agent.settle()
    [notice] = await agent.told()
    assert "agentd resume" in notice

    model.respond = WAIT
    model.requests.clear()
    await act(agent, "/resume")

    seen = "".join(request.last for request in model.requests)
    assert [seen.count(f'"title": "{title}"') > 0 for title in ("One", "Two", "Three")] == [
        True
    ] * 3
    assert await states(agent, "/tasks") == ["monitoring", "monitoring"]


async def test_a_rejected_request_is_not_repeated_and_blocks_no_other(agent, model):
    model.script(fail(400, "Not like that"), FINISH)

    await start(agent)
    await start(agent, "other")
    await agent.advance("1d")

    assert await states(agent, "/tasks") == ["needs_review", "stopped"]


async def test_a_capped_fallback_of_a_broken_model_goes_on_the_next_day(agent, model, spare):
    free = {"usd_per_million_input": 0, "usd_per_million_output": 0}
    models = {"main": model.settings(fallbacks=["spare"], **free), "spare": spare.settings()}
    await agent.restart(models=models, budget={"daily_tokens": 100})
    model.respond, spare.respond = fail(401), WAIT
    await standing(agent)
    await fire(agent)
    await fire(agent)
    assert len(spare.requests) == 1

    await agent.advance("1d")

    assert len(spare.requests) == 2


async def test_an_outage_that_turns_into_a_refusal_is_told_again(agent, model):
    model.respond = fail(503)
    await start(agent)
    await agent.advance("2m")
    model.respond = fail(401)
    await agent.advance("1h")
    await act(agent, "/resume")

    trying, stopped = await agent.told()
    assert "keeps trying" in trying and "agentd resume" in stopped


async def test_a_refusal_is_told_once_though_an_outage_interrupts_it(agent, model):
    model.script(fail(401), *[fail(503)] * 6)
    model.respond = fail(401)
    await start(agent)
    await act(agent, "/resume")
    await agent.advance("1h")

    [stopped] = await agent.told()
    assert len(model.requests) == 8 and "agentd resume" in stopped


async def test_a_model_that_has_left_the_settings_is_no_problem(agent, model, spare):
    async def problems():
        await agent.settle()
        return (await agent.get("/status"))["health"]["problems"]

    model.respond = spare.respond = fail(401)
    await start(agent)
    assert len(await problems()) == 2
    await agent.restart(models={"main": model.settings()})
    assert len(await problems()) == 1

    await agent.restart(models={})
    [missing] = await problems()
    assert "Tasks cannot run" in missing
    await act(agent, "/tasks/job/stop")
    assert not await problems()
