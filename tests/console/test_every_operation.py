"""Whatever the command can do to a running daemon has a control, or a reason why it has none."""

import html
import re
from collections import Counter
from urllib.parse import urljoin

from aiohttp.test_utils import make_mocked_request

from agentd.api.catalogue import OPERATIONS
from agentd.console import routes
from agentd.console import site as console
from agentd.devices.rows import Device
from agentd.gate.rows import Action
from agentd.messaging.operations import say
from agentd.messaging.rows import ChannelState
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop
from tests.channels.conftest import telegram
from tests.console.helpers import furnish
from tests.e2e.test_continuity import smtp
from tests.support.owner import FINISH, act, fire, mail_settings, start, write
from tests.support.web import rss

__all__ = ["smtp", "telegram"]
ALIKE = 40  # pages of one shape that are read, such as /why/1 and /why/2


async def crawl(owner):
    """Follow every link from Today, and return the addresses that the pages post to."""
    waiting, seen, shapes, posts = ["/console"], set(), Counter(), set()
    while waiting:
        address = waiting.pop(0)
        shape = re.sub(r"\d+", "", address)
        if address in seen or shapes[shape] == ALIKE or not address.startswith("/console"):
            continue
        seen.add(address)
        shapes[shape] += 1
        answer = await owner.ask("GET", address.removeprefix("/console"))
        assert "edit" in address or answer.status < 400, f"a link leads to {address}, which fails"
        if address.endswith(".js"):  # a page's script may post too
            named = re.findall(r'"(?:/console)?(/[\w/-]+)"', answer.html)
            posts |= {f"/console{path}" for path in named if path in (*routes.ACTIONS, "/chat")}
            continue
        for name, value in re.findall(r' (href|src|action|hx-get|hx-post)="([^"]*)"', answer.html):
            found = urljoin(address, html.unescape(value)).partition("#")[0]
            if name == "hx-post":
                posts.add(found)
            else:
                waiting.append(found)
    return posts


async def controlled_by(address):
    match = await console._router.resolve(make_mocked_request("POST", address))
    assert not match.http_exception, f"a control posts to {address}, where nothing answers"
    if address == "/console/chat":
        return [say]  # streamed, so it is no action
    [served] = console._views[match.route].args
    return served.uses if isinstance(served, routes.Action) else [served]


async def furnish_rare_states(agent, model, site, folder):
    """Some controls show only for a certain kind of thing, or when something is amiss."""
    await furnish(agent, model, folder)
    model.script(write(folder / "other.txt"))
    await start(agent, "second")
    model.script([write(folder / "made.txt"), FINISH])
    await start(agent, "finished")
    [asked] = [each for each in await agent.items("/approvals") if each["task"] == "finished"]
    await act(agent, f"/approvals/{asked['id']}/approve")
    await agent.post("/secrets", name="spare", value="a spare value")
    await agent.post(
        "/tasks", name="idle", goal="Wait", start=False, items=["One"], budget={"usd": 1}
    )
    await agent.post("/grants", task="idle", kind="folder", name=str(folder))
    await agent.post("/tokens", name="script", scope="read")
    await agent.post("/loops", name="feed", kind="feed", source=site.serve("/news", rss("One")))
    await agent.post("/loops", name="leak", kind="webhook", batch="0s", remind="15m", tags=["home"])
    for title in ("Wet", "Dry"):
        await fire(agent, "leak", title=title)
    alert = (await agent.get("/status"))["alerts"][0]
    await agent.post(f"/notifications/{alert['id']}/not-relevant")
    await fire(agent, "leak", title="Wet again")
    await agent.post("/loops", name="busy", kind="webhook", batch="0s", wakes="1/h")
    for title in ("Told", "Held"):
        await fire(agent, "busy", title=title)
    await agent.post("/pause")
    async with agent.runtime.store.write() as tx:
        tx.set(tx.find(ChannelState, "name = 'phone'"), owner="1")
        tx.add(Device(name="laptop"))
        tx.set(tx.find(Action, "tool = 'read_file'"), state="unknown")
        tx.set(tx.named(Task, "idle"), progress={"stuck": 1})
        repair = {"options": {"select": "h1"}, "value": "9", "words": "9"}
        tx.set(tx.named(Loop, "feed"), repair=repair, state="failing", error="It moved")


async def test_each_has_a_control_or_a_reason(
    agent, model, owner, site, smtp, telegram, tmp_path, monkeypatch
):
    await agent.restart(
        channels={"phone": telegram.settings()},
        mail=mail_settings(tmp_path, smtp.url),
        calendars={"home": {"url": site.serve("/home.ics", "BEGIN:VCALENDAR\nEND:VCALENDAR")}},
    )
    await furnish_rare_states(agent, model, site, tmp_path / "plans")
    offered, ask = [], console._ask

    async def noting(runtime, operation, /, **fields):
        offered.append(operation)
        return await ask(runtime, operation, **fields)

    monkeypatch.setattr(console, "_ask", noting)
    posts = await crawl(owner)
    for path in ("/tasks/idle/pause", "/loops/leak/pause", "/channels/phone/unpair"):
        await agent.post(path)
    await agent.post("/resume")
    for address in posts | await crawl(owner):
        offered += await controlled_by(address)

    def names(operations):
        return ", ".join(f"{each.method} {each.path}" for each in operations)

    lacking = names(each for each in OPERATIONS if not (each in offered or each.not_in_console))
    assert not lacking, f"give these a control, or `not_in_console`: {lacking}"
    assert not names(each for each in OPERATIONS if each in offered and each.not_in_console)
