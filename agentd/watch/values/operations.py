"""The operations on a Loop's value."""

from datetime import datetime

from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.shapes import TypedDict
from agentd.store.db import Db, Tx
from agentd.watch import views
from agentd.watch.queries import points_of
from agentd.watch.rows import Loop
from agentd.watch.values import repairs


class PointView(TypedDict):
    time: datetime
    value: float


class HistoryView(TypedDict):
    items: list[PointView]
    next: None
    lowest: float | None
    highest: float | None


@operation("GET", "/loops/{name}/history", "List the changes of a Loop's number, oldest first")
def loop_history(db: Db, name: str) -> HistoryView:
    loop = db.named(Loop, name)
    items = [PointView(time=time, value=value) for time, value in points_of(db, loop.id)]
    return {"items": items, "next": None, "lowest": loop.lowest, "highest": loop.highest}


@operation("POST", "/loops/{name}/repair", "Accept a proposed repair", views.loop)
def repair_loop(runtime: Runtime, tx: Tx, name: str) -> Loop:
    repairs.accept(runtime, tx, loop := tx.named(Loop, name))
    return loop
