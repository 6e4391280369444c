"""Items become events: the host decides what is new, and gives each its first verdict."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta

from agentd.core.errors import Transient
from agentd.core.kinds import Item
from agentd.core.rows import Action, Event, Loop
from agentd.core.settings import Settings
from agentd.core.text import clip, one_line, printable
from agentd.core.units import parse_duration
from agentd.store.db import Db, Tx
from agentd.watch import filters, wakes

MAX_TEXT = 100_000
ROW_BYTES = 256  # what an event costs on disk beyond its content


def seen(db: Db, loop: Loop, key: str) -> bool:
    return bool(db.value("SELECT 1 FROM seen WHERE loop = ? AND key = ?", loop.id, _hash(key)))


def remember(tx: Tx, loop: Loop, keys: Iterable[str]) -> bool:
    """Store `keys`, and say whether all of them were new."""
    insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
    return 0 not in [tx.sql(insert, loop.id, _hash(key)).rowcount for key in set(keys)]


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


def accept(tx: Tx, loop: Loop, items: Iterable[Item]) -> list[Event]:
    """Store the items that are new, and have those that pass the filter delivered."""
    events, backlog = [], 0
    for item in items:
        if remember(tx, loop, item.keys):
            event = appraise(tx, loop, item, tx.now)
            if event.state == "pending" and loop.release_at and wakes.returns(tx, loop, tx.now):
                event.state, event.reason = "held", wakes.excuse(loop)
            events.append(tx.add(event, event.state, loop.id))
            if event.state in ("pending", "held"):
                backlog += ROW_BYTES + len(event.text) + len(json.dumps(event.data))
    if backlog:
        tx.set(loop, backlog=loop.backlog + backlog)
        if loop.release_at is None:
            tx.set(loop, release_at=tx.now + parse_duration(loop.batch))
    return events


def appraise(db: Db, loop: Loop, item: Item, now: datetime) -> Event:
    """The event for `item`, with the verdict of the stages that cost nothing."""
    event = Event(
        loop=loop.id,
        key=one_line(item.keys[0], 500) if item.keys else secrets.token_hex(8),
        time=item.time or now,
        title=one_line(item.title, 1000),
        text=printable(clip(item.text, MAX_TEXT)),
        url=one_line(item.url, 4000),
        author=one_line(item.author, 500),
        data=item.data,
    )
    if item.skip:
        event.state, event.reason = "recorded", item.skip
    elif item.trace and (action := db.find(Action, "trace = ?", printable(item.trace))):
        event.state, event.reason = "filtered", f"the agent's own doing (action {action.id})"
    elif loop.when and (objection := filters.objection(loop.when, event)):
        event.state, event.reason = "filtered", objection
    elif loop.then == "record":
        event.state = "recorded"
    return event


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()
