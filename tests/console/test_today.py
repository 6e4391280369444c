import re

from tests.support.model import hang
from tests.support.owner import fire
from tests.support.web import rss


async def test_it_leads_a_newcomer_and_then_says_where_the_rest_of_each_list_is(agent, owner):
    steps = (await owner.read("")).partition("Get started")[2].partition("</section>")[0]
    assert re.findall(r'href="/console(.*?)"', steps) == ["/new-loop", "/setup"]

    for number in range(22):
        await agent.post("/tasks", name=f"job{number}", goal="Wait", start=False)
    for number in range(6):
        await agent.post("/loops", name=f"leak{number}", kind="webhook", batch="0s", remind="15m")
        await fire(agent, f"leak{number}")
    today = await owner.read("")
    assert "Get started" not in today
    for rest in ("See all 22", "See all 7", "All 6 alerts"):
        assert rest in today


async def test_nothing_is_working_after_a_kill(agent, model, owner):
    model.script(hang())
    await agent.post("/tasks", name="job", goal="Think")
    assert ">Working<" in await owner.read("")
    await agent.post("/kill")
    for path in ("", "/tasks", "/tasks/job"):
        html = await owner.read(path)
        assert (">Working" in html, ">Stopped<" in html) == (False, True), path


async def test_it_counts_and_lists_first_all_that_loops_calls_trouble(agent, owner, site):
    await agent.post("/loops", name="site", kind="probe", source=site.serve("/", "", 503))
    await agent.post("/loops", name="job", kind="webhook", silence="1m")
    await agent.post("/loops", name="feed", kind="feed", source=site.serve("/f", rss("A")))
    site.serve("/f", "", 404)
    await agent.post("/loops/feed/poll")
    assert "An example that came with agentd" in await owner.read("")
    for number in range(5):
        await agent.post("/loops", name=f"well{number}", kind="webhook")
    await agent.advance("2m")

    today = await owner.read("")
    states = re.findall(r'<li id="loop-.*class="state \w+">(\w+)', today)
    assert sorted(states[:3]) == ["Down", "Failing", "Silent"]
    assert "3 Loops in trouble" in today and "Trouble 3" in await owner.read("/loops")
