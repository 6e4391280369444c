"""What the frame does for every page, in Chromium."""

import asyncio

import aiohttp
import pytest
from playwright.async_api import expect

from agentd.console.forms import as_name
from tests.console.helpers import furnish
from tests.support.model import hang
from tests.support.owner import shared, write
from tests.support.web import rss

expect.set_options(timeout=30_000)
GAPS = (120, 250, 400)  # ms between the two taps of a double tap


@pytest.fixture
def size():
    return "phone"


async def double_tap(page, control, gap):
    """At one place on the screen, whatever is there by then."""
    await control.scroll_into_view_if_needed()
    await expect(control).to_be_enabled()
    box = await control.bounding_box()
    for pause in (gap, 0):
        await page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        await page.wait_for_timeout(pause)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True).first


async def test_a_double_tap_decides_once_and_says_so(agent, model, page, tmp_path):
    folder = await shared(agent, tmp_path / "plans")
    for number in range(7):
        model.script(write(folder / f"{number}.txt"))
        await agent.post("/tasks", name=f"job{number}", goal="File the plans")
        await agent.settle()
    await agent.post("/pause")
    await page.goto(f"{agent.url}/console/review")
    pending = len(await agent.items("/approvals?state=pending"))
    assert pending == 7
    for gap in GAPS:
        for name, done in (("Approve", "Approved"), ("Deny", "Denied")):
            await double_tap(page, button(page, name), gap)
            await expect(page.locator(".item .worked")).to_contain_text(done)
            await expect(page.locator(".worked")).to_have_count(0)
            pending -= 1
            assert len(await agent.items("/approvals?state=pending")) == pending


async def test_a_double_tap_leaves_the_first_answer(agent, page, site):
    await agent.post("/loops", name="f", kind="feed", source=site.serve("/f", rss("A")))
    await page.goto(f"{agent.url}/console/loops/f")
    site.serve("/f", rss("Fresh", "A"))
    await page.evaluate("""on("htmx:afterRequest", ({detail}) => {
        window.answers = (window.answers ?? 0) + 1;
        if (answers == 1) setTimeout(() => {
            const tap = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1});
            detail.elt.dispatchEvent(tap);
            window.sent = detail.elt.hasAttribute("aria-busy");
        });
    })""")
    await button(page, "Check now").click()
    await expect(page.locator("#found")).to_contain_text("1 new event")
    await page.wait_for_function("() => window.sent !== undefined")
    assert not await page.evaluate("sent")


def test_a_name_is_spelt_out_in_plain_letters():
    assert as_name("Pflanzen gießen") == "pflanzen-giessen"
    assert as_name("Øl på Łódź") == "ol-pa-lodz"


async def test_a_double_tap_revokes_once_and_pauses(agent, page):
    for number in range(4):
        await agent.post("/rules", verdict="deny", when=f'tool == "tool_{number}"')
    await page.goto(f"{agent.url}/console/permissions")
    for gone, gap in enumerate(GAPS, 1):
        await double_tap(page, page.locator("button[hx-post$='/remove']").first, gap)
        await expect(page.locator(".worked")).to_be_visible()
        await double_tap(page, button(page, "Pause"), gap)
        await expect(button(page, "Resume")).to_be_enabled()
        assert (await agent.get("/status"))["mode"] == "paused"
        await button(page, "Resume").click()
        await expect(page.locator(".worked")).to_have_count(0)
        assert len(await agent.items("/permissions")) == 4 - gone


async def test_a_card_that_slides_under_the_finger_ignores_it(agent, model, page, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    await page.goto(f"{agent.url}/console/review")
    await page.get_by_label("Your answer").fill("Window")
    await page.get_by_label("Your answer").evaluate("field => field.setSelectionRange(1, 3)")
    await page.evaluate("""on("updated", () => setTimeout(() => {
        const send = document.activeElement.form.querySelector("button");
        send.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
        window.sent = send.hasAttribute("aria-busy");
    }, 200))""")
    await expect(button(page, "Approve")).to_be_enabled()
    [approval] = await agent.items("/approvals")
    model.script(hang())
    await agent.post(f"/approvals/{approval['id']}/deny")
    await page.wait_for_function("() => 'sent' in window")
    assert not await page.evaluate("sent")
    typed = (
        "(({value, selectionStart: a, selectionEnd: b}) => [value, a, b])(document.activeElement)"
    )
    assert await page.evaluate(typed) == ["Window", 1, 3]


async def test_an_update_changes_only_what_the_server_changed(page):
    def version(before, saved, stamp):
        return f"""{before}<section><h2>Mine</h2><details><summary>More</summary><form id="f">
            <input type="hidden" name="stamp" value="{stamp}"><input name="typed" value="{saved}">
            <input name="untouched" value="{saved}"><input type="checkbox" name="tick">
            <select name="pick"><option>a</option><option>b</option></select>
            </form></details></section>"""

    await page.evaluate(
        """async (html) => {
            window.kit = await import("/console/static/morph.js");
            window.made = (innerHTML) => Object.assign(document.createElement("div"), {innerHTML});
            $("main").append((window.root = made(html)));
            kit.remember(root);
        }""",
        version("", "old", 1),
    )
    await page.locator("summary", has_text="More").last.click()
    await page.locator("[name=tick]").check()
    await page.locator("[name=pick]").select_option("b")
    await page.locator("[name=typed]").fill("mine")
    other = "<section><h2>Other</h2><details><summary>More</summary>Shut</details></section>"
    await page.evaluate("(html) => kit.morph(root, made(html))", version(other, "new", 2))

    await expect(page.locator("[name=typed]")).to_be_focused()
    await expect(page.get_by_text("Shut")).not_to_have_attribute("open", "")
    fields = await page.evaluate("Object.fromEntries(new FormData($('#f')))")
    assert fields == {"stamp": "1", "typed": "mine", "untouched": "new", "tick": "on", "pick": "b"}


async def test_progress_and_errors_are_beside_the_form(agent, page, tmp_path):
    answer = asyncio.Event()

    async def slowly(route):
        await answer.wait()
        await route.continue_()

    await page.goto(f"{agent.url}/console/devices")
    await page.route("**/share", slowly)
    folder, form = page.locator("[name=path]:visible"), page.locator("form[hx-post$='/share']")
    await folder.fill(missing := str(tmp_path / "none"))
    await button(page, "Share").click()
    await expect(button(page, "Share")).to_have_attribute("aria-busy", "true")
    await expect(button(page, "Share")).to_be_disabled()
    answer.set()
    await expect(form.locator("..").get_by_role("alert")).to_be_in_viewport()
    await expect(folder).to_have_value(missing)

    await page.context.set_offline(True)
    await button(page, "Share").click()
    await expect(page.locator(".problem")).to_contain_text("may not have been done")
    await page.context.set_offline(False)
    (tmp_path / "none").mkdir()
    await button(page, "Share").click()
    await expect(page.locator(".worked")).to_be_visible()
    await expect(page.get_by_role("alert")).to_have_count(0)
    await expect(folder).to_have_value("")


async def test_the_installed_app_signs_in_by_a_pasted_link_tapped_twice(agent, stranger):
    await stranger.goto(f"{agent.url}/console")
    devtools = await stranger.context.new_cdp_session(stranger)
    manifest = await devtools.send("Page.getAppManifest")
    assert (manifest["errors"], '"standalone"' in manifest["data"]) == ([], True)
    faults = (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    assert {fault["errorId"] for fault in faults} <= {"in-incognito"}

    link = (await agent.post("/console/links"))["url"]
    await stranger.get_by_label("paste it here").fill(f"Sign in: {link} ")
    # The first tap reaches the daemon, but the second one cancels its answer.
    cookies = {each["name"]: each["value"] for each in await stranger.context.cookies()}
    async with aiohttp.ClientSession(cookies=cookies) as first, aiohttp.ClientSession() as other:
        post = {"url": link, "data": {"code": link}, "allow_redirects": False}
        assert (await first.post(**post)).status == 303
        await button(stranger, "Sign in").click()
        await expect(stranger.get_by_role("heading", name="Today", exact=True)).to_be_visible()
        assert (await other.post(**post, cookies={"agentd_visitor": "other"})).status == 401
        assert len(await agent.items("/console/sessions")) == 1
        await agent.advance("10m")
        assert (await first.post(**post)).status == 401
