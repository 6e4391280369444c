"""Pushing, and handing work to a coding agent."""

import asyncio
import os
from email.parser import BytesHeaderParser
from pathlib import Path

import pytest
from aiohttp import web

from agentd.core.errors import Unwritable
from agentd.models import allowances
from agentd.models.rows import Usage
from tests.support.git import ISOLATED, Repository
from tests.support.model import call, say
from tests.support.owner import FINISH, decide, shared, start, write
from tests.support.waiting import until
from tests.tasks.test_code import code, done, files, repo, sh

pytestmark = pytest.mark.slow
__all__ = ["repo"]
KEY = "sk-stand-in-0123456789"
WORK = call("hand_off", work="--write 'made'")
# Each refuses any other options, a missing key, or the other's key.
STAND_INS = {
    "codex": """
[ "$*" = "exec --json --ephemeral --ignore-user-config --skip-git-repo-check \
--sandbox danger-full-access -" -a -n "$CODEX_API_KEY" -a -z "$ANTHROPIC_API_KEY" ] || exit 2
cat > made
echo '{"type":"thread.started","thread_id":"1"}'
echo '{"type":"item.completed","item":{"type":"command_execution","exit_code":0}}'
echo '{"type":"item.completed","item":{"type":"agent_message","text":"Used '$CODEX_API_KEY'"}}'
echo '{"type":"turn.completed","usage":{"input_tokens":900000,"output_tokens":100000}}'
""",
    "claude": """
case "$*" in "-p --bare --output-format json --strict-mcp-config --permission-mode acceptEdits \
--allowedTools Bash --max-budget-usd "[12].[0-9]???) ;; *) exit 2;; esac
[ -n "$ANTHROPIC_API_KEY" -a -z "$CODEX_API_KEY" ] || exit 1
cat > made
echo '{"type":"result","is_error":false,"total_cost_usd":2.5,"result":"Used '$ANTHROPIC_API_KEY'"}'
""",
}


def installed(tmp_path, repo, name, script):
    (folder := tmp_path / "tools/bin").mkdir(parents=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}")
    (folder / name).chmod(0o755)
    (tmp_path / "key").write_text(KEY)
    return code(
        repo, agent=name, credential=f"file:{tmp_path}/key", toolchains=[str(folder.parent)]
    )


@pytest.mark.parametrize(("name", "budget"), [("codex", {"tokens": 10**6}), ("claude", {"usd": 2})])
async def test_an_agent_works_within_the_budget(agent, model, repo, tmp_path, name, budget):
    model.script([WORK, WORK, sh("env"), done("a")])
    spec = installed(tmp_path, repo, name, STAND_INS[name])
    await start(agent, code=spec, budget=budget, items=["a"], check="test -f made")

    assert repo.git("show", "agentd/job:made") == "--write 'made'"
    first, second, env, _ = [action["result"] for action in await agent.items("/actions")]
    assert first.startswith(f"{name} says: Used") and KEY not in first
    assert "has reached its budget" in second and "API_KEY" not in env
    task = await agent.get("/tasks/job")
    assert task["state"] == "needs_review"
    assert task["tokens"] >= 10**6 if name == "codex" else task["cost"] >= 2.5


@pytest.mark.parametrize(
    ("work", "status", "fault"),
    [("true", 0, "changed no file."), ("echo more >> mine", 1, "ran no command that succeeded")],
)
async def test_an_agent_that_did_nothing_is_not_fine(
    agent, model, repo, tmp_path, work, status, fault
):
    script = STAND_INS["codex"].replace("cat > made", work).replace(":0}", f":{status}}}")
    model.script([write("mine"), WORK], FINISH)
    await start(
        agent,
        code=installed(tmp_path, repo, "codex", script),
        budget={"tokens": 10**7},
        check="true",
    )
    assert model.requests[1].last.startswith(f"Error: codex {fault}")


async def test_work_whose_cost_cannot_be_stored_is_not_done_again(
    agent, model, repo, tmp_path, monkeypatch
):
    correct = allowances.correct

    def refuse(tx, usage, *used):
        if usage.role == "coder":
            raise Unwritable("cannot write to the database (database is locked)")
        correct(tx, usage, *used)

    monkeypatch.setattr(allowances, "correct", refuse)
    model.script([WORK], done("a"), FINISH)
    spec = installed(tmp_path, repo, "codex", STAND_INS["codex"])
    await start(agent, code=spec, items=["a"], check="test -f made")

    assert agent.runtime.db.count(Usage, "role = 'coder'") == 1
    assert "it may have been done in part" in model.requests[1].last


async def test_kill_ends_an_agent_and_its_estimate_stands(agent, model, repo, tmp_path):
    import psutil

    model.script(WORK)
    spec = installed(tmp_path, repo, "claude", "touch begun; sleep 600")
    await agent.post("/tasks", name="job", goal="g", code=spec)
    await until((Path((await agent.get("/tasks/job"))["workspace"]) / "begun").exists, 60)
    # Until then, the shell's fork has the name of the agent too.
    await until(lambda: "name='sleep'" in str(psutil.Process().children(recursive=True)))
    running = psutil.Process().children(recursive=True)
    assert not any(KEY in " ".join(process.cmdline()) for process in running)
    [sleeper] = [process for process in running if process.name() == "claude"]

    await agent.post("/kill")
    await agent.settle()
    await until(lambda: not sleeper.is_running() or sleeper.status() == "zombie", 60)
    assert (await agent.get("/tasks/job"))["cost"] >= 0.5


@pytest.mark.parametrize("answered", [True, False])
async def test_a_push_asks_and_happens_once(agent, model, repo, site, tmp_path, answered):
    remote, pushes = Repository(tmp_path / "remote", "--bare"), []
    remote.git("config", "http.receivepack", "true")

    async def receive(request):
        variables = {"GIT_PROJECT_ROOT": str(remote.path), "GIT_HTTP_EXPORT_ALL": "1"}
        variables |= {"PATH_INFO": "/git-receive-pack", "REQUEST_METHOD": "POST"}
        variables |= {"CONTENT_TYPE": request.content_type, "PATH": os.environ["PATH"]}
        process = await asyncio.create_subprocess_exec(
            "git", "http-backend", stdin=-1, stdout=-1, env=ISOLATED | variables
        )
        head, _, body = (await process.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        pushes.append(body)
        headers = dict(BytesHeaderParser().parsebytes(head))
        return web.Response(headers=headers, body=body) if answered else web.Response(status=502)

    repo.git("remote", "add", "origin", remote.serve(site, "/r"))
    repo.git("remote", "add", "near", str(repo.path))
    site.handle("/r/git-receive-pack", receive)
    model.script([write("a"), done("a"), call("push", remote="near")], call("push"), FINISH)
    await start(agent, code=code(repo), items=["a"])
    assert "not an http" in model.requests[1].last and not pushes

    await decide(agent)
    assert files(remote) == ["README", "a"] and len(pushes) == 1
    assert "Pushed" in model.requests[2].last


@pytest.fixture
def origin(repo, tmp_path):
    origin = Repository(tmp_path / "srv/origin.git", "--bare")
    repo.git("remote", "add", "origin", "../srv/origin.git")
    repo.git("push", "origin", "main")
    return origin


async def test_a_push_to_a_bare_repository_on_disk_asks(agent, model, repo, origin):
    model.script([write("a"), done("a"), call("push")], FINISH)
    await start(agent, code=code(repo), items=["a"])
    assert not origin.git("branch", "--list", "agentd/*")
    await decide(agent)
    assert files(origin) == ["README", "a"] and "Pushed" in model.requests[1].last


@pytest.mark.parametrize("folder", ["srv", "srv/origin.git/hooks", "scripts"])
async def test_no_push_where_the_agent_could_write_a_hook(
    agent, model, repo, origin, tmp_path, folder
):
    await shared(agent, tmp_path / folder)
    (origin.path / "hooks/update").symlink_to(tmp_path / "scripts/update")
    model.script([write("a"), done("a"), call("push")], FINISH)
    await start(agent, code=code(repo), items=["a"])
    assert "It cannot push" in model.requests[0].last
    assert "the owner can push" in str(model.requests[1].messages)
    assert not await agent.items("/approvals") and not origin.git("branch", "--list", "agentd/*")


async def test_watching_an_unshared_origin_takes_one_approval(agent, model, repo, origin):
    await shared(agent, repo.path)
    model.script(call("create_loop", name="o", kind="repo", source=str(origin.path)), say("Done."))
    await agent.chat("Watch the origin")
    [asked] = await agent.items("/approvals?state=pending")
    assert "not shared" in asked["summary"]
    assert "o" not in [loop["name"] for loop in await agent.items("/loops")]
    await decide(agent)
    await agent.post("/devices/local/revoke", path=str(repo.path))
    assert (await agent.get("/loops/o"))["state"] == "active"


async def test_the_command_line_sets_the_code(agent, repo):
    added = await agent.cli("task", "add", "job", "g", "--no-start", "--repo", ".", cwd=repo.path)
    await agent.cli("task", "set", "job", "--setup", "make", "--network")
    expected = code(repo, setup="make", network=True)
    assert (await agent.get("/tasks/job"))["code"] == expected, added
