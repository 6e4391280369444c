import asyncio

import pytest

from agentd.support.parsers import lanes
from agentd.support.parsers.lanes import BYTES_A_SECOND, Lane
from tests.support.waiting import until


class Jobs:
    """Named work in one lane, each of which runs until it is finished."""

    def __init__(self, patience):
        self.lane = Lane(1, patience)
        self.begun, self.running, self.tasks, self.ends = [], set(), {}, {}

    async def add(self, name, sort="page", size=0):
        async def attempt():
            self.begun.append(name)
            self.running.add(name)
            try:
                await self.ends[name].wait()
                return name
            finally:
                self.running.remove(name)

        self.ends[name] = asyncio.Event()
        self.tasks[name] = asyncio.create_task(self.lane.run(attempt, sort, size))
        await asyncio.sleep(0)

    async def finish(self, *names):
        for name in names:
            self.ends[name].set()
        assert [await self.tasks[name] for name in names] == list(names)


async def test_smaller_work_goes_first_until_larger_has_waited_long(monkeypatch):
    jobs, clock = Jobs(patience=99), [0]
    monkeypatch.setattr(lanes, "monotonic", lambda: clock[0])
    await jobs.add("first")
    await jobs.add("large", size=5 * BYTES_A_SECOND)
    await jobs.add("small", size=1)
    clock[0] = 6
    await jobs.add("late", size=1)
    await jobs.finish("first", "large", "small", "late")
    assert jobs.begun == ["first", "small", "large", "late"]


async def test_slow_work_goes_on_while_it_is_in_nobodys_way_and_otherwise_begins_again():
    jobs = Jobs(patience=0.01)
    await jobs.add("a")
    await jobs.add("b")
    await until(lambda: jobs.running == {"a", "b"})
    await asyncio.wait(jobs.tasks.values(), timeout=0.05)
    assert (jobs.begun, jobs.running) == (["a", "b"], {"a", "b"})
    await jobs.add("quick")
    await until(lambda: jobs.running == {"a", "quick"})
    await jobs.finish("quick", "a", "b")
    assert jobs.begun == ["a", "b", "quick", "b"]


async def test_a_sort_that_is_slow_goes_last_and_no_more_run_than_there_are_places():
    jobs, names = Jobs(patience=0.01), [f"calendar {n}" for n in range(5)]
    for name in names:
        await jobs.add(name, "calendar")
    await jobs.add("feed", "feed", size=99 * BYTES_A_SECOND)
    await until(lambda: names[-1] in jobs.begun)
    assert jobs.begun.index("feed") == 1
    assert jobs.running == {names[0], names[-1]}
    await jobs.finish("feed", *names)


@pytest.mark.parametrize("patience", [0.01, 99])
@pytest.mark.parametrize("order", ["abcd", "dcba"])
async def test_cancelling_at_any_stage_ends_the_work_and_frees_its_place(patience, order):
    jobs = Jobs(patience)
    for name in "abcd":
        await jobs.add(name)
    await until(lambda: ("d" if patience < 1 else "a") in jobs.running)
    for name in order:
        jobs.tasks[name].cancel()
        await asyncio.sleep(0)
    await asyncio.wait(jobs.tasks.values())
    await until(lambda: not jobs.running)
    await jobs.add("next")
    await jobs.finish("next")
