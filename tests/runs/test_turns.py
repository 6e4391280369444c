"""What the owner is told when one reply holds both work and words about it."""

import pytest

from tests.support.model import call
from tests.support.owner import WAIT, decide, fire, shared, standing, write

DONE, TRUTH = call("notify", text="It is done"), call("notify", text="It went wrong")


async def news(agent):
    return [text for text in await agent.told() if text.startswith("It ")]


@pytest.fixture
async def allowed(agent):
    await agent.post("/rules", verdict="allow", when="true")
    await standing(agent)


async def test_a_wake_that_goes_as_expected_takes_one_model_call(agent, model, allowed):
    model.script([WAIT, DONE, write("notes.txt")])

    await fire(agent)

    assert (await news(agent), len(model.requests)) == (["It is done"], 1)


@pytest.mark.parametrize("place", [0, 1])
async def test_a_message_is_not_sent_beside_a_failure(agent, model, allowed, place):
    reply = [call("edit_file", path="missing.txt", old="a", new="b"), WAIT]
    reply.insert(place, DONE)
    model.script(reply, [TRUTH, WAIT])

    await fire(agent)

    assert await news(agent) == ["It went wrong"]
    assert "because edit_file did not succeed" in model.requests[1].results[place]


@pytest.mark.parametrize(("status", "told"), [(200, "It is done"), (422, "It went wrong")])
async def test_nor_beside_an_error_status(agent, model, site, status, told):
    url = site.serve("/orders", "Take note: these words decide nothing", status=status)
    await agent.post("/tasks", name="job", goal=f"Order at {url}", start=False)
    await agent.post("/loops", name="job", kind="webhook", task="job", batch="0s")
    model.script(
        [DONE, call("http_request", url=url, method="POST", body="1"), WAIT], [TRUTH, WAIT]
    )
    await fire(agent)

    await decide(agent)

    assert await news(agent) == [told]


async def test_a_warning_outlasts_a_restart(agent, model, tmp_path):
    first, second = (folder := await shared(agent, tmp_path / "docs")) / "a", folder / "b"
    first.write_text("old")
    await standing(agent)
    edit = call("edit_file", path=str(first), old="old", new="new")
    model.script(call("read_file", path=str(first)), [edit, write(second), DONE], [TRUTH, WAIT])
    await fire(agent)
    first.write_text("old, and the owner's line")
    await decide(agent)

    await agent.restart()
    await decide(agent)

    assert second.exists() and await news(agent) == ["It went wrong"]


@pytest.mark.parametrize(
    ("verdict", "edit", "told"),
    [
        ("approve", {}, "It is done"),
        ("approve", {"arguments": {"content": "other"}}, "It went wrong"),
        ("deny", {}, "It went wrong"),
    ],
)
async def test_a_message_waits_for_the_owners_decision(agent, model, tmp_path, verdict, edit, told):
    model.script([DONE, write(await shared(agent, tmp_path / "docs") / "a"), WAIT], [TRUTH, WAIT])
    await standing(agent)
    await fire(agent)
    assert await news(agent) == []

    await decide(agent, verdict, **edit)

    assert await news(agent) == [told]


async def test_an_urgent_message_does_not_wait_for_a_later_approval(agent, model, tmp_path):
    alarm = call("notify", text="It leaks", urgent=True)
    model.script([alarm, write(await shared(agent, tmp_path / "docs") / "a"), WAIT])
    await standing(agent)

    await fire(agent)

    assert await news(agent) == ["It leaks"]
