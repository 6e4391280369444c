"""A coding agent's cost, booked like a model call."""

from agentd.brain.code.agents import Report
from agentd.core.errors import AgentdError
from agentd.core.rows import Run, Task, Usage
from agentd.models import allowances, budget
from agentd.runtime import Runtime
from agentd.store import family

MOST_USD = 5.0  # for one piece of work
ESTIMATE = budget.Amount(0.5, 50_000)


async def book(runtime: Runtime, run: Run, task: Task) -> tuple[Usage, float]:
    """Also the dollars that it may use. The estimate stands if the agent never reports."""
    agent = task.code["agent"]
    priced = agent == "claude"
    async with runtime.store.write(run.id) as tx:
        task = tx.get(Task, task.id)
        line, paid = family.lineage(tx, task), allowances.pays(tx, task, priced)
        usd = [each.budget["usd"] - each.usd for each in line if "usd" in each.budget]
        tokens = [each.budget["tokens"] - each.tokens for each in line if "tokens" in each.budget]
        verdict: bool | AgentdError = allowances.exhausted(tx, task, tx.now) or False
        if not (verdict or paid):
            verdict, day = budget.check(runtime, tx, "coder", False), budget.today(runtime, tx)
            usd.append(day.cap.usd - day.spent.usd)
        if isinstance(verdict, bool):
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
                purse="allowance" if paid else "cap",
            )
            allowances.charge(tx, tx.add(usage))
            return usage, max(most, 0.0001)
    raise verdict


async def settle(runtime: Runtime, usage: Usage, report: Report) -> None:
    if report.tokens:
        async with runtime.store.write(usage.id) as tx:
            allowances.charge(tx, usage, -1)
            read, written = report.tokens
            tx.set(usage, input_tokens=read, output_tokens=written, usd=report.usd)
            allowances.charge(tx, usage)
