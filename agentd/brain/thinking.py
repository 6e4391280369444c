"""One move of a Run: ask the model, and commit its reply together with its Actions' intents."""

import uuid
from datetime import datetime, timedelta

from agentd.brain import context, endings, marks, prompts, replies, tasks, toolbox
from agentd.core.errors import AgentdError, Permanent, Transient
from agentd.core.models import ContextOverflow, Rejected, Reply
from agentd.core.rows import Action, Run, Step, Task
from agentd.core.text import one_line, printable
from agentd.core.units import parse_duration
from agentd.models import router
from agentd.models.budget import OverBudget
from agentd.runtime import Runtime
from agentd.store import alarms
from agentd.store.db import Tx

MOST_OVERFLOWS = 3
PATIENCE = timedelta(seconds=5)  # someone in chat is told of a longer wait
MOST_CALLS = 50  # in one reply


async def think(runtime: Runtime, run: Run) -> None:
    began = runtime.now()
    outcome: Reply | AgentdError

    def on_text(text: str) -> None:
        if listener := runtime.audience.get(run.id):
            listener(replies.plain(runtime, text))

    try:
        _require_within_limits(runtime, run)
        purpose = router.Purpose(run=run.id, task=run.task, chat=run.task is None)
        read = marks.of_context(runtime.db, run)
        outcome, _ = await router.complete(runtime, purpose, context.build(runtime, run), on_text)
    except AgentdError as error:
        outcome = error
    async with runtime.store.write(run.id) as tx:
        run = tx.get(Run, run.id)
        if run.state != "ready" or tx.mode == "killed":
            return
        if isinstance(outcome, AgentdError):
            _failed(runtime, tx, run, outcome)
        else:
            tx.set(
                run, seconds=run.seconds + (tx.now - began).total_seconds(), delay="", due=tx.now
            )
            marks.add(tx, run, read)
            _replied(runtime, tx, run, outcome)


def _require_within_limits(runtime: Runtime, run: Run) -> None:
    db, limits = runtime.db, runtime.settings.limits
    # Looking again is progress while the answer changes. Repeating a change never is.
    repeated = db.value(
        "SELECT tool FROM action WHERE run = ? "
        "GROUP BY tool, arguments, iif(effect = 'change', '', result) HAVING count(*) >= max(?, 2)",
        *(run.id, limits.repeated_calls),
    )
    if repeated:
        raise Rejected(f"the model kept repeating one call of {repeated}")
    if db.count(Step, "run = ?", run.id) >= limits.run_steps:
        raise Rejected(f"the Run reached its limit of {limits.run_steps} steps")
    if run.seconds >= parse_duration(limits.run_time).total_seconds():
        raise Rejected(f"the Run reached its time limit of {limits.run_time}")


def _replied(runtime: Runtime, tx: Tx, run: Run, reply: Reply) -> None:
    message = reply.message
    said = printable(runtime.secrets.scrub(message.text))
    step = tx.add(Step(run=run.id, text=said, extra=message.extra))
    for call in sorted(message.calls[:MOST_CALLS], key=lambda call: toolbox.ends_run(call.name)):
        action = Action(
            run=run.id,
            step=step.id,
            task=run.task,
            call=call.id,
            tool=one_line(call.name, 64),
            arguments=runtime.secrets.scrub(call.arguments.encode(errors="replace").decode()),
            key=uuid.uuid4().hex,
        )
        tx.add(action, "intended")
    if message.calls:
        if message.text and (listener := runtime.audience.get(run.id)):
            listener("\n")
    elif run.task is None:
        endings.end(tx, run, "replied")
        cut = " [cut off at max_output_tokens]" if reply.truncated else ""
        replies.send(runtime, tx, run, message.text + cut)
    elif tasks.will_wake(tx, task := tx.get(Task, run.task)) and not reply.truncated:
        endings.end(tx, run, "nothing more to do")
        tx.set(task, trouble="")
    elif tx.count(Step, "run = ? AND nudge != ''", run.id):
        last = f' Its last words: "{one_line(said, 300)}"' if said else ""
        endings.cut_short(
            runtime, tx, run, f"it stopped without finishing or waiting.{last}".strip(".")
        )
    else:
        tx.set(step, nudge=prompts.CUT_OFF if reply.truncated else prompts.NUDGE)


def _failed(runtime: Runtime, tx: Tx, run: Run, error: AgentdError) -> None:
    why = one_line(runtime.secrets.scrub(str(error)), 500).rstrip(".")
    if isinstance(error, ContextOverflow) and run.overflows < MOST_OVERFLOWS:
        tx.set(run, overflows=run.overflows + 1)
    elif run.briefing and not (isinstance(error, Transient) and _blip(run, error)):
        endings.end(tx, run, why)  # which sends the plain list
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
        _delay(tx, run, f"a model that works ({why})", None)
        if "main" not in runtime.settings.models:  # the router reports only models that exist
            alarms.sound(tx, "model:main", f"Tasks cannot run: {why}.")
    else:
        endings.cut_short(runtime, tx, run, why)


def _blip(run: Run, error: Transient) -> bool:
    return run.failures < 3 and (error.retry_after or PATIENCE) <= PATIENCE


def _delay(tx: Tx, run: Run, why: str, until: datetime | None) -> None:
    what = f"waits for {why}" if why != run.delay else ""
    tx.set(run, what, delay=why, due=until, failures=run.failures + 1)
