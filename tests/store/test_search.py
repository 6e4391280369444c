import asyncio
import re

import pytest

from agentd.store import queries
from agentd.store.db import Db
from tests.support.model import call, say


@pytest.mark.parametrize("stretch", [0, 2, 3, 100])
async def test_pages_of_a_search_hold_each_hit_once(agent, hook, monkeypatch, stretch):
    monkeypatch.setattr(queries, "STRETCH", stretch)
    send, titles = await hook(), [f"{'dog' if n % 3 == 1 else 'cat'} {n}" for n in range(9)]
    for title in titles:
        await send(title)
    for limit in (1, 2, 4, 6):
        pages, cursor = [], ""
        while cursor is not None:
            page = await agent.get(f"/events?search=cat&limit={limit}{cursor}")
            pages.append([event["title"] for event in page["items"]])
            cursor = page["next"] and f"&cursor={page['next']}"
        cats = [title for title in reversed(titles) if "cat" in title]
        assert pages == [cats[n : n + limit] for n in range(0, len(cats), limit)]


async def test_the_models_search_pauses_and_keeps_its_order(agent, model, hook, monkeypatch):
    monkeypatch.setattr(queries, "STRETCH", 2)
    send = await hook(then="record")
    for n in range(9):
        await send(f"{'dog' if n % 3 == 1 else 'cat'} {n}")
    third = (await agent.items("/events"))[2]["id"]
    query, turns = Db.all, []

    def watched(db, kind, where="1", *values):
        if "GLOB" in where and "title" in where:
            turns.append("query")
            asyncio.get_running_loop().call_soon(turns.append, "others")
        return query(db, kind, where, *values)

    monkeypatch.setattr(Db, "all", watched)
    model.script(
        call("read_events", words="CAT"), call("read_events", words="cat", after=third), say("OK")
    )
    await agent.chat("Any cats?")

    newest, later = (re.findall(r'"title": "cat (\d)"', each.last) for each in model.requests[1:])
    assert (newest, later) == (list("865320"), list("3568"))
    assert len(turns) > 8 and turns == ["query", "others"] * (len(turns) // 2)
