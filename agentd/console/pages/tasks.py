"""The board of Tasks, and one Task."""

import asyncio
from pathlib import Path

from agentd.console import files
from agentd.console.routes import LONGEST_LIST, Ask, Query, page, paged
from agentd.gate.operations import list_actions
from agentd.maintenance.operations import entry
from agentd.runs.operations import list_runs
from agentd.shapes import Json
from agentd.store.db import Db, Span
from agentd.store.queries import changes_page
from agentd.tasks.operations import get_task, list_tasks

COLUMNS = ("needs_review", "working", "waiting", "monitoring", "paused", "stopped")


@page("/tasks")
async def tasks(ask: Ask, query: Query) -> Json:
    """Given a state, its column alone, which can then be paged through."""
    states = [query["state"]] if "state" in query else COLUMNS
    return {"board": {one: await ask(list_tasks, **paged(query), state=one) for one in states}}


@page("/tasks/{name}")
async def task(db: Db, ask: Ask, name: str) -> Json:
    view = await ask(get_task, name=name)
    runs = await ask(list_runs, task=name, limit=LONGEST_LIST)
    actions = await ask(list_actions, task=name, limit=LONGEST_LIST)
    own = map(entry, changes_page(db, Span(LONGEST_LIST), view["id"]))
    timeline: list[Json] = [
        *(run | {"text": f"Woke: {run['wake']}"} for run in runs["items"]),
        *(
            action | {"text": action["summary"] or _spaced(action["tool"])}
            for action in actions["items"]
        ),
        *({**each, "text": _spaced(each["what"]), "state": None} for each in own),
        view | {"text": "Created", "state": None},
    ]
    return {
        "task": view,
        "timeline": sorted(timeline, key=lambda entry: -entry["id"])[:LONGEST_LIST],
        "files": await asyncio.to_thread(files.listing, Path(view["workspace"])),
    }


def _spaced(text: str) -> str:
    return text.replace("_", " ") if text.isidentifier() else text
