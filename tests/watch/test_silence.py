from datetime import timedelta

from tests.support.model import call
from tests.support.web import rss


async def headlines(agent):
    return [text.splitlines()[0] for text in await agent.told()]


async def test_a_missing_backup_is_told_once_and_so_is_its_return(agent, hook):
    send = await hook(silence="26h")
    for _ in range(3):
        await agent.advance("24h")
        await send("Backup done")
    assert not await agent.told()

    await agent.restart()
    await agent.advance("5d")
    await send("Backup done")
    await agent.advance("27h")

    missing = "in: Nothing has come for 26h"
    assert await headlines(agent) == [missing, "in: Heard again: Backup done", missing]


async def test_what_came_during_downtime_counts(agent, watch, site):
    await watch(silence="2027-02-02T17:00")
    await agent.stop()
    site.serve("/news", rss("Reply", "Old"))
    agent.clock.time += timedelta(days=3)
    await agent.start()
    await agent.advance("1h")

    assert not await agent.told()
    assert (await agent.get("/loops/news"))["state"] == "ended"


async def test_no_reply_by_the_deadline_wakes_the_task(agent, model, hook):
    model.script(call("finish", summary="Chased"))
    await agent.post("/tasks", name="chase", goal="Chase the reply", start=False)
    send = await hook(task="chase", silence="2027-02-05T17:00", when='event.title == "Reply"')
    await send("Something else")
    await agent.advance("4d 7h")
    assert (await agent.get("/tasks/chase"))["state"] == "monitoring"

    await agent.advance("2h")
    assert "Nothing has come by 2027-02-05 17:00" in model.requests[0].last
    assert len(await agent.told()) == 1


async def test_a_silence_that_cannot_be_is_refused(agent):
    for silence, hint in {"friday": "like 26h", "2020-01-01": "has passed"}.items():
        loop = {"name": "in", "kind": "webhook", "silence": silence}
        assert hint in (await agent.request("POST", "/loops", loop)).json["error"]["message"]
