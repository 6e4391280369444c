"""A Run that asks or waits ends. The Run that goes on from it still needs its events."""

from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.watch.event_queries import events_of
from agentd.watch.rows import Event

MOST_RESUMED = 10  # Runs in a row; a Task that waits day after day is by then about other things


def earlier_events(db: Db, run: Run, most: int) -> list[Event]:
    """Those of the nearest Run that has any, among the Runs that this one goes on from."""
    for _ in range(MOST_RESUMED):
        if run.earlier:
            return [event for id in run.earlier[:most] if (event := db.maybe(Event, id))]
        if not (earlier := db.maybe(Run, run.resumes)):
            break
        if events := events_of(db, earlier.id, most):
            return events
        run = earlier
    return []
