"""Deciding, correcting and undoing, and the pages of Tasks."""

import html
import io
import re
import zipfile
from pathlib import Path

import pytest
from playwright.async_api import expect

from agentd.gate.rows import Action
from tests.support.model import call, decline, hang, say
from tests.support.owner import FINISH, mail_settings

MAIL = {"to": ["eve@example.org"], "subject": "The plans", "body": "\nSee you on Monday.\nBye"}
WAIT = call("wait", reason="more", until="in 2h")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<main")[2])).split())


async def post(owner, path, **form):
    answer = await owner.ask("POST", path, form, **{"HX-Request": "true"})
    assert answer.status in (200, 204), answer.html
    return answer


async def begin(agent, name="job", **fields):
    task = await agent.post("/tasks", name=name, goal="Do the job", **fields)
    await agent.settle()
    return task["id"]


async def pending(agent):
    return await agent.items("/approvals?state=pending")


@pytest.fixture
async def folder(agent, tmp_path):
    (folder := tmp_path / "plans").mkdir()
    await agent.post("/devices/local/share", path=str(folder), access="write")
    return folder


@pytest.fixture
async def mailing(agent, tmp_path):
    await agent.restart(mail=mail_settings(tmp_path, "smtp://127.0.0.1:1"))


@pytest.mark.parametrize("size", ["phone"])
async def test_a_mail_is_corrected_seen_and_then_approved(agent, model, mailing, page):
    async def press(name):
        await page.get_by_role("button", name=name, exact=True).click()

    model.script(call("send_email", **MAIL))
    await begin(agent)
    await agent.post("/pause")
    await page.get_by_label("Note for the agent").fill("Be brief")
    await page.get_by_role("link", name="Change first").click()
    to = page.locator("#arguments [name=to]")
    await to.fill("nobody")
    await press("Show the result")
    await expect(page.get_by_role("alert")).to_contain_text("nobody")
    await to.fill("root@localhost, bob@example.org, ann@example")
    await press("Show the result")
    await expect(page.locator("pre")).to_contain_text("Check the address ann@example: it has no")
    assert (await page.locator("pre").inner_text()).count("Check the address") == 1
    await press("Change again")
    await to.fill("bob@example.org, ann@example.org")
    await press("Show the result")
    await expect(page.locator("pre")).to_contain_text("To: bob@example.org, ann@example.org")
    assert len(await pending(agent)) == 1
    await page.go_back()
    await expect(to).to_have_value("bob@example.org, ann@example.org")
    await page.go_back()
    await page.get_by_role("link", name="Go on with it").click()
    await expect(to).to_have_value("bob@example.org, ann@example.org")
    await press("Show the result")
    await press("Change again")
    await page.get_by_label("Subject").fill("New plans")
    await press("Show the result")
    await press("Approve this")
    await expect(page.get_by_role("heading", name="Approved: Send mail")).to_be_visible()

    [approval] = await agent.items("/approvals")
    changed = {"to": ["bob@example.org", "ann@example.org"], "subject": "New plans"}
    assert (approval["state"], approval["arguments"]) == ("approved", MAIL | changed)
    assert agent.runtime.db.get(Action, approval["action"]).comment == "Be brief"


async def test_a_mistyped_recipient_is_pointed_out_in_a_loop_and_a_grant(agent, model, mailing):
    mail = MAIL | {"cc": ["Ann <ann@example>"]}
    do = [{"tool": "send_email", "arguments": mail}]
    loop = await agent.post("/loops", name="relay", kind="webhook", do=do)
    assert "Check the address ann@example:" in str(loop["sample"])

    model.script(call("send_email", **mail))
    await begin(agent)
    [request] = await pending(agent)
    assert request["detail"].startswith("Check the address ann@example:")
    assert ["no ending" in each for each in request["always"]] == [False, True]


async def test_a_correction_is_approved_only_as_it_was_shown(agent, model, owner, folder):
    model.script(call("write_file", path=str(folder / "a.txt"), content="One\r\nTwo\r\n"), FINISH)
    await begin(agent)
    path = f"/review/{(await pending(agent))[0]['id']}"
    shown = await post(owner, f"{path}/show", content="One\nThree\n")
    approve = re.search(r'/console(/review/\d+/approve\?seen=\w+)"', shown.html)[1]

    assert (await owner.ask("POST", approve, {"content": "Other"})).status == 409
    await post(owner, approve, content="One\nThree\n")
    await agent.settle()

    assert (folder / "a.txt").read_bytes() == b"One\r\nThree\r\n"
    assert "no longer open" in await owner.read(path)


async def test_a_request_that_comes_back_says_why(agent, model, owner, folder):
    model.script(call("write_file", path=str(log := folder / "a.txt"), content="One"))
    await agent.chat("Change it")
    why = "Your earlier yes no longer holds: its target has changed"
    assert why not in await owner.read("/review")

    log.write_text("Mine")
    await post(owner, f"/do/approvals/{(await pending(agent))[0]['id']}/approve")
    await agent.settle()

    assert f"{why}. Nothing was done" in await owner.read("/review")
    chat = words(await owner.read("/chat"))
    assert re.search(f"Withdrawn.*{why}, so you were asked again.*{why}. Nothing was done", chat)


@pytest.mark.parametrize(("scope", "who"), [("", "agentd"), ("/tasks/job", "Task job")])
async def test_a_yes_during_a_pause_waits_for_resume(agent, model, owner, folder, scope, who):
    model.script(call("write_file", path=str(folder / "a.txt"), content="One"), FINISH)
    await begin(agent)
    await agent.post(f"{scope}/pause")
    assert 'data-done="Approved, waits for Resume"' in await owner.read("/review")
    await post(owner, f"/do/approvals/{(await pending(agent))[0]['id']}/approve")
    await agent.settle()

    assert not (folder / "a.txt").exists()
    for path in ("", "/review"):
        shown = words(await owner.read(path))
        assert f"it waits for Resume. {who} is paused" in shown
        assert "Nothing needs you" not in shown
    await agent.post(f"{scope}/resume")
    await agent.settle()
    assert (folder / "a.txt").exists()
    assert "Nothing needs you" in await owner.read("/review")


async def test_nested_arguments_are_fields_too(agent, model, owner, site):
    url, headers = site.serve("/in", "Thanks"), {"X-One": "1", "X-Two": "2"}
    model.script(call("http_request", url=url, method="POST", headers=headers))
    await agent.post("/tasks", name="job", goal=f"Post to {url}")
    await agent.settle()
    await agent.post("/pause")
    path = f"/review/{(await pending(agent))[0]['id']}"
    assert 'name="headers.X-Two" value="2"' in await owner.read(path)

    shown = await post(owner, f"{path}/show", **(form := {"headers.X-Two": "3"}))
    await post(owner, re.search(r'/console(\S+seen=\w+)"', shown.html)[1], **form)

    [approval] = await agent.items("/approvals")
    assert approval["arguments"]["headers"] == {"X-One": "1", "X-Two": "3"}


async def test_each_decision_of_a_task_is_shown_and_decided_alone(agent, model, page, folder):
    await agent.post("/tasks", name="job", goal="Do the job", start=False)
    hook = await agent.post("/loops", name="in", kind="webhook", task="job", batch="0s")
    write = call("write_file", path=str(folder / "a.txt"), content="One")
    for step in (call("ask_user", question="Window?"), call("ask_user", question="Meal?"), write):
        model.script(step)
        await agent.send(hook["url"], json={"title": str(step)})
        await agent.settle()
    await expect(page.locator("#needs")).to_have_text("3")
    await page.goto(f"{agent.url}/console/tasks/job")
    await expect(page.locator(".decision")).to_have_count(3)

    model.script(WAIT)
    meal = page.locator(".decision", has_text="Meal?").get_by_label("Your answer")
    await meal.fill("Fish")
    await meal.press("Enter")
    await expect(page.locator("#needs")).to_have_text("2")
    await agent.settle()
    task = await agent.get("/tasks/job")
    assert task["questions"] == ["Window?"]
    assert task["said"] == ['Fish (in reply to the Task\'s "Meal?")']

    model.script(WAIT)
    await page.get_by_label("Tell this Task").fill("Be quick")
    await page.get_by_label("Tell this Task").press("Enter")
    await expect(page.locator("dd", has_text="Be quick")).to_be_visible()
    await agent.settle()
    assert (await agent.get("/tasks/job"))["questions"] == ["Window?"]

    model.script(WAIT)
    await page.get_by_label("Note for the agent").fill("Next time, use capitals")
    await page.get_by_role("button", name="Approve").click()
    await expect(page.locator("#needs")).to_have_text("1")
    await agent.settle()
    assert "Next time, use capitals" in model.requests[-1].text


async def test_always_is_not_offered_for_a_child(agent, model, owner, folder):
    write = call("write_file", path=str(folder / "a.txt"), content="One")
    model.script(call("create_task", name="part", goal="Write it"), WAIT, write)
    await begin(agent)
    model.script(write)
    await agent.post("/tasks/job/tell", text="Write it too")
    await agent.settle()

    offers = {each["task"]: bool(each["always"]) for each in await pending(agent)}

    assert offers == {"job": True, "part": False}
    assert (await owner.read("/review")).count("Always allow") == 1
    ids = [("ids", each["id"]) for each in await pending(agent)]
    await agent.post("/pause")
    await owner.ask("POST", "/review/several", [*ids, ("verdict", "false")])
    assert {each["state"] for each in await agent.items("/approvals")} == {"denied"}


async def test_a_stalled_task_has_its_remedy(agent, model, owner):
    model.script(call("update_task", notes="Begun"))
    id = await begin(agent, budget={"steps": 1, "deadline": "2h"})
    shown = words(await owner.read("/review"))
    assert "has used 1 of 1 steps" in shown
    assert "/more" not in shown + words(await owner.read("/tasks"))
    model.script(WAIT)
    await post(owner, f"/do/tasks/%23{id}/extend", steps="5")
    await agent.settle()
    assert "Nothing needs you" in await owner.read("/review")

    model.script(decline())
    await agent.post("/tasks/job/tell", text="Go")
    await agent.settle()
    assert "Let it go on" in await owner.read("/tasks/job")
    model.script(WAIT)
    await post(owner, f"/do/tasks/%23{id}/resume")
    await agent.settle()
    assert "Nothing needs you" in await owner.read("/review")

    await agent.post("/tasks", name="late", goal="Wait", start=False, budget={"deadline": "1h"})
    await agent.advance("61m")
    assert "One more day" in await owner.read("/tasks/late")

    model.script(hang())
    await agent.post("/tasks/job/tell", text="Hurry")
    await agent.post("/kill")
    shown = words(await owner.read(f"/tasks/{id}")) + words(await owner.read("/tasks/job/timeline"))
    assert "job Stopped" in shown
    assert "Update its notes and plan" in shown
    assert not re.search(r"Working|pdate_task|intended|`|/more", shown)


async def test_an_undo_and_a_rollback_show_what_goes(agent, model, owner, folder):
    (log := folder / "log.txt").write_text("Old\n")
    (plan := folder / "plan.txt").write_text("Monday\n")
    id = await begin(agent, start=False)
    await post(owner, "/do/grants", task=f"#{id}", kind="folder", name=str(folder), rate="10/d")
    model.script(
        call("write_file", path=str(log), content="Milk", append=True),
        call("read_file", path=str(plan)),
        call("write_file", path=str(plan), content="Tuesday\n"),
        call("write_file", path=str(plan), content="Friday\n"),
        call("write_file", path=str(folder / "new.txt"), content="Fresh\n"),
        FINISH,
    )
    await agent.post("/tasks/job/resume")
    await agent.settle()
    model.script(call("control", action="undo", name="log.txt"))
    await agent.chat("Undo that line")
    assert (await pending(agent))[0]["detail"].endswith(f"Takes this out of {log}:\nMilk")

    changes = await owner.read("/review/changes")
    assert re.search(r"Friday.* · job.*Tuesday.* · job", words(changes), re.DOTALL)
    newest = re.search(r"/console(/review/changes/\d+)", changes)[1]
    assert re.search(r"(?s)Removes \S+new.txt.*<del[^>]*>Fresh", await owner.read(newest))
    (folder / "new.txt").write_text("Mine\n")
    shown = words(await owner.read(newest))
    assert "changed again afterwards" in shown and "Undo this" not in shown
    (folder / "new.txt").write_text("Fresh\n")
    await post(owner, newest)
    assert not (folder / "new.txt").exists()
    shown = words(await owner.read(f"/tasks/{id}/rollback"))
    assert re.search(r"3 changes.*line 1: Friday Tuesday.*line 1: Tuesday Monday.*Milk", shown)
    assert not re.search(r"@@|---|\+\+\+", shown)
    assert plan.read_text() == "Friday\n"
    await post(owner, f"/tasks/{id}/rollback")
    assert (log.read_text(), plan.read_text()) == ("Old\n", "Monday\n")


async def test_a_rollback_promises_only_what_can_be_undone(agent, model, owner, folder):
    id = await begin(agent, start=False)
    await agent.post("/grants", task="job", kind="folder", name=str(folder))
    model.script(*(call("write_file", path=str(folder / n), content="One") for n in "ab"), FINISH)
    await agent.post("/tasks/job/resume")
    await agent.settle()
    (folder / "a").write_text("Mine")

    shown = words(await owner.read(f"/tasks/{id}/rollback"))
    assert re.search("not possible now.*Roll back what can be undone", shown)
    report = (await post(owner, f"/tasks/{id}/rollback")).html
    assert "Partly undone" in report and "has changed since" in report
    assert "(action" not in report


async def test_a_task_is_created_edited_snoozed_and_exported(agent, model, page):
    await page.goto(f"{agent.url}/console/new-task")
    await page.get_by_label("What should it do?").fill("Plan the trip to Köln in May")
    await page.get_by_label("Do not start yet").check()
    await page.get_by_text("Budget and deadline").click()
    await page.get_by_label("Most dollars").fill("2.5")
    await page.get_by_label("Deadline").fill("2099-05-01T09:00")
    await page.get_by_role("button", name="Create Task").click()
    await page.get_by_role("link", name="Edit").click()
    await page.get_by_label("Rules that it must keep").fill("No flights\n\nUnder 500")
    path = "/tasks/plan-the-trip-to"
    await agent.request("PATCH", path, {"done_when": "It is booked"})
    await page.get_by_role("button", name="Save").click()
    await page.get_by_text("Snooze", exact=True).click()
    await page.get_by_role("button", name="A day").click()
    await expect(page.get_by_text("Snoozed until")).to_be_visible()

    task = await agent.get(path)
    assert (task["constraints"], task["done_when"]) == (["No flights", "Under 500"], "It is booked")
    assert task["budget"] == {"usd": 2.5, "deadline": "2099-05-01T09:00"}
    (workspace := Path(task["workspace"])).mkdir(parents=True, exist_ok=True)
    (workspace / "link").symlink_to("elsewhere")
    answer = await page.request.get(
        agent.url + await page.get_by_role("link", name="Export").get_attribute("href")
    )
    with zipfile.ZipFile(io.BytesIO(await answer.body())) as packed:
        assert packed.namelist() == ["record.json", "left-out.txt"]
    assert not [*agent.runtime.home.cache.glob("*.zip")]


async def test_an_edit_does_not_replace_one_made_meanwhile(agent, owner):
    id = await begin(agent, start=False)
    was = re.search(r'name="was.goal" value="(\w+)"', await owner.read(f"/tasks/{id}/edit"))[1]
    await agent.request("PATCH", "/tasks/job", {"goal": "Theirs"})

    answer = await owner.ask("POST", f"/tasks/{id}/edit", {"goal": "Mine", "was.goal": was})

    assert (answer.status, (await agent.get("/tasks/job"))["goal"]) == (409, "Theirs")
    assert "Not saved: “What should it do?” was changed elsewhere" in answer.html


async def test_an_old_task_is_not_mistaken_for_its_namesake(agent, owner):
    old = await begin(agent, start=False)
    await agent.post("/tasks/job/stop")
    for name in ("job", str(old)):
        await agent.post("/tasks", name=name, goal="Another", start=False)

    assert f'href="/console/tasks/{old}"' in await owner.read("/tasks")
    assert "Ended 1 job" in words(await owner.read("/tasks"))
    shown = words(await owner.read(f"/tasks/{old}"))
    assert "Do the job" in shown
    assert "Stop Task" not in shown


async def test_no_list_ends_silently(agent, model, owner):
    async def gathered(path, pattern, label):
        found = []
        while path:
            page = await owner.read(html.unescape(path))
            found += re.findall(pattern, page)
            path = (more := re.search(rf'href="/console([^"]*)">{label}', page)) and more[1]
        return found

    await agent.post("/pause")
    id = await begin(agent, start=False, items=[f"Piece {n}" for n in range(150)])
    (workspace := Path((await agent.get("/tasks/job"))["workspace"])).mkdir(
        parents=True, exist_ok=True
    )
    for n in range(230):
        (workspace / f"{n}.txt").touch()
    for n in range(35):
        await agent.post("/tasks", name=f"t{n}", goal="Wait", start=False)
        await agent.post("/tasks/job/pause")
        await agent.post("/tasks/job/resume")
        await agent.request("PATCH", "/tasks/job", {"done_when": str(n)})

    task = f"/tasks/{id}"
    assert len(await gathered(f"{task}/plan", r"Piece \d+", "More items")) == 150
    assert len(set(await gathered(f"{task}/files", r">(\d+\.txt)<", "More files"))) == 230
    changes = await gathered(task, "You changed done when|>Created<", "(?:Earlier|Older)")
    assert changes == ["You changed done when"] * 35 + [">Created<"]
    assert len(set(await gathered("/tasks", r">(t\d+)<", "More<"))) == 35
    assert len(set(await gathered("/review", r">(t\d+)<", "Show more"))) == 35


async def test_a_new_task_gets_the_note_and_says_that_its_price_is_assumed(agent, model, owner):
    assert "price is not known" in await owner.read("/new-task")
    job = {"name": "job", "goal": "Plan", "budget": {"usd": 0.01}, "start": False}
    model.script(call("create_task", **job), say("Made."))
    await agent.chat("Plan it")
    [asked] = await pending(agent)
    assert "tokens count as $2" in asked["detail"]
    await post(owner, f"/do/approvals/{asked['id']}/approve", comment="Keep it cheap")
    await agent.settle()
    shown = words(await owner.read("/tasks/job"))
    assert all(each in shown for each in ("tokens count as $2", "Not started", "Start now"))
    assert "tokens count as $2" in (await agent.get("/tasks/job"))["budget_warning"]

    await agent.request("PATCH", "/tasks/job", {"budget": {"usd": 0.01, "tokens": 10**6}})
    assert not (await agent.get("/tasks/job"))["budget_warning"]
    model.script(WAIT)
    await post(owner, "/do/tasks/job/resume")
    await agent.settle()
    assert "Keep it cheap" in str(model.requests[-1])


async def test_a_half_typed_answer_outlives_its_question(agent, model, page):
    model.script(call("ask_user", question="Is **Roma** right?"), WAIT)
    await begin(agent)
    await page.goto(f"{agent.url}/console/tasks/job")
    await page.get_by_label("Your answer").fill("No, Mil")
    await agent.post("/tasks/job/tell", text="Yes")
    await expect(page.get_by_label("What you had typed")).to_have_value("No, Mil")
    await expect(page.locator("dd strong")).to_have_text("Roma")


async def test_dollars_stop_a_task_whose_model_has_no_price(agent, model, owner):
    model.script(call("write_file", path="a.md", content="A"), WAIT)
    await agent.post("/tasks", name="job", goal="Plan", budget={"usd": 0.0001})
    await agent.settle()
    shown = words(await owner.read("/review"))
    assert len(model.requests) == 1 and "used up its budget" in shown and "an assumed $" in shown
    await post(owner, "/do/tasks/job/extend", usd="$0,50")
    await agent.settle()
    assert len(model.requests) == 2


async def test_a_tasks_downloads_go_by_id_before_name(agent, owner):
    first = await agent.post("/tasks", name="first", goal="Plan", start=False)
    await agent.post("/tasks", name=str(first["id"]), goal="Plan", start=False)
    answer = await owner.ask("GET", f"/tasks/{first['id']}/export")
    assert "first.zip" in answer.headers["Content-Disposition"]
