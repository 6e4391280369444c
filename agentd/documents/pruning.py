"""What goes when a document is the whole truth, and what stays all the same."""

from collections.abc import Collection
from typing import NamedTuple

from agentd.core.errors import Invalid
from agentd.documents.views import Document
from agentd.store.db import Db
from agentd.tasks.queries import open_children, open_tasks
from agentd.tasks.rows import Task
from agentd.watch.conditions import filters
from agentd.watch.queries import live_loops, loops_of
from agentd.watch.rows import Loop
from agentd.watch.spec import BUILT_IN


class Unlisted(NamedTuple):
    row: Task | Loop
    kept: str  # why it stays; nothing if it goes


def unlisted(db: Db, document: Document) -> list[Unlisted]:
    """The open Tasks and live Loops that the document does not name. Its entries are valid."""
    task_names = {entry["name"] for entry in document.task}
    loop_names = {entry["name"] for entry in document.loop} | {*document.keep}
    if not (task_names or loop_names):
        raise Invalid("prune: the document is empty, so everything would end; end each by name")
    live = sorted(live_loops(db), key=lambda loop: loop.name)
    loops = [loop for loop in live if loop.name not in loop_names]
    tops = sorted((task for task in open_tasks(db) if not task.parent), key=lambda task: task.name)
    read = {name for entry in document.loop for name in _named_in(entry)}
    while True:  # a Loop that stays keeps those that it reads, and they keep their Tasks
        # A Task takes its Loops with it, so it stays for one that is named or is read by a filter.
        needed = {entry.get("task") for entry in document.loop}
        spared = read | {*document.keep}
        needed |= {db.name_of(Task, loop.task) for loop in live if loop.name in spared}
        tasks = [
            Unlisted(task, _why_task_stays(db, task, needed, bool(task_names)))
            for task in tops
            if task.name not in task_names
        ]
        governed = {task.id for task in tops} - {each.row.id for each in tasks if each.kept}
        kept = {loop.name: _why_loop_stays(db, loop, governed) for loop in loops}
        for name in read & kept.keys():
            kept[name] = kept[name] or "another Loop's filter reads it"
        staying = (loop for loop in live if loop.name in loop_names or kept[loop.name])
        if not (more := {name for loop in staying for name in loop.reads} - read):
            return [*tasks, *(Unlisted(loop, kept[loop.name]) for loop in loops)]
        read |= more


def _named_in(entry: dict[str, str]) -> list[str]:
    return filters.loops_named(entry.get("when") or "")


def _why_task_stays(db: Db, task: Task, needed: Collection[object], lists_tasks: bool) -> str:
    if not task.by_owner:
        return "the agent made it"
    if task.name in needed:
        return "one of its Loops stays"
    if open_children(db, task) or not all(loop.by_owner for loop in loops_of(db, task.id)):
        return "it has made Loops or Tasks of its own"
    return "" if lists_tasks else "the file lists no Tasks"


def _why_loop_stays(db: Db, loop: Loop, governed: Collection[int]) -> str:
    """`governed`: the Tasks that the document names, or that stop."""
    if (loop.name, loop.kind) == (BUILT_IN["name"], BUILT_IN["kind"]):
        return "it is built in"
    if not loop.by_owner:
        return "the agent made it"
    if loop.task and loop.task not in governed:
        return f"its Task {db.name_of(Task, loop.task)} stays"
    return ""
