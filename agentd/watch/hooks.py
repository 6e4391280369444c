"""Webhooks: verified, stored, and only then answered, even while the agent is paused or killed."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from agentd.core.errors import AgentdError, NotFound, Unwritable
from agentd.core.kinds import Context, Delivery, Item, Reply
from agentd.messaging.faults.refusals import Refusals
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.watch import intake, sources
from agentd.watch.queries import loop_at_hook
from agentd.watch.rows import Event, Loop

MOST_AT_ONCE = 32  # more would save little, and hold up all else for longer
Taken = tuple[list[Event], Reply | None]
Answer = asyncio.Future[Taken]


class Hooks:
    """The requests that wait at one Loop are taken together. They share one look-up and one write,
    and while that is committed, the last ones are answered and the next are read."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._refusals = Refusals(runtime)
        self._waiting: dict[str, list[tuple[Answer, Delivery]]] = {}  # by hook
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def receive(self, hook: str, delivery: Delivery) -> Taken:
        """Return the new events, which are none for a repeat, and the kind's own reply."""
        if hook not in self._waiting:
            self._waiting[hook] = []
            self._tasks[hook] = asyncio.create_task(self._drain(hook), name="webhooks")
        answer: Answer = asyncio.Future()
        self._waiting[hook].append((answer, delivery))
        return await answer

    async def _drain(self, hook: str) -> None:
        waiting, loop = self._waiting[hook], None
        while requests := dict(waiting[:MOST_AT_ONCE]):
            del waiting[:MOST_AT_ONCE]
            try:
                loop = await _take(self._runtime, hook, requests, loop)
            except Exception as error:
                loop = None
                if isinstance(error, Unwritable):
                    self._refusals.note(hook, sum(not answer.done() for answer in requests))
                for answer in requests:
                    _give(answer, error)
        del self._waiting[hook], self._tasks[hook]


async def _take(
    runtime: Runtime, hook: str, requests: dict[Answer, Delivery], known: Loop | None
) -> Loop | None:
    """Returns the Loop if it has just been committed, which saves the next batch a look-up."""
    loop = known or _addressed(runtime.db, hook)
    kind, context = sources.kind_of(loop), _remembering(sources.context_of(runtime, loop))
    items: dict[Answer, Sequence[Item]] = {}
    replies: dict[Answer, Reply] = {}
    for answer, delivery in requests.items():
        try:
            if not kind.paths and (delivery.path not in ("", "/") or delivery.method == "HEAD"):
                raise NotFound(f"a {loop.kind} Loop takes no HEAD, and no path below its URL")
            if isinstance(read := await kind.receive(context, delivery), Reply):
                replies[answer], read = read, read.items
            items[answer] = read
        except Exception as error:  # one bad request must not fail the others
            _give(answer, error)
    if not items:
        return None
    async with runtime.store.write() as tx:
        loop = _addressed(tx, hook)
        intake.require_room(loop, runtime.settings)
        tx.set(loop, last_check=tx.now)
        events = iter(intake.accept(tx, loop, [*chain(*items.values())]))
        # A check decides health, so the owner learns when refusals begin and end.
        if loop.state == ("active" if intake.full(loop, runtime.settings) else "failing"):
            tx.set(loop, next_check=tx.now)
    for answer, own in items.items():
        _give(answer, ([*filter(None, islice(events, len(own)))], replies.get(answer)))
    return loop if loop.state != "ended" else None


def _give(answer: Answer, outcome: Taken | Exception) -> None:
    if answer.done():  # its sender has hung up, or it was refused already
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)


def _remembering(context: Context) -> Context:
    """A batch reads each secret once, or a silent keyring would be waited for with each request."""
    known: dict[str, str | AgentdError] = {}

    async def secret(reference: str) -> str:
        if reference not in known:
            try:
                known[reference] = await context.services.secret(reference)
            except AgentdError as error:
                known[reference] = error
        if isinstance(outcome := known[reference], AgentdError):
            raise outcome
        return outcome

    return replace(context, services=replace(context.services, secret=secret))


def _addressed(db: Db, hook: str) -> Loop:
    if loop := loop_at_hook(db, hook):
        return loop
    raise NotFound("no Loop has this address; `agentd loop show NAME` prints a Loop's")
