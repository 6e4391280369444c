"""Permissions, Devices, Memory and Cost."""

import html
import itertools
import json
import re
import shutil
from contextlib import closing

import pytest
from playwright.async_api import expect

from agentd.config.home import Home
from agentd.console import rule_words
from agentd.devices.remote.state import State
from agentd.gate import rules
from tests.support.model import call, say

expect.set_options(timeout=30_000)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def section(page, id):
    return words(re.search(rf'<section id="{id}".*?</section>', page, re.DOTALL)[0])


async def shared(agent):
    return [f["path"] for device in await agent.items("/devices") for f in device["folders"]]


def test_each_rule_from_the_lists_is_sound_and_reads_back():
    choices = itertools.product(rule_words.DEEDS, (None, "", "trip-2"), ("", *rule_words.MOMENTS))
    made = [rule_words.cel(*choice) for choice in choices]
    for when in made:
        rules.check(when)
    assert len({rule_words.words(when) for when in made} - {None}) == len(made)
    assert rule_words.words('tool == "send_email" || true && marked') is None


async def test_a_rule_in_plain_words_binds_the_agent(agent, model, owner, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    await agent.post("/devices/local/share", path=str(folder), access="write")
    for verdict, place in (("allow", ""), ("deny", "(none)")):
        rule = {"verdict": verdict, "deed": "files", "place": place}
        assert (await owner.ask("POST", "/permissions/rules", rule)).status == 204
        model.script(call("write_file", path=str(folder / verdict), content="x"), say("Done."))
        await agent.chat("Write it")
    assert [path.name for path in folder.iterdir()] == ["allow"]
    page = await owner.read("/permissions")
    assert "files in shared folders, outside Tasks" in section(page, "rules-deny")
    assert "outside Tasks" not in section(page, "allowed")
    assert (await owner.ask("POST", "/permissions/rules", {"verdict": "deny"})).status == 400


@pytest.mark.parametrize("size", ["phone"])
async def test_a_grant_for_an_unshared_folder_warns_until_it_is_shared(agent, page, tmp_path):
    (folder := tmp_path / "plans").mkdir()
    await agent.post("/tasks", name="launch", goal="Launch", start=False)
    await agent.post("/grants", task="launch", kind="mailbox", name="wrok")
    await agent.post("/tokens", name="backup", scope="read")
    await page.goto(f"{agent.url}/console/permissions")
    await page.get_by_text("Let a Task do something").click()
    await page.get_by_role("combobox", name="May").select_option("folder")
    await page.get_by_label("Which one").fill(str(folder))
    await page.get_by_label("How often").select_option("5/d")
    await page.get_by_role("button", name="Grant", exact=True).click()
    await expect(page.locator("#blocked")).to_contain_text("not shared for writing")
    await expect(page.locator("#blocked")).to_contain_text("no mail account named wrok")
    await expect(page.locator("#allowed")).not_to_contain_text("plans")

    await page.get_by_role("button", name="Share it for writing").click()
    await expect(page.locator("#allowed")).to_contain_text("at most 5 times a day")
    await page.locator("#allowed").get_by_role("button", name="Revoke").click()
    await page.locator("#tokens").get_by_role("button", name="Revoke").click()
    await expect(page.locator("#tokens")).to_contain_text("No script has a token")
    assert [grant["name"] for grant in await agent.items("/grants")] == ["wrok"]


@pytest.mark.parametrize("fate", ["linked", "deleted", "renamed", "looped", "parent linked"])
async def test_a_folder_can_be_unshared_whatever_became_of_it(agent, owner, tmp_path, fate):
    names = ("console ", "api", "command", "remote")
    folders = [tmp_path / "ours" / name for name in names]
    others = [tmp_path / "theirs" / name for name in names]
    with closing(State(Home(tmp_path / "laptop"))) as laptop:
        await agent.post("/devices", name="laptop")
        for folder in (*folders, *others):
            folder.mkdir(parents=True)
            device = "laptop" if folder.name == "remote" else "local"
            await agent.post(f"/devices/{device}/share", path=str(folder))
        for folder in (folders[3], others[3]):
            laptop.allow(str(folder), "read")
        for folder, other in zip(folders, others, strict=True):
            if fate == "renamed":
                folder.rename(f"{folder}.old")
            else:
                folder.rmdir()
            if fate in ("linked", "looped"):
                folder.symlink_to(other if fate == "linked" else folder)
        if fate == "parent linked":
            shutil.rmtree(tmp_path / "ours")
            (tmp_path / "ours").symlink_to(tmp_path / "theirs")
        assert (await owner.read("/devices")).count("moved, deleted or replaced") == 3

        await owner.ask("POST", "/do/devices/local/unshare", {"path": str(folders[0])})
        await agent.post("/devices/local/revoke", path=f"{folders[1]}/")
        assert (await agent.cli("device", "revoke", "local", folders[2])).code == 0
        await owner.ask("POST", "/do/devices/laptop/unshare", {"path": str(folders[3])})
        laptop.disallow(str(folders[3]))
        assert sorted(await shared(agent)) == sorted(map(str, others))
        assert list(laptop.folders()) == [str(others[3])]


async def test_search_finds_rules_and_skills_and_pages_reach_every_memory(agent, owner):
    (skill := agent.home.config.parent / "skills" / "invoices").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: invoices\ndescription: Send an invoice\n---\n")
    await agent.post("/memories", text="Never send to Zoë unasked", kind="rule")
    for n in range(31):
        await agent.post("/memories", text=f"Shelf {n} holds tea")
    found = await owner.read("/memory?words=sending")
    assert ("Never send" in found, "Send an invoice" in found, "Shelf" in found) == (1, 1, 0)
    assert "Never send" in (await agent.cli("memory", "search", "zoe")).out
    assert "Send an invoice" in await owner.read("/memory?show=skills")
    older = re.search(r'href="/console([^"]+)">Older', await owner.read("/memory?words=tea"))[1]
    assert re.findall(r"Shelf \d+|Never", await owner.read(html.unescape(older))) == ["Shelf 0"]
    exported = json.loads((await agent.cli("memory", "export")).out)
    saved = json.loads(await owner.read("/memories.json"))
    assert [each["text"] for each in saved] == [each["text"] for each in exported]


async def test_an_edit_that_comes_second_is_told_and_keeps_its_text(agent, page):
    memory = await agent.post("/memories", text="I like tea")
    await page.goto(f"{agent.url}/console/memory")
    await page.get_by_role("link", name="Edit").click()
    await (mine := page.get_by_label("Your wording")).fill("I like green tea")
    await agent.call("PATCH", f"/memories/{memory['id']}", {"text": "I like coffee"})
    await expect(page.get_by_role("heading", name="Earlier wordings")).to_be_visible()
    await page.get_by_role("button", name="Save").click()
    await expect(page.locator("#editor")).to_contain_text("It now says:I like coffee")
    await expect(mine).to_have_value("I like green tea")
    await page.get_by_role("button", name="Save mine instead").click()
    await page.get_by_role("link", name="Edit").click()
    await expect(mine).to_have_value("I like green tea")
    await expect(page.get_by_role("main")).to_contain_text("I like coffee")

    await mine.fill("I like mint tea")
    await agent.call("DELETE", f"/memories/{memory['id']}")
    await expect(page.get_by_text("has been forgotten")).to_be_visible()
    await page.get_by_role("button", name="Save").click()
    async with page.expect_response("**/do/memories"):
        await page.get_by_role("button", name="Remember it anew").click()
    assert [each["text"] for each in await agent.items("/memories")] == ["I like mint tea"]


async def test_cost_is_shown_for_the_chosen_period(agent, model, owner):
    settings = model.settings(usd_per_million_input=1000, usd_per_million_output=0)
    await agent.restart(models={"main": settings})
    model.respond = say("Hello.")
    for tokens, wait in ((1000, "20d"), (2000, "9d"), (1500, "1d"), (500, "1s")):
        model.usage = (tokens, 0)
        await agent.chat("hi")  # on 1 and 21 February, and 2 and 3 March
        await agent.advance(wait)
    await owner.sign_in()
    totals = {
        "period=today": "$0.50",
        "period=week": "$2.00",
        "period=month": "$2.00",
        "": "$4.00",
        "since=2027-02-01&until=2027-02-21": "$3.00",
    }
    for query, total in totals.items():
        page = await owner.read(f"/cost?{query}")
        assert f"{total} Working" in section(page, "total")
        assert f"{settings['model']} {total}" in section(page, "by-model")
    ran = await agent.cli("cost", "--by", "model", "--since", "2027-02-01", "--until", "2027-02-21")
    assert "$3.00" in ran.out
    for query, said in {
        "since=2027-03-02&until=2027-03-01": "begins after its last day",
        "since=2020-01-01": "longer than 366 days",
        "since=2026-06-01": "no longer kept",
        "until=9999-12-31": "Until:",
        "since=soon": "Since:",
    }.items():
        assert said in section(await owner.read(f"/cost?{query}"), "period")


async def test_unpriced_tokens_are_charted_and_can_be_added(agent, model, owner):
    model.usage, model.respond = (1000, 200), say("Hello.")
    await agent.chat("hi")
    page = await owner.read("/cost")
    assert "2,000 1,000 0" in section(page, "total")
    assert "Chat 1,200 unpriced tokens" in section(page, "by-task")
    assert "Tokens to add" in section(page, "budget")


async def test_a_reached_cap_leads_and_one_press_gets_past_it(agent, model, owner):
    await agent.restart(budget={"daily_tokens": 100})
    model.usage, model.respond = (1000, 200), say("Hello.")
    await agent.chat("hi")
    await agent.chat("hi again")
    assert "Chat goes on from a small reserve" in await owner.read("/alerts")
    needs = section(await owner.read(""), "needs-you")
    assert "passed by 1,100" in needs and "Chat goes on" in needs and "Nothing needs" not in needs
    budget = section(await owner.read("/cost"), "budget")
    assert "2,400 of 100 tokens today" in budget and "dollars" not in budget
    await owner.ask("POST", "/do/budget/extend", {"usd": "0,50"})
    spend = (await agent.get("/status"))["spend"]
    assert (spend["cap_usd"], spend["reached"]) == (2.5, "tokens")
    await owner.ask("POST", "/do/budget/extend", {})
    assert "Nothing needs you" in await owner.read("")


async def test_memory_is_found_by_the_beginning_of_a_word(agent, owner):
    await agent.post("/memories", text="I am vegetarian")
    await agent.post("/memories", text="Suggest vegetables", kind="rule")
    found = await owner.read("/memory?words=veget")
    assert "I am vegetarian" in found and "Suggest vegetables" in found


async def test_the_command_lists_no_ban_as_a_permission(agent):
    for verdict in ("deny", "ask", "allow"):
        await agent.post("/rules", verdict=verdict, when=f'tool == "{verdict}"')
    may, asks, never, _ = (await agent.cli("permissions")).out.split("\n\n")
    assert "allow when" in may and "deny" not in may and "ask when" not in may
    assert "IT MUST ASK" in asks and "IT MAY NEVER" in never and "deny when" in never
