import re
from datetime import timedelta

import pytest
from playwright.async_api import expect

from agentd.console import remedies
from agentd.core.messages import Button, Message
from agentd.devices.rows import Device
from agentd.messaging import alarms
from agentd.messaging.rows import Notification
from agentd.models import budget
from tests.loops.test_page_prices import UNCLEAR, Shop, boots
from tests.support.owner import FINISH, fire, shared, start, states, write


async def test_an_alert_is_acknowledged_from_today(agent, owner):
    await agent.post("/loops", name="leak", kind="webhook", batch="0s", remind="15m")
    await fire(agent, "leak")
    [alert] = (await agent.get("/status"))["alerts"]
    path = f"/do/notifications/{alert['id']}/acknowledge"
    assert path in await owner.read("")

    await owner.ask("POST", path)
    assert "Nothing needs you" in await owner.read("")


async def test_a_bare_yes_decides_what_a_task_asked_last(agent, model, owner, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "list.txt"
    file.write_text("old")
    model.script([write(file), FINISH])
    await start(agent)

    await owner.ask("POST", "/chat", '{"text": "yes"}', **{"Content-Type": "application/json"})
    await agent.settle()
    assert await states(agent, "/approvals") == ["approved"]


async def reading_list(agent, hook, *titles, **fields):
    send = await hook(batch="0s", wakes="100/h", **fields)
    for title in titles:
        await send(title, text=f"See https://news.example/{title.split()[0]}.")
        await agent.advance("1m")
    return await agent.items("/notifications")


def listed(html):
    return [int(id) for id in re.findall(r'<article id="alert-(\d+)"', html)]


async def test_alerts_are_listed_by_day_searched_paged_and_read(agent, hook, owner):
    await agent.post("/notifications", text="Größe changed")
    await agent.advance("1d")
    await reading_list(agent, hook, *(f"Story{n} <b>" for n in range(31)))
    ids = [each["id"] for each in await agent.items("/notifications?only=alerts")][::-1]
    first = await owner.read("/alerts")
    older = await owner.read(re.search(r'href="/console([^"]*)">Older', first)[1])

    assert listed(first) + listed(older) == ids and "<b>" not in first
    assert re.findall("<h2>(.*)</h2>", older) == ["Today", "Yesterday"]
    assert '<a href="https://news.example/Story30">' in first
    assert listed(await owner.read("/alerts?words=GRÖße")) == ids[-1:]

    late = await agent.post("/notifications", text="It came after the page was made")
    await owner.ask("POST", "/do/notifications/read", {"through": ids[0]})
    await owner.ask("POST", f"/do/notifications/{ids[3]}/read", {"read": "false"})
    await agent.restart()
    unread = await agent.items("/notifications?only=unread")
    assert [each["id"] for each in unread] == [ids[3], late["id"]]


@pytest.mark.parametrize("size", ["phone"])
async def test_an_alert_stays_in_place_while_it_is_read_and_answered(agent, hook, page):
    leak, flood = await reading_list(agent, hook, "Leak", "Flood", remind="15m")
    await page.goto(f"{agent.url}/console/alerts?only=unread")
    await agent.advance("1s")
    card = page.locator(f"#alert-{leak['id']}")
    place = await card.bounding_box()

    await card.get_by_role("button", name="Mark as read").click()
    await expect(page.locator("#unread")).to_have_text("1")
    await expect(card.get_by_role("button", name="Mark as unread")).to_be_visible()
    assert await card.bounding_box() == place

    await card.get_by_text("Snooze", exact=True).click()
    until = agent.runtime.now().replace(second=0, microsecond=0) + timedelta(days=2)
    await card.get_by_label("Or until").fill(f"{until:%Y-%m-%dT%H:%M}")
    await card.get_by_role("button", name="Snooze until then").click()
    await expect(card).to_contain_text("Snoozed until")
    await page.locator(f"#alert-{flood['id']}").get_by_role("button", name="Acknowledge").click()
    await expect(page.locator("#unread")).to_have_text("")
    await agent.advance("1s")
    await page.reload()
    await expect(page.get_by_text("You have read everything")).to_be_visible()

    await agent.advance("47h")
    assert not await agent.items("/notifications?only=unread")
    await agent.advance("1h")
    assert [each["id"] for each in await agent.items("/notifications?only=unread")] == [leak["id"]]


async def test_not_relevant_says_what_it_did_and_can_be_taken_back(agent, hook, model, owner):
    [alert] = await reading_list(agent, hook, "A cat")
    await owner.ask("POST", f"/do/notifications/{alert['id']}/not-relevant", {"note": "Too old"})
    assert "more like it will come" in await owner.read("/alerts")
    assert "does not learn from it" in await owner.read("/alerts/examples")

    await agent.request("PATCH", "/loops/in", {"ask": "Is it about cats?"})
    assert "as an example of what to leave out" in await owner.read(f"/alerts/{alert['id']}")
    examples = await owner.read(f"/alerts/examples?loop={alert['loop_id']}")
    assert "Too old" in examples and "Its Loop learns from it" in examples

    await owner.ask("POST", re.search(r'"/console(/do/examples/\d+/remove)', examples)[1])
    assert "what to leave out" not in await owner.read("/alerts")


async def test_a_message_is_sent_as_it_was_written(agent, owner):
    form = {"text": "Back at six", "title": "Home", "url": "https://a.example", "urgent": "true"}
    assert (await owner.ask("POST", "/alerts/send", form | {"to": "nowhere"})).status == 400
    await owner.ask("POST", "/alerts/send", form)
    [sent] = await agent.items("/notifications")
    assert sent["urgent"] and sent["text"] == "Home\nBack at six\nhttps://a.example"


async def test_following_an_alerts_link_reads_it(agent, page, site):
    await agent.post("/notifications", text=f"See {site.serve('/story')}")
    await page.goto(f"{agent.url}/console/alerts?only=unread")
    await page.get_by_role("link", name="/story").click()
    await page.wait_for_url("**/story")
    await page.go_back()
    await expect(page.get_by_role("button", name="Mark as unread")).to_be_visible()


async def test_an_alert_comes_back_from_its_snooze_at_the_top_and_once(agent, hook, owner):
    old, *_ = await reading_list(agent, hook, *(f"Story{n}" for n in range(32)))
    await owner.ask("POST", f"/do/notifications/{old['id']}/snooze", {"until": "10m"})
    await agent.advance("11m")
    first = await owner.read("/alerts")
    older = await owner.read(re.search(r'href="/console([^"]*)">Older', first)[1])
    assert listed(first)[0] == old["id"] and "Back from snooze" in first
    assert len(listed(first + older)) == len({*listed(first + older)}) == 32
    assert listed(await owner.read("/alerts?only=unread"))[0] == old["id"]
    for other in ("only=open", "words=Story31"):
        assert old["id"] not in listed(await owner.read(f"/alerts?{other}"))
    today = await owner.read("")
    assert today.count("Story0") == 1 and "https://news" not in today

    later = await agent.post("/notifications", text="Later")
    await agent.advance("1m")
    latest = await agent.post("/notifications", text="Latest")
    ids = listed(await owner.read("/alerts"))
    assert ids[:3] == [latest["id"], later["id"], old["id"]]


async def test_alerts_and_loops_are_snoozed_for_the_same_times(agent, hook, owner):
    [alert] = await reading_list(agent, hook, "Leak")
    choices = [
        re.findall(r'"until": "(.*?)"', await owner.read(p)) for p in ("/alerts", "/loops/in")
    ]
    assert choices[0] == choices[1] and "10m" in choices[0]
    for until in choices[0]:
        snoozed = await agent.post(f"/notifications/{alert['id']}/snooze", until=until)
        paused = await agent.post("/loops/in/pause", until=until)
        assert snoozed["snoozed_until"] == paused["resume_at"]


async def test_only_what_the_owner_called_urgent_is_marked_so(agent, owner):
    for name, urgent in (("bins", False), ("pills", True)):
        await agent.post("/loops", name=name, kind="schedule", source="in 1 minute", urgent=urgent)
    await agent.advance("2m")
    html = await owner.read("/alerts")
    assert (len(listed(html)), html.count(">Urgent<")) == (2, 1)


async def test_an_alerts_own_button_is_a_control_while_it_is_of_use(agent, owner, site):
    await agent.restart(models={})
    shop = Shop(agent, site)
    loop = await shop.watch("<h1>Boots</h1><i>$51</i>", options={"select": "i"})
    await shop.show(*[UNCLEAR] * 5)
    await agent.post("/loops", name="b", kind="schedule", source="every day at 7am", then="brief")
    await agent.post("/loops/b/fire")
    await agent.advance("5s")
    assert re.search(r"Last seen: \$51\n.*its checks are failing", (await agent.told())[-1])

    repair = f"/do/loops/%23{loop['id']}/repair"
    for path in ("/alerts", "/chat"):
        html = await owner.read(path)
        assert repair in html and "Watch that" in html and "say /repair" not in html
    await owner.ask("POST", repair)
    await agent.settle()
    assert (await agent.get("/loops/p"))["state"] == "active"
    assert repair not in await owner.read("/alerts")


async def test_buttons_for_a_device_a_pause_and_a_task_work_once(agent, owner):
    idle = await agent.post("/tasks", name="idle", goal="Wait", start=False)
    await agent.post("/pause")
    async with agent.runtime.store.write() as tx:
        laptop = tx.add(Device(name="laptop"))
        words = [f"/unjoin {laptop.id}", "/resume", f"/cancel {idle['id']}"]
        said = Message(plain="Choose", buttons=[Button(word, word) for word in words])
        told = tx.add(Notification.of(said, kind="health"))
    for word in words:
        path = remedies.of(agent.runtime.db, told)[word].path
        assert (await owner.ask("POST", f"/do{path}")).status < 300
        assert word not in remedies.of(agent.runtime.db, told)


async def test_a_loop_for_stock_shows_it_with_the_price(agent, owner, site):
    await Shop(agent, site).watch(boots(89), when="event.data.in_stock")
    assert "89.00 EUR, in stock" in await owner.read("/loops")


async def test_a_fault_that_is_over_no_longer_advises(agent, owner):
    async def shown():
        return re.sub(r"(?s)<details.*?</details>", "", await owner.read("/alerts"))

    await agent.call("PATCH", "/settings", {"settings": [{"name": "daily_usd", "value": "0"}]})
    async with agent.runtime.store.write() as tx:
        budget.purse(tx, agent.runtime.settings, "main")
        alarms.sound(tx, "other", "It cannot be loaded (a; b), so it is missing; mend it. Retry.")
    before = await shown()
    assert "To go on now" in before and "mend it" in before and ">Over<" not in before

    await agent.call("PATCH", "/settings", {"settings": [{"name": "daily_usd", "value": "5"}]})
    async with agent.runtime.store.write() as tx:
        alarms.clear(tx, "other")
    after = await shown()
    assert "is reached." in after and "(a; b), so it is missing." in after
    assert after.count(">Over<") == 2
    assert not re.search("To go on now|work waits|mend it|Retry", after)
    assert "It said then" in await owner.read("/alerts")

    await agent.call("PATCH", "/settings", {"settings": [{"name": "daily_usd", "value": "0"}]})
    async with agent.runtime.store.write() as tx:
        budget.purse(tx, agent.runtime.settings, "main")
    again = await shown()
    assert (again.count("To go on now"), again.count(">Over<")) == (1, 2)
