"""Where the focus goes, and whether what is read out is true and plain."""

import re

import pytest
from playwright.async_api import expect

from agentd.console.render import plain
from agentd.support.text import sentence
from tests.console.helpers import furnish
from tests.support.model import call
from tests.support.owner import FINISH, fire
from tests.support.web import rss


async def test_the_focus_lands_on_the_result_or_in_the_controls_place(agent, model, page, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    await agent.post("/memories", text="I take the aisle seat.")
    await agent.post("/pause")
    focused = page.locator(":focus")

    await page.goto(f"{agent.url}/console/chat")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator("#talk .decision")).to_be_focused()
    await page.get_by_role("button", name="Always allow").press("Enter")
    await expect(page.locator(".worked")).to_have_text("Allowed, waits for Resume")
    await expect(focused).to_have_id(re.compile("decided-"))

    await page.goto(f"{agent.url}/console/memory")
    await page.get_by_role("button", name="Forget").first.press("Enter")
    await expect(focused).to_have_class("place")
    await expect(focused).to_contain_text(re.compile(r"^Forgot\w*: I "))
    await page.keyboard.press("Enter")
    assert len(await agent.items("/memories")) == 1

    await page.get_by_role("button", name="Kill").press("Enter")
    await expect(focused).to_have_text("Stopped")


async def test_a_loop_has_its_sources_title_even_if_no_preview_came(agent, page, site):
    await page.route("**/new-loop/preview", lambda route: None)
    await page.goto(f"{agent.url}/console/new-loop?job=feed")
    await page.locator("#draft [name=source]").fill(url := site.serve("/f", rss("A")))
    await page.get_by_role("button", name="Create Loop").press("Enter")
    await page.wait_for_url(re.compile(r"/loops/\d+"))
    [made] = [each for each in await agent.items("/loops") if each["kind"] == "feed"]
    title = (await agent.post("/preview", name="x", kind="feed", source=url))["title"]
    assert title and (made["name"], made["about"]) == (title.lower().replace(" ", "-"), title)


async def test_a_snoozed_alert_needs_nobody_until_it_returns(agent, owner):
    await agent.post("/loops", name="leak", kind="webhook", batch="0s", remind="15m")
    await fire(agent, "leak")
    [alert] = (await agent.get("/status"))["alerts"]
    await agent.post(f"/notifications/{alert['id']}/snooze", until="1h")
    today = await owner.read("")
    assert "Nothing needs you" in today and "that wait for you" not in today
    await agent.advance("61m")
    assert "Back from snooze" in await owner.read("")


@pytest.mark.parametrize("about", [None, "Town news"])
async def test_an_article_is_headed_by_its_headline(agent, owner, site, about):
    source = site.serve("/f", rss("Old"))
    await agent.post("/loops", name="town", kind="feed", source=source, about=about, batch="0s")
    await agent.settle()
    site.serve("/f", rss("Bridge reopens", "Old"))
    await agent.post("/loops/town/poll")
    await agent.settle()
    assert re.search(r"<h3>(<a [^>]*>)?Bridge reopens<", await owner.read("/alerts"))


async def test_a_task_that_has_not_started_needs_no_review(agent, owner):
    await agent.post("/tasks", name="job", goal="Wait", start=False)
    for path in ("", "/tasks", "/tasks/job"):
        html = await owner.read(path)
        assert "Not started" in html and "Needs review" not in html, path


@pytest.mark.parametrize("urgent", [False, True])
async def test_a_schedule_alone_makes_no_message_urgent(agent, model, owner, urgent):
    await agent.post("/tasks", name="job", goal="Report", start=False)
    await agent.post("/loops", name="daily", kind="schedule", source="0 10 * * *", task="job")
    model.script(call("notify", text="All is well.", urgent=urgent), FINISH)
    await agent.advance("61m")
    html = await owner.read("/alerts")
    assert "All is well." in html
    card = next(each for each in html.split("<article") if "All is well." in each)
    assert (">Urgent<" in card) == urgent


def test_names_keep_their_spelling_and_options_get_their_labels():
    assert [*map(sentence, ["openai/mock: fine", "mail: fine"])] == [
        "openai/mock: fine",
        "Mail: fine",
    ]
    assert plain("check `select`, or set `render` if it needs scripts") == (
        "check “Part of the page”, or tick “The page needs a browser to show its content” "
        "if it needs scripts"
    )
    assert plain("run `render`") == "run “render”"
