"""The `[attention]` table: when the owner may be interrupted."""

import re
from datetime import time
from typing import Annotated

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import Strict, checked_by

_24_HOURS = re.compile(r"\s*(0|1[3-9]|2\d)")
_DAY = 24 * 60  # minutes


def parse_hour(text: str) -> time:
    match = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))? ?(?:([ap])\.?m\.?)?", text.strip().lower())
    if not match or int(match[1]) > (12 if match[3] else 24):
        raise Invalid("write a time of day like 07:00")
    hour = int(match[1]) % 12 + 12 * (match[3] == "p") if match[3] else int(match[1]) % 24
    return time(hour, int(match[2] or 0))


def parse_hours(text: str) -> tuple[time, time]:
    ends = re.split("[-\u2013\u2014]| to ", text.lower())
    if len(ends) != 2 or parse_hour(ends[0]) == parse_hour(ends[1]):
        raise Invalid("write two different times of day, like 22:00-07:00")
    start, end = map(parse_hour, ends)
    # By the 24-hour clock, "10-7" and "9-11pm" would keep most of the day quiet.
    is_certain = all("m" in each for each in ends) or any(map(_24_HOURS.match, ends))
    if not is_certain and (end.hour - start.hour) % 24 > 12:
        raise Invalid("give both times an am or pm, or write them like 22:00-07:00")
    return start, end


def minutes_in(hours: str | None) -> set[int]:
    """Each minute of the day that they cover, counted from midnight."""
    if not hours:
        return set()
    start, end = (each.hour * 60 + each.minute for each in parse_hours(hours))
    return {(start + step) % _DAY for step in range((end - start) % _DAY)}


class AttentionSettings(Strict):
    quiet_hours: Annotated[str, checked_by(parse_hours)] | None = Field(
        None, description="such as `22:00-07:00`"
    )
    digest: list[Annotated[str, checked_by(parse_hour)]] = Field(
        [], description="times of day at which news is delivered"
    )
    daily_interruptions: int = Field(50, ge=0, description="past it, news waits for the morning")
