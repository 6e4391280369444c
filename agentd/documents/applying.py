"""Makes Tasks and Loops match a document."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

from agentd.core.effects import Target
from agentd.core.errors import Invalid, Refused
from agentd.core.settings import Settings
from agentd.documents import pruning
from agentd.documents.exporting import held_grants
from agentd.documents.planning import LoopPlan, Planner, Problems, TaskPlan
from agentd.documents.views import AppliedView, Document
from agentd.gate import grants
from agentd.operation import call
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.tasks import tasks
from agentd.tasks.rows import Task
from agentd.tasks.spec import TaskSpec
from agentd.watch import drafts, loops, sources, views
from agentd.watch.previewing import samples, trials
from agentd.watch.rows import Loop

CHECKS_AT_ONCE = 20


async def apply(runtime: Runtime, given: Document) -> list[AppliedView]:
    planner = Planner(runtime)
    await planner.read(given)
    task_plans, loop_plans = list(planner.tasks.values()), planner.loops
    # Chosen now, so that nothing which is made during the first checks can be ended unseen.
    unlisted = pruning.unlisted(runtime.db, given) if given.prune else []
    if not given.dry_run:
        async with AsyncExitStack() as stowed:
            for plan in loop_plans:
                if plan.new and drafts.typed_secrets(plan.spec):
                    stowing = drafts.secrets_stowed(runtime.secrets, plan.spec)
                    plan.new.options = (await stowed.enter_async_context(stowing)).options
            await _take_baselines(runtime, loop_plans, given.keep_failing)
            async with runtime.store.write() as tx:
                for task_plan in task_plans:
                    _write_task(tx, runtime.settings, task_plan)
                # A Loop whose filter names another starts from that one's value.
                for loop_plan in sorted(loop_plans, key=lambda p: bool(p.new and p.new.reads)):
                    _write_loop(tx, loop_plan)
                _prune(tx, unlisted)
    items = [_outcome("task", plan, plan.is_over) for plan in task_plans]
    for plan in loop_plans:
        items.append(_outcome("loop", plan, not plan.new))
        if not given.dry_run and plan.new:
            loop = runtime.db.named(Loop, plan.new.name)
            items[-1]["loop"] = call(runtime, views.loop, row=loop)
            if plan.changes or not plan.old:
                items[-1]["sample"] = views.sample(samples.of(runtime, loop, plan.items))
    return [*items, *map(_pruned, unlisted)]


async def _take_baselines(runtime: Runtime, plans: list[LoopPlan], keep_failing: bool) -> None:
    turns = asyncio.Semaphore(CHECKS_AT_ONCE)

    async def take(plan: LoopPlan) -> None:
        if plan.new and (not plan.old or loops.moves(plan.old, plan.new)):
            async with turns:
                plan.first = await sources.check(runtime, plan.new)

    await asyncio.gather(*map(take, plans))
    problems, made = Problems(), {plan.spec.name for plan in plans if plan.new and not plan.old}
    for index, plan in enumerate(plans):
        with problems.at("loop", index):
            if isinstance(plan.first, Invalid | Refused) and not keep_failing:
                raise plan.first
            if plan.new and (plan.changes or not plan.old):
                # Those that this document makes are not there yet.
                loop = replace(plan.new, reads=[n for n in plan.new.reads if n not in made])
                plan.items = (await trials.after(runtime, loop, plan.old, plan.first)).items
    problems.refuse()


def _write_task(tx: Tx, settings: Settings, plan: TaskPlan) -> None:
    if plan.is_over:
        return
    if not plan.old:
        task = tasks.create(tx, settings, TaskSpec(**plan.spec.model_dump(exclude={"grants"})))
    else:
        task = drafts.open_task(tx, plan.spec.name)
        if fields := plan.spec.model_dump(include=set(plan.changes) - {"grants"}):
            tasks.amend(tx, settings, task, fields)
        if "follow_up" in plan.spec.model_fields_set:
            tx.set(task, follow_up_said=plan.spec.follow_up or "")
    if plan.targets is not None and plan.targets != (held := held_grants(tx, task, tx.now)):
        for grant in grants.of(tx, task.id):
            if Target(grant.kind, grant.name) not in plan.targets:
                grants.revoke(tx, grant)
        for target, terms in plan.targets.items():
            if held.get(target) != terms:
                grants.give(tx, task, target, *terms)


def _write_loop(tx: Tx, plan: LoopPlan) -> None:
    if not plan.new:
        return
    if plan.spec.task:
        plan.new.task = drafts.open_task(tx, plan.spec.task).id
    if not plan.old:
        assert plan.first
        loops.create(tx, plan.new, plan.first)
    elif plan.changes:
        loops.change(tx, tx.get(Loop, plan.old.id), plan.new, plan.first)


def _outcome(table: str, plan: TaskPlan | LoopPlan, is_over: bool) -> AppliedView:
    did = "created" if not plan.old else "updated" if plan.changes else "unchanged"
    result = "finished" if is_over else did
    return {"table": table, "name": plan.spec.name, "result": result, "changes": plan.changes}


def _prune(tx: Tx, unlisted: list[pruning.Unlisted]) -> None:
    for row in (each.row for each in unlisted if not each.kept):
        if isinstance(row, Task) and not (task := tx.get(Task, row.id)).outcome:
            tasks.stop(tx, task, "cancelled", "It is no longer in the file.")
        elif isinstance(row, Loop) and (loop := tx.get(Loop, row.id)).state != "ended":
            loops.end(tx, loop)


def _pruned(unlisted: pruning.Unlisted) -> AppliedView:
    row, kept = unlisted
    table = "task" if isinstance(row, Task) else "loop"
    view: AppliedView = {"table": table, "name": row.name, "result": "ended", "changes": []}
    return {**view, "result": "kept", "reason": kept} if kept else view
