"""What the models cost."""

import math
from datetime import date, datetime, timedelta

from agentd.console.routes import Ask, Query, page
from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from agentd.models.operations import get_cost, spend
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.support.units import parse_duration

PERIODS = {"today": "Today", "week": "7 days", "": "30 days", "month": "This month"}


@page("/cost")
async def costs(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    today = now.astimezone(settings.zone).date()
    period = _period(query, today)
    shown = {"spend": spend(db, settings, now), "periods": PERIODS, "today": today, **period}
    shown["kept_since"] = today - parse_duration(settings.retention.history)
    try:
        daily = await ask(get_cost, **period)
    except Invalid as error:  # the form stays, so that the dates can be corrected
        return shown | {"problem": str(error)}
    first, last = date.fromisoformat(daily["since"]), date.fromisoformat(daily["until"])
    bills = {bill["name"]: bill for bill in daily["items"]}
    days = [first + timedelta(days=n) for n in range((last - first).days + 1)]
    unit = "usd" if daily["total"]["usd"] else "tokens"
    groups = ("task", "loop", "model", "role")
    return shown | {
        "problem": None,
        "since": first,
        "until": last,
        "whole": daily,
        "days": [(day, bills.get(str(day))) for day in days],
        "unit": unit,
        "top": _round_up(max((bill["total"][unit] or 0 for bill in bills.values()), default=0)),
        "groups": {by: (await ask(get_cost, by=by, **period))["items"] for by in groups},
    }


def _period(query: Query, today: date) -> Json:
    back = {"today": 0, "week": 6, "month": today.day - 1}.get(query.get("period", ""), 29)
    if "since" in query or "until" in query:
        return {"since": query.get("since") or None, "until": query.get("until") or None}
    return {"since": today - timedelta(days=back), "until": today}


def _round_up(value: float) -> float:
    """The top of a chart's scale: a round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
