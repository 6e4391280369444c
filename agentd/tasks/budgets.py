"""Setting, reaching and extending a Task's budget."""

from datetime import datetime
from typing import Any

from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.messaging import alarms
from agentd.messaging.queries import alarm_keyed
from agentd.models import figures
from agentd.models.allowances import ASSUMED_PRICE, Exhausted, dollars
from agentd.models.queries import was_priced
from agentd.runs import lifecycle
from agentd.runs.queries import runs_over_budget
from agentd.runs.rows import Run
from agentd.store.db import Db, Tx
from agentd.support.units import is_date, parse_time
from agentd.tasks import notices
from agentd.tasks.queries import lineage
from agentd.tasks.rows import Task
from agentd.tasks.spec import Budget

_LIMITS = {
    "usd": "${:.2f}",
    "tokens": "{:,} tokens",
    "steps": "{:,} steps",
    "deadline": "deadline {}",
}


def columns(settings: Settings, now: datetime, budget: Budget | None) -> dict[str, Any]:
    limits, deadline = budget.model_dump(exclude_none=True) if budget else {}, None
    if "deadline" in limits:
        deadline = parse_time(limits["deadline"], now, settings.zone)
        if not is_date(limits["deadline"]):  # a delay counts from now, once
            limits["deadline"] = deadline.isoformat(timespec="seconds")
    return {"budget": limits, "deadline": deadline, "overdue": False}


def spent(task: Task) -> list[str]:
    usd = f"{'an assumed ' if dollars(task) > task.usd else ''}${dollars(task):.2f}"
    used = {"usd": usd, "tokens": f"{task.tokens:,}", "steps": f"{task.steps:,}"}
    return [f"{used[u]} of {_LIMITS[u].format(task.budget[u])}" for u in used if u in task.budget]


def wording(task: Task) -> str:
    parts = spent(task)
    if deadline := task.budget.get("deadline"):
        parts.append(f"until {deadline}")
    return ", ".join(parts)


def unpriced(db: Db, settings: Settings, model: str = "") -> list[str]:
    """Those of a Task's models that have no known price. A price may come with each answer."""
    roles = [model] if model else ["planner", "worker"]
    used = (settings.models.get(role) or settings.models.get("main") for role in roles)
    unlisted = (e.model for e in used if e and figures.cost(figures.prices(e), 1, 1) is None)
    return [name for name in dict.fromkeys(unlisted) if not was_priced(db, name)]


def warning(db: Db, settings: Settings, budget: dict[str, Any], model: str) -> str:
    """For a budget whose dollars rest on an assumed price."""
    if "usd" not in budget or "tokens" in budget or not (names := unpriced(db, settings, model)):
        return ""
    return (
        f"The price of {' and '.join(names)} is not known, so a million tokens count as "
        f"${ASSUMED_PRICE} against the limit in dollars. The real cost may be higher. "
        "State the price, or give it a limit in tokens."
    )


def limits(budget: dict[str, Any]) -> str:
    return ", ".join(_LIMITS[unit].format(amount) for unit, amount in budget.items())


def park(tx: Tx, run: Run, reached: Exhausted) -> None:
    """Everything is kept, and the Run goes on from here once the owner extends the budget."""
    more = f"/more {reached.task.name} lets it go on"
    lifecycle.park(tx, run, f"your decision: {reached}, and {more}", over_budget=True)
    tell(tx, reached)


def miss_deadline(tx: Tx, task: Task) -> None:
    tx.set(task, "overdue", overdue=True)
    tell(tx, Exhausted(task, "its deadline"))


def tell(tx: Tx, reached: Exhausted) -> None:
    task = reached.task
    late = bool(task.deadline and task.deadline <= tx.now)
    alarms.sound(tx, alarms.of_task(task), notices.at_limit(task, f"{reached}.", late))


def is_reached(db: Db, task: Task) -> bool:
    return alarm_keyed(db, alarms.of_task(task)) is not None


def extend(tx: Tx, settings: Settings, task: Task, more: Budget) -> None:
    """Add to each limit that `more` names. With none named, double those that there are."""
    added = more.model_dump(exclude_none=True)
    if not added and task.overdue:
        raise Invalid("its deadline has passed, so name a new one, such as --deadline 2d")
    added = added or {unit: n for unit, n in task.budget.items() if unit != "deadline"}
    if not added:
        raise Invalid("it has no budget to double; name an amount, such as --usd 5")
    used = {"usd": dollars(task), "tokens": task.tokens, "steps": task.steps}
    raised = {
        u: n if u == "deadline" else task.budget.get(u, used[u]) + n for u, n in added.items()
    }
    tx.set(
        task,
        "budget extended",
        **columns(settings, tx.now, validated(Budget, task.budget | raised)),
    )
    release(tx, task)


def is_allowance(task: Task) -> bool:
    """A child's budget is none: a model wrote its amounts."""
    return not task.parent and bool(task.budget.keys() & {"usd", "tokens"})


def release(tx: Tx, task: Task) -> None:
    """The owner has set the budget anew."""
    tx.set(task, allowance=is_allowance(task))
    alarms.clear(tx, alarms.of_task(task))
    lifecycle.retry_delayed(tx)
    for run in runs_over_budget(tx):
        if task.id in [each.id for each in lineage(tx, tx.get(Task, run.task or 0))]:
            lifecycle.unpark(tx, run)
