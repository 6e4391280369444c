"""Pause, kill and resume for the whole agent. They are rows, so they survive a restart."""

from agentd.gate.action_queries import actions_that_asked
from agentd.gate.rows import Agent, Mode
from agentd.messaging import replies
from agentd.runs import decisions, endings, lifecycle
from agentd.runs.queries import open_runs
from agentd.runtime import Runtime
from agentd.store.db import Tx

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
