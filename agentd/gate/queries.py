"""The queries for authority: the agent's mode, approvals and grants."""

from datetime import datetime

from agentd.gate.rows import (
    Action,
    Adjustment,
    Agent,
    Approval,
    ApprovalState,
    Grant,
    Mode,
    Original,
)
from agentd.store.db import Db, Due, Span

APPROVAL_EXPIRIES = Due(Approval, "expires", "state = 'pending'")
APPROVAL_REMINDERS = Due(Approval, "remind_at", "state = 'pending'")
GRANT_EXPIRIES = Due(Grant, "expires", "NOT revoked")


def agent_row(db: Db) -> Agent | None:
    """None in a new database."""
    return db.find(Agent, "1")


def current_mode(db: Db) -> Mode:
    if "killed" in db.held:
        return "killed"
    mode = agent.mode if (agent := agent_row(db)) else "running"
    return "paused" if db.held and mode == "running" else mode


def approvals_for(db: Db, action: int) -> list[Approval]:
    return db.all(Approval, "action = ?", action)


def latest_approval(db: Db, action: int) -> Approval | None:
    return db.find(Approval, "action = ? ORDER BY id DESC", action)


def pending_approvals(db: Db, most: int) -> list[Approval]:
    return db.all(Approval, "state = 'pending' ORDER BY id LIMIT ?", most)


def pending_approvals_of(db: Db, task: int | None) -> list[Approval]:
    """With None, those of chat."""
    return db.all(Approval, "task IS ? AND state = 'pending'", task)


def count_pending_approvals(db: Db) -> int:
    return db.count(Approval, "state = 'pending'")


def unused_approvals(db: Db) -> list[Approval]:
    unstarted = "action IN (SELECT id FROM action WHERE state = 'intended')"
    return db.all(Approval, f"state = 'approved' AND {unstarted}")


def approvals_page(
    db: Db, span: Span, task: int | None, state: ApprovalState | None
) -> list[Approval]:
    return db.page(Approval, span, ("task = ?", task), ("state = ?", state))


def grants_given_to(db: Db, task: int) -> list[Grant]:
    return db.all(Grant, "task = ? AND NOT revoked", task)


def grants_page(db: Db, span: Span, task: int | None = None) -> list[Grant]:
    """Those that hold, of Tasks that have not stopped."""
    live = "NOT revoked AND task IN (SELECT id FROM task WHERE outcome IS NULL)"
    return db.page(Grant, span, ("task = ?", task), (live,))


def count_uses(db: Db, grant: int, since: datetime, but: int) -> int:
    """The actions that have drawn on it, other than `but`."""
    where = "subject = ? AND what = 'used' AND created > ? AND cause != ?"
    return int(
        db.value(f"SELECT count(DISTINCT cause) FROM journal WHERE {where}", grant, since, but)
    )


def was_undone(db: Db, action: int) -> bool:
    return bool(db.value("SELECT 1 FROM journal WHERE subject = ? AND what = 'undone'", action))


def undone_by(db: Db, action: int, call: int) -> bool:
    where = "subject = ? AND what = 'undone' AND cause = ?"
    return bool(db.value(f"SELECT 1 FROM journal WHERE {where}", action, call))


def is_wholly_undone(db: Db, action: int) -> bool:
    return was_undone(db, action) and all(each.undone for each in originals_of(db, action))


def outcome_of(db: Db, action: Action) -> str:
    """Its state, which an undo leaves as it was, in words that tell of one."""
    if not was_undone(db, action.id):
        return action.state
    return f"done, then {'' if is_wholly_undone(db, action.id) else 'partly '}undone by the owner"


def adjustment_of(db: Db, action: int) -> Adjustment | None:
    return db.find(Adjustment, "action = ? ORDER BY id DESC", action)


def copies_in_use(db: Db) -> set[str]:
    """An event's later version has a copy too."""
    return {*db.column('SELECT "before" FROM original UNION SELECT "after" FROM original')}


def originals_of(db: Db, action: int) -> list[Original]:
    """One for each file: that of the latest try."""
    tries = db.all(Original, "action = ? ORDER BY id", action)
    return list({(each.device, each.path): each for each in tries}.values())


def writes_that_left(db: Db, trace: str, after: int) -> list[Original]:
    """Newest first."""
    return db.all(Original, "trace = ? AND id > ? ORDER BY id DESC", trace, after)


def next_original(db: Db, original: Original) -> Original | None:
    """That of the following change to the same file."""
    where = "id > ? AND device = ? AND path = ? ORDER BY id"
    return db.find(Original, where, original.id, original.device, original.path)
