import re

import pytest
from playwright.async_api import expect

from tests.console.helpers import furnish
from tests.support.model import call, say


@pytest.fixture
def size():
    return "phone"


async def test_a_failed_set_up_looks_failed_and_says_why(agent, model, owner):
    model.script(call("create_loop", name="news", kind="feed", source="nowhere"), say("All set!"))
    await agent.chat("Watch the news")
    [reason] = re.findall('class="receipt failure">(.*?)</p>', await owner.read("/chat"))
    assert reason.startswith("✗ Loop news was not created: ") and "must be a web address" in reason


async def test_an_old_request_does_not_hide_the_newest_reply(agent, model, owner, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    html = await owner.read("/chat")
    assert html.index("/approve") < html.index("<strong>need you</strong>")


async def test_nothing_is_lost_on_the_way_from_an_older_page(agent, model, page):
    await agent.chat("/status")
    oldest = (await agent.items("/messages"))[0]["id"]
    await page.goto(f"{agent.url}/console/chat?cursor={oldest}")
    box, send = page.get_by_label("Message"), page.get_by_role("button", name="Send")
    await box.fill("File this")
    await page.reload()
    await expect(box).to_have_value("File this")

    for name in ("bill.txt", "wrong.txt"):
        file = {"name": name, "mimeType": "text/plain", "buffer": b"42"}
        await page.get_by_label("Add photos or files").set_input_files(file)
    await page.get_by_role("button", name="Remove wrong.txt").click()
    await page.route(
        "**/console/chat", lambda r: r.abort() if r.request.post_data else r.fallback()
    )
    await send.click()
    await expect(page.locator("#objection")).to_contain_text("cannot be reached")
    await expect(box).to_have_value("File this")

    await page.unroute("**/console/chat")
    model.script(say("Filed."))
    await send.click()
    await expect(page.locator("#talk")).to_contain_text("Filed.")
    await expect(page.locator(".owner", has_text="File this")).to_have_count(1)
    await expect(page.locator("#talk .file")).to_have_text(["bill.txt"])
    await page.reload()
    await expect(box).to_have_value("")
