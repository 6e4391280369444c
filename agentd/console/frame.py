"""What surrounds every page."""

from agentd.gate.action_queries import count_unknown_actions
from agentd.gate.queries import count_pending_approvals, current_mode
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks.queries import count_stalled


def frame(db: Db) -> Json:
    """What is in view on every page."""
    needs = count_pending_approvals(db) + count_unknown_actions(db) + count_stalled(db)
    return {"mode": current_mode(db), "needs": needs}
