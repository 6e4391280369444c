"""What happens before a Task on a repository may call a model."""

import asyncio
import json
import os
from contextlib import suppress

from agentd.core.errors import AgentdError, Conflict
from agentd.devices import files, sharing
from agentd.devices.contract import Exit
from agentd.runs import taint
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.secrets.store import Secrets
from agentd.support.processes import CANNOT_RUN
from agentd.support.text import clip
from agentd.tasks.code import commits, incidents, places, pushing
from agentd.tasks.queries import lineage, ready_items
from agentd.tasks.rows import Task
from agentd.tools.commands import run_in_workspace

SETUP_SECONDS = 1800
MOST_GUIDANCE = 6000  # characters of AGENTS.md
MOST_OUTPUT, MOST_DIFF = 2000, 4000  # characters of the check's output, and of the last commit


async def ensure(runtime: Runtime, run: Run, task: Task) -> None:
    """Each step can be repeated, so a crash or a failure only means doing it again."""
    if not lineage(runtime.db, task)[-1].by_owner:
        sharing.require(runtime, sharing.LOCAL, task.code["repo"], "write")
    task = await incidents.enter(runtime, run, task)
    if "head" not in task.git:
        task = await _check_out(runtime, task)
    if task.git.get("bare"):
        await places.work_tree(runtime.home, task).create(head := task.git["head"])
        task = await commits.record(runtime, task, f"checked out {head[:12]}", bare=False)
    if task.git.get("behind"):
        async with commits.turn(runtime, task.id):
            task = await commits.follow(runtime, task)
    no_push = not (task.parent or await pushing.destinations(runtime, task.code["repo"]))
    if no_push != task.git.get("no_push", False):
        task = await commits.record(runtime, task, no_push=no_push)
    if task.git.get("set_up") != task.code:
        await _set_up(runtime, run, task)


async def _check_out(runtime: Runtime, task: Task) -> Task:
    tree, base = places.work_tree(runtime.home, task), task.code.get("base") or "HEAD"
    if task.parent:
        base = commits.parent_of(runtime.db, task).git["head"]
    if not (head := await tree.commit_named(base)):
        raise Conflict(f"{tree.repo} has no commit {base}; make one, or name another base")
    await tree.move(places.branch(task), "none", head)
    await tree.create(head)
    state = dict.fromkeys(("base", "head", "at"), head)
    return await commits.record(runtime, task, f"checked out {head[:12]}", **state)


async def _set_up(runtime: Runtime, run: Run, task: Task) -> None:
    tree, begun = places.work_tree(runtime.home, task), bool(task.git.get("set_up"))
    if line := task.code.get("setup"):
        work = await tree.untracked("--directory") if begun else []
        ran = await run_in_workspace(runtime, task, line, seconds=SETUP_SECONDS)
        if ran.status:
            raise Conflict(f"its set-up command failed ({_said(runtime.secrets, ran)})")
        tree.ignore(set(await tree.untracked("--directory")) - set(work))
    ended = None
    if task.check:
        item = "".join(item.title for item in ready_items(runtime.db, task.id, 1))
        ended = await run_in_workspace(runtime, task, task.check, {"ITEM": item})
        if ended.status in CANNOT_RUN:
            raise Conflict(f"its check cannot run ({_said(runtime.secrets, ended)})")
        if not begun:
            await tree.git("clean", "-ffdq")
    guidance = ""
    with suppress(AgentdError):  # there is none
        if (path := (tree.files / "AGENTS.md").resolve()).is_relative_to(tree.files):
            guidance = files.text_of(await asyncio.to_thread(files.read, path)) or ""
    guidance = clip(runtime.secrets.scrub(guidance).strip(), MOST_GUIDANCE)
    if guidance and not task.taint:
        async with runtime.store.write(task.id) as tx:
            taint.pass_on(tx, tx.get(Task, task.id), ["the repository's AGENTS.md"])
    quoted = guidance and json.dumps(guidance, ensure_ascii=False)
    found = {}
    if "branch" in task.git and not begun:
        found = {"run": run.id, "text": await _first_look(runtime, task, ended)}
        async with runtime.store.write(run.id) as tx:
            taint.add(tx, tx.get(Run, run.id), ["the repository's files"])
    await commits.record(runtime, task, "set up", set_up=task.code, guidance=quoted, found=found)


async def _first_look(runtime: Runtime, task: Task, check: Exit | None) -> str:
    """What a model would spend an incident's first call on."""
    tree, scrub = places.work_tree(runtime.home, task), runtime.secrets.scrub
    found: dict[str, object] = {}
    if check:
        found["check"] = {"status": check.status, "output": scrub(check.output)[-MOST_OUTPUT:]}
    options = ("--format=%h %s", "--no-ext-diff", "--no-textconv", "--diff-merges=first-parent")
    with suppress(AgentdError):  # a partial clone may lack the earlier files
        shown = await tree.git("show", *options, "--stat", "-U10", task.git["head"], "--")
        found["last_commit"] = clip(scrub(os.fsencode(shown).decode(errors="replace")), MOST_DIFF)
    return json.dumps(found, ensure_ascii=False)


def _said(secrets: Secrets, ended: Exit) -> str:
    return f"exit status {ended.status}: {secrets.scrub(ended.output).strip()[-300:]}"
