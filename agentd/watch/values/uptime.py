"""When a probe was down or a heartbeat silent, worked out from its events and its journal."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from agentd.core.settings import Settings
from agentd.store.db import Db
from agentd.support.units import parse_duration
from agentd.watch.event_queries import first_heard_after, latest_outages
from agentd.watch.queries import turns_of
from agentd.watch.rows import SILENCE, Loop

MOST = 200  # outages, and changes of the Loop's own state


class Spell(NamedTuple):
    start: datetime
    end: datetime
    event: int | None = None  # the one that began an outage
    title: str = ""

    def within(self, start: datetime, end: datetime) -> timedelta:
        return max(min(end, self.end) - max(start, self.start), timedelta())


class Uptime(NamedTuple):
    outages: list[Spell]  # newest first
    watched: list[Spell]

    def share(self, start: datetime, end: datetime) -> float | None:
        """Of the time in which it was watched. None if it never was."""
        watched = down = timedelta()
        for spell in self.watched:
            if part := spell.within(start, end):
                first, last = max(start, spell.start), min(end, spell.end)
                watched += part
                down += sum((each.within(first, last) for each in self.outages), timedelta())
        return 1 - down / watched if watched else None


def applies(loop: Loop) -> bool:
    return loop.kind == "probe" or loop.repeats_silence


def of(db: Db, settings: Settings, loop: Loop, now: datetime, span: timedelta) -> Uptime:
    """What is no longer stored, or is too much to read, counts as not watched."""
    subject = "" if loop.kind == "probe" else SILENCE
    since = max(loop.since, now - min(span, parse_duration(settings.retention.history)))
    outages: list[Spell] = []
    for id, start, title in latest_outages(db, loop.id, subject, MOST):
        goes_on = subject and loop.silent and not outages  # whatever was filtered out since
        end = now if goes_on else first_heard_after(db, loop.id, id, subject) or now
        if end < since:
            break
        outages.append(Spell(start, end, id, title))
    if subject:  # it is on time only once it has called
        first = first_heard_after(db, loop.id, 0, subject) or now
        since = max(since, min([first, *(each.start for each in outages)]))
    turns = turns_of(db, loop.id, MOST)
    if len(outages) == MOST:
        since = max(since, outages[-1].start)
    if len(turns) == MOST:
        since = max(since, turns[0][0])
    return Uptime(outages, [*_watched(turns, since, now)])


def _watched(
    turns: Sequence[tuple[datetime, str]], since: datetime, now: datetime
) -> Iterator[Spell]:
    start: datetime | None = since
    for time, what in turns:
        if what in ("resumed", "recovered"):
            start = start or max(time, since)
        elif start:
            yield Spell(start, max(time, start))
            start = None
    if start:
        yield Spell(start, now)
