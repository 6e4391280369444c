"""The owner's side of the one lasting conversation."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from agentd.core.channels import File
from agentd.core.errors import Transient, Unwritable
from agentd.gate.queries import count_pending_approvals, current_mode
from agentd.maintenance import storage
from agentd.messaging import commands, replies
from agentd.messaging.hearing import last_said, words
from agentd.messaging.hearing.files import Arrived, keep
from agentd.messaging.queries import replies_of
from agentd.messaging.rows import ChatMessage
from agentd.runs import control, endings, lifecycle, taint
from agentd.runs.queries import keep_photos, ready_runs
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.store.tables import columns
from agentd.support.text import one_line, printable

MOST_UNANSWERED = 50


def receive(
    runtime: Runtime,
    tx: Tx,
    text: str,
    on_text: Callable[[str], None] | None = None,
    *,
    channel: int | None = None,
    about: int | None = None,
    quoted: str = "",
    files: Sequence[Arrived] = (),
    shows_alerts: bool = False,
) -> Run:
    """Store a message with the Run that will answer it. With `on_text`, the caller awaits that."""
    text = printable(text).strip()
    command = commands.parse(text if channel or files else _spelt_out(tx, text, shows_alerts))
    if not command and len(ready_runs(tx, None)) >= MOST_UNANSWERED:
        raise Transient(f"{MOST_UNANSWERED} messages are still unanswered; see /status")
    quoted = printable("\n".join(filter(None, [quoted, *(file.note for file in files)])))
    message = ChatMessage(role="owner", text=text, channel=channel, about=about, quoted=quoted)
    tx.cause = tx.add(message).id
    answer = command and command(runtime, tx)
    run = lifecycle.start_turn(tx, tx.cause)
    keep_photos(tx, run.id, [image.data for file in files for image in file.images])
    if quoted:
        taint.add(tx, run, [f"what the owner forwarded: {one_line(message.quoted, 150)}"])
    if on_text:
        runtime.audience[run.id] = on_text
    if answer:
        taint.add(tx, run, [f"the answer to {text.split()[0]}"])  # it quotes Loops and Tasks
        lifecycle.end(tx, run, "commanded", "a command")
        replies.send(runtime, tx, run, answer)
    elif current_mode(tx) != "running":
        endings.cut_short(
            runtime, tx, run, f"agentd is {current_mode(tx)}; say /resume, then ask again"
        )
    else:
        runtime.routes.forgive()
        lifecycle.retry_delayed(tx)
    return run


def _spelt_out(db: Db, text: str, shows_alerts: bool) -> str:
    """A bare "ack", yes or no as the command that it stands for. In doubt, that lists all."""
    if words.short(text) == words.Short("ack"):
        return "/ack"
    approved = words.decision(text)
    if approved is None or not (approval := last_said.approval_in_chat(db, shows_alerts)):
        return text
    if count_pending_approvals(db) > 1:
        return "/review"
    return f"/{'approve' if approved else 'deny'} {approval.id}"


async def converse(
    runtime: Runtime,
    text: str,
    on_text: Callable[[str], None],
    shows_alerts: bool = False,
    files: Sequence[File] = (),
) -> ChatMessage:
    """Say something, and wait until the turn ends or parks. The turn outlives this call.

    With `shows_alerts`, the owner sees notifications among the messages, as in the console.
    """
    kept = [await keep(runtime, file) for file in files]
    with runtime.store.hints.of(columns(ChatMessage)) as hint, ExitStack() as leaving:
        try:
            async with runtime.store.write() as tx:
                run = receive(runtime, tx, text, on_text, files=kept, shows_alerts=shows_alerts)
                leaving.callback(runtime.audience.pop, run.id, None)  # even during the commit
        except Unwritable:
            if not (mode := commands.stop_in(text)):
                raise
            said = f"agentd is {control.hold(runtime, mode)}.\n\n{storage.problem(runtime)}"
            return ChatMessage(role="agent", text=said.strip(), created=runtime.now())
        while not (answers := replies_of(runtime.db, run.id)):
            await hint.wait()
            hint.clear()
        return answers[0]
