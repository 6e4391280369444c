"""What is going on, at a glance."""

from datetime import datetime

from agentd.console import loop_words, reading_list
from agentd.console.pages.review import decisions, held
from agentd.console.routes import Ask, page
from agentd.core.settings import Settings
from agentd.maintenance.operations import status
from agentd.messaging.operations import list_notifications
from agentd.messaging.queries import count_firing_alerts, firing_alerts
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks import describe
from agentd.tasks.rows import Task
from agentd.watch.queries import count_troubled
from agentd.watch.rows import Loop
from agentd.watch.spec import BUILT_IN

MOST_ASKED, MOST_LISTED = 3, 5


@page("")
async def today(db: Db, settings: Settings, now: datetime, ask: Ask) -> Json:
    """Each list is short, and says where the rest is."""
    state: Json = await ask(status)
    asking = firing_alerts(db, MOST_ASKED)
    found = await ask(list_notifications, only="alerts", limit=MOST_ASKED + MOST_LISTED)
    latest = [row for row in reading_list.in_order(db, found) if row not in asking]
    tasks, loops = state["counts"]["tasks"], state["counts"]["loops"]
    steps = {
        "watching": any(loop["name"] != BUILT_IN["name"] for loop in state["loops"]),
        "reachable": any(channel["state"] != "unpaired" for channel in state["channels"]),
        "model": bool(state["model"]),
    }
    return state | {
        "steps": steps,
        "is_new": not (steps["watching"] or tasks),
        "held": held(db),
        "waiting": decisions(db, MOST_ASKED),
        "alerts": [reading_list.card(db, settings, now, row) for row in asking],
        "firing": count_firing_alerts(db),
        "news": [reading_list.card(db, settings, now, row) for row in latest[:MOST_LISTED]],
        "loops": [
            each | loop_words.glance(db, settings, db.get(Loop, each["id"]))
            for each in state["loops"][:MOST_LISTED]
        ],
        "standings": {
            each["id"]: describe.standing(db, db.get(Task, each["id"]))
            for each in state["tasks"][:MOST_LISTED]
        },
        "troubled": count_troubled(db),
        "most": MOST_LISTED,
        "open_tasks": sum(tasks.values()) - tasks.get("stopped", 0),
        "live_loops": sum(loops.values()) - loops.get("ended", 0),
    }
