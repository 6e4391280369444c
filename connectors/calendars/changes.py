"""What has been added to a calendar, moved or cancelled, since a snapshot of it.

Whole calendars are compared, so no entry comes or goes because time has passed.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from connectors.calendars.agenda import DAY, midnight
from connectors.calendars.entries import Entry, Reading, read, regular, trace
from connectors.calendars.occurrences import Occurrence

MANY = 5  # entries that vanish together
DOUBT = timedelta(hours=1)  # for so long, that is taken for the server's fault
_ORDER = ("cancelled", "moved", "added")  # so that a running count never overshoots


@dataclass(frozen=True)
class Change:
    what: Literal["added", "moved", "cancelled"]
    one: Occurrence
    was: Occurrence | None = None
    note: str = ""
    repeats: bool = False  # it is about a series, and not one occurrence
    today: bool = False
    count: int = 1  # this and count_month: once it had happened
    count_month: int = 1
    trace: str = ""  # of its whole entry
    trace_before: str = ""


@dataclass(frozen=True)
class News:
    changes: list[Change]
    zone: str  # in which they were read
    snapshot: bytes
    count: int
    count_month: int
    in_doubt: bool
    unreadable: list[str]  # their UIDs


@dataclass
class _Snapshot:
    zone: str
    entries: dict[str, Entry]


def digest(documents: Sequence[str], now: datetime, zone: ZoneInfo) -> str:
    """While it stays the same, there is nothing to compare. Some servers stamp each answer anew."""
    texts = sorted(re.sub(r"(?m)^DTSTAMP.*", "", document) for document in documents)
    whole = "".join([f"{now.astimezone(zone):%Y-%m} {zone.key}", *texts])
    return hashlib.sha256(whole.encode(errors="replace")).hexdigest()


def since(
    snapshot: bytes | None, documents: Sequence[str], now: datetime, zone: ZoneInfo, seconds: float
) -> News:
    """For a process of its own. With no snapshot, every entry is added."""
    shape = TypeAdapter(_Snapshot)
    old = shape.validate_json(snapshot) if snapshot else _Snapshot(zone.key, {})
    # Whole days begin at another moment in another zone, and have not moved for that.
    comparison = _Comparison(old.entries, now, ZoneInfo(old.zone))
    reading = read(documents, comparison.today, comparison.zone, seconds)
    entries = comparison.kept(reading)
    changes = comparison.changes(entries)
    count_month = sum(map(comparison.in_month, entries.values()))
    if old.zone != zone.key:
        entries |= read(documents, now.astimezone(zone).date(), zone, seconds).entries
    in_doubt = any(entry.missing for entry in entries.values())
    kept = shape.dump_json(_Snapshot(zone.key, entries))
    return News(
        changes, old.zone, kept, len(entries), count_month, in_doubt, sorted(reading.unreadable)
    )


class _Comparison:
    def __init__(self, old: dict[str, Entry], now: datetime, zone: ZoneInfo) -> None:
        self.old, self.now, self.zone = dict(old), now, zone
        self.today = now.astimezone(zone).date()
        self.dawn = midnight(self.today, zone)

    def kept(self, reading: Reading) -> dict[str, Entry]:
        """The entries that were read, and those whose absence proves nothing."""
        new = reading.entries
        new |= {key: e for key, e in self.old.items() if e.first.uid in reading.unreadable}
        gone = [key for key in self.old if key not in new and key not in reading.cancelled]
        # Some servers make up new UIDs for each answer.
        fresh = {_looks(entry): key for key, entry in new.items() if key not in self.old}
        for key in gone:
            if twin := fresh.pop(_looks(self.old[key]), None):
                self.old[twin] = self.old.pop(key)
        gone = [key for key in gone if key in self.old]
        lately = sum(not self.old[key].missing for key in gone)
        is_doubtful = lately >= MANY or (lately > 1 and not new)
        for key in gone:
            missing = self.old[key].missing or (self.now if is_doubtful else None)
            if missing and self.now - missing < DOUBT:
                new[key] = replace(self.old[key], missing=missing)
        return new

    def changes(self, new: dict[str, Entry]) -> list[Change]:
        found = [
            (change, key)
            for key in self.old | new
            for change in self._between(self.old.get(key), new.get(key))
        ]
        found.sort(key=lambda each: (_ORDER.index(each[0].what), each[0].one.start))
        count, count_month = len(new), sum(map(self.in_month, new.values()))
        counted, undone = [], set()
        for change, key in reversed(found):  # from the totals back
            was, now = (trace(change.one.uid, each.get(key)) for each in (self.old, new))
            counted.append(
                replace(change, count=count, count_month=count_month, trace=now, trace_before=was)
            )
            if key not in undone:
                count -= (key in new) - (key in self.old)
                count_month -= self.in_month(new.get(key)) - self.in_month(self.old.get(key))
                undone.add(key)
        return counted[::-1]

    def in_month(self, entry: Entry | None) -> int:
        first = self.today.replace(day=1)
        return sum(day >= first for day in entry.days) if entry else 0

    def _between(self, old: Entry | None, new: Entry | None) -> Iterator[Change]:
        if new and not old:
            yield self._whole("added", new)
        elif old and self._is_over(old) and (not new or self._is_over(new)):
            return  # many servers drop what is past
        elif old and not new:
            yield self._whole("cancelled", old)
        elif old and new and self._has_moved(old, new):
            change = replace(self._whole("moved", new), was=old.first)
            if old.rule != new.rule:
                note = "it repeats on other days now" if new.rule else "it no longer repeats"
                change = replace(change, note=note if old.rule else "it repeats now")
            yield change
        elif old and new and new.rule:
            yield from self._within(old, new)

    def _whole(self, what: Literal["added", "moved", "cancelled"], entry: Entry) -> Change:
        today = self.today in entry.days or (not entry.rule and self._is_today(entry.first))
        note = "the whole series" if entry.rule else ""
        return Change(what, entry.first, note=note, repeats=bool(entry.rule), today=today)

    def _within(self, old: Entry, new: Entry) -> Iterator[Change]:
        """Of a series that begins and repeats as it did."""
        is_cut = new.end and (not old.end or new.end < old.end)
        if new.end and is_cut:
            last = (new.end - (new.first.end - new.first.start)).astimezone(self.zone)
            note = f"the rest of the series, after {last:%a %d %b %Y %H:%M}"
            yield replace(self._whole("cancelled", new), note=note, today=False)
        for start in old.exceptions | new.exceptions:
            was = old.exceptions.get(start, regular(old, start))
            one = new.exceptions.get(start, regular(new, start))
            is_past = all(each.end < self.dawn for each in (was, one) if each)
            if is_past or (is_cut and new.end and start >= new.end):
                continue
            if was and not one:
                yield Change("cancelled", was, today=self._is_today(was))
            elif one and not was:
                yield Change("added", one, today=self._is_today(one))
            elif one and was and (one.start, one.end) != (was.start, was.end):
                yield Change("moved", one, was, today=self._is_today(one))

    def _has_moved(self, old: Entry, new: Entry) -> bool:
        was, one = old.first, new.first
        if old.rule != new.rule or was.end - was.start != one.end - one.start:
            return True
        if not (new.rule and was.start < one.start < self.dawn):
            return was.start != one.start
        # Some servers cut the past off a series, which then begins with a later occurrence.
        first, later = was.start.astimezone(self.zone), one.start.astimezone(self.zone)
        is_same_day = first.weekday() == later.weekday() or first.day == later.day
        names_days = "BY" in new.rule or "DAILY" in new.rule
        return first.time() != later.time() or not (is_same_day or names_days)

    def _is_over(self, entry: Entry) -> bool:
        ends = [one.end for one in entry.exceptions.values() if one]
        return bool(entry.end and max([entry.end, *ends]) <= self.dawn)

    def _is_today(self, one: Occurrence) -> bool:
        dusk = midnight(self.today + DAY, self.zone)
        return one.start < dusk and (one.end > self.dawn or one.start >= self.dawn)


def _looks(entry: Entry) -> tuple[str, datetime, str]:
    return entry.first.title, entry.first.start, entry.rule
