"""Durations, rates and times as people write them."""

import contextlib
import random
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from agentd.core.errors import Invalid
from agentd.support.text import one_line, plural

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_NAMES = {"w": "week", "d": "day", "h": "hour", "m": "minute", "s": "second"}
_UNIT = r"(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)"
_PART = rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?{_UNIT},? ?(?:and )?"
# Python would take any character for the T, and years that overflow in another zone.
_ISO = re.compile(r"[12]\d{3}-?\d\d-?\d\d(?:[T ]\d.*)?")
# It would also read 17.30 as 17:00 and 0.3 seconds.
_HOUR, _ODD_FRACTION = re.compile(r"[T ](\d\d?)[:.](?=\d\d)"), re.compile(r"[T ]\d\d(:?\d\d)?[.,]")
_LONGEST = timedelta(days=3660)


def parse_duration(text: str) -> timedelta:
    """Read `30s`, `5m`, `1h30m` or `2 days`."""
    spelled = " ".join(text.lower().split())
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", spelled):
        raise Invalid(f"{_quoted(text)} is not a duration; write it like 30s, 5m, 2h or 1d")
    seconds = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_PART, spelled))
    if seconds > _LONGEST.total_seconds():
        raise Invalid(f"{_quoted(text)} is too long; the limit is ten years")
    return timedelta(seconds=seconds)


def show_duration(span: timedelta) -> str:
    """The two largest units: `45s`, `2h 5m`, `3d`."""
    left = max(round(span.total_seconds()), 0)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def show_size(size: int) -> str:
    """Rounded down, in a unit that leaves something of it."""
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size >= unit:
            return f"{size // unit:,} {name}"
    return f"{size} bytes"


def spell_duration(text: str) -> str:
    """`2h 5m` is "2 hours 5 minutes". Other words stay."""
    spelt = re.sub(
        r"(?<![\d.])(\d+)([smhdw])(?![a-z])",
        lambda part: f"{plural(int(part[1]), _NAMES[part[2]])} ",
        text,
    )
    return " ".join(spelt.split())


class Rate(NamedTuple):
    most: int
    per: timedelta


@lru_cache(maxsize=64)  # every batch of events asks for its Loop's
def parse_rate(text: str) -> Rate:
    """Read `6/h`, `20/day` or `1/15m`."""
    if match := re.fullmatch(rf"(\d{{1,9}}) ?/ ?(\d{{0,3}}) ?{_UNIT}", text.strip().lower()):
        rate = Rate(int(match[1]), timedelta(seconds=int(match[2] or 1) * _SECONDS[match[3][0]]))
        if rate.most and rate.per:
            return rate
    raise Invalid(
        f"{_quoted(text)} is not a rate; write it like 6/h or 20/d, with a count of at least 1"
    )


def parse_time(text: str, now: datetime, zone: tzinfo, day_alone: bool = False) -> datetime:
    """Read an ISO time, a delay such as `in 2h`, or English such as `friday 5pm`.

    With `day_alone`, a day with no time means its start.
    """
    if moment := iso_time(text, zone):
        return moment
    with contextlib.suppress(Invalid):
        return now + parse_duration(text.strip().lower().removeprefix("in "))
    from agentd.support.schedules.words import meaning
    from agentd.support.schedules.zones import split_zone

    try:
        words, own = split_zone(text)
        examples = "'friday 5pm', 2027-04-01T09:00 or 'in 2h'"
        meant = meaning(words, now, own or zone, examples, day_alone)
        if not isinstance(meant, datetime):
            raise Invalid("it repeats; write one time, like 'friday 5pm'")
    except Invalid as error:
        raise Invalid(f"{_quoted(text)} is not a time: {error}") from None
    return meant


def iso_time(text: str, zone: tzinfo) -> datetime | None:
    """Local to `zone`, unless it has an offset."""
    spelled = _HOUR.sub(lambda hour: f"T{hour[1]:0>2}:", text.strip().upper())
    if is_date(text) and not _ODD_FRACTION.search(spelled):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(spelled)
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    return None


def stored_time(moment: datetime, zone: tzinfo) -> str:
    """Rounded up to a whole second, so that it is never early."""
    return (
        (moment + timedelta(microseconds=-moment.microsecond % 10**6)).astimezone(zone).isoformat()
    )


def is_date(text: str) -> bool:
    """As opposed to a delay, which means another time whenever it is read."""
    return bool(_ISO.fullmatch(text.strip().upper()))


def show_time(moment: datetime, zone: tzinfo) -> str:
    return moment.astimezone(zone).strftime("%a %d %b %Y %H:%M %Z")


def require_future(until: datetime | None, now: datetime) -> None:
    if until and until <= now:
        raise Invalid(
            f"until: that time has passed; it is now {show_time(now, until.tzinfo or UTC)}"
        )


def backoff(failures: int, first: timedelta, longest: timedelta, growth: float = 2) -> timedelta:
    """A wait that grows with each failure, less up to a fifth so that retries spread out."""
    return min(first * growth ** min(max(failures - 1, 0), 20), longest) * random.uniform(0.8, 1.0)


def _quoted(text: str) -> str:
    return repr(one_line(text, 60))
