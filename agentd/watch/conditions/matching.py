"""The tests of one event that cost nothing: `mentions` and `when`."""

import json
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from agentd.core.messages import Message
from agentd.messaging import alarms
from agentd.store.db import Db, Tx
from agentd.support.text import one_line
from agentd.watch.conditions import filters, mentions, payloads, readings
from agentd.watch.event_queries import latest_events
from agentd.watch.queries import live_loop
from agentd.watch.rows import Event, Loop
from agentd.watch.values import history

# A repeat is a reading that matches, as it did before it changed.
Result = Literal["match", "miss", "repeat", "no_key", "error"]
# Failures in a row that make a fault. Some senders have many kinds of payload.
MOST_ERRORS, MOST_WITHOUT_KEY, MOST_IF_VARIED = 3, 5, 50
RECENT = 50  # requests, among which errors count though they are not in a row


class Match(NamedTuple):
    result: Result
    reason: str = ""
    passed: tuple[str, ...] = ()  # for a match: what each test found

    @property
    def is_type_error(self) -> bool:
        """CEL's errors have no codes."""
        return self.result == "error" and "no matching overload" in self.reason.lower()

    @property
    def failed(self) -> bool:
        return self.result in ("no_key", "error")


def test(db: Db, loop: Loop, event: Event, unchanged: Any = None) -> Match:
    """`unchanged` is as in `Item`."""
    if unchanged is not None and event.fault is False and not loop.when:
        return Match("miss", "all is well")
    passed: tuple[str, ...] = ()
    if loop.mentions:
        words = _words(loop, event, unchanged)
        if why := mentions.objection(loop.mentions, words):
            return Match("miss", why)
        passed = (mentions.approval(loop.mentions, words),)
    if not loop.when:
        return Match("match", passed=passed)
    values = values_for(db, loop)
    if figures := history.figures(db, loop, event.data, event.time):
        event = replace(event, data=history.joined(event.data, figures))
        unchanged = history.joined(unchanged, figures)
    verdict = filters.evaluate(loop.when, payloads.as_compared(loop, event), values)
    if isinstance(verdict, filters.Failure):
        if readings.awaits_a_value(event.data):
            return Match("miss", "there is no value to compare yet")
        why = f"the filter gave no verdict ({verdict.message}): {loop.when}"
        return Match("no_key" if verdict.lacks_key else "error", why)
    if not verdict:
        return Match("miss", f"the filter is false: {loop.when}")
    has_own_news = loop.has_state or loop.mentions or event.fault
    if not has_own_news and filters.holds(loop.when, unchanged, values):
        return Match("repeat", f"the condition held already: {loop.when}")
    return Match("match", passed=(*passed, f"the filter is true: {loop.when}"))


def values_for(db: Db, loop: Loop) -> dict[str, Any]:
    """Of the Loops that its filter names. One that has ended or has no reading is left out."""
    others = (live_loop(db, name) for name in loop.reads)
    return {other.name: other.value for other in others if other and other.value is not None}


def _words(loop: Loop, event: Event, unchanged: Any) -> str:
    """A reading's title and text also hold what it was before, which it no longer mentions."""
    if not (isinstance(unchanged, dict) and isinstance(new := event.data.get("new"), str)):
        return f"{event.title}\0{event.text}"
    if loop.has_state or new == unchanged.get("new"):
        return new
    old = set(str(unchanged.get("new")).splitlines())
    came = [line for line in event.text.splitlines() if line.startswith("+ ")]  # past a long value
    return "\n".join([*(line for line in new.splitlines() if line not in old), *came])


def track(tx: Tx, loop: Loop, event: Event, match: Match) -> None:
    """A filter that keeps failing looks just like a quiet source, so it is a fault."""
    alarm = alarms.of_filter(loop)
    if not match.failed:
        if loop.filter_failures:
            told = alarms.clear(tx, alarm, f"The filter of Loop {loop.name} works again.")
            tx.set(loop, filter_failures=0, varied=not told)
        return
    tx.set(loop, filter_failures=loop.filter_failures + 1)
    without_key = MOST_IF_VARIED if loop.varied else MOST_WITHOUT_KEY
    if loop.filter_failures >= (MOST_ERRORS if match.result == "error" else without_key):
        alarms.sound(tx, alarm, _fault(tx, loop, event))
    elif match.is_type_error and loop.kind == "webhook":
        _track_scattered(tx, loop, event)


def _track_scattered(tx: Tx, loop: Loop, event: Event) -> None:
    """One sender's good requests must not hide that another's are all lost."""
    reasons = (each.reason for each in latest_events(tx, loop.id, RECENT))
    lost = sum(why.endswith(loop.when) and Match("error", why).is_type_error for why in reasons)
    if lost >= MOST_ERRORS:
        message = Message(
            plain=f"Loop {loop.name} passed over {lost} recent requests, because its filter "
            "cannot compare what they hold. Change the filter, or what is sent.",
            details=f"The filter is {loop.when}\nWhat came last: {_shown(event)}",
        )
        alarms.sound(tx, alarms.of_unread(loop), message, expires=tx.now + timedelta(days=7))


def _shown(event: Event) -> str:
    return one_line(json.dumps(event.data, ensure_ascii=False), 300)


def _fault(db: Db, loop: Loop, event: Event) -> Message:
    gone = sorted(set(loop.reads) - values_for(db, loop).keys())
    why = f"Loop {gone[0]} has no value" if gone else "it does not fit what comes"
    came = _shown(event)
    return Message(
        plain=f"Loop {loop.name} cannot fire, because its filter keeps failing: {why}. "
        f'To have it changed, say "mend Loop {loop.name}".',
        details=f"Change the filter, which is {loop.when}" + f"\nWhat came: {came}" * (not gone),
    )
