"""A Run's limits. Work that is getting somewhere goes on in a fresh Run: the next shift."""

from agentd.brain import endings, evaluation, plans
from agentd.core.rows import Action, Run, Step, Task
from agentd.core.text import one_line
from agentd.core.units import parse_duration
from agentd.runtime import Runtime
from agentd.store import runs
from agentd.store.db import Db, Tx

FULL = "its context is full"
DRIFT_EVERY = 5  # shifts
LAST_ACTIONS = 5
# Each of these settles an item, uses up one of its checks, or hands work to a child.
_PROGRESS = "run = ? AND state = 'done' AND tool IN ('finish_item', 'create_task')"


def repeats(runtime: Runtime, run: Run) -> str:
    """Looking again is progress while the answer changes. Repeating a change never is."""
    tool = runtime.db.value(
        "SELECT tool FROM action WHERE run = ? AND id > ? "
        "GROUP BY tool, arguments, iif(effect = 'change', '', result) HAVING count(*) >= max(?, 2)",
        *(run.id, last_progress(runtime.db, run), runtime.settings.limits.repeated_calls),
    )
    return f"the model kept repeating one call of {tool}" if tool else ""


def limit(runtime: Runtime, run: Run) -> str:
    limits = runtime.settings.limits
    if runtime.db.count(Step, "run = ?", run.id) >= limits.run_steps:
        return f"the Run reached its limit of {limits.run_steps} steps"
    if run.seconds >= parse_duration(limits.run_time).total_seconds():
        return f"the Run reached its time limit of {limits.run_time}"
    return ""


def last_progress(db: Db, run: Run) -> int:
    return db.value(f"SELECT max(id) FROM action WHERE {_PROGRESS}", run.id) or 0


def progressed(db: Db, run: Run) -> bool:
    if run.role == "planner":
        return db.get(Task, run.task or 0).role != "planner"
    return bool(run.task and last_progress(db, run))


def hand_over(runtime: Runtime, tx: Tx, run: Run, why: str) -> None:
    task = tx.get(Task, run.task or 0)
    last = tx.all(Action, "run = ? ORDER BY id DESC LIMIT ?", run.id, LAST_ACTIONS)
    lines = [f"The last shift ended ({why}). Go on from the record. Its last calls, oldest first:"]
    lines += [f"- {a.summary or a.tool}: {a.state}: {one_line(a.result, 200)}" for a in last[::-1]]
    endings.end(tx, run, f"handed over at {plans.wording(plans.progress(task))}: {why}")
    tx.set(task, shifts=task.shifts + 1, trouble="")
    if task.shifts % DRIFT_EVERY == 0 and evaluation.applies(runtime, task):
        evaluation.start(tx, task, evaluation.DRIFT, "\n".join(lines))
    else:
        runs.start(tx, task, "\n".join(lines))
