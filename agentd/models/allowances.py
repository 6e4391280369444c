"""A Task's own budget. What its children spend counts against it too."""

from datetime import datetime

from agentd.core.errors import AgentdError
from agentd.models.rows import Usage
from agentd.store.db import Db, Tx
from agentd.tasks.queries import lineage
from agentd.tasks.rows import Task

ASSUMED_PRICE = 2  # dollars for a million unpriced tokens, as the default daily caps have it


class Exhausted(AgentdError):
    code, status = "over_budget", 429

    def __init__(self, task: Task, limit: str) -> None:
        super().__init__(f"Task {task.name} has reached {limit}")
        self.task = task


def require_room(tx: Tx, task: Task | None) -> None:
    for each in lineage(tx, task):
        if limit := _reached(each, tx.now):
            raise Exhausted(each, limit)


def dollars(task: Task) -> float:
    """What counts against its limit in dollars: unpriced tokens too, unless tokens have a limit."""
    assumed = 0 if "tokens" in task.budget else task.unpriced * ASSUMED_PRICE / 1e6
    return round(task.usd + assumed, 12)


def pays(db: Db, task: Task | None, priced: bool) -> bool:
    """Whether an allowance bounds this call, which then stands apart from the daily cap."""
    budgets = (each.budget for each in lineage(db, task) if each.allowance)
    return any("tokens" in budget or (priced and "usd" in budget) for budget in budgets)


def book(tx: Tx, usage: Usage) -> Usage:
    """Store a call's estimate before it is made, so that a crash loop cannot spend past a limit."""
    _charge(tx, tx.add(usage), 1)
    return usage


def correct(tx: Tx, usage: Usage, read: int, written: int, usd: float | None) -> None:
    """Replace the estimate by what the call has used."""
    _charge(tx, usage, -1)
    tx.set(usage, input_tokens=read, output_tokens=written, usd=usd)
    _charge(tx, usage, 1)


def _charge(tx: Tx, usage: Usage, sign: int) -> None:
    """Add a call to the totals of its Task and that Task's ancestors, or with -1 take it out."""
    if usage.task is None:
        return
    for task in lineage(tx, tx.get(Task, usage.task)):
        tokens = usage.input_tokens + usage.output_tokens
        tx.set(
            task,
            usd=round(task.usd + sign * (usage.usd or 0), 12),  # or $4 could come to 3.999...
            tokens=task.tokens + sign * tokens,
            unpriced=task.unpriced + (sign * tokens if usage.usd is None else 0),
            steps=task.steps + sign if usage.run and tokens else task.steps,
        )


def _reached(task: Task, now: datetime) -> str:
    budget = task.budget
    if "usd" in budget and dollars(task) >= budget["usd"]:
        assumed = f", counting ${ASSUMED_PRICE} for a million tokens of unknown price"
        return f"its budget of ${budget['usd']:.2f}{assumed if task.usd < budget['usd'] else ''}"
    for unit in ("tokens", "steps"):
        if unit in budget and getattr(task, unit) >= budget[unit]:
            return f"its budget of {budget[unit]:,} {unit}"
    return "its deadline" if task.deadline and task.deadline <= now else ""
