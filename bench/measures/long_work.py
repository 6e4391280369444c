"""A step at the end of a plan of 3,000 items, against one at the start of a plan of 300."""

import asyncio
import time
from statistics import median

from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.model import ScriptedModel, call
from tests.support.plans import next_item

WINDOW = 10  # steps, since the time of a single one is mostly noise


class Job:
    """A Task that does an item a step. From item `held_from` on, each step waits for its turn."""

    def __init__(self, model, items, held_from):
        self.items, self.held_from = items, held_from
        self.ms, self.tokens = {}, {}
        self._model, self._replied = model, None
        self._asked, self._turns = asyncio.Queue(), asyncio.Queue()
        model.respond = self._respond

    async def start(self, agent):
        titles = [f"script-{n:04}" for n in range(1, self.items + 1)]
        contract = {"goal": "Port each script", "done_when": "Each is ported", "items": titles}
        await agent.post("/tasks", name="port", budget={"tokens": 10**9}, **contract)
        await asyncio.wait_for(self._asked.get(), 1800)

    async def step(self):
        self._turns.put_nowait(None)
        await asyncio.wait_for(self._asked.get(), 60)

    async def _respond(self, request):
        arrived, item = time.perf_counter(), next_item(request)
        number = int(item.removeprefix("script-")) if item else self.items + 1
        self._model.requests.clear()
        self.tokens[number] = request.tokens
        if self._replied:
            self.ms[number - 1] = 1000 * (arrived - self._replied)
        if number >= self.held_from:
            self._asked.put_nowait(None)
            await self._turns.get()
        self._replied = time.perf_counter()
        return [call("write_file", path=item, content="print()"), call("finish_item", item=item)]


async def measure(folder):
    async with (
        ScriptedModel() as first,
        ScriptedModel() as second,
        Process(folder / "young", models={"main": first.settings()}) as young,
        Process(folder / "old", models={"main": second.settings()}) as old,
    ):
        small, large = Job(first, 300, 1), Job(second, 3000, 3001 - WINDOW)
        await large.start(old)
        await small.start(young)
        for _ in range(WINDOW):
            await small.step()
            await large.step()
        done = [(await agent.get("/tasks/port"))["progress"]["done"] for agent in (young, old)]
    require(done == [10, 3000], f"{done} items were done")
    early = median(small.ms[10 - n] for n in range(WINDOW))
    late = median(large.ms[3000 - n] for n in range(WINDOW))
    at = "at item 3,000 of 3,000"
    yield Row(f"A step {at}", late, "ms", early, at_most=1.5)
    yield Row(f"The prompt {at}", large.tokens[3000], "tokens", small.tokens[10], at_most=1.5)
    yield Row(
        "The prompt at the same step of its shift", large.tokens[2990], "tokens", small.tokens[10]
    )
