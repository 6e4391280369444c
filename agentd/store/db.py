"""Reading rows, and changing them inside a transaction."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, TypeVar, cast

from agentd.core.errors import NotFound
from agentd.store.rows import Row
from agentd.store.tables import R, table, to_time

T = TypeVar("T")
Condition = tuple[Any, ...]  # SQL, and then its values
Jottings = dict[type[Row], dict[int, dict[str, Any]]]  # columns as they are to be stored, by id

ALL = -1  # as a limit
LAST = 2**63 - 1  # past every id
AMONG = "(SELECT value FROM json_each(?))"  # takes a list, as JSON
WITHIN = "created >= ?1 AND created <= ?2 AND (?3 IS NULL OR task = ?3)"  # takes a `Period`


class Span(NamedTuple):
    """The newest rows, or the newest before an id."""

    most: int = ALL
    before: int | None = None


class Period(NamedTuple):
    since: datetime
    until: datetime
    task: int | None  # None: all Tasks, and chat


class Db:
    """Reads. The methods that take SQL are for the `queries` modules alone."""

    held: frozenset[str] = frozenset()  # modes that hold although they could not be stored yet

    def __init__(self, connection: sqlite3.Connection, jottings: Jottings | None = None) -> None:
        self._connection, self._jottings = connection, {} if jottings is None else jottings

    def jotted(self, kind: type[Row], column: str) -> dict[int, Any]:
        """By id, the values that are newer than the stored ones; see `Store.jot`.

        Rows have them as they are read, but SQL that tests such a column must ask for them.
        """
        rows = self._jottings.get(kind, {})
        return {id: values[column] for id, values in rows.items() if column in values}

    def get(self, kind: type[R], id: int) -> R:
        if row := self.maybe(kind, id):
            return row
        raise NotFound(f"there is no {table(kind).name} {id}")

    def maybe(self, kind: type[R], id: int | None) -> R | None:
        return self.find(kind, "id = ?", id)

    def named(self, kind: type[R], name: str) -> R:
        """An id will do too, and reaches one whose name was used again. "#7" is never a name."""
        if row := self.last_named(kind, name):
            return row
        if re.fullmatch(r"#?[0-9]{1,18}", name) and (
            row := self.maybe(kind, int(name.lstrip("#")))
        ):
            return row
        noun = kind.__name__
        raise NotFound(f"there is no {noun} named {name!r}; `agentd {noun.lower()} list` shows all")

    def last_named(self, kind: type[R], name: str) -> R | None:
        """A name can be used again once its bearer has ended, so the newest one is meant.

        One that was renamed answers to its former names too, until another takes them.
        """
        can_be_renamed = "former_names" in kind.__dataclass_fields__
        if can_be_renamed and (live := self.find(kind, "name = ? AND state != 'ended'", name)):
            return live  # by a rename, it may be older than one that has ended
        last = self.find(kind, "name = ? ORDER BY id DESC", name)
        if not can_be_renamed:
            return last
        where = "former_names != '[]' AND state IN ('active', 'failing', 'paused')"
        found = [*self.all(kind, f"{where} AND instr(former_names, ?)", f'"{name}"'), last]
        return max(filter(None, found), key=lambda row: row.id, default=None)

    def name_of(self, kind: type[Row], id: int | None) -> str | None:
        query = f'SELECT name FROM "{table(kind).name}" WHERE id = ?'
        return cast(str | None, self.value(query, id))

    def every(self, kind: type[R]) -> list[R]:
        """Oldest first. For tables that stay small."""
        return self.all(kind, "1")

    def newest(self, kind: type[R], span: Span) -> list[R]:
        return self.page(kind, span)

    def count_by_state(self, kind: type[Row]) -> dict[str, int]:
        return dict(self.sql(f'SELECT state, count(*) FROM "{table(kind).name}" GROUP BY state'))

    @property
    def last_entry(self) -> int:
        """The id of the newest journal entry. Whatever happens later has a higher one."""
        return self.value("SELECT max(id) FROM journal") or 0

    def sql(self, statement: str, *values: Any) -> sqlite3.Cursor:
        parameters = [v.timestamp() if isinstance(v, datetime) else v for v in values]
        return self._connection.execute(statement, parameters)

    def value(self, query: str, *values: Any) -> Any:
        records = self.sql(query, *values).fetchall()
        return records[0][0] if records else None

    def column(self, query: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.sql(query, *values)]

    def time(self, query: str, *values: Any) -> datetime | None:
        seconds = self.value(query, *values)
        return None if seconds is None else to_time(seconds)

    def all(self, kind: type[R], where: str, *values: Any) -> list[R]:
        return list(self.each(kind, where, *values))

    def each(self, kind: type[R], where: str, *values: Any) -> Iterator[R]:
        """Reads only as far as it is asked. Do not await or write before it is dropped."""
        rows = table(kind)
        records = self.sql(f"{rows.select} WHERE {where}", *values)
        if jotted := self._jottings.get(kind):
            return (rows.decode(record, jotted) for record in records)
        return map(rows.decode, records)

    def find(self, kind: type[R], where: str, *values: Any) -> R | None:
        return next(iter(self.all(kind, f"{where} LIMIT 1", *values)), None)

    def exists(self, kind: type[Row], where: str, *values: Any) -> bool:
        query = f'SELECT 1 FROM "{table(kind).name}" WHERE {where} LIMIT 1'
        return bool(self.value(query, *values))

    def count(self, kind: type[Row], where: str, *values: Any) -> int:
        return int(self.value(f'SELECT count(*) FROM "{table(kind).name}" WHERE {where}', *values))

    def page(
        self, kind: type[R], span: Span, *conditions: Condition, oldest_first: bool = False
    ) -> list[R]:
        """For filters that a caller may leave out: a condition with a None is dropped."""
        applied = [each for each in (*conditions, ("id < ?", span.before)) if None not in each]
        where = " AND ".join(f"({sql})" for sql, *_ in applied) or "1"
        values = (value for _, *values in applied for value in values)
        order = "id" if oldest_first else "id DESC"
        return self.all(kind, f"{where} ORDER BY {order} LIMIT ?", *values, span.most)


class Tx(Db):
    """One atomic change. It writes the journal, and keeps secrets out of `Prose`.

    In a journal entry, `what` is a fixed word or phrase that code may test, and `detail` is for
    people.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        now: datetime,
        cause: int | None,
        scrub: Callable[[str], str],
    ) -> None:
        super().__init__(connection)
        self.now = now
        self.cause = cause  # of every entry that names no other
        self.changed: set[str] = set()  # "table" if a row came or went, else "table.column"
        self.added: list[Row] = []
        self.touched: set[int] = set()  # what the changed rows belong to; see `Row.belongs_to`
        self._scrub = scrub

    def add(self, row: R, what: str = "created", cause: int | None = None, detail: str = "") -> R:
        self.add_all(type(row), [(row, what, self.scrubbed(detail))], cause)
        return row

    def add_all(self, kind: type[R], new: Sequence[tuple[R, str, str]], cause: int | None) -> None:
        """Add rows, each with its `what` and `detail`."""
        rows, now, cause = table(kind), self.now.timestamp(), cause or self.cause
        for id, (row, _, _) in enumerate(new, self.last_entry + 1):
            row.id, row.created = id, self.now
            for name in rows.prose:
                if prose := getattr(row, name):
                    setattr(row, name, self.scrubbed(prose))
            self.changed.add(rows.name)
            self.added.append(row)
            self._touch(row)
        columns = "id, created, kind, what, detail, cause"
        self._connection.executemany(
            f"INSERT INTO journal ({columns}) VALUES (?, ?, ?, ?, ?, ?)",
            [(row.id, now, rows.name, what, detail, cause) for row, what, detail in new],
        )
        self._connection.executemany(rows.insert, [rows.record(row) for row, _, _ in new])

    def set(self, row: Row, what: str = "", detail: str = "", /, **changes: Any) -> None:
        """Update `row`. Changes of state say `what` happened; bookkeeping does not.

        mypy holds `changes` against the row's fields, through lint/mypy_rows.py.
        """
        rows = table(type(row))
        changes |= {name: self.scrubbed(changes[name]) for name in rows.prose if name in changes}
        columns = ", ".join(f'"{name}" = ?' for name in changes)
        self._connection.execute(
            f'UPDATE "{rows.name}" SET {columns} WHERE id = ?', [*rows.encode(changes), row.id]
        )
        self.changed.update(f"{rows.name}.{name}" for name in changes)
        self._touch(row)
        vars(row).update(changes)
        self._touch(row)  # it may now belong to another
        if what:
            self.note(row, what, detail)

    def update(self, kind: type[Row], id: int, stored: dict[str, Any]) -> None:
        """For the store: columns that were jotted, and so are encoded and known to all."""
        columns = ", ".join(f'"{name}" = ?' for name in stored)
        self.sql(f'UPDATE "{table(kind).name}" SET {columns} WHERE id = ?', *stored.values(), id)

    def note(self, row: Row, what: str, detail: str = "") -> None:
        """Journal something about `row` that changes no column."""
        columns = "created, kind, subject, what, detail, cause"
        self.sql(
            f"INSERT INTO journal ({columns}) VALUES (?, ?, ?, ?, ?, ?)",
            *(self.now, table(type(row)).name, row.id, what, self.scrubbed(detail), self.cause),
        )

    def set_all(
        self, kind: type[Row], what: str, where: str, /, *values: Any, **changes: Any
    ) -> None:
        """Like `set`, for more rows than should be held in memory. It leaves `touched` alone."""
        rows = table(kind)
        self.sql(
            "INSERT INTO journal (created, kind, subject, what, cause) "
            f'SELECT ?, ?, id, ?, ? FROM "{rows.name}" WHERE {where}',
            *(self.now, rows.name, what, self.cause, *values),
        )
        columns = ", ".join(f'"{name}" = ?' for name in changes)
        self.sql(
            f'UPDATE "{rows.name}" SET {columns} WHERE {where}', *rows.encode(changes), *values
        )
        self.changed.update(f"{rows.name}.{name}" for name in changes)

    def remove(self, row: Row, what: str) -> None:
        self.sql(f'DELETE FROM "{table(type(row)).name}" WHERE id = ?', row.id)
        self.changed.add(table(type(row)).name)
        self.note(row, what)

    def scrubbed(self, value: T) -> T:
        """Text, or the texts in a list or a map, without secrets."""
        if isinstance(value, list):
            return cast(T, [self.scrubbed(each) for each in value])
        if isinstance(value, dict):
            return cast(T, {key: self.scrubbed(each) for key, each in value.items()})
        return cast(T, self._scrub(value)) if value and isinstance(value, str) else value

    def revoke(self) -> None:
        """Every further statement fails."""
        self._connection = sqlite3.connect(":memory:")
        self._connection.close()

    def _touch(self, row: Row) -> None:
        if owner := row.belongs_to():
            self.touched.add(owner)


class Due(NamedTuple, Generic[R]):
    """A column that says when something is to be done about a row."""

    kind: type[R]
    column: str
    where: str = "1"

    def first(self, db: Db) -> datetime | None:
        name, column = table(self.kind).name, self.column
        return db.time(
            f'SELECT min({column}) FROM "{name}" WHERE {column} NOTNULL AND {self.where}'
        )

    def row(self, tx: Tx) -> R | None:
        """One that is due now."""
        return tx.find(self.kind, f"{self.column} <= ? AND {self.where}", tx.now)

    def bring_forward(self, tx: Tx, what: str, within: timedelta = timedelta()) -> None:
        """Make all of them due now, or `within` that span at the latest."""
        later, latest = f"{self.column} > ? AND {self.where}", tx.now + within
        tx.set_all(self.kind, what, later, latest, **{self.column: latest})
