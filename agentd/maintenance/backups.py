"""Scheduled backups. Their names hold their times, so the folder is the whole schedule."""

import asyncio
import logging
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentd.config.home import Home
from agentd.core.errors import AgentdError, Transient
from agentd.gate.rows import Agent
from agentd.messaging import alarms
from agentd.messaging.queries import alarms_matching
from agentd.runtime import Runtime
from agentd.store import saved
from agentd.store.tables import columns
from agentd.support.units import parse_duration
from agentd.worker import Worker

log = logging.getLogger(__name__)
ALARM, STAMP = "backup", "%Y%m%dT%H%M%SZ"
RETRY = timedelta(days=1)


class Backups(Worker):
    watches = columns(Agent, "mode")  # any would do: a reload wakes every worker that names one
    _due: datetime | None = None
    _every: timedelta | None = None  # with which that was worked out

    async def step(self) -> datetime | None:
        runtime, now = self.runtime, self.runtime.now()
        if self.jobs:
            return None
        if not runtime.settings.backup.keep:
            await self._clear_alarm()
            return None
        every = parse_duration(runtime.settings.backup.every)
        # Only a clock that was set back puts it further off than that.
        if not self._due or every != self._every or self._due > now + max(every, RETRY):
            self._every = every
            times = [time for time in made(runtime.home, "scheduled").values() if time <= now]
            born = runtime.db.every(Agent)[0].created
            self._due = max(times, default=born if born <= now else now - every) + every
        if now < self._due:
            return self._due
        self._due = now + RETRY
        self.spawn(ALARM, self._back_up(now + every))
        return None

    async def _back_up(self, then: datetime) -> None:
        runtime = self.runtime
        try:
            await take(runtime, "scheduled")
        except (AgentdError, OSError) as error:
            log.warning("the scheduled backup failed: %s", error)
            async with runtime.store.write() as tx:
                alarms.sound(tx, ALARM, f"The scheduled backup failed: {error}")
            return
        self._due = then
        await self._clear_alarm("Scheduled backups work again.")

    async def _clear_alarm(self, text: str = "") -> None:
        if alarms_matching(self.runtime.db, ALARM):
            async with self.runtime.store.write() as tx:
                alarms.clear(tx, ALARM, text)


def folder(home: Home) -> Path:
    return saved.folder(home.database)


def made(home: Home, series: str) -> dict[Path, datetime]:
    """By their names. A file with any other name is the owner's."""
    found = {}
    for file in sorted(folder(home).glob(f"{series}-*.zip")):
        with suppress(ValueError):
            stamp = file.stem.removeprefix(f"{series}-")
            found[file] = datetime.fromisoformat(stamp).astimezone(UTC)
    return found


async def take(runtime: Runtime, series: str) -> tuple[Path, list[str]]:
    """Add a backup to a series, and only then drop its oldest. Also returns what was left out."""
    from agentd.store import archive

    home = runtime.home
    file = folder(runtime.home) / f"{series}-{runtime.now():{STAMP}}.zip"

    def work() -> list[str]:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        for draft in file.parent.glob(f"{archive.DRAFT}*"):  # left by a crash, unless it is recent
            if datetime.now(UTC).timestamp() - draft.stat().st_mtime > RETRY.total_seconds() / 2:
                shutil.rmtree(draft, ignore_errors=True)
        if shutil.disk_usage(file.parent).free < 2 * home.database.stat().st_size:
            raise Transient(f"there is no room in {file.parent}; free some disk space")
        left_out = archive.write(home.database, file, home.config)
        older = saved.oldest_first(made(runtime.home, series).keys() - {file})
        for other in older[::-1][max(runtime.settings.backup.keep - 1, 0) :]:
            other.unlink(missing_ok=True)
        return left_out

    if left_out := await asyncio.to_thread(work):
        log.warning("%s lacks %d unreadable files, such as %r", file, len(left_out), left_out[0])
    return file, left_out
