"""The operations on Runs: listing them, and the switches that hold them all."""

from functools import partial
from typing import NotRequired

from agentd.core.errors import Unwritable
from agentd.gate.queries import current_mode
from agentd.gate.rows import Mode
from agentd.maintenance import storage
from agentd.operation import operation
from agentd.runs import control
from agentd.runs.queries import runs_page
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.shapes import OfTask, RowView, TypedDict, copied
from agentd.store.db import Db, Tx
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop


class RunView(RowView):
    task: str | None
    task_id: int | None
    loop: str | None
    role: str
    wake: str
    state: str
    delay: str
    ending: str
    outside: list[str]


class ModeView(TypedDict):
    mode: Mode
    warning: NotRequired[str]  # while writes are refused


def view(db: Db, row: Run) -> RunView:
    return {
        **copied(RunView, row),
        "outside": row.taint,
        "task": db.name_of(Task, row.task),
        "task_id": row.task,
        "loop": db.name_of(Loop, row.loop),
    }


@operation("GET", "/runs", "List Runs", view, not_in_console="a Task's timeline lists them")
def list_runs(db: Db, given: OfTask) -> list[Run]:
    return runs_page(db, given.span, given.task_id(db))


def _hold(mode: Mode, runtime: Runtime) -> ModeView:
    held = control.hold(runtime, mode)
    return {"mode": held, "warning": storage.problem(runtime)}


@operation(
    "POST",
    "/pause",
    "Let the current step finish, then start nothing",
    unwritten=partial(_hold, "paused"),
)
def pause(runtime: Runtime, tx: Tx) -> ModeView:
    return _switch(runtime, tx, "paused")


@operation("POST", "/resume", "Go on after a pause or a kill")
def resume(runtime: Runtime, tx: Tx) -> ModeView:
    problem = storage.problem(runtime)
    if problem and not runtime.store.health.has_room():  # this write might fit, and the work not
        raise Unwritable(f"nothing was resumed, since {problem}")
    return _switch(runtime, tx, "running")


@operation(
    "POST",
    "/kill",
    "Cancel all work, and void pending approvals",
    unwritten=partial(_hold, "killed"),
)
def kill(runtime: Runtime, tx: Tx) -> ModeView:
    return _switch(runtime, tx, "killed")


def _switch(runtime: Runtime, tx: Tx, mode: Mode) -> ModeView:
    control.set_mode(runtime, tx, mode)
    if mode in control.STOPS and (problem := storage.problem(runtime)):
        return {"mode": current_mode(tx), "warning": problem}
    return {"mode": current_mode(tx)}
