"""What the agent has done and told, as lines for the model. They come from the ledger."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from agentd.gate import rules
from agentd.gate.action_queries import SETTING_UP, TELLING, latest_noticeable, mails_just_read
from agentd.gate.queries import latest_approval, outcome_of
from agentd.gate.rows import Action
from agentd.runs.rows import Run
from agentd.store.db import LAST, Db
from agentd.support.bounded_json import parse_json
from agentd.support.text import clip, one_line

_BOOKKEEPING = ("wait", "update_task", "finish_item")  # the record shows what they did
# Their result ends with the handle of what they made, which a later change to it needs.
_DRAFTING = ("draft_mail", "draft_reply")
_GIVING_HANDLES = ("write_calendar", "file_mail", *_DRAFTING)
_HANDLE = re.compile(r"(?:^|\. )Its handle is now (.{1,300})\Z", re.MULTILINE)

MOST_RECENT, MOST_MAILS = 12, 3  # actions
MOST_DRAFTS, DRAFTS_AMONG = 3, 100  # a draft waits for the owner, so it is listed for longer
LAST_CALLS, MOST_READS = 5, 20
BRIEF, ARGUMENT, RESULT, TOLD, LAST_TOLD = 40, 100, 160, 300, 2500  # characters


def recent(db: Db, run: Run, before: int | None = None) -> list[Action]:
    """The noticeable actions of its Task's other Runs, or of other turns of chat, oldest first."""
    actions = latest_noticeable(db, run, before or LAST, DRAFTS_AMONG)[::-1]
    kept = {action.id for action in actions[-MOST_RECENT:]} | _open_drafts(actions)
    # A mail's handle is in the call that read it, and "forward that" needs it.
    read = mails_just_read(db, run, before or LAST, MOST_MAILS) if run.message else []
    return sorted([*read, *(each for each in actions if each.id in kept)], key=lambda each: each.id)


def _open_drafts(actions: Sequence[Action]) -> set[int]:
    """The last actions that saved a draft which no other has sent or replaced."""
    drafts: dict[str, int] = {}
    for action in (action for action in actions if action.state == "done"):
        if action.tool in (*_DRAFTING, "send_email"):
            given = dict(_unsaid(action, ""))
            drafts.pop(str(given.get("draft") or given.get("replaces")), None)
        if action.tool in _DRAFTING and (handle := _HANDLE.search(action.result)):
            drafts[handle[1]] = action.id
    return set([*drafts.values()][-MOST_DRAFTS:])


def recent_lines(db: Db, settings: Settings, run: Run, room: int) -> list[str]:
    """The last message is nearly whole, so that today's briefing can follow on from it."""
    actions = recent(db, run, before=run.since)  # a handoff lists the later ones
    last = next((action for action in reversed(actions) if action.tool == "notify"), None)
    told = min(LAST_TOLD, room // 2)
    lines = {a.id: line(db, settings, a, told if a is last else TOLD) for a in actions}
    drafts = _open_drafts(actions)
    by_worth = sorted(lines, key=lambda id: id in drafts)
    fitting = len(newest([lines[id] for id in by_worth], room))
    return [lines[id] for id in sorted(by_worth[len(by_worth) - fitting :])]


def calls(db: Db, settings: Settings, actions: Sequence[Action], room: int) -> list[str]:
    """Work in hand that the model no longer sees.

    A change that is not listed may be made again. So when room is short, first the lines shrink,
    then reads go, and then messages.
    """
    last = {action.id for action in actions[-LAST_CALLS:]}
    old_reads = [action.id for action in actions if not _worth(action)][:-MOST_READS]
    dull = {*old_reads, *(action.id for action in actions if action.tool in _BOOKKEEPING)} - last
    actions = [action for action in actions if action.id not in dull]
    lines = {action.id: line(db, settings, action, with_result=True) for action in actions}
    if sum(len(lines[action.id]) for action in actions if _worth(action)) > room:
        lines = {action.id: line(db, settings, action, BRIEF, BRIEF) for action in actions}
    by_worth = [action.id for action in sorted(actions, key=_worth)]
    fitting = len(newest([lines[id] for id in by_worth], room))
    kept = set(by_worth[len(by_worth) - fitting :])
    listed = [lines[id] for id in sorted(kept)]
    if left := sum(1 for action in actions if _worth(action) and action.id not in kept):
        listed.insert(0, f"({left:,} earlier ones have no room here: check with history first.)")
    return listed


def _worth(action: Action) -> int:
    if action.effect in ("read", None):
        return 0
    return 2 if action.effect == "change" or action.tool in SETTING_UP else 1


def newest(lines: Sequence[str], room: int) -> list[str]:
    """As many of the last lines as fit in `room` characters."""
    kept: list[str] = []
    for text in reversed(lines):
        if (room := room - len(text)) < 0:
            break
        kept.append(text)
    return kept[::-1]


def line(
    db: Db,
    settings: Settings,
    action: Action,
    told: int = TOLD,
    argument: int = ARGUMENT,
    with_result: bool = False,
) -> str:
    """Arguments and result are JSON, so that nothing in them can pass for another line."""
    limit = told if action.tool in TELLING else argument
    summary = action.summary or action.tool
    details = {name: _short(value, limit) for name, value in _unsaid(action, summary)}
    if action.result and (with_result or (action.state != "done" and action.source == "own")):
        details["result"] = one_line(action.result, RESULT)
    if action.tool in _GIVING_HANDLES and (handle := _HANDLE.search(action.result)):
        details["handle"] = handle[1]
    if (state := outcome_of(db, action)) in ("intended", "started"):
        state = "not carried out yet"
    if state == "denied" and not _owner_said_no(db, action):
        state = "refused by agentd"  # which may be tried again, once its cause is mended
    if (state, action.effect) == ("done", "read"):
        state = "only read"  # which is not the same as dealt with
    shown = f" {json.dumps(details, ensure_ascii=False)}" if details else ""
    return f"{when(settings, action.created)}, {state}: {summary}{shown}"


def _owner_said_no(db: Db, action: Action) -> bool:
    approval = latest_approval(db, action.id)
    return bool(approval and approval.state != "approved") or rules.OWNERS in action.failure


def when(settings: Settings, moment: datetime) -> str:
    return f"{moment.astimezone(settings.zone):%a %d %b %H:%M}"


def _unsaid(action: Action, summary: str) -> Iterable[tuple[str, Any]]:
    """The arguments that the summary leaves out, which may be all that tells two calls apart."""
    try:
        arguments = parse_json(action.arguments or "{}")
    except Invalid:
        return
    for name, value in [*arguments.items()][:12] if isinstance(arguments, dict) else ():
        parts = value if isinstance(value, list) else [value]
        if value and not all(isinstance(part, str) and part in summary for part in parts):
            yield clip(name, 40), value


def _short(value: Any, limit: int) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= limit else clip(text, limit)
