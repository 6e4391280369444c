import asyncio
import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from aiohttp import web

from agentd.core.channels import File, Outgoing, Recipient
from agentd.core.errors import Invalid, Permanent, Transient
from agentd.core.fields import validated
from agentd.core.messages import Message
from agentd.support.parsers import pool
from connectors.channels import apprise
from connectors.channels.apprise import Apprise
from tests.support.dovecot import PASSWORD
from tests.support.ntfy import Ntfy
from tests.support.plugins import make_services
from tests.support.smtp import SmtpServer
from tests.support.waiting import until


@pytest.fixture
def ntfy(site):
    return Ntfy(site)


@pytest.fixture
def send(tmp_path):
    async def send(urls, text, title=None, **more):
        services = make_services(tmp_path)
        for number, url in enumerate(urls):
            await services.keep_secret(f"url{number}", url)
        named = {"title": title} if title else {}
        channel = Apprise(urls=[f"secret:url{number}" for number in range(len(urls))], **named)
        await channel.send(services, Recipient("", ""), Outgoing("1", text, **more))

    return send


async def test_ntfy_gets_all_of_a_long_text_and_nothing_to_load(send, ntfy, site):
    text = "<b>*a*</b>\\n" + "é🦉x" * 900
    await send([ntfy.url], text)
    assert "".join(ntfy.messages) == text
    assert not any({"X-Markdown", "X-Icon"} & set(request.headers) for request in site.requests)


async def test_mail_holds_text_as_text_and_the_file(send):
    with SmtpServer() as smtp:
        url = f"mailto://me:{quote(PASSWORD)}@127.0.0.1:{smtp.port}?from=a@example.org&to=b@example.org"
        await send([url], "<img src=x> & co", file=File("a.csv", b"1,2"))
    [mail] = smtp.received
    assert mail.recipients == ["b@example.org"]
    text = mail.message.get_body(["plain"]).get_content()
    assert "<img src=x> & co" in text
    html = mail.message.get_body(["html"])
    assert not html or "<img" not in html.get_content()
    [file] = mail.message.iter_attachments()
    assert (file.get_filename(), file.get_payload(decode=True)) == ("a.csv", b"1,2")


async def test_a_refusal_names_the_reference_and_not_the_url(send, ntfy):
    with pytest.raises(Transient, match=r"ntfy \(secret:url0\)") as caught:
        await send([ntfy.url.replace("hush", "wrong")], "Hi")
    assert "tk_" not in str(caught.value)


async def test_one_url_that_works_is_enough(send, ntfy, caplog):
    await send([ntfy.url.replace("hush", "wrong"), ntfy.url], "Hi")
    assert ntfy.messages == ["Hi"]
    assert "secret:url0" in caplog.text


async def test_a_wrong_url_is_a_lasting_failure(send, ntfy):
    with pytest.raises(Permanent, match="secret:url1 must hold one Apprise URL"):
        await send([ntfy.url, "hush"], "Hi")
    assert ntfy.messages == []


async def test_a_silent_service_meets_the_deadline(send, ntfy, site, monkeypatch):
    monkeypatch.setattr(apprise, "SECONDS", 2)
    site.handle("/", lambda _: asyncio.Event().wait())
    with pytest.raises(Transient, match="in time"):
        await send([f"{ntfy.url}&rto=100"], "Hi")


async def test_the_url_is_in_no_argument(send, ntfy, monkeypatch):
    started, start = [], pool.Popen

    def record(*arguments, **options):
        started.append(arguments)
        return start(*arguments, **options)

    monkeypatch.setattr(pool, "Popen", record)
    await send([ntfy.url], "Hi")
    assert json.dumps(started).count("parsers.process") == 1
    assert "hush" not in json.dumps(started)


def test_the_library_stays_out_of_the_daemon():
    code = "import sys, connectors.channels.apprise; sys.exit('apprise' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("urls", [[], ["ntfy://127.0.0.1/alerts"]])
def test_urls_must_be_references(urls):
    with pytest.raises(Invalid, match="urls"):
        validated(Apprise, {"urls": urls})


async def test_an_alert_through_the_daemon(agent, hook, ntfy, monkeypatch):
    monkeypatch.setenv("NTFY_URL", ntfy.url)
    await agent.restart(channels={"phone": {"kind": "apprise", "urls": ["env:NTFY_URL"]}})
    await (await hook())("The door is open")
    await agent.advance("5m")
    await until(lambda: any("The door is open" in text for text in ntfy.messages))


LINK = "https://shop.example/a%20b?c=1"
ALERT = Message("Price fell", "Now **9**", "<b>*x*</b> @all", link=LINK, priority="urgent")


@pytest.mark.parametrize(
    ("message", "options", "shown"),
    [
        (ALERT, "", ("Price fell", ALERT.text.partition("\n")[2], "max", LINK)),
        (Message("Door open", priority="low"), "", ("agentd", "Door open", "low", None)),
        (Message("T" * 300, plain="a"), "", ("agentd", "T" * 300 + "\na", None, None)),
        (Message(plain="a", priority="urgent"), "&priority=min", ("agentd", "a", "min", None)),
        (Message(link=f"{LINK}%26"), "", ("agentd", f"{LINK}%26", None, None)),
        (Message(link="javascript:a()"), "", ("agentd", "javascript:a()", None, None)),
    ],
)
async def test_ntfy_gets_title_priority_and_link(send, ntfy, site, message, options, shown):
    await send([ntfy.url + options], message.text, parts=message)
    [published], [request] = ntfy.published, site.requests
    headers = map(request.headers.get, ["X-Priority", "X-Click"])
    assert (published["title"], published["message"], *headers) == shown


async def test_mail_has_the_title_as_its_subject_and_markdown_as_html(send):
    with SmtpServer() as smtp:
        url = f"mailto://me:{quote(PASSWORD)}@127.0.0.1:{smtp.port}?from=a@example.org&to=b@example.org"
        await send([url], ALERT.text, parts=ALERT, approval=7, title="Home")
    [mail] = smtp.received
    html = mail.message.get_body(["html"]).get_content()
    assert mail.message["Subject"] == "Home: Price fell"
    assert "<strong>9</strong><br><br>&lt;b&gt;*x*&lt;/b&gt;" in html
    assert "Decide: in the console" in html


@pytest.mark.parametrize(
    ("url", "path", "fields"),
    [
        ("gotify://{}/token", "/message", {"title": "Price fell", "priority": 8}),
        ("bark://{}/key", "/push", {"title": "Price fell", "level": "timeSensitive", "url": LINK}),
        (
            "mmost://{}/token",
            "/hooks/token",
            {
                "text": "agentd\n**Price fell**\nNow **9**\n\n"
                f"\\<b\\>\\*x\\*\\</b\\> \\@\u200ball\n<{LINK}>"
            },
        ),
    ],
)
async def test_each_service_gets_its_own_form(send, site, url, path, fields):
    posted = []

    async def take(request):
        posted.append(await request.json())
        return web.json_response({})

    site.handle(path, take)
    await send([url.format(site.host)], ALERT.text, parts=ALERT)
    assert [{name: body.get(name) for name in fields} for body in posted] == [fields]
