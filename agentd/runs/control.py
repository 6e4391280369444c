"""Pause, kill and resume for the whole agent. They are rows, so they survive a restart.

While no row can be written, a pause or a kill is held: in memory, and as the name of an empty file.
"""

from contextlib import suppress
from pathlib import Path

from agentd.config.home import Home
from agentd.gate.action_queries import actions_that_asked
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent, Mode
from agentd.messaging import replies
from agentd.runs import decisions, endings, lifecycle
from agentd.runs.queries import open_runs
from agentd.runtime import Runtime
from agentd.store import room
from agentd.store.db import Tx
from agentd.store.tables import columns

STOPS: tuple[Mode, ...] = ("paused", "killed")
_KILLED = "the kill switch was pressed"


def set_mode(runtime: Runtime, tx: Tx, mode: Mode) -> None:
    [agent] = tx.every(Agent)
    if mode == "paused" and agent.mode != "running":
        return  # a pause does not soften a kill
    tx.set(agent, mode, mode=mode)
    if mode == "running":
        runtime.routes.forgive()
        lifecycle.retry_delayed(tx)
        return
    for run in open_runs(tx, None):
        if mode == "killed":
            endings.cut_short(runtime, tx, run, _KILLED)
        elif replies.awaited(runtime, tx, run):
            replies.send(runtime, tx, run, "agentd was paused. I will go on when it is resumed.")
    if mode == "killed":
        for action in actions_that_asked(tx):
            decisions.withdraw(tx, action, f"{_KILLED}\nDo not try again unless the owner asks")


def hold(runtime: Runtime, mode: Mode) -> Mode:
    """Pause or kill at once, and store that before anything else. Returns the mode in force."""
    db, store = runtime.db, runtime.store

    def paid() -> None:
        db.held -= {mode}
        with suppress(OSError):
            _note(runtime.home, mode).unlink()

    with suppress(OSError):  # see `caveat`
        leave_note(runtime.home, mode)
    if mode not in db.held:
        db.held |= {mode}
        store.owe(lambda tx: set_mode(runtime, tx, mode), paid)
        store.hints.give({*columns(Agent, "mode")})
    with store.health.despite_damage():
        return current_mode(db)
    return mode


def leave_note(home: Home, mode: Mode) -> None:
    """For the next start. An empty file takes no block, but the disk may be out of files too."""
    try:
        _note(home, mode).touch(mode=0o600)
    except OSError:
        room.reserve(home.data).unlink(missing_ok=True)
        _note(home, mode).touch(mode=0o600)


def is_noted(home: Home, mode: Mode) -> bool:
    return _note(home, mode).exists()


def follow_notes(runtime: Runtime) -> None:
    for mode in STOPS:
        if is_noted(runtime.home, mode):
            hold(runtime, mode)


def caveat(runtime: Runtime) -> str:
    """If what is held could not even be noted."""
    lost = [m for m in STOPS if m in runtime.db.held and not is_noted(runtime.home, m)]
    return f"A restart would forget that agentd is {lost[-1]}." if lost else ""


def _note(home: Home, mode: Mode) -> Path:
    return home.data / mode
