"""The conversation."""

import re
from datetime import datetime
from functools import partial

from agentd.console import remedies
from agentd.console.routes import Ask, Query, page, paged
from agentd.core.channels import MAX_FILE
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.gate.operations import list_approvals
from agentd.messaging import phone
from agentd.messaging.hearing.files import MOST_FILES, SAVED
from agentd.messaging.operations import list_messages
from agentd.messaging.queries import notifications_page
from agentd.messaging.rows import ChatMessage
from agentd.messaging.views import notification
from agentd.shapes import Json, Page, listing
from agentd.store.db import LAST, Db, Span
from agentd.support.text import FAILED

_FILE = re.compile(rf"(?m)^{SAVED}\S*/(\S+)(?: but (.*)|.*)$")


@page("/chat")
async def chat(db: Db, settings: Settings, now: datetime, ask: Ask, query: Query) -> Json:
    """Messages and alerts share one run of ids, so one cursor pages through both."""
    given = validated(Page, paged(query))
    said = await ask(list_messages, **paged(query))
    alerts = notifications_page(db, given.span, replies=False)
    told = listing(alerts, partial(notification, db, settings, now), given)
    both = sorted(said["items"] + told["items"], key=lambda entry: entry["id"])
    shown = both[-given.limit :]
    more = said["next"] or told["next"] or len(both) > len(shown)
    # A request stands where it was made, in place of the message about it, so that an old one
    # does not push the newest reply out of view.
    pending = (await ask(list_approvals, state="pending"))["items"]
    first, end = shown[0]["id"] if more else 0, given.cursor or LAST
    cards = {each["id"]: each for each in pending if first <= each["id"] < end}
    entries = [entry for entry in shown if entry.get("approval") not in cards]
    return {
        "entries": sorted([*entries, *cards.values()], key=lambda entry: entry["id"]),
        "alerts": {row.id: phone.for_console(row) for row in alerts},
        "remedies": {row.id: remedies.of(db, row) for row in alerts},
        "sent": {entry["id"]: _sent(entry["quoted"]) for entry in said["items"]},
        "older": more and shown[0]["id"],
        "approvals": cards,
        "last": max((each.id for each in db.newest(ChatMessage, Span(1))), default=0),
        "failure": FAILED,
        "most_files": MOST_FILES,
        "most_mib": MAX_FILE >> 20,
        "more_approvals": len(pending) > len(cards),
    }


def _sent(quoted: str) -> Json:
    """What came with a message: the name of each file with any trouble, and the rest."""
    return {"files": _FILE.findall(quoted), "rest": _FILE.sub("", quoted).strip()}
