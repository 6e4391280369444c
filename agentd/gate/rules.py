"""The owner's standing rules: CEL over a call. Deny wins over ask, and ask over allow."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from agentd.core import cel
from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.core.rows import Rule
from agentd.core.tools import Tool
from agentd.gate.scope import Scope
from agentd.store import family
from agentd.store.db import Db

_STRICTNESS = ("allow", "ask", "deny")
_FACTS = "tool, arguments, task, effect and marked"


def check(when: str) -> None:
    try:
        program = _compile(when)
    except RuntimeError as error:
        mistake = (str(error).partition("<input>:")[2] or str(error)).removesuffix(
            " [INVALID_ARGUMENT]"
        )
        raise Invalid(f"when: {mistake}\nA rule is CEL over {_FACTS}.") from None
    if str(program.return_type()) not in ("BOOL", "DYN"):
        raise Invalid('when: a rule must be true or false, like tool == "send_email"')


def ruling(db: Db, scope: Scope, tool: Tool[Scope], need: Need) -> Rule | None:
    """The strictest rule that applies. One that cannot be worked out never allows."""
    rules, applying = db.all(Rule), []
    line = family.lineage(db, scope.task)
    facts = rules and {
        "tool": tool.tool,
        # With defaults filled in, so that leaving an argument out gets around nothing.
        "arguments": tool.model_dump(mode="json", exclude_none=True),
        "task": line[-1].name if line else "",  # a child counts as the Task that began it all
        "effect": need.effect,
        "marked": bool(scope.run.outside),
    }
    for rule in rules:
        try:
            verdict = _compile(rule.when).eval(data=facts).value()
        except RuntimeError as error:
            verdict = error
        if verdict is True:
            applying.append(rule)
        elif verdict is not False and rule.verdict != "allow" and not _lacks_argument(verdict):
            applying.append(replace(rule, verdict="ask"))
    return max(applying, key=lambda rule: _STRICTNESS.index(rule.verdict), default=None)


def _lacks_argument(error: object) -> bool:
    """A rule about `arguments.to` says nothing about a tool that has no `to`."""
    return "Key not found" in str(error)


@cache
def _environment() -> Any:
    variables = dict.fromkeys(("tool", "task", "effect"), "STRING")
    return cel.environment(variables | {"arguments": "DYN", "marked": "BOOL"})


@lru_cache(maxsize=128)
def _compile(when: str) -> Any:
    return _environment().compile(when)
