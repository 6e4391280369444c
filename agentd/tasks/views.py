"""Tasks as programs see them."""

from datetime import datetime
from typing import Literal

from agentd.config.home import Home
from agentd.core.settings import Settings
from agentd.gate import grants
from agentd.gate.views import GrantView, grant
from agentd.shapes import Json, RowView, TypedDict, copied
from agentd.store.db import Db
from agentd.tasks import budgets, describe
from agentd.tasks.code import places
from agentd.tasks.queries import dependencies_of, items_of, names_of_children
from agentd.tasks.rows import Outcome, Task, TaskState, worded
from agentd.tasks.workspaces import workspace
from agentd.watch.queries import loops_of


class BriefTaskView(RowView):
    name: str
    goal: str
    done_when: str
    constraints: list[str]
    check: str
    stop_when: str
    protect: list[str]
    evaluate: bool
    model: str
    budget: Json
    code: Json | None
    state: TaskState
    outcome: Outcome | None
    summary: str
    result: Json
    next_step: str
    blocker: str
    notes: str
    question: str  # the newest of its `questions`
    questions: list[str]
    question_ids: list[int]  # in the same order
    follow_up: datetime | None
    resume_at: datetime | None
    shifts: int
    steps: int
    tokens: int
    outside: list[str]
    directions: list[str]
    said: list[str]  # the same, each answer with its question
    progress: dict[str, int]
    branch: str | None
    budget_used: str
    budget_warning: str  # why a limit of it is not exact
    parent: str | None
    parent_id: int | None
    children: list[str]
    waiting_for: str | None
    waits: list[str]
    loops: list[str]
    may_touch: list[str]
    grants: list[GrantView]
    workspace: str
    cost: float


def in_brief(db: Db, settings: Settings, home: Home, row: Task) -> BriefTaskView:
    waits = describe.waiting_for(db, settings, row)
    questions = [each["text"] for each in row.questions]
    return {
        **copied(BriefTaskView, row),
        "question": questions[-1] if questions else "",
        "questions": questions,
        "question_ids": [each["asked"] for each in row.questions],
        "outside": row.taint,
        "directions": [each["text"] for each in row.directions if not each["once"]],
        "said": [worded(each) for each in row.directions if not each["once"]],
        "progress": {state: row.progress.get(state, 0) for state in ("done", "stuck", "pending")},
        "code": row.code or None,
        "branch": places.branch_name(row) if row.code and not row.parent else None,
        "budget_used": budgets.wording(row),
        "budget_warning": budgets.warning(db, settings, row.budget, row.model),
        "parent": db.name_of(Task, row.parent),
        "parent_id": row.parent,
        "children": names_of_children(db, row.id),
        "waiting_for": "; ".join(waits) or None,
        "waits": waits,
        "loops": [loop.name for loop in loops_of(db, row.id)],
        "may_touch": describe.may_touch(db, row),
        "grants": [grant(db, given) for given in grants.of(db, row.id)],
        "workspace": str(workspace(home, row)),
        "cost": round(row.usd, 9),
    }


class ItemView(TypedDict):
    title: str
    state: Literal["pending", "done", "stuck"]
    note: str


class TaskView(BriefTaskView):
    items: list[ItemView]
    depends: dict[str, list[str]]


def task(db: Db, settings: Settings, home: Home, row: Task) -> TaskView:
    return {
        **in_brief(db, settings, home, row),
        "items": [copied(ItemView, item) for item in items_of(db, row.id)],
        "depends": dependencies_of(db, row.id),
    }
