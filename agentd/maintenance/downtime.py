"""After downtime or sleep, one message says how long it lasted and what was caught up on.

One also says that the clock was set far back.
"""

import asyncio
import logging
import os
import time
from datetime import UTC, datetime, timedelta

from agentd.core.errors import Transient
from agentd.core.messages import Message
from agentd.gate.queries import current_mode
from agentd.messaging import phone
from agentd.messaging.rows import Notification
from agentd.runs.queries import count_woken_tasks
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.support.text import plural
from agentd.support.units import show_duration
from agentd.watch.event_queries import count_new_events
from agentd.watch.queries import count_checked, count_overdue

log = logging.getLogger(__name__)
BEAT = 60.0
LOOKS_A_BEAT = 6  # at the clock, so that steps which follow each other are told apart
SAME_STEP = timedelta(minutes=1)
SHORTEST = timedelta(minutes=10)  # a restart or a reboot is not worth a message
LONGEST_CATCH_UP = 120.0


async def watch(runtime: Runtime) -> None:
    """The time of the file `alive` is when the daemon last ran, which spares the database a commit
    a minute. It moves on only once an absence is reported, so a crash cannot lose the message."""
    heartbeat = runtime.home.heartbeat
    seen = (
        datetime.fromtimestamp(heartbeat.stat().st_mtime, UTC)
        if heartbeat.exists()
        else runtime.now()
    )
    newest, how = runtime.db.last_entry, "was not running"
    looked = next_beat = time.monotonic()
    behind = timedelta()  # by how much the last step set the clock back
    while True:
        now, moment = runtime.now(), time.monotonic()
        step = timedelta(minutes=round(((now - seen).total_seconds() - (moment - looked)) / 60))
        try:
            if abs(step) >= SHORTEST:
                if step < timedelta() or abs(step - behind) <= SAME_STEP:
                    await _tell_step(runtime, step, now)
                else:
                    await _report(runtime, how, seen, now, newest)
                behind, next_beat = max(-step, timedelta()), moment
            # Not the time after the report, which would hide a step that came during it.
            seen, looked, newest, how = now, moment, runtime.db.last_entry, "was asleep"
            if moment >= next_beat:
                next_beat = moment + BEAT
                heartbeat.touch(mode=0o600)
                os.utime(heartbeat, (seen.timestamp(),) * 2)
        except (OSError, Transient) as error:
            log.warning("cannot record that agentd runs: %s", error)
            await asyncio.sleep(BEAT)
        await asyncio.sleep(BEAT / LOOKS_A_BEAT)


async def _tell_step(runtime: Runtime, step: timedelta, now: datetime) -> None:
    how_far = f"by about {show_duration(abs(step))}, to {runtime.settings.local(now)}"
    if step < timedelta():
        text = (
            f"The clock of agentd's computer was set back {how_far}. "
            "If that is wrong, put it right: schedules and reminders wait for their time by it."
        )
    else:
        text = f"The clock of agentd's computer was set forward again {how_far}."
    async with runtime.store.write() as tx:
        tx.add(Notification.of(Message(plain=text), kind="health"))


async def _report(runtime: Runtime, how: str, left: datetime, back: datetime, newest: int) -> None:
    db, deadline = runtime.db, time.monotonic() + LONGEST_CATCH_UP
    while True:
        await asyncio.sleep(0.2)  # overdue timers and Tasks get their turn too
        behind = current_mode(db) == "running" and count_overdue(db, back)
        has_stepped = abs(runtime.now() - back) >= SHORTEST  # which is told next
        if not behind or has_stepped or time.monotonic() > deadline:
            break
    away = f"agentd {how} for {show_duration(back - left)}, from {runtime.settings.local(left)}."
    async with runtime.store.write() as tx:
        # Nothing happens during an absence, so any moment within it parts before from after.
        text = f"{away} {_caught_up(tx, left + SHORTEST, back, newest)}"
        told = Message(plain=text, buttons=[phone.RESUME] * (current_mode(tx) != "running"))
        tx.add(Notification.of(phone.fitted(told), kind="health"))


def _caught_up(tx: Tx, since: datetime, back: datetime, newest: int) -> str:
    if current_mode(tx) != "running":
        return f"It is {current_mode(tx)}, so it caught up on nothing; `agentd resume` lets it."
    done = (
        ("checked", count_checked(tx, since), "Loop"),
        ("found", count_new_events(tx, newest, since), "new event"),
        ("woke", count_woken_tasks(tx, newest, since), "Task"),
    )
    parts = [f"{verb} {plural(count, noun)}" for verb, count, noun in done if count]
    said = [f"Since then it {', '.join(parts)}."] if parts else []
    if waiting := count_overdue(tx, back, or_failing=True):
        said.append(f"{plural(waiting, 'Loop')} could not be checked yet.")
    return " ".join(said) or "Nothing was due."
