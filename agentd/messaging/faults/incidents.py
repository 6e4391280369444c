"""Which faults began together. `reports` tells of them.

A Loop's alarms come here, and so do its alerts that something is down or silent. The first few
are told by themselves, unless enough others are `suspected` by then.
"""

from datetime import datetime, timedelta

from agentd.messaging.faults import damping
from agentd.messaging.faults.queries import (
    any_fails_on_route,
    any_is_awaited,
    count_faults_in,
    fault_keyed,
    faults_in,
    faults_of,
    flapping_incident,
    incident_grown_since,
    lone_faults,
)
from agentd.messaging.faults.rows import Fault, Incident
from agentd.store.db import Tx
from agentd.support.text import clip
from agentd.watch.rows import SILENCE, Loop

KEY = "incidents"  # under which they are damped
MANY = 4  # Loops
TOGETHER = timedelta(minutes=5)
LOOKING_BACK = timedelta(hours=1)
# How long news of an incident waits for more. Within the last, every failing source is tried again.
SOON, SOON_AT_MOST, LATER = timedelta(minutes=5), timedelta(minutes=15), timedelta(minutes=65)
GATHERING, GATHERING_AT_MOST = timedelta(seconds=5), timedelta(minutes=1)  # for what is urgent
RETRYING = timedelta(minutes=1)  # the most that news waits for retries, and the least between two
LONGEST_TEXT = 1000


def suspected(
    tx: Tx, loop: Loop, key: str, text: str, well: datetime, is_alert: bool, unreached: str = ""
) -> Fault:
    """A first sign, which counts when another Loop's fault is due to be told."""
    if fault := fault_keyed(tx, key):
        return fault
    fault = Fault(loop=loop.id, key=key, text=clip(text, LONGEST_TEXT), well=well, since=tx.now)
    fault.is_alert, fault.urgent, fault.unreached = is_alert, loop.urgent, unreached
    return tx.add(fault, "noted")


def failed(tx: Tx, fault: Fault, text: str, has_own_words: bool = False) -> bool:
    """The fault is due to be told. Returns whether an incident does that."""
    incident = tx.maybe(Incident, fault.incident)
    # That it was named before, perhaps as a suspect, is not enough for these.
    if (fault.over or has_own_words) and not (incident and incident.flapping):
        tx.set(fault, notice=None)
    since = tx.now if fault.over else fault.since
    tx.set(fault, sure=True, over=False, since=since, text=clip(text, LONGEST_TEXT))
    if incident:
        _follow_flapping(tx, incident)
    elif incident := _spreading(tx, fault):
        _join(tx, incident, [fault])
    elif not (incident := _begin(tx, fault)):
        return False
    if not fault.notice:
        is_pressing = fault.urgent or fault.is_alert or has_own_words
        wait = _gathering(incident) if fault.urgent else _patience(incident, is_pressing)
        look(tx, incident, tx.now + wait)
    return True


def recovered(tx: Tx, key: str, text: str = "") -> Fault | None:
    """Returns the fault, if an incident tells of its end."""
    if not (fault := fault_keyed(tx, key)):
        return None
    if not (incident := tx.maybe(Incident, fault.incident)):
        tx.remove(fault, "cleared")
        return None
    if not fault.over:
        words = text if fault.notice and text else f"{fault.text}\n{text}".strip()
        tx.set(fault, over=True, text=clip(words, LONGEST_TEXT))
        _follow_flapping(tx, incident)
        _retry_the_rest(tx, incident)
        is_last = fault.notice and not any_fails_on_route(tx, incident.id, fault.notice)
        _await_the_rest(tx, incident, GATHERING if is_last else _patience(incident, fault.is_alert))
    return fault


def checked(tx: Tx, loop: Loop, must_wait: bool) -> None:
    for fault in faults_of(tx, loop.id):
        if fault.retry or must_wait:
            tx.set(fault, retry="barred" if must_wait else "")


def acquit(tx: Tx, key: str) -> None:
    """What was only suspected has passed."""
    if (fault := fault_keyed(tx, key)) and not fault.sure:
        recovered(tx, key)


def drop(tx: Tx, key: str) -> None:
    """The fault no longer matters, or is told in another way. That is no recovery."""
    if fault := fault_keyed(tx, key):
        tx.remove(fault, "dropped")
        if incident := tx.maybe(Incident, fault.incident):
            _await_the_rest(tx, incident, LATER)


def drop_alerts(tx: Tx, loop: Loop) -> None:
    for fault in faults_of(tx, loop.id):
        if fault.is_alert:
            drop(tx, fault.key)


def paused(tx: Tx, loop: Loop) -> None:
    for fault in faults_of(tx, loop.id):
        if incident := tx.maybe(Incident, fault.incident):
            _await_the_rest(tx, incident, LATER)


def look(tx: Tx, incident: Incident, by: datetime) -> None:
    if not incident.due or by < incident.due:
        tx.set(incident, due=by)


def _spreading(tx: Tx, fault: Fault) -> Incident | None:
    """One that is mostly over explains no new fault."""
    incident = incident_grown_since(tx, fault.well - TOGETHER)
    return incident if incident and count_faults_in(tx, incident.id, over=False) >= MANY else None


def _begin(tx: Tx, fault: Fault) -> Incident | None:
    """Others count if they were found failing since this one was last well."""
    since = max(fault.well - TOGETHER, tx.now - LOOKING_BACK)
    faults = [fault, *(each for each in lone_faults(tx, since) if each.id != fault.id)]
    if len({each.loop for each in faults}) < MANY:
        return None
    flapping = damping.failed(tx, KEY) != "tell"
    incident = flapping_incident(tx) or tx.add(Incident(grown=tx.now, flapping=flapping), "began")
    _join(tx, incident, faults)
    look(tx, incident, tx.now)
    return incident


def _join(tx: Tx, incident: Incident, faults: list[Fault]) -> None:
    for fault in faults:
        tx.set(fault, incident=incident.id)
        if fault.sure and not fault.is_alert:  # the incident tells how it stands from now on
            damping.forget(tx, fault.key)
    has_alerts = incident.has_alerts or any(fault.is_alert for fault in faults)
    tx.set(incident, grown=tx.now, has_alerts=has_alerts)


def _follow_flapping(tx: Tx, incident: Incident) -> None:
    """It keeps its members while it flaps, and counts as failing while most of them are."""
    if not incident.flapping:
        return
    if count_faults_in(tx, incident.id, over=False) > count_faults_in(tx, incident.id, over=True):
        damping.failed(tx, KEY)
    else:
        damping.recovered(tx, KEY, incident.created)


def _retry_the_rest(tx: Tx, incident: Incident) -> None:
    """What failed together is likely to be back together. No check ends a silence."""
    if incident.flapping or (incident.retried and tx.now - incident.retried < RETRYING):
        return
    tx.set(incident, retried=tx.now)
    for fault in faults_in(tx, incident.id):
        if fault.over or fault.retry or fault.key.endswith(f":{SILENCE}"):
            continue
        if (loop := tx.get(Loop, fault.loop)).next_check and loop.every:
            tx.set(fault, retry="due")
            tx.set(loop, next_check=min(loop.next_check or tx.now, tx.now))


def _await_the_rest(tx: Tx, incident: Incident, patience: timedelta) -> None:
    if incident.flapping:  # it is looked at anyway
        return
    left = sum(count_faults_in(tx, incident.id, over) for over in (False, True))
    waits = left >= MANY and any_is_awaited(tx, incident.id)
    look(tx, incident, tx.now + patience * waits)


def _gathering(incident: Incident) -> timedelta:
    """Longer with each message, or hundreds of urgent Loops that fail in turn would be a flood."""
    return min(GATHERING * (1 << min(max(incident.reports - 1, 0), 10)), GATHERING_AT_MOST)


def _patience(incident: Incident, is_pressing: bool) -> timedelta:
    return min(SOON * max(incident.reports, 1), SOON_AT_MOST) if is_pressing else LATER
