"""Durations, rates and times as people write them."""

import random
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from agentd.core.errors import Invalid

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_UNIT = r"(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)"
_PART = rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?{_UNIT} ?"
_LONGEST = timedelta(days=3660)


def parse_duration(text: str) -> timedelta:
    """Read `30s`, `5m`, `1h30m` or `2 days`."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", spelled):
        raise Invalid(f"{text!r} is not a duration; write it like 30s, 5m, 2h or 1d")
    seconds = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_PART, spelled))
    if seconds > _LONGEST.total_seconds():
        raise Invalid(f"{text!r} is too long; the limit is ten years")
    return timedelta(seconds=seconds)


def show_duration(span: timedelta) -> str:
    """The two largest units: `45s`, `2h 5m`, `3d`."""
    left, parts = round(span.total_seconds()), []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2]) or "0s"


class Rate(NamedTuple):
    most: int
    per: timedelta


def parse_rate(text: str) -> Rate:
    """Read `6/h`, `20/day` or `1/15m`."""
    if match := re.fullmatch(rf"(\d{{1,9}}) ?/ ?(\d{{0,3}}) ?{_UNIT}", text.strip().lower()):
        rate = Rate(int(match[1]), timedelta(seconds=int(match[2] or 1) * _SECONDS[match[3][0]]))
        if rate.most and rate.per:
            return rate
    raise Invalid(f"{text!r} is not a rate; write it like 6/h or 20/d, with a count of at least 1")


def parse_time(text: str, now: datetime, zone: tzinfo) -> datetime:
    """Read an ISO time, local to `zone` unless it has an offset, or a delay such as `in 2h`."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    try:
        return now + parse_duration(text.strip().lower().removeprefix("in "))
    except Invalid:
        raise Invalid(
            f"{text!r} is not a time; write it like 2027-04-01T09:00, or as a delay like 'in 2h'"
        ) from None


def show_time(moment: datetime, zone: tzinfo) -> str:
    return moment.astimezone(zone).strftime("%a %d %b %Y %H:%M %Z")


def backoff(failures: int, first: timedelta, longest: timedelta) -> timedelta:
    """Double the wait with each failure, less up to a fifth so that retries spread out."""
    return min(first * (1 << min(failures - 1, 20)), longest) * random.uniform(0.8, 1.0)
