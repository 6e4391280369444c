"""The conversation."""

import re
from datetime import datetime
from functools import partial

from agentd.console import reading_list, remedies
from agentd.console.pages.review import card
from agentd.console.routes import Ask, Query, page, paged
from agentd.core.channels import MAX_FILE
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.gate import approvals
from agentd.gate.queries import count_pending_approvals
from agentd.gate.rows import Action, Approval
from agentd.messaging import phone
from agentd.messaging.hearing.files import MOST_FILES, SAVED
from agentd.messaging.operations import list_messages
from agentd.messaging.queries import notifications_page
from agentd.messaging.rows import ChatMessage
from agentd.messaging.views import notification
from agentd.shapes import Json, Page, listing
from agentd.store.db import Db, Span
from agentd.support.text import FAILED

_FILE = re.compile(rf"(?m)^{SAVED}\S*/(\S+)(?: but (.*)|.*)$")
_ASKED = re.compile(r"/deny (\d{1,15})\.\Z")
_SET_UP = ("Set up a model", "/console/setup/model")
# What agentd says for a chat without controls, its words here, and the page that helps.
_REMEDIES = [
    (r"(?<=no model is configured);.*", ".", _SET_UP),
    (r"agentd is paused; say /resume.*", "agentd was paused.", None),
    (r"agentd is killed; say /resume.*", "agentd was stopped.", None),
    (r" ?Check, then say /settle .*", "", ("Say whether it happened", "/console/review")),
    (r"(?=\bcap\b)", "", ("See or raise the cap", "/console/cost")),
    (r"(?=\bmodel\b)", "", ("Check the model", _SET_UP[1])),
]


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
    entries, cards = _with_cards(db, shown)
    pending = sum(each["state"] == "pending" for each in cards.values())
    return {
        "entries": entries,
        "alerts": {row.id: reading_list.headlined(db, row) for row in alerts},
        "remedies": {row.id: remedies.of(db, row) for row in alerts},
        "sent": {entry["id"]: _sent(entry["quoted"]) for entry in said["items"]},
        "older": more and shown[0]["id"],
        "approvals": cards,
        "last": max((each.id for each in db.newest(ChatMessage, Span(1))), default=0),
        "failure": FAILED,
        "most_files": MOST_FILES,
        "most_mib": MAX_FILE >> 20,
        "more_approvals": count_pending_approvals(db) > pending,
    }


def _with_cards(db: Db, shown: list[Json]) -> tuple[list[Json], dict[int, Json]]:
    """A request stands once, where it was made, in place of the messages about it."""
    entries, cards = [], {}
    for entry in shown:
        is_reply = entry.get("role") == "agent"
        approval = _asked_by(db, entry) if is_reply else db.maybe(Approval, entry.get("approval"))
        if not approval:
            entries.append(_with_remedy(entry) if is_reply else entry)
            continue
        if approval.id not in cards:
            cards[approval.id] = card(db, approval)
        if entry.get("receipts"):
            entries.append(entry | {"text": ""})
    return sorted([*entries, *cards.values()], key=lambda entry: entry["id"]), cards


def _asked_by(db: Db, reply: Json) -> Approval | None:
    """The request that this reply only puts into words."""
    found = _ASKED.search(reply["text"])
    if not (found and (approval := db.maybe(Approval, int(found[1])))):
        return None
    is_its_own = db.get(Action, approval.action).run == db.get(ChatMessage, reply["id"]).run
    is_worded = reply["text"].endswith(approvals.how_to_decide(approval.id))
    return approval if is_its_own and is_worded else None


def _with_remedy(reply: Json) -> Json:
    text = reply["text"]
    if not (reply["failed"] or "then say /settle " in text):
        return reply
    for pattern, words, remedy in _REMEDIES:
        if re.search(pattern, text):
            text, reply = re.sub(pattern, words, text), reply | {"remedy": remedy}
            break
    return reply | {"text": phone.without_commands(text)}


def _sent(quoted: str) -> Json:
    """What came with a message: the name of each file with any trouble, and the rest."""
    return {"files": _FILE.findall(quoted), "rest": _FILE.sub("", quoted).strip()}
