"""Which pushed items come to nothing but a filtered event, so that nothing waits for them."""

from datetime import datetime

from agentd.core.kinds import Item
from agentd.messaging import alarms
from agentd.messaging.queries import alarm_keyed
from agentd.store.db import Db
from agentd.watch import intake
from agentd.watch.conditions import readings
from agentd.watch.queries import loops_reading, state_of
from agentd.watch.rows import Loop, value_in
from agentd.watch.values import history


def changes_nothing(db: Db, loop: Loop, item: Item, now: datetime) -> bool:
    """It must stay true though earlier such items are not stored yet."""
    if item.keys or item.begins or item.good or item.fault is not None or history.named(loop):
        return False
    is_new_value = readings.is_reading(item) and value_in(item.data) != loop.value
    if is_new_value and loops_reading(db, loop.name):
        return False
    event, match, _ = intake.appraise(db, loop, item, now)
    if not match:
        return False
    is_broken = bool(loop.filter_failures and alarm_keyed(db, str(alarms.of_filter(loop))))
    if match.failed:
        return is_broken or (match.result == "no_key" and loop.varied)
    if is_broken:  # the owner is to hear that it works again
        return False
    state = state_of(db, loop.id, event.subject, fault=False) if loop.states else None
    if match.result == "miss":
        return not state
    return bool(state and not state.waiting and loop.has_state and not (loop.ask or loop.silence))


def is_refused(db: Db, loop: Loop, item: Item, now: datetime) -> bool:
    """By the filter, and of no use to another's. One that compares with the Loop's history cannot
    tell ahead of the item's turn."""
    if history.named(loop) or loops_reading(db, loop.name):
        return False
    match = intake.appraise(db, loop, item, now).match
    return bool(match and match.result != "match")
