"""What the models cost."""

from datetime import datetime

from agentd.console import charts
from agentd.console.routes import Ask, page
from agentd.core.settings import Settings
from agentd.models.operations import get_cost, spend
from agentd.shapes import Json
from agentd.store.db import Db

COST_DAYS = 30


@page("/cost")
async def costs(db: Db, settings: Settings, now: datetime, ask: Ask) -> Json:
    daily, by_task, by_loop = [
        await ask(get_cost, by=by, days=COST_DAYS) for by in ("day", "task", "loop")
    ]
    days = charts.last_days(settings, now, COST_DAYS)
    unit = "usd" if daily["total"]["usd"] else "tokens"
    bills = {bill["name"]: bill for bill in daily["items"]}

    def series(part: str) -> list[float]:
        return [bills[day][part][unit] or 0 if day in bills else 0 for day in map(str, days)]

    return {
        "days": days,
        "unit": unit,
        "total": series("total"),
        "watching": series("watching"),
        "daily": daily,
        "groups": {"Task": by_task["items"], "Loop": by_loop["items"]},
        "spend": spend(db, settings, now),
    }
