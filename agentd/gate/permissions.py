"""Everything that the agent may do without asking, in one list."""

from collections.abc import Iterator

from agentd.core.settings import Settings
from agentd.devices.rows import Device
from agentd.gate import grants
from agentd.gate.queries import grants_page, unused_approvals
from agentd.gate.rows import Grant, Rule
from agentd.secrets import pins
from agentd.secrets.rows import Pin
from agentd.shapes import TypedDict
from agentd.store.db import Db, Span
from agentd.store.rows import Row
from agentd.tasks.rows import Task
from agentd.watch.queries import live_loops_of_kind


class PermissionView(TypedDict):
    id: int | None
    kind: str
    summary: str
    revoke: str
    blocked: str | None
    loop_id: int | None


def listed(db: Db, settings: Settings) -> Iterator[PermissionView]:
    for device in db.every(Device):
        for path, access in device.folders.items():
            summary = f"read {path} on {device.name}"
            summary += "" if access == "read" else f", and ask to {access} there"
            yield _item("folder", summary, revoke=f"agentd device revoke {device.name} {path}")
    for grant in grants_page(db, Span())[::-1]:
        summary = f"Task {db.get(Task, grant.task).name}: {grants.wording(grant)}"
        blocked = grants.obstacle(db, grant) or _unknown_account(settings, grant)
        yield _item("grant", summary, grant) | {"blocked": blocked or None}
    yield from map(of_rule, db.every(Rule))
    yield from map(of_pin, db.every(Pin))
    yield from (_item("approval", row.summary, row) for row in unused_approvals(db))
    for loop in live_loops_of_kind(db, "command", "script"):
        summary = f"run Loop {loop.name} every {loop.every}: {loop.watching}"
        yield _item("loop", summary, revoke=f"agentd loop end {loop.name}") | {"loop_id": loop.id}
    for name, account in settings.mail.items():
        sending = "" if account.drafts_only or not account.smtp else ", and ask to send"
        yield _item(
            "account", f"read mail in the account “{name}”{sending}", revoke=f"edit [mail.{name}]"
        )
    for name, calendar in settings.calendars.items():
        writing = ", and ask to change it" if calendar.password else ""
        yield _item(
            "account", f"read the calendar “{name}”{writing}", revoke=f"edit [calendars.{name}]"
        )
    for name, forge in settings.forges.items():
        yield _item("account", f"read on {forge.url}", revoke=f"edit [forges.{name}]")
    for name, server in settings.mcp.items():
        summary = f"list the MCP tools of {name}, and call {', '.join(server.read_only) or 'none'}"
        yield _item("account", f"{summary} unasked", revoke=f"edit [mcp.{name}]")


def _unknown_account(settings: Settings, grant: Grant) -> str:
    if grant.kind == "mailbox" and grant.name not in settings.mail:
        return f"there is no mail account named {grant.name}"
    if grant.kind == "calendar" and grant.name not in settings.calendars:
        return f"there is no calendar named {grant.name}"
    return ""


def of_rule(rule: Rule) -> PermissionView:
    return _item("rule", f"{rule.verdict} when {rule.when}", rule)


def of_pin(pin: Pin) -> PermissionView:
    return _item("pin", pins.wording(pin), pin)


def _item(kind: str, summary: str, row: Row | None = None, revoke: str = "") -> PermissionView:
    how = f"agentd revoke {row.id}" if row else revoke
    return {
        "id": row.id if row else None,
        "kind": kind,
        "summary": summary,
        "revoke": how,
        "blocked": None,
        "loop_id": None,
    }
