"""A Loop's value in the console: its choices, its repair and its chart."""

import re

from playwright.async_api import expect

from tests.loops.test_page_prices import CHEAP, UNCLEAR, Shop, boots


async def test_a_guess_is_previewed_with_its_choices(agent, site, page):
    await page.goto(f"{agent.url}/console/new-loop?job=other")
    await page.locator("select[name=kind]").select_option("page")
    await page.locator("[name=source]").fill(Shop(agent, site).spec(UNCLEAR)["source"])
    await page.get_by_text("Advanced").click()
    await page.get_by_label("Filter, which").fill(CHEAP)
    for words in ("Which is the right one?", "$48.00", "$52.00"):
        await expect(page.locator("#preview")).to_contain_text(words, timeout=30_000)


async def test_a_repair_is_shown_and_accepted(agent, site, page):
    await agent.restart(models={})
    shop, button = Shop(agent, site), page.get_by_role("button", name="Accept the repair")
    await shop.watch(boots(51))
    await shop.show(*[UNCLEAR.replace("$", "€")] * 3)
    await page.goto(f"{agent.url}/console/loops/p")
    await expect(page.locator("main")).to_contain_text("The value may now be 52")
    await expect(page.locator(".added")).to_have_text("After: select #two")
    await button.click()
    await expect(button).to_have_count(0, timeout=30_000)
    assert (await agent.get("/loops/p"))["options"] == {"select": "#two"}


async def test_a_value_that_has_changed_is_charted_by_time(agent, site, owner):
    shop = Shop(agent, site)
    await shop.watch(boots(120))
    assert "<polyline" not in await owner.read("/loops/p")
    await agent.advance("5s")
    await shop.show(boots(99.5))
    html = await owner.read("/loops/p")
    assert re.search(r'line points="(.*?)"', html)[1] == "0,25 50,25 50,76.25 100,76.25"
    assert "".join(f"<span>{level}</span>" for level in (130, 120, 110, 100, 90)) in html
    assert "between 99.5 and 120" in html
