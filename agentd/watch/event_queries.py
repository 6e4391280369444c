"""The queries for events, and for the examples that are made of them."""

from datetime import datetime
from typing import NamedTuple

from agentd.store.db import LAST, Condition, Db, Due, Span, Tx
from agentd.store.queries import search
from agentd.store.tables import to_time
from agentd.watch.rows import Event, EventState, Example

# Spelt as in their index, or SQLite would not use it.
_UNDELIVERED = "loop = ? AND state IN ('pending', 'held') AND unjudged IN (0, 1)"
_READY = "loop = ? AND state IN ('pending', 'held') AND unjudged = 0"
_UNDECIDED = "loop = ? AND state IN ('pending', 'held') AND unjudged = 1"
COUNTED_TIMES = Due(Event, "fired", "state = 'gathered'")
_COUNTED = "loop = ? AND state = 'gathered' AND fired NOTNULL"  # the others have yet to last
# An event from before the last briefing is new too, if it has got its verdict since.
_GATHERED = """loop = ?1 AND id >= ?2 AND state = 'recorded'
    AND (id > ?3 OR EXISTS (SELECT 1 FROM journal WHERE subject = event.id AND id > ?3))"""


def latest_events(db: Db, loop: int, most: int) -> list[Event]:
    return db.all(Event, "loop = ? ORDER BY id DESC LIMIT ?", loop, most)


def event_before(db: Db, loop: int, id: int) -> Event | None:
    return db.find(Event, "loop = ? AND id < ? ORDER BY id DESC", loop, id)


def latest_about(db: Db, loop: int, subject: str, after: int) -> Event | None:
    """The last that has its verdict."""
    where = "loop = ? AND id > ? AND subject = ? AND NOT unjudged ORDER BY id DESC"
    return db.find(Event, where, loop, after, subject)


def count_new_events(db: Db, after: int, since: datetime) -> int:
    return db.count(Event, "id > ? AND created >= ?", after, since)


def undelivered_events(db: Db, loop: int) -> list[Event]:
    return db.all(Event, _UNDELIVERED, loop)


def count_undelivered(db: Db, loop: int) -> int:
    return db.count(Event, _UNDELIVERED, loop)


def unjudged_events(db: Db, loop: int, most: int, shuffled: bool = False) -> list[Event]:
    order = "random()" if shuffled else "id"
    where = f"{_UNDECIDED} AND NOT unopened"
    return db.all(Event, f"{where} ORDER BY {order} LIMIT ?", loop, most)


def unopened_events(db: Db, loop: int, most: int) -> list[Event]:
    """Those with the most tries left come first."""
    where = f"{_UNDECIDED} AND unopened"
    return db.all(Event, f"{where} ORDER BY unopened DESC, id LIMIT ?", loop, most)


def counted_events(db: Db, loop: int, most: int) -> list[Event]:
    """The matches that wait for the rest of their count, oldest first."""
    return db.all(Event, f"{_COUNTED} ORDER BY id LIMIT ?", loop, most)


def count_counted(db: Db, loop: int) -> int:
    return db.count(Event, _COUNTED, loop)


def ready_events(db: Db, loop: int, most: int) -> list[Event]:
    """Those that have passed every test, and wait to be delivered."""
    return db.all(Event, f"{_READY} ORDER BY id LIMIT ?", loop, most)


def last_ready_events(db: Db, loop: int, through: int, most: int) -> list[Event]:
    return db.all(Event, f"{_READY} AND +id <= ? ORDER BY id DESC LIMIT ?", loop, through, most)[
        ::-1
    ]


def first_ready_event(db: Db, loop: int) -> int | None:
    first: int | None = db.value(f"SELECT min(id) FROM event WHERE {_READY}", loop)
    return first


def count_ready(db: Db, loop: int, through: int = LAST) -> int:
    return db.count(Event, f"{_READY} AND +id <= ?", loop, through)


def any_ready_is_urgent(db: Db, loop: int, through: int) -> bool:
    return db.exists(Event, f"{_READY} AND +id <= ? AND urgent", loop, through)


def hold_ready_events(tx: Tx, loop: int, reason: str) -> None:
    tx.set_all(Event, "held", f"{_READY} AND state = 'pending'", loop, state="held", reason=reason)


def deliver_ready_events(tx: Tx, loop: int, delivery: int, through: int) -> None:
    changes = {"state": "delivered", "reason": "", "delivery": delivery}
    tx.set_all(Event, "delivered", f"{_READY} AND +id <= ?", loop, through, **changes)


def shelve_undelivered(tx: Tx, loop: int, reason: str) -> None:
    _shelve(tx, _UNDELIVERED, loop, reason)


def shelve_undecided(tx: Tx, loop: int, reason: str) -> None:
    _shelve(tx, _UNDECIDED, loop, reason)


def shelve_counted(tx: Tx, loop: int, reason: str) -> None:
    _shelve(tx, _COUNTED, loop, reason)


def shelve_lasting(tx: Tx, loop: int, reason: str, faults: bool) -> None:
    where = "loop = ? AND state = 'gathered' AND fired ISNULL"
    _shelve(tx, where if faults else f"{where} AND fault IS NOT 1", loop, reason)


def _shelve(tx: Tx, where: str, loop: int, reason: str) -> None:
    changes = {"state": "recorded", "reason": reason, "unjudged": False, "unopened": 0}
    tx.set_all(Event, "recorded", where, loop, **changes)


def events_of(db: Db, delivery: int, most: int) -> list[Event]:
    """The first of those that went to this Run or notification."""
    return db.all(Event, "delivery = ? ORDER BY id LIMIT ?", delivery, most)


def count_events_of(db: Db, delivery: int | None, after: int = 0) -> int:
    return db.count(Event, "delivery = ? AND id > ?", delivery, after)


def first_events_by_loop(db: Db, delivery: int) -> dict[str, int]:
    query = """SELECT loop.name, min(event.id) FROM event JOIN loop ON loop.id = event.loop
        WHERE delivery = ? GROUP BY loop.id"""
    return dict(db.sql(query, delivery))


def count_events_by_loop(db: Db, delivery: int) -> dict[int, int]:
    return dict(db.sql("SELECT loop, count(*) FROM event WHERE delivery = ? GROUP BY 1", delivery))


def carry_events_over(tx: Tx, old: int, new: int, after: int) -> None:
    tx.set_all(Event, "carried over", "delivery = ? AND id > ?", old, after, delivery=new)


def events_behind(db: Db, id: int) -> list[Event]:
    """The event with this id, or those that led to this notification, directly or through a Run."""
    return db.all(Event, "id = ? OR delivery IN (?, ?) ORDER BY id LIMIT 20", id, id, _run(db, id))


def fired_behind(db: Db, notification: int, most: int) -> list[Event]:
    """Those of `events_behind` that fired, in any order."""
    where = "delivery IN (?, ?) AND fired NOTNULL LIMIT ?"
    return db.all(Event, where, notification, _run(db, notification), most)


class Firing(NamedTuple):
    """The latest of one sort, for one subject."""

    subject: str
    fault: bool
    is_silence: bool
    matter: str
    time: datetime
    event: int


def firings_behind(db: Db, notification: int, loop: int) -> list[Firing]:
    """Good news is left out, since it needs no answer."""
    query = """SELECT subject, coalesce(fault, 0), key GLOB 'silence:*', matter, max(created),
        max(id) FROM event WHERE delivery IN (?, ?) AND +loop = ? AND fired NOTNULL AND NOT good
        GROUP BY 1, 2, 3, 4"""
    rows = db.sql(query, notification, _run(db, notification), loop)
    return [
        Firing(subject, bool(fault), bool(is_silence), matter, to_time(time), id)
        for subject, fault, is_silence, matter, time, id in rows
    ]


def has_good_news(db: Db, loop: int, matter: str, after: int) -> bool:
    return db.exists(Event, "good AND loop = ? AND matter = ? AND id > ?", loop, matter, after)


def recovery_after(db: Db, loop: int, firing: Firing) -> Event | None:
    where = "loop = ? AND id > ? AND subject = ? AND fault = 0 ORDER BY id"
    return db.find(Event, where, loop, firing.event, firing.subject)


def latest_outages(db: Db, loop: int, subject: str, most: int) -> list[tuple[int, datetime, str]]:
    """The id, time and title of the events that began them, newest first."""
    query = """SELECT id, min(time, created), title FROM event INDEXED BY event_outage
        WHERE loop = ? AND subject = ? AND fault ORDER BY id DESC LIMIT ?"""
    return [(id, to_time(time), title) for id, time, title in db.sql(query, loop, subject, most)]


def first_heard_after(db: Db, loop: int, outage: int, subject: str) -> datetime | None:
    """When it ended: with the next word on its subject, or if it is a silence, with any match."""
    heard = "state NOT IN ('filtered', 'declined')" if subject else "subject = ''"
    query = f"SELECT created FROM event WHERE loop = ? AND id > ? AND {heard} ORDER BY id LIMIT 1"
    return db.time(query, loop, outage)


def delivery_before(db: Db, event: Event) -> int | None:
    """Where the last firing for its subject went."""
    where = "loop = ? AND id < ? AND subject = ? AND fired NOTNULL AND delivery NOTNULL"
    last = db.find(Event, f"{where} ORDER BY id DESC", event.loop, event.id, event.subject)
    return last.delivery if last else None


def _run(db: Db, notification: int) -> int | None:
    """The one that sent it."""
    cause = "(SELECT cause FROM journal WHERE id = ?)"
    run: int | None = db.value(f"SELECT run FROM action WHERE id = {cause}", notification)
    return run


def events_quoting(db: Db, run: int, needle: str, searched: int) -> list[Event]:
    """Among the Run's own, and the `searched` newest."""
    recent = "id IN (SELECT id FROM event ORDER BY id DESC LIMIT ?)"
    holding = "instr(url || ' ' || title || ' ' || text || ' ' || coalesce(data, ''), ?)"
    return db.all(
        Event, f"(delivery = ? OR {recent}) AND {holding} LIMIT 20", run, searched, needle
    )


def got_automatic_mail(db: Db, author: str, run: int, task: int | None, since: datetime) -> bool:
    """Whether such a mail from `author` woke this Run, or lately another of its Task."""
    runs = "SELECT id FROM run WHERE id = ? OR (task = ? AND created > ?)"
    where = f"delivery IN ({runs}) AND lower(author) = ? AND json_extract(data, '$.automatic')"
    return db.exists(Event, where, run, task, since, author)


def got_mail(db: Db, handle: str, run: int, task: int | None) -> bool:
    """Whether that mail woke this Run or its Task, through a Loop that no Task made or changed."""
    runs = "SELECT id FROM run WHERE id = ? OR task = ?"
    by_a_task = (
        "SELECT 1 FROM journal JOIN action ON action.id = journal.cause "
        "WHERE (journal.id = loop.id OR journal.subject = loop.id) AND action.task IS NOT NULL"
    )
    # The sender of a webhook could write any handle in its `data`.
    inboxes = f"SELECT id FROM loop WHERE kind = 'inbox' AND NOT EXISTS ({by_a_task})"
    where = f"delivery IN ({runs}) AND +loop IN ({inboxes}) AND json_extract(data, '$.handle') = ?"
    return db.exists(Event, where, run, task, handle)


def oldest_event_changed(db: Db, after: int) -> int:
    """Since the journal entry `after`, or else that id itself."""
    query = "SELECT min(+subject) FROM journal WHERE id > ? AND kind = 'event'"
    return min(int(db.value(query, after) or after), after)


def gathered_events(db: Db, loop: int, oldest: int, after: int, most: int) -> list[Event]:
    """What a `record` Loop has for a briefing, newest first."""
    return db.all(Event, f"{_GATHERED} ORDER BY id DESC LIMIT ?4", loop, oldest, after, most)


def count_gathered(db: Db, loop: int, oldest: int, after: int) -> int:
    return db.count(Event, _GATHERED, loop, oldest, after)


async def search_events(
    db: Db,
    span: Span,
    words: str = "",
    *,
    loop: int | None = None,
    delivery: int | None = None,
    state: EventState | None = None,
    after: int | None = None,
) -> list[Event]:
    """Those that hold every one of `words`, in any letter case. Newest first, or with `after`,
    oldest first."""
    conditions: list[Condition] = [
        ("loop = ?", loop),
        ("delivery = ?", delivery),
        ("state = ?", state),
    ]
    if state in ("pending", "held"):
        conditions.append(("state IN ('pending', 'held') AND unjudged IN (0, 1)",))  # their index
    text = "title || ' ' || author || ' ' || url || ' ' || text"
    return await search(db, Event, span, text, words, *conditions, after=after)


def example_for(db: Db, event: int) -> Example | None:
    return db.find(Example, "event = ?", event)


def examples_behind(db: Db, notification: int) -> list[Example]:
    """Those that were made of its events."""
    where = "(SELECT delivery FROM event WHERE id = example.event) IN (?, ?)"
    return db.all(Example, where, notification, _run(db, notification))


def examples_page(db: Db, span: Span, loop: int | None) -> list[Example]:
    return db.page(Example, span, ("loop = ?", loop))


def has_titles_from_name(db: Db, loop: int, name: str) -> bool:
    """Whether one of a webhook's latest events is a ping, which has no title of its own."""
    query = """SELECT 1
        FROM (SELECT title, data FROM event WHERE loop = ? ORDER BY id DESC LIMIT 50)
        WHERE title GLOB ? OR json_extract(data, '$.ping') IS NOT NULL"""
    return bool(db.value(query, loop, f"* {name}"))
