"""Taking changes back, after seeing what would go."""

import re

from agentd.console import timeline
from agentd.console.routes import Ask, Part, Query, action, addressed, page, paged
from agentd.core.fields import validated
from agentd.gate.operations import preview_rollback, preview_undo, roll_task_back, undo_action
from agentd.runs import undoing
from agentd.shapes import Json, Page, listing
from agentd.store.db import Db
from agentd.tasks.queries import names_of_children
from agentd.tasks.rows import Task


@page("/review/changes")
async def changes(db: Db, query: Query) -> Json:
    given = validated(Page, paged(query))
    latest = undoing.latest(db, given.span)
    return {"changes": listing(latest, lambda each: timeline.of_action(db, each), given)}


@page("/review/changes/{id}")
async def change(ask: Ask, id: int) -> Json:
    return {"change": await ask(preview_undo, id=id)}


@action("/review/changes/{id}", uses=[undo_action])
async def undo(ask: Ask, id: int) -> Part:
    return Part("undo/report", await ask(undo_action, id=id) | {"back": "/console/review/changes"})


@page("/tasks/{name}/rollback")
async def rollback(db: Db, ask: Ask, query: Query, name: str) -> Json:
    task = addressed(db, Task, name)
    standing = await ask(preview_rollback, name=f"#{task.id}", **paged(query))
    return {"task": task, "changes": standing, "children": names_of_children(db, task.id)}


@action("/tasks/{id}/rollback", uses=[roll_task_back])
async def roll_back(ask: Ask, id: int) -> Part:
    report = await ask(roll_task_back, name=f"#{id}")
    left = [re.sub(r" \(action \d+\):", ":", line) for line in report["left"]]  # ids serve commands
    return Part("undo/report", report | {"left": left, "back": f"/console/tasks/{id}"})
