"""Calling a Loop's kind: with its context, within a deadline, and with errors in their class."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

from pydantic import ValidationError

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid, Permanent, Transient, explain
from agentd.core.fetching import Fetching
from agentd.core.kinds import MAX_CHECKPOINT, Burst, Choice, Context, Found, Item, Kind
from agentd.gate.addresses import host_of
from agentd.runtime import Runtime
from agentd.support import threads
from agentd.support.traffic.deadlines import deadline
from agentd.support.traffic.visits import Visit
from agentd.watch import intake
from agentd.watch.conditions import filters, idling
from agentd.watch.rows import Loop

log = logging.getLogger(__name__)
DEADLINE = 120


def kind_of(loop: Loop) -> Kind:
    kind = plugins.kind(loop.kind)
    try:
        return kind.model_validate(loop.options)
    except ValidationError as error:
        known = ", ".join(kind.model_fields) or "none"
        raise Invalid(f"options: {explain(error)} (options of {loop.kind}: {known})") from None


@lru_cache(maxsize=64)
def _fields_in(when: str) -> tuple[frozenset[str], frozenset[str]]:
    """Those of `event.data` that a filter names, and those that it takes for numbers."""
    wants = frozenset(str(path[0]) for path in filters.paths(when))
    return wants, frozenset(str(path[0]) for path in filters.numbers(when))


def context_of(runtime: Runtime, loop: Loop, limit: int = Context.limit) -> Context:
    hosts = loop.private_hosts
    account = runtime.settings.calendars.get(loop.source) if loop.kind == "calendar" else None
    if account and hosts is not None:  # the owner named its server
        hosts = [*hosts, host_of(account.url)]
    services = runtime.services(hosts)

    wants, numbers = _fields_in(loop.when)

    def seen(key: str) -> bool:
        return intake.seen(runtime.db, loop, key)

    return Context(
        services,
        loop.name,
        loop.source,
        loop.since,
        seen,
        limit,
        wants,
        numbers,
        loop.former_names,
        loop.filed_as,
    )


@asynccontextmanager
async def visit(runtime: Runtime, loop: Loop, is_awaited: bool = True) -> AsyncIterator[None]:
    """Around any reading of a Loop's source, which takes its turn among the others."""
    visit = Visit(
        runtime.traffic,
        loop.name,
        runtime.now,
        is_pressing=is_awaited or loop.urgent,
        needs_place=bool(loop.every),  # a reminder only looks at the clock
        obeys_pauses=obeys_pauses(loop),
    )
    # Each new try at a dead network share loses a thread, which healthy Loops must not miss.
    with threads.working_for(f"failing {loop.kind}" if loop.failures else loop.kind):
        async with visit.made(), deadline(DEADLINE):
            yield


def obeys_pauses(loop: Loop) -> bool:
    """A probe is there to tell when a host is down, and when it is back."""
    return loop.kind != "probe"


async def check(
    runtime: Runtime, loop: Loop, limit: int = Context.limit, is_awaited: bool = True
) -> Found | AgentdError:
    """Ask the source what is new. A failure is an outcome like any other, and is returned."""
    try:
        intake.require_room(loop, runtime.settings)
        async with visit(runtime, loop, is_awaited):
            found = await _check(runtime, loop, limit)
        json.dumps([item.data for item in found.items])  # what cannot be stored fails the check
        times = (found.again, found.not_before, *(item.time for item in found.items))
        if any(time and not time.tzinfo for time in times):
            raise Permanent(f"the {loop.kind} kind returned a time without a zone; report this")
        if len(json.dumps(found.checkpoint)) > MAX_CHECKPOINT:
            raise Permanent(f"the {loop.kind} kind returned a checkpoint over 64 KiB; report this")
    except AgentdError as error:
        error.args = (runtime.secrets.scrub(str(error)),)
        return error
    except TimeoutError:
        return Transient(f"the check took more than {DEADLINE} seconds")
    except Exception as error:
        log.exception("the check of Loop %s crashed", loop.name)
        return Transient(f"the {loop.kind} kind crashed ({type(error).__name__}); see the log")
    return found


async def _check(runtime: Runtime, loop: Loop, limit: int) -> Found:
    if device := (kind := kind_of(loop)).remote():
        return await runtime.links.check(device, loop, limit)
    found = await kind.check(context_of(runtime, loop, limit), loop.checkpoint)
    if isinstance(kind, Fetching) and kind.references():  # an answer may repeat the token
        return await asyncio.to_thread(_scrubbed, found, runtime.secrets.scrub)
    return found


def _scrubbed(found: Found, scrub: Callable[[str], str]) -> Found:
    """All that is shown. Keys and the checkpoint are only compared."""

    def clean(part: Any) -> Any:
        match part:
            case str():
                return scrub(part)
            case list() | tuple():
                return [clean(each) for each in part]
            case dict():
                return {clean(key): clean(each) for key, each in part.items()}
            case Found() | Item() | Choice():
                shown = vars(part).keys() - {"keys", "known", "checkpoint"}
                return replace(part, **{name: clean(getattr(part, name)) for name in shown})
        return part

    return cast(Found, clean(found))


def listen(runtime: Runtime, loop: Loop) -> AsyncIterator[Item | Burst | None]:
    if device := (kind := kind_of(loop)).remote():
        return runtime.links.listen(device, loop)

    def refuses(item: Item) -> bool:  # the filter may have changed since it began to listen
        return idling.is_refused(runtime.db, runtime.db.get(Loop, loop.id), item, runtime.now())

    return kind.listen(replace(context_of(runtime, loop), refuses=refuses))


async def look(runtime: Runtime, loop: Loop, query: str = "") -> Sequence[Item]:
    try:
        async with visit(runtime, loop):
            if kind_of(loop).remote():
                return (await _check(runtime, replace(loop, checkpoint=None), Context.limit)).items
            return await kind_of(loop).look(context_of(runtime, replace(loop, id=0)), query)
    except TimeoutError:
        raise Transient(f"the source took more than {DEADLINE} seconds") from None


async def choices(runtime: Runtime, loop: Loop, words: str, limit: int) -> Sequence[Choice]:
    try:
        async with visit(runtime, loop):
            found = await kind_of(loop).choices(context_of(runtime, loop, limit), words)
    except TimeoutError:
        raise Transient(f"the source took more than {DEADLINE} seconds") from None
    return _scrubbed(Found([Item([], choices=found)]), runtime.secrets.scrub).items[0].choices
