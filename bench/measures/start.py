"""From `agentd run` to a healthy answer with 1,000 Loops, against the same with none."""

import time
from statistics import median

from bench import workload
from bench.rows import Row, require
from tests.support.daemon import Process
from tests.support.web import Site

ROUNDS, PAIRS = 5, 500


async def measure(folder):
    full, empty = Process(folder / "full"), Process(folder / "empty")
    async with Site() as site:
        async with full, empty:
            await workload.add_loops(full, site, PAIRS)
            for agent in (full, empty):
                await agent.call("DELETE", "/loops/hello")
            active = [loop for loop in await full.items("/loops") if loop["state"] == "active"]
            require(len(active) == 2 * PAIRS, f"{len(active)} Loops are active")
        rounds = [(await start_ms(full), await start_ms(empty)) for _ in range(ROUNDS)]
    loaded, bare = map(median, zip(*rounds, strict=True))
    yield Row("From start to healthy with 1,000 Loops", loaded, "ms", bare, at_most=2)


async def start_ms(agent):
    began = time.perf_counter()
    async with agent:
        answer = await agent.send(f"{agent.url}/healthz", "GET")
        require(answer.status == 200, f"it is not healthy: {answer}")
        return 1000 * (time.perf_counter() - began)
