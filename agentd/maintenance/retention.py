"""Prunes finished history once a day. docs/retention.md states the rules."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from agentd.gate import undo
from agentd.gate.rows import Agent
from agentd.maintenance.queries import (
    BODIES,
    HISTORY,
    KEYED,
    empty_body,
    has_spent_keys,
    next_rows,
    remove_spent,
    remove_spent_keys,
    spent_rows,
)
from agentd.messaging import alarms
from agentd.messaging.queries import alarms_matching
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.store.queries import PRUNED, last_pruned
from agentd.store.store import Store
from agentd.support.units import parse_duration
from agentd.worker import Worker

DAY = timedelta(days=1)
ALARM = "pruning"


class Retention(Worker):
    watches = ()

    async def step(self) -> datetime | None:
        runtime = self.runtime
        if self.jobs:
            return None
        if last := last_pruned(runtime.db):
            due = last + DAY
        else:
            ages = runtime.settings.retention.bodies, runtime.settings.retention.history
            due = runtime.db.every(Agent)[0].created + min(map(parse_duration, ages)) + DAY
        # What was done ahead of the clock was done before that was set back.
        if runtime.now() < due and not (last and last > runtime.now()):
            return due
        self.spawn("prune", prune(runtime))
        return None


async def prune(runtime: Runtime) -> None:
    settings, now = runtime.settings.retention, runtime.now()
    # This entry is newer than all that go, and SQLite counts on from it: no id is used twice.
    async with runtime.store.write() as tx:
        tx.note(tx.every(Agent)[0], PRUNED)
    before = now - parse_duration(settings.history)
    for table, rule in HISTORY.items():
        await _sweep(runtime.store, table, rule, before, remove_spent)
    for table in KEYED:
        while has_spent_keys(runtime.db, table, before):
            async with runtime.store.write() as tx:
                remove_spent_keys(tx, table, before)
    before = now - parse_duration(settings.bodies)
    for table, rule, left in BODIES:
        await _sweep(runtime.store, table, rule, before, partial(empty_body, left))
    await _prune_files(runtime)


async def _prune_files(runtime: Runtime) -> None:
    """After the rows, which say what can still be undone."""
    from agentd.maintenance import leftovers

    try:
        await undo.prune(runtime)
        await leftovers.prune(runtime)
    except (OSError, RecursionError) as error:  # the second is for folders nested too deep
        async with runtime.store.write() as tx:
            alarms.sound(tx, ALARM, f"Old files cannot be pruned ({error}); delete that by hand.")
        return
    if alarms_matching(runtime.db, ALARM):
        async with runtime.store.write() as tx:
            alarms.clear(tx, ALARM, "Old files are pruned again.")


async def _sweep(
    store: Store, table: str, rule: str, before: datetime, act: Callable[[Tx, str, int], None]
) -> None:
    """Go through a table's old rows. A batch with nothing to prune costs no write."""
    done = 0
    while ids := next_rows(store.db, table, done, before):
        done = ids[-1]
        if spent_rows(store.db, table, rule, ids, before):
            async with store.write() as tx:
                for id in spent_rows(tx, table, rule, ids, before):
                    act(tx, table, id)
        await asyncio.sleep(0)
