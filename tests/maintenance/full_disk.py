"""The real daemon on a disk that another program keeps full. `test_storage.py` runs this."""

import asyncio
import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from agentd.core.errors import Unwritable
from agentd.store import room
from agentd.store.store import open_store
from agentd.support.clock import SystemClock
from tests.channels.adapters.telegram import App
from tests.channels.helpers import count, sees, table
from tests.support.daemon import Process
from tests.support.waiting import until


def fill(file):
    with suppress(OSError), file.open("ab", buffering=0) as out:
        while True:
            out.write(b"x" * 4096)


async def play(disk, phone, agent):
    url, accepted = (await agent.post("/loops", name="in", kind="webhook"))["url"], []

    async def send(title):
        status = (await agent.send(url, json={"title": title, "text": "x" * 9000})).status
        accepted.extend([title] * (status == 202))
        return status

    assert await send("Before") == 202
    await sees(phone, "Before")
    await until(lambda: room.reserve(agent.home.data).stat().st_size == room.RESERVE)
    fill(hog := disk / "hog")
    assert await send("During") == 503
    await phone.say("/pause")
    assert "disk is full" in (await sees(phone, "agentd is paused")).text
    assert (await agent.send(f"{agent.url}/healthz", "GET")).status == 503

    reserve, sizes = room.reserve(agent.home.data), []
    for stop in (agent.kill, agent.stop) * 2:
        await stop()
        fill(hog)
        await agent.start()
        fill(hog)
        assert (await agent.cli("resume")).code
        assert (await agent.get("/status"))["mode"] == "paused"
        sizes.append(reserve.stat().st_size)
    # What a clean stop frees is taken by the other program once, and from then on by the reserve.
    assert min(sizes[2:]) >= sizes[1] > room.RESERVE - room.PORTION, sizes
    assert not await count(phone, "can store things again")

    await agent.stop()
    reserve.write_bytes(b"")
    fill(hog)
    for _ in range(2):
        ran = await agent.cli("run")
        assert ran.code == 1 and "free some disk space" in ran.err
    assert await count(phone, "agentd cannot start") == 1
    os.truncate(hog, hog.stat().st_size - room.PORTION)
    await agent.start()
    assert (await agent.cli("kill")).code == 0
    await sees(phone, "still pause or kill it")

    hog.unlink()
    await sees(phone, "can store things again, but is killed")
    assert (await agent.get("/status"))["mode"] == "killed"
    await agent.post("/resume")
    assert await send("After") == 202
    await until(lambda: room.reserve(agent.home.data).stat().st_size == room.RESERVE)
    assert [event["title"] for event in await agent.items("/events")] == accepted
    assert await count(phone, "can store things again") == 1


async def fill_with_its_own_log(disk):
    """Emptying the log takes room first, which the reserve lends."""
    (folder := disk / "alone").mkdir()
    room.fill(folder)
    async with open_store(database := folder / "db", SystemClock().now) as store:
        store._writer.execute("PRAGMA foreign_keys = OFF")
        with suppress(Unwritable):
            for number in itertools.count():
                async with store.write() as tx:
                    tx.sql("INSERT INTO heard VALUES (1, ?)", f"{number:0100}")
        assert store.health.fault and room.log_of(database).stat().st_size > 2**23
        await until(lambda: not store.health.fault)
        assert store.db.value("SELECT count(*) FROM heard") == number
        assert room.reserve(folder).stat().st_size == room.RESERVE
    shutil.rmtree(folder)


async def main(disk):
    assert shutil.disk_usage(disk).total <= 2**25, "this fills the disk, so it must be a small one"
    await fill_with_its_own_log(disk)
    async with (
        App(disk) as phone,
        Process(disk / "home", channels={"phone": table(phone)}) as agent,
    ):
        await play(disk, phone, agent)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
