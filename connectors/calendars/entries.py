"""A calendar's entries as they were made: a series is one, with its exceptions."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from agentd.core.errors import TooLarge
from connectors.calendars.agenda import DAY, midnight
from connectors.calendars.occurrences import (
    SECONDS_FOR_A_RULE,
    Occurrence,
    all_of,
    each_series,
    expanded,
    is_cancelled,
    moment,
    occurrence,
    parsed,
    text_of,
)

MOST = 10_000
_FAR = datetime(2200, 1, 1, tzinfo=UTC)
_UID = re.compile(r"(?im)^UID(?:;[^:\n]*)?:(.*)")


@dataclass
class Entry:
    first: Occurrence
    days: list[date]  # on which it begins, for each time in the month when it was read
    end: datetime | None  # of the whole series; None if it has no end
    rule: str = ""  # how it repeats, but not until when
    # By the start that the rule gives. None is cancelled.
    exceptions: dict[datetime, Occurrence | None] = field(default_factory=dict)
    missing: datetime | None = None  # since when, while that may be the server's fault


@dataclass
class Reading:
    entries: dict[str, Entry]
    cancelled: set[str]  # the calendar says so
    unreadable: set[str]


def read(documents: Sequence[str], today: date, zone: tzinfo, seconds: float) -> Reading:
    """For a process of its own, like `occurrences.between`."""
    unfolded = (re.sub(r"\n[ \t]", "", re.sub(r"\r\n?", "\n", each)) for each in documents)
    unread = Counter(uid.strip() for text in unfolded for uid in _UID.findall(text))
    found = Reading({}, set(), set())
    for calendar in parsed(documents)[0]:
        for title, series in each_series(calendar):
            uid = str(series.subcomponents[0]["UID"])
            try:
                own = _Series(title, series, zone, seconds).entries(today)
            except TooLarge:
                raise
            except Exception:
                continue
            unread[uid] -= len(series.subcomponents)
            found.entries |= {key: entry for key, entry in own.items() if entry}
            found.cancelled |= {key for key, entry in own.items() if not entry}
            if len(found.entries) > MOST:
                raise TooLarge(f"it has over {MOST:,} entries; watch a smaller calendar")
    found.unreadable = set(+unread)
    return found


def trace(uid: str, entry: Entry | None) -> str:
    """When an entry takes place, however a server spells that (see `Item.trace`)."""
    if not entry:
        return f"event::{uid}"

    def period(one: Occurrence | None) -> tuple[float, ...]:
        return (one.start.timestamp(), one.end.timestamp()) if one else ()

    exceptions = sorted((at.timestamp(), period(one)) for at, one in entry.exceptions.items())
    facts = period(entry.first), entry.rule, entry.end and entry.end.timestamp(), exceptions
    return f"event:{hashlib.sha256(repr(facts).encode()).hexdigest()}:{uid}"


def traces(documents: Sequence[str], today: date, zone: tzinfo) -> dict[str, str]:
    """By UID. For a process of its own. What cannot be read has none."""
    with suppress(TooLarge):
        found = read(documents, today, zone, SECONDS_FOR_A_RULE).entries.values()
        return {entry.first.uid: trace(entry.first.uid, entry) for entry in found}
    return {}


class _Series:
    """The events that share a UID."""

    def __init__(self, title: str, calendar: Any, zone: tzinfo, seconds: float) -> None:
        self.title, self.calendar, self.zone, self.seconds = title, calendar, zone, seconds
        self.floating = zone
        if name := text_of(calendar, "X-WR-TIMEZONE"):
            with suppress(KeyError, ValueError, OSError):
                self.floating = ZoneInfo(name)

    def entries(self, today: date) -> dict[str, Entry | None]:
        """None is cancelled."""
        events = sorted(self.calendar.subcomponents, key=lambda e: int(e.get("SEQUENCE", 0)))
        uid = str(events[0]["UID"])
        main = next((event for event in events[::-1] if "RECURRENCE-ID" not in event), None)
        others = {self._at(e["RECURRENCE-ID"].dt, main): e for e in events if "RECURRENCE-ID" in e}
        if main is None:  # invitations to single occurrences
            return {f"{uid} {at}": self._single(event, today) for at, event in others.items()}
        if is_cancelled(main) or not ("RRULE" in main or "RDATE" in main):
            return {uid: self._single(main, today)}
        exceptions = {at: None if is_cancelled(e) else self._one(e) for at, e in others.items()}
        for each in (each for dates in all_of(main, "EXDATE") for each in dates.dts):
            exceptions[self._at(each.dt, main)] = None
        first = today.replace(day=1)
        month = midnight(first - DAY, self.zone), midnight(first + 32 * DAY, self.zone)
        around = expanded(self.title, self.calendar, *month, self.zone, self.seconds)
        days = self._days(around, today)
        return {uid: Entry(self._one(main), days, self._end(main), _rule(main), exceptions)}

    def _single(self, event: Any, today: date) -> Entry | None:
        if is_cancelled(event):
            return None
        one = self._one(event)
        return Entry(one, self._days([one], today), one.end)

    def _one(self, event: Any) -> Occurrence:
        is_timed = isinstance(event["DTSTART"].dt, datetime)
        return occurrence(event, self.floating if is_timed else self.zone)

    def _at(self, when: date, main: Any) -> datetime:
        start = main["DTSTART"].dt if main else when
        if not isinstance(start, datetime):
            return midnight(when, self.zone)
        if not isinstance(when, datetime):
            when = datetime.combine(when, start.timetz())
        return moment(when, start.tzinfo or self.floating)

    def _days(self, occurrences: Sequence[Occurrence], today: date) -> list[date]:
        days = (one.start.astimezone(self.zone).date() for one in occurrences)
        return [day for day in days if (day.year, day.month) == (today.year, today.month)]

    def _end(self, main: Any) -> datetime | None:
        rules, first = all_of(main, "RRULE"), self._one(main)
        if any("UNTIL" not in rule and "COUNT" not in rule for rule in rules):
            return None
        if rules and all("UNTIL" in rule for rule in rules):
            return max(self._at(rule["UNTIL"][0], main) for rule in rules) + (
                first.end - first.start
            )
        plain, event = self.calendar.copy(), main.copy()
        event.pop("EXDATE", None)
        plain.subcomponents = [event]
        every = expanded(self.title, plain, first.start - DAY, _FAR, self.zone, self.seconds)
        return max(one.end for one in [first, *every])


def _rule(event: Any) -> str:
    """In one spelling, as servers reorder its parts."""
    parts = {
        f"{key}={','.join(sorted(map(str, values)))}"
        for rule in all_of(event, "RRULE")
        for key, values in rule.items()
        if key not in ("UNTIL", "COUNT", "WKST")
    }
    return ";".join(sorted(parts - {"INTERVAL=1"})) or "RDATE"


def regular(entry: Entry, start: datetime) -> Occurrence:
    """The occurrence of a series at `start`, but for any exception."""
    return replace(entry.first, start=start, end=start + (entry.first.end - entry.first.start))
