"""One move of a Run: its next action."""

from agentd.core.errors import AgentdError
from agentd.gate import approvals
from agentd.gate.queries import latest_approval
from agentd.gate.rows import Action
from agentd.messaging import replies
from agentd.runs import lifecycle, turns, undoing
from agentd.runs.attempts import Attempt, scope_of
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.tasks.code import commits
from agentd.tasks.rows import Task
from agentd.tools import toolbox
from agentd.tools.scope import RowTool


async def act(runtime: Runtime, run: Run, action: Action) -> None:
    """Read the model's call and attempt it. A call that cannot be read gets an error as its result.

    One action is one move, so a pause or a kill takes hold between any two.
    """
    db = runtime.db
    if run.delay or action.state == "unknown":
        async with runtime.store.write(run.id) as tx:
            if (fresh := tx.get(Run, run.id)).state != "ready":
                return
            if tx.get(Action, action.id).state == "unknown":
                lifecycle.park(tx, fresh)
                return
            lifecycle.proceed(tx, run)
    task = db.get(Task, run.task) if run.task else None
    if task and run.branch in task.branches:  # another incident came while it was parked
        from agentd.tasks.code import incidents

        await incidents.go_back(runtime, run, task, run.branch)
    attempt = Attempt(scope_of(runtime, run, action), action)
    try:
        tool = undoing.or_undo(toolbox.parse(runtime, run, action))
        turns.require_nothing_unheard(db, action)
    except AgentdError as error:
        await attempt.abandon(error)
    else:
        if toolbox.ends_run(action.tool):
            await commits.catch_up(runtime, run)
        await attempt.advance(tool)
        if task and not isinstance(tool, RowTool) and db.get(Action, action.id).effect != "read":
            await commits.note_change(runtime, task)
    run = db.get(Run, run.id)
    if run.state == "parked":
        await commits.catch_up(runtime, run)
    is_awaited = run.state == "parked" and replies.awaited(runtime, db, run)
    if run.message and (run.delay or is_awaited):
        await _say_why_parked(runtime, run, action)


async def _say_why_parked(runtime: Runtime, run: Run, action: Action) -> None:
    async with runtime.store.write(run.id) as tx:
        approval = latest_approval(tx, action.id)
        waiting = f"I am waiting for {run.delay}, and will report back."
        here = run.id in runtime.audience  # on a channel, a notification asks, with buttons
        if approval and approval.state == "pending":
            if here:
                replies.send(runtime, tx, run, approvals.without_buttons(tx, approval))
        elif run.device:
            replies.send(runtime, tx, run, waiting)
        elif run.delay:
            replies.send_to_waiting(runtime, tx, waiting)
        elif here:
            how = f"Check, then say /settle {action.id} done, retry or drop."
            text = f"I cannot tell whether this happened: {action.summary}\n{how}"
            replies.send(runtime, tx, run, text)
