import pytest

from agentd.core.kinds import Item
from agentd.watch import intake
from agentd.watch.rows import Loop
from tests.support.model import call, say
from tests.watch.test_judge import ASK, judge


@pytest.fixture
async def priced(agent, model):
    """Each call costs $0.012."""
    model.usage = (1000, 200)
    settings = model.settings(usd_per_million_input=10, usd_per_million_output=10)
    await agent.restart(models={"main": settings})


@pytest.fixture
async def cats(agent, model, hook, priced):
    """One event is filtered, one judge call decides on three, and two of them wake one Run."""
    await agent.post("/tasks", name="pets", goal="Report cats", start=False)
    send = await hook(task="pets", ask=ASK, when='event.title != "spam"')
    model.script(judge, [call("notify", text="Two cats"), call("wait", reason="More")])
    for title in ("spam", "dog", "a cat", "b cat"):
        await send(title)
    await agent.advance("1m")
    return {event["title"]: event["id"] for event in await agent.items("/events")}


async def why(agent, id):
    found = await agent.get(f"/why/{id}")
    kinds = list(dict.fromkeys(link["kind"] for link in found["chain"]))
    return found | {"kinds": kinds, "text": "\n".join(link["text"] for link in found["chain"])}


def dollars(bill):
    return pytest.approx((bill["watching"]["usd"], bill["working"]["usd"]))


async def test_an_event_has_its_verdicts_its_effects_and_its_share(agent, cats):
    spam, dog, cat = [await why(agent, cats[title]) for title in ("spam", "dog", "a cat")]

    assert "stopped at the filter" in spam["outcome"] and dollars(spam["cost"]) == (0, 0)
    assert "stopped at the judge" in dog["outcome"] and dollars(dog["cost"]) == (0.004, 0)
    assert cat["kinds"] == ["loop", "event", "run", "action", "notification"]
    assert "The judge said yes: by its title." in cat["text"] and "b cat" not in cat["text"]
    assert "delivered" in cat["outcome"] and dollars(cat["cost"]) == (0.004, 0.006)


async def test_a_notification_leads_back_to_every_event_of_its_run(agent, cats):
    [notification] = await agent.items("/notifications")
    found = await why(agent, notification["id"])

    assert found["kinds"] == ["loop", "event", "run", "action", "notification"]
    assert '"a cat"' in found["text"] and '"b cat"' in found["text"] and "dog" not in found["text"]
    assert dollars(found["cost"]) == (0.008, 0.012)


async def test_every_id_in_the_journal_is_explained_and_no_other(agent, cats):
    for entry in await agent.items("/journal"):
        assert entry["subject"] in [link["id"] for link in (await why(agent, entry["id"]))["chain"]]
    assert (await agent.request("GET", "/why/99999")).status == 404


async def test_an_approval_lies_between_the_owners_message_and_the_reply(agent, model, site):
    model.script(call("http_request", url=site.serve("/door"), method="POST"), say("Left shut."))
    await agent.chat(f"Open {site.url('/door')}")
    [approval] = await agent.items("/approvals")
    await agent.post(f"/approvals/{approval['id']}/deny")
    await agent.settle()

    found = await why(agent, approval["id"])
    assert found["kinds"][:4] == ["message", "run", "action", "approval"]
    assert "The request was denied by you." in found["text"]
    assert found["cost"]["working"]["usd"] is None
    assert "Left shut." in (await why(agent, found["chain"][0]["id"]))["text"]


async def test_an_event_says_what_holds_it_up(agent, hook):
    await agent.restart(attention={"quiet_hours": "08:00-12:00"})
    send = await hook(wakes="1/h")
    for title in ("first", "second"):
        await send(title)
        await agent.advance("1m")
    first, second = [event["id"] for event in await agent.items("/events")]

    assert "held: quiet hours, until" in (await why(agent, first))["outcome"]
    assert "budget of 1/h, until" in (await why(agent, second))["outcome"]
    await agent.post("/loops/in/pause")
    assert "Loop in is paused" in (await why(agent, second))["outcome"]


async def test_its_work_does_not_grow_with_the_events(agent, cats):
    async def instructions():
        steps, connection = [], agent.runtime.db._connection
        ids = [*cats.values(), (await agent.items("/notifications"))[0]["id"]]
        await agent.settle()
        connection.set_progress_handler(lambda: steps.append(1), 1)
        for id in ids:
            await why(agent, id)
        connection.set_progress_handler(None, 1)
        return len(steps)

    async def flood(name):
        async with agent.runtime.store.write() as tx:
            items = [Item(keys=[f"{name}{n}"], title="spam") for n in range(2000)]
            intake.accept(tx, tx.named(Loop, "in"), items)

    await flood("a")
    before = await instructions()
    await flood("b")
    assert await instructions() < before + 2000  # a scan takes several for each row


async def test_why_by_words_says_where_each_hit_stopped(agent, cats):
    assert "stopped at the judge" in (await agent.cli("why", "DOG")).out
    chain = (await agent.cli("why", f"#{cats['a cat']}")).out
    assert "Cost: $0.0040 for watching, $0.0060 for working." in chain

    await agent.post("/loops/in/pause")
    nothing = (await agent.cli("why", "--search", cats["dog"])).out
    assert "baseline" in nothing and "Loop in is paused" in nothing
    assert (await agent.cli("why", " ")).code != 0
