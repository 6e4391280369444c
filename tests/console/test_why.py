import html
import re

import pytest

from agentd.core.kinds import Item
from agentd.watch import intake
from agentd.watch.conditions import reasons
from agentd.watch.rows import Loop
from tests.console.helpers import furnish
from tests.support.model import call, say


async def words_of(owner, path):
    main = (await owner.read(path)).partition("<main")[2]
    return html.unescape(re.sub("<[^>]*>", "", main))


async def test_a_search_finds_an_event_and_what_let_it_through_at_the_time(agent, hook, owner):
    when = 'event.data.price < 100 || event.title.contains("free")'
    send = await hook(mentions=["mysql", "postgres"], when=when, batch="0s")
    await send("PostgreSQL book", price=89)
    await send("Postgres course", price=120)
    await agent.request("PATCH", "/loops/in", {"mentions": ["redis"], "when": "false"})
    await agent.settle()
    [book] = await agent.items("/events?search=book")

    passed = 'passed the filter: it mentions "postgres", and its price (89) is below 100.'
    assert passed in await words_of(owner, f"/why/{book['id']}")
    found = await words_of(owner, "/why?words=COURSE")
    assert 'its price (120) is not below 100 and its title does not contain "free"' in found
    assert "book" not in found
    assert "No Loop saw those words" in await words_of(owner, "/why?words=oracle")


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        ('true: (event.title == "a || (b") && !event.url.endsWith("x")',
         'its title is "a || (b" and its link does not end with "x"'),
        ("false: event.data.n > 1 && (event.data.n > 9 || event.data.ok == true)",
         "its n (5) is not above 9 and its ok (false) is not true"),
        ("true: event.data.ok ? false : event.data.n > 1 || false",
         "it meets the condition event.data.ok ? false : event.data.n > 1 || false"),
        ("false: event.data.n * 2 > 11", "it does not meet the condition event.data.n * 2 > 11"),
    ],
)  # fmt: skip
async def test_only_the_conditions_that_decided_are_named(agent, hook, verdict, words):
    await hook()
    item = Item(["key"], "a || (b", data={"n": 5, "ok": False})
    event = intake.event_of(agent.runtime.db.named(Loop, "in"), item, agent.runtime.now())
    assert reasons.in_words(f"the filter is {verdict}", event) == words


async def test_every_step_is_plain_and_a_refusal_is_not_the_owners(agent, model, owner, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    model.script(call("read_file", path=str(tmp_path / "unshared.txt")), say("I may not."))
    await agent.chat(f"Read {tmp_path}/unshared.txt")
    [refused] = [each for each in await agent.items("/actions") if each["state"] == "denied"]
    chain = await words_of(owner, f"/why/{refused['id']}")
    assert "was refused by agentd: " in chain and "denied" not in chain

    path, journal = "/why/journal", ""
    while path:
        journal += await words_of(owner, path)
        older = re.search(r'href="/console([^"]*)">Older', await owner.read(path))
        path = older and older[1]
    assert "Task launch was created" in journal
    assert not re.search(r"`|intended|\b(read_file|ask_user)|agentd (share|device)", journal)
