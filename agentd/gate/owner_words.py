"""What the owner wrote themselves: in chat, to a Task, or as a Loop's source."""

import re
from collections.abc import Iterator

from agentd.messaging.queries import owners_messages_holding
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.watch.queries import owners_sources_holding


def include(db: Db, task: Task | None, text: str) -> bool:
    """Whether they wrote this address, host or phrase themselves, and not just a longer one."""
    whole = re.compile(rf"(?<![\w.+@-]){re.escape(text)}(?![\w@-]|\.\w)", re.IGNORECASE)
    return any(map(whole.search, holding(db, task, text)))


def holding(db: Db, task: Task | None, needle: str) -> Iterator[str]:
    """Those that may hold `needle`, which is in lower case."""
    yield from owners_messages_holding(db, needle)
    if task:
        yield from (each["text"] for each in task.directions)
        if task.by_owner:
            yield from (task.goal, task.done_when, *task.constraints)
    yield from owners_sources_holding(db, needle)
