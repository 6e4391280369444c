"""What became of each event, what led to what, and the journal of every change."""

from agentd.console.routes import Ask, Query, page, paged
from agentd.core.settings import Settings
from agentd.maintenance.operations import list_journal
from agentd.messaging import causes, explain
from agentd.messaging.operations import get_why
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.store.rows import Journal
from agentd.watch import views
from agentd.watch.event_queries import example_for
from agentd.watch.operations import list_events
from agentd.watch.rows import Event, Loop


@page("/why")
async def history(db: Db, settings: Settings, ask: Ask, query: Query) -> Json:
    events = await ask(list_events, search=query.get("words", ""), **paged(query))
    outcomes = {each["id"]: explain.outcome(db, settings, each["id"]) for each in events["items"]}
    return {"events": events, "outcomes": outcomes}


@page("/why/{id}")
async def why(db: Db, ask: Ask, id: int) -> Json:
    found = await ask(get_why, id=id)
    event = db.maybe(Event, found["id"])
    return {
        "why": found,
        "is_cut": _is_cut(found["chain"]),
        "event": event and views.event(db, event),
        "watch": event and db.get(Loop, event.loop),
        "example": event and example_for(db, event.id),
    }


@page("/why/journal")
async def journal(db: Db, ask: Ask, query: Query) -> Json:
    entries = await ask(list_journal, **paged(query))
    rows = (db.get(Journal, each["id"]) for each in entries["items"])
    return {"entries": entries, "said": {row.id: explain.sentence(db, row) for row in rows}}


def _is_cut(chain: list[Json]) -> bool:
    kinds = [*{link["id"]: link["kind"] for link in chain}.values()]
    return kinds.count("event") >= causes.MOST_EVENTS or len(kinds) >= causes.MOST_EFFECTS
