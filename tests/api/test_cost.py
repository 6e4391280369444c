import pytest

from tests.support.model import call, say
from tests.watch.test_judge import ASK, judge


async def tokens(agent, query):
    items = (await agent.get(f"/cost?{query}"))["items"]
    return {i["name"]: (i["watching"]["tokens"], i["working"]["tokens"]) for i in items}


async def test_each_grouping_holds_every_call_once(agent, model, hook):
    model.usage = (1000, 200)
    await agent.post("/tasks", name="pets", goal="Report cats", start=False)
    send = await hook(task="pets", ask=ASK)
    other = await agent.post("/loops", name="other", kind="webhook", task="pets")
    model.script(judge, call("wait", reason="More"), say("Hello."))
    await agent.post("/tasks/pets/pause")
    await send("a cat")
    for title in ("one", "two"):
        await agent.send(other["url"], json={"title": title})
    await agent.advance("1m")
    await agent.post("/tasks/pets/resume")
    await agent.advance("1d")
    await agent.chat("hi")

    assert await tokens(agent, "by=day") == {"2027-02-01": (1200, 1200), "2027-02-02": (0, 1200)}
    assert await tokens(agent, "days=1") == {"2027-02-02": (0, 1200)}
    assert await tokens(agent, "by=task") == {"pets": (1200, 1200), "(chat)": (0, 1200)}
    assert await tokens(agent, "by=role") == {"judge": (1200, 0), "main": (0, 2400)}
    by_loop = {"in": (1200, 400), "other": (0, 800), "(chat)": (0, 1200)}
    assert await tokens(agent, "by=loop") == by_loop


async def test_days_are_the_owners(agent, model):
    await agent.restart(timezone="Pacific/Honolulu")
    model.script(say("Hello."))
    await agent.chat("hi")
    assert list(await tokens(agent, "days=1")) == ["2027-01-31"]


async def test_unpriced_tokens_are_never_shown_as_free(agent, model):
    assert "No model calls" in (await agent.cli("cost")).out
    model.usage, model.respond = (1000, 200), say("Hello.")
    await agent.chat("hi")
    assert (await agent.get("/cost"))["total"]["usd"] is None

    settings = model.settings(usd_per_million_input=10, usd_per_million_output=10)
    await agent.restart(models={"main": settings})
    await agent.chat("hi")
    assert "$0.0120 and 1,200 unpriced tokens" in (await agent.cli("cost", "--by", "Role")).out


@pytest.mark.parametrize("query", ["by=week", "days=0", "days=367"])
async def test_a_bad_query_is_refused(agent, query):
    assert (await agent.request("GET", f"/cost?{query}")).status == 400
