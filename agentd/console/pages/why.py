"""What became of each event, and what led to what."""

from agentd.console.routes import Ask, Query, page, paged
from agentd.messaging.operations import get_why
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.watch import views
from agentd.watch.operations import list_events
from agentd.watch.rows import Event


@page("/why")
async def history(ask: Ask, query: Query) -> Json:
    return {"events": await ask(list_events, **paged(query))}


@page("/why/{id}")
async def why(db: Db, ask: Ask, id: int) -> Json:
    found, event = await ask(get_why, id=id), db.maybe(Event, id)
    return {"why": found, "event": event and views.event(db, event)}
