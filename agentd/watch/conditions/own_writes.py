"""Whether an item shows only what its Loop, or that Loop's Task, wrote to a file or a calendar.

Such an item is no news there, and could keep a circle going. To any other Loop it is news.
"""

from collections.abc import Callable

from agentd.core.kinds import Item
from agentd.gate.queries import writes_that_left
from agentd.gate.rows import Action, Original
from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.support.text import printable
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop


def behind(db: Db, loop: Loop, item: Item, seen: Callable[[str], bool]) -> list[Original]:
    """The writes that explain all of the item, newest first. None do if another came between."""
    writes: list[Original] = []
    trace, origin = printable(item.trace), printable(item.trace_before)
    while trace and loop.id:
        found = (
            write
            for write in writes_that_left(db, trace, after=loop.id)
            if not (writes and write.id >= writes[-1].id)
            and not seen(key(write))
            and _is_own(db, loop, db.get(Action, write.action))
        )
        if not (write := next(found, None)):
            break
        writes.append(write)
        if origin in ("", trace := write.trace_before):
            return writes
    return []


def key(write: Original) -> str:
    """A Loop passes over a write once. The same change again is someone else's."""
    return f"own write {write.id}"


def _is_own(db: Db, loop: Loop, action: Action) -> bool:
    if action.state not in ("started", "done", "unknown"):
        return False
    if doer := db.get(Run, action.run).loop:
        return doer == loop.id
    task = action.task
    while task and task != loop.task:  # a child does its parent's work
        task = db.get(Task, task).parent
    return bool(task)
