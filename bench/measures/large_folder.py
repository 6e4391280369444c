"""One change among 100,000 files: the daemon's CPU time, and what it writes to disk."""

import asyncio

import psutil

from bench.processes import cpu_seconds
from bench.rows import Row, require
from tests.support.daemon import Process

FOLDERS, FILES, CHANGES = 500, 200, 6


async def measure(folder):
    top = folder / "photos"
    for album in range(FOLDERS):
        (top / f"album-{album}").mkdir(parents=True)
        for number in range(FILES):
            (top / f"album-{album}" / f"{number}.jpg").touch()
    async with Process(folder / "home") as agent:
        await agent.post("/loops", name="photos", kind="files", source=str(top), then="record")
        await change(agent, top / "first")  # by then the listener has begun
        await asyncio.sleep(5)
        before = spent(agent.process.pid)
        for number in range(CHANGES):
            await change(agent, top / f"album-{number}" / ("new/1.jpg" if number % 2 else "1.jpg"))
        cpu, written = (
            (b - a) / CHANGES for a, b in zip(before, spent(agent.process.pid), strict=True)
        )
    yield Row("CPU time for one change among 100,000 files", 1000 * cpu, "ms", at_most=200)
    yield Row("Written for it", written / 1024, "KiB", at_most=480)


async def change(agent, file):
    before = len(await agent.items("/events"))
    file.parent.mkdir(exist_ok=True)
    file.write_text("changed")
    for _ in range(60):
        await asyncio.sleep(1)
        if found := len(await agent.items("/events")) - before:
            break
    require(found == 1, f"one change made {found} events")


def spent(pid):
    return cpu_seconds(pid), psutil.Process(pid).io_counters().write_bytes
