from agentd.watch.conditions import filters
from tests.support.web import rss


async def rename(agent, old, new, **more):
    return await agent.request("PATCH", f"/loops/{old}", {"name": new, **more})


async def test_a_renamed_loop_keeps_its_url_and_history_and_its_readers_follow(agent):
    old = await agent.post("/loops", name="heat", kind="webhook", then="record")
    await agent.send(old["url"], json={"value": 20})
    when = 'event.data.value > loops.heat.value && event.title != "loops.heat.value"'
    reader = await agent.post("/loops", name="fan", kind="webhook", when=when, batch="0s")
    await agent.post("/loops", name="in-door", kind="webhook")
    assert (await rename(agent, "heat", "in-door")).status == 409
    assert (await rename(agent, "heat", "no good")).status == 400
    await agent.call("DELETE", "/loops/in-door")

    assert (await rename(agent, "heat", "in-door")).status == 200
    await agent.restart()
    for name in "in-door", "heat":
        new = await agent.get(f"/loops/{name}")
        assert (new["id"], new["name"]) == (old["id"], "in-door")
    assert new["url"].rpartition("/")[2] == old["url"].rpartition("/")[2]
    assert (await agent.send(f"{new['url']}/heat", data="To the old topic")).status == 200
    assert len(await agent.items("/events?loop=in-door")) == 2
    reader = await agent.get("/loops/fan")
    assert reader["when"] == when.replace("loops.heat", "loops.in-door", 1)
    await agent.send(reader["url"], json={"title": "Hot", "value": 21})
    await agent.advance("1m")
    assert "Hot" in (await agent.told())[-1]

    other = await agent.post("/loops", name="heat", kind="webhook")
    assert (await agent.get("/loops/heat"))["id"] == other["id"] != old["id"]


def test_a_name_is_replaced_in_each_spelling_and_nowhere_else():
    when = """loops["s"].value + loops['s'].value + loops.s.value > loops.s-2.value"""
    wanted = """loops["t"].value + loops['t'].value + loops.t.value > loops.s-2.value"""
    assert filters.with_loop_renamed(when, "s", "t") == wanted


async def test_a_renamed_page_is_compared_with_what_it_held_even_beside_a_namesake(agent, site):
    def serve(word):
        lines = "".join(f"<p>This is line {n} of the page.</p>" for n in range(300))
        return site.serve("/p", f"<html>{lines}<p>{word}</p></html>", content_type="text/html")

    await agent.post("/loops", name="a", kind="page", source=serve("Before"))
    await rename(agent, "a", "b")
    await agent.post("/loops", name="a", kind="page", source=serve("Before"))
    for word in "Between", "After":
        serve(word)
        await agent.post("/loops/a/poll")
    await agent.post("/loops/b/poll")
    [event] = await agent.items("/events?loop=b")
    assert "Before" in event["text"] and "After" in event["text"]


async def test_what_would_break_is_refused_by_name(agent, site):
    await agent.post("/loops", name="job", kind="webhook", mentions=["job failed"])
    status, answer = await rename(agent, "job", "backup")
    assert status == 400 and "'job failed' in its mentions" in answer["error"]["message"]
    assert (await rename(agent, "job", "backup", mentions=["backup failed"])).status == 200

    call = {
        "tool": "http_request",
        "arguments": {"url": site.serve("/f", rss()) + "?{{loop.name}}"},
    }
    await agent.post("/loops", name="relay", kind="webhook", do=[call])
    assert "loop.name" in (await rename(agent, "relay", "other"))[1]["error"]["message"]

    entry = {"name": "job", "kind": "webhook"}
    status, answer = await agent.request("POST", "/apply", {"loop": [entry]})
    assert status == 400 and "write backup" in answer["error"]["message"]
