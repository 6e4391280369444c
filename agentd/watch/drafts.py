"""From what was written to a Loop that could be stored: every field checked, defaults filled in."""

import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from agentd import plugins
from agentd.core.errors import AgentdError, Conflict, Invalid
from agentd.core.fetching import Fetching
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.messaging import routing
from agentd.runtime import Runtime
from agentd.secrets import entrusting, loop_routes
from agentd.secrets.store import Secrets
from agentd.store.db import Db, Tx
from agentd.support.units import parse_duration, show_duration
from agentd.tasks.rows import Task
from agentd.watch import alerts, loops, silence, sources, wakes
from agentd.watch.conditions import filters, mentions, renaming
from agentd.watch.doing import calls, feedback
from agentd.watch.queries import live_loops_of_kind
from agentd.watch.rows import Loop
from agentd.watch.spec import FIELDS, LoopSpec, Then

SHORTEST_INTERVAL = timedelta(seconds=1)
_CONDITION = ("source", "mentions", "when", "ask", "count", "lasting", "silence")


def draft(runtime: Runtime, spec: LoopSpec, old: Loop | None = None) -> Loop:
    """Touches neither the network nor the disk. With `old`, it is that Loop's replacement."""
    kind = plugins.kind(spec.kind)
    then = spec.then or _usual(bool(spec.task), bool(spec.silence))
    if then == "wake" and not spec.task:
        raise Invalid('then: "wake" needs a task to wake; name one, or use "notify"')
    if spec.covers and spec.then != "brief":
        raise Invalid('covers: only a briefing takes it; add then = "brief", or write `tags`')
    if spec.every and parse_duration(spec.every) < SHORTEST_INTERVAL:
        raise Invalid("every: the shortest interval is 1s")
    if spec.ask and not {"judge", "main"} & runtime.settings.models.keys():
        raise Invalid("ask: that needs a model; add [models.judge] to config.toml, or use `when`")
    if misplaced := (spec.options.keys() - kind.model_fields.keys()) & set(FIELDS):
        raise Invalid(f"options: {min(misplaced)} is the Loop's own field; put it beside `kind`")
    # A channel that has gone since must not block a change of something else.
    routing.check(runtime.settings, "to", (n for n in spec.to if not (old and n in old.to)))
    if then == "brief" and (guests := routing.guests(runtime.settings, spec.to)):
        raise Invalid(f"to: {guests[0]} is a guest's, and a briefing lists your own affairs")
    if spec.when:
        filters.check(spec.when)
    as_written = {name: getattr(spec, name) for name in FIELDS}
    loop = replace(
        Loop(**as_written, watching="", since=runtime.now(), listens=kind.listens),
        source=(spec.source or "").strip(),
        filed_as=renaming.filed_as(runtime.db, spec.name, old),
        when=spec.when or "",
        reads=filters.loops_named(spec.when or ""),
        ask=spec.ask or "",
        then=then,
        task=open_task(runtime.db, spec.task).id if spec.task else None,
        every=(spec.every or show_duration(kind.every)) if kind.every else None,
        wakes=spec.wakes or wakes.usual(spec.urgent, bool(spec.do)),
        batch=spec.batch or ("0s" if kind.is_punctual(spec.options) or spec.do else "2s"),
    )
    loop = silence.vetted(runtime.settings, runtime.now(), loop, old)
    instance = sources.kind_of(loop)
    if instance.takes_webhooks():
        loop.hook = (old and old.hook) or secrets.token_urlsafe(24)
    if not old or loops.moves(old, loop):
        loop.source = instance.vet(sources.context_of(runtime, loop))
    loop_routes.require(runtime, loop, old)
    loop.watching = instance.describe(sources.context_of(runtime, loop))
    loop.said = dict(_said(spec, loop, old))
    _check_stages(runtime, loop)
    _check_reminders(runtime.settings, loop, old)
    return loop


def reword_schedules(runtime: Runtime, tx: Tx) -> None:
    """Their words name the owner's zone, which may have changed, and their next time with it."""
    for loop in live_loops_of_kind(tx, "schedule"):
        if f"({runtime.settings.timezone})" in loop.watching:
            continue
        with suppress(AgentdError):  # its next check tells of that
            words = sources.kind_of(loop).describe(sources.context_of(runtime, loop))
            if words != loop.watching:
                tx.set(loop, watching=words, next_check=loop.next_check and tx.now)


def _said(spec: LoopSpec, loop: Loop, old: Loop | None) -> Iterator[tuple[str, str]]:
    """Words such as "tomorrow" are kept, so that the same file does not move their time."""
    for name in ("source", "silence") if loop.kind == "schedule" else ("silence",):
        words, stored = getattr(spec, name), getattr(loop, name)
        if words and words != stored:
            yield name, words
        elif old and name in old.said and stored == getattr(old, name):
            yield name, old.said[name]


def _check_stages(runtime: Runtime, loop: Loop) -> None:
    words = mentions.wanted(loop.mentions)
    if words and all(mentions.objection(loop.mentions, word) for word in words):
        raise Invalid("mentions: each of the words is excluded too, so nothing could match")
    if loop.name in loop.reads:
        raise Invalid("when: a Loop cannot name itself; its last value is event.data.old")
    if loop.say:
        alerts.check("say", loop.say)
    if loop.do:
        calls.check(runtime.settings, loop)
        feedback.refuse(runtime, loop)


def _check_reminders(settings: Settings, loop: Loop, old: Loop | None) -> None:
    if loop.escalate and not loop.remind:
        raise Invalid('escalate: its channels join at the first reminder; add remind = "15m"')
    if loop.remind and parse_duration(loop.remind) < SHORTEST_INTERVAL:
        raise Invalid("remind: the shortest interval is 1s; for no reminders, leave it out")
    if loop.remind and loop.then == "record" and not (loop.silence or loop.hook):
        raise Invalid('remind: a Loop that only records sends no alert; use then = "notify"')
    routing.check(
        settings, "escalate", (n for n in loop.escalate if not (old and n in old.escalate))
    )
    if loop.then == "brief" and (guests := routing.guests(settings, loop.escalate)):
        raise Invalid(f"escalate: {guests[0]} is a guest's, and a briefing lists your own affairs")


def _usual(task: bool, silence: bool) -> Then:
    return "record" if silence else "wake" if task else "notify"


def open_task(db: Db, name: str) -> Task:
    task = db.named(Task, name)
    if task.outcome:
        raise Conflict(f"Task {name} has stopped ({task.outcome}); create a new one")
    return task


def written(db: Db, loop: Loop) -> dict[str, Any]:
    """A stored Loop's fields as they would be written."""
    fields = {name: getattr(loop, name) for name in FIELDS}
    return fields | {"task": loop.task and db.get(Task, loop.task).name}


def changed(db: Db, loop: Loop, changes: dict[str, Any]) -> LoopSpec:
    if changes.get("kind", loop.kind) != loop.kind:
        raise Invalid("kind: it cannot be changed; end this Loop and create another")
    fields = written(db, loop)
    # A default follows the field that it came from.
    if changes.keys() & {"task", "silence"} and loop.then == _usual(
        bool(loop.task), bool(loop.silence)
    ):
        fields["then"] = None
    if not changes.get("remind", True):
        fields["escalate"] = None
    if changes.get("then", "brief") != "brief":
        fields["covers"] = None
    if changes.keys() & {"urgent", "do"} and loop.wakes == wakes.usual(loop.urgent, bool(loop.do)):
        fields["wakes"] = None
    if changes.get("do") and not loop.do and loop.batch == "2s":
        fields["batch"] = None
    if outdates_about(fields, changes):
        fields["about"] = None
    return validated(LoopSpec, fields | changes)


def outdates_about(fields: dict[str, Any], changes: dict[str, Any]) -> bool:
    """Else "under €200" would head the alerts of a Loop that now waits for €150."""

    def condition(of: dict[str, Any]) -> list[Any]:
        options = of["options"] if isinstance(of["options"], dict) else {}
        chosen = {name: options[name] for name in options.keys() - Fetching.model_fields.keys()}
        return [chosen, *(of[name] or None for name in _CONDITION)]

    new = fields | changes
    if _adds_exclusions(fields["mentions"], new["mentions"]):
        new["mentions"] = fields["mentions"]
    if _adds_a_negation(fields["when"], new["when"]):
        new["when"] = fields["when"]
    return condition(fields) != condition(new)


def _adds_exclusions(old: list[str], new: object) -> bool:
    if not (isinstance(new, list) and all(each in new for each in old)):
        return False
    return all(each in old or str(each).startswith("-") for each in new)


def _adds_a_negation(old: str, new: object) -> bool:
    kept = rf"(?:{re.escape(old)}|\({re.escape(old)}\))\s*&&\s*" if old else ""
    return bool(re.fullmatch(rf"{kept}![^|&?]+", str(new)))


def typed_secrets(spec: LoopSpec) -> list[str]:
    """The secrets that its options hold themselves, and not by reference."""
    found = []

    def note(value: str) -> str:
        found.append(value)
        return value

    with_secrets(spec, note)
    return found


def with_secrets(spec: LoopSpec, reference: Callable[[str], str]) -> LoopSpec:
    """With `reference(value)` in place of each typed secret."""
    options = plugins.kind(spec.kind).swap_secrets(spec.options, reference)
    return spec.model_copy(update={"options": options})


@asynccontextmanager
async def secrets_stowed(
    store: Secrets, spec: LoopSpec, keep: bool = True
) -> AsyncIterator[LoopSpec]:
    """Move typed secrets to the secret store, so that no row holds them. A refusal undoes that."""
    names = {v: f"loop-{spec.name[:40]}-{secrets.token_hex(4)}" for v in typed_secrets(spec)}
    try:
        for value, name in names.items():
            await store.set(name, value)
            entrusting.typed(f"secret:{name}")
        yield with_secrets(spec, lambda value: f"secret:{names[value]}")
    except AgentdError:
        keep = False
        raise
    finally:
        for name in () if keep else names.values():
            with suppress(AgentdError):  # the refusal is what the owner needs to hear
                await store.delete(name)
