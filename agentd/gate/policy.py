"""The one decision that every call passes. It fails closed."""

from dataclasses import replace

from agentd.core.effects import Need
from agentd.core.rows import Action, Task
from agentd.core.units import parse_duration
from agentd.gate import approvals, grants
from agentd.gate.scope import Scope
from agentd.store.db import Db, Tx


def admit(tx: Tx, scope: Scope, action: Action, need: Need) -> bool:
    """Call this in the transaction that starts the action, so that no revoke can come between."""
    if tx.mode != "running" or (action.task and tx.get(Task, action.task).paused):
        return False
    if need.effect in ("read", "own"):
        return True
    granted = need.effect == "change" and grants.cover(tx, action.task, need.targets)
    if granted and not _answers_a_machine(tx, action, need):
        return True
    lifetime = parse_duration(scope.runtime.settings.limits.approval_expiry)
    shown = replace(need, detail=scope.runtime.secrets.scrub(need.detail))  # a diff quotes the file
    return approvals.obtain(tx, action, shown, lifetime)


def _answers_a_machine(db: Db, action: Action, need: Need) -> bool:
    """Answering a bounce or an auto-reply could start a mail loop, so no grant covers it."""
    query = (
        "SELECT 1 FROM event WHERE delivery = ? AND lower(author) = ? "
        "AND json_extract(data, '$.automatic')"
    )
    return any(
        db.value(query, action.run, name) for kind, name in need.targets if kind == "recipient"
    )
