"""What is going on, at a glance."""

from datetime import datetime

from agentd.console.loop_words import watches
from agentd.console.pages.review import decisions
from agentd.console.routes import Ask, page
from agentd.core.settings import Settings
from agentd.maintenance.operations import status
from agentd.messaging.queries import notifications_page
from agentd.messaging.views import notification
from agentd.shapes import Json
from agentd.store.db import Db, Span
from agentd.watch.rows import Loop
from agentd.watch.spec import BUILT_IN

MOST_ASKED, MOST_LISTED = 3, 5


@page("")
async def today(db: Db, settings: Settings, now: datetime, ask: Ask) -> Json:
    """Each list is short, and says where the rest is."""
    state: Json = await ask(status)
    latest = notifications_page(db, Span(MOST_LISTED), kind="news")
    tasks, loops = state["counts"]["tasks"], state["counts"]["loops"]
    steps = {
        "watching": any(loop["name"] != BUILT_IN["name"] for loop in state["loops"]),
        "reachable": any(channel["state"] != "unpaired" for channel in state["channels"]),
        "model": bool(state["model"]),
    }
    return state | {
        "steps": steps,
        "is_new": not (steps["watching"] or tasks),
        "waiting": decisions(db, MOST_ASKED),
        "alerts": state["alerts"][::-1][:MOST_ASKED],
        "news": [notification(db, settings, now, row) for row in latest[:MOST_LISTED]],
        "loops": [
            each | {"watches": watches(db.get(Loop, each["id"]))}
            for each in state["loops"][:MOST_LISTED]
        ],
        "most": MOST_LISTED,
        "open_tasks": sum(tasks.values()) - tasks.get("stopped", 0),
        "live_loops": sum(loops.values()) - loops.get("ended", 0),
    }
