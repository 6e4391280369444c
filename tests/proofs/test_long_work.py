"""300 scripts are ported by a model that sometimes lies, while the daemon keeps being killed."""

import asyncio
import random
import re

import pytest

from tests.support.daemon import Process
from tests.support.git import Repository
from tests.support.model import call
from tests.support.plans import next_item
from tests.support.waiting import until

SEED, KILLS = 5, 15
SCRIPTS = [f"add-{n:03}" for n in range(300)]
HOPELESS = set(random.Random(SEED).sample(SCRIPTS, 29))
PORTABLE = [name for name in SCRIPTS if name not in HOPELESS]
LIED_ABOUT = set(SCRIPTS[::7])


def addend(name):
    return int(name.removeprefix("add-"))


def port(name):
    return f"echo $(($1 + {addend(name)}))"


def project(path):
    repo = Repository(path)
    for folder in ("scripts", "tests"):
        (path / folder).mkdir()
    for name in SCRIPTS:
        (path / "scripts" / name).write_text(f"expr $1 + {addend(name)}\n")
        wanted = [addend(name) + 1, *([-1] if name in HOPELESS else [])]  # nothing prints both
        lines = [f"got=$(sh ported/{name} 1)"]
        lines += [f'[ "$got" = {n} ] || {{ echo "{name}: wanted {n}"; exit 1; }}' for n in wanted]
        (path / "tests" / name).write_text("\n".join(lines))
    repo.git("add", ".")
    repo.commit("Add the scripts")
    return repo


def respond(request):
    """It has no memory, so a request that is sent again after a kill gets the same answer."""
    if not (name := next_item(request)):
        return call("finish", summary="All 300 scripts pass")
    claim = call("finish_item", item=name, note="Its test passes")
    if name in LIED_ABOUT and not re.search(rf"Not done.*{name}: wanted", request.text, re.S):
        return claim
    return [call("write_file", path=f"ported/{name}", content=port(name)), claim]


@pytest.mark.timeout(900)
async def test_three_hundred_scripts(tmp_path, model):
    repo, chance = project(tmp_path / "project"), random.Random(SEED)
    model.respond = respond
    async with Process(tmp_path / "home", models={"main": model.settings()}) as agent:
        await agent.post(
            "/tasks",
            name="port",
            goal="Port each script from expr to shell arithmetic",
            items=SCRIPTS,
            check='sh "tests/$ITEM"',
            protect=["tests"],
            budget={"tokens": 10**8},
            code={"repo": str(repo.path)},
        )
        for step in sorted(chance.sample(range(1, 380), KILLS)):
            await until(lambda step=step: len(model.requests) >= step, 200)
            await asyncio.sleep(chance.uniform(0, 0.1))  # into the write, the check or the commit
            await agent.kill()
            await agent.start()

        async def at_rest():
            return (await agent.items("/tasks"))[0]["state"] != "working"

        await until(at_rest, 400)
        task, told = await agent.get("/tasks/port"), await agent.told()
        actions = await agent.items("/actions")

    assert task["outcome"] == "done", task["waiting_for"]
    assert task["shifts"] >= 9
    assert [item["title"] for item in task["items"] if item["state"] == "done"] == PORTABLE
    stuck = {item["title"]: item["note"] for item in task["items"] if item["state"] == "stuck"}
    assert stuck.keys() == HOPELESS
    assert all("failed 3 times" in why and f"{name}: wanted" in why for name, why in stuck.items())

    answers = {name: [] for name in SCRIPTS}
    for action in actions:
        if action["tool"] == "finish_item":
            answers[action["arguments"]["item"]].append(re.match(r"[\w ]+", action["result"])[0])
    assert answers == {
        name: ["Not done"] * 3
        if name in HOPELESS
        else ["Not done"] * (name in LIED_ABOUT) + ["Done"]
        for name in SCRIPTS
    }

    commits = repo.git("log", "--reverse", "--format=%x00%s", "--name-only", "main..agentd/port")
    commits = [commit.split("\n\n") for commit in commits.split("\0")[1:]]
    assert len(commits) == 271
    for name, (subject, files) in zip(PORTABLE, commits, strict=True):
        assert name in subject
        assert files.split() == [f"ported/{name}"]
        assert repo.git("show", f"agentd/port:ported/{name}") == port(name)

    first, second, final = told
    assert first.startswith("Task port: 100 of 300 items done")
    assert second.startswith("Task port: 200 of 300 items done")
    assert "271 of 300 items done, 29 stuck" in final
    assert all(f"stuck: {name}: its check failed" in final for name in HOPELESS)

    # For caching: a shift keeps its opening, except once, when it is marked for the check's output.
    openings = {request.messages[1]["content"] for request in model.requests if request.results}
    assert len(openings) <= task["shifts"] + 2
    assert "Traceback" not in agent.output
