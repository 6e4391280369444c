"""The operations on a Task. The API and the model's tools both come here."""

from datetime import datetime

from agentd.brain import endings
from agentd.core.errors import Conflict
from agentd.core.rows import Loop, Outcome, Run, Task
from agentd.core.specs import TaskSpec
from agentd.core.text import printable
from agentd.store import runs
from agentd.store.db import Db, Tx
from agentd.store.waits import waits
from agentd.watch import loops


def create(tx: Tx, spec: TaskSpec, by: Run | None = None) -> Task:
    """A Task that a Run creates starts once that Run has ended, with its Loops and grants."""
    if tx.find(Task, "name = ? AND outcome IS NULL", spec.name):
        raise Conflict(f"a Task named {spec.name!r} is open; stop it or choose another name")
    task = tx.add(Task(**spec.model_dump(exclude={"start"}), by_owner=by is None))
    if spec.start:
        tx.cause, cause = task.id, tx.cause
        runs.start(tx, task, "The Task was just created.", after=by.id if by else None)
        tx.cause = cause
    return task


def pause(tx: Tx, task: Task, until: datetime | None = None) -> None:
    """Its Loops keep watching, and their events wait for it."""
    _require_open(task)
    tx.set(task, "snoozed" if until else "paused", paused=True, resume_at=until)


def resume(tx: Tx, task: Task) -> None:
    """End a pause. If there is none, restart a Task that was cut short or awaits nothing."""
    _require_open(task)
    if task.paused:
        tx.set(task, "resumed", paused=False, resume_at=None)
        return
    for run in tx.all(Run, "task = ? AND state IN ('ready', 'parked') AND delay != ''", task.id):
        runs.unpark(tx, run)
    if task.trouble or not any(waits(tx, task)):
        runs.start(tx, task, f"The owner asked you to go on. {_last_trouble(task)}".strip())
        tx.set(task, "resumed", trouble="")


def tell(tx: Tx, task: Task, words: str) -> None:
    """Give a Task the owner's own words: an answer, or a new direction."""
    _require_open(task)
    answer = f' It may answer your question: "{task.question}"' if task.question else ""
    wake = f"The owner has said something; it is the last of their directions.{answer}"
    directions = [*task.directions, printable(words)]
    runs.start(tx, task, f"{wake} {_last_trouble(task)}".strip())
    tx.set(task, "directed", directions=directions, question="", trouble="")


def stop(tx: Tx, task: Task, outcome: Outcome, summary: str = "") -> None:
    """End the Task with its Runs and Loops. Its history stays."""
    _require_open(task)
    cleared = {"wake_at": None, "resume_at": None, "question": "", "trouble": "", "paused": False}
    tx.set(task, outcome, outcome=outcome, summary=printable(summary), **cleared)
    for run in tx.all(Run, "task = ? AND state IN ('ready', 'parked')", task.id):
        endings.end(tx, run, f"the Task stopped ({outcome})")
    for loop in loops_of(tx, task, ended=True):
        loops.end(tx, loop)


def loops_of(db: Db, task: Task, ended: bool = False) -> list[Loop]:
    return db.all(Loop, "task = ? AND (? OR state != 'ended')", task.id, ended)


def will_wake(db: Db, task: Task) -> bool:
    """Whether anything but the Run in hand will bring the Task back."""
    reasons = [wait for wait in waits(db, task) if wait.kind != "run"]
    others = db.count(Run, "task = ? AND state = 'ready'", task.id) > 1
    return others or len(reasons) > bool(task.trouble)


def _last_trouble(task: Task) -> str:
    return task.trouble and f"Your last Run was cut short: {task.trouble}."


def _require_open(task: Task) -> None:
    if task.outcome:
        raise Conflict(f"Task {task.name} has stopped ({task.outcome}); create a new one")
