"""Slash commands in chat. They need no model, so they work when it is down or out of budget."""

import re
from collections.abc import Callable
from functools import partial

from agentd.core.errors import AgentdError, Invalid
from agentd.core.fields import validated
from agentd.gate import approvals
from agentd.gate.operations import Batch, decide
from agentd.gate.queries import pending_approvals
from agentd.gate.rows import Mode
from agentd.messaging import login, remedies
from agentd.messaging.life import stages
from agentd.messaging.queries import open_alerts
from agentd.messaging.rows import ChannelState, ChatMessage
from agentd.models.operations import More, extend
from agentd.runs.operations import ModeView, kill, pause, resume
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.tasks import describe
from agentd.watch import loops
from agentd.watch.queries import failing_loops, live_loop
from agentd.watch.rows import Loop
from agentd.watch.values.operations import repair_loop


def parse(text: str) -> Callable[[Runtime, Tx], str] | None:
    """The command in `text`, if it is one. A path such as /etc/hosts is not."""
    match = re.fullmatch(r"/([a-z]+)(?:\s+(.*))?", text, re.IGNORECASE | re.DOTALL)
    if not match or (match[2] and match[1].lower() not in _COMMANDS):
        return None

    def run(runtime: Runtime, tx: Tx) -> str:
        command = _COMMANDS.get(match[1].lower(), ("", _help))[1]
        try:
            return command(runtime, tx, match[2] or "")
        except AgentdError as error:
            return f"That did not work: {error}."

    return run


def stop_in(text: str) -> Mode | None:
    """What /pause or /kill asks for. These two work even when nothing can be stored."""
    words = text.lower().split()
    return "killed" if words[:1] == ["/kill"] else "paused" if words == ["/pause"] else None


def _help(runtime: Runtime, tx: Tx, _: str) -> str:
    usages = (f"/{name} {rest}".strip() for name, (rest, _) in _COMMANDS.items())
    return f"Commands: {', '.join(usages)}."


def _status(runtime: Runtime, tx: Tx, _: str) -> str:
    return describe.overview(tx, runtime.settings, exact=False)


def _switch(switch: Callable[[Runtime, Tx], ModeView], runtime: Runtime, tx: Tx, rest: str) -> str:
    if rest and switch is not kill:
        raise Invalid("this command acts on the whole agent; for one Loop or Task, just ask")
    return f"agentd is {switch(runtime, tx)['mode']}."


def _resume(runtime: Runtime, tx: Tx, name: str) -> str:
    if not (loop := live_loop(tx, _loop_name(tx, name))):
        return _switch(resume, runtime, tx, name)
    was_active = loop.state == "active"
    loops.resume(tx, loop)
    return f"Loop {loop.name} {'was not paused' if was_active else 'is watching again'}."


def _review(runtime: Runtime, tx: Tx, _: str) -> str:
    """For a chat without buttons. On a channel, each request comes as a message of its own."""
    requests = (
        approvals.without_buttons(tx, each)
        for each in pending_approvals(tx, approvals.MOST_REVIEWED)
    )
    return "\n\n".join(requests) or "Nothing waits for your approval."


def _decide(approved: bool, runtime: Runtime, tx: Tx, rest: str) -> str:
    if not (match := re.fullmatch(r"#?(\d{1,15})\s*(.*)", rest, re.DOTALL)):
        raise Invalid("name the approval by its number; /review shows them")
    given = {"ids": [int(match[1])], "approve": approved, "comment": match[2]}
    [approval] = decide(tx, validated(Batch, given))
    return f"{approval.state.capitalize()}: {approval.summary}"


def _acknowledge(runtime: Runtime, tx: Tx, name: str) -> str:
    firing = (alert for alert in open_alerts(tx) if alert.life == "firing")
    latest = {called: alert for alert in firing for called in stages.names(tx, alert)}
    named = (alert for called, alert in latest.items() if name.lower() in ("", called.lower()))
    chosen = [*{alert.id: alert for alert in named}.values()]
    if len(chosen) != 1:
        raise Invalid(f"name one of {', '.join(latest)}" if latest else "no alert waits for that")
    channel = tx.maybe(ChannelState, tx.get(ChatMessage, tx.cause or 0).channel)
    stages.acknowledge(tx, chosen[0], channel)
    return f"Acknowledged: {stages.excerpt(chosen[0])}"


def _extend(runtime: Runtime, tx: Tx, rest: str) -> str:
    if not re.fullmatch(r"(\$?\d{1,6}(\.\d+)?)?", rest):
        raise Invalid("write an amount in dollars, like /extend 2")
    spend = extend(tx, runtime.settings, validated(More, {"usd": rest.lstrip("$") or None}))
    usd, tokens = spend["cap_usd"], spend["cap_tokens"]
    still = " It is still reached; /extend alone adds a day's worth." if spend["reached"] else ""
    return f"Today's cap is now ${usd:.2f}, and {tokens:,} tokens of unknown price.{still}"


def _repair(runtime: Runtime, tx: Tx, name: str) -> str:
    """A tap on a command sends it without what follows, so the name may be left out."""
    proposed = (loop.name for loop in failing_loops(tx) if loop.proposal)
    names = [_loop_name(tx, name)] if name else [*proposed]
    if len(names) != 1:
        raise Invalid(f"name one of {', '.join(names)}" if names else "no repair is proposed")
    return f"Loop {repair_loop(runtime, tx, names[0]).name} is changed, and is checked again."


def _loop_name(tx: Tx, given: str) -> str:
    """A button gives #ID where the name is too long for it, and may be older than a rename."""
    if not re.fullmatch(r"#[0-9]{1,15}", given):
        return loop.name if (loop := tx.last_named(Loop, given)) else given
    loop = tx.maybe(Loop, int(given[1:]))
    if not loop or loop.state == "ended":
        raise Invalid("that Loop has ended")
    return loop.name


# Each command's name, what follows the name, and its function.
_COMMANDS: dict[str, tuple[str, Callable[[Runtime, Tx, str], str]]] = {
    "status": ("", _status),
    "pause": ("", partial(_switch, pause)),
    "resume": ("[LOOP]", _resume),
    "kill": ("", partial(_switch, kill)),
    "review": ("", _review),
    "approve": ("ID", partial(_decide, True)),
    "deny": ("ID [comment]", partial(_decide, False)),
    "ack": ("[LOOP]", _acknowledge),
    "extend": ("[USD]", _extend),
    "repair": ("[LOOP]", _repair),
    "continue": ("TASK", remedies.go_on),
    "more": ("TASK", remedies.more),
    "cancel": ("TASK", remedies.cancel),
    "settle": ("ID done|retry|drop", remedies.settle),
    "unjoin": ("DEVICE", remedies.unjoin),
    "console": ("", login.command),
}
