import re
import subprocess
import sys

import pytest

from agentd.console import charts
from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.messages import Message
from agentd.core.settings import Settings
from agentd.gate.rows import Action
from agentd.messaging.rows import Notification
from agentd.watch.rows import Loop
from tests.console.helpers import SECTIONS, furnish
from tests.support.model import call, say
from tests.watch.test_judge import judge

LOADED_ON_USE = """
    agentd.console. jinja2 markdown difflib wave connectors.mail connectors.forges.tools
    agentd.api.metrics agentd.documents.planning agentd.gate.provenance agentd.messaging.explain
    agentd.messaging.faults.reports agentd.models.speech.transcribing agentd.runs.attempts
    agentd.runs.undoing agentd.support.formats.excel agentd.support.formats.pdf agentd.support.oauth
    agentd.support.schedules agentd.tasks.code.setup agentd.tools.code agentd.tools.plans
"""


def test_the_daemon_loads_none_of_it_nor_other_unused_features():
    code = "import sys, agentd.daemon as d, agentd.plugins as p; p.tools_for(d.Settings())"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = subprocess.check_output(command, text=True).split()
    assert "agentd.console" in loaded
    assert not [name for name in loaded if name.startswith(tuple(LOADED_ON_USE.split()))]


async def test_every_page_needs_a_session(visitor):
    for path in [*SECTIONS, "/changes", "/tasks/any/file"]:
        answer = await visitor.ask("GET", path)
        assert (answer.status, "agentd console" in answer.html) == (401, True)
    assert (await visitor.ask("POST", "/do/kill")).status == 401
    await visitor.sign_in()
    for path in SECTIONS:
        answer = await visitor.ask("GET", path)
        assert answer.status == 200
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


async def test_a_link_survives_a_preview_and_works_once(agent, visitor):
    link = (await agent.cli("console")).out.split()[-1]
    await visitor.read(link.partition("/console")[2])
    code = f"agentd_session={link.partition('=')[2]}"
    assert (await visitor.ask("GET", "", Cookie=code)).status == 401
    cookie = (await visitor.sign_in(link)).cookies["agentd_session"]
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", "")
    assert (await visitor.sign_in(link)).status == 401


async def test_links_and_sessions_expire(agent, owner):
    link = (await agent.post("/console/links"))["url"]
    await agent.advance("10m")
    assert (await owner.sign_in(link)).status == 401
    await agent.advance("29d")
    await owner.read("")
    await agent.advance("1d")
    assert (await owner.ask("GET", "")).status == 401


async def test_a_form_needs_its_token_origin_and_host(agent, owner):
    for wrong in ({"X-CSRF-Token": ""}, {"Origin": "https://other.test"}, {"Host": "other.test"}):
        assert (await owner.ask("POST", "/do/pause", **wrong)).status == 403
    assert (await owner.ask("GET", "/do/pause")).status == 404
    assert (await owner.ask("POST", "/do/console/links")).status == 404
    assert (await agent.get("/status"))["mode"] == "running"
    assert (await owner.ask("POST", "/do/pause", Origin=agent.url)).status == 204
    assert (await agent.get("/status"))["mode"] == "paused"


@pytest.mark.parametrize("passed_on", [{"Host": "agent.test"}, {}])
async def test_behind_a_proxy(agent, visitor, passed_on):
    await agent.restart(public_url="https://Agent.test/")
    visitor.headers = {"Origin": "https://agent.test", **passed_on}
    link = (await agent.post("/console/links"))["url"]
    assert link.lower().startswith("https://agent.test/console/login?")
    assert (await visitor.sign_in(link)).cookies["agentd_session"]["secure"]
    assert (await visitor.ask("POST", "/do/pause")).status == 204


def test_the_public_address_has_no_path():
    with pytest.raises(Invalid, match="no path"):
        validated(Settings, {"public_url": "https://example.org/agent"})


async def test_chat_without_a_channel_gets_no_link(agent):
    assert "run `agentd console`" in await agent.chat("/console")
    assert not agent.runtime.db.value("SELECT count(*) FROM login")


async def test_outside_text_and_markdown_stay_harmless(agent, model, owner, hook):
    markup = "<b id=x>bold</b>"
    await (await hook(batch="0s"))(markup, url="javascript:void(0)")
    model.script(say(f"**Hi** {markup} ![a](https://img.test/a.png) [b](javascript:void(0))"))
    await agent.chat(markup)
    [event] = await agent.items("/events")
    for path in ("", "/chat", "/why", f"/why/{event['id']}", "/loops/in"):
        html = await owner.read(path)
        assert "&lt;b id=x&gt;" in html
        assert not re.search(r'<b id|src="http|href="javascript', html)
    assert "<strong>Hi</strong>" in await owner.read("/chat")


async def test_an_alert_shows_its_parts_and_folds_its_details(agent, owner):
    message = Message("<i>Fell", "Now **9**", link="https://a.example", details="<i>price < 10")
    async with agent.runtime.store.write() as tx:
        tx.add(Notification.of(message))
    html = await owner.read("/chat")

    assert (
        '<strong>&lt;i&gt;Fell</strong><br>Now <strong>9</strong><br><a href="https://a.ex' in html
    )
    assert re.search("<details[^>]*><summary>Details</summary>.*&lt;i&gt;price &lt; 10", html)


async def test_wrong_addresses_get_a_clear_page(owner):
    for path in ("/tasks/none", "/why/99999", "/nothing", "/static/none.css"):
        assert (await owner.ask("GET", path)).status == 404
    for path in ("/why?cursor=x", "/tasks?state=x"):
        assert (await owner.ask("GET", path)).status == 400


async def test_files_come_only_from_the_workspace(agent, model, owner, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    assert "file?path=notes.md" in await owner.read("/tasks/launch")
    answer = await owner.ask("GET", "/tasks/launch/file?path=notes.md")
    assert (answer.html, answer.content_disposition.type) == ("Signed.", "attachment")
    [workspace] = agent.home.workspaces.glob("*-launch")
    (workspace / "link").symlink_to(outside := tmp_path / "plans" / "checklist.md")
    for path in ("link", outside, "", "x" * 500):
        assert (await owner.ask("GET", f"/tasks/launch/file?path={path}")).status == 404


async def test_an_unknown_outcome_is_settled(agent, model, owner, tmp_path):
    await furnish(agent, model, tmp_path / "plans")
    await agent.post("/pause")
    async with agent.runtime.store.write() as tx:
        tx.set(action := tx.find(Action, "tool = 'write_file'"), state="unknown")
    path = f"/do/actions/{action.id}/settle"
    assert path in await owner.read("/review")
    assert (await owner.ask("POST", path, {"outcome": "done"})).status == 204
    assert path not in await owner.read("/review")


async def test_a_memory_is_added_edited_and_forgotten(agent, owner):
    for path, form in (
        ("", {"text": "Tea"}),
        ("/{id}/edit", {"text": "Café"}),
        ("/{id}/remove", {}),
    ):
        known = await agent.items("/memories")
        await owner.ask("POST", "/do/memories" + path.format(id=known and known[0]["id"]), form)
        assert [m["text"] for m in await agent.items("/memories")] == list(form.values())


async def test_a_blank_field_in_an_edit_does_not_keep_the_old_value(agent, owner):
    await agent.post("/loops", name="in", kind="webhook", when="event.title != ''")
    assert (await owner.ask("POST", "/do/loops/in/edit", {"when": " "})).status == 204
    assert not (await agent.get("/loops/in"))["when"]
    memory = await agent.post("/memories", text="Tea")
    answer = await owner.ask("POST", f"/do/memories/{memory['id']}/edit", {"text": ""})
    assert answer.status == 400


def totals(agent, name):
    runtime = agent.runtime
    funnel = charts.funnel(
        runtime.db,
        runtime.settings,
        runtime.db.named(Loop, name).id,
        charts.last_days(runtime.settings, runtime.now(), 14),
    )
    return [sum(counts) for counts in funnel.values()]


async def test_the_funnel_counts_notifications(agent, hook):
    send = await hook(when='event.title != "no"', batch="0s")
    for title in ("yes", "no", "no"):
        await send(title)
        await agent.advance("1d")
    assert totals(agent, "in") == [3, 3, 1, 1, 0, 1]


async def test_the_funnel_counts_a_run_that_speaks_once(agent, model, hook):
    await agent.post("/tasks", name="t", goal="Watch", start=False)
    send = await hook(task="t", batch="0s")
    for steps in ([], [call("notify", text="One"), call("notify", text="Two")]):
        model.script(*steps, call("wait", reason="more"))
        await send(f"News {len(steps)}")
        await agent.settle()
    assert await agent.told() == ["One", "Two"]
    assert totals(agent, "in") == [2, 2, 2, 2, 2, 1]


async def test_the_funnel_counts_verdicts(agent, model, hook):
    model.respond = judge
    send = await hook(ask="Is it about cats?")
    for title in ("a cat", "a dog"):
        await send(title)
    await agent.advance("1m")
    assert totals(agent, "in") == [2, 2, 2, 1, 0, 1]
