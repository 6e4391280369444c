"""One responsibility through two crashes, with nothing but the browser."""

import pytest
from playwright.async_api import expect

from tests.console.helpers import SIZES, go
from tests.e2e.test_continuity import CHECKED, FILTER, ME, UNCHECKED, dovecot, smtp
from tests.support.daemon import Process
from tests.support.dovecot import PASSWORD, compose
from tests.support.model import call, say

__all__ = ["dovecot", "smtp"]
expect.set_options(timeout=30_000)


@pytest.fixture
async def agent(tmp_path, model, dovecot, smtp, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    work = {"address": ME, "imap": dovecot.url, "smtp": smtp.url, "password": "env:MAIL_PASSWORD"}
    settings = {"models": {"main": model.settings()}, "mail": {"work": work}}
    async with Process(tmp_path / "home", **settings) as agent:
        yield agent


@pytest.mark.parametrize("size", SIZES)
async def test_by_clicks_alone(agent, model, dovecot, smtp, page, tmp_path):
    async def press(name):
        await page.get_by_role("button", name=name, exact=True).click()

    async def shows(*texts):
        for text in texts:
            await expect(page.get_by_role("main")).to_contain_text(text)

    (folder := tmp_path / "plans").mkdir()
    (checklist := folder / "checklist.md").write_text(UNCHECKED)
    await go(page, "Devices")
    await page.get_by_label("Folder to share").fill(str(folder))
    await page.get_by_label("Access").select_option("write")
    await press("Share")
    await shows("Stop sharing")

    goal = "When the signed contract comes, update the checklist and announce it."
    loop = {"name": "contract", "kind": "inbox", "source": "work", "when": FILTER}
    model.script(
        call("create_task", name="launch", goal=goal, start=False),
        call("create_loop", task="launch", **loop),
        call("request_grant", task="launch", folders=[str(folder)]),
        say("I am watching for it."),
    )
    await go(page, "Chat")
    await page.get_by_label("Message").fill(goal)
    await press("Send")
    await shows("✓ Task launch (monitoring)", "✓ Loop contract")
    await press("Approve")
    await shows("I am watching for it.")
    await go(page, "Tasks")
    await page.get_by_role("link", name="launch").click()
    await page.get_by_text("Technical details").click()
    await shows(goal, "Monitoring", FILTER, f"write in {folder}")

    async with page.expect_response("**/console/changes"):  # the page is loaded, and listening
        await go(page, "Review")
    await shows("Nothing needs you")
    await page.wait_for_load_state()
    await agent.kill()
    await expect(page.locator("#notice")).to_contain_text("cannot be reached")
    dovecot.deliver(ME, compose("The signed contract", "Here it is.", "legal@acme.example"))
    model.script(
        call("read_file", path=str(checklist)),
        call("write_file", path=str(checklist), content=CHECKED),
        call("send_email", to=["all@example.org"], subject="We launch", body="It is signed."),
    )
    await agent.start()
    await shows("Send mail to all@example.org", "It is signed.", "From Task launch")
    assert (checklist.read_text(), smtp.received) == (CHECKED, [])
    await page.get_by_role("link", name="Why?").click()
    await shows('Loop contract saw "The signed contract"')

    await agent.kill()
    model.script(call("finish", summary="The announcement has gone out."))
    await agent.start()
    await go(page, "Today")
    await press("Approve")
    await go(page, "Tasks")
    await page.get_by_role("link", name="launch").click()
    await shows("The announcement has gone out.")
    assert [mail.recipients for mail in smtp.received] == [["all@example.org"]]
