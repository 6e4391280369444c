import asyncio
import errno
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil
import pytest

from agentd.core.errors import Invalid, TooLarge, Transient
from agentd.support import confined as limits
from agentd.support.confined import LARGE, MEMORY, SMALL, confined
from agentd.support.parsers import pool
from agentd.support.parsers.process import ANSWER, MOST_KEPT
from connectors.calendars.occurrences import between
from tests.support.waiting import until


def stall(fifo):
    """Work that holds `fifo` open for as long as its process lives."""
    return partial(
        exec, f"import time; f = open({str(fifo)!r}, 'wb', 0); f.write(b'!'); time.sleep(99)"
    )


def code(text):
    return partial(exec, text, {})


def is_gone(pid):
    return not psutil.pid_exists(pid)


@pytest.fixture(autouse=True)
def no_warm_parser():
    while pool._idle:
        pool._idle.pop().end()


@pytest.fixture
def fifo(tmp_path):
    """A path, and a function that reads from it: None while a writer is silent, empty without."""
    os.mkfifo(path := tmp_path / "fifo")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reader:
        yield path, partial(reader.read, 1)


async def test_only_large_input_gets_a_process():
    assert await confined(os.getpid, SMALL) == os.getpid()
    assert await confined(os.getpid, SMALL + 1) != os.getpid()


async def test_a_parser_that_fails_is_told_from_one_that_overruns():
    with pytest.raises(Transient, match="crashed: ValueError"):
        await confined(partial(int, "x"))
    with pytest.raises(TooLarge, match="memory"):
        await confined(partial(bytes, MEMORY if sys.platform == "linux" else 2**60))


async def test_urgent_work_passes_two_that_stall_and_cancelling_ends_them(fifo):
    path, read = fifo
    stalled = [asyncio.create_task(confined(stall(path))) for _ in range(2)]
    for _ in stalled:
        await until(read, 60)
    assert await confined(partial(print, "noise"), urgent=True) is None
    assert not any(task.done() for task in stalled)
    for task in stalled:
        task.cancel()
    await asyncio.wait(stalled)
    await until(lambda: read() == b"")


async def test_the_process_dies_with_the_daemon(fifo):
    path, read = fifo
    script = f"from tests.core.test_confined import *; asyncio.run(confined(stall({str(path)!r})))"
    root = Path(__file__).parents[2]
    daemon = await asyncio.create_subprocess_exec(sys.executable, "-c", script, cwd=root)
    await until(read, 60)
    daemon.kill()
    await daemon.wait()
    await until(lambda: read() == b"")


async def test_one_process_serves_work_after_work_and_outlasts_an_expected_error():
    first = await confined(os.getpid)
    with pytest.raises(Invalid, match="no price"):
        await confined(code("from agentd.core.errors import Invalid; raise Invalid('no price')"))
    assert (
        await confined(code("import os; print('noise' * 10**5); os.write(2, b'x' * 10**5)")) is None
    )
    assert await confined(partial(bytes.upper, b"a" * 3 * 2**20)) == b"A" * 3 * 2**20
    assert await confined(os.getpid) == first


async def test_work_at_the_same_time_gets_its_own_results():
    words = [str(n) * 10_000 for n in range(50)]
    assert await asyncio.gather(*(confined(partial(str, word)) for word in words)) == words


async def test_an_idle_parser_ends_and_the_next_work_gets_another(monkeypatch):
    monkeypatch.setattr(pool, "IDLE", 0.05)
    before = set(psutil.Process().children())
    first = await confined(os.getpid)
    await until(lambda: set(psutil.Process().children()) <= before)
    assert await confined(os.getpid) != first


async def test_a_parser_that_was_killed_as_it_waited_fails_no_work():
    os.kill(first := await confined(os.getpid), signal.SIGKILL)
    assert await confined(os.getpid) != first


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("int('x')", Transient, "crashed: ValueError"),
        ("import os; os.abort()", Transient, "crashed: Abort"),
        ("import os; os._exit(3)", Transient, "crashed: status 3"),
        ("import os; os.kill(os.getpid(), 9)", Transient, "crashed: Killed"),
        ("import os; os.kill(os.getpid(), 11)", TooLarge, "memory"),
        ("bytes(2**60)", TooLarge, "memory"),
        ("from agentd.core.errors import TooLarge; raise TooLarge('deep')", TooLarge, "deep"),
    ],
)
async def test_work_that_ends_badly_is_the_last_of_its_process(text, error, words):
    first = await confined(os.getpid)
    with pytest.raises(error, match=words):
        await confined(code(text))
    assert await confined(os.getpid) != first
    await until(lambda: is_gone(first))


@pytest.mark.parametrize("text", [f"import sys; sys.x = b'x' * {MOST_KEPT}", "import pypdf"])
async def test_so_is_work_that_leaves_much_memory_or_an_untrusted_library_behind(text):
    first = await confined(os.getpid)
    await confined(code(text))
    await until(lambda: is_gone(first), pool.IDLE / 2)


async def test_a_crash_that_earlier_work_caused_is_not_blamed_on_later_work():
    await confined(code("import os, sys; sys.trap = os.abort"))
    assert await confined(code("import sys; getattr(sys, 'trap', int)()")) is None


async def test_processor_time_is_limited_for_each_piece_of_work():
    spin = "from time import process_time as now\nend = now() + {}\nwhile now() < end: pass"
    first = await confined(os.getpid)
    # Not through `confined`, whose limit by the clock a busy computer could reach first.
    [parser] = pool._idle
    for _ in range(3):
        await parser._send(pickle.dumps(code(spin.format(0.1))), 0.25, MEMORY)
        length, _ = ANSWER.unpack(await parser._receive(ANSWER.size))
        await parser._receive(length)
    await parser._send(pickle.dumps(code("import re; re.match('(a*)*b', 'a' * 99)")), 0.25, MEMORY)
    assert isinstance(await asyncio.wrap_future(parser._death), TimeoutError)
    assert is_gone(first)


async def test_work_that_hangs_is_ended_by_the_clock(monkeypatch):
    first = await confined(os.getpid)
    monkeypatch.setattr(limits, "SECONDS", 0.1)
    with pytest.raises(TooLarge, match=r"more than 0\.1 seconds; try less"):
        await confined(code("import time; time.sleep(99)"), advice="try less")
    await until(lambda: is_gone(first))


async def test_a_calendar_cannot_define_a_time_zone_for_the_next():
    async def start(offset):
        document = (
            "BEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nTZID:Office\nBEGIN:STANDARD\n"
            f"DTSTART:19700101T000000\nTZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\n"
            "END:STANDARD\nEND:VTIMEZONE\nBEGIN:VEVENT\nUID:a\n"
            "DTSTART;TZID=Office:20270102T120000\nEND:VEVENT\nEND:VCALENDAR"
        )
        days = datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 4, tzinfo=UTC)
        [one] = (await confined(partial(between, [document], *days, UTC, 5))).occurrences
        return one.start.astimezone(UTC).hour

    first = await confined(os.getpid)
    assert [await start("+0500"), await start("-0300")] == [7, 15]
    assert await confined(os.getpid) == first


async def test_only_urgent_work_sees_the_environment_and_its_process_serves_no_other(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hush")
    look = partial(os.getenv, "SOME_API_KEY")
    assert await confined(look, urgent=True) == "hush"
    assert await confined(look) is None
    apart = await confined(os.getpid, urgent=True)
    assert apart != await confined(os.getpid)
    await until(lambda: is_gone(apart), pool.IDLE / 2)


async def test_a_start_that_fails_says_why_and_costs_no_place(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr(pool, "_COMMAND", (sys.executable, "-m", "absent"))
        with pytest.raises(Transient, match=r"crashed: .*No module named absent"):
            await confined(os.getpid)
        patch.setattr(pool, "Popen", refuse)
        for _ in range(3):
            with pytest.raises(Transient, match="did not start: Too many open files"):
                await confined(os.getpid)
    assert await confined(partial(int, "1")) == 1


async def test_small_work_passes_any_amount_of_large_and_slow_work(fifo):
    path, read = fifo
    stalled = [asyncio.create_task(confined(stall(path), n)) for n in [2 * SMALL, 2 * LARGE] * 20]
    await until(read, 60)
    assert await confined(partial(int, "1")) == 1
    assert not any(task.done() for task in stalled)
    for task in stalled:
        task.cancel()
    await asyncio.wait(stalled)
    await until(lambda: read() == b"")


async def test_small_work_does_not_need_asyncios_threads():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    share = threading.Event()
    hanging = asyncio.create_task(asyncio.to_thread(share.wait))
    await asyncio.sleep(0)
    try:
        assert await asyncio.wait_for(confined(partial(int, "1"), 1), 30) == 1
    finally:
        share.set()
        await hanging
