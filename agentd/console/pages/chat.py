"""The conversation."""

import re
from datetime import datetime
from functools import partial

from agentd.console.routes import Ask, Query, page, paged
from agentd.core.channels import MAX_FILE
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.gate.operations import list_approvals
from agentd.messaging.hearing.files import MOST_FILES, SAVED
from agentd.messaging.operations import list_messages
from agentd.messaging.queries import notifications_page
from agentd.messaging.rows import ChatMessage
from agentd.messaging.views import notification
from agentd.shapes import Json, Page, listing
from agentd.store.db import Db, Span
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
    pending = await ask(list_approvals, state="pending")
    return {
        "entries": shown,
        "alerts": {row.id: row.message for row in alerts},
        "sent": {entry["id"]: _sent(entry["quoted"]) for entry in said["items"]},
        "older": more and shown[0]["id"],
        "approvals": pending["items"],
        "last": max((each.id for each in db.newest(ChatMessage, Span(1))), default=0),
        "failure": FAILED,
        "most_files": MOST_FILES,
        "most_mib": MAX_FILE >> 20,
        "more_approvals": pending["next"],
    }


def _sent(quoted: str) -> Json:
    """What came with a message: the name of each file with any trouble, and the rest."""
    return {"files": _FILE.findall(quoted), "rest": _FILE.sub("", quoted).strip()}
