"""Real faults of SQLite, for the daemon in this process."""

from contextlib import asynccontextmanager

from agentd.maintenance import liveness, storage
from agentd.messaging import receiver
from agentd.store import health, room
from tests.support.waiting import until


def hurry(monkeypatch):
    monkeypatch.setattr(health, "TRY_EVERY", 0.02)
    monkeypatch.setattr(storage, "LOOK", 0.02)
    monkeypatch.setattr(storage, "GRACE", 0.05)
    monkeypatch.setattr(receiver, "UNSTORED_POLL", 0.05)


@asynccontextmanager
async def watched(agent):
    """With what only the real process runs: the look at the disk, and the signs of life."""
    async with liveness.shown(agent.runtime):
        await until(room.reserve(agent.home.data).exists)
        yield


@asynccontextmanager
async def read_only(agent):
    """SQLite refuses every write. On leaving, it waits until the daemon has found that over."""
    await refuse(agent)
    yield
    await refuse(agent, False)
    await until(lambda: not agent.runtime.store.health.fault)


async def refuse(agent, on=True):
    await agent.runtime.store.flush()
    agent.runtime.store._writer.execute(f"PRAGMA query_only = {int(on)}")


async def damage(agent, table=None):
    """Overwrite one table's first page, or else all but the file's first."""
    store = agent.runtime.store
    await store.empty_log()
    size, pages = store.db.value("PRAGMA page_size"), range(2, store.db.value("PRAGMA page_count"))
    if table:
        pages = [store.db.value("SELECT rootpage FROM sqlite_master WHERE name = ?", table)]
    with agent.home.database.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
    await store.release_memory()
