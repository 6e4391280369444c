"""What the owner was told, as a reading list, and what the judges were taught from it."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import groupby

from agentd.console.routes import Ask, Form, Go, Query, action, page, paged
from agentd.core.errors import NotFound
from agentd.core.settings import Settings
from agentd.messaging import phone, views
from agentd.messaging.life import stages
from agentd.messaging.life.operations import notify, told_events
from agentd.messaging.operations import list_channels, list_notifications
from agentd.messaging.rows import Notification
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.watch import alerts as wording
from agentd.watch.event_queries import count_events_of, examples_behind, fired_behind
from agentd.watch.judging.examples import MOST_SHOWN
from agentd.watch.judging.operations import list_examples
from agentd.watch.rows import Loop


@page("/alerts")
async def alerts(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    """An open page keeps its `since`, so what is read meanwhile stays in the list of the unread."""
    only, since = query.get("only") or "alerts", query.get("since") or now.isoformat()
    wanted = {"only": only, "search": query.get("words", ""), "read_since": since}
    found = await ask(list_notifications, **wanted, **paged(query))
    cards = [_card(db, each) for each in found["items"]]
    days = groupby(cards, lambda card: card["created"].astimezone(settings.zone).date())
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
        "alert": _card(db, dict(views.notification(db, settings, now, row))),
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


def _card(db: Db, alert: Json) -> Json:
    row = db.get(Notification, alert["id"])
    message, fired = phone.for_console(row), fired_behind(db, row.id, 2)
    if not (message.title or message.body) and len(lines := message.plain.split("\n", 1)) > 1:
        message = replace(message, title=lines[0], plain=lines[1].strip())
    return alert | {
        "title": message.title,
        "body": replace(message, title="", link=""),
        "events": len(fired),  # none, one or several
        "source": db.get(Loop, fired[0].loop) if fired else None,
        "examples": examples_behind(db, row.id) if fired else [],
        "is_over": bool(stages.why_over(db, row)),
    }


def _day(day: date, today: date) -> str:
    if (age := today - day) in (timedelta(0), timedelta(1)):
        return "Yesterday" if age else "Today"
    return f"{day:%A} {day.day} {day:%B}" + f" {day.year}" * (day.year != today.year)
