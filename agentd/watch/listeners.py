"""Keeps a connection open for each Loop whose source can say when something happens."""

import logging
from datetime import datetime, timedelta
from functools import partial

from agentd.core.errors import AgentdError
from agentd.core.kinds import Burst, Item
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.messaging import alarms
from agentd.messaging.queries import alarm_keyed
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.store.tables import columns
from agentd.support.text import plural
from agentd.support.units import backoff
from agentd.watch import intake, sources
from agentd.watch.conditions import idling
from agentd.watch.queries import listening_loops, loops_reading
from agentd.watch.rows import Loop
from agentd.watch.values import history
from agentd.worker import Worker

log = logging.getLogger(__name__)
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=2), timedelta(minutes=5)
MOST_WAITING, LONGEST_WAITING = 10, 16_000  # items and characters, in a burst that is postponed


class Listeners(Worker):
    """A listener only makes news quick. Checks are the truth, and decide a Loop's health."""

    watches = (*columns(Loop, "state", "since"), *columns(Agent, "mode"))
    waits_outside = True

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._retries: dict[int, tuple[int, datetime]] = {}  # failures in a row, and the next try
        self._setbacks = runtime.clock.setbacks

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        loops = listening_loops(db)
        wanted = {
            (x.id, x.since): x for x in loops if current_mode(db) == "running" and not x.given_up
        }
        for key, job in self.jobs.items():
            if key not in wanted:
                job.cancel()
        self._retries = {id: self._retries[id] for id, _ in wanted if id in self._retries}
        if self._setbacks != self.runtime.clock.setbacks:
            self._retries, self._setbacks = {}, self.runtime.clock.setbacks
        for key, loop in wanted.items():
            if key not in self.jobs and self._retries.get(loop.id, (0, now))[1] <= now:
                self.spawn(key, self._listen(loop))
        return min((at for _, at in self._retries.values() if at > now), default=None)

    async def _listen(self, loop: Loop) -> None:
        runtime, began = self.runtime, self.runtime.now()
        try:
            async for heard in sources.listen(runtime, loop):
                await self._heard(loop.id, heard)
        except AgentdError as error:
            log.info("Loop %s stopped listening: %s", loop.name, error)
        except Exception:
            log.exception("the listener of Loop %s crashed", loop.name)
        steady = runtime.now() - began > LONGEST_RETRY
        failures = 1 if steady else self._retries.get(loop.id, (0, began))[0] + 1
        self._retries[loop.id] = (
            failures,
            runtime.now() + backoff(failures, FIRST_RETRY, LONGEST_RETRY),
        )
        if failures == 1:
            await self._heard(loop.id, None)  # a check catches up, or shows that the source is down

    async def _heard(self, id: int, heard: Item | Burst | None) -> None:
        runtime = self.runtime
        if heard is None:
            await runtime.store.jot(id, partial(_hurry, id), lambda loop, _: bool(loop.every))
            return
        burst = heard if isinstance(heard, Burst) else Burst([heard])
        take = partial(_take, id, burst)
        if self._may_wait(id, burst) and runtime.store.postpone(id, take):
            return
        async with runtime.store.write(id) as tx:
            intake.require_room(tx.get(Loop, id), runtime.settings)
            take(tx)

    def _may_wait(self, id: int, burst: Burst) -> bool:
        """A large burst is worth a commit of its own."""
        items, db, now = burst.items, self.runtime.db, self.runtime.now()
        is_large = len(items) > MOST_WAITING or sum(len(i.text) for i in items) > LONGEST_WAITING
        if is_large or burst.shed or burst.lost:
            return False
        loop = db.get(Loop, id)
        return all(idling.changes_nothing(db, loop, item, now) for item in items)


def _hurry(id: int, tx: Tx) -> None:
    if (loop := tx.get(Loop, id)).next_check:
        tx.set(loop, next_check=tx.now)


def _take(id: int, burst: Burst, tx: Tx) -> None:
    loop = tx.get(Loop, id)
    # Where a filter looks at the Loop's last value or its history, each item must have its turn.
    in_turns = len(burst.items) > 1 and (history.named(loop) or loops_reading(tx, loop.name))
    for items in ([item] for item in burst.items) if in_turns else [burst.items]:
        if loop.state != "ended":  # while this waited to write; its Task may have stopped too
            intake.accept(tx, loop, items)
    if (burst.shed or burst.lost) and loop.state != "ended":
        _tell_of_drops(tx, loop, burst)


def _tell_of_drops(tx: Tx, loop: Loop, burst: Burst) -> None:
    """Once a day, and once more if it gets worse. The journal has every count."""
    tx.note(loop, "dropped", f"{burst.shed:,} that the filter refuses, {burst.lost:,} others")
    if burst.lost:
        what = f"at least {plural(burst.lost, 'message')} that may have mattered"
    else:
        what = f"at least {plural(burst.shed, 'message')}, but none that its filter passes"
    text = (
        f"Loop {loop.name} got messages faster than it could store them. It dropped {what}. "
        "Narrow its source, or have the sender send fewer."
    )
    alarm = alarm_keyed(tx, str(key := alarms.of_drops(loop)))
    if burst.lost or not (alarm and alarm.lasting):  # a harmless drop must not hide a loss
        alarms.sound(tx, key, text, expires=tx.now + timedelta(days=1), lasting=bool(burst.lost))
