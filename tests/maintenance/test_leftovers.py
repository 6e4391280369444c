"""Pruning the files of ended Tasks."""

import shutil
from datetime import timedelta

import pytest

from tests.support.git import Repository
from tests.support.model import call
from tests.support.owner import FINISH, act, start, write
from tests.tasks.test_children import child, scripts
from tests.tasks.test_code import add, code

WAIT = call("wait", reason="later", until="300d")


@pytest.fixture(autouse=True)
async def brief(agent):
    await agent.restart(retention={"bodies": "1d", "history": "4d"}, backup={"keep": 0})


@pytest.fixture
def repo(tmp_path):
    repo = Repository(tmp_path / "repo")
    add(repo, "README", "old\n")
    return repo


def folders(agent, top="workspaces"):
    return {each.name.partition("-")[2]: each for each in agent.home.data.glob(f"{top}/*")}


def copies(agent):
    return sorted(each.read_text() for each in agent.home.data.glob("undo/*"))


async def warnings(agent):
    return [each for each in await agent.items("/notifications") if "ended Task" in each["text"]]


async def test_files_go_after_a_warning_and_an_open_task_keeps_its_own(agent, model, tmp_path):
    model.script(write("a", "shared"), write("a", "only mine"), write("a"), FINISH)
    await start(agent, "ended")
    model.script(write("a", "shared"), write("a"), WAIT)
    await start(agent, "open")
    (outside := tmp_path / "outside").mkdir(mode=0o755)
    (outside / "file").touch()
    (folders(agent)["ended"] / "link").symlink_to(outside)
    (folders(agent)["ended"] / "locked/inner").mkdir(parents=True)
    (folders(agent)["ended"] / "locked").chmod(0o500)
    (agent.home.workspaces / "999999-mine").mkdir()

    await agent.advance("84h")
    [told] = await warnings(agent)
    assert "will be deleted after" in told["text"] and "task export" in told["parts"]["details"]
    assert "ended" in folders(agent) and copies(agent) == ["only mine", "shared"]

    await agent.advance("2d")
    assert folders(agent).keys() == {"open", "mine"} and copies(agent) == ["shared"]
    assert (outside / "file").exists() and outside.stat().st_mode & 0o777 == 0o755
    assert len(await warnings(agent)) == 1
    await agent.post("/tasks/ended/export")
    last = agent.runtime.db.value("SELECT max(action) FROM original")
    await agent.post(f"/actions/{last}/undo")
    assert (folders(agent)["open"] / "a").read_text() == "shared"


async def test_a_copy_that_the_owner_made_beside_a_workspace_stays(agent, model):
    model.script(write("report"), FINISH)
    await start(agent)
    workspace = folders(agent)["job"]
    for ending in (".bak", " copy", "-2", ".17"):  # the last is an incident's, left by a crash
        shutil.copytree(workspace, f"{workspace}{ending}")
    await agent.advance("8d")
    assert folders(agent).keys() == {"job.bak", "job copy", "job-2"}
    await agent.advance("8d")
    assert not await warnings(agent)


async def test_files_that_are_long_overdue_still_get_their_notice(agent, model):
    model.script(write("report"), FINISH)
    await start(agent)
    await agent.restart(retention={"history": "900d"})
    await agent.advance("10d")
    await agent.restart(retention={"history": "4d"})
    await agent.advance("1d")
    assert len(await warnings(agent)) == 1 and "job" in folders(agent)
    await agent.advance("2d")
    assert not folders(agent)


async def test_the_shortest_history_warns_once_too(agent, model):
    await agent.restart(retention={"bodies": "1d", "history": "1d"})
    model.script(write("report"), FINISH)
    await start(agent)
    await agent.advance("49h")
    assert len(await warnings(agent)) == 1
    await agent.stop()
    agent.clock.set(agent.clock.now() + timedelta(days=3))
    await agent.start()
    await agent.settle()
    assert not folders(agent) and not await warnings(agent)


async def test_a_child_keeps_its_files_while_its_parent_works(agent, model):
    scripts(
        model, job=[[child("part"), call("wait", reason="part")], WAIT], part=[write("out"), FINISH]
    )
    await start(agent, done_when="All is done")
    await agent.advance("8d")
    assert "part" in folders(agent) and not await warnings(agent)


async def test_a_failure_is_told_once_and_mended_by_the_next_try(agent, model, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied", str(folder))

    model.script(write(".results/1.txt"), FINISH)
    await start(agent)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", refuse)
        await agent.advance("7d")
    await agent.advance("1d")
    failed, recovered = [text for text in await agent.told() if "pruned" in text]
    assert "Permission denied" in failed and "again" in recovered
    assert not folders(agent) and not await warnings(agent)


@pytest.mark.slow
async def test_a_clean_work_tree_goes_and_uncommitted_work_stays(agent, model, repo, tmp_path):
    model.script([write("a"), call("finish_item", item="a")], FINISH)
    await start(agent, "clean", code=code(repo), items=["a"])
    lost = Repository(tmp_path / "lost")
    add(lost, "README", "old\n")
    for name, where in (("dirty", repo), ("orphan", lost)):
        model.script(write("draft.txt"), WAIT, WAIT)
        await start(agent, name, code=code(where))
        await act(agent, f"/tasks/{name}/stop")
    shutil.rmtree(lost.path)

    await agent.advance("3d")
    [told] = await warnings(agent)
    assert f"draft.txt in {folders(agent)['dirty']}" in told["parts"]["details"]
    assert "git cannot tell" in told["parts"]["details"] and "clean" in folders(agent)
    await agent.advance("8d")
    assert folders(agent).keys() == folders(agent, "git").keys() == {"dirty", "orphan"}
    assert repo.git("show", "agentd/clean:a") == "new"
    assert await warnings(agent) == []  # the first is pruned, and there was no second

    shutil.rmtree(folders(agent)["dirty"])
    await agent.advance("1d")
    assert folders(agent, "git").keys() == {"orphan"}
