"""What the agent may do unasked, and what it may never do."""

from collections import defaultdict

from agentd.console import rule_words
from agentd.console.routes import Ask, Form, Query, action, page, paged
from agentd.core.effects import Target
from agentd.core.settings import Settings
from agentd.devices.operations import list_devices
from agentd.devices.queries import device_named
from agentd.gate import grants
from agentd.gate.operations import add_rule, list_permissions
from agentd.gate.rows import Grant, Rule
from agentd.secrets.operations import list_tokens
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks.queries import open_tasks
from agentd.tasks.rows import Task

ANYWHERE, NO_TASK = "", "(none)"  # no Task can have either name


@page("/permissions")
async def permissions(db: Db, settings: Settings, ask: Ask, query: Query) -> Json:
    groups: dict[str, list[Json]] = defaultdict(list)
    for each in (await ask(list_permissions))["items"]:
        if each["kind"] == "rule":
            rule = db.get(Rule, each["id"])
            groups[rule.verdict].append({"row": rule, "words": rule_words.words(rule.when)})
        elif each["kind"] == "grant":
            grant = _grant(db, db.get(Grant, each["id"]), each["blocked"])
            groups["blocked" if each["blocked"] else "grant"].append(grant)
        else:
            groups[each["kind"]].append(each)
    tasks = [task for task in open_tasks(db) if not task.parent]  # a child has its parent's
    places = {ANYWHERE: "anywhere", NO_TASK: "outside Tasks, as in Chat"}
    return {
        "groups": groups,
        "devices": (await ask(list_devices, limit=1000))["items"],
        "tokens": await ask(list_tokens, **paged(query)),
        "tasks": {f"#{task.id}": task.name for task in tasks},
        "places": places | {task.name: f"in Task {task.name}" for task in tasks},
        "deeds": {name: deed.words for name, deed in rule_words.DEEDS.items()},
        "moments": {name: moment.words for name, moment in rule_words.MOMENTS.items()},
        "mail": list(settings.mail),
        "calendars": list(settings.calendars),
    }


@action("/permissions/rules", uses=[add_rule])
async def add_chosen_rule(ask: Ask, form: Form) -> None:
    place = form.get("place", ANYWHERE)
    task = {ANYWHERE: None, NO_TASK: ""}.get(place, place)
    when = rule_words.cel(form.get("deed", ""), task, form.get("moment", ""))
    await ask(add_rule, verdict=form.get("verdict"), when=when)


def _grant(db: Db, row: Grant, blocked: str | None) -> Json:
    device, path = grants.place(row)
    return {
        "row": row,
        "task": db.name_of(Task, row.task),
        "words": grants.wording(Target(row.kind, row.name)),
        "blocked": blocked,
        "unshared": blocked and row.kind == "folder" and device_named(db, device),
        "path": path,
    }
