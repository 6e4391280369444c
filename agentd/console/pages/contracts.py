"""Creating a Task, and changing what it is to do."""

from datetime import datetime
from typing import Any

from agentd.console import inputs
from agentd.console.forms import as_name
from agentd.console.inputs import Input, Kind
from agentd.console.routes import Ask, Form, Go, action, addressed, page
from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from agentd.models.allowances import ASSUMED_PRICE
from agentd.secrets.store import Secrets
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks import budgets, tasks
from agentd.tasks.operations import change_task, create_task
from agentd.tasks.queries import open_tasks
from agentd.tasks.rows import Task
from agentd.watch.previewing import naming

_LINES = "One on each line."
# By the heading that they are folded under: name, label, kind and hint.
_FIELDS: dict[str, list[tuple[str, str, Kind, str]]] = {
    "": [
        ("goal", "What should it do?", "prose", "Give every name, address and folder it needs."),
        ("done_when", "When is it done?", "text", "Leave this empty for a standing duty."),
        ("constraints", "Rules that it must keep", "lines", _LINES),
    ],
    "Plan and follow-up": [
        ("items", "Things to work through", "lines", _LINES),
        ("follow_up", "Look again on", "time", "It wakes then, even if nothing has happened."),
        ("stop_when", "Stop and ask me when", "text", ""),
        ("evaluate", "Have the result checked before it counts as done", "switch", ""),
    ],
    "Budget and deadline": [
        ("budget.usd", "Most dollars to spend", "number", ""),
        ("budget.deadline", "Deadline", "time", "It then waits until you give it more time."),
        ("budget.steps", "Most steps", "number", "A step is one request to the model."),
        ("budget.tokens", "Most tokens", "number", "A token is about three quarters of a word."),
    ],
    "Advanced": [
        ("model", "Model", "text", ""),
        ("check", "Command that must pass for each item", "text", "The item is in $ITEM."),
        ("protect", "Files of its own that it cannot change", "lines", _LINES),
        ("code.repo", "Git repository to work on", "text", "A folder that is shared for writing."),
        ("code.base", "Branch to start from", "text", ""),
        ("code.setup", "Command to run first", "text", "Such as one that installs packages."),
        ("code.toolchains", "Folders of programs that it may use", "lines", _LINES),
        ("code.network", "Its commands may use the network", "switch", ""),
        ("code.agent", "Coding agent to hand work to", "text", ""),
        ("code.credential", "That agent's key", "text", "A stored secret, written secret:NAME."),
    ],
}


def _fields(
    db: Db, settings: Settings, stored: Json, deadline: datetime | None = None
) -> list[Input]:
    choices = {
        "model": {"": "The usual one"} | {name: name for name in settings.models},
        "code.agent": {"": "None", "codex": "Codex", "claude": "Claude Code"},
    }
    follow_up = stored.get("follow_up") and datetime.fromisoformat(stored["follow_up"])
    times = {"follow_up": follow_up, "budget.deadline": deadline}

    def made(group: str, name: str, label: str, kind: Kind, hint: str) -> Input:
        outer, _, inner = name.partition(".")
        value: Any = (stored.get(outer) or {}).get(inner) if inner else stored.get(name)
        if moment := times.get(name):
            value = f"{moment.astimezone(settings.zone):%Y-%m-%dT%H:%M}"
        if kind == "text" and "\n" in (value or ""):
            kind = "prose"
        if name == "budget.usd" and budgets.unpriced(db, settings, stored.get("model", "")):
            hint = (
                f"Your model's price is not known, so a million tokens count as ${ASSUMED_PRICE}, "
                "unless you set Most tokens. You can state the price in Set-up, under Model."
            )
        emptied = None if inner or kind == "time" else ""
        path = tuple(name.split("."))
        return Input(path, label, kind, value, hint, choices.get(name, {}), group, emptied)

    return [made(group, *each) for group, fields in _FIELDS.items() for each in fields]


@page("/new-task")
async def new(db: Db, settings: Settings) -> Json:
    return {"fields": _fields(db, settings, {})}


@action("/new-task", uses=[create_task])
async def create(db: Db, settings: Settings, secrets: Secrets, ask: Ask, form: Form) -> Go:
    given = inputs.changes(_fields(db, settings, {}), form, {}, secrets.scrub)
    if not given.get("goal"):
        raise Invalid("say what the Task should do")
    usual = naming.from_words(given["goal"]) or "task"
    name = as_name(form.get("name", "")) or naming.free(usual, {t.name for t in open_tasks(db)})
    created = await ask(create_task, **given, name=name, start="later" not in form)
    return Go(f"/console/tasks/{created['id']}")


@page("/tasks/{name}/edit")
async def edit(db: Db, settings: Settings, name: str) -> Json:
    task = addressed(db, Task, name)
    return {"task": task, "fields": _fields(db, settings, tasks.written(db, task), task.deadline)}


@action("/tasks/{id}/edit", uses=[change_task])
async def save(db: Db, settings: Settings, secrets: Secrets, ask: Ask, form: Form, id: int) -> Go:
    stored = tasks.written(db, task := db.get(Task, id))
    changes = inputs.changes(
        _fields(db, settings, stored, task.deadline), form, stored, secrets.scrub
    )
    if "code" in changes and not any(changes["code"].values()):
        changes["code"] = None
    if changes:
        await ask(change_task, name=f"#{id}", **changes)
    return Go(f"/console/tasks/{id}")
