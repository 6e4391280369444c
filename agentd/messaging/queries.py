"""The queries for chat, notifications, alarms and channels."""

from collections.abc import Sequence
from datetime import datetime

from agentd.messaging.rows import (
    Alarm,
    ChannelState,
    ChatMessage,
    Copy,
    Lane,
    Notification,
    NotificationKind,
    Post,
    Unheard,
)
from agentd.runs.rows import Run
from agentd.store.db import ALL, LAST, WITHIN, Condition, Db, Due, Period, Span, Tx
from agentd.store.queries import SET_BACK, holding, search

ALARM_EXPIRIES = Due(Alarm, "expires")
PAIRING_EXPIRIES = Due(ChannelState, "code_expires")
CHANNEL_DELAYS = (Due(ChannelState, "send_at"), Due(ChannelState, "receive_at"))
# Spelt as in their indexes, or SQLite would not use those.
_UNSENT, _SENDING = "state IN ('pending', 'held')", "state = 'sending'"
_HELD = f"{_UNSENT} AND state = 'held'"
_UNTOLD = "alarm != '' AND state IN ('pending', 'held', 'sending')"
_OPEN = "life IN ('firing', 'snoozed')"
_ALERT = "(kind = 'health' OR (kind = 'news' AND follows IS NULL))"
_UNREAD = f"{_ALERT} AND read IS NULL"
_WORDS = "text || ' ' || coalesce((SELECT name FROM loop WHERE id = notification.loop), '')"
_TOLD = f"{WITHIN} AND kind != 'reply' AND approval IS NULL AND follows IS NULL"


def replies_of(db: Db, run: int) -> list[ChatMessage]:
    return db.all(ChatMessage, "run = ?", run)


def messages_up_to(db: Db, message: int | None, most: int) -> list[ChatMessage]:
    """What was said before it, with the replies to that. Newest first."""
    return db.all(ChatMessage, "coalesce(run, id + 1) <= ? ORDER BY id DESC LIMIT ?", message, most)


def messages_after(db: Db, id: int, most: int) -> list[ChatMessage]:
    return db.all(ChatMessage, "id > ? ORDER BY id LIMIT ?", id, most)


def count_messages_after(db: Db, id: int) -> int:
    return db.count(ChatMessage, "id > ?", id)


def owners_messages_holding(db: Db, needle: str) -> list[str]:
    return db.column(
        "SELECT text FROM message WHERE role = 'owner' AND instr(lower(text), ?)", needle
    )


def chat_is_tainted(db: Db, before: int) -> bool:
    """Whether a tainted Run wrote one of the last 100 replies."""
    recent = "SELECT * FROM message WHERE run < ? ORDER BY id DESC LIMIT 100"
    tainted = "(SELECT taint FROM run WHERE id = message.run) != '[]'"
    return bool(db.value(f"SELECT 1 FROM ({recent}) AS message WHERE {tainted}", before))


def notifications_page(
    db: Db,
    span: Span,
    task: int | None = None,
    kind: NotificationKind | None = None,
    replies: bool = True,
) -> list[Notification]:
    hidden = None if replies else "reply"
    return db.page(
        Notification, span, ("task = ?", task), ("kind = ?", kind), ("kind != ?", hidden)
    )


async def search_notifications(
    db: Db, span: Span, words: str, only: str | None, read_since: datetime | None
) -> list[Notification]:
    """Newest first. The name of its Loop counts among a notification's words."""
    conditions: list[Condition] = [(_ALERT,)] if only else []
    if only == "open":
        conditions.append((f"id IN (SELECT id FROM notification WHERE {_OPEN})",))
    elif only == "unread" and words:
        conditions.append(("read IS NULL OR read >= ?", read_since or LAST))
    elif only == "unread":  # the same, by the index
        still = f"SELECT id FROM notification WHERE {_UNREAD} AND id < ? ORDER BY id DESC LIMIT ?"
        since = f"SELECT id FROM notification WHERE {_ALERT} AND read >= ?"
        either = f"id IN (SELECT id FROM ({still}) UNION ALL {since})"
        conditions.append((either, span.before or LAST, span.most, read_since or LAST))
    return await search(db, Notification, span, _WORDS, words, *conditions)


def returned_alerts(
    db: Db, start: datetime | None, end: datetime | None, words: str
) -> list[Notification]:
    """Those whose snooze ended from `start` on and before `end`."""
    within = "id IN (SELECT id FROM notification WHERE returned >= ? AND returned < ?)"
    return db.page(
        Notification, Span(ALL), (within, start or 0, end or LAST), *holding(_WORDS, words)
    )


def count_unread_alerts(db: Db, most: int = ALL) -> int:
    unread = f"SELECT 1 FROM notification WHERE {_UNREAD} LIMIT ?"
    return int(db.value(f"SELECT count(*) FROM ({unread})", most))


def read_alerts(tx: Tx, through: int | None) -> int:
    """Mark them as read, and say how many there were."""
    query = f"UPDATE notification SET read = ? WHERE {_UNREAD} AND id <= ?"
    tx.changed.add("notification.read")
    return tx.sql(query, tx.now, through or LAST).rowcount


def first_due_notification(db: Db, now: datetime) -> Notification | None:
    return db.find(Notification, f"{_UNSENT} AND coalesce(due, 0) <= ? ORDER BY +id", now)


def held_and_due(db: Db, kind: NotificationKind, now: datetime, most: int) -> list[Notification]:
    where = f"{_HELD} AND kind = ? AND coalesce(due, 0) <= ? ORDER BY +id LIMIT ?"
    return db.all(Notification, where, kind, now, most)


def next_hold_ends(db: Db) -> datetime | None:
    return db.time(f"SELECT min(due) FROM notification WHERE {_HELD}")


def weigh_held_again(tx: Tx) -> None:
    tx.set_all(Notification, "weighed again", _HELD, state="pending", due=None)


def count_held(db: Db) -> int:
    return db.count(Notification, _HELD)


def unsent_of(db: Db, loop: int) -> list[Notification]:
    """A Loop's alerts that are held back or on their way, newest first."""
    unsent = """SELECT id FROM notification WHERE state IN ('pending', 'held')
        UNION ALL SELECT id FROM notification WHERE state = 'sending'"""
    return db.all(Notification, f"id IN ({unsent}) AND +loop = ? ORDER BY id DESC", loop)


def count_unsent(db: Db) -> int:
    return db.count(Notification, _UNSENT) + db.count(Notification, _SENDING)


def count_interruptions(db: Db, since: datetime, until: datetime) -> int:
    where = "sent >= ? AND sent < ? AND kind = 'news' AND NOT urgent AND follows IS NULL"
    query = f"SELECT count(DISTINCT coalesce(digest, id)) FROM notification WHERE {where}"
    return int(db.value(query, since, until))


def lanes_in_use(db: Db) -> list[Lane]:
    """One seek for each, however long it is."""
    query = "SELECT channel, bond FROM copy WHERE {} ORDER BY channel, bond LIMIT 1"
    lanes: list[Lane] = []
    found = db.sql(query.format("1")).fetchall()
    while found:
        lanes.append(lane := Lane(*found[0]))
        found = (
            db.sql(query.format("channel = ? AND bond > ?"), *lane).fetchall()
            or db.sql(query.format("channel > ?"), lane.channel).fetchall()
        )
    return lanes


def copies_in(db: Db, lane: Lane, most: int) -> list[Copy]:
    return _copies(db, "channel = ? AND bond = ? ORDER BY pressing DESC LIMIT ?", *lane, most)


def first_copies(db: Db, lanes: Sequence[Lane], pressing: bool, most: int) -> list[Copy]:
    where = "channel = ? AND bond = ? AND pressing = ? ORDER BY notification LIMIT ?"
    found = (copy for lane in lanes for copy in _copies(db, where, *lane, pressing, most))
    return sorted(found, key=lambda copy: copy.notification)[:most]


def copies_of(db: Db, notification: int) -> list[Copy]:
    return _copies(db, "notification = ?", notification)


def add_copy(tx: Tx, copy: Copy) -> None:
    tx.sql("INSERT OR IGNORE INTO copy VALUES (?, ?, ?, ?)", *copy.lane, *copy[1:])


def drop_copy(tx: Tx, copy: Copy) -> None:
    where = "channel = ? AND bond = ? AND pressing = ? AND notification = ?"
    tx.sql(f"DELETE FROM copy WHERE {where}", *copy.lane, *copy[1:])


def _copies(db: Db, where: str, *values: object) -> list[Copy]:
    rows = db.sql(f"SELECT channel, bond, pressing, notification FROM copy WHERE {where}", *values)
    return [Copy(Lane(name, bond), bool(pressing), id) for name, bond, pressing, id in rows]


def waiting_about(db: Db, alarm: str) -> list[Notification]:
    """What has yet to be said of an alarm, oldest first."""
    return db.all(Notification, f"{_UNTOLD} AND alarm = ? ORDER BY id", alarm)


def last_waiting_about(db: Db, alarm: str) -> Notification | None:
    return db.find(Notification, f"{_UNTOLD} AND alarm = ? ORDER BY id DESC", alarm)


def notifications_asking(db: Db, approval: int) -> list[Notification]:
    return db.all(Notification, "approval = ?", approval)


def notifications_following(db: Db, id: int) -> list[Notification]:
    return db.all(Notification, "id > ?1 AND follows = ?1", id)


def notifications_caused_by(db: Db, id: int) -> list[Notification]:
    return db.all(
        Notification, "id IN (SELECT id FROM journal WHERE cause = ? AND kind != 'event')", id
    )


def run_that_caused(db: Db, notification: int) -> Run | None:
    """Itself, or through one of its actions."""
    cause = "(SELECT cause FROM journal WHERE id = ?1)"
    where = f"id = coalesce((SELECT run FROM action WHERE id = {cause}), {cause})"
    return db.find(Run, where, notification)


def latest_told(db: Db, period: Period, most: int) -> list[Notification]:
    """All but replies, reminders and requests for approval."""
    return db.all(Notification, f"{_TOLD} ORDER BY id DESC LIMIT ?4", *period, most)


def count_told(db: Db, period: Period) -> int:
    return db.count(Notification, _TOLD, *period)


def open_alerts(db: Db, most: int = ALL) -> list[Notification]:
    """The newest, oldest first."""
    return db.all(Notification, f"{_OPEN} ORDER BY +id DESC LIMIT ?", most)[::-1]


def firing_alerts(db: Db, most: int) -> list[Notification]:
    """The open ones that are not snoozed, newest first."""
    return db.all(Notification, f"{_OPEN} AND life = 'firing' ORDER BY +id DESC LIMIT ?", most)


def count_firing_alerts(db: Db) -> int:
    return db.count(Notification, f"{_OPEN} AND life = 'firing'")


def count_open_alerts(db: Db) -> int:
    return db.count(Notification, _OPEN)


def open_alerts_of(db: Db, loop: int | None) -> list[Notification]:
    """Oldest first, and without its faults."""
    return db.all(Notification, f"{_OPEN} AND loop = ? AND kind = 'news' ORDER BY +id", loop)


def move_future_reminders_to_now(tx: Tx) -> None:
    ahead = f"{_OPEN} AND coalesce(reminded, sent) > ?"
    tx.set_all(Notification, SET_BACK, ahead, tx.now, reminded=tx.now)


def snooze_of(db: Db, loop: int | None) -> datetime | None:
    """When the last of its snoozed alerts returns."""
    where = f"{_OPEN} AND loop = ? AND kind = 'news'"
    return db.time(f"SELECT max(snoozed_until) FROM notification WHERE {where}", loop)


def unsent_reminders_of(db: Db, alert: int) -> list[Notification]:
    where = "follows = ? AND state IN ('pending', 'held', 'sending') AND kind = 'news'"
    return db.all(Notification, where, alert)


def weigh_held_of(tx: Tx, loop: int) -> None:
    where = f"{_HELD} AND loop = ?"
    tx.set_all(Notification, "weighed again", where, loop, state="pending", due=None)


def alarm_keyed(db: Db, key: str) -> Alarm | None:
    return db.find(Alarm, "key = ?", key)


def alarms_matching(db: Db, key: str = "*", most: int = ALL) -> list[Alarm]:
    """The key may be made with "*" in place of its subject."""
    return db.all(Alarm, "key GLOB ? ORDER BY id LIMIT ?", key, most)


def alarm_was_told(db: Db, key: str, since: datetime) -> bool:
    recent = "id IN (SELECT id FROM notification ORDER BY id DESC LIMIT 200)"
    where = f"{recent} AND alarm = ? AND NOT recovery AND created > ?"
    return db.exists(Notification, where, key, since)


def last_told_of(db: Db, key: str) -> int | None:
    """The id of the alarm's latest notification, if that is a recent one."""
    recent = "SELECT id, alarm FROM notification ORDER BY id DESC LIMIT 200"
    id: int | None = db.value(f"SELECT max(id) FROM ({recent}) WHERE alarm = ?", key)
    return id


def channel_named(db: Db, name: str, kind: str) -> ChannelState | None:
    return db.find(ChannelState, "name = ? AND kind = ?", name, kind)


def post_at(db: Db, channel: int, reference: str | None) -> Post | None:
    return db.find(Post, "channel = ? AND reference = ? ORDER BY id DESC", channel, reference)


def latest_posts(db: Db, channel: int, most: int) -> list[Post]:
    return db.all(Post, "channel = ? ORDER BY id DESC LIMIT ?", channel, most)


def owner_wrote_after(db: Db, channel: int, id: int) -> bool:
    return db.exists(ChatMessage, "id > ? AND channel = ?", id, channel)


def stale_post(db: Db, channel: int) -> Post | None:
    return db.find(Post, "channel = ? AND stale", channel)


def was_received(db: Db, channel: int, key: str) -> bool:
    return bool(db.value("SELECT 1 FROM heard WHERE channel = ? AND key = ?", channel, key))


def add_received(tx: Tx, channel: int, key: str) -> bool:
    """Whether it is new."""
    return bool(tx.sql("INSERT OR IGNORE INTO heard VALUES (?, ?)", channel, key).rowcount)


def first_unheard(db: Db) -> Unheard | None:
    return db.find(Unheard, "id = (SELECT min(id) FROM unheard)")


def count_unheard(db: Db, channel: int) -> int:
    return int(db.sql("SELECT count(*) FROM unheard WHERE channel = ?", channel).fetchone()[0])


def held_notice(db: Db, alarm: str) -> Notification | None:
    return next(iter(db.all(Notification, "state = 'held' AND alarm = ? LIMIT 1", alarm)), None)
