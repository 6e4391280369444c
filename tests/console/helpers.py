import re

from yarl import URL

from tests.support.model import call, say

SIZES = {"desktop": {"width": 1280, "height": 860}, "phone": {"width": 390, "height": 844}}
SECTIONS = ["", "/review", "/tasks", "/loops", "/new-loop", "/chat", "/why", "/cost"]
SECTIONS += ["/new-loop?job=price", "/recipes"]
SECTIONS += ["/alerts", "/alerts/examples", "/alerts/send", "/why/journal"]
SECTIONS += ["/devices", "/memory", "/permissions"]
SECTIONS += ["/setup", "/setup/model", "/setup/chat", "/setup/preferences", "/setup/secrets"]


class Visitor:
    """A browser, as far as HTTP goes."""

    def __init__(self, agent, http):
        self.agent, self.http, self.headers = agent, http, {}

    async def ask(self, method, path, data=None, **headers):
        url, headers = f"{self.agent.url}/console{path}", self.headers | headers
        answer = await self.http.request(
            method, url, data=data, headers=headers, allow_redirects=False
        )
        answer.html = await answer.text(errors="replace")
        return answer

    async def read(self, path):
        answer = await self.ask("GET", path)
        assert answer.status == 200, answer.html
        return answer.html

    async def sign_in(self, link=None):
        link = link or (await self.agent.post("/console/links"))["url"]
        answer = await self.ask("POST", "/login", dict(URL(link).query))
        if cookie := answer.cookies.get("agentd_session"):
            self.headers["Cookie"] = f"{cookie.key}={cookie.value}"
            token = re.search(r'name="csrf-token" content="(\w+)"', await self.read("/review"))
            self.headers["X-CSRF-Token"] = token[1]
        return answer


async def go(page, section):
    """Open a section as the owner would: on a phone, some are under More."""
    link = page.get_by_role("navigation", name="Sections").get_by_role("link", name=section)
    await page.wait_for_load_state()
    if not await link.is_visible():
        await page.get_by_role("navigation").get_by_role("button", name="More").click()
    await link.click()


async def furnish(agent, model, folder):
    """A Task that waits for approval of a change, and one that has a question."""
    folder.mkdir(exist_ok=True)
    (checklist := folder / "checklist.md").write_text("- [ ] Contract signed\n- [ ] Announce\n")
    await agent.post("/devices/local/share", path=str(folder), access="write")
    goal = "When the signed contract comes, update the checklist."
    await agent.post("/tasks", name="launch", goal=goal, start=False)
    loop = {"kind": "webhook", "when": 'event.title.contains("contract")', "batch": "0s"}
    url = (await agent.post("/loops", name="contract", task="launch", **loop))["url"]
    model.script(
        call("write_file", path="notes.md", content="Signed."),
        call("read_file", path=str(checklist)),
        call("write_file", path=str(checklist), content="- [x] Contract signed\n- [ ] Announce\n"),
    )
    for title in ("Newsletter", "The signed contract"):
        await agent.send(url, json={"title": title})
    await agent.settle()
    model.script(call("ask_user", question="Window or aisle?"))
    await agent.post("/tasks", name="trip", goal="Plan the trip", items=["Flights", "Hotel"])
    await agent.settle()
    await agent.post("/memories", text="I prefer morning flights.")
    model.script(say("Two things **need you**."))
    await agent.chat("What is open?")
    [approval] = await agent.items("/approvals")
    event = (await agent.items("/events"))[-1]
    details = [
        "/tasks/launch",
        "/tasks/trip",
        "/new-task",
        f"/review/{approval['id']}",
        "/loops/contract",
    ]
    return [*SECTIONS, *details, f"/why/{approval['id']}", f"/why/{event['id']}"]
