"""Tells the owner that the disk is filling, that nothing can be stored, and that it is over.

An alarm is a row, so the second goes straight to a channel. This is no Worker, since it must go on
when they cannot, and it keeps real time.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from agentd.core.errors import Unwritable
from agentd.core.messages import Message
from agentd.gate.queries import current_mode
from agentd.messaging import alarms, phone
from agentd.messaging.faults import refusals
from agentd.messaging.queries import alarm_keyed
from agentd.messaging.sending import copies, directly, last_resort
from agentd.runs import control
from agentd.runtime import Runtime
from agentd.store import room
from agentd.store.health import FAULT
from agentd.support.text import plural
from agentd.support.units import show_size

log = logging.getLogger(__name__)
ALARM, OUTAGE = "disk", "storage"
# In seconds.
LOOK = 10.0
GRACE = 5.0  # a fault that passes sooner is not told,
RELAPSE = 600.0  # unless the last one was as recent as this
LONGEST_RETRY = 300.0
EMPTYING = 60.0  # between tries to empty a write-ahead log that crowds the disk
LEAST_CALM, MOST_CALM = 300.0, 6 * 3600.0  # before the end of a fault that keeps returning is told
# An amount, and a share of the disk. The lesser counts.
LOW, NEARLY_FULL, FEW_FILES = (2**30, 0.1), (50 * 2**20, 0.01), (1000, 0.05)
FULL = (2**16, 1.0)  # less than a commit may take
RELIEF = 1.25  # times the mark, so that a disk which stays near it is told of once


def problem(runtime: Runtime) -> str:
    """Why nothing can be stored, and what follows. Empty while all is well."""
    if not (fault := runtime.store.health.fault):
        return ""
    stands = (
        "Until then no Loop, reminder or Task runs, and webhooks are refused."
        if runtime.store.health.is_damaged
        else "Until then Loops, reminders and Tasks may stall, and webhooks may be refused. "
        "An alert that still gets through does not mean that it is over."
    )
    return f"agentd cannot store anything: {fault}. {stands} {control.caveat(runtime)}".strip()


class Lookout:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._reach = copies.Reach(runtime.settings, {})  # from when it could last be read
        self._mark = runtime.home.outage_mark  # so that a restart does not lose the end
        self._since: datetime | None = None  # of an outage whose end is still to be told
        with suppress(OSError):
            self._since = datetime.fromtimestamp(self._mark.stat().st_mtime, UTC)
        self._told: bool | None = None  # whether as damage; None: not yet
        self._last_fault = self._last_end = self._next_try = self._next_emptying = -math.inf
        self._calm = self._retry = 0.0

    async def run(self) -> None:
        store = self._runtime.store
        with store.hints.of([FAULT]) as hint:
            while True:
                hint.clear()
                try:
                    await self._look()
                except Exception as error:
                    if not isinstance(store.health.blamed(error), Unwritable):
                        log.exception("cannot look at the disk")
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK):
                        await hint.wait()

    async def _look(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        store.health.look_for_file()
        with store.health.despite_damage():
            self._reach = copies.reach(runtime.db, runtime.settings)
            last_resort.remember(runtime.home, self._reach)
        may_be_over = self._since and time.monotonic() - self._last_fault >= self._calm
        if not store.health.fault and (may_be_over or self._is_under(FULL)):
            store.health.look_for_room()
        if store.health.fault:
            await self._in_trouble()
            return
        if self._since and may_be_over:
            await self._tell_end(self._since)
        await self._mind_the_room()

    async def _in_trouble(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        if time.monotonic() - self._last_fault > RELAPSE and not store.health.is_damaged:
            await asyncio.sleep(GRACE)
        self._last_fault = now = time.monotonic()
        if not (text := problem(runtime)):
            return
        if not self._since:
            self._begin(now)
            log.error("%s", text)
        if self._told != store.health.is_damaged and now >= self._next_try:
            is_damaged = store.health.is_damaged
            said = phone.fitted(
                Message(plain=f"{text} {_meanwhile(is_damaged)}", priority="urgent")
            )
            if await self._tell(said):
                self._told, self._retry = is_damaged, 0
            else:
                self._retry = min(max(2 * self._retry, LOOK), LONGEST_RETRY)
                self._next_try = now + self._retry

    async def _tell(self, said: Message) -> bool:
        """Without buttons if need be: a channel's first may take a key, which must be stored."""
        for each in (replace(said, buttons=[phone.PAUSE, phone.KILL]), said):
            if await directly.to_owner(self._runtime, self._reach, each):
                return True
        return False

    def _begin(self, now: float) -> None:
        self._since = self._runtime.now()
        is_back = now - self._last_end < MOST_CALM
        self._calm = min(max(4 * self._calm, LEAST_CALM), MOST_CALM) if is_back else 0
        with suppress(OSError):
            self._mark.touch(mode=0o600)

    async def _tell_end(self, since: datetime) -> None:
        runtime = self._runtime
        async with runtime.store.write() as tx:
            is_stopped = (mode := current_mode(tx)) != "running"
            then = f"but is {mode} until you resume it" if is_stopped else "and catches up"
            text = (
                f"agentd can store things again, {then}. It could not from "
                f"{runtime.settings.local(since)}. {refusals.told(tx, runtime.refused)}"
            )
            said = Message(plain=text, buttons=[phone.RESUME] * is_stopped)
            told = alarms.notice(OUTAGE, said, recovery=True)
            told.urgent = self._told is not None  # whoever was woken need not get up
            tx.add(told)
            if not self._shortage(RELIEF):
                alarms.clear(tx, ALARM)
        runtime.refused.clear()
        self._since, self._told, self._last_end = None, None, time.monotonic()
        self._retry, self._next_try = 0, -math.inf
        self._mark.unlink(missing_ok=True)

    async def _mind_the_room(self) -> None:
        runtime, store, folder = self._runtime, self._runtime.store, self._runtime.home.data
        if room.is_log_large(runtime.home.database) and time.monotonic() >= self._next_emptying:
            self._next_emptying = time.monotonic() + EMPTYING
            await store.empty_log()
        room.fill(folder)
        alarm = alarm_keyed(runtime.db, ALARM)
        if alarm and not self._shortage(RELIEF):
            async with store.write() as tx:
                alarms.clear(tx, ALARM, f"The disk that holds {folder} has room again.")
            return
        is_worse = alarm and not alarm.lasting and self._is_under(NEARLY_FULL)
        if (is_worse or not alarm) and (shortage := self._shortage()):
            text = (
                f"The disk that holds {folder} has {shortage}. Free some space: "
                "once it is full, Loops, reminders and Tasks stall."
            )
            async with store.write() as tx:
                alarms.sound(tx, ALARM, text, lasting=self._is_under(NEARLY_FULL))

    def _shortage(self, margin: float = 1) -> str:
        space, files = room.left(self._runtime.home.data)
        if space.is_under(*(margin * each for each in LOW)):
            return f"only {show_size(space.free)} free" if space.free else "no space left"
        if files.is_under(*(margin * each for each in FEW_FILES)):
            few = f"room for only {plural(files.free, 'more file')}"
            return few if files.free else "no room for another file"
        return ""

    def _is_under(self, mark: tuple[int, float]) -> bool:
        return room.left(self._runtime.home.data)[0].is_under(*mark)


def _meanwhile(is_damaged: bool) -> str:
    then = "" if is_damaged else " It goes on by itself once it can, and tells you."
    return f"You can still pause or kill it.{then}"
