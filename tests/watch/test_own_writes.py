"""A watched folder, written to by the Task that watches it."""

import asyncio

import pytest

from loops.files import Files
from tests.support.model import call
from tests.support.owner import WAIT, act, fire, shared, standing, write


class Desk:
    def __init__(self, agent, model, folder):
        self.agent, self.model, self.folder, self.count = agent, model, folder, {}

    async def task(self, *calls):
        self.model.script(*calls, WAIT)
        await fire(self.agent)

    async def heard(self):
        """What is new to the Task's own Loop, and to that of another Task."""
        await self.agent.advance("6m")
        return [await self._news(name) for name in ("mine", "other")]

    async def _news(self, name):
        events = sorted(await self.agent.items(f"/events?loop={name}"), key=lambda e: e["id"])
        new, self.count[name] = events[self.count.get(name, 0) :], len(events)
        return [event["title"] for event in new if event["state"] != "filtered"]


@pytest.fixture
async def desk(agent, model, tmp_path, monkeypatch):
    async def no_hints(*_):
        await asyncio.Event().wait()
        yield

    monkeypatch.setattr(Files, "listen", no_hints)  # so that the test decides when it is checked
    folder = await shared(agent, tmp_path / "desk")
    (folder / "a.txt").write_text("one\n")
    await agent.post("/rules", verdict="allow", when="true")
    fields = {"kind": "files", "source": str(folder), "options": {"settle": "0s"}, "then": "record"}
    for task, loop in (("job", "mine"), ("second", "other")):
        await standing(agent, task)
        await act(agent, "/loops", name=loop, task=task, **fields)
    return Desk(agent, model, folder)


async def test_only_other_watchers_hear_of_a_tasks_writes(desk):
    file, folder = str(desk.folder / "a.txt"), str(desk.folder)
    await desk.task(
        call("edit_file", path=file, old="one", new="two"),
        call("write_file", path=file, content="three", append=True),
        call("save_attachment", file=file, folder=folder, name="b.txt"),
        write(desk.folder / "c.txt"),
    )
    assert await desk.heard() == [[], ["Changed: a.txt", "Created: b.txt", "Created: c.txt"]]
    await desk.task(call("save_attachment", file=file, folder=folder, name="d.txt", move=True))
    assert await desk.heard() == [[], ["Deleted: a.txt", "Created: d.txt"]]


async def test_the_owner_is_heard_even_in_repeating_what_the_task_did(desk):
    file = desk.folder / "a.txt"
    await desk.task(call("edit_file", path=str(file), old="one", new="two"))
    assert (await desk.heard())[0] == []
    for text in ("one\n", "two\n"):
        file.write_text(text)
        assert (await desk.heard())[0] == ["Changed: a.txt"]


async def test_a_tasks_write_does_not_hide_the_owners_just_before_it(desk):
    (file := desk.folder / "a.txt").write_text("one\nthe owner's\n")
    await desk.task(call("write_file", path=str(file), content="more", append=True))
    assert (await desk.heard())[0] == ["Changed: a.txt"]
