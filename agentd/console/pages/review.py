"""What waits for the owner's decision, and changing an action before it is approved."""

from agentd.console import inputs
from agentd.console.routes import LONGEST_LIST, Ask, Form, Go, Part, Query, action, page
from agentd.core.errors import Conflict, Invalid
from agentd.core.fields import validated
from agentd.gate import approvals, origins, views
from agentd.gate.action_queries import actions_page
from agentd.gate.operations import approve, decide, get_approval, preview_approval
from agentd.gate.queries import (
    current_mode,
    pending_approvals,
    pending_approvals_of,
    unused_approvals,
)
from agentd.gate.rows import Action, Approval
from agentd.messaging.phone import without_commands
from agentd.runs import amending
from agentd.runs.queries import open_runs, runs_page
from agentd.runtime import Runtime
from agentd.shapes import Json, Page
from agentd.store.db import ALL, Db, Span
from agentd.tasks import budgets
from agentd.tasks.queries import asking_tasks, lineage, stalled_tasks
from agentd.tasks.rows import Task


def decisions(db: Db, most: int, task: Task | None = None) -> Json:
    """The first of each kind, of one Task or of all. New ones come after the old."""
    only = task.id if task else None
    pending = pending_approvals_of(db, only) if task else pending_approvals(db, most)
    asking = [task] if task else asking_tasks(db, ALL)
    questions: list[Json] = [
        {"task": each, **question} for each in asking for question in each.questions
    ]
    unknown = actions_page(db, Span(most), only, "unknown")
    return {
        "approvals": [card(db, each) for each in pending[:most]],
        "questions": sorted(questions, key=lambda question: question["asked"])[:most],
        "stalls": [_stall(db, each) for each in stalled_tasks(db, most, only)],
        "unknown": [views.action(db, each) for each in reversed(unknown)],
    }


def card(db: Db, approval: Approval) -> Json:
    """A request with what it had read, or once it is decided, with what became of it."""
    view = {**views.approval(db, approval), "paused": _paused(db, approval)}
    repeats = approvals.repeats(db, approval)
    if approval.state == "pending":
        again = next((why for _, new, why in repeats if new == approval.id), "")
        return {**view, "origins": origins.of_approval(db, approval), "again": again}
    lapse = next((why for old, _, why in repeats if old == approval.id), "")
    return {
        **view,
        "outcome": approvals.standing(db, approval),
        "why": f"{lapse}, so you were asked again"
        if lapse
        else approvals.why_not_done(db, approval),
        "note": db.get(Action, approval.action).comment,
    }


def held(db: Db) -> list[Json]:
    """What was approved, and waits for Resume."""
    return [card(db, each) for each in unused_approvals(db) if _paused(db, each)]


def _paused(db: Db, approval: Approval) -> Json | None:
    """What must be resumed before a yes takes effect: a Task, the whole agent, or both."""
    is_open = approval.state in ("pending", "approved")
    if not is_open or db.get(Action, approval.action).state != "intended":
        return None
    task, agent = db.maybe(Task, approval.task), current_mode(db) != "running"
    task = task if task and task.paused else None
    return {"task": task, "agent": agent} if task or agent else None


def _stall(db: Db, task: Task) -> Json:
    """Why it cannot go on. A limit that it has reached may be that of a Task above it."""
    parked = [run for run in open_runs(db, task.id) if run.state == "parked" and not run.device]
    reasons = [task.trouble, *(run.delay.removeprefix("your decision: ") for run in parked)]
    limited = task if task.overdue else None
    if any(run.over_budget for run in parked):
        limited = next((each for each in lineage(db, task) if budgets.is_reached(db, each)), task)
    return {
        "task": task,
        "reasons": [*dict.fromkeys(without_commands(each) for each in reasons if each)],
        "is_new": not runs_page(db, Span(1), task.id),
        "limited": limited,
        "used": ", ".join(budgets.spent(limited)) if limited else "",
    }


@page("/review")
async def review(db: Db, query: Query) -> Json:
    """A longer page, and not a next one, since the first ones go as they are decided."""
    most = validated(Page, {"cursor": query.get("cursor")}).cursor or LONGEST_LIST
    longer = {"next": most + LONGEST_LIST}
    return {"waiting": decisions(db, most), "held": held(db), "longer": longer}


@action("/review/several", uses=[decide])
async def several(ask: Ask, form: Form) -> Go:
    if not (ids := form.getall("ids", [])):
        raise Invalid("tick at least one request first")
    await ask(decide, ids=ids, approve=form.get("verdict"))
    return Go("/console/review")


@page("/review/{id}")
async def correct(runtime: Runtime, ask: Ask, id: int) -> Json:
    request = await ask(get_approval, id=id)
    fields = _fields(runtime, id)[0] if request["state"] == "pending" else []
    return {"request": request, "id": id, "fields": fields, "typed": None}


@action("/review/{id}/show", uses=[preview_approval])
async def show(runtime: Runtime, ask: Ask, form: Form, id: int) -> Part:
    shown = await ask(preview_approval, id=id, arguments=_changes(runtime, id, form))
    return Part("review/corrected", {"id": id, "shown": shown, "typed": form})


@action("/review/{id}/again")
async def again(runtime: Runtime, form: Form, id: int) -> Part:
    return Part("review/arguments", {"id": id, "fields": _fields(runtime, id)[0], "typed": form})


@action("/review/{id}/approve", uses=[approve])
async def approve_corrected(runtime: Runtime, ask: Ask, query: Query, form: Form, id: int) -> Part:
    changes, seen = _changes(runtime, id, form), query.get("seen", "nothing")
    note = form.get(".note", "")
    await ask(approve, id=id, arguments=changes, fingerprint=seen, comment=note)
    return Part("review/approved", {"request": card(runtime.db, runtime.db.get(Approval, id))})


def _fields(runtime: Runtime, id: int) -> tuple[list[inputs.Input], Json]:
    if (approval := runtime.db.get(Approval, id)).state != "pending":
        raise Conflict("that request is no longer open")
    schema, given, defaults = amending.arguments(runtime, approval)
    return inputs.of_arguments(schema, given, defaults), given


def _changes(runtime: Runtime, id: int, form: Form) -> Json:
    fields, given = _fields(runtime, id)
    return inputs.changes(fields, form, given, runtime.secrets.scrub)
