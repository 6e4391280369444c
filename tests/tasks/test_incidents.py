"""Standing work on code: a branch for each incident, with real git and the real sandbox."""

import re
from pathlib import Path

import pytest

from agentd.core.kinds import Item
from agentd.gate.rows import Action
from agentd.tasks.code.git import AUTHOR, WorkTree
from agentd.tasks.rows import Task
from agentd.watch.conditions import own_commits
from agentd.watch.rows import Loop
from tests.connectors.forges.conftest import forge
from tests.support.git import Repository
from tests.support.model import call, hang, say
from tests.support.owner import FINISH, WAIT, act, decide, fire, shared, standing, start, write
from tests.support.waiting import until
from tests.tasks.test_children import child, scripts
from tests.tasks.test_code import add, code, sh

pytestmark = pytest.mark.slow
__all__ = ["forge"]
FIXED = call("notify", text="Fixed it.")


@pytest.fixture
def remote(tmp_path):
    remote = Repository(tmp_path / "remote")
    remote.git("config", "http.receivepack", "true")
    add(remote, "README", "old\n")
    return remote


@pytest.fixture
def repo(tmp_path, remote):
    repo = Repository(tmp_path / "repo")
    repo.git("remote", "add", "origin", str(remote.path))
    repo.git("pull", "origin", "main")
    return repo


def commit(message):
    return call("commit", message=message)


def switch(branch):
    return call("switch_branch", branch=branch)


def subjects(repo, branch):
    return repo.git("log", "--format=%s", branch).splitlines()


def branches(repo):
    return repo.git("branch", "--list", "--format=%(refname:short)", "agentd/*").split()


async def workspace(agent):
    return Path((await agent.get("/tasks/job"))["workspace"])


async def tell(agent, words):
    await act(agent, "/tasks/job/tell", text=words)


@pytest.mark.parametrize("forge", ["github"], indirect=True)
async def test_two_failures_are_fixed_pushed_and_proposed_under_one_grant(
    agent, model, repo, remote, forge
):
    await agent.restart(forges=forge.settings())
    repo.git("remote", "set-url", "origin", remote.serve(forge, "/team/app.git"))
    repo.git("switch", "--create", "mine")
    (repo.path / "README").write_text("the owner's edit")
    before = repo.git("for-each-ref", "refs/remotes", "refs/heads/m*")
    await standing(agent, code=code(repo), check="! grep -rq bug .")
    await agent.post("/grants", task="job", kind="host", name=forge.url(""))

    folders = []
    for name, branch in (("a", "agentd/job"), ("b", "agentd/job-2")):
        add(remote, name, "bug")
        propose = call("open_pull_request", repo=forge.repo, head=branch, base="main", title="Fix")
        model.script(
            commit("Too soon"),
            [write(name, "fine"), commit(f"Fix {name}"), call("push"), propose, FIXED, WAIT],
        )
        await fire(agent, title=f"CI failed in {name}")
        folders.append(await workspace(agent))

        assert (
            f"{branch}, at commit {remote.git('rev-parse', 'main')[:12]}" in model.requests[-2].text
        )
        assert "nothing was committed. The check fails" in model.requests[-1].last
        assert subjects(remote, branch) == [f"Fix {name}", *subjects(remote, "main")]
        assert (await agent.told())[-1] == (
            f"Fixed it.\n\nCommitted on the branch {branch} of repo, "
            f"last “Fix {name}”. It is pushed."
        )
        add(remote, name, "mended upstream")
    assert len(forge.all("pull")) == len(await agent.told()) == 2
    assert [folder.exists() for folder in folders] == [False, True]

    model.script([switch("agentd/job"), write("test"), commit("Test a"), call("push"), WAIT])
    await tell(agent, "Also add a test to the first fix")
    assert re.search(r"For: CI failed in a.* \(Loop job, .* \d\d:\d\d UTC", model.requests[-1].text)
    assert subjects(remote, "agentd/job")[:2] == ["Test a", "Fix a"]
    assert "agentd/job of repo, last “Test a”. It is pushed." in (await agent.told())[-1]
    assert not await agent.items("/approvals")
    assert repo.git("status", "--short") == "M README"
    assert repo.git("for-each-ref", "refs/remotes", "refs/heads/m*") == before


async def test_a_wake_that_changes_nothing_leaves_nothing(agent, model, repo):
    model.script(WAIT, [write("a"), commit("Fix"), WAIT], WAIT, [write("b"), commit("More"), WAIT])
    await standing(agent, code=code(repo))
    for number in range(3):
        await fire(agent, title=f"CI {number}")
    await tell(agent, "Add a test to that fix")

    assert branches(repo) == ["agentd/job"] and subjects(repo, "agentd/job")[:2] == ["More", "Fix"]
    assert len([*(await workspace(agent)).parent.glob("*-job*")]) == 1


async def test_another_branch_is_fetched_and_an_event_on_a_fix_returns_to_it(
    agent, model, repo, remote
):
    remote.git("switch", "--create", "release/1.0")
    add(remote, "a", "bug")
    remote.git("switch", "main")
    model.script(switch("nowhere"), [switch("release/1.0"), write("a"), commit("Fix"), WAIT])
    await standing(agent, code=code(repo))
    await fire(agent)
    assert "have no branch nowhere" in model.requests[1].last

    model.script([write("b"), commit("Again"), WAIT])
    await fire(agent, title="CI failed", branch="agentd/job")
    assert subjects(repo, "agentd/job") == ["Again", "Fix", "Add a", "Add README"]


async def test_a_fetch_that_fails_is_told_to_both(agent, model, repo, site):
    repo.git("remote", "set-url", "origin", site.url("/gone").replace("//", "//me:hunter2@"))
    model.script(WAIT)
    await standing(agent, code=code(repo, base="main"))
    await fire(agent)

    [told] = await agent.told()
    for text in (told, model.requests[0].text):
        assert "out of date, since main could not be fetched" in text and "hunter2" not in text


@pytest.mark.parametrize("ending", [[FIXED, WAIT], WAIT, say("Fixed it.")])
async def test_uncommitted_changes_are_told_to_the_model_and_then_the_owner(
    agent, model, repo, ending
):
    model.script(write("a"), ending, ending)
    await standing(agent, code=code(repo))
    await fire(agent)
    kept = await workspace(agent)

    assert "these changes are not committed: a. Call commit" in model.requests[2].text
    [told] = await agent.told()
    assert "Nothing is committed" in told and "kept in its work tree: a." in told

    model.script(WAIT)
    await fire(agent, title="Another")
    assert (kept / "a").exists() and not (await workspace(agent) / "a").exists()


async def test_a_run_that_is_cut_short_or_stopped_tells_of_its_changes(agent, model, repo):
    model.script(write("a"), say("Hm"), say("Hm"))
    await start(agent, code=code(repo))
    assert "kept in its work tree: a." in (await agent.told())[0]

    model.script(sh("touch b; sleep 600"))
    await agent.post("/tasks/job/resume")
    await until((await workspace(agent) / "b").exists, 60)
    await act(agent, "/tasks/job/stop")
    assert "more may be uncommitted" in (await agent.told())[-1]


async def test_what_waited_goes_on_in_its_own_incident(agent, model, repo, remote, site):
    repo.git("remote", "set-url", "origin", remote.serve(site, "/r"))
    await standing(agent, code=code(repo))
    pauses = call("push"), call("ask_user", question="Which?"), call("wait", until="in 1h"), WAIT
    for number, pause in enumerate(pauses, 1):
        model.script([write("a"), commit(f"Fix {number}"), pause])
        await fire(agent, title=f"CI {number}")
    await agent.restart()

    model.script(WAIT, [write("b"), commit("Answered"), WAIT], [write("c"), commit("Later"), WAIT])
    await decide(agent)
    await tell(agent, "That one")
    await agent.advance("2h")
    assert branches(remote) == ["agentd/job"]
    tips = [subjects(repo, branch)[0] for branch in branches(repo)]
    assert tips == ["Fix 1", "Answered", "Later", "Fix 4"]


async def test_an_earlier_incidents_plan_does_not_bind_the_next(agent, model, repo):
    plan = call("update_task", add_items=["a"])
    model.script(
        [plan, write("a"), commit("Too soon")],
        [call("finish_item", item="a"), WAIT],
        [write("b"), commit("Fix"), FIXED, WAIT],
    )
    await standing(agent, code=code(repo), check='test -e "./$ITEM"')
    await fire(agent)
    await fire(agent, title="Another")
    assert "finish_item commits each" in model.requests[1].last
    first, second = await agent.told()
    assert "agentd/job of repo, last “a”" in first and "agentd/job-2 of repo" in second


async def test_a_child_merges_into_the_incident_that_made_it(agent, model, repo):
    scripts(
        model,
        job=[[child("a"), WAIT], [write("b"), commit("Second"), WAIT], WAIT],
        a=[call("wait", until="in 1h"), [write("a"), FINISH]],
    )
    await standing(agent, code=code(repo))
    await fire(agent)
    await fire(agent, title="Another")
    await agent.advance("2h")
    assert [subjects(repo, branch)[0] for branch in branches(repo)] == ["Merge a", "Second"]
    assert "Your branch: agentd/job, at" in model.requests[-1].text


@pytest.mark.parametrize("stored", [False, True])
async def test_a_task_with_an_end_or_from_an_earlier_release_keeps_one_branch(
    agent, model, repo, stored
):
    await standing(agent, code=code(repo), done_when="" if stored else "It is merged")
    async with agent.runtime.store.write() as tx:
        tx.set(tx.named(Task, "job"), per_incident=not stored)
    for name in "ab":
        model.script([write(name), commit(name), WAIT])
        await fire(agent, title=name)
    assert branches(repo) == ["agentd/job"] and subjects(repo, "agentd/job")[:2] == ["b", "a"]


async def test_setting_up_names_the_remote_and_the_grant_that_pushes(agent, model, repo):
    forge = {"kind": "gitea", "url": "https://git.example.org", "token": "env:FORGE"}
    await agent.restart(forges={"ours": forge})
    repo.git("remote", "set-url", "origin", "https://me:hush@git.example.org/team/app.git")
    await agent.cli("device", "share", "local", str(repo.path), "--access", "write")
    model.script(
        call("create_task", name="job", goal="Fix CI", code=code(repo), start=False),
        call("request_grant", task="job", hosts=["git.example.org"]),
    )

    await agent.chat("Fix CI and open pull requests")
    [creation] = await agent.items("/approvals?state=pending")
    await decide(agent)

    [grant] = await agent.items("/approvals?state=pending")
    result = model.requests[-1].last
    assert "from the default branch as it is then" in creation["detail"]
    assert 'request_grant hosts=["git.example.org"]' in result and "hush" not in result
    power = "push its branches to git.example.org/team/app.git (the remote origin) and open pull"
    assert power in result and power in grant["detail"]


async def test_the_model_is_told_of_a_commit_that_its_branch_lacks(agent, model, repo):
    pushed = repo.git("rev-parse", "HEAD")
    add(repo, "a", "bug")
    unpushed = repo.git("rev-parse", "HEAD")
    model.script(WAIT, WAIT, switch(unpushed), [write("a"), commit("Fix"), WAIT])
    await standing(agent, code=code(repo))
    await fire(agent, title="Pushed", sha=pushed, after="0" * 40)
    assert "Not in your workspace" not in model.requests[0].text
    await fire(agent, title="Elsewhere", sha="abc123" * 6)
    assert "The repository does not have it either" in model.requests[1].text
    await fire(agent, title="Not pushed", sha=unpushed[:7])
    assert f'first call switch_branch(branch="{unpushed}")' in model.requests[2].text
    assert subjects(repo, "agentd/job") == ["Fix", "Add a", "Add README"]


async def test_git_is_not_asked_after_each_change(agent, model, repo, monkeypatch):
    surveys, uncommitted = [], WorkTree.uncommitted
    monkeypatch.setattr(WorkTree, "uncommitted", lambda *a: surveys.append(a) or uncommitted(*a))
    model.script(write("a"), write("b"), write("c"), commit("Fix"), WAIT)
    await standing(agent, code=code(repo))
    before = len(surveys)
    await fire(agent)
    assert subjects(repo, "agentd/job")[0] == "Fix" and len(surveys) - before <= 2


async def test_a_stop_between_two_actions_tells_that_changes_may_be_left(agent, model, repo):
    model.script(write("a"), hang())
    await standing(agent, code=code(repo))
    await fire(agent, settle=False)
    await until(lambda: len(model.requests) == 2, 60)
    await act(agent, "/tasks/job/stop")
    assert "more may be uncommitted" in (await agent.told())[-1]


async def test_a_wake_has_what_a_small_fix_needs_in_one_call(agent, model, repo, remote):
    add(remote, "price", "100 + discount\n")
    edit = call("edit_file", path="price", old="+", new="-")
    model.script([edit, commit("Subtract"), FIXED, WAIT], WAIT)
    await standing(agent, code=code(repo), check="! grep -Hn + price")
    await fire(agent)
    [request] = model.requests
    assert '"check": {"status": 1, "output": "price:1:100 + discount' in request.text
    assert "Add price" in request.text and "+100 + discount" in request.text
    assert "Committed on the branch agentd/job" in (await agent.told())[-1]

    await tell(agent, "Thanks")
    assert "before your changes" not in model.requests[-1].text


async def test_a_fix_that_fails_in_one_reply_is_not_reported(agent, model, repo):
    model.script([write("a"), commit("Fix"), FIXED, WAIT], [sh("rm a"), WAIT])
    await standing(agent, code=code(repo), check="! test -e a")
    await fire(agent)
    assert len(model.requests) == 2 and not await agent.told()


@pytest.mark.parametrize("watched", ["remote", "repo"])
async def test_its_own_commits_and_pushes_do_not_wake_it(agent, model, repo, remote, site, watched):
    repo.git("remote", "set-url", "origin", remote.serve(site, "/app.git"))
    source = {"remote": remote, "repo": repo}[watched]
    await start(agent, start=False, code=code(repo))
    await agent.post("/grants", task="job", kind="host", name=site.url(""))
    fields = {"kind": "repo", "source": str(source.path), "task": "job", "batch": "0s"}
    await agent.post("/loops", name="pushes", **fields)
    model.script([write("a", "fine"), commit("Fix"), call("push"), WAIT], WAIT)
    add(source, "a", "bug")
    for _ in range(2):
        await agent.advance("20m")
    own = [e for e in await agent.items("/events") if e["state"] == "filtered"]
    assert {e["title"] for e in own} == {"Fix", "New branch agentd/job"}
    assert len(model.requests) == 1

    theirs = source.git("commit-tree", "agentd/job^{tree}", "-p", "agentd/job", "-m", "Reviewed")
    source.git("update-ref", "refs/heads/agentd/job", theirs)
    await agent.advance("20m")
    assert "Reviewed" in model.requests[1].text

    failed = Item([], data={"type": "ci_failed", "branch": "agentd/job", "email": AUTHOR})
    db = agent.runtime.db
    assert not own_commits.explain(db, db.named(Loop, "pushes"), failed)


async def test_a_loop_on_a_clone_warns_that_it_misses_pushes(agent, model, repo, remote):
    await shared(agent, repo.path)
    made = call("create_loop", name="pushes", kind="repo", source=str(repo.path))
    model.script(made, say("Done."))
    [receipt] = (await agent.post("/chat", text="Tell me of pushes"))["receipts"]
    assert f"a git clone, pushes arrive at {remote.path})" in model.requests[0].text
    for shown in (receipt, model.requests[-1].last):
        assert f"not see pushes to its remote; for those, the source must be {remote.path}" in shown
    assert agent.runtime.db.find(Action, "tool = 'create_loop'").warned
