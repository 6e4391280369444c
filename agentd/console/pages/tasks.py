"""The board of Tasks, and one Task."""

import asyncio
import sys
from pathlib import Path

from agentd.config.home import Home
from agentd.console import files, timeline
from agentd.console.pages.review import decisions
from agentd.console.routes import Ask, Query, addressed, page, paged
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.gate import grants, origins
from agentd.messaging.phone import without_commands
from agentd.shapes import Json, Page, listing
from agentd.store.db import ALL, Db
from agentd.tasks import budgets, describe
from agentd.tasks.operations import TaskQuery, get_task
from agentd.tasks.queries import items_of, latest_children, tasks_page
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace
from agentd.watch.queries import loops_of

COLUMNS = ("needs_review", "working", "waiting", "monitoring", "paused", "stopped")
FEW = 10  # of a list that has a page of its own


@page("/tasks")
async def tasks(db: Db, settings: Settings, query: Query) -> Json:
    """Given a state, its column alone, which can then be paged through."""

    def card(task: Task) -> Json:
        progress = {state: task.progress.get(state, 0) for state in ("done", "stuck", "pending")}
        words = {"waits": _waits(db, settings, task), "standing": describe.standing(db, task)}
        return vars(task) | words | {"progress": progress}

    def column(state: str) -> Json:
        given = validated(TaskQuery, paged(query) | {"state": state})
        return listing(tasks_page(db, given.span, given.state, stopped=True), card, given)

    states = [query["state"]] if "state" in query else COLUMNS
    return {"board": {state: column(state) for state in states}}


def _waits(db: Db, settings: Settings, task: Task) -> list[str]:
    waits = describe.waiting_for(db, settings, task, but=["run"], exact=False)
    brief = ("your answer" if each.startswith("your answer") else each for each in waits)
    return [*dict.fromkeys(map(without_commands, brief))]


@page("/tasks/{name}")
async def task(db: Db, settings: Settings, ask: Ask, name: str) -> Json:
    row = addressed(db, Task, name)
    view = await ask(get_task, name=f"#{row.id}")
    waits = describe.waiting_for(db, settings, row, but=["run", "owner"], exact=False)
    unusable = {each.id: grants.obstacle(db, each) for each in grants.of(db, row.id)}
    return {
        "task": view | {"deadline": row.deadline},
        "standing": describe.standing(db, row),
        "waiting": decisions(db, sys.maxsize, row),
        "waits": [without_commands(each) for each in waits],
        "budget": ", ".join(budgets.spent(row)),
        "said": [each for each in row.directions if not each["once"]],
        "origins": origins.of_task(db, row),
        "loops": loops_of(db, row.id),
        "children": latest_children(db, row.id, ALL),
        "unusable": {id: without_commands(why) for id, why in unusable.items()},
        "timeline": timeline.page(db, row, FEW),
        "plan": sorted(view["items"], key=lambda item: item["state"], reverse=True)[:FEW],
        "files": await asyncio.to_thread(files.listing, Path(view["workspace"]), FEW),
    }


@page("/tasks/{name}/timeline")
async def history(db: Db, query: Query, name: str) -> Json:
    task, given = addressed(db, Task, name), validated(Page, paged(query))
    return {"task": task, "timeline": timeline.page(db, task, given.limit, given.cursor)}


@page("/tasks/{name}/plan")
async def plan(db: Db, query: Query, name: str) -> Json:
    task, given = addressed(db, Task, name), validated(Page, {"cursor": query.get("cursor")})
    words = query.get("words", "").casefold().split()
    rest = [
        item
        for item in items_of(db, task.id)
        if item.id > (given.cursor or 0) and query.get("state", "") in ("", item.state)
        if all(word in item.title.casefold() for word in words)
    ]
    return {"task": task, "plan": listing(rest, lambda item: item, given)}


@page("/tasks/{name}/files")
async def written(db: Db, home: Home, query: Query, name: str) -> Json:
    task, given = addressed(db, Task, name), validated(Page, {"cursor": query.get("cursor")})
    wanted = workspace(home, task), given.limit, given.cursor or 0, query.get("words", "")
    return {"task": task, "files": await asyncio.to_thread(files.listing, *wanted)}
