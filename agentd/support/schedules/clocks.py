"""Times of day in English, each as the time since midnight."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from agentd.core.errors import Invalid
from agentd.support.schedules.phrases import CLOCK, Phrase, uniform
from agentd.support.schedules.rules import DAY, HOUR, MINUTE

_HOURS = {  # from, and up to
    "morning": (0, 12),
    "afternoon": (12, 19),
    "evening": (15, 24),
    "night": (18, 30),
}
# Not a price, a part of a number, an ordinal, or the "7 am" of "7 amigos".
_IN_PROSE = rf"(?<![\d:.$]){CLOCK}(?![:.]?\d|(?<=m)[a-z]|(?:st|nd|rd|th)\b)"


class _Clock(NamedTuple):
    text: str
    hour: int
    minutes: int  # below 0 for "quarter to"
    half: str  # am, pm, "24" if its spelling tells, or empty
    part: str  # of the day
    is_bare: bool  # a number that has no minutes in digits

    def at(self, half: str) -> timedelta:
        hour = self.hour if half == "24" else self.hour % 12 + 12 * (half == "pm")
        return (hour * HOUR + self.minutes * MINUTE) % DAY

    def either(self) -> Invalid:
        am, pm = (show_clock(self.at(half)) for half in ("am", "pm"))
        return Invalid(f"{self.text!r} could be {am} or {pm}; write one of those, or add am or pm")


def times_of(said: Sequence[Phrase], part: str) -> tuple[timedelta, ...]:
    """A list of times. `part` is the part of the day that goes for all of them."""
    clocks = [_clock(phrase.match["clock"]) for phrase in said]
    first, halves = clocks[0], {clock.half for clock in clocks if clock.text[-1] in "m"}
    is_number = first.text.isdecimal() and not first.text.startswith("0")
    if is_number and not (said[0].match["at"] or part):
        raise Invalid(f"{first.text!r} could be a day or a time; write it like 'the 3rd' or '3pm'")
    is_24 = any(clock.half == "24" and clock.hour > 12 for clock in clocks)
    times: list[timedelta] = []
    for clock in clocks:
        if clock.part or part:
            times.append(_in_part(clock, clock.part or part))
            continue
        goes_back = times and clock.at("24") < times[-1]  # 9:00 and 5:30
        if not clock.half and (halves or (not is_24 and (clock.is_bare or goes_back))):
            raise clock.either()
        times.append(clock.at(clock.half or "24"))
    if max(times) - min(times) >= DAY:
        raise Invalid("these times are over a day apart; write each with am or pm alone")
    return tuple(sorted(set(times)))


def window_of(phrase: Phrase) -> tuple[timedelta, timedelta]:
    """Its first and last time. The last may be in the next day."""
    first, last = _clock(phrase.match["first"]), _clock(phrase.match["last"])
    start, end = (
        _in_part(clock, clock.part) % DAY if clock.part else clock.at(clock.half or "24")
        for clock in (first, last)
    )
    first_is_open, last_is_open = (not (clock.half or clock.part) for clock in (first, last))
    if first_is_open and last.text.endswith("m"):  # 2-5pm, 9-5pm
        same, other = first.at(last.half), first.at("am" if last.half == "pm" else "pm")
        start = same if same < end else other
    elif first_is_open and first.is_bare and not (last.hour > 12 or last.text == "noon"):
        raise first.either()
    elif last_is_open and first.half != "24" and (last.is_bare or end <= start or first.half):
        raise last.either()
    if start == end:
        raise Invalid(f"{phrase.text!r} has no length; write it like 'from 9am to 5pm'")
    return start, end + DAY * (end < start)


def mentioned_in(prose: str) -> Iterator[tuple[timedelta, ...]]:
    """The readings of each time in it: first by the 24-hour clock, then any other that it has."""
    prose = re.sub(r"(?<![\d:.])(\d\d?) ([1-5]\d)\b", r"\1:\2", uniform(prose))  # ten thirty
    for match in re.finditer(_IN_PROSE, prose):
        with suppress(Invalid):
            clock = _clock(re.sub(r"^24(?!\d)", "00", match[0]))
            if clock.part:
                yield (_in_part(clock, clock.part) % DAY,)
            elif clock.half:
                yield (clock.at(clock.half),)
            else:
                yield clock.at("24"), (clock.at("24") + DAY / 2) % DAY


def minutes_of(text: str) -> int:
    """Of "quarter past" or ":15"."""
    digits = re.search(r"\d+", text)
    minutes = int(digits[0]) if digits else 30 * ("half" in text) + 15 * ("quarter" in text)
    if minutes > 59:
        raise Invalid(f"an hour has no minute {minutes}")
    return minutes


def show_clock(clock: timedelta) -> str:
    minutes, seconds = divmod(clock.seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def _clock(text: str) -> _Clock:
    match = re.fullmatch(CLOCK, text)
    assert match
    past, before, name, digits, after_colon, joined, hours, half, part = match.groups("")
    if name:
        digits, half = "12", half or ("am" if name == "midnight" else "pm")
    hour, minutes = int(digits), int(after_colon or joined or 0)
    is_short = joined and len(digits) < 2 and not half  # 930
    if minutes > 59 or hour > 23 or (half and not 1 <= hour <= 12) or is_short:
        raise Invalid(f"{text!r} is no time of day; write it like 9am, 5:30pm or 17:30")
    is_24 = hour > 12 or digits.startswith("0") or hours or joined or re.search(r"\dh\d", text)
    minutes += minutes_of(past) - minutes_of(before)
    return _Clock(text, hour, minutes, half or ("24" if is_24 else ""), part, not after_colon)


def _in_part(clock: _Clock, part: str) -> timedelta:
    low, high = _HOURS[part]
    for half in [clock.half] if clock.half else ["am", "pm"]:
        for moment in (clock.at(half), clock.at(half) + DAY):
            if low * HOUR <= moment < high * HOUR and (clock.half or clock.hour != 12 or low):
                return moment
    raise Invalid(f"{clock.text!r} is not clearly in the {part}; write it with am or pm alone")
