"""The list of Loops, one Loop, and one event."""

from datetime import datetime, timedelta

from agentd.console import charts, loop_words
from agentd.console.routes import Ask, Query, addressed, page, paged
from agentd.core.settings import Settings
from agentd.messaging import alarms
from agentd.messaging.queries import alarm_keyed, unsent_of
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.support.tags import as_tag
from agentd.support.units import parse_rate, show_duration
from agentd.tasks import describe
from agentd.watch.operations import get_event, get_loop, list_events, list_loops
from agentd.watch.previewing.by_hand import runs_now
from agentd.watch.queries import count_troubled, count_wakes, live_loop, loops_tagged
from agentd.watch.rows import Loop
from agentd.watch.tagged import list_tags
from agentd.watch.values import uptime
from agentd.watch.values.operations import loop_history

FUNNEL_DAYS = 14
DAY = timedelta(days=1)
PERIODS = {"day": (DAY, 48), "week": (7 * DAY, 42), "month": (30 * DAY, 30)}  # and their bars
_SHOWN: dict[str, Json] = {
    "trouble": {"troubled": True},
    "paused": {"state": "paused"},
    "ended": {"state": "ended"},
}
_ALARMS = (
    alarms.of_filter,
    alarms.of_unread,
    alarms.of_judge,
    alarms.of_links,
    alarms.of_do,
    alarms.of_states,
)


@page("/loops")
async def loops(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    tag, shown = as_tag(query.get("tag", "")) or None, _SHOWN.get(query.get("show", ""), {})
    found = await ask(list_loops, **paged(query), **shown, tag=tag, search=query.get("words", ""))
    days = charts.last_days(settings, now, FUNNEL_DAYS)
    for each in found["items"]:
        each |= loop_words.glance(db, settings, row := db.get(Loop, each["id"]))
        each["losses"] = loop_words.losses(db, row)
        if uptime.applies(row):
            each["beats"] = charts.beats(uptime.of(db, settings, row, now, DAY), now, DAY, 24)
        else:
            each["seen"] = charts.funnel(db, settings, row.id, days)["Seen"]
    return {
        "loops": found,
        "tag": tag,
        "losses": [loop_words.losses(db, each) for each in loops_tagged(db, tag)] if tag else [],
        "tags": {each["tag"]: each["loops"] for each in (await ask(list_tags))["items"]},
        "troubled": count_troubled(db),
        "words": loop_words,
    }


@page("/loops/{name}")
async def loop(
    db: Db, settings: Settings, now: datetime, ask: Ask, query: Query, name: str
) -> Json:
    row = addressed(db, Loop, name)
    own, rate = f"#{row.id}", parse_rate(row.wakes)
    days = charts.last_days(settings, now, FUNNEL_DAYS)
    narrowed = {"search": query.get("words", ""), "state": query.get("state") or None}
    return {
        "watch": await ask(get_loop, name=own) | loop_words.glance(db, settings, row),
        "row": row,
        "losses": loop_words.losses(db, row),
        "runs_now": runs_now(row),
        "tells": describe.telling(settings, row),
        "does": describe.actions(row),
        "successor": live_loop(db, row.name) if row.state == "ended" else None,
        "alarms": [each.text for key in _ALARMS if (each := alarm_keyed(db, str(key(row))))],
        "unsent": unsent_of(db, row.id),
        "left": max(rate.most - count_wakes(db, row.id, now - rate.per), 0),
        "rate": {"most": rate.most, "per": show_duration(rate.per)},
        "funnel": charts.funnel(db, settings, row.id, days),
        "value": _value((await ask(loop_history, name=own))["items"], now, query),
        "uptime": _uptime(db, settings, row, now, query) if uptime.applies(row) else None,
        "events": await ask(list_events, **paged(query), **narrowed, loop=own),
        "words": loop_words,
    }


@page("/events/{id}")
async def event(ask: Ask, id: int) -> Json:
    found = await ask(get_event, id=id)
    return {"event": found, "fields": loop_words.fields(found["data"])}


def _value(changes: list[Json], now: datetime, query: Query) -> Json | None:
    points = [(each["time"], each["value"]) for each in changes]
    if not points[1:]:
        return None
    if period := PERIODS.get(query.get("period", "")):
        start = now - period[0]
        held = [(start, value) for time, value in points if time <= start][-1:]
        points = held + [point for point in points if point[0] > start]
    return {"line": charts.line(points, now), "points": points}


def _uptime(db: Db, settings: Settings, row: Loop, now: datetime, query: Query) -> Json:
    span, count = PERIODS.get(query.get("period", ""), PERIODS["day"])
    found = uptime.of(db, settings, row, now, PERIODS["month"][0])
    return {
        "beats": charts.beats(found, now, span, count),
        "shares": {name: found.share(now - each, now) for name, (each, _) in PERIODS.items()},
        "outages": [
            (each, show_duration(each.end - each.start))
            for each in found.outages
            if each.end > now - span
        ],
    }
