"""The one decision that every call passes. It fails closed."""

from datetime import timedelta
from typing import Any, Literal

from agentd.core.effects import Need
from agentd.core.errors import Refused
from agentd.core.settings import Settings
from agentd.core.tools import Tool
from agentd.gate import approvals, grants, rules
from agentd.gate.queries import current_mode
from agentd.gate.rows import Action, Rule
from agentd.runs.rows import Run
from agentd.store.db import Db, Tx
from agentd.support.units import parse_duration
from agentd.tasks.rows import Task
from agentd.watch.event_queries import got_automatic_mail
from agentd.watch.rows import Loop

Admission = Literal["admitted", "asked", "held"]  # held: the agent, Task or Loop is paused
_MACHINE = "No grant covers this, since that address has just sent an automatic mail."


def admit(tx: Tx, action: Action, tool: Tool[Any], need: Need, settings: Settings) -> Admission:
    """Raises `Refused`. Call this in the transaction that starts the action, so that no revoke can
    come between."""
    run = tx.get(Run, action.run)
    loop = tx.maybe(Loop, run.loop)
    task = tx.maybe(Task, loop.task if loop else action.task)
    if current_mode(tx) != "running" or (task and task.paused) or (loop and loop.state == "paused"):
        return "held"
    if run.role == "evaluator" and need.effect != "read":
        raise Refused("the evaluator only reads")
    rule = rules.ruling(tx, run, task, tool, need)
    if rule and rule.verdict == "deny":
        raise Refused(f"{rules.OWNERS} {rule.id} forbids this; do not try it another way")
    if not (rule and rule.verdict == "ask"):
        if loop and not need.always_ask:  # the owner wrote or approved its targets
            tx.note(action, f"allowed by Loop {loop.name}")
            return "admitted"
        if _unasked(tx, action, need, rule):
            return "admitted"
    lifetime = parse_duration(settings.limits.approval_expiry)
    note = _MACHINE if _answers_a_machine(tx, action, need) else ""
    return "admitted" if approvals.obtain(tx, action, need, lifetime, note) else "asked"


def _unasked(tx: Tx, action: Action, need: Need, allowed_by: Rule | None) -> bool:
    if need.effect == "authority" or need.always_ask or _answers_a_machine(tx, action, need):
        return False
    if need.effect != "change" and not need.targets:
        return True
    if allowed_by:
        tx.note(action, f"allowed by rule {allowed_by.id}")
        return True
    return grants.use(tx, action, need.targets)


def _answers_a_machine(db: Db, action: Action, need: Need) -> bool:
    """Answering a bounce or an auto-reply could start a mail loop, so no grant covers it."""
    since = action.created - timedelta(days=1)
    recipients = (name for kind, name in need.targets if kind == "recipient")
    return any(got_automatic_mail(db, name, action.run, action.task, since) for name in recipients)
