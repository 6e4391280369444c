from datetime import datetime

import pytest

from agentd.core.kinds import Found, Item
from loops.feed import Feed


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00"])
async def test_a_time_that_could_not_be_read_back_is_left_out(agent, watch, monkeypatch, time):
    async def check(*_):
        return Found([Item(["a"], time=datetime.fromisoformat(time))])

    await watch()
    monkeypatch.setattr(Feed, "check", check)
    await agent.post("/loops/news/poll")
    [event] = await agent.items("/events")
    assert event["time"] == event["created"]
