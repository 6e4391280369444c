"""What the owner can learn of a channel that is down."""

import pytest

from tests.channels.adapters.telegram import App
from tests.channels.helpers import connect


@pytest.fixture
async def app(tmp_path):
    async with App(tmp_path) as app:
        yield app


async def test_unsent_messages_are_counted_and_held_ones_are_not(app, agent, hook):
    agent.configure(attention={"digest": ["20:00"]})
    await connect(agent, app)
    send = await hook()
    await send("Held for the digest")
    await agent.advance("1m")
    assert "not yet delivered" not in (await agent.cli("status")).out

    app.down = True
    await agent.post("/channels/phone/test")
    await agent.advance("1h")

    unsent = [n for n in await agent.items("/notifications") if n["state"] == "sending"]
    assert f"  {len(unsent)} messages not yet delivered" in (await agent.cli("status")).out


async def test_a_channel_that_has_left_the_settings_is_no_problem(app, agent):
    await connect(agent, app)
    app.down = True
    await agent.post("/channels/phone/test")
    await agent.advance("1m")
    assert (await agent.get("/status"))["health"]["problems"]

    await agent.restart(channels={})
    await agent.settle()
    assert not (await agent.get("/status"))["health"]["problems"]


async def test_why_calls_a_message_delivered_only_once_it_is(app, agent, hook):
    await connect(agent, app)
    send, app.down = await hook(), True
    await send("The pipe burst")
    await agent.advance("1m")
    [event] = await agent.items("/events")
    assert "no channel has taken" in (await agent.get(f"/why/{event['id']}"))["outcome"]

    app.down = False
    await agent.advance("10m")
    assert ", delivered " in (await agent.get(f"/why/{event['id']}"))["outcome"]
