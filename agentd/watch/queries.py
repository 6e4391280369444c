"""The queries for Loops, and for what they count: keys, wakes and the funnel."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from agentd.store.db import ALL, AMONG, Condition, Db, Due, Span, Tx
from agentd.store.queries import holding
from agentd.store.tables import to_json, to_time
from agentd.watch.rows import Loop, LoopState, State

WATCHING = "state IN ('active', 'failing')"
_TAGGED = "? IN (SELECT value FROM json_each(tags))"
_TROUBLED = """state = 'failing' OR (state = 'active' AND (
    (silent AND (silence_words != '' OR silence NOT GLOB '*:*'))
    OR (kind = 'probe' AND json_extract(reading, '$.data.new') != 'up')
    OR (states AND EXISTS (SELECT 1 FROM state WHERE state.loop = loop.id AND fault))))"""
LOOP_SNOOZES = Due(Loop, "resume_at")
COUNT_LAPSES = Due(Loop, "lapse_at")
LOOP_TIMES = (
    COUNT_LAPSES,
    Due(Loop, "last_check"),
    Due(Loop, "next_check"),
    Due(Loop, "open_at"),
    Due(Loop, "judge_at"),
    Due(Loop, "release_at"),
)
MOST_QUEUED = 200  # Runs of one Loop's `do`; further events wait
HASH_BYTES = 10  # short keys share pages, and a billion of them are still unlikely to collide


class LoopFigures(NamedTuple):
    name: str
    failures: int
    last_check: float | None  # as a timestamp
    backlog: int


def loop_figures(db: Db) -> list[LoopFigures]:
    query = "SELECT id, name, failures, last_check, backlog FROM loop WHERE state != 'ended'"
    jotted = db.jotted(Loop, "last_check")
    return [
        LoopFigures(name, failures, jotted.get(id, checked), backlog)
        for id, name, failures, checked, backlog in db.sql(query)
    ]


def live_loop(db: Db, name: str) -> Loop | None:
    return db.find(Loop, "name = ? AND state != 'ended'", name)


def live_loops(db: Db, most: int = ALL) -> list[Loop]:
    """Newest first."""
    return db.all(Loop, "state != 'ended' ORDER BY id DESC LIMIT ?", most)


def loops_in_trouble_first(db: Db, most: int) -> list[Loop]:
    order = f"state != 'failing', ({_TROUBLED}) IS NOT TRUE, NOT backlog, id DESC"
    return db.all(Loop, f"state != 'ended' ORDER BY {order} LIMIT ?", most)


def loops_page(
    db: Db,
    span: Span,
    state: LoopState | None,
    ended: bool,
    tag: str | None = None,
    words: str = "",
    troubled: bool = False,
) -> list[Loop]:
    text = "name || ' ' || coalesce(about, '') || ' ' || watching || ' ' || tags || mentions"
    conditions: list[Condition] = [
        ("state = ?", state),
        ("state != ?", None if ended else "ended"),
        (_TAGGED, tag),
        *holding(text, words),
        *[(_TROUBLED,)] * troubled,
    ]
    return db.page(Loop, span, *conditions)


def count_troubled(db: Db) -> int:
    return db.count(Loop, _TROUBLED)


def has_fault(db: Db, loop: int) -> bool:
    return bool(_states(db, "loop = ? AND fault LIMIT 1", loop))


def turns_of(db: Db, loop: int, most: int) -> list[tuple[datetime, str]]:
    """The last times at which it stopped or began watching, oldest first."""
    turns = "'paused', 'snoozed', 'failing', 'ended', 'resumed', 'recovered'"
    query = f"""SELECT created, what FROM journal WHERE subject = ? AND what IN ({turns})
        ORDER BY id DESC LIMIT ?"""
    return [(to_time(time), what) for time, what in db.sql(query, loop, most)][::-1]


def loops_tagged(db: Db, tag: str) -> list[Loop]:
    return db.all(Loop, f"state != 'ended' AND {_TAGGED} ORDER BY name", tag)


def tag_counts(db: Db) -> dict[str, int]:
    """How many live Loops have each tag."""
    query = "SELECT tag.value, count(*) FROM loop, json_each(tags) tag WHERE state != 'ended'"
    return dict(db.sql(f"{query} GROUP BY 1 ORDER BY 1"))


def loops_of(db: Db, task: int | None, ended: bool = False) -> list[Loop]:
    return db.all(Loop, "task = ? AND (? OR state != 'ended') ORDER BY id", task, ended)


def loops_that_may_wake(db: Db, task: int) -> Iterator[Loop]:
    """Read only as far as they are asked for, since a Task may have thousands."""
    waking = """"then" != 'notify' AND ("then" != 'record' OR silent_at NOTNULL OR silent)"""
    return db.each(Loop, f"task = ? AND {waking}", task)


def loops_with_a_reading(db: Db, task: int | None) -> list[Loop]:
    return db.all(Loop, "task = ? AND (current != '' OR error != '')", task)


def live_loops_of_kind(db: Db, *kinds: str) -> list[Loop]:
    return db.all(Loop, f"kind IN {AMONG} AND state != 'ended'", to_json(kinds))


def has_judged_loop(db: Db) -> bool:
    return db.exists(Loop, "ask != '' AND state != 'ended'")


def count_falling_silent(db: Db, by: datetime, but: int, most: int) -> int:
    """Of the other Loops, those whose silence is due by then. Each has a check at that time."""
    query = "SELECT id FROM loop WHERE next_check <= ?1 AND +silent_at <= ?1 AND id != ?2 LIMIT ?3"
    return len(db.column(query, by, but, most))


def failing_loops(db: Db) -> list[Loop]:
    return db.all(Loop, "state = 'failing'")


def loops_reading(db: Db, name: str) -> list[Loop]:
    """Those whose filter names this Loop's value."""
    where = "reads != '[]' AND state IN ('active', 'failing', 'paused') AND instr(reads, ?)"
    return [
        db.get(Loop, id)
        for id in db.column(
            f"SELECT id FROM loop INDEXED BY loop_reads WHERE {where}", to_json(name)
        )
    ]


def loops_with_do(db: Db) -> list[Loop]:
    return db.all(Loop, """"do" != '[]' AND state != 'ended' ORDER BY +id""")


def listening_loops(db: Db) -> list[Loop]:
    return db.all(Loop, f"listens AND +{WATCHING}")


def loop_at_hook(db: Db, hook: str) -> Loop | None:
    return db.find(Loop, "hook = ? AND state != 'ended'", hook)


def live_hooks(db: Db) -> list[str]:
    return db.column("SELECT hook FROM loop WHERE hook IS NOT NULL AND state != 'ended'")


def owners_sources_holding(db: Db, needle: str) -> list[str]:
    """Of the Loops that the owner made, and not the model."""
    where = "private_hosts IS NULL AND instr(lower(source), ?)"
    return db.column(f"SELECT source FROM loop WHERE {where}", needle)


def loops_behind(db: Db, delivery: int) -> list[Loop]:
    """Those whose events went to this Run or notification."""
    return db.all(Loop, "id IN (SELECT loop FROM event WHERE delivery = ?)", delivery)


def loops_that_woke(db: Db, run: int) -> list[Loop]:
    """This Run, or those whose work it has taken over."""
    first = "(SELECT coalesce(since, id) FROM run WHERE id = ?1)"
    runs = f"SELECT id FROM run WHERE id BETWEEN {first} AND ?1 AND coalesce(since, id) = {first}"
    return db.all(Loop, f"id IN (SELECT loop FROM event WHERE delivery IN ({runs}))", run)


def has_briefing(db: Db) -> bool:
    return bool(db.count(Loop, """state != 'ended' AND "then" = 'brief'"""))


def loops_to_brief(db: Db, briefing: Loop) -> list[Loop]:
    """Those with a tag that it covers; or else its Task's, if that has `record` Loops; or else all.

    One that has used up its `times` may hold the very event that it was made for.
    """
    alive = "state != 'ended' AND silence IS NULL"
    has_own = db.count(Loop, f"""{alive} AND "then" = 'record' AND task = ?""", briefing.task)
    where = """(state != 'ended' OR fired >= times) AND silence IS NULL
        AND ("then" = 'record' OR current != '') AND (NOT ? OR task = ?) ORDER BY name"""
    found = db.all(Loop, where, has_own and not briefing.covers, briefing.task)
    return [loop for loop in found if not briefing.covers or {*briefing.covers} & {*loop.tags}]


def loops_to_check(db: Db, now: datetime) -> list[int]:
    """Those that may hang go last. After a host's pause, those that it left out go first."""
    jotted, time = db.jotted(Loop, "next_check"), now.timestamp()
    stored = db.sql(
        "SELECT failures > 0, next_check, last_check, id FROM loop WHERE next_check <= ?", now
    )
    due = [(fails, at, last or 0, id) for fails, at, last, id in stored if id not in jotted]
    due += [(False, at, 0, id) for id, at in jotted.items() if at <= time]
    return [id for *_, id in sorted(due)]


def routine_sources(db: Db, ids: Iterable[int]) -> dict[int, str]:
    """Of those that are polled and not urgent."""
    where = f"id IN {AMONG} AND every IS NOT NULL AND NOT urgent"
    return {
        row[0]: row[1]
        for row in db.sql(f"SELECT id, source FROM loop WHERE {where}", to_json([*ids]))
    }


def polled_before(db: Db, time: datetime, words: str) -> list[Loop]:
    """Those with `words` in their source."""
    where = "next_check < ? AND every IS NOT NULL AND instr(lower(source), ?)"
    return db.all(Loop, where, time, words)


def no_longer_watching(db: Db, ids: Iterable[int]) -> list[int]:
    return db.column(f"SELECT id FROM loop WHERE id IN {AMONG} AND NOT {WATCHING}", to_json([*ids]))


def next_check_after(db: Db, now: datetime) -> datetime | None:
    """It may be too early, where a jotted time has replaced a stored one that has yet to come."""
    stored = db.value("SELECT min(next_check) FROM loop WHERE next_check > ?", now)
    times, time = (stored or 0, *db.jotted(Loop, "next_check").values()), now.timestamp()
    first = min((at for at in times if at > time), default=None)
    return to_time(first) if first else None


def last_poll(db: Db) -> datetime | None:
    query = "SELECT max(last_check) FROM loop WHERE state = 'active' AND every IS NOT NULL"
    last = max([db.value(query) or 0, *db.jotted(Loop, "last_check").values()])
    return to_time(last) if last else None


def count_checked(tx: Tx, since: datetime) -> int:
    return tx.count(Loop, "last_check >= ? AND failures = 0", since)


def count_overdue(db: Db, at: datetime, or_failing: bool = False) -> int:
    due = to_json(loops_to_check(db, at))
    return db.count(Loop, f"(id IN {AMONG} OR (? AND failures)) AND {WATCHING}", due, or_failing)


def loops_to_open(db: Db, now: datetime, most: int) -> list[Loop]:
    return db.all(Loop, "open_at <= ? AND state != 'paused' ORDER BY open_at LIMIT ?", now, most)


def next_opening_after(db: Db, now: datetime) -> datetime | None:
    return db.time("SELECT min(open_at) FROM loop WHERE open_at > ?", now)


def loops_to_judge(db: Db, now: datetime, most: int) -> list[Loop]:
    return db.all(Loop, "judge_at <= ? AND state != 'paused' ORDER BY judge_at LIMIT ?", now, most)


def next_judging_after(db: Db, now: datetime) -> datetime | None:
    return db.time("SELECT min(judge_at) FROM loop WHERE judge_at > ?", now)


def loops_whose_judge_failed(db: Db) -> list[Loop]:
    return db.all(Loop, "judge_at IS NOT NULL AND judge_failures")


def loops_to_release(db: Db, now: datetime) -> list[Loop]:
    """Events wait for a Task that is paused or in mid-Run, and then come to it together.

    Shifts follow each other with no gap, so there the events get a Run in line behind the shift.
    """
    free = f"""state != 'paused' AND {MOST_QUEUED} >
        (SELECT count(*) FROM run WHERE run.loop = loop.id AND run.state != 'ended')
        AND ("then" = 'notify' OR ("then" = 'record' AND silence IS NULL) OR NOT (
        EXISTS (SELECT 1 FROM task WHERE id = loop.task AND paused)
        OR EXISTS (SELECT 1 FROM run WHERE task = loop.task AND state = 'ready'
            AND (role != 'worker' OR EXISTS (SELECT 1 FROM event WHERE delivery = run.id)))))"""
    return db.all(Loop, f"release_at <= ? AND {free} ORDER BY release_at LIMIT 100", now)


def next_release_after(db: Db, now: datetime) -> datetime | None:
    return db.time("SELECT min(release_at) FROM loop WHERE release_at > ?", now)


_STATE = "subject, since, waiting, told, fault"


def _states(db: Db, where: str, *values: object) -> list[State]:
    rows = db.sql(f"SELECT {_STATE} FROM state WHERE {where}", *values)
    return [State(s, to_time(since), waiting, bool(t), bool(f)) for s, since, waiting, t, f in rows]


def state_of(db: Db, loop: int, subject: str, fault: bool) -> State | None:
    return next(
        iter(_states(db, "loop = ? AND subject = ? AND fault = ?", loop, subject, fault)), None
    )


def oldest_state(db: Db, loop: int, waiting: bool) -> State | None:
    where = f"loop = ? AND waiting IS {'NOT ' * waiting}NULL ORDER BY since LIMIT 1"
    return next(iter(_states(db, where, loop)), None)


def states_waiting(db: Db, loop: int, since: datetime) -> list[State]:
    """Those that have not fired, and began no later than `since`."""
    return _states(
        db, "loop = ? AND waiting IS NOT NULL AND since <= ? ORDER BY since", loop, since
    )


def has_told_state(db: Db, loop: int) -> bool:
    return bool(_states(db, "loop = ? AND told LIMIT 1", loop))


def keep_state(tx: Tx, loop: int, state: State) -> None:
    tx.sql(f"INSERT OR REPLACE INTO state (loop, {_STATE}) VALUES (?, ?, ?, ?, ?, ?)", loop, *state)


def drop_state(tx: Tx, loop: int, state: State) -> None:
    where = "loop = ? AND subject = ? AND fault = ?"
    tx.sql(f"DELETE FROM state WHERE {where}", loop, state.subject, state.fault)


def drop_states(tx: Tx, loop: int, faults: bool, told: bool) -> int:
    """Those of its filter, and with `faults` the others too. Without `told`, only those of which
    the owner has not heard. Returns how many."""
    where = "loop = ? AND (? OR NOT fault) AND (? OR NOT told)"
    return tx.sql(f"DELETE FROM state WHERE {where}", loop, faults, told).rowcount


def add_point(tx: Tx, loop: int, value: float, most: int) -> None:
    number = (tx.value("SELECT max(number) FROM point WHERE loop = ?", loop) or 0) + 1
    tx.sql("INSERT INTO point VALUES (?, ?, ?, ?)", loop, number, tx.now, value)
    tx.sql("DELETE FROM point WHERE loop = ? AND number <= ?", loop, number - most)


def points_of(db: Db, loop: int) -> list[tuple[datetime, float]]:
    rows = db.sql("SELECT time, value FROM point WHERE loop = ? ORDER BY number", loop)
    return [(to_time(time), value) for time, value in rows]


def extremes_since(db: Db, loop: int, since: datetime) -> tuple[float | None, float | None]:
    """The value that held at that time counts too."""
    query = """SELECT min(value), max(value) FROM point WHERE loop = ?1 AND number >= coalesce(
        (SELECT max(number) FROM point WHERE loop = ?1 AND time <= ?2), 0)"""
    [(lowest, highest)] = db.sql(query, loop, since)
    return lowest, highest


def drop_points(tx: Tx, loop: int) -> None:
    tx.sql("DELETE FROM point WHERE loop = ?", loop)


def has_seen(db: Db, loop: int, hashed: bytes) -> bool:
    return bool(db.value("SELECT 1 FROM seen WHERE loop = ? AND key = ?", loop, hashed))


def add_seen(tx: Tx, loop: int, hashes: Iterable[bytes]) -> set[bytes]:
    """Returns those that are new. They go in as one blob, which is quicker than one by one."""
    places = f"""WITH RECURSIVE place (at) AS (
        SELECT 1 UNION ALL
        SELECT at + {HASH_BYTES} FROM place WHERE at + {HASH_BYTES} < length(?2))"""
    key = f"substr(?2, at, {HASH_BYTES})"
    known = f"{places} SELECT key FROM place CROSS JOIN seen WHERE loop = ?1 AND key = {key}"
    insert = f"{places} INSERT OR IGNORE INTO seen SELECT ?1, {key} FROM place"
    if new := set(hashes):
        new.difference_update(tx.column(known, loop, b"".join(new)))
    if new:  # so a check that finds only what it knows need not be a write
        tx.sql(insert, loop, b"".join(new))
    return new


def nth_last_wake(db: Db, loop: int, since: datetime, n: int) -> datetime | None:
    query = "SELECT time FROM wake WHERE loop = ? AND time > ? ORDER BY time DESC LIMIT 1 OFFSET ?"
    return db.time(query, loop, since, n - 1)


def count_wakes(db: Db, loop: int, since: datetime) -> int:
    return int(db.value("SELECT count(*) FROM wake WHERE loop = ? AND time > ?", loop, since))


def add_wake(tx: Tx, loop: int, expired: datetime) -> None:
    tx.sql("DELETE FROM wake WHERE loop = ? AND time <= ?", loop, expired)
    tx.sql("INSERT INTO wake VALUES (?, ?)", loop, tx.now)


def forget_wakes(tx: Tx, loop: int) -> None:
    tx.sql("DELETE FROM wake WHERE loop = ?", loop)


def move_future_starts_to_now(tx: Tx) -> None:
    tx.sql("UPDATE state SET since = ?1 WHERE since > ?1", tx.now)
    tx.sql("UPDATE wake SET time = ?1 WHERE time > ?1", tx.now)


def add_to_funnel(tx: Tx, loop: int, events: int, stages: Sequence[bool]) -> None:
    """`stages`: whether those events were fresh, matched and judged."""
    insert = """INSERT INTO funnel VALUES (?1, ?2, ?3, ?3 * ?4, ?3 * ?5, ?3 * ?6, 0, 0)
        ON CONFLICT DO UPDATE SET seen = seen + ?3, fresh = fresh + excluded.fresh,
            matched = matched + excluded.matched, judged = judged + excluded.judged"""
    tx.sql(insert, loop, tx.now.timestamp() // 3600, events, *stages)


def funnel_between(db: Db, loop: int, start: datetime, end: datetime) -> list[int]:
    """How many events were seen, fresh, matched and judged, woke a Task, and were told."""
    [sums] = db.sql(
        "SELECT sum(seen), sum(fresh), sum(matched), sum(judged), sum(woke), sum(told) "
        "FROM funnel WHERE loop = ? AND hour >= ? AND hour < ?",
        *(loop, start.timestamp() // 3600, end.timestamp() // 3600),
    )
    return [count or 0 for count in sums]
