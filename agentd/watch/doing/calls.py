"""From a `do` as it is written to the calls for one event."""

import json
import re
import uuid
from collections.abc import Callable
from typing import Any

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.core.tools import Fill, Tool
from agentd.gate.rows import Action
from agentd.runs import lifecycle
from agentd.store.db import Tx
from agentd.support.text import address_doubts, texts_in
from agentd.support.units import parse_duration
from agentd.tools import unattended
from agentd.tools.scope import Scope
from agentd.watch import alerts
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import Do

LONGEST = 20_000  # characters, of one call's arguments as they are written
# What has to stand before the first template, so that the target is fixed.
_FIXED: dict[Fill, tuple[str, str]] = {
    "url": (r"https?://[^/?#{]+[/?]", "the host, as in https://example.org/{{ event.data.id }}"),
    "file": (r"[^{]*[^{/]/", "the folder, as in ~/scans/{{ event.data.name }}"),
    "command": (r"[^\s{]+\s", "the program, as in notify-send {{ event.title }}"),
}


def check(settings: Settings, loop: Loop) -> None:
    """Raise `Invalid` for a mistake that shows without an event."""
    from agentd.watch.templates import is_template

    for index, step in enumerate(loop.do):
        place, tool = f"do.{index}", unattended.tool(settings, step["tool"])
        if len(json.dumps(step["arguments"])) > LONGEST:
            raise Invalid(f"{place}: the arguments have more than {LONGEST:,} characters")
        if _handles(tool, step) and loop.kind != "inbox":
            raise Invalid(f"{place}: {tool.tool} works on the mail that fired; use an inbox Loop")
        for name, value in step["arguments"].items():
            for text in filter(is_template, texts_in(value)):
                if name not in tool.fills:
                    raise Invalid(
                        f"{place}: {name} is fixed when the Loop is made; in {tool.tool}, only "
                        f"{', '.join(tool.fills)} can hold a template"
                    )
                start, fixed = _FIXED.get(tool.fills[name], ("", ""))
                if not re.match(start, text.strip()):
                    raise Invalid(f"{place}: {name} must begin with {fixed}")
                alerts.check(f"{place}.{name}", text)


def doubts(loop: Loop) -> list[str]:
    """About its recipients, since no card shows them when it acts."""
    named = [step["arguments"].get(key) for step in loop.do for key in ("to", "cc")]
    return address_doubts(texts_in(named))


def arguments(
    settings: Settings, loop: Loop, step: Do, event: Event, lenient: bool = False
) -> dict[str, Any]:
    """Raises if a template fails."""
    from agentd.watch import templates
    from agentd.watch.doing import filling

    written, variables = step["arguments"], alerts.variables(settings, loop, [event])

    def filler(how: Fill) -> Callable[[str], str]:
        return lambda text: (
            filling.write(how, templates.fill(text, variables, lenient), written)
            if templates.is_template(text)
            else text
        )

    filled, tool = dict(written), unattended.tool(settings, step["tool"])
    for name, how in tool.fills.items():
        if name in _handles(tool, step):
            if not (handle := event.data.get("handle")):
                raise Invalid("this event is no mail")
            given = written.get(name, True)
            if given is not True and filler(how)(str(given)) != handle:
                fix = "leave it out" if how == "handle" else "write true"
                raise Invalid(f"{name} is the mail that fired; {fix}")
            filled[name] = handle
        elif name in written:
            is_object = how == "data" and not isinstance(written[name], str)
            filled[name] = _changed(written[name], filler("text" if is_object else how))
    return filled


def parsed(settings: Settings, loop: Loop, step: Do, event: Event, lenient: bool) -> Tool[Scope]:
    tool = unattended.tool(settings, step["tool"])
    filled = arguments(settings, loop, step, event, lenient)
    if unknown := filled.keys() - tool.model_fields.keys():
        raise Invalid(f"{tool.tool} has no {min(unknown)}; it takes {', '.join(tool.model_fields)}")
    return validated(tool, filled)


def start(tx: Tx, settings: Settings, loop: Loop, event: Event) -> None:
    """A Run with the calls for an event that has fired. They are made in order."""
    tx.cause = event.id
    tx.cause = run = lifecycle.start_do(tx, loop, f"event {event.id} from Loop {loop.name}").id
    fired = event.fired or tx.now
    # A time that passed while the daemon was down is late from then on.
    due = min(fired, event.time) if plugins.is_punctual(loop.kind, loop.options) else fired
    for step in loop.do:
        action = Action(
            run=run,
            step=0,
            task=None,
            call="",
            tool=step["tool"],
            arguments="{}",
            key=uuid.uuid4().hex,
            source="outside",
            expires=due + parse_duration(step["late"]) if "late" in step else None,
        )
        try:
            action.arguments = json.dumps(arguments(settings, loop, step, event))
        except AgentdError as error:
            action.state, action.result = "failed", f"Error: its template failed: {error}"
        tx.add(action, action.state)


def _handles(tool: type[Tool[Scope]], step: Do) -> list[str]:
    """The arguments that get the mail that fired."""
    fills, written = tool.fills.items(), step["arguments"]
    return [n for n, how in fills if how == "handle" or (how == "forward" and n in written)]


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _changed(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_changed(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
