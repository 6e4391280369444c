"""The numbers behind the charts, and where their bars go."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from agentd.core.settings import Settings
from agentd.store.db import Db
from agentd.watch.queries import funnel_between
from agentd.watch.values.uptime import Uptime

STAGES = ("Seen", "New", "Matched", "Judged", "Woke", "Told you")


class Bar(NamedTuple):
    """In percent of the chart."""

    x: float
    y: float
    width: float
    height: float


def bars(values: Sequence[float], top: float) -> list[Bar]:
    """A value that is not zero stays visible, however small."""
    slot = 100 / len(values)
    heights = [max(100 * value / top, 3) if value else 0 for value in values]
    return [
        Bar(*(round(number, 2) for number in (slot * (n + 0.15), 100 - tall, slot * 0.7, tall)))
        for n, tall in enumerate(heights)
    ]


class Line(NamedTuple):
    corners: str  # in percent of the chart
    levels: list[float]  # evenly spaced, from its top to its bottom
    times: list[datetime]  # evenly spaced, from its left to its right


def line(points: Sequence[tuple[datetime, float]], now: datetime) -> Line:
    """Each value holds until the next."""
    times, values = [*(at for at, _ in points), now], [value for _, value in points]
    span, levels = now - times[0] or timedelta(seconds=1), _levels(min(values), max(values))
    corners = (
        (100 * ((at - times[0]) / span), 100 * (levels[0] - value) / (levels[0] - levels[-1]))
        for value, ends in zip(values, pairwise(times), strict=True)
        for at in ends
    )
    drawn = " ".join(f"{x:.4g},{y:.4g}" for x, y in corners)
    return Line(drawn, levels, [times[0], times[0] + span / 2, now])


def _levels(lowest: float, highest: float) -> list[float]:
    """Round numbers that enclose the values, with room to spare."""
    rough = max(highest - lowest or abs(highest) or 1, abs(highest) * 1e-9, 1e-12) / 4
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough)
    top, bottom = math.floor(highest / step) + 1, math.ceil(lowest / step) - 1
    bottom = max(bottom, 0) if lowest >= 0 else bottom
    return [float(f"{step * n:.12g}") for n in range(top, bottom - 1, -1)]


class Beat(NamedTuple):
    start: datetime
    share: float | None  # of its time that was up; None if that was not watched


def beats(uptime: Uptime, now: datetime, span: timedelta, count: int) -> list[Beat]:
    edges = [now - span * back / count for back in range(count, -1, -1)]
    return [Beat(start, uptime.share(start, end)) for start, end in pairwise(edges)]


def last_days(settings: Settings, now: datetime, count: int) -> list[date]:
    today = now.astimezone(settings.zone).date()
    return [today - timedelta(days=back) for back in reversed(range(count))]


def funnel(db: Db, settings: Settings, loop: int, days: list[date]) -> dict[str, list[int]]:
    """For each stage, how many of each day's events reached it."""
    zone = settings.zone
    midnights = [datetime.combine(day, time(), zone) for day in (*days, days[-1] + timedelta(1))]
    rows = [funnel_between(db, loop, *day) for day in pairwise(midnights)]
    return {stage: [row[n] for row in rows] for n, stage in enumerate(STAGES)}
