"""What only the owner decides: approvals, unknown outcomes, undoing, grants, rules and pins."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from agentd.core.effects import Target, TargetKind
from agentd.core.errors import Conflict, Invalid, NotFound
from agentd.core.fields import RateText, Strict
from agentd.core.settings import Settings
from agentd.gate import grants, ledger, permissions, reversals, rules, views
from agentd.gate.action_queries import actions_page
from agentd.gate.network import parse_url
from agentd.gate.permissions import PermissionView
from agentd.gate.queries import approvals_page, grants_page
from agentd.gate.rows import Action, ActionState, Approval, ApprovalState, Grant, Rule
from agentd.operation import operation
from agentd.runs import decisions
from agentd.runtime import Runtime
from agentd.secrets.rows import Pin
from agentd.secrets.store import Secrets
from agentd.shapes import OfTask, Page, RowView, TypedDict
from agentd.store.db import Db, Tx
from agentd.support.text_fields import Line
from agentd.support.units import parse_time
from agentd.tasks.rows import Task


class ApprovalQuery(OfTask):
    state: ApprovalState | None = None


class ActionQuery(OfTask):
    state: ActionState | None = None


class Terms(Strict):
    """How long and how often a grant holds."""

    expires: Line | None = None  # a time or a delay
    rate: RateText | None = None

    def until(self, settings: Settings, now: datetime) -> datetime | None:
        return parse_time(self.expires, now, settings.zone) if self.expires else None


class Correction(Strict):
    arguments: dict[str, Any] = {}  # those to change


class Consent(Terms, Correction):
    always: bool = False
    comment: Line = Field("", description="the agent reads it once the action is done")
    fingerprint: Line = Field("", description="from a preview: approve only what that showed")


class Denial(Strict):
    comment: Line = ""


class Batch(Denial):
    ids: list[Annotated[int, Field(ge=1, lt=2**63)]] = Field(min_length=1, max_length=1000)
    approve: bool


class Settled(Strict):
    outcome: ledger.Settlement


class NewGrant(Terms):
    task: str
    kind: TargetKind
    name: Line


class NewRule(Strict):
    verdict: Literal["allow", "ask", "deny"]
    when: Line


class NewPin(Strict):
    secret: Line
    url: Line
    header: str = Field("Authorization", pattern=r"^[A-Za-z][A-Za-z0-9-]{0,63}$")
    prefix: str | None = Field(None, pattern=r"^[ -~]{0,64}$")


class ApprovedView(views.ApprovalView):
    grants: list[views.GrantView]


class CorrectedView(TypedDict):
    summary: str
    detail: str
    fingerprint: str


class ReversalView(RowView):
    """`id` and `summary` are the action's."""

    summary: str
    obstacle: str  # why it would fail now, unless a later change is undone first
    possible: bool
    detail: str  # what would go, and what would come back


class UndoneView(TypedDict):
    undone: list[str]
    left: list[str]


@operation(
    "GET", "/approvals", "List approvals", views.approval, not_in_console="Review lists them"
)
def list_approvals(db: Db, given: ApprovalQuery) -> list[Approval]:
    return approvals_page(db, given.span, given.task_id(db), given.state)


@operation("GET", "/approvals/{id}", "Show an approval", views.approval)
def get_approval(db: Db, id: int) -> Approval:
    return db.get(Approval, id)


@operation("POST", "/approvals/{id}/preview", "Show an action as it would be with other arguments")
async def preview_approval(runtime: Runtime, id: int, given: Correction) -> CorrectedView:
    from agentd.runs import amending

    terms = (await amending.edited(runtime, id, given.arguments)).terms
    return CorrectedView(
        summary=terms["summary"], detail=terms["detail"], fingerprint=terms["fingerprint"]
    )


@operation("POST", "/approvals/{id}/approve", "Allow an action")
async def approve(runtime: Runtime, id: int, given: Consent) -> ApprovedView:
    from agentd.runs import amending

    if (given.expires or given.rate) and not given.always:
        raise Invalid("expires and rate are the terms of a grant; add `always`")
    edit = await amending.edited(runtime, id, given.arguments) if given.arguments else None
    async with runtime.store.write() as tx:
        approval, granted = tx.get(Approval, id), []
        meant = edit.terms["fingerprint"] if edit else approval.fingerprint
        if given.fingerprint not in ("", meant):
            raise Conflict("what it would do has changed since you saw it; look at it again")
        decisions.decide(tx, approval, True, given.comment)
        if edit:
            amending.amend(tx, approval, edit)
        if given.always:
            until = given.until(runtime.settings, tx.now)
            granted = decisions.always(tx, approval, until, given.rate)
        shown = [views.grant(tx, grant) for grant in granted]
        return {**views.approval(tx, tx.get(Approval, id)), "grants": shown}


@operation("POST", "/approvals/decide", "Decide several approvals, all or none", views.approval)
def decide(tx: Tx, given: Batch) -> list[Approval]:
    ids, cause = dict.fromkeys(given.ids), tx.cause
    for id in ids:
        tx.cause = cause
        decisions.decide(tx, tx.get(Approval, id), given.approve, given.comment)
    return [tx.get(Approval, id) for id in ids]


@operation("POST", "/approvals/{id}/deny", "Refuse an action", views.approval)
def deny(tx: Tx, id: int, given: Denial) -> Approval:
    decisions.decide(tx, approval := tx.get(Approval, id), False, given.comment)
    return approval


@operation(
    "GET",
    "/actions",
    "List actions",
    views.action,
    not_in_console="a Task's timeline and Review list them",
)
def list_actions(db: Db, given: ActionQuery) -> list[Action]:
    return actions_page(db, given.span, given.task_id(db), given.state)


@operation(
    "POST",
    "/actions/{id}/settle",
    "Say what became of an unknown action",
    views.action,
)
def settle(tx: Tx, id: int, given: Settled) -> Action:
    decisions.settle(tx, action := tx.get(Action, id), given.outcome)
    return action


def _action_meant(db: Db, id: int) -> Action:
    """The id of its approval will do, since that is the one that the owner was shown."""
    approval = db.maybe(Approval, id)
    return db.get(Action, approval.action if approval else id)


@operation("GET", "/actions/{id}/undo", "Show what undoing an action would do")
async def preview_undo(runtime: Runtime, id: int) -> ReversalView:
    from agentd.runs import undoing

    action = _action_meant(runtime.db, id)
    possible = undoing.can_undo(runtime.db, action)
    return {
        "id": action.id,
        "created": action.created,
        "summary": action.summary,
        "possible": possible,
        "obstacle": await reversals.obstacle(runtime, action),
        "detail": await undoing.foresee(runtime, action) if possible else "",
    }


@operation("POST", "/actions/{id}/undo", "Undo a change to a file, event, draft or setting")
async def undo_action(runtime: Runtime, id: int) -> UndoneView:
    """The id of its approval will do."""
    from agentd.runs import undoing

    return {"undone": [await undoing.undo(runtime, _action_meant(runtime.db, id))], "left": []}


class RollbackView(TypedDict):
    items: list[ReversalView]
    next: str | None
    total: int


@operation("GET", "/tasks/{name}/rollback", "Show what rolling a Task back would do")
async def preview_rollback(runtime: Runtime, name: str, given: Page) -> RollbackView:
    from agentd.runs import undoing

    standing = undoing.standing(runtime.db, runtime.db.named(Task, name))
    rest = [each.id for each in standing if not given.cursor or each.id < given.cursor]
    return {
        "items": [await preview_undo(runtime, id) for id in rest[: given.limit]],
        "next": str(rest[given.limit - 1]) if rest[given.limit :] else None,
        "total": len(standing),
    }


@operation("POST", "/tasks/{name}/rollback", "Undo a Task's changes to files, events and drafts")
async def roll_task_back(runtime: Runtime, name: str) -> UndoneView:
    from agentd.runs import undoing

    undone, left = await undoing.rollback(runtime, runtime.db.named(Task, name))
    return {"undone": undone, "left": left}


@operation(
    "GET",
    "/grants",
    "List the grants of open Tasks",
    views.grant,
    not_in_console="Permissions and a Task's page list them",
)
def list_grants(db: Db, given: OfTask) -> list[Grant]:
    return grants_page(db, given.span, given.task_id(db))


@operation("POST", "/grants", "Let a Task reach something without asking", views.grant, status=201)
def give_grant(tx: Tx, settings: Settings, given: NewGrant) -> Grant:
    task, target = tx.named(Task, given.task), Target(given.kind, given.name)
    return grants.give(tx, task, target, given.until(settings, tx.now), given.rate)


@operation("DELETE", "/grants/{id}", "Revoke a grant", views.grant)
def revoke_grant(tx: Tx, id: int) -> Grant:
    grants.revoke(tx, grant := tx.get(Grant, id))
    return grant


@operation("GET", "/permissions", "List everything that the agent may do now")
def list_permissions(db: Db, settings: Settings) -> list[PermissionView]:
    return list(permissions.listed(db, settings))


@operation("DELETE", "/permissions/{id}", "Take back a grant, rule, pin or unused approval")
def revoke(tx: Tx, settings: Settings, id: int) -> PermissionView:
    listed = next((each for each in list_permissions(tx, settings) if each["id"] == id), None)
    if listed is None:
        raise NotFound(f"{id} is no grant, rule, pin or unused approval; see `agentd permissions`")
    if listed["kind"] == "grant":
        revoke_grant(tx, id)
    elif listed["kind"] == "approval":
        action = tx.get(Action, tx.get(Approval, id).action)
        decisions.withdraw(tx, action, "the owner took it back")
    else:
        tx.remove(tx.get(Rule, id) if listed["kind"] == "rule" else tx.get(Pin, id), "revoked")
    return listed


@operation("POST", "/rules", "Add a rule that allows, asks or denies", status=201)
def add_rule(tx: Tx, given: NewRule) -> PermissionView:
    rules.check(given.when)
    return permissions.of_rule(tx.add(Rule(verdict=given.verdict, when=given.when)))


@operation(
    "POST",
    "/pins",
    "Pin a secret to the one origin that may receive it",
    status=201,
    not_in_console="it sends a stored secret to a new address",
)
def add_pin(tx: Tx, secrets: Secrets, given: NewPin) -> PermissionView:
    if (name := given.secret.removeprefix("secret:")) not in secrets.names():
        raise NotFound(f"no secret has that name; store it with `agentd secret set {name[:64]}`")
    url = parse_url(given.url if "://" in given.url else f"https://{given.url}")
    usual = "Bearer " if given.header.lower() == "authorization" else ""
    prefix = usual if given.prefix is None else given.prefix
    pin = Pin(secret=name, origin=str(url.origin()), header=given.header, prefix=prefix)
    return permissions.of_pin(tx.add(pin))
