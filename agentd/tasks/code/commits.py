"""Verified work becomes commits. The Task's row says where its branch is, and git follows it.

In `Task.git`, `head` is the branch's last commit, `item` the item that it is for, and `at` the
commit from which the files went on. `behind` says that a child has moved `head` since, and `taken`
is a commit of the parent that is merged into the files but not yet committed. `uncommitted` names
the files that differed from `head` at the last survey, and `unsurveyed` says that an action may
have changed some since.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

from agentd.core.errors import Ambiguous, Conflict
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.support.text import one_line
from agentd.tasks.code import places
from agentd.tasks.rows import PlanItem, Task

Verify = Callable[[], Awaitable[str]]  # says how the check failed, or nothing
_TURNS: WeakValueDictionary[tuple[int, int], asyncio.Lock] = WeakValueDictionary()


def turn(runtime: Runtime, task: int) -> asyncio.Lock:
    """A Task and its children move its branch one at a time."""
    return _TURNS.setdefault((id(runtime), task), asyncio.Lock())


async def record(runtime: Runtime, task: Task, what: str = "", **changes: Any) -> Task:
    """For the incident that `task` has in hand, which its row may have left."""
    name = task.git.get("branch", "")
    async with runtime.store.write(task.id) as tx:
        task = tx.get(Task, task.id)
        if name in task.branches:
            tx.set(task, what, branches=task.branches | {name: task.branches[name] | changes})
        else:
            tx.set(task, what, git=task.git | changes)
    return task


async def note_change(runtime: Runtime, task: Task) -> None:
    """Asking git after every action is slow. With this the row can tell however the Run ends."""
    task = runtime.db.get(Task, task.id)
    if "head" in task.git and not (task.parent or task.git.get("unsurveyed")):
        await record(runtime, task, unsurveyed=True)


async def catch_up(runtime: Runtime, run: Run) -> None:
    """Call this before a Run may end or wait, so that the files can be named."""
    if run.task and (task := runtime.db.get(Task, run.task)).git.get("unsurveyed"):
        await survey(runtime, task)


async def survey(runtime: Runtime, task: Task) -> Task:
    """Note what is not committed."""
    task = runtime.db.get(Task, task.id)
    if task.parent or not places.has_tree(task.git):
        return task
    tree = places.work_tree(runtime.home, task)
    if not tree.files.exists():  # the owner has deleted it
        return await record(runtime, task, bare=True, set_up=None, uncommitted="", unsurveyed=False)
    async with turn(runtime, task.id):
        try:
            task = await follow(runtime, task)
            changes = listed(await tree.uncommitted(task.git["head"]))
        except (Conflict, Ambiguous) as error:
            changes = f"perhaps some files (agentd cannot tell: {error})"
    if changes == task.git.get("uncommitted", "") and not task.git.get("unsurveyed"):
        return task
    warned = task.git.get("warned", 0) if changes else 0
    return await record(runtime, task, uncommitted=changes, warned=warned, unsurveyed=False)


def listed(names: list[str], most: int = 5) -> str:
    shown = (one_line(os.fsencode(name).decode(errors="replace"), 100) for name in names[:most])
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def parent_of(db: Db, child: Task) -> Task:
    """With the incident in hand for which it made the child."""
    parent = db.get(Task, child.parent or 0)
    return places.on(parent, parent.branches.get(child.git.get("onto", ""), parent.git))


async def follow(runtime: Runtime, task: Task) -> Task:
    """Bring what its children have merged into its files."""
    task = runtime.db.get(Task, task.id)
    return await _take_in(runtime, task, task.git["head"]) if task.git.get("behind") else task


async def commit(
    runtime: Runtime, task: Task, title: str, verify: Verify, item: PlanItem | None = None
) -> str:
    """Commit the files if they pass. An item has a commit even if it changed nothing."""
    async with turn(runtime, task.id):
        task, tree = await follow(runtime, task), places.work_tree(runtime.home, task)
        if item and task.git.get("item") == item.id:
            return ""
        if failure := await _unresolved(runtime, task) or await verify():
            return failure
        head, files = task.git["head"], await tree.snapshot()
        if item or files != await tree.tree_of(head):
            made = await tree.commit(files, title, head, task.git.get("taken") or head)
            await tree.move(places.branch(task), head, made)
            tree.stand_on(made)
            state = _clean(made) | {"head": made, "item": item and item.id}
            state["subject"] = runtime.secrets.scrub(title).partition("\n")[0]
            await record(runtime, task, f"committed {made[:12]}", **state)
        return ""


async def set_aside(runtime: Runtime, task: Task, item: PlanItem) -> None:
    """Take a stuck item's changes out of the files, and keep them under a ref of their own."""
    async with turn(runtime, task.id):
        task, tree = await follow(runtime, task), places.work_tree(runtime.home, task)
        if task.git.get("item") == item.id:
            raise Conflict("that item passed its check and is committed; finish it as done")
        head, files = task.git["head"], await tree.snapshot()
        await tree.move(places.branch(task), head, head)
        if files != await tree.tree_of(head):
            kept = await tree.commit(files, f"Stuck: {item.title}", head)
            await tree.in_repo("update-ref", places.aside(task, f"stuck-{item.id}"), kept)
            await tree.check_out(await tree.overlay(head, files, task.protect))
            await tree.git("clean", "-ffdq")  # what its own .gitignore had hidden
        await record(runtime, task, **_clean(head))


async def merge(runtime: Runtime, child: Task, verify: Verify) -> str:
    """The result is made and checked in the child's files, so that a failure is the child's."""
    assert child.parent
    async with turn(runtime, child.parent):
        parent, child = parent_of(runtime.db, child), await follow(runtime, child)
        tree, onto = places.work_tree(runtime.home, child), parent.git["head"]
        child = await _take_in(runtime, child, onto)
        if failure := await _unresolved(runtime, child) or await verify():
            return f"Your files now hold the parent's latest work too. {failure}"
        head, files = child.git["head"], await tree.snapshot()
        if touched := await tree.changed(onto, files, parent.protect):
            return f"{touched[0]} is protected in the parent; undo your change to it."
        is_in = await tree.git("merge-base", head, onto) == head
        if not is_in or files != await tree.tree_of(onto):
            made = await tree.commit(files, f"Merge {child.name}", onto, onto if is_in else head)
            await tree.move(places.branch(parent), onto, made)
            state = {"head": made, "behind": True, "subject": f"Merge {child.name}"}
            await record(runtime, parent, f"merged {child.name}", **state)
        return ""


async def _take_in(runtime: Runtime, task: Task, commit: str) -> Task:
    """Merge `commit` into the files, keeping what is not committed. It can be repeated."""
    tree, ours = places.work_tree(runtime.home, task), commit == task.git["head"]
    files = await tree.commit(await tree.snapshot(), "Work in progress", task.git["at"])
    merged, conflicts = await tree.merge(files, commit)
    at = await tree.commit(merged, "Work in progress", files, commit)
    await tree.in_repo("update-ref", places.aside(task, "files"), at)  # or git may collect it
    await tree.check_out(at)
    tree.stand_on(task.git["head"])
    conflicts = sorted({*task.git.get("conflicts", []), *conflicts})
    fresh = [name for name in conflicts if name not in task.git.get("conflicts", [])]
    state: dict[str, Any] = {"behind": False} if ours else {"taken": commit}
    return await record(runtime, task, at=at, conflicts=conflicts, unseen=fresh, **state)


def _clean(commit: str) -> dict[str, Any]:
    surveyed = {"uncommitted": "", "unsurveyed": False, "warned": 0}
    return {"at": commit, "taken": None, "conflicts": []} | surveyed


async def _unresolved(runtime: Runtime, task: Task) -> str:
    """Every conflict is told once, as a binary or a deleted file has no markers to find."""
    if not (conflicts := task.git.get("conflicts")):
        return ""
    if names := task.git.get("unseen"):
        await record(runtime, task, unseen=[])
    else:
        tree = places.work_tree(runtime.home, task)
        files = await tree.snapshot()
        found = await tree.git("grep", "-lE", "^(<{7}|>{7}) ", files, "--", *conflicts, most=1)
        names = [line.removeprefix(f"{files}:") for line in found.splitlines()]
    return f"Resolve the merge conflicts in: {one_line(', '.join(names), 1000)}" if names else ""
