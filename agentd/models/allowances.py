"""A Task's own budget. What its children spend counts against it too."""

from collections.abc import Iterator
from datetime import datetime

from agentd.core.errors import AgentdError
from agentd.core.rows import Task, Usage
from agentd.store import family
from agentd.store.db import Db, Tx


class Exhausted(AgentdError):
    code, status = "over_budget", 429

    def __init__(self, task: Task, limit: str) -> None:
        super().__init__(
            f"Task {task.name} has reached {limit}; `agentd task extend {task.name}` lets it go on"
        )
        self.task = task


def exhausted(db: Db, task: Task | None, now: datetime) -> Exhausted | None:
    reached = (Exhausted(t, limit) for t in family.lineage(db, task) for limit in _reached(t, now))
    return next(reached, None)


def pays(db: Db, task: Task | None, priced: bool) -> bool:
    """Whether an allowance bounds this call, which then stands apart from the daily cap."""
    budgets = (each.budget for each in family.lineage(db, task) if each.allowance)
    return any("tokens" in budget or (priced and "usd" in budget) for budget in budgets)


def charge(tx: Tx, usage: Usage, sign: int = 1) -> None:
    """Add a call to the totals of its Task and that Task's ancestors, or with -1 take it out."""
    if usage.task is None:
        return
    for task in family.lineage(tx, tx.get(Task, usage.task)):
        tokens = usage.input_tokens + usage.output_tokens
        tx.set(
            task,
            usd=round(task.usd + sign * (usage.usd or 0), 12),  # or $4 could come to 3.999...
            tokens=task.tokens + sign * tokens,
            steps=task.steps + sign * bool(usage.run and tokens),
        )


def _reached(task: Task, now: datetime) -> Iterator[str]:
    budget = task.budget
    if "usd" in budget and task.usd >= budget["usd"]:
        yield f"its budget of ${budget['usd']:.2f}"
    for unit in ("tokens", "steps"):
        if unit in budget and getattr(task, unit) >= budget[unit]:
            yield f"its budget of {budget[unit]:,} {unit}"
    if task.deadline and task.deadline <= now:
        yield "its deadline"
