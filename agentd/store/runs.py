"""The changes of a Run's state that several parts make."""

from agentd.core.rows import Run, Task
from agentd.store.db import Tx


def start(tx: Tx, task: Task, wake: str, after: int | None = None) -> Run:
    return tx.add(Run(task=task.id, wake=wake, after=after, due=tx.now), wake)


def park(tx: Tx, run: Run) -> None:
    tx.set(run, "parked", state="parked", due=None)


def unpark(tx: Tx, run: Run) -> None:
    """Let a Run go on now. If it still lacks a decision, it parks again at no cost."""
    if run.state != "ended":
        tx.set(run, "resumed", state="ready", due=tx.now, delay="")


def retry_delayed(tx: Tx) -> None:
    """What held Runs up (a model, the budget) may have changed."""
    for run in tx.all(Run, "state = 'ready' AND delay != ''"):
        tx.set(run, due=tx.now)
