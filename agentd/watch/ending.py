"""Ending a Loop, which its source, its silence or a Device may do too."""

from agentd.messaging import alarms
from agentd.messaging.faults import incidents
from agentd.store.db import Tx
from agentd.watch.event_queries import shelve_counted, shelve_lasting
from agentd.watch.queries import drop_points, drop_states, loops_reading
from agentd.watch.rows import Loop


def retire(tx: Tx, loop: Loop, why: str = "") -> None:
    """End its watching. The events that it has taken in are still delivered."""
    if loop.state == "ended":
        return
    tx.set(loop, "ended", why, state="ended", resume_at=None, next_check=None, reading=None)
    forget(tx, loop, "the Loop ended before it could fire")
    alarms.clear(tx, alarms.of_loop(loop))
    alarms.clear(tx, alarms.of_drops(loop))
    for other in loops_reading(tx, loop.name):
        text = f"Loop {other.name} cannot fire: its filter needs Loop {loop.name}, which has ended."
        alarms.sound(tx, alarms.of_filter(other), text)
        tx.set(other, filter_failures=other.filter_failures + 1)


def forget(tx: Tx, loop: Loop, why: str, wholly: bool = True) -> None:
    """Empty its memory of earlier events. Unless `wholly`, the ends that are owed stay."""
    shelve_counted(tx, loop.id, why)
    forget_states(tx, loop, why, faults=wholly, told=wholly or not loop.has_state)
    tx.set(loop, lapse_at=None, filter_failures=0, varied=False)
    if wholly:
        incidents.drop_alerts(tx, loop)
        drop_points(tx, loop.id)
        tx.set(loop, lowest=None, highest=None, repair=None)
    for alarm in (alarms.of_filter, alarms.of_unread, alarms.of_states, alarms.of_links):
        alarms.clear(tx, alarm(loop))


def forget_states(tx: Tx, loop: Loop, why: str, faults: bool, told: bool) -> None:
    shelve_lasting(tx, loop.id, why, faults)
    tx.set(loop, states=loop.states - drop_states(tx, loop.id, faults, told))
