"""Each recipe, from its one command to the owner's notification. It is Monday 09:00 UTC."""

import json
import os
import re

import pytest

from agentd.documents import recipes
from tests.support.dovecot import PASSWORD, Dovecot, compose
from tests.support.forges import TOKEN, Forge
from tests.support.model import call, say
from tests.support.radicale import event, ics
from tests.support.web import rss


@pytest.fixture
def apply(agent, request):
    """Applies the recipe that the test is named for, twice."""
    recipe = request.node.name.removeprefix("test_").replace("_", "-")

    async def apply(**inputs):
        settings = [f"--set={key}={value}" for key, value in inputs.items()]
        first, again = [await agent.cli("apply", recipe, *settings) for _ in range(2)]
        assert first.code == 0, first.err
        assert {line.split()[-1] for line in again.out.splitlines()} == {"unchanged"}
        return first.out

    return apply


def judge_by(word):
    def judge(request):
        events = map(json.loads, request.last.partition("Events:\n")[2].splitlines()[:-1])
        verdicts = [{"id": e["id"], "reason": "title", "match": word in e["title"]} for e in events]
        return say(json.dumps({"verdicts": verdicts}))

    return judge


async def test_every_recipe_is_listed_and_has_a_test(agent):
    listed = (await agent.cli("apply")).out
    assert len(recipes.installed()) == 9
    for name in recipes.installed():
        assert f"{name}: " in listed
        assert f"test_{name.replace('-', '_')}" in globals()


async def test_morning_briefing(agent, apply, watch, site):
    await watch(then="record")
    await apply()
    site.serve("/news", rss("Fresh", "Old"))
    await agent.advance("23h")
    [told] = await agent.told()
    assert "07:30" in told
    assert "Fresh" in told


async def test_reminder(agent, apply):
    await apply(text='Take the "bread" out', at="in 20m")
    await apply(text="Позвонить", at="2027-02-01 09:30")
    await agent.advance("1h")
    bread, phone = await agent.told()
    assert 'Take the "bread" out' in bread
    assert "Позвонить" in phone


async def test_inbox_triage(agent, apply, model, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    model.respond = judge_by("Sign")
    with Dovecot() as server:
        work = {"address": "me@example.org", "imap": server.url, "password": "env:MAIL_PASSWORD"}
        await agent.restart(mail={"work": work})
        server.deliver("me@example.org", compose("Sign the lease"))
        await apply(account="work", backlog="Yes")
        await agent.advance("1m")
        for subject in ("Sale", "Sign the contract"):
            server.deliver("me@example.org", compose(subject))
        await agent.advance("3m")
        told = "\n".join(await agent.told())
    assert "Sign the lease" in told
    assert "Sign the contract" in told
    assert "Sale" not in told


async def test_filtered_news(agent, apply, model, site):
    model.respond = judge_by("Postgres")
    await apply(url=site.serve("/feed", rss("Old")), topic="databases")
    site.serve("/feed", rss("Postgres 19", "Football", "Old"))
    await agent.advance("20m")
    [told] = await agent.told()
    assert "Postgres 19" in told
    assert "Football" not in told
    assert "Is this about databases?" in model.requests[0].text


async def test_price_watch(agent, apply, site):
    def sell(price):
        tag = f'<meta property="product:price:amount" content="{price}">'
        return site.serve("/kettle", f"<title>Kettle</title>{tag}<p>Buy", content_type="text/html")

    assert "49" in await apply(url=sell("49.00"), below=40)
    for price in ("45.00", "39.50", "38.00"):
        sell(price)
        await agent.advance("1h")
    [told] = await agent.told()
    assert "39.5" in told


async def test_page_watch(agent, apply, site):
    await apply(url=site.serve("/hours", "<p>Closed on Monday", content_type="text/html"))
    site.serve("/hours", "<p>Open on Monday", content_type="text/html")
    await agent.advance("2h")
    [told] = await agent.told()
    assert "Open on Monday" in told


async def test_repo_watch(agent, apply, site, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    async with Forge("github", site) as forge:
        await agent.restart(forges=forge.settings())
        await apply(repo=forge.repo)
        forge.add("release", "v2.0")
        forge.add("run", state="success")
        forge.add("run", state="failure")
        await agent.advance("16m")
    ci, repo = sorted(await agent.told())
    assert "failed" in ci
    assert "passed" not in ci
    assert "v2.0" in repo


async def test_home_server(agent, apply, tmp_path, monkeypatch):
    disk = tmp_path / "it's a $(disk)"
    disk.mkdir()
    printed = await apply(disk=disk, percent=100, backup_within="1h")
    [real] = [loop for loop in await agent.items("/loops") if loop["kind"] == "command"]
    assert re.search(r"\d+%", real["current"])

    # A disk cannot be filled here, so from now on `df` is one that says so.
    (df := tmp_path / "df").write_text('#!/bin/sh\ntest -d "$2" && echo "/dev/a 9 9 0 101% /"\n')
    df.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    await agent.advance("30m")
    assert (await agent.send(re.search(r"http://\S+/hooks/\S+", printed)[0])).status == 202
    await agent.advance("50m")
    [full] = await agent.told()
    assert "101" in full
    await agent.advance("15m")
    assert "Nothing has come for 1 hour" in (await agent.told())[1]


async def test_meeting_prep(agent, apply, model, site):
    await apply(calendar=site.serve("/c.ics", ics(event("Budget", ":20270201T100000Z"))))
    assert not model.requests
    model.script(call("notify", text="Bring the figures"), call("wait", reason="the next meeting"))
    await agent.advance("35m")
    assert "Budget" in model.requests[0].text
    [told] = await agent.told()
    assert "Bring the figures" in told
    assert (await agent.get("/tasks/meeting-prep"))["state"] == "monitoring"
