from tests.support.model import call, say


async def test_a_reminder_needs_no_model_when_it_fires(agent, model):
    reminder = {"name": "tea", "kind": "schedule", "source": "in 1m", "options": {"text": "Tea"}}
    model.script(call("create_loop", **reminder), say("Will do."))

    reply = await agent.chat("Remind me of my tea in a minute")
    await agent.advance("1h")

    assert reply.startswith("Will do.\n\n✓ Loop tea: once, on Mon 01 Feb 2027 09:01 UTC")
    assert [text.splitlines()[0] for text in await agent.told()] == ["tea: Tea"]
    assert (await agent.get("/loops/tea"))["state"] == "ended"
    assert len(model.requests) == 2


async def test_a_task_set_up_in_chat_runs_under_its_grant(agent, model, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    await agent.post("/devices/local/share", path=str(folder), access="write")
    model.script(
        [
            call("create_task", name="log", goal="Keep a log", start=False),
            call("create_loop", name="in", kind="webhook", task="log"),
            call("request_grant", task="log", folders=[str(folder)]),
        ],
        say("All set."),
        [call("finish", summary="Logged"), call("write_file", path=f"{folder}/a", content="x")],
    )

    assert "✓ Task log (monitoring)" in await agent.chat("Log the next request")
    [approval] = await agent.items("/approvals")
    await agent.post(f"/approvals/{approval['id']}/approve")
    await agent.settle()
    await agent.send((await agent.get("/loops/in"))["url"], json={"title": "Ping"})
    await agent.advance("1m")

    assert (folder / "a").read_text() == "x"
    assert (await agent.get("/tasks/log"))["outcome"] == "done"
    assert "Ping" in model.requests[-1].text
