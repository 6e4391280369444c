"""Routes for what only the owner decides: approvals, unknown outcomes, grants and devices."""

from agentd.api import views
from agentd.api.routing import Json, Page, page, route
from agentd.api.tasks import OfTask
from agentd.core.effects import Target, TargetKind
from agentd.core.fields import Strict
from agentd.core.rows import (
    Access,
    Action,
    ActionState,
    Approval,
    ApprovalState,
    Device,
    Grant,
    Task,
)
from agentd.core.specs import Line
from agentd.gate import approvals, devices, grants
from agentd.runtime import Runtime


class ApprovalQuery(OfTask):
    state: ApprovalState | None = None


class ActionQuery(OfTask):
    state: ActionState | None = None


class Denial(Strict):
    comment: Line = ""


class Settled(Strict):
    outcome: approvals.Settlement


class NewGrant(Strict):
    task: str
    kind: TargetKind
    name: Line


class Share(Strict):
    path: Line
    access: Access = "read"


class Unshare(Strict):
    path: Line | None = None  # None: every folder


@route("GET", "/approvals")
async def list_approvals(runtime: Runtime, given: ApprovalQuery) -> Json:
    conditions = given.condition(runtime), ("state = ?", given.state)
    return page(runtime, given, Approval, views.approval, *conditions)


@route("GET", "/approvals/{id}")
async def get_approval(runtime: Runtime, id: int) -> Json:
    return views.approval(runtime, runtime.db, runtime.db.get(Approval, id))


@route("POST", "/approvals/{id}/approve")
async def approve(runtime: Runtime, id: int) -> Json:
    async with runtime.store.write() as tx:
        approvals.decide(tx, tx.get(Approval, id), True)
    return await get_approval(runtime, id)


@route("POST", "/approvals/{id}/deny")
async def deny(runtime: Runtime, id: int, given: Denial) -> Json:
    async with runtime.store.write() as tx:
        approvals.decide(tx, tx.get(Approval, id), False, given.comment)
    return await get_approval(runtime, id)


@route("GET", "/actions")
async def list_actions(runtime: Runtime, given: ActionQuery) -> Json:
    conditions = given.condition(runtime), ("state = ?", given.state)
    return page(runtime, given, Action, views.action, *conditions)


@route("POST", "/actions/{id}/settle")
async def settle(runtime: Runtime, id: int, given: Settled) -> Json:
    async with runtime.store.write() as tx:
        approvals.settle(tx, action := tx.get(Action, id), given.outcome)
    return views.action(runtime, runtime.db, action)


@route("GET", "/grants")
async def list_grants(runtime: Runtime, given: OfTask) -> Json:
    live = "revoked = ? AND task IN (SELECT id FROM task WHERE outcome IS NULL)", False
    return page(runtime, given, Grant, views.grant, given.condition(runtime), live)


@route("POST", "/grants", 201)
async def give_grant(runtime: Runtime, given: NewGrant) -> Json:
    async with runtime.store.write() as tx:
        grant = grants.give(tx, tx.named(Task, given.task), Target(given.kind, given.name))
    return views.grant(runtime, runtime.db, grant)


@route("DELETE", "/grants/{id}")
async def revoke_grant(runtime: Runtime, id: int) -> Json:
    async with runtime.store.write() as tx:
        grants.revoke(tx, grant := tx.get(Grant, id))
    return views.grant(runtime, runtime.db, grant)


@route("GET", "/devices")
async def list_devices(runtime: Runtime, given: Page) -> Json:
    return page(runtime, given, Device, views.device)


@route("POST", "/devices/{name}/share")
async def share(runtime: Runtime, name: str, given: Share) -> Json:
    async with runtime.store.write() as tx:
        devices.share(tx, device := devices.named(tx, name), given.path, given.access)
    return views.device(runtime, runtime.db, device)


@route("POST", "/devices/{name}/revoke")
async def revoke(runtime: Runtime, name: str, given: Unshare) -> Json:
    async with runtime.store.write() as tx:
        devices.revoke(tx, device := devices.named(tx, name), given.path)
    return views.device(runtime, runtime.db, device)
