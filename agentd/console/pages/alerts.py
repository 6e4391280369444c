"""What the owner was told, as a reading list, and what the judges were taught from it."""

from datetime import date, datetime, timedelta
from itertools import groupby

from agentd.console import reading_list
from agentd.console.routes import Ask, Form, Go, Query, action, page, paged
from agentd.core.errors import NotFound
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.messaging.life import stages
from agentd.messaging.life.operations import notify, told_events
from agentd.messaging.operations import NotificationQuery, list_channels, list_notifications
from agentd.messaging.rows import Notification
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.watch import alerts as wording
from agentd.watch.event_queries import count_events_of
from agentd.watch.judging.examples import MOST_SHOWN
from agentd.watch.judging.operations import list_examples
from agentd.watch.rows import Loop


@page("/alerts")
async def alerts(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    """An open page keeps its `since`, so what is read meanwhile stays in the list of the unread."""
    only, since = query.get("only") or "alerts", query.get("since") or now.isoformat()
    wanted = {"only": only, "search": query.get("words", ""), "read_since": since}
    found = await ask(list_notifications, **wanted, **paged(query))
    read_since = validated(NotificationQuery, wanted).read_since or now
    rows = reading_list.in_order(db, found, query.get("cursor"), wanted["search"])
    shown = (row for row in rows if _is_listed(row, only, read_since))
    cards = [reading_list.card(db, settings, now, row) for row in shown]
    days = groupby(cards, lambda card: card["came"].astimezone(settings.zone).date())
    today = now.astimezone(settings.zone).date()
    return {
        "found": found,
        "days": [(_day(day, today), list(of_day)) for day, of_day in days],
        "since": since if only == "unread" else None,
    }


@page("/alerts/{id}")
async def alert(db: Db, settings: Settings, now: datetime, id: int) -> Json:
    row = stages.meant(db, db.get(Notification, id))
    if not stages.is_alert(row):
        raise NotFound("that is no alert; Chat has replies, and Review has requests")
    events = told_events(db, row)
    return {
        "alert": reading_list.card(db, settings, now, row),
        "events": {each.id: wording.gist(db.get(Loop, each.loop), each) for each in events},
        "total": count_events_of(db, events[0].delivery) if events else 0,
    }


@page("/alerts/send")
async def send(ask: Ask) -> Json:
    return {"channels": (await ask(list_channels))["items"]}


@action("/alerts/send", uses=[notify])
async def send_message(ask: Ask, form: Form) -> Go:
    texts = {name: form.get(name, "").strip() for name in ("title", "text", "url")}
    await ask(notify, **texts, urgent="urgent" in form, to=form.getall("to", []))
    return Go("/console/alerts")


@page("/alerts/examples")
async def examples(ask: Ask, query: Query) -> Json:
    found = await ask(list_examples, loop=query.get("loop"), **paged(query))
    return {"examples": found, "most": MOST_SHOWN}


def _is_listed(alert: Notification, only: str, since: datetime) -> bool:
    if only == "unread":
        return not alert.read or alert.read.timestamp() >= since.timestamp()
    return only != "open" or alert.is_open


def _day(day: date, today: date) -> str:
    if (age := today - day) in (timedelta(0), timedelta(1)):
        return "Yesterday" if age else "Today"
    return f"{day:%A} {day.day} {day:%B}" + f" {day.year}" * (day.year != today.year)
