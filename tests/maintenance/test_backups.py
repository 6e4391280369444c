import asyncio
import os
import resource
import sqlite3
import zipfile
from contextlib import closing

import aiosqlite
import pytest

from agentd.config.home import Home
from agentd.core.errors import AgentdError
from agentd.maintenance.restoring import restore
from agentd.store import archive
from agentd.store.migrate import migrate
from agentd.store.store import open_store
from tests.support.clock import VirtualClock
from tests.support.daemon import Process, Simulated


async def titles(agent):
    return [event["title"] for event in await agent.items("/events")]


def names(agent):
    return sorted(file.name for file in (agent.home.data / "backups").iterdir())


async def test_a_restored_agent_is_paused_explains_and_keeps_what_was_there(agent, hook, tmp_path):
    send, work, file = await hook(then="record"), agent.home.workspaces / "chat", tmp_path / "b.zip"
    (work / "empty").mkdir(parents=True)
    (work / "run.sh").write_text("old")
    (work / "run.sh").chmod(0o755)
    (work / "link").symlink_to(agent.home.token_file)
    os.mkfifo(work / "pipe")
    await send("Before")
    assert (await agent.cli("backup", file)).code == 0
    assert file.stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile(file) as packed:
        assert not any(agent.home.token().encode() in packed.read(n) for n in packed.namelist())
    assert "exists" in (await agent.cli("backup", file)).err
    await send("After")
    (work / "run.sh").write_text("new")
    last = (await agent.items("/journal"))[-1]["id"]
    assert "already running" in (await agent.cli("restore", file)).err

    await agent.stop()
    assert "may already have happened" in (await agent.cli("restore", file)).out
    await agent.start()
    await agent.settle()

    assert (await agent.get("/status"))["mode"] == "paused"
    assert await titles(agent) == ["Before"]
    [told] = await agent.items("/notifications")
    assert "may already have happened" in told["text"]
    assert told["state"] == "delivered" and told["id"] > last
    assert (work / "run.sh").read_text() == "old" and os.access(work / "run.sh", os.X_OK)
    assert (work / "link").readlink() == agent.home.token_file and (work / "empty").is_dir()
    [aside] = agent.home.data.glob("replaced-*")
    assert (aside / "workspaces/chat/run.sh").read_text() == "new"
    async with Simulated(aside) as former:
        assert await titles(former) == ["Before", "After"]


async def test_a_backup_under_load_is_of_one_moment_and_fills_a_new_home(agent, hook, tmp_path):
    send, file = await hook(then="record"), tmp_path / "b.zip"
    await send("0")
    backup, count = asyncio.create_task(agent.cli("backup", file)), 0
    while not backup.done():
        await send(str(count := count + 1))
    await restore(home := Home(tmp_path / "new"), file)
    assert home.config.read_text() == agent.home.config.read_text()
    async with Simulated(home.data) as copy:
        kept = await titles(copy)
        assert kept and kept == [str(n) for n in range(len(kept))]
        assert copy.runtime.db.value("SELECT total(seen) FROM funnel") == len(kept)


@pytest.mark.parametrize("fault", ["cut", "flipped", "text", "stray"])
async def test_a_bad_backup_changes_nothing(agent, tmp_path, fault):
    await agent.stop()
    await agent.cli("backup", file := tmp_path / "b.zip")
    whole, before = file.read_bytes(), agent.home.database.read_bytes()
    if fault == "stray":
        with zipfile.ZipFile(file, "a") as packed:
            packed.writestr("workspaces/../../stray", "x")
    else:
        # One changed bit can still unpack to the same bytes.
        flipped = whole[:500] + bytes(byte ^ 255 for byte in whole[500:600]) + whole[600:]
        file.write_bytes({"cut": whole[:-100], "flipped": flipped, "text": b"Hello"}[fault])
    with pytest.raises(AgentdError, match="not a whole agentd backup"):
        await restore(agent.home, file)
    assert agent.home.database.read_bytes() == before
    assert not [*agent.home.data.glob("replaced-*"), *agent.home.data.glob("stray")]


async def test_scheduled_backups_rotate_in_silence_across_restarts(agent):
    await agent.restart(backup={"keep": 2})
    await agent.post("/backups")
    for _ in range(7):
        await agent.advance("12h")
        await agent.restart()
    days = [f"scheduled-2027020{day}T090000Z.zip" for day in (3, 4)]
    assert names(agent) == ["requested-20270201T090000Z.zip", *days]
    assert len(await agent.items("/backups")) == 3
    assert await agent.told() == []


async def test_a_failing_schedule_is_reported_once_and_so_is_its_recovery(agent):
    (obstacle := agent.home.data / "backups").touch()
    await agent.advance("3d")
    obstacle.unlink()
    await agent.advance("1d")
    failed, recovered = await agent.told()
    assert "backup failed" in failed and "work again" in recovered and len(names(agent)) == 1


async def test_backups_that_are_turned_off_are_no_longer_a_problem(agent):
    (agent.home.data / "backups").touch()
    await agent.advance("1d")
    assert not (await agent.get("/status"))["health"]["ok"]
    agent.configure(backup={"keep": 0})
    await agent.post("/reload")
    await agent.settle()
    assert (await agent.get("/status"))["health"]["ok"]
    assert len(await agent.told()) == 1


async def test_no_migration_runs_without_a_backup(tmp_path):
    steps = first, second = tmp_path / "1.sql", tmp_path / "2.sql"
    first.write_text("CREATE TABLE a (x); INSERT INTO a VALUES (1)")
    second.write_text("DROP TABLE a")
    async with aiosqlite.connect(tmp_path / "db", isolation_level=None) as db:
        await migrate(db, [first])
        (file := tmp_path / "backups/format-1.zip").mkdir(parents=True)
        with pytest.raises(AgentdError, match="cannot write"):
            await migrate(db, steps)
        file.rmdir()
        await migrate(db, steps)
    (out := tmp_path / "out").mkdir()
    archive.unpack(file, out)
    with closing(sqlite3.connect(out / "agentd.db")) as old:
        assert old.execute("SELECT x FROM a").fetchall() == [(1,)]


async def test_a_damaged_database_stops_the_daemon_and_is_restored_over(agent, tmp_path):
    await agent.cli("backup", file := tmp_path / "b.zip")
    await agent.stop()
    whole = agent.home.database.read_bytes()
    agent.home.database.write_bytes(damaged := whole[:-8192] + b"\xff" * 8192)
    for command in (["run"], ["backup", tmp_path / "c.zip"]):
        ran = await agent.cli(*command)
        assert ran.code == 1 and "is damaged" in ran.err and "agentd restore" in ran.err
    aside = (await restore(agent.home, file)).aside
    assert (aside / "agentd.db").read_bytes() == damaged
    await agent.start()


async def test_damage_met_while_running_ends_all_writing(tmp_path):
    async with open_store(path := tmp_path / "db", VirtualClock().now) as store:
        page = store.db.value("SELECT rootpage FROM sqlite_master WHERE name = 'heard'")
        size = store.db.value("PRAGMA page_size")
        with path.open("r+b") as file:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
        for table in ("heard", "wake"):
            with pytest.raises(AgentdError, match="agentd restore"):
                async with store.write() as tx:
                    tx.sql("PRAGMA shrink_memory")
                    tx.sql(f"INSERT INTO {table} VALUES (1, 1)")


async def test_a_full_disk_refuses_input_loses_nothing_and_recovers(tmp_path):
    async with Process(tmp_path / "home") as agent:
        url, accepted = (await agent.post("/loops", name="in", kind="webhook"))["url"], []

        async def send(title):
            status = (await agent.send(url, json={"title": title, "text": "x" * 20_000})).status
            accepted.extend([title] * (status == 202))
            return status

        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (2**20, most))
        assert {await send(str(n)) for n in range(40)} == {202, 503}
        assert await titles(agent) == accepted
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (most, most))
        assert await send("Room again") == 202
        await agent.kill()
        await agent.start()
        assert await titles(agent) == accepted


async def test_a_reload_reaches_the_schedule(agent):
    await agent.restart(backup={"keep": 0})
    for every in ("30d", "1d"):
        agent.configure(backup={"keep": 2, "every": every})
        await agent.post("/reload")
        await agent.advance("13h")
    assert len(names(agent)) == 1
