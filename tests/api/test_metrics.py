import re
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.model import say


async def test_a_reader_scrapes_what_the_manual_lists(agent, model, watch):
    await watch()
    model.usage = (120, 7)
    model.script(say("Hello."))
    await agent.chat("Hi")
    assert (await agent.send(f"{agent.url}/metrics", "GET")).status == 401

    token = (await agent.post("/tokens", name="prometheus", scope="read"))["token"]
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.request("GET", f"{agent.url}/metrics", headers=headers) as answer:
        assert answer.content_type == "text/plain"
        families = list(text_string_to_metric_families(await answer.text()))

    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["agentd_loops", "active"] == 2
    assert values["agentd_loops", "failing"] == values["agentd_mode", "paused"] == 0
    assert values["agentd_model_input_tokens_today", "openai/scripted", "main"] == 120
    checked = values["agentd_loop_last_check_timestamp_seconds", "news"]
    assert checked == agent.clock.now().timestamp()
    manual = (Path(__file__).parents[2] / "docs" / "observability.md").read_text()
    ours = {family.name for family in families if family.name.startswith("agentd_")}
    assert ours == set(re.findall(r"`(agentd_\w+)`", manual))
