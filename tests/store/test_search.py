import pytest

from agentd.store import search


@pytest.mark.parametrize("stretch", [0, 2, 3, 100])
async def test_pages_of_a_search_hold_each_hit_once(agent, hook, monkeypatch, stretch):
    monkeypatch.setattr(search, "STRETCH", stretch)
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
