"""Delegation, and a Task's own budget."""

import re

import pytest

from agentd.models.rows import Usage
from tests.support.model import call, say
from tests.support.web import rss

WAIT = call("wait", reason="children")


def who(request):
    return re.search(r"Task: (.*)", request.text)[1]


def scripts(model, **steps):
    """Each Task follows its own list of steps."""
    model.respond = lambda request: steps[who(request)].pop(0)


def child(name, **fields):
    return call("create_task", name=name, goal=f"Do {name}", **fields)


def finish(**result):
    return call("finish", summary="OK", result=result)


async def start(agent, **fields):
    await agent.post("/tasks", name="top", goal="Lead", **fields)
    await agent.settle()


async def test_children_run_as_a_graph_and_the_parent_wakes_once(agent, model):
    scripts(
        model,
        top=[
            [child("a"), child("b"), child("c", after=["a", "b"]), WAIT],
            call("read_file", path="@a/out"),
            finish(),
        ],
        a=[[call("write_file", path="out", content="from a"), finish(n=1)]],
        b=[finish(n=2)],
        c=[finish(n=3)],
    )
    await start(agent, constraints=["Be gentle"])

    *_, last_child, woken, read = model.requests
    assert (
        who(last_child) == "c" and '{"n": 2}' in last_child.text and "Be gentle" in last_child.text
    )
    assert '{"n": 3}' in woken.text and read.last == "from a"
    assert await agent.told() == ["Task top is done: OK"]
    tasks = {task["name"]: task for task in await agent.items("/tasks")}
    assert (tasks["top"]["steps"], tasks["a"]["steps"]) == (6, 1)


async def test_a_parent_pauses_and_stops_its_children_and_depth_is_bounded(agent, model):
    later = call("wait", reason="later", until="in 1d")
    scripts(model, top=[[child("a"), WAIT]], a=[[child("b"), WAIT]], b=[child("c"), later])
    await start(agent)
    assert "only 2 deep" in model.requests[-1].last
    assert (await agent.get("/tasks/top"))["waiting_for"] == "these Tasks to end: a"

    await agent.post("/tasks/top/pause")
    assert {task["state"] for task in await agent.items("/tasks")} == {"paused"}
    await agent.post("/tasks/top/stop")
    await agent.advance("2d")
    assert [task["outcome"] for task in await agent.items("/tasks")] == ["cancelled"] * 3


@pytest.mark.parametrize("own", [{}, {"until": "in 5h"}])
async def test_a_parents_snooze_does_not_lift_a_childs_own_pause(agent, model, own):
    async def paused():
        return {task["name"] for task in await agent.items("/tasks") if task["state"] == "paused"}

    later = call("wait", reason="later", until="in 1d")
    scripts(model, top=[[child("a"), child("b"), WAIT]], a=[later], b=[later])
    await start(agent)
    await agent.post("/tasks/a/pause", **own)
    await agent.post("/tasks/top/pause", until="in 3h")
    await agent.post("/tasks/top/pause", until="in 1h")
    assert await paused() == {"top", "a", "b"}
    await agent.advance("2h")
    assert await paused() == {"a"}

    await agent.post("/tasks/top/pause")
    await agent.post("/tasks/top/resume")
    assert not await paused()


async def test_a_stopped_child_fails_those_after_it_and_wakes_the_parent(agent, model):
    stuck = call("ask_user", question="How?")
    scripts(model, top=[[child("a"), child("b", after=["a"]), WAIT], finish()], a=[stuck])
    await start(agent)
    await agent.post("/tasks/a/stop")
    await agent.settle()

    assert "b (failed)" in model.requests[-1].text


@pytest.mark.slow
async def test_a_child_has_its_parents_grants_and_only_what_it_was_given(agent, model, tmp_path):
    for name in ("open", "closed"):
        (tmp_path / "docs" / name).mkdir(parents=True)
    inside, outside = tmp_path / "docs/open", tmp_path / "docs/closed"
    (outside / "private").write_text("hush")
    await agent.post("/devices/local/share", path=str(tmp_path / "docs"), access="write")
    tries = [
        call("write_file", path=f"{inside}/f", content="x"),
        call("write_file", path=f"{outside}/f", content="x"),
        call("run_command", command=f"cat {outside}/private"),
        call("request_grant", task="a", recipients=["@example.org"]),
        call("notify", text="Hello"),
    ]
    only = {"folders": [str(inside)], "tools": ["write_file", "run_command", "request_grant"]}
    scripts(model, top=[[child("a", **only), WAIT], finish()], a=[tries, finish()])
    await agent.post("/pause")
    await start(agent)
    await agent.post("/grants", task="top", kind="folder", name=str(tmp_path / "docs"))
    await agent.post("/resume")
    await agent.settle()

    assert [(folder / "f").exists() for folder in (inside, outside)] == [True, False]
    assert not any("hush" in request.text for request in model.requests)
    assert not await agent.items("/approvals")
    assert len(await agent.told()) == 1


async def test_an_allowance_stands_apart_parks_the_family_and_can_be_extended(agent, model):
    prices = {"usd_per_million_input": 1000, "usd_per_million_output": 0}
    await agent.restart(models={"main": model.settings(**prices)})
    model.usage = (2000, 0)  # $2, which is the whole daily cap
    note = call("update_task", notes="Thinking")
    scripts(model, top=[[child("a"), WAIT], finish()], a=[note, finish()])
    await start(agent, done_when="Led", budget={"usd": 4})

    assert (await agent.get("/tasks/a"))["state"] == "needs_review"
    [notice] = await agent.told()
    assert "Task top has reached its budget of $4.00" in notice
    model.script(say("Still here."))
    assert await agent.chat("hi") == "Still here."
    assert len(await agent.told()) == 1  # chat was paid from the cap, which was whole

    assert "$4.00 of $8.00" in (await agent.cli("task", "extend", "top")).out
    await agent.settle()
    assert (await agent.get("/tasks/top"))["outcome"] == "done"


async def test_the_model_must_ask_for_an_allowance(agent, model):
    model.script(call("create_task", name="big", goal="Big", budget={"usd": 50}))

    assert "own budget, on top of the daily cap: $50.00" in await agent.chat("Do something big")
    assert not await agent.items("/tasks")


async def test_a_deadline_reaches_a_sleeping_task(agent, model):
    model.script(call("wait", reason="later", until="in 3d"), finish())
    await start(agent, budget={"deadline": "in 1d"})
    await agent.advance("4d")
    assert (await agent.get("/tasks/top"))["state"] == "needs_review"
    assert (len(model.requests), len(await agent.told())) == (1, 1)

    await agent.cli("task", "extend", "top", "--deadline", "1d")
    await agent.settle()
    assert (await agent.get("/tasks/top"))["outcome"] == "done"


@pytest.mark.parametrize("delay", ["in 1d", "1440m", "86400s"])
async def test_a_deadline_given_as_a_delay_does_not_move_with_other_changes(agent, delay):
    await start(agent, start=False, budget={"deadline": delay, "steps": 1})
    await agent.advance("20h")
    await agent.post("/tasks/top/extend", steps=5)
    await agent.advance("5h")
    assert "has reached its deadline" in (await agent.told())[-1]


async def test_extending_a_child_makes_no_allowance_of_what_the_model_wrote(agent, model):
    spender = child("a", budget={"steps": 1, "tokens": 10**9})
    scripts(model, top=[[spender, WAIT], finish()], a=[call("update_task", notes="Hm"), finish()])
    await start(agent)
    await agent.post("/tasks/a/extend", steps=5)
    await agent.settle()

    assert (await agent.get("/tasks/top"))["outcome"] == "done"
    assert {usage.purse for usage in agent.runtime.db.every(Usage)} == {"cap"}


async def test_a_child_that_is_told_something_early_still_starts_in_its_turn(agent, model):
    later = call("wait", reason="later", until="in 1d")
    scripts(
        model,
        top=[[child("a"), child("b", after=["a"]), WAIT], finish()],
        a=[later, finish()],
        b=[WAIT, finish()],
    )
    await start(agent)
    await agent.post("/tasks/b/tell", text="Be brief")
    await agent.advance("2d")

    assert [who(request) for request in model.requests] == ["top", "a", "b", "a", "b", "top"]


async def test_a_large_child_with_few_tools_can_write_its_contract(agent, model):
    large = child("a", tools=["read_file"], items=[str(n) for n in range(20)])
    steps = [call("set_contract", done_when="Read"), call("ask_user", question="Where?")]
    scripts(model, top=[[large, WAIT]], a=steps)
    await start(agent)

    assert (await agent.get("/tasks/a"))["done_when"] == "Read"


async def test_revoking_a_host_stops_a_childs_loop_too(agent, model, site):
    watch = call("create_loop", name="inside", kind="feed", source=site.serve("/a", rss("Old")))
    scripts(model, top=[[child("a"), WAIT]], a=[[watch, WAIT]])
    await start(agent, start=False)
    grant = await agent.post("/grants", task="top", kind="host", name=site.url())
    await agent.post("/tasks/top/resume")
    await agent.settle()
    assert len(site.requests) == 1

    await agent.call("DELETE", f"/grants/{grant['id']}")
    await agent.advance("1h")

    assert len(site.requests) == 1
    assert "private network" in (await agent.get("/loops/inside"))["error"]
