"""Where a Task's code is, and what its commands may use."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from agentd.config.home import Home
from agentd.core.errors import Invalid
from agentd.devices import paths
from agentd.tasks.code.git import WorkTree
from agentd.tasks.rows import Task
from agentd.tasks.spec import Code
from agentd.tasks.workspaces import workspace


def resolved(code: Code) -> Code:
    """With real paths, so that a link cannot later lead somewhere else."""
    repo, *toolchains = map(paths.real, (code.repo, *code.toolchains))
    if not ((repo / ".git").exists() or (repo / "objects").is_dir()):
        raise Invalid(f"code.repo: {repo} is not the top folder of a git repository")
    for folder in toolchains:
        if not folder.is_dir() or paths.is_credential(folder):
            raise Invalid(f"code.toolchains: {folder} is not a folder, or is one for credentials")
    return code.model_copy(update={"repo": str(repo), "toolchains": [*map(str, toolchains)]})


def work_tree(home: Home, task: Task) -> WorkTree:
    files = workspace(home, task).resolve()
    return WorkTree(Path(task.code["repo"]), files, home.data.resolve() / "git" / files.name)


def branch(task: Task) -> str:
    """A child's work stays out of the owner's list of branches."""
    return aside(task, "work") if task.parent else f"refs/heads/{branch_name(task)}"


def branch_name(task: Task) -> str:
    return str(task.git.get("branch") or numbered(task, 1))


def numbered(task: Task, incident: int) -> str:
    return f"agentd/{task.name}" + (f"-{incident}" if incident > 1 else "")


def incidents(task: Task) -> dict[str, dict[str, Any]]:
    """How each stands, by its branch. The one in hand comes last."""
    return task.branches | ({task.git["branch"]: task.git} if "branch" in task.git else {})


def on(task: Task, state: dict[str, Any]) -> Task:
    """A copy of the Task, for reading, that has this incident in hand."""
    return replace(task, git=state)


def has_tree(state: dict[str, Any]) -> bool:
    return "head" in state and not state.get("bare")


def aside(task: Task, name: str) -> str:
    return f"refs/agentd/{task.id}-{task.name}/{name}"


def terms(code: Code, name: str, standing: bool) -> list[str]:
    """All that the owner agrees to."""
    anywhere = "and can send the code and what is in the shared folders to any address"
    start = f"starts from {code.base or 'the commit that is checked out'}."
    fetched = f"from {code.base or 'the default branch'} as it is then, fetched from any remote"
    lines = [
        f"It commits to a new branch of {code.repo} for each matter that a Loop brings it: "
        f"agentd/{name}, agentd/{name}-2 and so on. Each starts {fetched}. "
        f"Without a Loop, its work {start}"
        if standing
        else f"It commits to the branch agentd/{name} of {code.repo}, which {start}",
        code.setup and f"It first runs, in the sandbox: {code.setup}",
        f"Its commands can read {', '.join(code.toolchains)}." if code.toolchains else "",
        f"Its commands have the network, {anywhere}." if code.network else "",
        code.agent and f"It may run {code.agent}, which has the network {anywhere}.",
        code.credential and f"That agent, and what it runs, can read and use {code.credential}.",
    ]
    return [line for line in lines if line]
