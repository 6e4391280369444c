"""The queries for damping and for incidents."""

from collections.abc import Sequence
from datetime import datetime

from agentd.messaging.faults.rows import Fault, Flap, Incident
from agentd.messaging.rows import Notification
from agentd.store.db import AMONG, Db, Due, Tx
from agentd.store.tables import to_json
from agentd.watch.rows import Loop

FLAPS_DUE = Due(Flap, "due")
INCIDENTS_DUE = Due(Incident, "due")
FAULT_TIMES = (
    *(FLAPS_DUE, Due(Flap, "changed")),
    *(INCIDENTS_DUE, Due(Incident, "grown"), Due(Incident, "retried")),
    *(Due(Fault, "well"), Due(Fault, "since")),
)


def flap_keyed(db: Db, key: str) -> Flap | None:
    return db.find(Flap, "key = ?", key)


def fault_keyed(db: Db, key: str) -> Fault | None:
    return db.find(Fault, "key = ?", key)


def faults_of(db: Db, loop: int) -> list[Fault]:
    return db.all(Fault, "loop = ?", loop)


def lone_faults(db: Db, since: datetime) -> list[Fault]:
    watched = "(SELECT state FROM loop WHERE id = fault.loop) != 'paused'"
    return db.all(Fault, f"incident IS NULL AND over = 0 AND since >= ? AND {watched}", since)


def count_recent_faults(db: Db, since: datetime) -> int:
    return db.count(Fault, "incident IS NULL AND over = 0 AND since >= ?", since)


def faults_in(db: Db, incident: int) -> list[Fault]:
    return db.all(Fault, "incident = ? ORDER BY id", incident)


def count_faults_in(db: Db, incident: int, over: bool) -> int:
    return db.count(Fault, "incident = ? AND over = ?", incident, over)


def any_is_awaited(db: Db, incident: int) -> bool:
    """Whether one of its faults goes on, of a Loop that would see its end."""
    checked = "(SELECT state = 'active' OR next_check NOTNULL FROM loop WHERE id = fault.loop)"
    return db.exists(Fault, f"incident = ? AND over = 0 AND {checked}", incident)


def any_fails_on_route(db: Db, incident: int, notice: int) -> bool:
    """Whether a fault goes on that is untold, or was told to those who got this message."""
    to = 'SELECT "to" FROM notification WHERE id ='
    same = f"(notice IS NULL OR ({to} fault.notice) = ({to} ?))"
    return db.exists(Fault, f"incident = ? AND over = 0 AND {same}", incident, notice)


def loops_in(db: Db, incident: int) -> list[Loop]:
    return db.all(Loop, "id IN (SELECT loop FROM fault WHERE incident = ?)", incident)


def still_failing(db: Db, notice: int) -> list[Loop]:
    """Of those that this message of an incident was the first to name."""
    return db.all(Loop, "id IN (SELECT loop FROM fault WHERE notice = ? AND over = 0)", notice)


def flapping_incident(db: Db) -> Incident | None:
    return db.find(Incident, "flapping")


def incident_grown_since(db: Db, time: datetime) -> Incident | None:
    return db.find(Incident, "grown >= ? ORDER BY id DESC", time)


def bring_along(tx: Tx, notice: Notification, faults: Sequence[Fault]) -> None:
    """What is unsent about these faults or their incident, and would come after the incident's
    new `notice`, goes as that does."""
    about = f'NOT urgent AND (incident = ? AND "to" = ? OR alarm IN {AMONG} OR loop IN {AMONG})'
    keys = to_json([fault.key for fault in faults if not fault.is_alert])
    loops = to_json([fault.loop for fault in faults if fault.is_alert])
    values, what = (notice.incident, to_json(notice.to), keys, loops), "joined an incident"
    changes = {"incident": notice.incident, "urgent": notice.urgent, "state": "pending"}
    unreleased = f"state IN ('pending', 'held') AND {about}"
    tx.set_all(Notification, what, unreleased, *values, due=None, **changes)
    if notice.urgent:
        sending = f"state = 'sending' AND {about}"
        copies = f"notification IN (SELECT id FROM notification WHERE {sending})"
        tx.sql(f"UPDATE OR REPLACE copy SET pressing = 1 WHERE {copies}", *values)
        tx.set_all(Notification, what, sending, *values, urgent=True)
