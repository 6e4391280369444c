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


async def test_a_request_stands_once_with_its_origins_and_then_its_outcome(agent, model, owner):
    async def ask(name, **more):
        model.script(call("create_task", name=name, goal="Go", budget={"usd": 1}, start=False))
        answer = await owner.http.post(
            f"{agent.url}/console/chat", json={"text": name, **more}, headers=owner.headers
        )
        assert '"reply"' in await answer.text()
        await agent.settle()
        return await owner.read("/chat")

    assert "Before asking" not in await ask("one")
    assert "Before asking" not in await ask("two")
    await ask("three", files=[{"name": "bill.txt", "content": "NDI="}])
    html = await ask("four")
    assert html.count("Create Task four") == 1 and "To decide" not in html
    assert re.findall("<li>(Your.*?)</li>", html) == ["Your file bill.txt"] * 2
    assert html.count("had read 1 thing ") == 2
    requests = sorted(await agent.items("/approvals"), key=lambda each: each["id"])
    assert requests[1]["outside"] and len(requests[3]["outside"]) > 1

    for request, verdict in zip(requests, ("approve", "deny"), strict=False):
        model.script(say("Right."))
        await agent.post(f"/approvals/{request['id']}/{verdict}")
        await agent.settle()
    await agent.post("/kill")
    html = await owner.read("/chat")
    outcomes = re.findall("<h3>(.*?): Create Task", html)
    assert outcomes == ["Approved and done", "Denied", "Withdrawn", "Withdrawn"]
    assert "the owner" not in html and "To decide" not in html


async def test_a_message_that_fails_comes_back_with_the_remedy(agent, model, page):
    await agent.post("/pause")
    await page.goto(f"{agent.url}/console/chat")
    box, send = page.get_by_label("Message"), page.get_by_role("button", name="Send")
    await box.fill("Hello")
    await send.click()
    await page.get_by_role("button", name="Turn agentd back on").click()
    await expect(page.get_by_role("button", name="Pause")).to_be_visible()
    await expect(page.locator("#talk")).not_to_contain_text("/resume")
    await expect(box).to_have_value("Hello")
    model.script(say("Good day."))
    await send.click()
    await expect(page.locator("#talk")).to_contain_text("Good day.")


async def test_without_a_model_chat_leads_to_set_up(agent, owner):
    await agent.restart(models={})
    await agent.chat("Hello")
    html = await owner.read("/chat")
    assert 'href="/console/setup/model">Set up a model' in html and "config.toml" not in html
