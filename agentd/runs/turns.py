"""The order of the calls in one reply. What the model says there, it wrote before any result."""

from contextlib import suppress

from agentd.core.errors import Conflict, Invalid
from agentd.gate.action_queries import TELLING, actions_of_step, unfinished_actions
from agentd.gate.rows import Action
from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.tools import toolbox
from agentd.watch.queries import loops_behind


def next_action(db: Db, run: Run) -> Action | None:
    """First the work, then the messages about it, and last the call that ends the Run.

    The rows keep the model's order, since a provider takes its thinking back only with that.
    """
    return min(unfinished_actions(db, run.id), key=lambda each: _place(db, each), default=None)


def require_nothing_unheard(db: Db, action: Action) -> None:
    """The owner is told nothing, and no Run ends, before the model has heard of a surprise."""
    if not (action.tool in TELLING or toolbox.ends_run(action.tool)):
        return
    for other in actions_of_step(db, action.run, action.step):
        if other.id != action.id and (surprise := _surprise(other)):
            raise Conflict(
                f"skipped, because {other.tool} {surprise}. The owner got nothing from this call; "
                "make it again, to fit that result"
            )


def _place(db: Db, action: Action) -> int:
    if toolbox.ends_run(action.tool):
        return 2
    return 1 if action.tool in TELLING and not _is_alarm(db, action) else 0


def _is_alarm(db: Db, action: Action) -> bool:
    """It keeps its place, since a change after it may wait for hours for an approval."""
    with suppress(Invalid):
        if toolbox.arguments_of(action).get("urgent"):
            return True
    return any(loop.urgent for loop in loops_behind(db, action.run))


def _surprise(action: Action) -> str:
    if action.state in ("failed", "denied"):
        return "did not succeed"
    if action.edited:
        return "was edited by the owner"
    if action.comment:
        return "has a note from the owner"
    return "has a warning in its result" if action.warned else ""
