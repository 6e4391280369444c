"""Model calls while nothing changes, over simulated days."""

from bench import workload
from bench.rows import Row, require
from tests.support.daemon import Simulated
from tests.support.model import ScriptedModel, call
from tests.support.web import Site

DAYS, PAIRS = 3, 5


async def measure(folder):
    async with (
        ScriptedModel() as model,
        Site() as site,
        Simulated(folder / "home", models={"main": model.settings()}) as agent,
    ):
        model.respond = call("finish", summary="Seen")
        await agent.post("/tasks", name="releases", goal="Report the next release", start=False)
        await workload.add_loops(agent, site, PAIRS, task="releases")
        site.requests.clear()
        await agent.advance(f"{DAYS}d")
        requests, polls = list(model.requests), len(site.requests)

        # A daemon that had stopped watching would also score zero.
        require(polls >= DAYS * PAIRS, f"the feeds were polled only {polls} times")
        workload.publish(site, 0, "Release 0")
        await agent.advance("1d")
        woken = any("Release 0" in request.text for request in model.requests)
        require(woken, "a real change did not reach the model")

    yield Row(f"Model calls in {DAYS} quiet days ({polls:,} polls)", len(requests), at_most=0)
    yield Row(f"Tokens in {DAYS} quiet days", sum(r.tokens for r in requests), at_most=0)
