"""What model calls cost, and whose cost that is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal

from agentd.models.queries import Spender, costs_by_spender
from agentd.models.rows import Cost
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.watch.event_queries import count_events_by_loop
from agentd.watch.rows import Loop

Grouping = Literal["day", "task", "loop", "role", "model"]
CHAT = "(chat)"


@dataclass
class Bill:
    watching: Cost = field(default_factory=Cost)  # the judge
    working: Cost = field(default_factory=Cost)


def bills(db: Db, by: Grouping, first: date, days: int, zone: tzinfo) -> dict[str, Bill]:
    """Every call from the day `first` on is in the bills exactly once."""
    found: dict[str, Bill] = defaultdict(Bill)
    step = 1 if by == "day" else days
    for day in (first + timedelta(days=n) for n in range(0, days, step)):
        start = datetime.combine(day, time(), zone)
        for spender, cost in costs_by_spender(db, start, start + timedelta(days=step)).items():
            if by == "loop":
                shares = list(_loops(db, spender))
            elif by == "task":
                nobody = CHAT if spender.run or spender.role == "speech" else "(no Task)"
                shares = [(db.name_of(Task, spender.task) or nobody, 1)]
            else:
                names = {"day": day.isoformat(), "role": spender.role, "model": spender.model}
                shares = [(names[by], 1)]
            for name, share in shares:
                if spender.role == "judge":
                    found[name].watching += cost * share
                else:
                    found[name].working += cost * share
    return found


def _loops(db: Db, spender: Spender) -> Iterator[tuple[str, float]]:
    """A Run's cost goes to the Loops whose events woke it, by their number."""
    if spender.role == "speech":
        yield CHAT, 1
        return
    if not spender.run:
        yield db.name_of(Loop, spender.loop) or "(previews)", 1
        return
    woke = count_events_by_loop(db, spender.run)
    for id, count in woke.items():
        yield db.name_of(Loop, id) or "", count / sum(woke.values())
    if not woke:
        yield "(no Loop)" if spender.task else CHAT, 1
