import re
import tomllib
from functools import partial

import pytest
from playwright.async_api import expect

from agentd.config.home import Home
from agentd.setup.doctor import Doctor
from tests.channels.conftest import telegram
from tests.support import ntfy
from tests.support.dovecot import PASSWORD
from tests.support.model import ScriptedModel, say
from tests.support.providers.proof import PROOF
from tests.support.smtp import SmtpServer
from tests.support.telegram import BotApi
from tests.support.web import Site, rss

__all__ = ["telegram"]
AGAIN, CALENDAR = "type it again", "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nEND:VCALENDAR\r\n"


@pytest.fixture
def size():
    return "phone"


async def send(owner, path, **fields):
    return await owner.ask("POST", path, fields)


def stored(agent):
    return agent.home.config.read_text(), agent.runtime.secrets.names()


async def test_a_model_is_proved_and_used_and_its_key_stays_with_its_server(agent, owner, model):
    async with ScriptedModel() as new:
        new.key, before = "sk-typed-in-the-form", stored(agent)
        form = {"provider": "local", "model": "scripted", "api_base": new.url}
        new.script(say("No tools here."))
        failed = await send(owner, "/setup/model", **form, api_key=new.key)
        assert "without a valid tool call" in failed.html and stored(agent) == before
        for reference in ("secret:model", "env:OPENAI_API_KEY", "file:/nowhere"):
            answer = await send(owner, "/setup/model", **form, api_key=reference)
            assert "type the value itself" in answer.html
        new.script(*PROOF, say("Hello from the new one."))
        assert "It works" in (await send(owner, "/setup/model", **form, api_key=new.key)).html
        await agent.chat("Hello")
        assert "Hello from the new one" in await owner.read("/chat")
        assert new.key not in await owner.read("/setup/model") + agent.home.config.read_text()

        async with Site() as elsewhere:
            moved = {"api_base": elsewhere.url("/v1")}
            assert (await send(owner, "/setup/model", **form | moved)).status >= 400
            assert elsewhere.requests and new.key not in str(elsewhere.requests)
            elsewhere.requests.clear()
            for provider, name, why in (
                ("anthropic", "claude", "the API key"),
                ("other", "vertex_ai/gemini", "only on the server"),
            ):
                answer = await send(owner, "/setup/model", provider=provider, model=name, **moved)
                assert why in answer.html
            assert not elsewhere.requests


@pytest.mark.slow
async def test_mail_keeps_what_was_typed_and_its_password_at_its_server(
    agent, page, dovecot, user, site
):
    async def submit(**fields):
        for name, value in fields.items():
            await page.locator(f"[name={name}]").fill(value)
        await page.get_by_role("button", name="Try it and save").click()

    before = stored(agent)
    await page.goto(f"{agent.url}/console/setup/mail")
    await submit(
        address=user, imap=dovecot.url.removeprefix("imap://"), password="not-the-password"
    )
    await page.get_by_text("does not use SSL/TLS on that port; choose STARTTLS. Nothing").wait_for()
    await page.get_by_label("Encryption of incoming").select_option("starttls")
    await submit()
    await page.get_by_text("login (Authentication failed.); check the password").wait_for()
    await expect(page.locator("[name=password]")).to_have_value("not-the-password")
    assert stored(agent) == before
    await submit(password=PASSWORD)
    await page.get_by_role("link", name="Continue").click()
    await agent.post("/loops", name="inbox", kind="inbox", source="example")

    await page.get_by_role("link", name=f"Edit {user}").click()
    saved = stored(agent)
    for change in (
        {"imap": f"imap://{site.host}"},
        {"imap": dovecot.url, "smtp": site.host},
    ):
        async with page.expect_response("**/setup/mail") as answer:
            await submit(**change)
        assert AGAIN in await (await answer.value).text()
    await page.get_by_label("Encryption of incoming").select_option("tls")
    await submit(smtp="")
    await page.get_by_text("not the encryption that you chose").wait_for()
    await submit(imap=dovecot.url.removeprefix("imap://"))
    await page.get_by_text(AGAIN).wait_for()
    await page.get_by_label("Encryption of incoming").select_option("starttls")
    with SmtpServer() as smtp:
        await submit(password=PASSWORD, smtp=smtp.url.removeprefix("smtp://"))
        await page.get_by_text(re.compile("outgoing mail at .* does not use SSL/TLS")).wait_for()
        assert stored(agent) == saved
        await page.get_by_label("Encryption of outgoing").select_option("starttls")
        await submit()
        await page.get_by_role("link", name="Continue").click()
        assert agent.runtime.settings.mail["example"].smtp == smtp.url and not smtp.received
    await page.get_by_role("button", name="Remove").click()
    await page.get_by_text("can watch your inbox").wait_for()
    assert not agent.runtime.settings.mail


async def test_a_calendar_is_added_moved_and_removed(agent, owner, site):
    url = site.serve("/private-4f2a.ics", CALENDAR, content_type="text/calendar")
    await agent.restart(mail={"a": {"address": "a@b.test", "password": "secret:calendar-home"}})
    form = {"name": "home", "user": "me", "password": "calendar-password"}
    assert "Saved" in (await send(owner, "/setup/calendars", **form, url=url)).html
    assert [*agent.runtime.secrets.names()] == ["calendar-home-2"]  # the mail server gets none
    pages = await owner.read("/setup") + await owner.read("/setup/calendar?name=home")
    assert "home" in pages and "private-4f2a" not in pages
    assert "another name" in (await send(owner, "/setup/calendars", **form, url=url)).html
    async with Site() as elsewhere:
        url = elsewhere.serve("/a.ics", CALENDAR, content_type="text/calendar")
        form = {"name": "home", "replace": "true", "url": url}
        assert AGAIN in (await send(owner, "/setup/calendars", **form, user="me")).html
        assert not elsewhere.requests
        assert "Saved" in (await send(owner, "/setup/calendars", **form)).html
        assert not any("Authorization" in request.headers for request in elsewhere.requests)
    assert (await send(owner, "/do/setup/calendars/home/remove")).status == 204
    assert not agent.runtime.settings.calendars
    await send(owner, "/setup/calendars", name="My calendar", url=site.url("/private-4f2a.ics"))
    assert [*agent.runtime.settings.calendars] == ["my-calendar"]


async def test_a_chat_app_is_added_paired_tested_unpaired_and_removed(agent, owner, page, site):
    async def press(name):
        await page.get_by_role("button", name=name, exact=True).click()

    async with BotApi() as bot:
        await page.goto(f"{agent.url}/console/setup/chat")
        await page.get_by_text("More choices").click()
        await page.get_by_label("API").fill(bot.url)
        await page.get_by_label("token").fill("7001:wrong")
        await press("Try it and save")
        await page.get_by_text("Telegram answered 401").wait_for()
        await page.get_by_label("token").fill(bot.token)
        await press("Try it and save")
        await page.get_by_role("link", name="Continue").click()
        await press("Pair")
        code, chat = await page.locator(".code").inner_text(), {"id": 42, "type": "private"}
        bot.push(message={"message_id": 1, "from": {"id": 42}, "chat": chat, "text": code})
        await press("Send a test")
        await page.get_by_text("Sent", exact=True).wait_for()
        assert "agentd can reach you here." in [message["text"] for message in bot.sent]
        await expect(page.locator(".code")).to_have_count(0)

        moved = await send(owner, "/setup/channels", kind="telegram", api_base=site.url())
        assert AGAIN in moved.html and not site.requests
        await send(owner, "/do/secrets", name="chat-telegram", value=bot.token, replace="true")
        await send(owner, "/setup/channels/telegram/pair")
        await press("Unpair")
        await page.get_by_role("button", name="Pair", exact=True).wait_for()
        warned = [each["text"] for each in bot.sent if "If that is not you" in each["text"]]
        for deed, text in zip(("adding", "a secret", "a code", "unpairing"), warned, strict=True):
            assert deed in text
        await press("Remove")
        await page.get_by_text("Add one to get alerts").wait_for()
        assert await agent.items("/channels") == []


@pytest.mark.slow
async def test_an_ntfy_topic_is_told_once_and_no_field_names_a_secret(agent, owner, tmp_path):
    async with ntfy.Server(tmp_path, auth_default_access="read-write") as server:
        send_form = partial(send, owner, "/setup/channels", kind="ntfy", server=server.url)
        assert "value itself" in (await send_form(topic="env:A")).html
        first, again = await send_form(), await send_form()
        topic = await agent.runtime.secrets.resolve("secret:chat-ntfy-topic")
        assert topic in first.html and "Saved" in again.html and topic not in again.html
        await agent.stop()


async def test_secrets_are_written_and_never_read(agent, owner, site):
    name, secrets = {"name": "key"}, agent.runtime.secrets
    assert (await send(owner, "/do/secrets", **name, value="first-value")).status == 204
    assert (await send(owner, "/do/secrets", **name, value="by-mistake")).status == 409
    await secrets.set("proxy", site.url().rstrip("/"))
    options = {"headers": {"X-Key": "secret:key"}, "proxy": "secret:proxy"}
    source = site.serve("/feed", rss("Old"))
    loop = await agent.post("/loops", name="news", kind="feed", source=source, options=options)
    await send(owner, "/do/secrets", **name, value="second-value", replace="true")
    await agent.post("/loops/news/poll")
    assert site.requests[-1].headers["X-Key"] == "second-value"
    moved = await send(owner, "/do/secrets", name="proxy", value="http://a.test", replace="true")
    assert "sends other secrets" in moved.html
    shown = await owner.read("/setup/secrets") + str(await agent.items("/secrets"))
    assert f"/console/loops/{loop['id']}" in shown and "second-value" not in shown
    await send(owner, "/do/secrets/key/remove")
    assert "key" not in secrets.names() and "Missing" in await owner.read("/setup/secrets")


async def test_a_secret_from_systemd_is_not_seemingly_replaced(agent, tmp_path, monkeypatch):
    (folder := tmp_path / "credentials").mkdir()
    (folder / "key").write_text("from-systemd")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))
    await agent.restart()
    answer = await agent.request("POST", "/secrets", {"name": "key", "value": "x", "replace": True})
    assert answer.status == 409 and not agent.home.secrets_file.exists()


async def test_a_read_only_configuration_is_told_before_anything_is_tried(agent, owner, site):
    agent.home.config.chmod(0o400)
    answer = await send(owner, "/setup/calendars", url=site.url(), user="me", password="typed-1")
    assert "read-only" in answer.html and not site.requests and not agent.runtime.secrets.names()


async def test_one_save_stores_all_that_was_changed_or_nothing(agent, page):
    async def save():
        async with page.expect_response(lambda each: each.request.method == "POST") as answer:
            await page.get_by_role("button", name="Save").click()
        return await answer.value

    before = stored(agent)
    await page.goto(f"{agent.url}/console/setup/preferences")
    await page.get_by_label("Quiet from").fill("22:00")
    assert "both times" in await (await save()).text()
    await page.get_by_label("Quiet until").fill("07:00")
    await page.get_by_label("Time zone").select_option("Asia/Tokyo")
    await page.get_by_label("in dollars").fill("lots")
    assert "daily cap: write a number" in await (await save()).text() and stored(agent) == before
    await page.get_by_label("in dollars").fill("0,50")
    await agent.post("/settings", name="daily_tokens", value="777")  # elsewhere, meanwhile
    assert (await save()).status == 204
    now = agent.runtime.settings
    assert (now.attention.quiet_hours, now.timezone) == ("22:00-07:00", "Asia/Tokyo")
    assert (now.budget.daily_usd, now.budget.daily_tokens) == (0.5, 777)
    await expect(page.get_by_label("in tokens")).to_have_value("777")
    await page.get_by_label("Turn quiet hours off").check()
    assert (await save()).status == 204
    assert not tomllib.loads(agent.home.config.read_text()).get("attention")
    await expect(page.get_by_label("Turn quiet hours off")).not_to_be_checked()
    await expect(page.get_by_label("Quiet from")).to_have_value("")


async def test_routes_are_saved_and_a_backup_is_listed(agent, owner, telegram):
    await agent.restart(channels={"phone": telegram.settings()})
    assert 'name="was.route."' in (await owner.ask("GET", "/setup/preferences")).html
    form = {"was.route.": "", "route.": "phone", "new_tag": "home"}
    assert "tick an app" in (await send(owner, "/setup/preferences", **form)).html
    assert (await send(owner, "/setup/preferences", **form, new_route="phone")).status == 204
    assert sorted(each.tags for each in agent.runtime.settings.routes) == [[], ["home"]]
    await send(owner, "/setup/preferences", name="timezone", value="Asia/Tokyo")
    assert agent.runtime.settings.timezone == "Asia/Tokyo"
    assert "Nothing new" in (await send(owner, "/setup/reload")).html
    assert "backup is made" in (await send(owner, "/setup/backups")).html
    [backup] = await agent.items("/backups")
    assert backup["file"] in await owner.read("/setup/backups")


@pytest.mark.slow
async def test_the_check_up_shows_each_part_and_where_to_mend_it(agent, model, page, site):
    await agent.restart(calendars={"home": {"url": site.url("/gone.ics")}})
    model.script(*PROOF)
    await page.goto(f"{agent.url}/console/setup/check")
    await page.get_by_role("button", name="Check everything").click()
    await page.get_by_role("progressbar").wait_for()
    await page.get_by_text("need a look").wait_for()
    verdict = await page.locator(".verdict").bounding_box()
    assert verdict["y"] < (await page.locator("#found-daemon").bounding_box())["y"]
    await page.get_by_text("The calendar “home”").wait_for()
    await page.get_by_text("can call tools").wait_for()
    await page.get_by_role("link", name="the calendars").wait_for()
    assert "`" not in await page.locator("#findings").inner_text()


def test_the_check_up_tells_the_owners_time(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTD_HOME", str(tmp_path))
    (home := Home.find()).config.write_text('timezone = "Asia/Tokyo"')
    found = {each["check"]: each for each in Doctor(home, 30, {}, False).examine("computer")}
    assert " JST" in found["clock"]["detail"]


async def test_a_models_price_can_be_stated(agent, owner):
    async with ScriptedModel() as new:
        form = {"provider": "local", "model": "scripted", "api_base": new.url}
        form["usd_per_million_input"] = "0"
        assert "both input and output" in (await send(owner, "/setup/model", **form)).html
        new.script(*PROOF)
        await send(owner, "/setup/model", **form, usd_per_million_output="$1,50")
    assert "are now $0 and $1.5." in await owner.read("/setup/model")
    assert "price is not known" not in await owner.read("/new-task")
