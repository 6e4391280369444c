import signal

from tests.support.daemon import Process
from tests.support.waiting import until


async def reload(agent, **settings):
    agent.configure(**settings)
    answer = await agent.post("/reload")
    await agent.settle()
    return answer


async def test_an_invalid_edit_keeps_the_settings_and_is_told_once(agent):
    agent.configure(timezone="Mars/Olympus")
    for _ in range(2):
        status, answer = await agent.request("POST", "/reload")
        assert 400 <= status < 500 and "line 2: timezone" in answer["error"]["message"]
    assert (await agent.get("/status"))["timezone"] == "UTC"
    assert (await reload(agent, timezone="Asia/Tokyo"))["changed"] == ["timezone"]
    mistake, mended = await agent.told()
    assert "last good settings" in mistake and "valid again" in mended


async def test_a_file_that_is_gone_does_not_bring_the_defaults(agent):
    agent.home.config.unlink()
    assert "is gone" in (await agent.request("POST", "/reload")).json["error"]["message"]
    assert "main" in agent.runtime.settings.models


async def test_a_new_address_waits_for_a_restart(agent):
    url, listen = agent.url, agent.settings["listen"]
    agent.configure(listen="127.0.0.1:0", rules=["Be brief."])
    agent.url = url
    assert await agent.post("/reload") == {"changed": ["rules"], "needs_restart": ["listen"]}
    assert agent.runtime.settings.listen == listen
    assert await agent.told() == ["Restart agentd to use the new listen."]


async def test_the_real_daemon_follows_the_file_a_hangup_and_the_command(tmp_path):
    async with Process(tmp_path / "home") as agent:
        agent.configure(timezone="Asia/Tokyo")
        await until(lambda: "reloaded config.toml" in agent.output, 60)
        assert (await agent.get("/status"))["timezone"] == "Asia/Tokyo"
        agent.process.send_signal(signal.SIGHUP)
        await until(lambda: agent.output.count("reloaded config.toml") == 2, 60)
        assert await agent.cli("reload") == (0, "The settings are up to date.\n", "")
