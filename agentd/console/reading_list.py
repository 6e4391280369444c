"""Alerts in the order in which they last came, each with what its card shows."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from agentd import plugins
from agentd.console import remedies
from agentd.console.render import plain
from agentd.core.errors import Invalid
from agentd.core.messages import Message
from agentd.core.settings import Settings
from agentd.gate.rows import Action
from agentd.messaging import views
from agentd.messaging.life import stages
from agentd.messaging.queries import returned_alerts, run_that_caused
from agentd.messaging.rows import Notification
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.store.rows import Journal
from agentd.support.text import one_line
from agentd.tools import toolbox
from agentd.watch.alerts import LONGEST_TITLE
from agentd.watch.event_queries import examples_behind, fired_behind
from agentd.watch.queries import loops_behind
from agentd.watch.rows import Loop


def in_order(db: Db, found: Json, cursor: str | None = None, words: str = "") -> list[Notification]:
    """A page of `list_notifications`, in which the end of a snooze gives an alert a new place."""
    rows = [db.get(Notification, each["id"]) for each in found["items"]]
    newer = db.maybe(Notification, int(cursor)) if cursor and cursor.isdecimal() else None
    start, end = rows[-1].created if found["next"] else None, newer.created if newer else None
    rows = [row for row in rows if not row.returned] + returned_alerts(db, start, end, words)
    return sorted(rows, key=lambda row: (came(row), bool(row.returned), row.id), reverse=True)


def came(alert: Notification) -> datetime:
    return alert.returned or alert.created


def card(db: Db, settings: Settings, now: datetime, row: Notification) -> Json:
    message, fired = headlined(db, row), fired_behind(db, row.id, 2)
    if row.kind == "health":
        message = replace(message, plain=plain(message.plain))
    if not (message.title or message.body) and len(lines := message.plain.split("\n", 1)) > 1:
        message = replace(message, title=lines[0], plain=lines[1].strip())
    body = replace(message, title="", link="")
    return {
        **views.notification(db, settings, now, row),
        "title": message.title,
        "body": body,
        "gist": _gist(body.text),
        "came": came(row),
        "urgent": row.urgent and not _is_only_punctual(db, row),
        "remedies": remedies.of(db, row),
        "events": len(fired),  # none, one or several
        "source": db.get(Loop, fired[0].loop) if fired else None,
        "examples": examples_behind(db, row.id) if fired else [],
        "details": message.details,
        "has_passed": remedies.has_passed(db, row),
        "is_over": bool(stages.why_over(db, row)),
    }


def headlined(db: Db, alert: Notification) -> Message:
    """News of one article leads with its headline, and names its Loop below that."""
    message, fired = remedies.worded(db, alert), fired_behind(db, alert.id, 2)
    loop = db.get(Loop, fired[0].loop) if len(fired) == 1 else None
    if not loop or not plugins.traits(loop.kind).told_by_title:
        return message
    if loop.kind != "feed" and not message.link:  # such as a reminder, which is no article
        return message
    headline, source = one_line(fired[0].title, LONGEST_TITLE), loop.about or loop.name
    first, _, rest = message.plain.partition("\n")
    if message.title == f"{source}: {headline}":
        rest = message.plain
    elif (message.title, first) != (source, headline):
        return message
    return replace(message, title=headline, plain=f"{source}\n{rest}".strip())


def _gist(text: str) -> str:
    """In one line, and without addresses unless it has nothing else."""
    lines = (
        line.strip().removeprefix("- ") for line in re.sub(r"https?://\S+", "", text).split("\n")
    )
    return " · ".join(filter(None, lines)).replace(": · ", ": ") or text


def _is_only_punctual(db: Db, alert: Notification) -> bool:
    """It passes quiet hours because the owner chose its time."""
    if run := alert.task and run_that_caused(db, alert.id):
        woke = loops_behind(db, run.id)
        if _was_called_urgent(db, alert) or any(loop.urgent for loop in woke):
            return False
        return bool(run.briefing) or any(plugins.is_punctual(x.kind, x.options) for x in woke)
    if not (loop := db.maybe(Loop, alert.loop)):
        return alert.is_briefing
    return not loop.urgent and (alert.is_briefing or plugins.is_punctual(loop.kind, loop.options))


def _was_called_urgent(db: Db, alert: Notification) -> bool:
    """By the model, in the call that sent it."""
    entry = db.maybe(Journal, alert.id)
    action = db.maybe(Action, entry.cause) if entry else None
    with suppress(Invalid):
        return bool(action and toolbox.arguments_of(action).get("urgent"))
    return False
