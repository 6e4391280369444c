"""Actions, approvals and grants as programs see them."""

import contextlib
from datetime import datetime
from typing import Any, cast

from agentd.core.effects import Effect, Target, TargetKind
from agentd.core.errors import Invalid
from agentd.gate import grants
from agentd.gate.rows import Action, ActionState, Approval, ApprovalState, Grant
from agentd.shapes import RowView, copied
from agentd.store.db import Db
from agentd.support.bounded_json import parse_json
from agentd.tasks.rows import Task


class ActionView(RowView):
    run: int
    task: str | None
    task_id: int | None
    tool: str
    arguments: Any
    state: ActionState
    effect: Effect | None
    summary: str
    result: str


def action(db: Db, row: Action) -> ActionView:
    arguments: Any = row.arguments
    with contextlib.suppress(Invalid):
        arguments = parse_json(row.arguments or "{}")
    task = db.name_of(Task, row.task)
    return {**copied(ActionView, row), "arguments": arguments, "task": task, "task_id": row.task}


class ApprovalView(RowView):
    action: int
    task: str | None
    task_id: int | None
    tool: str
    arguments: Any
    state: ApprovalState
    summary: str
    detail: str
    targets: list[list[str]]
    always: list[str]  # what approving it for always would allow; empty where that cannot be done
    editable: bool
    expires: datetime
    outside: list[str]


def approval(db: Db, row: Approval) -> ApprovalView:
    asked, task = action(db, db.get(Action, row.action)), db.maybe(Task, row.task)
    targets = row.targets if task and not task.parent else []
    return {
        **copied(ApprovalView, row),
        "task": asked["task"],
        "task_id": row.task,
        "tool": asked["tool"],
        "arguments": asked["arguments"],
        "always": [grants.wording(Target(cast(TargetKind, kind), name)) for kind, name in targets],
        "editable": _is_editable(asked),
        "outside": row.taint,
    }


def _is_editable(asked: ActionView) -> bool:
    """A saved draft is sent as it is, and an undo has nothing to change."""
    given = asked["arguments"] if isinstance(asked["arguments"], dict) else {}
    is_draft = asked["tool"] == "send_email" and given.get("draft")
    is_undo = asked["tool"] == "control" and given.get("action") == "undo"
    return not (is_draft or is_undo)


class GrantView(RowView):
    task: str | None
    task_id: int | None
    kind: TargetKind
    name: str
    expires: datetime | None
    rate: str | None
    revoked: bool
    summary: str


def grant(db: Db, row: Grant) -> GrantView:
    task, summary = db.name_of(Task, row.task), grants.wording(row)
    return {**copied(GrantView, row), "task": task, "task_id": row.task, "summary": summary}
