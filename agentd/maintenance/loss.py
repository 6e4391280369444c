"""A home that has lost its database begins empty, since deleting it is a way to start afresh.
But it says so, and keeps the way back open."""

import logging
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from agentd.config.home import Home
from agentd.core.messages import Message
from agentd.messaging import alarms
from agentd.messaging.queries import alarm_keyed
from agentd.messaging.sending import copies, last_resort
from agentd.runtime import Runtime
from agentd.store import saved
from agentd.store.db import Tx

log = logging.getLogger(__name__)
ALARM = "loss"
SHOWN = timedelta(days=1)  # among the problems in the status


def has_run(home: Home) -> bool:
    return home.heartbeat.exists() or saved.newest(home.database) is not None


def tell(home: Home, tx: Tx) -> None:
    """In the first write of a new database."""
    if not has_run(home):
        return
    if file := saved.newest(home.database):
        way = f"Else stop agentd, and run this on its computer: {saved.command(_kept(file))}"
    else:
        way = (
            f"There is no backup in {saved.folder(home.database)}. If you have one elsewhere, "
            "stop agentd, and run this on its computer: agentd restore FILE"
        )
    text = (
        f"agentd has begun empty, since {home.database} was deleted or emptied. Your Loops, Tasks, "
        f"memory, pairings and webhook URLs are gone. If you meant that, all is well. {way}"
    )
    log.warning("%s", text)
    alarms.sound(tx, ALARM, Message(plain=text, priority="urgent"), expires=tx.now + SHOWN)
    home.outage_mark.unlink(missing_ok=True)  # that trouble did not end well


async def tell_former_owner(runtime: Runtime) -> None:
    """Pairings went with the database, so the alarm may have reached no phone. This comes before
    the first look at the disk, which forgets them."""
    alarm = alarm_keyed(runtime.db, ALARM)
    if alarm and not copies.reach(runtime.db, runtime.settings).owners:
        await last_resort.send(runtime.home, runtime.settings, alarm.text)


def _kept(file: Path) -> Path:
    """Under a second name, or backups of the empty database would soon push it out."""
    kept = file.with_name(f"kept-{file.name.removeprefix('kept-')}")
    with suppress(OSError):
        kept.hardlink_to(file)
    return kept if kept.exists() else file
