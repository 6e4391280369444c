"""`open`: reads the page behind each new event's link, and then takes the event to the filter."""

import asyncio
from datetime import datetime, timedelta
from functools import partial
from typing import cast

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid, Transient
from agentd.core.fetching import Fetching
from agentd.core.http import Response
from agentd.core.services import Services
from agentd.gate import addresses
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.messaging import alarms
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.store.tables import columns
from agentd.support.confined import confined
from agentd.support.html import readable_text
from agentd.support.text import clip, one_line, printable
from agentd.watch import intake, silence, sources
from agentd.watch.conditions import firing, matching
from agentd.watch.event_queries import unopened_events
from agentd.watch.queries import loops_to_open, next_opening_after
from agentd.watch.rows import UNDELIVERED, Event, Loop
from agentd.worker import Worker

MOST_LOOPS, MOST_LINKS = 10, 4  # at once
RETRY = timedelta(minutes=1)
QUIET = timedelta(days=1)  # after the owner has been told of a link that cannot be read


class Opener(Worker):
    watches = (*columns(Loop, "open_at", "state"), *columns(Agent, "mode"))

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        if current_mode(db) != "running":
            for job in self.jobs.values():
                job.cancel()
            return None
        for loop in loops_to_open(db, now, 2 * MOST_LOOPS):
            if loop.id not in self.jobs and len(self.jobs) < MOST_LOOPS:
                self.spawn(loop.id, self._open(loop))
        return next_opening_after(db, now)

    async def _open(self, loop: Loop) -> None:
        runtime = self.runtime
        events = unopened_events(runtime.db, loop.id, MOST_LINKS)
        events = [e for e in events if e.unopened == events[0].unopened]  # retries wait their turn
        pages = await asyncio.gather(*(read(runtime, loop, event) for event in events))
        async with runtime.store.write(loop.id) as tx:
            loop = tx.get(Loop, loop.id)
            for event, page in zip(events, pages, strict=True):
                if (event := tx.get(Event, event.id)).unopened:
                    _take(tx, loop, event, page)
            firing.end_if_spent(tx, loop)
            due = None
            for event in unopened_events(tx, loop.id, 1):
                due = tx.now if event.unopened == intake.TRIES_TO_OPEN else tx.now + RETRY
            tx.set(loop, open_at=due)
            silence.review(tx, loop)


async def read(runtime: Runtime, loop: Loop, event: Event) -> str | AgentdError:
    """A link is outside text, so it leads to no private host but that of the Loop's own source."""
    private = [addresses.host_of(loop.source)] if loop.by_owner else loop.private_hosts
    try:
        async with sources.visit(runtime, loop):
            text = await _text(runtime.services(private), loop, event.url)
    except TimeoutError:
        return Transient(f"it took more than {sources.DEADLINE} seconds")
    except AgentdError as error:
        return error
    return printable(runtime.secrets.scrub(text))


async def _text(services: Services, loop: Loop, url: str) -> str:
    response = await _get(services, loop, url)
    if response.status in (401, 403):
        raise Invalid(f"it needs a login, or refuses programs ({response.status})")
    response.raise_for_status(services.now())
    if "\0" in (text := response.text())[:1000] or response.media == "application/pdf":
        raise Invalid(f"it is {one_line(response.media, 60) or 'a file'}, not a page")
    if "html" in response.media:
        text = await confined(partial(readable_text, text), len(text))
    return text


async def _get(services: Services, loop: Loop, url: str) -> Response:
    """By the Loop's proxy, and with its login if the link stays on the source's own server."""
    if not issubclass(plugins.traits(loop.kind), Fetching):
        return await services.http.request(url)
    kind = cast(Fetching, sources.kind_of(loop))
    # The base's own `fetch`, since a link is only read, whatever the source's `method` is.
    return await Fetching.fetch(kind, kind.at(services, loop.source), url)


def joined(event: Event, page: str) -> str:
    """Each gets half of the limit, and what the other leaves."""
    own = clip(event.text, max(intake.MAX_TEXT - len(page), intake.MAX_TEXT // 2))
    return clip(f"{own}\n\n{page}".strip(), intake.MAX_TEXT)


def _take(tx: Tx, loop: Loop, event: Event, page: str | AgentdError) -> None:
    if isinstance(page, Transient) and event.unopened > 1:
        tx.set(event, "not opened", str(page), unopened=event.unopened - 1)
        return
    before = firing.size(event)
    if isinstance(page, str):
        tx.set(event, "opened", text=joined(event, page))
    else:
        tx.note(event, "not opened", str(page))
    match = matching.test(tx, loop, event)
    standing = intake.standing(loop, event, match, tx.now)
    tx.set(event, standing["state"], standing["reason"], unopened=0, **standing)
    is_waiting = event.state in UNDELIVERED
    tx.set(loop, backlog=max(loop.backlog - before + is_waiting * firing.size(event), 0))
    if is_waiting:
        intake.queue(tx, loop, [event])
    if not isinstance(page, str) and (match.result != "match" or loop.ask):
        text = (
            f'Loop {loop.name} could not read the link of "{one_line(event.title, 80)}" ({page}), '
            f"so it may have missed a match: {event.url}"
        )
        alarms.sound(tx, alarms.of_links(loop), text, expires=tx.now + QUIET)
    matching.track(tx, loop, event, match)
    if not event.unjudged:
        intake.decided(tx, loop, event, match, late=True)
