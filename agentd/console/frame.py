"""What surrounds every page."""

from agentd.gate.action_queries import count_unknown_actions
from agentd.gate.queries import count_pending_approvals, current_mode
from agentd.messaging.queries import count_unread_alerts
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks.queries import count_questions, count_stalled

MOST_COUNTED = 99


def frame(db: Db) -> Json:
    """What is in view on every page."""
    needs = count_pending_approvals(db) + count_unknown_actions(db) + count_stalled(db)
    needs += count_questions(db)
    count = count_unread_alerts(db, MOST_COUNTED + 1)
    unread = f"{MOST_COUNTED}+" if count > MOST_COUNTED else count
    return {"mode": current_mode(db), "needs": needs, "unread": unread}
