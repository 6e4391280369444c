"""Sources behind a login, as the owner sets them up."""

import asyncio
import hashlib
import json
from dataclasses import replace
from urllib.request import parse_http_list, parse_keqv_list

import pytest
import trustme
from aiohttp import web

from agentd.core.errors import Permanent
from agentd.core.http import Response
from agentd.watch.rows import Loop
from connectors.pages.reading import Reading
from loops.calendar import Calendar
from tests.support.model import call, say
from tests.support.plugins import Watcher, make_services
from tests.support.ports import free_port
from tests.support.radicale import Radicale, event, ics
from tests.support.waiting import until
from tests.support.web import Site, post, rss, rss_of

TOKEN = "planted-token-1"
MEETING = ics(event("Meeting", ":20200101T100000Z", "RRULE:FREQ=DAILY"))


async def create(agent, source, kind="feed", name="x", **options):
    return await agent.post("/loops", name=name, kind=kind, source=source, options=options)


@pytest.fixture
async def nginx(tmp_path):
    """With TLS from a private CA, a Basic login and gzip."""
    ca, port = trustme.CA(), free_port()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "key.pem")
    files = {"feed.xml": rss("Old"), "page.html": "<p>Hello</p>", "dates.ics": MEETING}
    for name, text in (files | {"users": f"me:{{PLAIN}}{TOKEN}\n"}).items():
        (tmp_path / name).write_text(text)
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{
            access_log off; gzip on; gzip_types *; gzip_min_length 1;
            {" ".join(f"{name}_temp_path {tmp_path}/temp;" for name in temporary)}
            server {{
                listen 127.0.0.1:{port} ssl; root {tmp_path};
                ssl_certificate {tmp_path}/key.pem; ssl_certificate_key {tmp_path}/key.pem;
                auth_basic Members; auth_basic_user_file {tmp_path}/users;
            }}
        }}""")
    arguments = "-p", tmp_path, "-e", tmp_path / "errors", "-c", tmp_path / "nginx.conf"
    process = await asyncio.create_subprocess_exec("nginx", *arguments)
    try:
        await until((tmp_path / "pid").exists)
        yield f"https://127.0.0.1:{port}"
    finally:
        process.kill()
        await process.wait()


@pytest.mark.slow
async def test_watch_tells_the_kind_behind_a_login(agent, nginx, tmp_path):
    ca, login = "--option=ca_file=ca.pem", ("--option=user=me", f"--option=password={TOKEN}")
    assert "`ca_file`" in str(await agent.cli("watch", f"{nginx}/feed.xml", cwd=tmp_path))
    assert "`user` and" in str(await agent.cli("watch", f"{nginx}/feed.xml", ca, cwd=tmp_path))
    for kind, file in {"feed": "feed.xml", "page": "page.html", "calendar": "dates.ics"}.items():
        said = await agent.cli("watch", f"{nginx}/{file}", "--name", kind, ca, *login, cwd=tmp_path)
        loop = await agent.get(f"/loops/{kind}")
        assert (loop["kind"], loop["error"]) == (kind, None), said
        assert TOKEN not in str([said, loop])


@pytest.mark.slow
async def test_a_probe_and_a_script_log_in(agent, nginx, tmp_path):
    access = {"ca_file": str(tmp_path / "ca.pem"), "user": "me", "password": TOKEN}
    program = f"def check(_):\n    return [{{'title': fetch('{nginx}/page.html')}}], None"

    async def preview(kind, source, **options):
        found = await agent.post("/preview", name="x", kind=kind, source=source, options=options)
        return json.dumps(found["items"])

    assert " is up" in await preview("probe", f"{nginx}/page.html", **access)
    assert "`password`" in await preview("probe", nginx, ca_file=access["ca_file"])
    assert "Hello" in await preview("script", program, hosts=nginx, **access)
    assert not agent.runtime.secrets.names()


@pytest.mark.slow
async def test_watch_finds_a_caldav_account(agent, tmp_path):
    async with Radicale(tmp_path / "dav") as server:
        await server.send("MKCALENDAR", "work/")
        login = f"--option=user={server.user}", f"--option=password={server.password}"
        said = await agent.cli("watch", server.url(), "--name=x", *login)
        loop = await agent.get("/loops/x")
    assert (loop["kind"], loop["error"]) == ("calendar", None), said


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
async def test_a_digest_login(agent, site, algorithm):
    def digest(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    async def guarded(request):
        scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Digest":
            given = parse_keqv_list(parse_http_list(rest))
            who, what = digest("me", "DAV", TOKEN), digest(request.method, request.raw_path)
            if given["response"] == digest(who, "n", given["nc"], given["cnonce"], "auth", what):
                return web.Response(text=MEETING)
        challenge = f'Digest realm="DAV",qop="auth",nonce="n",algorithm={algorithm}'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    url = site.handle("/me@home", guarded).replace("@", "%40") + "?export=a%2Fb"
    assert not (await create(agent, url, "calendar", user="me", password=TOKEN))["error"]
    refused = await create(agent, url, "calendar", "y", user="me", password="another")
    assert "refused the login" in refused["error"]


async def test_typed_secrets_reach_no_event_alert_or_export(agent, site):
    async def echo(request):
        said = f"{request.headers['Authorization']} {request.headers['Cookie']}"
        return web.Response(text=rss(f"{len(site.requests)} {said}"))

    headers = {"Authorization": f"Bearer {TOKEN}", "Cookie": "id=planted-2", "X-Version": "2026-01"}
    loop = await create(agent, site.handle("/", echo), headers=headers)
    await agent.advance("20m")
    assert {name: site.requests[-1].headers[name] for name in headers} == headers
    events, told, export = (
        await agent.items("/events"),
        await agent.told(),
        await agent.get("/export"),
    )
    assert "Bearer [secret] [secret]" in events[0]["title"] and told
    assert "2026-01" in str(export)
    titles = [event["title"] for event in events]
    assert "planted" not in str([loop, titles, events[0]["text"], told, export])

    entry = {"name": "x", "kind": "feed", "source": site.url(), "options": {"headers": headers}}
    names = agent.runtime.secrets.names()
    await agent.post("/apply", loop=[entry])
    assert (await agent.get("/loops/x"))["options"] == loop["options"]
    assert agent.runtime.secrets.names() == names


async def test_headers_add_up_on_the_command_line(agent, site):
    url = site.serve("/", rss("Old"))
    await agent.cli("watch", url, "--name=x", "--option=headers=A: 1", "--option=headers=B: x: y")
    await agent.cli("loop", "set", "x", "--option=headers=a:", '--option=headers={"C": 3}')
    assert (await agent.get("/loops/x"))["options"] == {"headers": {"B": "x: y", "C": "3"}}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"headers": "no colon"}, "Name: value"),
        ({"headers": {"A": "1\r\nB: 2"}}, "one line"),
        ({"headers": {"A B": "1"}}, "name has only"),
        ({"headers": {"Content-Length": "1"}}, "set for you"),
        ({"user": "me"}, "both"),
        ({"user": "me:word", "password": "x"}, "colon"),
        ({"proxy": "socks5://localhost:1"}, "an HTTP proxy"),
        ({"render": True, "headers": "A: 1"}, "the browser takes no"),
    ],
)
async def test_wrong_options_are_refused(agent, site, options, fix):
    loop = {"name": "x", "kind": "page", "source": site.url(), "options": options}
    answer = await agent.request("POST", "/loops", loop)
    assert answer.status == 400 and fix in str(answer)
    assert not site.requests and not agent.runtime.secrets.names()


async def test_open_sends_the_login_only_to_the_sources_origin(agent, site):
    async with Site() as other:
        url = site.serve("/", rss("Old"))
        options = {"headers": {"X-Api-Key": TOKEN}}
        await agent.post("/loops", name="x", kind="feed", source=url, open=True, options=options)
        site.serve("/", rss_of(post("New", link=site.serve("/a", "Members only"))))
        await agent.advance("20m")
        assert "Members only" in (await agent.items("/events"))[0]["text"]
        assert site.requests[-1].path == "/a" and site.requests[-1].headers["X-Api-Key"] == TOKEN
        site.serve("/", rss_of(post("Newer", link=site.redirect("/b", other.serve("/")))))
        await agent.advance("20m")
        assert site.requests[-1].path == "/b" and not other.requests


async def test_a_script_keeps_cookies_and_gives_its_token_to_the_first_host(agent, site):
    async with Site() as other:
        site.serve("/a", status=302, headers={"Location": site.serve("/b"), "Set-Cookie": "id=1"})
        fetches = f"fetch('{site.url('/a')}'), fetch('{other.serve('/')}')"
        program = f"def check(_):\n    {fetches}\n    return [], None"
        await create(agent, program, "script", hosts=[site.host, other.host], headers="Key: word-1")
    assert [site.requests[1].headers[name] for name in ("Cookie", "Key")] == ["id=1", "word-1"]
    assert not {"Cookie", "Key"} & set(other.requests[0].headers)


async def test_the_owner_is_asked_where_a_secret_would_go(agent, site, model):
    await agent.runtime.secrets.set("api", TOKEN)
    url, options = site.serve("/", rss("Old")), {"headers": {"X-Key": "secret:api"}}
    model.script(call("create_loop", name="x", kind="feed", source=url, options=options), say("Ok"))
    await agent.chat(f"Watch {url}")
    (asked,) = await agent.items("/approvals?state=pending")
    assert f"sends your secret api to {site.host}" in str(asked)
    assert not site.requests


@pytest.mark.parametrize(
    ("source", "home", "allowed"),
    [
        ("https://caldav.icloud.com/", "https://p42-caldav.icloud.com:443/1/", True),
        ("https://caldav.icloud.com/", "http://p42-caldav.icloud.com/1/", False),
        ("https://caldav.icloud.com/", "https://p42-caldav.icloud.com.a.test/1/", False),
        ("https://dav.a.test/", "https://p42-caldav.icloud.com/1/", False),
    ],
)
async def test_icloud_alone_may_pass_the_login_to_its_second_host(tmp_path, source, home, allowed):
    def answer(inner):
        names = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'
        return f"<multistatus {names}><response>{inner}</response></multistatus>".encode()

    class Mock:
        async def request(self, url, *, method, headers, **_):
            assert headers["Authorization"].startswith("Basic ") and (allowed or url == source)
            if method == "REPORT":
                inner = f"<c:calendar-data>{MEETING}</c:calendar-data>"
            elif url == home:
                inner = "<href>/1/work/</href><resourcetype><c:calendar/></resourcetype>"
            else:
                inner = f"<c:calendar-home-set><href>{home}</href></c:calendar-home-set>"
            return Response(207, {}, answer(inner), url)

    services = replace(make_services(tmp_path), http=Mock())
    await services.keep_secret("word", TOKEN)
    watcher = Watcher(Calendar(user="me", password="secret:word"), services, source)
    if allowed:
        await watcher.check()
        assert watcher.found.items[0].title.startswith("Meeting")
    else:
        with pytest.raises(Permanent, match="if you trust it"):
            await watcher.check()


@pytest.mark.parametrize("options", [{"select": "p"}, {"each": "p"}])
async def test_a_page_keeps_no_echoed_token_nor_a_cut_one(agent, site, options):
    page = f"<title>{TOKEN}</title><p>{'x' * 69} {TOKEN}</p>"
    url = site.serve("/", page, content_type="text/html")
    loop = await create(agent, url, "page", headers={"X-Api-Key": TOKEN}, **options)
    checkpoint = agent.runtime.db.get(Loop, loop["id"]).checkpoint
    reading = checkpoint.get("reading") and Reading.load(checkpoint["reading"])
    assert "[secret]" in loop["current"]
    assert "planted" not in str([loop["current"], checkpoint, reading])


async def test_the_choices_of_a_guess_show_no_token(agent, site):
    page = "<h1>Boots</h1><p>planted for <b id=a>$48.00</b></p><p><b id=b>$52.00</b></p>"
    source, options = site.serve("/", page, content_type="text/html"), {"headers": "Key: planted"}
    spec = {"name": "x", "kind": "page", "source": source, "when": "event.data.new < 40"}
    shown = str((await agent.post("/preview", **spec, options=options))["sample"])
    assert "[secret] for $48" in shown and "planted" not in shown


async def test_one_cookie_of_several_is_hidden_and_a_preference_is_not(agent, site):
    cookies = f"zone=Europe/Amsterdam; session={TOKEN}; x=planted0123456789abcdef"
    await create(agent, site.serve("/", rss("Old")), headers={"Cookie": cookies})
    site.serve("/", rss(f"Europe/Amsterdam {TOKEN} planted0123456789abcdef"))
    await agent.advance("20m")
    assert (await agent.items("/events"))[0]["title"] == "Europe/Amsterdam [secret] [secret]"


async def test_a_typed_cookie_beside_a_reference_is_not_stored_openly(agent, site):
    await agent.runtime.secrets.set("one", "another-value")
    options = {"headers": {"Cookie": f"auth=secret:one; session={TOKEN}"}}
    loop = {"name": "x", "kind": "feed", "source": site.serve("/", rss("Old")), "options": options}
    answer = await agent.request("POST", "/loops", loop)
    assert answer.status == 400 and "secret:NAME" in str(answer) and TOKEN not in str(answer)
