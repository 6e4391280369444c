import re

from tests.support.model import hang
from tests.support.owner import fire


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
