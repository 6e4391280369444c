"""The database's size over a simulated year, with the default retention."""

from bench.measures.month import PROSE
from bench.rows import Row, require
from tests.support.daemon import Simulated
from tests.support.model import ScriptedModel, call, say
from tests.support.web import Site, post, rss_of

ENTRIES, HOOKS = 20, 3  # a day


def respond(request):
    if "wait" not in request.tools:
        return say(PROSE)
    return [call("notify", text=PROSE), call("wait", reason="News")]


async def measure(folder):
    async with (
        ScriptedModel() as model,
        Site() as site,
        Simulated(folder / "home", models={"main": model.settings()}, backup={"keep": 0}) as agent,
    ):
        model.respond, sizes, calls = respond, {}, 0
        source = site.serve("/feed", rss_of(post("Old")))
        await agent.post("/tasks", name="news", goal="Report the top story", start=False)
        fields = {"task": "news", "every": "12h", "when": 'event.title.endsWith("-0")'}
        await agent.post("/loops", name="news", kind="feed", source=source, **fields)
        url = (await agent.post("/loops", name="alerts", kind="webhook"))["url"]
        for day in range(1, 366):
            names = [f"story-{day}-{n}" for n in range(ENTRIES)]
            site.serve("/feed", rss_of(*(post(n, description=PROSE * 5, guid=n) for n in names)))
            for name in names[:HOOKS]:
                await agent.send(url, json={"text": PROSE}, headers={"Idempotency-Key": name})
            if day % 7 == 0:
                await agent.chat(PROSE)
            await agent.advance("1d")
            calls += len(model.requests)
            model.requests.clear()
            db = agent.runtime.db
            sizes[day] = db.value("PRAGMA page_count") * db.value("PRAGMA page_size") / 1024
        events = db.value("SELECT count(*) FROM event")
        require(calls >= 365 + 52, f"the model was called {calls} times")
        require(events >= 89 * (ENTRIES + HOOKS), f"only {events} events are left")

    first, last = sizes[91] - sizes[1], sizes[365] - sizes[275]
    yield Row("Growth in the last 90 days, against the first", last, "KiB", first)
    for day in (91, 182, 365):
        yield Row(f"The database on day {day}", sizes[day], "KiB")
