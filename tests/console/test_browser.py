"""The console in Chromium."""

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from tests.console.helpers import SECTIONS, SIZES, furnish
from tests.support.model import hang, say
from tests.support.pictures import picture, sizes
from tests.support.web import rss

expect.set_options(timeout=30_000)
BEYOND_THE_KEYBOARD = """[...document.querySelectorAll("a, button, summary, [hx-post]")]
    .filter((each) => each.checkVisibility() && !each.matches("form, [hx-trigger]"))
    .filter((each) => each.tabIndex < 0).map((each) => each.outerHTML)"""
STICKING_OUT = """[...document.querySelectorAll("main *")]
    .filter((each) => each.getBoundingClientRect().right > 321).map((each) => each.outerHTML)[0]"""
UNCOVERED = """[...document.querySelectorAll("#kill, #more, body > nav > a")].every((each) => {
    const { x, y, width, height } = each.getBoundingClientRect();
    return each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
})"""


@pytest.mark.parametrize("size", SIZES)
async def test_every_page_is_accessible_and_fits(agent, model, page, size, tmp_path):
    for path in await furnish(agent, model, tmp_path / "plans"):
        assert (await page.goto(f"{agent.url}/console{path}")).status == 200
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            found = (await Axe().run(page)).response["violations"]
            grave = [v for v in found if v["impact"] in ("serious", "critical")]
            assert not [(v["id"], v["nodes"][0]["html"]) for v in grave], (path, scheme)
        assert await page.evaluate("document.body.scrollWidth") <= SIZES[size]["width"], path
        await page.evaluate("scrollTo(0, 9999)")
        await expect(page.get_by_role("button", name="Kill")).to_be_in_viewport()
        assert not await page.evaluate(BEYOND_THE_KEYBOARD), path


async def test_every_page_fits_a_narrow_phone_with_large_text(agent, model, page, tmp_path):
    await page.set_viewport_size({"width": 320, "height": 568})
    too_wide = {}
    for path in await furnish(agent, model, tmp_path / "plans"):
        await page.goto(f"{agent.url}/console{path}")
        await page.evaluate("""() => {
            document.documentElement.style.fontSize = "200%";
            for (const each of document.querySelectorAll("details")) each.open = true;
            complain("A long notice. ".repeat(40));
        }""")
        if await page.evaluate("document.documentElement.scrollWidth") > 320:
            too_wide[path] = await page.evaluate(STICKING_OUT)
        for name in ("Kill", "More"):
            await expect(page.locator(f"#{name.lower()}")).to_be_in_viewport(ratio=0.99)
        assert await page.evaluate(UNCOVERED), path
    assert not too_wide


@pytest.mark.parametrize("size", SIZES)
async def test_every_section_is_reached_by_keyboard(agent, page):
    async def tab_to(control):
        for _ in range(20):
            await page.keyboard.press("Tab")
            if await control.evaluate("control => control.matches(':focus-visible')"):
                return await page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {control}")

    links = page.locator("nav[aria-label=Sections] a")
    reached = []
    for link in await links.all():
        if not await link.is_visible():
            await tab_to(page.locator("#more"))
        async with page.expect_navigation():
            await tab_to(link)
        await expect(link).to_have_attribute("aria-current", "page")
        reached.append(page.url.partition("/console")[2].partition("?")[0])
    assert len(set(reached)) == 12
    assert set(reached) <= set(SECTIONS)
    await tab_to(page.get_by_role("link", name="Skip to the content"))
    await expect(page.get_by_role("main")).to_be_focused()


async def test_a_loop_is_previewed_while_typing_and_then_created(agent, site, page):
    await page.get_by_role("link", name="New Loop").click()
    await page.get_by_role("link", name="News in a feed").click()
    await page.get_by_text("Advanced").click()
    await page.get_by_label("Address of the site").fill(
        site.serve("/news", rss("Release 2", "Gossip"))
    )
    await page.get_by_label("Filter, which").fill("event.title.contains(")
    await expect(page.locator("#preview .bad")).to_be_visible()
    await page.get_by_label("Filter, which").fill('event.title.contains("Release")')
    await expect(page.locator("#preview")).to_contain_text("1 of 2 items would match")
    await page.get_by_label("becomes water-plants").fill("hello")
    await page.get_by_role("button", name="Create Loop").click()
    await expect(page.get_by_role("alert")).to_contain_text("hello")
    await page.get_by_label("becomes water-plants").fill("news")
    await page.get_by_role("button", name="Create Loop").click()
    await expect(page.get_by_role("heading", name="news", exact=True)).to_be_visible()
    assert (await agent.get("/loops/news"))["when"] == 'event.title.contains("Release")'


async def test_updates_keep_typing_and_focus(agent, model, page, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    await page.get_by_label("Your answer").fill("Window")
    await page.get_by_role("button", name="Kill").focus()
    [approval] = await agent.items("/approvals")
    model.script(hang(), hang())
    await agent.post(f"/approvals/{approval['id']}/deny")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    await expect(page.get_by_role("button", name="Kill")).to_be_focused()
    await page.get_by_label("Your answer").press("Enter")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert "Window" in (await agent.get("/tasks/trip"))["directions"][0]


async def test_a_reply_streams_and_kill_stops_it(agent, model, page):
    model.script([say("Let me think about that"), hang()])
    await page.get_by_role("link", name="Chat").first.click()
    await page.get_by_label("Message").fill("Hello")
    await page.keyboard.press("Enter")
    await expect(page.locator("#streamed")).to_contain_text("Let me think")
    await page.get_by_role("button", name="Kill").click()
    await expect(page.get_by_role("button", name="Resume", exact=True)).to_be_visible()
    await expect(page.locator("#streamed")).to_be_hidden()
    assert (await agent.get("/status"))["mode"] == "killed"


async def test_a_photo_is_sent_without_words(model, page):
    model.script(say("A flag."))
    await page.get_by_role("link", name="Chat").first.click()
    file = {"name": "flag.jpg", "mimeType": "image/jpeg", "buffer": picture()}
    await page.get_by_label("Photos or files").set_input_files(file)
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator(".bubble.owner .file")).to_contain_text("flag.jpg")
    await expect(page.locator(".bubble.agent")).to_contain_text("A flag.")
    await expect(page.get_by_label("Photos or files")).to_have_value("")
    assert sizes(model.requests[0]) == [(64, 48)]


async def test_a_revoked_session_leaves_the_page(agent, page):
    [session] = await agent.items("/console/sessions")
    assert (await agent.cli("console", "revoke", session["id"])).code == 0
    await expect(page.get_by_role("heading", name="Sign in to agentd")).to_be_visible()
