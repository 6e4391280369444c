"""The console while nothing can be stored."""

from playwright.async_api import expect

from tests.support import faults


async def test_every_page_says_so_and_kill_works(agent, page, monkeypatch):
    faults.hurry(monkeypatch)
    await page.goto(f"{agent.url}/console/loops")
    await agent.settle()
    async with faults.read_only(agent):
        await page.get_by_role("button", name="Kill").click()
        await expect(page.locator("#outage")).to_contain_text("cannot store anything")
        await expect(page.get_by_role("button", name="Kill")).to_be_disabled()
    await expect(page.locator("#outage")).to_have_count(0)
    assert (await agent.get("/status"))["mode"] == "killed"


async def test_a_page_that_meets_damage_says_so(agent, owner):
    await agent.settle()
    await faults.damage(agent, "loop")
    answer = await owner.ask("GET", "/loops")
    assert answer.status == 503 and "damaged" in answer.html
    assert "is damaged" in await owner.read("/chat")
    assert (await owner.ask("POST", "/do/kill")).status == 204
