"""A coding agent's cost, booked like a model call."""

from agentd.core.errors import Ambiguous, Unwritable
from agentd.models import allowances, budget
from agentd.models.rows import Purse, Usage
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.store import Store
from agentd.tasks.code.agents import Report
from agentd.tasks.queries import lineage
from agentd.tasks.rows import Task

MOST_USD = 5.0  # for one piece of work
ESTIMATE = budget.Amount(0.5, 50_000)


async def book(runtime: Runtime, run: Run, task: Task) -> tuple[Usage, float]:
    """Also the dollars that it may use. The estimate stands if the agent never reports."""
    agent = task.code["agent"]
    priced = agent == "claude"
    async with runtime.store.write(run.id) as tx:
        task = tx.get(Task, task.id)
        allowances.require_room(tx, task)
        line = lineage(tx, task)
        usd = [
            each.budget["usd"] - allowances.dollars(each) for each in line if "usd" in each.budget
        ]
        tokens = [each.budget["tokens"] - each.tokens for each in line if "tokens" in each.budget]
        purse: Purse | budget.OverBudget = "allowance"
        if not allowances.pays(tx, task, priced):
            purse = budget.purse(tx, runtime.settings, "coder")
            day = budget.today(tx, runtime.settings, runtime.now())
            usd.append(day.cap.usd - day.spent.usd)
        if not isinstance(purse, budget.OverBudget):
            most = min([MOST_USD, *usd])
            # At most half of what is left, so that a mere estimate parks no other Run.
            usage = Usage(
                role="coder",
                model=agent,
                run=run.id,
                task=task.id,
                loop=None,
                input_tokens=min([ESTIMATE.tokens, *(left // 2 for left in tokens)]),
                output_tokens=0,
                usd=min(ESTIMATE.usd, most / 2) if priced else None,
                purse=purse,
            )
            return allowances.book(tx, usage), max(most, 0.0001)
    raise purse


async def correct(store: Store, usage: Usage, report: Report) -> None:
    if not report.tokens:
        return
    try:
        async with store.write(usage.id) as tx:
            allowances.correct(tx, usage, *report.tokens, report.usd)
    except Unwritable as error:  # it would say that nothing happened, and have the work redone
        raise Ambiguous(str(error)) from None
