"""Baseline processes, and what a process tree uses."""

import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from bench.rows import require


@asynccontextmanager
async def python(code):
    """Run `code`, which prints one line when it is ready. Yields its pid and that line."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-c", code, stdin=pipe, stdout=pipe
    )
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 60)
        require(line, "the baseline process did not start")
        yield process.pid, line.decode().strip()
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def resident_mib(pid):
    return sum(process.memory_info().rss for process in _tree(pid)) / 2**20


def allocated_mib(pid):
    """Resident, less the pages of files: the system takes those back, and so hides a leak."""
    infos = (process.memory_info() for process in _tree(pid))
    return sum(info.rss - info.shared for info in infos) / 2**20


def cpu_seconds(pid):
    """User and system time, with that of children which have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in _tree(pid))


def cpu_nanoseconds(pid):
    """Of the threads that live now. `cpu_seconds` moves in steps of 10 ms. Linux only."""
    threads = (t for process in _tree(pid) for t in Path(f"/proc/{process.pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


def _tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]
