"""Recording a check: its events, its checkpoint, the Loop's health and the time of the next."""

import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from agentd import plugins
from agentd.core.errors import AgentdError, TooLarge, Transient
from agentd.core.kinds import Found, Item
from agentd.core.messages import Message
from agentd.devices.contract import Offline
from agentd.messaging import alarms, phone
from agentd.messaging.faults import incidents, misses
from agentd.messaging.retries import Backoff
from agentd.store.db import Tx
from agentd.store.rows import Row
from agentd.support.text import clip, one_line, printable
from agentd.support.traffic.visits import Held
from agentd.support.units import parse_duration
from agentd.watch import intake, outages, silence
from agentd.watch.conditions import firing, matching, readings, states
from agentd.watch.ending import retire
from agentd.watch.rows import Loop

FIRST_RETRY = timedelta(minutes=2)
LONGEST_RETRY = timedelta(hours=1)
LONGEST_HOLD = timedelta(days=1)
MOST_STUMBLES = 8


def record(tx: Tx, loop: Loop, outcome: Found | AgentdError) -> None:
    if isinstance(outcome, Found):
        _succeeded(tx, loop, outcome)
        states.review(tx, loop)
    elif isinstance(outcome, Offline):  # no fault: the Device's return brings the next check
        tx.set(loop, error=str(outcome), next_check=_next_check(tx.now, loop, Found()))
    elif isinstance(outcome, Held) and not _is_starved(loop, tx.now):  # it was not asked
        error = loop.error if loop.failures else str(outcome)
        tx.set(loop, error=error, next_check=outcome.until)
    else:
        _failed(tx, loop, outcome)
    must_wait = isinstance(outcome, Transient) and bool(outcome.retry_after)
    incidents.checked(tx, loop, must_wait)
    silence.review(tx, loop)
    firing.end_if_spent(tx, loop)


def _is_starved(loop: Loop, now: datetime) -> bool:
    """A host that always wants a pause must not keep a Loop from its source in silence."""
    due = (loop.last_check or loop.since) + parse_duration(loop.every or "0s")
    return now - due > LONGEST_HOLD


def may_wait(outcome: Found | AgentdError, row: Row, changes: dict[str, Any]) -> bool:
    """What a check that found nothing leaves behind. If that is lost, the check is made again."""
    if isinstance(outcome, Transient) and outcome.retry_after:  # which must outlast a crash
        return False
    if not (isinstance(row, Loop) and row.every) or row.checkpoint is None:
        return False
    old, new = row.checkpoint, changes.get("checkpoint", row.checkpoint)
    moved = {key for key in old.keys() | new.keys() if old.get(key, ...) != new.get(key, ...)}
    is_routine = changes.keys() <= {"last_check", "next_check", "checkpoint"}
    return is_routine and moved <= {*plugins.kind(row.kind).shortcuts}


def _succeeded(tx: Tx, loop: Loop, found: Found) -> None:
    items, is_late = found.items, bool(loop.failures or loop.error)
    if loop.checkpoint is None and plugins.kind(loop.kind).baseline:
        # A source that was down at first may by now hold things that the owner is waiting for.
        since = loop.since if is_late else tx.now
        items = [i for i in items if i.announce or (i.time and since < i.time <= tx.now)]
    _count_stumbles(tx, loop)
    outages.weigh(tx, loop, found.doubt)
    if loop.failures:
        tx.set(loop, "recovered", state="active", failures=0, error="", repair=None)
        alarms.clear(tx, alarms.of_loop(loop), f"Loop {loop.name} works again.")
    elif loop.error:
        tx.set(loop, error="")
    next_check = _next_check(tx.now, loop, found)
    tx.set(loop, checkpoint=found.checkpoint, last_check=tx.now, next_check=next_check)

    intake.accept(tx, loop, items)
    if items is not found.items:
        intake.remember(tx, loop, (item.keys for item in found.items))
        intake.take_reading(tx, loop, found.items)
        start_from(tx, loop, [i for i in found.items if not i.announce], shown=not is_late)
    intake.remember(tx, loop, [found.known])
    if found.current is not None:
        tx.set(loop, current=printable(clip(found.current, 4000)))
    if found.reading and not found.items:
        intake.take_reading(tx, loop, [found.reading])
        if loop.when:  # a value that the filter cannot read may stay for ever, with no event
            event = intake.event_of(loop, found.reading, tx.now)
            matching.track(tx, loop, event, matching.test(tx, loop, event))
    if found.ended:
        if items and items[-1].skip and plugins.kind(loop.kind).punctual:
            misses.tell(tx, loop, items[-1])
        retire(tx, loop, found.ended)


def _count_stumbles(tx: Tx, loop: Loop) -> None:
    """At a success. A source may fail most of the time, and never often enough in a row."""
    stumbles = min(max(loop.stumbles + loop.failures - 1, 0), MOST_STUMBLES)
    if loop.failures < Backoff.tell_after and stumbles != loop.stumbles:
        tx.set(loop, stumbles=stumbles)


def start_from(tx: Tx, loop: Loop, items: Sequence[Item], shown: bool) -> None:
    """Take in the readings for which the condition holds already, or it might never fire.

    If the owner was `shown` that at set-up, it is no news, but it may yet last, and it will end.
    """
    for item in filter(readings.is_reading, items) if loop.when or loop.mentions else ():
        match = matching.test(tx, loop, intake.event_of(loop, item, tx.now), item.unchanged)
        if match.result not in ("match", "repeat") or loop.state == "ended":
            continue
        if loop.lasting or not shown:
            intake.admit(tx, loop, [replace(item, unchanged=None)])
        elif loop.clears:
            states.assume(tx, loop, item.subject)


def _next_check(now: datetime, loop: Loop, found: Found) -> datetime | None:
    if not loop.every:
        return found.again
    # Jitter keeps Loops that were made together from checking together for ever.
    due = now + parse_duration(loop.every) * random.uniform(0.9, 1.0)
    due = max(due, found.not_before or due)
    return min(due, found.again or due)


def _failed(tx: Tx, loop: Loop, error: AgentdError) -> None:
    message, alarm = one_line(str(error), 500), alarms.of_loop(loop)
    is_new = message != loop.error
    tx.set(loop, "failing" if is_new else "", message, state="failing", failures=loop.failures + 1)
    if isinstance(error, Transient | TooLarge):
        text = f"Loop {loop.name} is failing: {message}. It keeps trying."
        text += f"\n{loop.proposal}" if loop.proposal else ""
        _suspect(tx, loop, error, text)
        told = Message(plain=text, buttons=phone.repair(loop) if loop.proposal else ())
        if loop.stumbles == MOST_STUMBLES:
            alarms.sound(tx, alarm, told, unsteady=True)
        again = _backoff(loop).failed(tx, alarm, loop.failures, error, told)
        tx.set(loop, error=message, next_check=again)
        return
    if is_new:
        alarms.clear(tx, alarm)  # the owner may have mended the last cause
    fix = f"Once that is fixed, run `agentd loop resume {loop.name}`."
    text = f"Loop {loop.name} has stopped: {message}. {fix}"
    _suspect(tx, loop, error, text)
    alarms.sound(tx, alarm, Message(plain=text, buttons=phone.retry(loop)), lasting=True)
    tx.set(loop, error=message, next_check=None)


def _suspect(tx: Tx, loop: Loop, error: AgentdError, text: str) -> None:
    key, well = str(alarms.of_loop(loop)), loop.last_check or loop.since
    if not loop.proposal:
        incidents.suspected(tx, loop, key, text, well, False, outages.unreached(loop, error))


def _backoff(loop: Loop) -> Backoff:
    first = min(parse_duration(loop.every), FIRST_RETRY) if loop.every else FIRST_RETRY
    return Backoff(first, min(first * 30, LONGEST_RETRY))
