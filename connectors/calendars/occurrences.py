"""From iCalendar documents to what happens between two moments."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, cast

from agentd.core.errors import TooLarge, Transient
from agentd.support.html import html_to_text
from agentd.support.text import clip, one_line
from connectors.calendars.rules import explicit

MOST = 5000
SECONDS_FOR_A_RULE = 5.0
_MARGIN = timedelta(days=1)  # dates and floating times get their zone only after the search
_UNTITLED = "(no title)"
# Up to the next event or the calendar's end, in case its own end is missing or doubled.
_EVENT = re.compile(r"(?ims)^BEGIN:VEVENT$.*?(?=^BEGIN:V(EVENT|TIMEZONE)$|^END:VCALENDAR$|\Z)")
_REPAIRS = (  # for what real programs write; lines are unfolded first
    (r"\r\n?", "\n"),
    (r"\n[ \t]", ""),
    (r"(?m)(?<![ \t])[ \t]+$", ""),
    (r"(?im)^RRULE:.*", lambda rule: rule[0].replace(" ", "")),  # BYDAY=MO, TU
    (r'(?im)^([\w-]+;TZID="[^"\n]*)(:\d{8}T\d{6})"', r'\1"\2'),  # a quote that closes too late
    (r"(?im)^(DT(?:START|END));.*:(\d{8})$", r"\1;VALUE=DATE:\2"),  # a whole day with a zone
)


@dataclass(frozen=True)
class Occurrence:
    uid: str
    start: datetime  # in UTC; for a whole day, the owner's midnight
    end: datetime
    all_day: bool
    title: str
    description: str
    location: str
    url: str
    organizer: str
    attendees: list[str]
    categories: list[str]


@dataclass(frozen=True)
class Span:
    occurrences: list[Occurrence]  # by start
    unreadable: list[str]  # the titles of events that are written wrongly


class _Runaway(BaseException):
    """Not an `Exception`, which the libraries might swallow."""


def between(
    documents: Sequence[str], start: datetime, end: datetime, zone: tzinfo, seconds: float
) -> Span:
    """Call it `confined`: it uses signals, and the library keeps zones in a global."""
    found: dict[tuple[str, datetime], Occurrence] = {}
    calendars, unreadable = parsed(documents)
    for title, series in (series for calendar in calendars for series in each_series(calendar)):
        try:
            occurrences = expanded(title, series, start - _MARGIN, end + _MARGIN, zone, seconds)
        except TooLarge:
            raise
        except Exception:  # the libraries raise many kinds, and one event must not hide the rest
            unreadable.append(title)
            continue
        for one in occurrences:
            if one.start < end and (one.end > start or one.start >= start):
                found[one.uid, one.start] = one
        if len(found) > MOST:
            raise TooLarge(
                f"with {title!r} there are more than {MOST:,} occurrences; "
                "correct its rule, or ask for fewer days"
            )
    return Span(sorted(found.values(), key=lambda one: (one.start, one.title)), unreadable)


def expanded(
    title: str, series: Any, start: datetime, end: datetime, zone: tzinfo, seconds: float
) -> list[Occurrence]:
    import recurring_ical_events

    try:
        with _within(seconds):
            events = recurring_ical_events.of(_with_explicit_rules(series)).between(start, end)
            return [occurrence(event, zone) for event in events if not is_cancelled(event)]
    except _Runaway:
        raise TooLarge(
            f"the rule of {title!r} takes too long to work out; correct or delete that event"
        ) from None


def _with_explicit_rules(series: Any) -> Any:
    """A copy, since a change to an entry is told from its rule as it is written."""
    from icalendar import vRecur

    copy = series.copy()
    copy.subcomponents = [event.copy() for event in series.subcomponents]
    for event in copy.subcomponents:
        if rules := all_of(event, "RRULE"):
            event["RRULE"] = [vRecur(explicit(rule, event["DTSTART"].dt)) for rule in rules]
    return copy


def is_cancelled(event: Any) -> bool:
    return text_of(event, "STATUS").upper() == "CANCELLED"


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Runaway

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # processor time, so load does not count
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def parsed(documents: Sequence[str]) -> tuple[list[Any], list[str]]:
    """What can be parsed, and the titles of what cannot. Raises if that leaves nothing."""
    calendars, unreadable, failure = list[Any](), list[str](), None

    def if_sound(event: re.Match[str]) -> str:
        with suppress(Transient):
            _parse(event[0])
            return event[0]
        unreadable.append(title_in(event[0]))
        return ""

    for document in documents:
        for flaw, repair in _REPAIRS:
            document = re.sub(flaw, repair, document)
        with suppress(Transient):
            calendars += _parse(document)
            continue
        document = _EVENT.sub(if_sound, document)
        try:
            calendars += _parse(document)
        except Transient as error:
            unreadable.append(title_in(document))
            failure = error
    if failure and not calendars:
        raise failure
    return calendars, unreadable


def title_in(text: str) -> str:
    """Of an event that cannot be parsed."""
    summary = re.search(r"(?im)^SUMMARY[^:\n]*:(.+)", text)
    return one_line(summary[1]) if summary else _UNTITLED


def _parse(document: str) -> Sequence[Any]:
    from icalendar import Calendar

    try:
        calendars = Calendar.from_ical(document.strip().encode(), multiple=True)
    except Exception as error:
        raise Transient(f"the calendar cannot be read: {one_line(str(error))}") from None
    if not calendars:
        raise Transient("the calendar is cut short")
    return calendars


def each_series(calendar: Any) -> Iterator[tuple[str, Any]]:
    """A title and a calendar for each event with its exceptions."""
    from icalendar import Calendar

    by_uid = defaultdict(list)
    for event in calendar.walk("VEVENT"):
        event["UID"] = text_of(event, "UID") or f"{_title(event)} {event.get('DTSTART')}"
        by_uid[event["UID"]].append(event)
    for events in by_uid.values():
        series = Calendar()
        if "X-WR-TIMEZONE" in calendar:
            series["X-WR-TIMEZONE"] = calendar["X-WR-TIMEZONE"]
        series.subcomponents = list(events)
        yield _title(events[0]), series


def occurrence(event: Any, zone: tzinfo) -> Occurrence:
    start, description = event["DTSTART"].dt, text_of(event, "DESCRIPTION")
    if re.search(r"</\w+>|<br\b", description):  # as Google writes it
        description = html_to_text(description)
    return Occurrence(
        uid=str(event["UID"]),
        start=moment(start, zone),
        end=moment(_end(event), zone),
        all_day=not isinstance(start, datetime),
        title=_title(event),
        description=clip(description, 4000),
        location=one_line(text_of(event, "LOCATION"), 500),
        url=text_of(event, "URL"),
        organizer=next(map(person, all_of(event, "ORGANIZER")), ""),
        attendees=[person(address) for address in all_of(event, "ATTENDEE")[:50]],
        categories=[
            one_line(str(name), 100)
            for each in all_of(event, "CATEGORIES")
            for name in getattr(each, "cats", [each])
            if str(name).strip()
        ][:50],
    )


def _end(event: Any) -> date:
    start: date = event["DTSTART"].dt
    if "DTEND" in event:
        return cast(date, event["DTEND"].dt)
    usual = timedelta(days=0 if isinstance(start, datetime) else 1)
    return start + cast(timedelta, event["DURATION"].dt if "DURATION" in event else usual)


def moment(when: date, zone: tzinfo) -> datetime:
    if not isinstance(when, datetime):
        when = datetime.combine(when, time())
    return when.replace(tzinfo=when.tzinfo or zone).astimezone(UTC)


def all_of(event: Any, name: str) -> list[Any]:
    values = event.get(name, [])
    return values if isinstance(values, list) else [values]


def text_of(event: Any, name: str) -> str:
    return next(map(str, all_of(event, name)), "").strip()


def _title(event: Any) -> str:
    return one_line(text_of(event, "SUMMARY")) or _UNTITLED


def person(address: Any) -> str:
    mail, name = re.sub(r"(?i)^mailto:", "", str(address)), address.params.get("CN", "")
    return one_line(f"{name} <{mail}>" if name and name != mail else mail)
