"""Items become events: the host decides what is new, and gives each its first verdict."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, datetime, timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple, TypedDict

from agentd.core.errors import Transient
from agentd.core.kinds import Item
from agentd.core.settings import Settings
from agentd.gate.action_queries import action_that_left
from agentd.gate.rows import Original
from agentd.messaging.life import stages
from agentd.store.db import Db, Tx
from agentd.support.text import clip, one_line, printable, unstyled
from agentd.support.units import parse_duration
from agentd.watch import silence, wakes
from agentd.watch.conditions import (
    firing,
    matching,
    own_commits,
    own_writes,
    readings,
    settling,
    states,
)
from agentd.watch.conditions.matching import Match
from agentd.watch.queries import HASH_BYTES, add_seen, has_seen, loops_reading
from agentd.watch.rows import UNDELIVERED, Event, EventState, Loop, value_in
from agentd.watch.values import history

MAX_TEXT = 100_000
TRIES_TO_OPEN = 3


class Appraisal(NamedTuple):
    event: Event
    match: Match | None  # None: it was not tested
    own: Sequence[Original] = ()  # the writes that it only echoes


def seen(db: Db, loop: Loop, key: str) -> bool:
    return has_seen(db, loop.id, _hash(key))


def remember(tx: Tx, loop: Loop, items: Iterable[Iterable[str]]) -> list[bool]:
    """Store the keys of each item, and say of each whether all of them were new."""
    hashes = [set(map(_hash, keys)) for keys in items]
    unmet = add_seen(tx, loop.id, chain(*hashes))
    are_new = []
    for own in hashes:
        are_new.append(own <= unmet)
        unmet -= own
    return are_new


def full(loop: Loop, settings: Settings) -> bool:
    return loop.backlog > settings.limits.backlog_mib * 2**20


def require_room(loop: Loop, settings: Settings) -> None:
    """Past the limit, what is new stays with its source or sender, which can offer it again."""
    if full(loop, settings):
        raise Transient(
            f"Loop {loop.name} has too many undelivered events; resume it, raise its wakes, "
            "or raise limits.backlog_mib",
            retry_after=timedelta(minutes=1),
        )


def accept(tx: Tx, loop: Loop, items: Sequence[Item]) -> list[Event | None]:
    """Store each item that is new, and send on those that pass the filter. None marks a repeat."""
    are_new = remember(tx, loop, (item.keys for item in items))
    new = [item for item, is_new in zip(items, are_new, strict=True) if is_new]
    events = iter(_admit_in_turn(tx, loop, new))
    take_reading(tx, loop, new)
    return [next(events) if is_new else None for is_new in are_new]


def _admit_in_turn(tx: Tx, loop: Loop, items: Sequence[Item]) -> list[Event]:
    """Like `admit`, but "the first three" are the oldest, which most lists put last."""
    dated = [(item.time, place) for place, item in enumerate(items) if item.time]
    if not (loop.times or loop.count) or len(dated) < len(items):
        return admit(tx, loop, items)
    turns = [place for _, place in sorted(dated)]
    admitted = dict(zip(turns, admit(tx, loop, [items[place] for place in turns]), strict=True))
    return [admitted[place] for place in range(len(items))]


def admit(tx: Tx, loop: Loop, items: Sequence[Item]) -> list[Event]:
    """Store them as events, new or not."""
    appraisals = [appraise(tx, loop, item, tx.now) for item in items]
    events = [each.event for each in appraisals]
    if own := [own_writes.key(write) for each in appraisals for write in each.own]:
        remember(tx, loop, [own])
    if events:
        _store(tx, loop, events)
    for item, (event, match, _) in zip(items, appraisals, strict=True):
        if item.begins:
            silence.begun(tx, loop)
        if match:
            if loop.when:
                matching.track(tx, loop, event, match)
            if not event.unjudged:
                decided(tx, loop, event, match)
    firing.end_if_spent(tx, loop)
    return events


def decided(tx: Tx, loop: Loop, event: Event, match: Match, late: bool = False) -> None:
    """A stored event has passed its last test, or failed one."""
    if loop.silence and match.result == "match":
        silence.heard(tx, loop, event)
    if loop.remembers or event.fault:
        (states.follow_late if late else states.follow)(tx, loop, event, match)
    if event.good and loop.remind:
        stages.review(tx, loop)
    if loop.release_at and event.state in UNDELIVERED and settling.is_turn(loop, event):
        tx.set(loop, release_at=min(loop.release_at, tx.now + parse_duration(loop.batch)))


def take_reading(tx: Tx, loop: Loop, items: Sequence[Item]) -> None:
    """Keep the last reading among `items`. Filters that name this Loop may now have come true."""
    is_retested = loop.has_state and loop.reads
    wanted = (i for i in reversed(items) if readings.is_reading(i) or (is_retested and not i.skip))
    if not (item := next(wanted, None)):
        return
    before = loop.value
    history.record(tx, loop, [value_in(i.data) for i in items if readings.is_reading(i)])
    if (reading := readings.kept(item)) != loop.reading:
        tx.set(loop, reading=reading)
    note_holding(tx, loop)
    for other in loops_reading(tx, loop.name) if loop.value != before else ():
        held, same = other.holds, readings.as_item(other)
        note_holding(tx, other)
        # The event is no new reading, so Loops that name each other cannot keep each other going.
        if same and other.holds != held and (same.unchanged is not None or other.has_state):
            text = f"Loop {loop.name} now has {one_line(str(loop.value))}."
            admit(tx, other, [replace(same, text=text, unchanged=None)])


def note_holding(tx: Tx, loop: Loop) -> None:
    item = readings.as_item(loop) if loop.when or loop.mentions else None
    match = item and matching.test(tx, loop, event_of(loop, item, tx.now), item.unchanged)
    if (holds := bool(match and match.result in ("match", "repeat"))) != loop.holds:
        tx.set(loop, holds=holds)


def _store(tx: Tx, loop: Loop, events: list[Event]) -> None:
    if loop.release_at and not loop.remembers and wakes.returns(tx, loop, tx.now):
        for event in events:
            if event.state == "pending" and not event.unjudged:
                event.state, event.reason = "held", wakes.excuse(loop)
    tx.add_all(Event, [(event, event.state, event.reason) for event in events], loop.id)
    if waiting := [event for event in events if event.state in UNDELIVERED]:
        tx.set(loop, backlog=loop.backlog + sum(map(firing.size, waiting)))
        queue(tx, loop, waiting)


def queue(tx: Tx, loop: Loop, events: Sequence[Event]) -> None:
    """Call the worker that each of these undelivered events waits for."""
    if any(event.unopened for event in events):
        tx.set(loop, open_at=tx.now)
    if not loop.judge_at and any(event.unjudged and not event.unopened for event in events):
        tx.set(loop, judge_at=tx.now + parse_duration(loop.batch))
    if not loop.release_at and not all(event.unjudged for event in events):
        tx.set(loop, release_at=tx.now + parse_duration(loop.batch))
    if not loop.urgent and any(event.urgent and event.state == "held" for event in events):
        tx.set(loop, release_at=tx.now)  # so that the hold is told


def event_of(loop: Loop, item: Item, now: datetime) -> Event:
    return Event(
        loop=loop.id,
        key=one_line(item.keys[0], 500) if item.keys else secrets.token_hex(8),
        # The first and last years may have no date in another zone, and could not be read back.
        time=item.time if item.time and MINYEAR < item.time.year < MAXYEAR else now,
        title=one_line(item.title, 1000),
        text=unstyled(clip(item.text, MAX_TEXT)),
        url=one_line(item.url, 4000),
        author=one_line(item.author, 500),
        data=item.data,
        subject=one_line(item.subject, 1000),
        fault=item.fault,
        urgent=item.urgent,
        matter=one_line(item.matter, 1000),
        good=item.good,
    )


def with_history(db: Db, loop: Loop, item: Item, now: datetime) -> Event:
    """Its event, with the figures of the Loop's history that a filter or a template names."""
    event = event_of(loop, item, now)
    if figures := history.figures(db, loop, item.data, now):
        event.data = history.joined(item.data, figures)
    return event


def appraise(db: Db, loop: Loop, item: Item, now: datetime) -> Appraisal:
    """The event for `item`, with the verdict of the stages that cost nothing."""
    event = with_history(db, loop, item, now)
    if item.skip:
        event.state, event.reason = "recorded", item.skip
    elif item.trace and (action := action_that_left(db, printable(item.trace))):
        event.state, event.reason = "filtered", f"the agent's own doing (action {action.id})"
    elif item.trace and (own := own_writes.behind(db, loop, item, partial(seen, db, loop))):
        event.state, event.reason = "filtered", f"the agent's own doing (action {own[0].action})"
        return Appraisal(event, None, own)
    elif own_commits.explain(db, loop, item):
        event.state, event.reason = "filtered", "the agent's own doing (its Task's branch)"
    elif loop.open and event.url and not readings.is_reading(item):
        event.unjudged, event.unopened = True, TRIES_TO_OPEN
    else:
        match = matching.test(db, loop, event, item.unchanged)
        vars(event).update(standing(loop, event, match, now))
        return Appraisal(event, match)
    return Appraisal(event, None)


class Standing(TypedDict):
    state: EventState
    reason: str
    unjudged: bool
    fired: datetime | None
    passed: list[str]


def standing(loop: Loop, event: Event, match: Match, now: datetime) -> Standing:
    """What the filter's result makes of an event's fields."""
    matches = match.result == "match"
    fires = matches and not loop.ask
    return {
        "state": firing.first_state(loop, event) if fires else "pending" if matches else "filtered",
        "reason": "" if matches else match.reason,
        "unjudged": matches and not fires,
        "fired": now if fires else None,
        "passed": [*match.passed],
    }


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=HASH_BYTES).digest()
