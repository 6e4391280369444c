"""No form shows a stored secret, or sends it to a new address."""

import base64
import html
import json
import subprocess

import pytest
import tomlkit
import trustme

from agentd.gate import requests
from agentd.gate.rows import Approval
from tests.support.model import call, say
from tests.support.mosquitto import Mosquitto
from tests.support.web import Site, rss

KEY, REFUSAL = "the-stored-key-1234", "never sends a stored secret"
HEADER = {"headers": {"X-Key": "secret:key"}}


@pytest.fixture
async def elsewhere():
    async with Site() as site:
        site.serve("/feed", rss("Old"))
        yield site


@pytest.fixture(autouse=True)
async def entrusted(agent, site):
    await agent.runtime.secrets.set("key", KEY)
    source = site.serve("/feed", rss("Old"))
    await agent.post("/loops", name="news", kind="feed", source=source, options=HEADER, tags=["a"])


async def edit(owner, path, /, **fields):
    return await owner.ask("POST", f"/do{path}", fields)


async def test_no_form_of_a_loop_takes_a_secret_elsewhere(
    agent, owner, site, elsewhere, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "key").write_text(KEY)
    new = {"name": "new", "kind": "feed", "source": elsewhere.url("/feed")}
    same, header = new | {"source": site.url("/feed")}, 'headers = {X-Key = "secret:key"}\n'
    login = {"url": f"mqtt://me@{elsewhere.host}/a", "payload": "a", "password": "secret:key"}
    publish = {"tool": "publish", "arguments": login}
    tries = [
        ("/loops/news/edit", {"source": new["source"]}),
        ("/loops/news/edit", {"source": f"https://{site.host}/feed"}),
        ("/tags/a/loops/edit", {"changes": _toml(do=[publish])}),
        ("/apply", {"loop": json.dumps(new | {"options": HEADER})}),
        ("/loops", new | {"do": json.dumps(publish)}),
        ("/loops", new | {"kind": "mqtt", "source": login["url"], "options": 'password="env:A"'}),
        ("/loops", same | {"options": f'{header}proxy = "{elsewhere.url()}"'}),
        ("/loops", same | {"options": f'{header}ca_file = "{tmp_path}/key"'}),
        ("/loops", same | {"options": 'headers = {X-Key = "secret:key", Host = "other"}'}),
        ("/tasks", {"name": "t", "goal": "g", "code": _toml(**_code(tmp_path / "repo"))}),
    ]
    for reference in ("secret:key", "env:OPENAI_API_KEY", f"file:{tmp_path}/key"):
        for options in (
            f'headers = "Authorization: Bearer {reference}"',
            f'user = "me"\npassword = "{reference}"',
        ):
            paths = ("/loops", "/preview", "/choices")
            tries += [(path, new | {"options": options}) for path in paths]
    for path, fields in tries:
        answer = await edit(owner, path, **fields)
        assert answer.status >= 400 and REFUSAL in answer.html, (path, fields, answer.html)
    recipe = base64.b64encode(_toml(loop=[new | {"options": HEADER}]).encode()).decode()
    upload = {"filename": "recipe.toml", "content": recipe, "confirmed": "true"}
    assert REFUSAL in (await owner.ask("POST", "/recipes/apply", upload)).html
    await agent.settle()
    assert not elsewhere.requests
    # The command is not held to it.
    await agent.post("/loops", **new, options=HEADER)
    assert elsewhere.requests[0].headers["X-Key"] == KEY


async def test_a_secret_goes_on_to_its_origin_and_a_typed_one_anywhere(owner, site, elsewhere):
    moved = site.serve("/moved", rss("Old"))
    assert (await edit(owner, "/loops/news/edit", source=moved, every="2h")).status == 204
    assert (site.requests[-1].path, site.requests[-1].headers["X-Key"]) == ("/moved", KEY)
    typed = {"source": elsewhere.url("/feed"), "options": {"headers": {"X-Key": "typed-just-now"}}}
    loop = {"name": "news", "kind": "feed"} | typed
    assert (await edit(owner, "/apply", loop=json.dumps(loop))).status == 204
    assert {request.headers["X-Key"] for request in elsewhere.requests} == {"typed-just-now"}


@pytest.mark.slow
async def test_an_edited_approval_keeps_its_secret_at_its_address(agent, owner, model, tmp_path):
    async with Mosquitto(tmp_path / "broker", trustme.CA().issue_cert("127.0.0.1")) as broker:
        await agent.post("/loops", name="door", kind="mqtt", source=broker.url("door"))
        url = f"mqtt://me@127.0.0.1:{broker.port}/lamp"
        model.script(call("publish", url=url, payload="on", password="secret:key"), say("Done."))
        await agent.chat(f"Use {url}")
        [approval] = await agent.items("/approvals?state=pending")
        path = f"/approvals/{approval['id']}/approve"
        moved = f"mqtt://me@127.0.0.1:{broker.guarded_port}/lamp"
        for changes in ({"url": moved}, {"password": "env:OPENAI_API_KEY"}):
            assert REFUSAL in (await edit(owner, path, arguments=_toml(**changes))).html
        assert (await edit(owner, path, arguments='payload = "off"')).status == 204
        await agent.stop()


async def test_no_form_brings_a_command_and_an_old_one_shows_no_secret(agent, owner, tmp_path):
    line = f"grep value {agent.runtime.home.secrets_file}"
    await agent.post("/loops", name="old", kind="command", source=line)
    new = {"name": "new", "kind": "command", "source": f"touch {tmp_path}/ran"}
    upload = {
        "filename": "a.toml",
        "content": base64.b64encode(_toml(loop=[new]).encode()).decode(),
    }
    for path, fields in [
        ("/do/loops", new),
        ("/do/preview", new),
        ("/do/apply", {"loop": json.dumps(new)}),
        ("/do/loops/old/edit", {"source": new["source"]}),
        ("/new-loop/preview", new | {"job": "other", "full": "yes"}),
        ("/recipes/apply", upload | {"confirmed": "true"}),
    ]:
        assert "could read your secrets" in (await owner.ask("POST", path, fields)).html, path
    assert not (tmp_path / "ran").exists()

    assert (await edit(owner, "/loops/old/edit", every="2h")).status == 204
    assert (await edit(owner, "/loops", name="disk", kind="probe", source="disk:/")).status == 204
    for disk in (f"/$(touch {tmp_path}/ran)", "/"):
        recipe = {"recipe": "home-server", "input.disk": disk, "confirmed": "true"}
        await owner.ask("POST", "/recipes/apply", recipe)
    assert (await agent.get("/loops/disk-root"))["kind"] == "command"
    assert not (tmp_path / "ran").exists()

    form = {"job": "other", "kind": "command", "source": line, "full": "yes"}
    shown = [await owner.read("/loops/old")]
    for path, fields in ("/loops/old/try", {}), ("/new-loop/preview", form):
        shown.append((await owner.ask("POST", path, fields)).html)
    assert [("[secret]" in html, KEY in html) for html in shown] == [(True, False)] * 3


@pytest.mark.slow
async def test_sharing_a_folder_does_not_share_the_secrets_in_it(agent, owner, model, tmp_path):
    (tmp_path / "key").write_text(KEY)
    (tmp_path / "note").write_text("harmless")
    await agent.runtime.secrets.resolve(f"file:{tmp_path}/key")
    files = f"{tmp_path}/note {tmp_path}/key {agent.runtime.home.secrets_file}"
    await edit(owner, "/devices/local/share", path=str(tmp_path), access="exec")
    model.script(call("run_command", command=f"cat {files} | tr a-z A-Z"), say("Done."))
    await agent.chat("Read them")
    assert "HARMLESS" in str(model.requests[-1]) and KEY.upper() not in str(model.requests[-1])

    await edit(owner, "/devices/local/share", path="/proc")
    model.script(call("search_files", path="/proc/self/environ", words=KEY), say("Done."))
    await agent.chat("Search it")
    assert "a place for credentials" in str(model.requests[-1])


async def test_a_command_can_still_be_asked_for_in_chat_and_approved(agent, owner, model):
    model.script(call("create_loop", name="up", kind="command", source="echo 1"), say("Done."))
    await owner.ask("POST", "/chat", json.dumps({"text": "Watch it"}))
    [approval] = await agent.items("/approvals?state=pending")
    assert "with your rights, and can read your secrets" in await owner.read("/review")
    await edit(owner, f"/approvals/{approval['id']}/approve")
    await agent.settle()
    assert (await agent.get("/loops/up"))["value"] == 1


def _code(repo):
    subprocess.run(["git", "init", "-q", repo], check=True)
    return {"repo": str(repo), "agent": "codex", "credential": "secret:key"}


def _toml(**values):
    return tomlkit.dumps(values)


@pytest.mark.parametrize("way", ["source", "action"])
async def test_a_request_says_where_it_sends_a_secret(agent, owner, model, site, way):
    login, url = {"password": "secret:key"}, f"mqtt://me@{site.host}/door"
    publish = {"url": url, "payload": "open", **login}
    do = [{"tool": "publish", "arguments": publish}]
    calls = {
        "source": call("create_loop", name="door", kind="mqtt", source=url, options=login),
        "action": call("create_loop", name="door", kind="webhook", do=do),
    }
    model.script(calls[way], say("Done."))
    await agent.chat(f"Use {url}")
    [approval], said = agent.runtime.db.every(Approval), f"sends your secret key to {site.host}"
    assert said in await owner.read("/review")
    assert said in requests.message(agent.runtime.db, approval, "Asks").title


async def test_no_page_shows_a_secret_that_a_webhook_repeats(agent, owner):
    url = (await agent.post("/loops", name="hook", kind="webhook", batch="0s"))["url"]
    odd = "tail<&'\">of-a-key"
    for name, value in {"odd": odd, "address": url, "word": "console"}.items():
        await agent.runtime.secrets.set(name, value)
    said = {"title": f"{KEY} {odd}", "url": f"https://example.org/?k={KEY}", "x": html.escape(odd)}
    await agent.send(url, json=said)
    await agent.settle()
    event = (await agent.items("/events?loop=hook"))[0]
    for path in ("/alerts", "/loops/hook", f"/why/{event['id']}"):
        page = await owner.read(path)
        assert "[secret]" in page and KEY not in page and "of-a-key" not in page
        assert 'href="/console/loops"' in page
    assert url in await owner.read("/loops/hook")


async def test_a_form_never_stores_what_stands_for_a_secret(agent, owner):
    goal = "Log in with stored-later"
    task = await agent.post("/tasks", name="job", goal=goal, start=False)
    await agent.runtime.secrets.set("later", "stored-later")
    path, shown = f"/tasks/{task['id']}/edit", "Log in with [hidden secret]"
    assert f">{shown}</textarea>" in await owner.read(path)
    assert (await owner.ask("POST", path, {"goal": shown, "done_when": "In"})).status == 200
    assert "Type the value" in (await owner.ask("POST", path, {"goal": f"{shown} now"})).html
    stored = await agent.get("/tasks/job")
    assert (stored["goal"], stored["done_when"]) == (goal, "In")


async def test_a_loop_keeps_a_hidden_secret_when_the_rest_is_edited(agent, page, site):
    source = site.serve("/feed", rss("Old")) + f"?key={KEY}"
    await agent.post("/loops", name="keyed", kind="feed", source=source, mentions=["a"])
    await page.goto(f"{agent.url}/console/loops/keyed/edit")
    assert KEY not in await page.content()
    await page.locator("[name=mentions]").fill("postgres")
    await page.get_by_role("button", name="Save").click()
    await page.wait_for_url(lambda url: not url.endswith("/edit"))
    loop = await agent.get("/loops/keyed")
    assert (loop["source"], loop["mentions"]) == (source, ["postgres"])
