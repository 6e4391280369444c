"""The owner's standing rules: CEL over a call. Deny wins over ask, and ask over allow."""

from dataclasses import replace
from typing import Any

from agentd.core.effects import Need
from agentd.core.tools import Tool
from agentd.gate.rows import Rule
from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.support.cel import Dialect
from agentd.tasks.queries import lineage
from agentd.tasks.rows import Task

_STRICTNESS = ("allow", "ask", "deny")
_RULES = Dialect(
    "rule",
    {"tool": "STRING", "arguments": "DYN", "task": "STRING", "effect": "STRING", "marked": "BOOL"},
    "tool, arguments, task, effect and marked",
    'tool == "send_email"',
)
check = _RULES.check

OWNERS = "the owner's rule"  # begins the result of a call that a rule forbids


def ruling(db: Db, run: Run, task: Task | None, tool: Tool[Any], need: Need) -> Rule | None:
    """The strictest rule that applies. One that cannot be worked out never allows."""
    if not (rules := db.every(Rule)):
        return None
    line, applying = lineage(db, task), []
    facts = {
        "tool": tool.tool,
        # With defaults filled in, so that leaving an argument out gets around nothing.
        "arguments": tool.model_dump(mode="json", exclude_none=True),
        "task": line[-1].name if line else "",  # a child counts as the Task that began it all
        "effect": need.effect,
        "marked": bool(run.taint),
    }
    for rule in rules:
        verdict = _RULES.evaluate(rule.when, facts)
        if verdict is True:
            applying.append(rule)
        elif verdict is not False and rule.verdict != "allow" and not _lacks_argument(verdict):
            applying.append(replace(rule, verdict="ask"))
    return max(applying, key=lambda rule: _STRICTNESS.index(rule.verdict), default=None)


def _lacks_argument(error: object) -> bool:
    """A rule about `arguments.to` says nothing about a tool that has no `to`."""
    return "Key not found" in str(error)
