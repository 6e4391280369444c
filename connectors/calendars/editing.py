"""Making and changing an event's document. All that a wish does not name is kept.

For a process of its own, like `occurrences.between`. Only there are the libraries loaded.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from agentd.calendars.contract import Wish
from agentd.core.errors import Invalid
from agentd.support.text import one_line, printable
from connectors.calendars import occurrences, times
from connectors.calendars.agenda import DAY, midnight
from connectors.calendars.occurrences import Occurrence, all_of, moment, occurrence, text_of
from connectors.calendars.rules import explicit
from connectors.calendars.times import Period, like

_TEXTS = {"title": "SUMMARY", "location": "LOCATION", "notes": "DESCRIPTION"}
_STAMPS = ("DTSTAMP", "LAST-MODIFIED", "CREATED", "SEQUENCE")
_FREQUENCIES = ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_AHEAD, _MOST_AHEAD = timedelta(days=3 * 366), 30
_ENDLESS = 20_000  # dates; a rule that gives as many has no end to speak of


@dataclass(frozen=True)
class Draft:
    document: str  # "" once nothing is left of it
    coming: list[Occurrence]  # what it becomes: one, or the next of a series
    is_series: bool  # the change is to all of a series
    attendees: list[str]  # before or after
    dropped: int = 0  # changed occurrences that a new rule leaves no place for
    # Only where the wish gives a rule:
    last: datetime | None = None  # the start of its last occurrence, if it ends
    gone: list[Occurrence] = field(default_factory=list)  # those on days that it no longer has
    earlier: str = ""  # where a series is split: what its own document keeps. `document` is new


@dataclass(frozen=True)
class Editor:
    wish: Wish
    now: datetime
    zone: ZoneInfo
    organizer: str = ""

    def create(self, uid: str) -> Draft:
        from icalendar import Calendar, Event

        calendar, event = Calendar(), Event()
        calendar.add("VERSION", "2.0")
        calendar.add("PRODID", "-//agentd//EN")
        calendar.add_component(event)
        event.add("UID", uid)
        _place(event, self._period(None))
        self._word(event)
        if self.wish.repeat:
            self._repeat(event)
        self._stamp(event)
        return self._draft(calendar, event, occurrence(event, self.zone).start)

    def change_following(self, document: str, one: Occurrence, uid: str) -> Draft:
        """End the series before `one`, and let the rest go on as `uid`, as calendar apps do."""
        calendar = _parsed(document)
        main, others, own = self._parts(calendar, one)
        if main is None or not _repeats(main):
            if others[1:]:
                raise Invalid("following: these dates have no rule; change each by its handle")
            return self.change(document, one)
        whole = replace(self, wish=self.wish.model_copy(update={"series": True}))
        cut, first = self._regular(own, one), occurrence(main, self.zone).start
        if cut <= first:
            return whole.change(document, one)
        start = like(main["DTSTART"].dt, cut, self.zone)
        is_plain = len(all_of(main, "RRULE")) == 1 and not {"RDATE", "EXRULE"} & main.keys()
        if not (is_plain and _has(main, start)) or _has_range(others):
            raise Invalid("following: only the owner's calendar app can split this series")
        past = [*takewhile(lambda each: each < moment(start, _zone(main)), _starts(main))]
        rest = _parsed(document)
        self._end(calendar, one, cut, past[-1] if past else None)
        if not self._from(earlier := self._text(calendar), first):
            return whole.change(document, one)  # all before it were cancelled
        attendees = _attendees([main, *others])
        if self.wish.cancel:
            return Draft("", [], True, attendees, earlier=earlier)
        self._begin(rest, one, cut, len(past), uid)
        draft = whole.change(self._text(rest), replace(one, uid=uid))
        return replace(
            draft, earlier=earlier, attendees=[*dict.fromkeys(attendees + draft.attendees)]
        )

    def _end(self, calendar: Any, one: Occurrence, cut: datetime, last: datetime | None) -> None:
        main = self._keep(calendar, one, lambda start: start < cut)
        first = main["DTSTART"].dt
        until = like(first, last, _zone(main)) if last else first
        if isinstance(until, datetime) and until.tzinfo:
            until = until.astimezone(UTC)
        main["RRULE"].pop("COUNT", None)
        main["RRULE"]["UNTIL"] = [until]
        self._stamp(main)

    def _begin(self, calendar: Any, one: Occurrence, cut: datetime, past: int, uid: str) -> None:
        main = self._keep(calendar, one, lambda start: start >= cut)
        start, usual = like(main["DTSTART"].dt, cut, self.zone), occurrence(main, self.zone)
        length = usual.end - usual.start
        _place(
            main, Period(start, start + (round(length / DAY) * DAY if usual.all_day else length))
        )
        if "COUNT" in main["RRULE"]:
            main["RRULE"]["COUNT"] = [main["RRULE"]["COUNT"][0] - past]
        for event in calendar.walk("VEVENT"):
            event.pop("UID", None)
            event.add("UID", uid)

    def _keep(self, calendar: Any, one: Occurrence, wanted: Callable[[datetime], bool]) -> Any:
        """Leave a series only the exceptions at these starts, and return its main event."""
        main, others, _ = self._parts(calendar, one)
        first = main["DTSTART"].dt

        def is_wanted(when: date) -> bool:
            if isinstance(first, datetime) and not isinstance(when, datetime):
                when = datetime.combine(when, first.timetz())
            return wanted(moment(when, self.zone))

        _remove(calendar, [event for event in others if not is_wanted(event["RECURRENCE-ID"].dt)])
        dates = [each.dt for listed in all_of(main, "EXDATE") for each in listed.dts]
        main.pop("EXDATE", None)
        for each in filter(is_wanted, dates):
            main.add("EXDATE", each)
        return main

    def _parts(self, calendar: Any, one: Occurrence) -> tuple[Any, list[Any], Any]:
        """Its main event, those of single occurrences, and among these its own."""
        events = [event for event in calendar.walk("VEVENT") if text_of(event, "UID") == one.uid]
        main = next((event for event in events if "RECURRENCE-ID" not in event), None)
        others = [event for event in events if event is not main]
        held = (event for event in others if not occurrences.is_cancelled(event))
        own = next((e for e in held if moment(e["DTSTART"].dt, self.zone) == one.start), None)
        return main, others, own

    def change(self, document: str, one: Occurrence) -> Draft:
        calendar = _parsed(document)
        main, others, own = self._parts(calendar, one)
        events = others if main is None else [main, *others]
        repeats = main is not None and _repeats(main)
        if self.wish.cancel and (self.wish.series or (len(events) == 1 and not repeats)):
            return Draft("", [], repeats, _attendees(events))
        if not events or _has_range(others):
            raise Invalid("this event is in a form that only the owner's calendar app can change")
        if repeats and self.wish.series:
            draft = self._change_series(calendar, main, others, own, one)
            if self.wish.repeat:
                return replace(draft, gone=self._gone(document, draft, one))
            return draft
        if self.wish.repeat and (repeats or own):
            raise Invalid("repeat: it belongs to a series, so set `series` or `following` too")
        if self.wish.cancel:
            return self._cancel_one(calendar, main, own, one)
        event = own or (self._detach(calendar, main, one) if repeats else main)
        if self._moves:
            _place(event, self._period(one))
        self._word(event)
        if self.wish.repeat:
            self._repeat(event)
        self._stamp(event)
        return self._draft(calendar, event, occurrence(event, self.zone).start)

    @property
    def _moves(self) -> bool:
        return bool(self.wish.start or self.wish.end or self.wish.all_day is not None)

    def _period(self, old: Occurrence | None) -> Period:
        return times.wished(self.wish, old, self.now, self.zone)

    def _cancel_one(self, calendar: Any, main: Any, own: Any, one: Occurrence) -> Draft:
        attendees = _attendees(calendar.walk("VEVENT"))
        _remove(calendar, [own])
        if main is not None:
            main.add("EXDATE", like(main["DTSTART"].dt, self._regular(own, one), self.zone))
            self._stamp(main)
        return Draft(self._text(calendar), [], False, attendees)

    def _regular(self, own: Any, one: Occurrence) -> datetime:
        """The start that the rule gives an occurrence."""
        return moment(own["RECURRENCE-ID"].dt, self.zone) if own else one.start

    def _detach(self, calendar: Any, main: Any, one: Occurrence) -> Any:
        event, model = copy.deepcopy(main), main["DTSTART"].dt
        for name in ("RRULE", "RDATE", "EXDATE", "EXRULE"):
            event.pop(name, None)
        start = like(model, one.start, self.zone)
        event.add("RECURRENCE-ID", start)
        _place(event, Period(start, like(model, one.end, self.zone)))
        calendar.add_component(event)
        return event

    def _change_series(
        self, calendar: Any, main: Any, others: list[Any], own: Any, one: Occurrence
    ) -> Draft:
        since = one.start
        if self._moves:
            if self._regular(own, one) != one.start:
                raise Invalid(
                    "event: this one was moved singly; move the series by another's handle"
                )
            period = self._period(one)
            self._shift(main, others, one.start, period)
            since = moment(period.start, self.zone)
            if own:
                _place(own, period)
        for event in others:
            self._word(event, None if event is own else main)
            self._stamp(event)
        self._word(main)
        dropped = []
        if self.wish.repeat:
            self._repeat(main)
            dropped = [event for event in others if not _has(main, event["RECURRENCE-ID"].dt)]
            _remove(calendar, dropped)
        self._stamp(main)
        return self._draft(calendar, main, since, len(dropped))

    def _shift(self, main: Any, others: list[Any], origin: datetime, to: Period) -> None:
        """Move a series and its exceptions as one occurrence moves, by the series' own clock."""
        first = main["DTSTART"].dt
        if isinstance(to.start, datetime) != isinstance(first, datetime):
            raise Invalid("a series cannot turn all-day or back; cancel it, and add a new one")
        start, end = (moment(each, self.zone) for each in to)
        target = like(first, start, self.zone)
        step = target - like(first, origin, self.zone)
        keeps_days = (first + step).toordinal() == first.toordinal()
        for rule in all_of(main, "RRULE"):
            parts = {part for part in rule if part.startswith("BY")}
            is_outdated = "BYHOUR" in parts or (
                parts and not keeps_days and not _move_day(rule, first, first + step, target)
            )
            if step and is_outdated and not self.wish.repeat:
                written = rule.to_ical().decode()
                raise Invalid(f"its rule is {written}; give `repeat` too, to fit the new start")
            if "UNTIL" in rule:
                until = rule["UNTIL"][0]
                is_day = not isinstance(until, datetime)
                days = ((first + step).toordinal() - first.toordinal()) * DAY
                rule["UNTIL"] = [until + (days if is_day else step) if until.year < 9000 else until]

        def shifted(when: date) -> date:
            if isinstance(first, datetime) and not isinstance(when, datetime):
                when = datetime.combine(when, first.timetz())
            return like(first, moment(when, self.zone), self.zone) + step

        def lasting(begin: date) -> Period:
            if not isinstance(begin, datetime):
                return Period(begin, begin + (to.end - to.start))
            return Period(begin, begin + (end - start))

        usual = occurrence(main, self.zone)
        for name in ("EXDATE", "RDATE"):
            dates = [each.dt for listed in all_of(main, name) for each in listed.dts]
            if any(isinstance(each, tuple) for each in dates):
                raise Invalid("only the owner's calendar app can move this series")
            main.pop(name, None)
            for each in dates:
                main.add(name, shifted(each))
        for event in others:
            regular, held = event.pop("RECURRENCE-ID").dt, occurrence(event, self.zone)
            event.add("RECURRENCE-ID", shifted(regular))
            is_in_place = held.start == moment(regular, self.zone)
            if is_in_place and held.end - held.start == usual.end - usual.start:
                _place(event, lasting(shifted(regular)))
        _place(main, lasting(first + step))

    def _word(self, event: Any, series: Any = None) -> None:
        """An occurrence keeps the words in which it differs from its `series`."""
        for part, name in _TEXTS.items():
            text = getattr(self.wish, part)
            if text is not None and not (series and text_of(series, name) != text_of(event, name)):
                event.pop(name, None)
                if name == "DESCRIPTION":
                    event.pop("X-ALT-DESC", None)  # the same as HTML, which some apps prefer
                if text := printable(text).strip():
                    event.add(name, text)
        invited = {str(each).lower() for each in all_of(event, "ATTENDEE")}
        for address in dict.fromkeys(f"mailto:{each.lower()}" for each in self.wish.invite):
            if address not in invited:
                waiting = {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"}
                event.add("ATTENDEE", address, parameters=waiting)
        if self.wish.invite and self.organizer and "ORGANIZER" not in event:
            event.add("ORGANIZER", f"mailto:{self.organizer}")

    def _repeat(self, event: Any) -> None:
        from icalendar import vRecur

        start, text = event["DTSTART"].dt, self.wish.repeat.upper().strip().removeprefix("RRULE:")
        event.pop("RRULE", None)
        try:
            rule = vRecur.from_ical(text if "=" in text else f"FREQ={text}")
            if rule["FREQ"][0] not in _FREQUENCIES or {"UNTIL", "COUNT"} <= rule.keys():
                raise ValueError
            if min(rule.get("INTERVAL", [1]) + rule.get("COUNT", [])) < 1:
                raise ValueError
            if "UNTIL" in rule:  # in the form that RFC 5545 asks for
                until = explicit(rule, start)["UNTIL"][0]
                is_timed = isinstance(start, datetime)
                rule["UNTIL"] = [until if is_timed else date.fromordinal(until.toordinal())]
            event.add("RRULE", rule)
            fits = _has(event, start)
        except (ValueError, KeyError, TypeError):
            raise Invalid(
                "repeat: write an RRULE that is daily at most, like FREQ=WEEKLY;BYDAY=TU;COUNT=10"
            ) from None
        if not fits:
            raise Invalid(f"repeat: it leaves out the start, {start:%a %d %b %Y}; correct either")

    def _stamp(self, event: Any) -> None:
        sequence = int(event.get("SEQUENCE", 0)) + ("DTSTAMP" in event)
        now = self.now.astimezone(UTC).replace(microsecond=0)
        for name, value in (("DTSTAMP", now), ("LAST-MODIFIED", now), ("SEQUENCE", sequence)):
            event.pop(name, None)
            event.add(name, value)

    def _text(self, calendar: Any) -> str:
        first = min(event["DTSTART"].dt.year for event in calendar.walk("VEVENT"))
        last = max(first, self.now.year) + 30
        calendar.add_missing_timezones(date(first - 1, 1, 1), date(last, 1, 1))
        return str(calendar.to_ical().decode())

    def _draft(self, calendar: Any, event: Any, since: datetime, dropped: int = 0) -> Draft:
        document, coming = self._text(calendar), [occurrence(event, self.zone)]
        if _repeats(event):
            coming = self._from(document, since)[:_MOST_AHEAD]
        attendees = _attendees(calendar.walk("VEVENT"))
        last = self._last(document, event) if self.wish.repeat else None
        return Draft(document, coming, _repeats(event), attendees, dropped, last)

    def _from(self, document: str, since: datetime) -> list[Occurrence]:
        seconds = occurrences.SECONDS_FOR_A_RULE
        span = occurrences.between([document], since, since + _AHEAD, self.zone, seconds)
        return span.occurrences

    def _last(self, document: str, event: Any) -> datetime | None:
        if not {"UNTIL", "COUNT"} & event["RRULE"].keys():
            return None
        starts: list[datetime] = list(islice(_starts(event), _ENDLESS))
        if len(starts) == _ENDLESS or starts[-1].year > 9000:
            return None
        # The rule's last dates may have been cancelled or moved.
        held = self._from(document, starts[-10:][0]) + self._from(document, starts[-1])
        return max((one.start for one in held), default=starts[-1])

    def _gone(self, before: str, draft: Draft, one: Occurrence) -> list[Occurrence]:
        def day(each: Occurrence) -> date:
            return each.start.astimezone(self.zone).date()

        since = min(self.now, one.start, draft.last or one.start)
        since = midnight(since.astimezone(self.zone).date(), self.zone)
        kept = set(map(day, self._from(draft.document, since)))
        return [each for each in self._from(before, since) if day(each) not in kept][:_MOST_AHEAD]


def alike(document: str, others: list[str]) -> list[bool]:
    """Whether each has the same events. A server may respell a document, and stamp it."""
    own = _essence(document)
    return [_essence(other) == own for other in others]


def _essence(document: str) -> list[list[str]]:
    events = _parsed(document).walk("VEVENT") if document else []
    lines = ([str(line) for line in event.content_lines()] for event in events)
    return sorted(sorted(line for line in each if not line.startswith(_STAMPS)) for each in lines)


def _parsed(document: str) -> Any:
    from icalendar import Calendar

    try:
        return Calendar.from_ical(document.encode())
    except Exception as error:  # the library raises many kinds
        why = one_line(str(error))
        raise Invalid(f"the event is malformed ({why}); change it in a calendar app") from None


def _repeats(event: Any) -> bool:
    return "RRULE" in event or "RDATE" in event


def _move_day(rule: Any, first: date, new: date, wished: date) -> bool:
    """Move a rule along with its start, if it names only that start's own day."""
    named = {part: rule[part] for part in rule if part.startswith("BY")}
    if rule["FREQ"] == ["WEEKLY"] and named == {"BYDAY": [_WEEKDAYS[first.weekday()]]}:
        rule["BYDAY"] = [_WEEKDAYS[new.weekday()]]
        return True
    # Months differ in length, so only such a move is the same in each.
    is_even = new.month == first.month and new.day == wished.day <= 28
    if is_even and rule["FREQ"] == ["MONTHLY"] and named == {"BYMONTHDAY": [first.day]}:
        rule["BYMONTHDAY"] = [new.day]
        return True
    return False


def _has_range(others: list[Any]) -> bool:
    return any("RANGE" in event["RECURRENCE-ID"].params for event in others)


def _zone(event: Any) -> tzinfo:
    """In which `_starts` are given."""
    return getattr(event["DTSTART"].dt, "tzinfo", None) or UTC


def _has(event: Any, start: date) -> bool:
    """Whether its rule gives this start."""
    zone = _zone(event)
    return moment(start, zone).astimezone(zone) in _starts(event)


def _starts(event: Any) -> Any:
    from dateutil.rrule import rrulestr
    from icalendar import vRecur

    first, zone = event["DTSTART"].dt, _zone(event)
    rule = explicit(event["RRULE"], first)
    if "UNTIL" in rule:
        rule["UNTIL"] = [moment(rule["UNTIL"][0], zone)]
    written: Any = vRecur(rule)
    return rrulestr(written.to_ical().decode(), dtstart=moment(first, zone).astimezone(zone))


def _place(event: Any, period: Period) -> None:
    for name in ("DTSTART", "DTEND", "DURATION"):
        event.pop(name, None)
    for name, when in zip(("DTSTART", "DTEND"), period, strict=True):
        # Only UTC can name the second of an hour that the clocks repeat.
        event.add(name, when.astimezone(UTC) if isinstance(when, datetime) and when.fold else when)


def _remove(calendar: Any, events: list[Any]) -> None:
    gone = set(map(id, events))
    calendar.subcomponents = [each for each in calendar.subcomponents if id(each) not in gone]


def _attendees(events: list[Any]) -> list[str]:
    people = (occurrences.person(each) for event in events for each in all_of(event, "ATTENDEE"))
    return list(dict.fromkeys(people))
