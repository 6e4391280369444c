"""The owner's single-use yes to one exact action."""

import hashlib
import json
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import Any

from agentd.core.effects import Need
from agentd.core.errors import Conflict
from agentd.core.messages import Fact, Message
from agentd.gate import requests
from agentd.gate.queries import approvals_for, latest_approval, pending_approvals_of
from agentd.gate.rows import Action, ActionState, Approval, ApprovalState
from agentd.messaging.rows import ChatMessage, Notification
from agentd.runs.rows import Run
from agentd.store.db import Db, Tx
from agentd.support.text import address_doubts, one_line, printable

REMINDER = timedelta(days=1)
LONGEST_SUMMARY = 1000
MOST_REVIEWED = 10
_LAPSED = "Your earlier yes no longer holds"
_EXPIRED, _CHANGED = "it has expired", "its target has changed"
_NOT_DONE = "Approved, but not done"
_AFTER_A_YES: dict[ActionState, str] = {
    "done": "Approved and done",
    "failed": _NOT_DONE,
    "denied": _NOT_DONE,
    "skipped": _NOT_DONE,
    "unknown": "Approved, outcome unknown",
}


def fingerprint(action: Action, need: Need) -> str:
    bound = [action.tool, json.loads(action.arguments or "{}"), need.state, need.targets]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def terms(action: Action, need: Need) -> dict[str, Any]:
    """The fields of an approval that say what it is for."""
    grantable = not (need.always_ask or need.effect == "authority")
    summary, detail = printable(need.summary or action.tool), printable(need.detail)
    if len(summary) > LONGEST_SUMMARY and not need.heading and summary not in detail:
        detail = f"{summary}\n\n{detail}".strip()
    brief = printable(need.brief)
    if doubts := address_doubts(each.name for each in need.targets if each.kind == "recipient"):
        lead = printable("\n".join(doubts))
        detail, brief = f"{lead}\n\n{detail}".strip(), brief and f"{lead}\n\n{brief}"
    return {
        "summary": one_line(summary, LONGEST_SUMMARY),
        "heading": one_line(printable(need.heading), LONGEST_SUMMARY),
        "detail": detail,
        "brief": brief,
        "fingerprint": fingerprint(action, need),
        "targets": [list(target) for target in need.targets if grantable],
    }


def obtain(tx: Tx, action: Action, need: Need, lifetime: timedelta, note: str = "") -> bool:
    """Say whether the owner has approved exactly this. If not, they are asked."""
    approval, wanted = latest_approval(tx, action.id), fingerprint(action, need)
    if approval and approval.state == "approved":
        if approval.fingerprint == wanted and tx.now < approval.expires:
            return True
        why = _EXPIRED if approval.fingerprint == wanted else _CHANGED
        tx.set(approval, "void", why, state="void")
        note = f"{_LAPSED}: {why}. {note}".strip()
    if not approval or approval.state != "pending":
        _ask(tx, action, need, lifetime, note)

    return False


def question(db: Db, approval: Approval) -> Message:
    return requests.message(db, approval, f"{requests.asker(db, approval)} asks")


def how_to_decide(id: int) -> str:
    return f"To decide, say /approve {id} or /deny {id}."


def without_buttons(db: Db, approval: Approval) -> str:
    """The question for a chat that shows only text."""
    return f"{question(db, approval).text}\n{how_to_decide(approval.id)}"


def outcome(db: Db, approval: Approval) -> Message:
    """The request as it stands now. After a yes, it changes again with its action's state."""
    if approval.state == "pending":
        return question(db, approval)
    action, lead = db.get(Action, approval.action), standing(db, approval)
    in_chat = db.get(Run, action.run).message
    facts = [] if in_chat else [Fact("Asked by", requests.asker(db, approval))]
    if why := why_not_done(db, approval):
        facts.append(Fact("Why", why))
    return requests.message(db, approval, lead, facts)


def why_not_done(db: Db, approval: Approval) -> str:
    """Unless that was the owner's own decision."""
    action = db.get(Action, approval.action)
    is_unwanted = standing(db, approval) in (_NOT_DONE, "Withdrawn")
    return action.failure if is_unwanted and action.state in ("failed", "denied") else ""


def repeats(db: Db, approval: Approval) -> list[tuple[int, int, str]]:
    """Each time that its action was asked about anew: the old request, the new one, and why."""
    asked = sorted(approvals_for(db, approval.action), key=lambda each: each.id)
    return [
        (old.id, new.id, f"{_LAPSED}: {_CHANGED if new.created < old.expires else _EXPIRED}")
        for old, new in pairwise(asked)
        if old.state == "void"
    ]


def standing(db: Db, approval: Approval) -> str:
    if approval.state == "approved":
        return _AFTER_A_YES.get(db.get(Action, approval.action).state, "Approved")
    return "Withdrawn" if approval.state == "void" else approval.state.capitalize()


def decide(tx: Tx, approval: Approval, approved: bool, comment: str = "") -> None:
    if approval.state != "pending":
        raise Conflict(f"approval {approval.id} is already decided: it is {approval.state}")
    if approval.expires <= tx.now:
        raise Conflict(f"approval {approval.id} has expired")
    state: ApprovalState = "approved" if approved else "denied"
    tx.set(approval, state, state=state)
    tx.cause, action = approval.id, tx.get(Action, approval.action)
    if approved:
        tx.set(action, comment=printable(comment))
    else:
        result = "The owner denied this. Do not try it another way."
        if comment:
            result += f' They said: "{printable(comment)}"\nIf that asks for a change, make it.'
        tx.set(action, "denied", state="denied", result=result)


def too_late(db: Db, approval: Approval) -> str:
    """For an answer to a request that is no longer open."""
    if approval.state in ("pending", "expired"):
        return "That request has expired, so nothing was done."
    return f"That is already decided. {standing(db, approval)}: {approval.summary}"


def ask_again(tx: Tx, approval: Approval, channel: int) -> None:
    asking = Notification.of(question(tx, approval), kind="decision", approval=approval.id)
    asking.task, asking.urgent, asking.channel = approval.task, True, channel
    tx.add(asking, cause=approval.id)


def remind(tx: Tx, approval: Approval) -> None:
    """One line, with the request behind its details."""
    request = question(tx, approval)
    title = f"Still waiting for you. {requests.asker(tx, approval)} asks: {approval.summary}"
    reminder = Message(title, details=f"{request.text}\n\n{request.details}".strip())
    tx.add(Notification.of(reminder, kind="decision", task=approval.task, approval=approval.id))
    tx.set(approval, remind_at=None)


def void(tx: Tx, action: Action, why: str) -> None:
    """The action's approval, if it has one, can no longer be given or used."""
    if (approval := latest_approval(tx, action.id)) and approval.state in ("pending", "approved"):
        tx.set(approval, "void", why, state="void")


def bring_to_chat(db: Db, asking: Notification, action: Action) -> None:
    """If the action came from chat, the owner is there, so the question goes there, now."""
    if said := db.get(Run, action.run).message:
        asking.urgent, asking.channel = True, db.get(ChatMessage, said).channel


def patience(lifetime: timedelta) -> timedelta:
    """How long until the owner is reminded."""
    return min(lifetime / 2, REMINDER)


def _ask(tx: Tx, action: Action, need: Need, lifetime: timedelta, note: str) -> None:
    wanted = fingerprint(action, need)
    for other in pending_approvals_of(tx, action.task):
        if other.fingerprint == wanted and action.step:  # a model may ask twice by mistake
            raise Conflict(
                f"the same request is already waiting for the owner, as approval {other.id}"
            )
    approval = Approval(
        action=action.id,
        task=action.task,
        **terms(action, need),
        taint=tx.get(Run, action.run).taint,
        expires=tx.now + lifetime,
        remind_at=tx.now + patience(lifetime),
    )
    tx.add(approval, "pending")
    request = question(tx, approval)
    if note:
        request = replace(request, facts=[Fact("Note", note), *request.facts])
    asking = Notification.of(request, kind="decision", task=action.task, approval=approval.id)
    bring_to_chat(tx, asking, action)
    tx.add(asking, cause=approval.id)
