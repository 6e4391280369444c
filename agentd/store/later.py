"""Changes that wait in memory for the next commit, because a crash may as well lose them.

A commit writes some 30 KiB however little it changes, which wears out an SD card. Every commit
begins with what waits here, so a write always sees the rows as if nothing had waited.
"""

import sqlite3
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from agentd.store.db import Db, Jottings, Tx
from agentd.store.rows import Row
from agentd.store.tables import table
from agentd.support.clock import is_within

LONGEST_WAIT = timedelta(minutes=30)
MOST_JOTTED, MOST_POSTPONED = 250, 100  # rows and writes; the next commit must stay quick
BEGUN = "later"  # for `Hints`: something waits, where nothing did

Change = Callable[[Tx], None]
MayWait = Callable[[Any, dict[str, Any]], bool]  # given a row as it is, and its new values


class Postponed(NamedTuple):
    change: Change
    time: datetime
    cause: int | None


class Later:
    def __init__(self) -> None:
        self.jottings: Jottings = {}  # which reads show
        self.postponed: list[Postponed] = []  # which they do not
        self.since: datetime | None = None

    def is_due(self, now: datetime) -> bool:
        """Also after the clock was set back."""
        return self.since is not None and not is_within(LONGEST_WAIT, self.since, now)

    def has_room(self, now: datetime) -> bool:
        is_full = sum(map(len, self.jottings.values())) >= MOST_JOTTED
        return not (is_full or len(self.postponed) >= MOST_POSTPONED or self.is_due(now))

    def keep(self, jottings: Jottings) -> None:
        for kind, rows in jottings.items():
            for id, values in rows.items():
                self.jottings.setdefault(kind, {}).setdefault(id, {}).update(values)

    def write_jottings(self, tx: Tx) -> None:
        for kind, rows in self.jottings.items():
            for id, values in rows.items():
                tx.update(kind, id, values)

    def clear(self) -> None:
        self.jottings.clear()
        self.postponed.clear()
        self.since = None


class _MustBeWritten(Exception):
    pass


class Rehearsal(Tx):
    """A write that is tried on the reading connection, where any statement that writes fails."""

    def __init__(self, db: Db, now: datetime, may_wait: MayWait) -> None:
        super().__init__(db._connection, now, None, str)
        self._jottings, self._may_wait = db._jottings, may_wait
        self.noted: Jottings = {}

    def is_enough_for(self, change: Change) -> bool:
        """Whether all that it does may wait. That is then `noted`."""
        try:
            change(self)
        except (_MustBeWritten, sqlite3.DatabaseError):  # the real write will meet any true fault
            return False
        return True

    def set(self, row: Row, what: str = "", detail: str = "", /, **changes: Any) -> None:
        rows = table(type(row))
        old = rows.encode({name: getattr(row, name) for name in changes})
        compared = zip(changes, old, rows.encode(changes), strict=True)
        new = {name: value for name, before, value in compared if value != before}
        if what or (new and not self._may_wait(row, {name: changes[name] for name in new})):
            raise _MustBeWritten
        if new:
            self.noted.setdefault(type(row), {}).setdefault(row.id, {}).update(new)
        self.changed.update(f"{rows.name}.{name}" for name in new)
        vars(row).update(changes)
