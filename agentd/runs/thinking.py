"""One move of a Run: ask the model, and commit its reply together with its Actions' intents."""

import uuid
from datetime import datetime, timedelta

from agentd.core.errors import AgentdError, Permanent, Transient, Unwritable
from agentd.gate.action_queries import last_progress
from agentd.gate.queries import current_mode
from agentd.gate.rows import Action
from agentd.memory.queries import forgotten_since
from agentd.messaging import alarms, replies
from agentd.models import router
from agentd.models.allowances import Exhausted
from agentd.models.budget import OverBudget
from agentd.models.contract import ContextOverflow, Rejected, Reply
from agentd.runs import context, endings, handoffs, lifecycle, prompts, taint
from agentd.runs.queries import count_steps, drop_opening, keep_opening, was_nudged
from agentd.runs.rows import Run, Step
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.support.text import one_line, printable, unticked
from agentd.tasks import budgets, tasks
from agentd.tasks.code import accounts, commits
from agentd.tasks.rows import Task
from agentd.tools import toolbox

MOST_OVERFLOWS = 3
PATIENCE = timedelta(seconds=5)  # someone in chat is told of a longer wait
MOST_CALLS = 50  # in one reply
BLIND = "(I could not see the picture: the model that answered did not take it.)"


async def think(runtime: Runtime, run: Run) -> None:
    """Ask the model for the Run's next step, unless a limit ends the Run first.

    The reply and the intents of its calls are one commit. Nothing of the step is written before
    that, so after a crash the model is simply asked again.
    """
    if run.task and not await _set_up(runtime, run, runtime.db.get(Task, run.task)):
        return
    db = runtime.db
    began, last_entry = runtime.now(), db.last_entry
    built: context.Built | None = None

    def on_text(text: str) -> None:
        if listener := runtime.audience.get(run.id):
            listener(unticked(runtime.secrets.scrub(text)))

    try:
        built = context.build(runtime, run)
        if why := handoffs.check(db, runtime.settings, run, built.full):
            await commits.catch_up(runtime, run)
            async with runtime.store.write(run.id) as tx:
                if (run := tx.get(Run, run.id)).state == "ready":
                    handoffs.hand_over(tx, runtime.settings, run, why)
            return
        read = taint.of_context(db, run)
        reply, _ = await router.complete(runtime, built.purpose, built.request, on_text)
    except Unwritable:
        raise
    except AgentdError as error:
        await commits.catch_up(runtime, run)
        async with runtime.store.write(run.id) as tx:
            if _goes_on(tx, run := tx.get(Run, run.id)):
                _failed(runtime, tx, run, error, built)
        return
    if not reply.message.calls:
        await commits.catch_up(runtime, run)
    async with runtime.store.write(run.id) as tx:
        if not _goes_on(tx, run := tx.get(Run, run.id)):
            return
        tx.set(run, seconds=run.seconds + (tx.now - began).total_seconds())
        lifecycle.proceed(tx, run)
        if built.opening:
            tx.set(run, shown=max(run.shown, built.opening.shown))
            lifecycle.pass_briefing_on(tx, run, built.opening.briefed)
            if not forgotten_since(tx, last_entry):
                keep_opening(tx, run.id, built.opening)
        taint.add(tx, run, read)
        toolbox.report_broken(tx, runtime.settings)
        _replied(runtime, tx, run, reply)


def _goes_on(tx: Tx, run: Run) -> bool:
    return run.state == "ready" and current_mode(tx) != "killed"


async def _set_up(runtime: Runtime, run: Run, task: Task) -> bool:
    """Whether the Run may ask the model now."""
    if not task.code:
        return True
    from agentd.tasks.code import setup

    try:
        await setup.ensure(runtime, run, task)
    except Unwritable:
        raise
    except AgentdError as error:
        async with runtime.store.write(run.id) as tx:
            if (run := tx.get(Run, run.id)).state == "ready":
                endings.cut_short(runtime, tx, run, one_line(str(error), 500))
        return False
    return current_mode(runtime.db) == "running" and not runtime.db.get(Task, task.id).paused


def _replied(runtime: Runtime, tx: Tx, run: Run, reply: Reply) -> None:
    message = reply.message
    step = tx.add(Step(run=run.id, text=printable(message.text), extra=message.extra))
    if not message.calls:
        _made_no_call(runtime, tx, run, step, reply)
        return
    tools = toolbox.of(runtime, run)
    for call in message.calls[:MOST_CALLS]:
        action = Action(
            run=run.id,
            step=step.id,
            task=run.task,
            call=call.id,
            tool=one_line(call.name, 64),
            arguments=call.arguments.encode(errors="replace").decode(),
            key=uuid.uuid4().hex,
            source=tools[call.name].result_source if call.name in tools else "own",
        )
        tx.add(action, "intended")
    if message.text and (listener := runtime.audience.get(run.id)):
        listener("\n")


def _made_no_call(runtime: Runtime, tx: Tx, run: Run, step: Step, reply: Reply) -> None:
    """In chat that is the answer. A Task must not stop with nothing to wake it."""
    truncated = reply.truncated
    if not (step.text or truncated) and count_steps(tx, run.id) == 1:
        tx.set(step, nudge=prompts.EMPTY)
    elif run.task is None:
        lifecycle.end(tx, run, "replied")
        cut = " [cut off at max_output_tokens]" if truncated else ""
        note = f"\n\n{BLIND}" if reply.blind else ""  # whatever the model makes of it
        if note and (listener := runtime.audience.get(run.id)):
            listener(note)
        replies.send(runtime, tx, run, step.text + cut + note, by_model=True)
    elif _may_rest(tx, run) and not truncated:
        if warning := accounts.warning(tx, tx.get(Task, run.task), run, step.id):
            tx.set(step, nudge=f"Before you stop: {warning}.")
        else:
            endings.rest(tx, run, "nothing more to do")
    elif was_nudged(tx, run.id, last_progress(tx, run.id)):
        why = "the model left the work unfinished, with nothing to wait for"
        if step.text:
            why += f'. Its last words: "{one_line(step.text, 300)}"'
        endings.cut_short(runtime, tx, run, why)
    elif truncated:
        tx.set(step, nudge=prompts.CUT_OFF)
    else:
        tx.set(step, nudge=prompts.NO_VERDICT if run.role == "evaluator" else prompts.NUDGE)


def _may_rest(tx: Tx, run: Run) -> bool:
    return run.role != "evaluator" and tasks.will_wake(tx, tx.get(Task, run.task or 0))


def _failed(
    runtime: Runtime, tx: Tx, run: Run, error: AgentdError, built: context.Built | None
) -> None:
    """Wait for what will pass, and put the rest before the owner."""
    why = one_line(tx.scrubbed(str(error)), 500).rstrip(".")
    if built and isinstance(error, ContextOverflow) and run.overflows < MOST_OVERFLOWS:
        # The real window is smaller than the settings say, by an amount that nobody knows.
        tx.set(run, overflows=run.overflows + 1, window=router.estimate(built.request) // 2)
        drop_opening(tx, run.id)
    elif isinstance(error, Exhausted):
        budgets.park(tx, run, error)
    elif run.briefing and not (isinstance(error, Transient) and _blip(run, error)):
        lifecycle.end(tx, run, "cut_short", why)  # which sends the plain list
    elif isinstance(error, Transient):
        wait = error.retry_after or router.FIRST_RETRY
        _delay(tx, run, f"the model to come back ({why})", tx.now + wait)
        if run.task is None and not _blip(run, error):
            text = (
                f"The model is not answering ({why}). I keep trying, and will reply when it does."
            )
            replies.send_to_waiting(runtime, tx, text)
    elif run.task and isinstance(error, OverBudget):
        _delay(tx, run, "the daily cap to reset", error.resets)
    elif run.task and isinstance(error, Permanent) and not isinstance(error, Rejected):
        _delay(tx, run, f"a model that works: {why}", None)
        if "main" not in runtime.settings.models:  # the router reports only models that exist
            alarms.sound(tx, alarms.of_model("main"), f"Tasks cannot run: {why}.")
    else:
        endings.cut_short(runtime, tx, run, why)


def _blip(run: Run, error: Transient) -> bool:
    """Whether the wait is so short that nobody need hear of it."""
    return run.failures < 3 and (error.retry_after or PATIENCE) <= PATIENCE


def _delay(tx: Tx, run: Run, why: str, until: datetime | None) -> None:
    tx.set(run, failures=run.failures + 1)
    lifecycle.delay(tx, run, why, until)
