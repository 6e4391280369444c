"""The list of Loops, and one Loop."""

from datetime import datetime

from agentd.console import charts
from agentd.console.routes import Ask, Query, page, paged
from agentd.core.settings import Settings
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.support.tags import as_tag
from agentd.support.units import parse_rate
from agentd.watch.operations import get_loop, list_events, list_loops
from agentd.watch.queries import count_wakes, points_of
from agentd.watch.tagged import list_tags

FUNNEL_DAYS = 14


@page("/loops")
async def loops(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    tag = as_tag(query.get("tag", "")) or None
    found = await ask(list_loops, **paged(query), tag=tag)
    found["items"] = [_measured(db, settings, now, each) for each in found["items"]]
    return {"loops": found, "tag": tag, "tags": (await ask(list_tags))["items"]}


@page("/loops/{name}")
async def loop(
    db: Db, settings: Settings, now: datetime, ask: Ask, query: Query, name: str
) -> Json:
    seen = await ask(list_events, **paged(query), loop=name)
    watch = _measured(db, settings, now, await ask(get_loop, name=name))
    points = points_of(db, watch["id"])
    values = [value for _, value in points]
    line = charts.steps(points, now) if points[1:] else ""
    since = settings.local(points[0][0]) if points else ""
    return {"watch": watch, "events": seen, "line": line, "values": values, "since": since}


def _measured(db: Db, settings: Settings, now: datetime, loop: Json) -> Json:
    rate, days = parse_rate(loop["wakes"]), charts.last_days(settings, now, FUNNEL_DAYS)
    used = count_wakes(db, loop["id"], now - rate.per)
    funnel = charts.funnel(db, settings, loop["id"], days)
    return loop | {
        "left": max(rate.most - used, 0),
        "most": rate.most,
        "funnel": funnel,
        "days": days,
    }
