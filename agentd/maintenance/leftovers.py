"""Prunes the workspaces and work trees of ended Tasks. docs/retention.md states the rules."""

import asyncio
import os
import re
import shutil
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from agentd.config.home import Home
from agentd.core.errors import AgentdError
from agentd.core.messages import Message
from agentd.maintenance.queries import (
    FILES_DUE,
    FILES_KEPT,
    files_are_spent,
    last_noted,
    may_need_files,
)
from agentd.messaging.rows import Notification
from agentd.runtime import Runtime
from agentd.support.text import one_line, plural
from agentd.support.units import parse_duration
from agentd.tasks.code import commits, places
from agentd.tasks.rows import Task

NOTICE = timedelta(days=7)
_GOING = ".pruned-"  # so that half a work tree is never taken for one with changes


async def prune(runtime: Runtime) -> None:
    db, home, now = runtime.db, runtime.home, runtime.now()
    history = parse_duration(runtime.settings.retention.history)
    notice = min(NOTICE, history / 2)
    to_warn, to_keep = list[Task](), list[tuple[Task, str]]()
    for id, folders in (await asyncio.to_thread(_by_task, home)).items():
        if not files_are_spent(db, id, now - history + notice):
            continue
        task, warned = db.get(Task, id), last_noted(db, id, FILES_DUE)
        if not (folders := [each for each in folders if _is_of(task, each)]):
            continue
        if warned and not files_are_spent(db, id, warned - history + notice):
            warned = None  # `history` has grown since
        trees = [places.on(task, each) for each in (task.git, *task.branches.values())]
        trees = [each for each in trees if places.has_tree(each.git)]
        if unsaved := await _unsaved(home, trees):
            to_keep += [(task, unsaved)] * (not last_noted(db, id, FILES_KEPT))
        elif not (warned or trees) and await asyncio.to_thread(_hold_work, home, folders):
            to_warn.append(task)
        elif warned and now < warned + notice:
            continue
        elif files_are_spent(db, id, now - history) and not may_need_files(db, id):
            await asyncio.to_thread(_set_aside, folders)
            async with runtime.store.write() as tx:
                tx.note(task, "its files were pruned")
    if to_warn or to_keep:
        async with runtime.store.write() as tx:
            for task in to_warn:
                tx.note(task, FILES_DUE)
            for task, _ in to_keep:
                tx.note(task, FILES_KEPT)
            told = _message(to_warn, to_keep, runtime.settings.local(now + notice))
            tx.add(Notification.of(told, kind="health"))
    await asyncio.to_thread(_remove_what_is_aside, home)


def _message(to_warn: list[Task], to_keep: list[tuple[Task, str]], when: str) -> Message:
    said, details = [], []
    if to_warn:
        said.append(
            f"The files of {plural(len(to_warn), 'ended Task')} will be deleted after {when}: "
            f"{commits.listed([task.name for task in to_warn])}. "
            "To keep them, use Export on the Task's page in the console (/console)."
        )
        details += [f"{task.name}: `agentd task export {task.id}`" for task in to_warn]
    if to_keep:
        said.append(
            f"Work that may not be committed is left from {plural(len(to_keep), 'ended Task')}: "
            f"{commits.listed([task.name for task, _ in to_keep])}. "
            "It stays until you delete it; the details say where it is."
        )
        details += [f"{task.name}: {unsaved}" for task, unsaved in to_keep]
    return Message(plain="\n".join(said), details="\n".join(details))


async def _unsaved(home: Home, trees: list[Task]) -> str:
    """What only these work trees hold. Their commits are in the owner's repository, and stay."""
    found = []
    for task in trees:
        tree = places.work_tree(home, task)
        if not tree.files.exists() or (task.parent and task.outcome == "done"):  # that is, merged
            continue
        try:
            # Only `untracked` names a repository that is nested in the files.
            names = {*await tree.uncommitted(task.git["head"]), *await tree.untracked()}
            found += [f"{commits.listed(sorted(names))} in {tree.files}"] * bool(names)
        except (AgentdError, OSError) as error:
            found.append(f"{tree.files}, of which git cannot tell ({one_line(str(error), 200)})")
    return "; ".join(found)


def _roots(home: Home) -> tuple[Path, Path]:
    return home.workspaces, home.data / "git"


def _by_task(home: Home) -> dict[int, list[Path]]:
    """By the id that begins a name, which also finds what a crash left. A link is the owner's."""
    found = defaultdict(list)
    for folder in (each for root in _roots(home) for each in sorted(root.glob("*-*"))):
        id = folder.name.partition("-")[0]
        if id.isdecimal() and len(id) < 19 and folder.is_dir() and not folder.is_symlink():
            found[int(id)].append(folder)
    return found


def _is_of(task: Task, folder: Path) -> bool:
    """As `workspace` names them. Any other, such as a copy made beside it, is the owner's."""
    return bool(re.fullmatch(rf"{task.id}-{re.escape(task.name)}(\.[0-9]+)?", folder.name))


def _hold_work(home: Home, folders: list[Path]) -> bool:
    """Long tool results are no work."""
    inside = (each for f in folders if f.parent == home.workspaces for each in f.iterdir())
    return any(each.name != ".results" for each in inside)


def _set_aside(folders: list[Path]) -> None:
    for folder in folders:
        folder.rename(folder.with_name(f"{_GOING}{os.urandom(6).hex()}"))


def _remove_what_is_aside(home: Home) -> None:
    for folder in (each for root in _roots(home) for each in root.glob(f"{_GOING}*")):
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):  # such as Go's modules, which are read-only
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(folder)
