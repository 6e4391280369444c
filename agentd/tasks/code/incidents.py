"""A standing Task has a branch and a work tree for each incident, and each Run belongs to one.

`Task.git` is the incident in hand, and `Task.branches` holds the others, oldest first. Beside what
`commits` keeps, each has its `branch`, `number` and `folder`, what it is `about`, and where it
began: `start`, fetched from `remote`, or not because of `unfetched`. A `bare` one has no work tree.
It `lacks` a commit that its events name, which is `absent` if the repository lacks it too.
`found` is what the Run that made its work tree is shown of the check and the last commit.
"""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from agentd.core.errors import Conflict
from agentd.messaging.queries import run_that_caused
from agentd.runs.queries import open_runs, run_that_noted, stranded_run
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.support.text import one_line
from agentd.tasks import tasks
from agentd.tasks.code import accounts, commits, places, remotes
from agentd.tasks.code.git import WorkTree
from agentd.tasks.queries import open_children
from agentd.tasks.rows import Task
from agentd.watch.event_queries import events_of
from agentd.watch.queries import loops_that_may_wake
from agentd.watch.rows import Event, Loop

MOST_KEPT = 50  # of those with no work tree; older ones are only branches
_OF_THE_TREE = ("set_up", "guidance", "found")
_COMMIT_KEYS = ("sha", "head_sha", "commit", "commit_sha", "checkout_sha", "after")
_COMMIT = re.compile(r"(?!0+$)[0-9a-f]{7,64}")  # zeros stand for a deleted branch


async def enter(runtime: Runtime, run: Run, task: Task) -> Task:
    """Put the Task on the Run's incident, which is a new one if events woke it."""
    db = runtime.db
    if not task.per_incident or (run.branch and run.branch == task.git.get("branch")):
        return task
    events = events_of(db, run.since or run.id, 50) or events_of(db, run.id, 50)
    if "branch" not in task.git and not _begins_to_stand(db, task, woken=bool(events)):
        return task
    named = {str(event.data.get("branch")) for event in events}
    if run.branch in task.branches:
        return await go_back(runtime, run, task, run.branch)
    if "branch" in task.git and task.progress.get("pending"):  # a plan is one piece of work
        return await go_back(runtime, run, task, task.git["branch"])
    if len(named) == 1 and named <= places.incidents(task).keys():  # such as CI on a fix
        return await go_back(runtime, run, task, named.pop())
    if "branch" in task.git and not events:
        worked_on = [name for name, each in places.incidents(task).items() if _has_work(each)]
        return await go_back(runtime, run, task, (worked_on or [task.git["branch"]])[-1])
    about = _about(runtime, events[0]) if events else ""
    return await begin(runtime, run, task, "", about, events)


def _about(runtime: Runtime, event: Event) -> str:
    """Enough to tell incidents apart whose events have the same title."""
    what = one_line(": ".join(filter(None, [event.title, event.text])) or event.url, 160)
    loop = runtime.db.name_of(Loop, event.loop)
    return f"{what} (Loop {loop}, {runtime.settings.local(event.created)})".lstrip()


def _begins_to_stand(db: Db, task: Task, woken: bool) -> bool:
    """A Task with an end, or whose work began before it had a Loop, is one piece of work."""
    if task.done_when or task.progress or _has_work(task.git) or open_children(db, task):
        return False
    return woken or (not task.git and any(loops_that_may_wake(db, task.id)))


async def begin(
    runtime: Runtime, run: Run, task: Task, base: str, about: str, events: Sequence[Event] = ()
) -> Task:
    """Open an incident at the newest commit of `base`, or of the Task's own base."""
    task, tree = await commits.survey(runtime, task), places.work_tree(runtime.home, task)
    start = await remotes.newest(
        tree, base or task.code.get("base", ""), places.aside(task, "fetched")
    )
    unfetched = start.failure and f"{start.name} could not be fetched ({start.failure})"
    if not start.commit:
        if base and unfetched:  # the Run goes on where it is, and the owner hears why
            await commits.record(runtime, task, unfetched=unfetched)
        raise Conflict(unfetched or f"{tree.repo} and its remote have no branch {start.name}")
    kept = _worth_keeping(runtime.db, task, run)
    if task.git and "branch" not in task.git:  # made before it was known to be a standing Task
        await tree.drop(places.branch(task), task.git["base"])
    number = max((each["number"] for each in kept.values()), default=0) + 1
    while await tree.knows_branch(places.numbered(task, number)):
        number += 1
    state = dict.fromkeys(("base", "head", "at"), start.commit) | {
        "branch": places.numbered(task, number),
        "number": number,
        "folder": runtime.db.last_entry,
        "about": about,
        "start": start.name,
        "remote": start.remote,
        "unfetched": unfetched,
        "bare": True,
    }
    state |= await _lacking(tree, start.commit, events)
    return await _turn_to(runtime, run, task, state, kept)


async def _lacking(tree: WorkTree, base: str, events: Sequence[Event]) -> dict[str, Any]:
    """The last commit that the events name and `base` does not contain."""
    named = (str(event.data.get(key)) for event in reversed(events) for key in _COMMIT_KEYS)
    for sha in dict.fromkeys(filter(_COMMIT.fullmatch, named)):
        commit = await tree.commit_named(sha)
        if commit and await tree.in_repo("rev-list", "-1", commit, f"^{base}", "--"):
            return {"lacks": commit}
        if not commit and not sha.isdecimal():  # a number may be a time or a count
            return {"lacks": sha, "absent": True}
    return {}


async def go_back(runtime: Runtime, run: Run, task: Task, name: str) -> Task:
    task = await commits.survey(runtime, task)
    state = places.incidents(task)[name]
    kept = _worth_keeping(runtime.db, task, run) | {name: state}
    return await _turn_to(runtime, run, task, state, kept)


def _worth_keeping(db: Db, task: Task, run: Run) -> dict[str, Any]:
    """An incident that called for no change leaves nothing, not even a gap in the numbers."""
    held = _held(db, task, but=run)
    return {n: each for n, each in places.incidents(task).items() if n in held or _has_work(each)}


async def _turn_to(
    runtime: Runtime, run: Run, task: Task, state: dict[str, Any], others: dict[str, Any]
) -> Task:
    """The row changes first, so a crash can leave a folder too many and never one too few."""
    async with commits.turn(runtime, task.id), runtime.store.write(run.id) as tx:
        run, name = tx.get(Run, run.id), state["branch"]
        if run.branch == task.git.get("branch") != name:  # it leaves this one
            accounts.close(tx, run, interrupted=False)
        task = tx.get(Task, task.id)
        before = places.incidents(task)
        if name in others:
            state = before[name]  # a child may have merged meanwhile
        trees = [each for each in (task.git, *task.branches.values()) if places.has_tree(each)]
        tx.set(run, branch=name)
        branches = _tidied(tx, task, {each: before[each] for each in others if each != name})
        what = "" if state == task.git else f"went to {name}"
        tx.set(task, what, git=state, branches=branches)
    needed = {each["folder"] for each in (state, *branches.values()) if places.has_tree(each)}
    for each in trees:
        if each.get("folder") not in needed:
            await asyncio.to_thread(places.work_tree(runtime.home, places.on(task, each)).remove)
    return task


def _tidied(tx: Tx, task: Task, branches: dict[str, Any]) -> dict[str, Any]:
    """A work tree goes when it is clean and nothing waits to go on in it."""
    held = _held(tx, task)
    for name, each in branches.items():
        if name not in held and not each.get("uncommitted"):
            rest = {key: value for key, value in each.items() if key not in _OF_THE_TREE}
            branches[name] = rest | {"bare": True, "behind": False, "at": each["head"]}
    old = [name for name, each in branches.items() if each["bare"]][:-MOST_KEPT]
    return {name: each for name, each in branches.items() if name not in old}


def _held(db: Db, task: Task, but: Run | None = None) -> set[str]:
    runs = [*open_runs(db, task.id), stranded_run(db, task.id)]
    runs += [run_that_caused(db, each["asked"]) for each in task.questions]
    if task.wake_at:
        runs.append(run_that_noted(db, task.id, tasks.WAITS))
    return {
        *(run.branch for run in runs if run and not (but and run.id == but.id)),
        *(child.git.get("onto", "") for child in open_children(db, task)),
    }


def _has_work(state: dict[str, Any]) -> bool:
    has_changes = bool(state.get("uncommitted") or state.get("unsurveyed"))
    return state.get("head") != state.get("base") or has_changes
