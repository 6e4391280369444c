"""The tools of a Task on a git repository."""

from functools import partial
from os.path import lexists

from pydantic import Field

from agentd.core.effects import Need, Target
from agentd.core.errors import AgentdError, Ambiguous, Conflict, Invalid, Permanent, Refused
from agentd.core.tools import Tool, Warned
from agentd.devices import sharing
from agentd.gate import grants
from agentd.runs.rows import Run
from agentd.store.db import Tx
from agentd.support.text import clip, one_line
from agentd.support.text_fields import Paragraph
from agentd.tasks.code import accounts, agents, commits, incidents, places, remotes, setup, spending
from agentd.tasks.code.git import WorkTree
from agentd.tasks.queries import lineage
from agentd.tasks.rows import Task
from agentd.tools.commands import run_in_workspace
from agentd.tools.plans import check_all, require_committed
from agentd.tools.scope import RowTool, Scope

AGENT_SECONDS = 1800


class Commit(RowTool):
    """Commit all changes in your workspace to your branch, if the Task's check passes."""

    tool = "commit"
    result_source = "outside"

    message: Paragraph = Field(min_length=1, description="a short subject line, then why")

    _files: list[str]

    async def assess(self, call: Scope) -> Need:
        if "\0" in self.message or not self.message.strip():
            raise Invalid("message: write some words, with no NUL")
        if call.fresh_task().progress.get("pending"):
            raise Conflict("items are pending, and finish_item commits each")
        return Need("own", f"Commit: {one_line(self.message, 100)}")

    async def prepare(self, call: Scope) -> None:
        runtime, task = call.runtime, call.fresh_task()
        message = runtime.secrets.scrub(self.message.strip())
        if failure := await commits.commit(runtime, task, message, partial(check_all, call)):
            raise Conflict(f"nothing was committed. {failure}")
        await commits.catch_up(runtime, call.run)
        tree, head = places.work_tree(runtime.home, task), call.fresh_task().git["head"]
        self._files = await tree.changed(task.git["head"], head, ["."])

    def apply(self, tx: Tx, call: Scope) -> str:
        task = call.fresh_task(tx)
        if not self._files:
            return f"No change was left to commit. Your branch: {accounts.position(task)}"
        where = "your branch" if task.parent else places.branch_name(task)
        passed = " The check passed." if task.check else ""
        files = commits.listed(self._files, 20)
        return f"Committed {task.git['head'][:12]} on {where}: {files}.{passed}"


class SwitchBranch(RowTool):
    """Go back to the branch of an earlier incident. Any other branch is fetched, and you get a new
    branch that starts from it. Each has its own workspace."""

    tool = "switch_branch"
    result_source = "outside"

    branch: str = Field(
        pattern=r"^\w[^\x00-\x20~^:?*\[\\]*$", max_length=200, description="its name"
    )

    async def assess(self, call: Scope) -> Need:
        if call.fresh_task().progress.get("pending"):
            raise Conflict("items are pending on this branch; settle them first")
        return Need("own", f"Switch to the branch {self.branch}")

    async def prepare(self, call: Scope) -> None:
        runtime, task = call.runtime, await commits.survey(call.runtime, call.fresh_task())
        if self.branch != task.git["branch"]:
            await require_committed(call)
        if self.branch in places.incidents(task):
            task = await incidents.go_back(runtime, call.run, task, self.branch)
        else:
            task = await incidents.begin(runtime, call.run, task, self.branch, task.git["about"])
        await setup.ensure(runtime, runtime.db.get(Run, call.run.id), task)

    def apply(self, tx: Tx, call: Scope) -> str:
        return f"Your workspace now holds the branch {accounts.position(call.fresh_task(tx))}"


class Push(Tool[Scope]):
    """Push your branch, with what is committed, to a remote of the repository."""

    tool = "push"

    remote: str = Field(
        "origin", pattern=r"^\w[\w.-]*$", max_length=100, description="default origin"
    )

    async def assess(self, call: Scope) -> Need:
        task = call.fresh_task()
        (_, to), head = await self._where(call), task.git["head"]
        tree = places.work_tree(call.runtime.home, task)
        log = await tree.git("log", "-50", "--format=%h %s", head, f"^{task.git['base']}")
        if not log:
            raise Conflict("nothing is committed yet; call commit or finish_item first")
        return Need(
            "change",
            f"Push {places.branch_name(task)} to {to.shown}",
            f"Its newest commits:\n{log}",
            (grants.canonical(Target("host", to.host)),) if to.host else (),
            always_ask=not to.host,
            state=f"{head} {to.shown}",
        )

    async def perform(self, call: Scope) -> str:
        task = call.fresh_task()
        try:
            await self._reach(call, "push", f"{task.git['head']}:{places.branch(task)}")
        except Conflict as error:
            if "rejected]" in str(error):
                raise
            await self._confirm(call, error)
        await commits.record(call.runtime, task, pushed=task.git["head"])
        said = f"Pushed {places.branch_name(task)} at {task.git['head'][:12]}."
        if task.git.get("remote"):
            said += f" The base for a pull request is {task.git['start']}."
        if changes := (await commits.survey(call.runtime, task)).git.get("uncommitted"):
            return Warned(f"{said} Not committed, and so not pushed: {changes}.")
        return said

    async def reconcile(self, call: Scope) -> bool:
        task = call.fresh_task()
        there = await self._reach(call, "ls-remote", places.branch(task))
        if arrived := f"{task.git['head']}\t{places.branch(task)}" in there.splitlines():
            await commits.record(call.runtime, task, pushed=task.git["head"])
        return arrived

    async def _confirm(self, call: Scope, error: Conflict) -> None:
        """git also fails when only the answer was lost."""
        try:
            arrived = await self.reconcile(call)
        except AgentdError:
            raise Ambiguous(str(error)) from None
        if not arrived:
            raise error

    async def _where(self, call: Scope) -> tuple[str, remotes.Destination]:
        """Also the address to give git."""
        tree = places.work_tree(call.runtime.home, call.fresh_task())
        url = await tree.in_repo("remote", "get-url", "--push", self.remote)
        if to := remotes.destination(url):
            return url, to
        if to := await remotes.on_disk(tree.repo, url, sharing.writable(call.runtime)):
            return to.shown, to
        raise Refused(
            f"{self.remote} is not an http, https or ssh remote, nor a bare repository outside the "
            "folders that are shared for writing; the owner can push"
        )

    async def _reach(self, call: Scope, command: str, ref: str) -> str:
        tree = places.work_tree(call.runtime.home, call.fresh_task())
        alone = ["--no-follow-tags", "--recurse-submodules=no"] if command == "push" else []
        url, to = await self._where(call)
        protocols = remotes.NETWORK if to.host else "file"
        return await remotes.reach(tree, command, *alone, "--", url, ref, protocols=protocols)


class HandOff(Tool[Scope]):
    """Have the coding agent do a piece of work in your workspace. It sees only the files and what
    you write here. Commit, or finish the item, yourself afterwards."""

    tool = "hand_off"

    work: Paragraph = Field(min_length=1, description="stands alone")

    async def assess(self, call: Scope) -> Need:
        if "\0" in self.work:
            raise Invalid("work: it holds a NUL")
        return Need("own", f"Hand to {call.fresh_task().code['agent']}: {self.work}")

    async def perform(self, call: Scope) -> str:
        runtime, task = call.runtime, call.fresh_task()
        agent, key = task.code["agent"], await runtime.secrets.resolve(task.code["credential"])
        work = "\n".join([self.work, *(f"Constraint: {each}" for each in task.constraints)])
        before = await _stamps(tree := places.work_tree(runtime.home, task), task.git["head"])
        usage, usd = await spending.book(runtime, call.run, task)
        ends = (each.deadline for each in lineage(runtime.db, task) if each.deadline)
        seconds = min([AGENT_SECONDS, *((end - runtime.now()).total_seconds() for end in ends)])
        variables, line = {"WORK": work, agents.KEYS[agent]: key}, agents.line(agent, usd)
        ended = await run_in_workspace(
            runtime, task, line, variables, network=True, seconds=seconds
        )
        if ended.status == 127:
            await spending.correct(runtime.store, usage, agents.Report("", True, (0, 0), 0))
            raise Permanent(f"{agent} is not in the sandbox; the owner can add it as a toolchain")
        report = agents.report(agent, runtime.secrets.scrub(ended.output))
        await spending.correct(runtime.store, usage, report)
        after = await _stamps(tree, task.git["head"])
        changed = commits.listed(sorted({name for name, *_ in before ^ after}), 20)
        faults = [
            "failed" * report.failed,
            "changed no file" * (not changed),
            "ran no command that succeeded, so it has tested nothing" * (report.worked == 0),
        ]
        said = f"says: {clip(report.text, 8000)}" + (f"\nIt changed: {changed}." if changed else "")
        if any(faults):
            raise Conflict(f"{agent} {', and '.join(filter(None, faults))}. It {said}")
        return f"{agent} {said}"


async def _stamps(tree: WorkTree, head: str) -> set[tuple[str, int]]:
    """Each uncommitted file, with the time of its last change if it still exists."""
    paths = {name: tree.files / name for name in await tree.uncommitted(head)}
    return {(name, p.lstat().st_ctime_ns if lexists(p) else 0) for name, p in paths.items()}


def tools_of(task: Task) -> list[type[Tool[Scope]]]:
    assert task.code
    offered: dict[type[Tool[Scope]], object] = {
        Commit: True,
        SwitchBranch: "branch" in task.git,
        Push: not task.parent,
        HandOff: task.code.get("agent"),
    }
    return [tool for tool, applies in offered.items() if applies]
