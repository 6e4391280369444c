from importlib.metadata import EntryPoint

import pytest

from agentd import plugins
from tests.support.model import say


@pytest.fixture
def installed(monkeypatch):
    """The entry points of tools, which are loaded anew."""
    entries, real = dict(plugins._installed("tools")), plugins._installed
    monkeypatch.setattr(plugins, "_installed", lambda g: entries if g == "tools" else real(g))
    plugins.tools.cache_clear()
    yield entries
    plugins.tools.cache_clear()


async def test_a_plug_in_that_cannot_be_loaded_is_a_fault_and_chat_goes_on(
    agent, model, installed, caplog
):
    installed["weather"] = EntryPoint("weather", "no_such_module:TOOLS", "agentd.tools")
    model.respond = say("Hello.")

    assert [await agent.chat("hi") for _ in range(2)] == ["Hello."] * 2

    [told] = await agent.told()
    assert "plug-in weather cannot be loaded" in told and "no_such_module" in told
    health = (await agent.get("/status"))["health"]
    assert health == {"ok": False, "can_store": True, "problems": [told]}
    caplog.clear()

    del installed["weather"]
    plugins.tools.cache_clear()
    await agent.chat("hi")
    assert (await agent.get("/status"))["health"]["ok"]
