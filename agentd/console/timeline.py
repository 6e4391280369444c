"""What a Task has done, in plain words. The rows' own are for a model or a terminal."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from agentd.core.errors import Invalid
from agentd.gate import deeds
from agentd.gate.action_queries import actions_page
from agentd.gate.queries import latest_approval, was_undone
from agentd.gate.rows import Action
from agentd.messaging.phone import without_commands
from agentd.runs import undoing
from agentd.runs.queries import runs_page
from agentd.runs.rows import Run
from agentd.shapes import Json
from agentd.store.db import Db, Span
from agentd.store.queries import changes_page
from agentd.store.rows import Journal
from agentd.tasks.rows import Task
from agentd.tasks.tasks import WAITS
from agentd.tools import toolbox

_OUTCOMES = {
    "intended": "not started yet",
    "started": "under way",
    "done": "",
    "failed": "failed",
    "unknown": "not known whether it happened",
    "denied": "not allowed",
    "skipped": "left out",
}
_WAKES = {
    "The Task was just created": "Started",
    "The owner has just said": "Went on with what you said",
    "The owner asked you to go on": "Went on, as you asked",
    "The owner asks you to try": "Tried its stuck items again",
    "The owner has added items": "Went on with the new items",
    "New events arrived": "Woke for something that it was watching",
    "Its follow-up": "Woke for its follow-up",
    "The time that you were waiting for": "Woke at the time that it had set",
    "The Tasks that you were waiting for": "Woke when the Tasks that it waited for had ended",
}
# Its states follow from the other entries, and the rest is bookkeeping.
_CHANGES = {
    "budget extended": "Its limits were raised",
    "cancelled": "Stopped",
    "directed": "You told it something",
    "done": "Finished",
    "failed": "Gave up",
    "follow-up removed": "Its follow-up was removed",
    "follow-up set": "A follow-up was set for",
    "overdue": "Its deadline passed",
    "paused": "Paused",
    "resumed": "Resumed",
    "snoozed": "Snoozed",
    "trouble": "Stopped, because",
    WAITS: "Chose to wait until",
}


class Entry(NamedTuple):
    id: int
    created: datetime
    text: str
    outcome: str = ""
    can_undo: bool = False
    written: str = ""  # tells apart several changes to one file
    task: str = ""


def page(db: Db, task: Task, most: int, before: int | None = None) -> Json:
    """Runs, actions and changes share one run of ids, so one cursor pages through all."""
    entries: list[Entry] = []
    while len(entries) <= most:
        span = Span(most + 1, before)
        rows: list[Run | Action | Journal] = [
            *runs_page(db, span, task.id),
            *actions_page(db, span, task.id),
            *changes_page(db, span, task.id),
        ]
        if not (rows := sorted(rows, key=lambda row: -row.id)[: span.most]):
            entries.append(Entry(task.id, task.created, "Created"))
            break
        for row in rows:
            entry = _entry(db, row)
            # A pause is noted twice: as what the owner did, and as the state that follows.
            is_echo = isinstance(row, Journal) and entries and entry[1:] == entries[-1][1:]
            if entry.text and not is_echo:
                entries.append(entry)
        before = rows[-1].id
    return {"items": entries[:most], "next": entries[most - 1].id if entries[most:] else None}


def _entry(db: Db, row: Run | Action | Journal) -> Entry:
    if isinstance(row, Action):
        return of_action(db, row)
    if isinstance(row, Run):
        usual = "Had its work checked" if row.role == "evaluator" else "Went on"
        text = next((to for start, to in _WAKES.items() if row.wake.startswith(start)), usual)
        return Entry(row.id, row.created, text, "stopped" if row.ended_as == "cut_short" else "")
    if row.what.startswith("changed "):
        return Entry(row.id, row.created, f"You {row.what.replace('_', ' ')}")
    lead = _CHANGES.get(row.what, "")
    return Entry(row.id, row.created, lead and f"{lead} {without_commands(row.detail)}".strip())


def of_action(db: Db, action: Action) -> Entry:
    text, outcome = deeds.name(action), _OUTCOMES[action.state]
    approval = latest_approval(db, action.id)
    if approval and approval.state != "approved" and action.state in ("intended", "denied"):
        words = {"pending": "waiting for your approval", "denied": "you denied it"}
        outcome = words.get(approval.state, "not approved, so not done")
    elif was_undone(db, action.id):
        outcome = "undone"
    can_undo, task = undoing.can_undo(db, action), db.name_of(Task, action.task) or ""
    return Entry(action.id, action.created, text, outcome, can_undo, _written(action), task)


def _written(action: Action) -> str:
    with suppress(Invalid):
        if action.file and action.reaches_outside:
            return str(toolbox.arguments_of(action).get("content", ""))
    return ""
