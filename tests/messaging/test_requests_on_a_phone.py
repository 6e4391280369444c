"""What the owner reads of an approval, and what their words about it do."""

import pytest

from agentd.messaging.rows import Notification
from tests.support.git import Repository
from tests.support.model import call, say
from tests.support.owner import FINISH, shared, start, states, write

FREEZER = {"name": "freezer", "kind": "webhook", "about": "The freezer is warm", "urgent": True}
FREEZER |= {"when": "event.data.temp > -10", "clears": True, "remind": "1m"}
TELLING = (
    "notifies you (phone) and partner urgently, again every 1m until it is seen, "
    "and when it is over."
)


@pytest.fixture
async def file(agent, model, phone, tmp_path):
    """A turn of chat has asked to write it, and that is the last thing said."""
    file = await shared(agent, tmp_path / "docs") / "greeting.txt"
    file.write_text("old")
    model.script(write(file, "hi"))
    await phone.say("Write hi")
    return file


@pytest.mark.parametrize("words", ["no, say hello instead", "Nope. Hello!", "👎 hello"])
async def test_a_reply_that_begins_with_no_denies_with_its_words(agent, model, phone, file, words):
    old = phone.last
    model.script(write(file, "hello"))
    await phone.say(words, about=old)

    assert words in model.requests[-1].last
    assert (await phone.press("yes", on=old)).startswith("That is already decided. Denied: ")
    assert await states(agent, "/approvals") == ["denied", "pending"]
    assert file.read_text() == "old"


@pytest.mark.parametrize("is_reply", [True, False])
@pytest.mark.parametrize("words", ["yes, but say hello", "now make it hello"])
async def test_the_model_can_withdraw_what_is_corrected(agent, model, phone, file, words, is_reply):
    old, [approval] = phone.last, await agent.items("/approvals")
    withdraw = call("control", name=str(approval["id"]), action="withdraw")
    model.script(withdraw, say("Fine."), say("Fine."))

    assert "✓ Withdrawn: " in await phone.say(words, about=old * is_reply)
    assert f"{approval['id']}: The agent asks: " in model.requests[1].last
    assert "Withdrawn" in await phone.press("yes", on=old)
    assert file.read_text() == "old"


async def test_a_task_withdraws_nothing(agent, model, file):
    [approval] = await agent.items("/approvals")
    model.script(call("control", name=str(approval["id"]), action="withdraw"), FINISH)
    await start(agent)
    assert await states(agent, "/approvals") == ["pending"]


async def test_an_open_request_is_decided_without_its_id(agent, model, phone, file):
    status = await phone.say("/status")
    assert "/review" in status and "/approve" not in status
    assert "/approve" in await agent.chat("/review")

    await phone.say("/review")
    model.script(say("Written."))
    await phone.press("yes")

    assert file.read_text() == "hi"
    assert await phone.say("/review") == "Nothing waits for your approval."


async def test_a_failure_after_a_yes_is_a_line_of_the_reply(agent, model, phone, file):
    await agent.post("/devices/local/share", path=str(file.parent), access="read")
    model.script(say("All done!"))
    await phone.press("yes")
    await agent.advance("5m")

    assert phone.texts[-1].startswith("All done!\n\n✗ Not done: ")
    assert not any("You approved this" in text for text in phone.texts)


async def test_a_failure_after_a_yes_does_not_wait_long_for_a_reply(agent, model, phone, file):
    other = file.parent.with_name("other")
    await shared(agent, other)
    await agent.post("/devices/local/share", path=str(file.parent), access="read")
    model.script(write(other / "a.txt"))  # which waits for the owner again
    await phone.press("yes")
    await agent.advance("31s")

    assert phone.texts[-1].startswith("You approved this, but it was not done: ")


async def test_a_loop_for_a_guest_is_asked_for_and_confirmed_plainly(agent, model, phone):
    model.script(call("create_loop", **FREEZER, to=["phone", "partner"]), say("Done."))
    request = await phone.say("Watch the freezer")

    lead, told = request.splitlines()[1:3]
    assert lead.startswith('"The freezer is warm"') and told == f"It {TELLING}"
    assert "event." not in request
    asking = phone.last
    assert FREEZER["when"] in await phone.press("details")

    receipt = (await phone.press("yes", on=asking)).splitlines()[-1]
    assert receipt.startswith(f'✓ Loop freezer: "The freezer is warm" {TELLING} URL: ')


async def test_a_reminder_is_confirmed_with_its_time_once(agent, model, phone):
    model.script(
        call("create_loop", name="tea", kind="schedule", source="in 5m", about="Tea"), say("Set.")
    )
    receipt = (await phone.say("Remind me")).splitlines()[-1]
    assert receipt == '✓ Loop tea: "Tea", once, on Mon 01 Feb 2027 09:05 UTC, notifies you.'


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("milk\ntofu\nbread", 'At line 2, below "milk", it replaces:\n  eggs\nwith:\n  tofu'),
        ("eggs\nbread", "At line 1, it removes:\n  milk"),
        ("milk\neggs\nbread\n++ tea", 'At line 4, below "bread", it adds:\n  ++ tea'),
        ("milk\neggs \nbread", "(Only the spacing differs.)"),
    ],
)
async def test_a_write_shows_its_changes_plainly(agent, model, phone, tmp_path, content, words):
    file = await shared(agent, tmp_path / "docs") / "list.txt"
    file.write_text("milk\neggs\nbread")
    model.script(write(file, content))
    await phone.say("Change the list")

    [told] = [each.message for each in agent.runtime.db.every(Notification) if each.message.title]
    [approval] = await agent.items("/approvals")
    assert told.plain.endswith(words)
    assert approval["detail"].startswith("--- now") and approval["detail"] in told.details


async def test_a_loop_is_not_said_to_watch_what_its_filter_drops(agent, phone, tmp_path):
    folder = await shared(agent, tmp_path / "scans")
    fields = {"about": "A scan lands", "when": 'event.data.type == "created"'}
    await agent.post("/loops", name="scans", kind="files", source=str(folder), **fields)
    status = await phone.say("/status")
    assert f'"A scan lands", from files in {folder} (only: created), notifies you' in status


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"options": {"branches": ["main"]}}, "from new commits on main, and tags in"),
        ({"when": "event.data.branch == 'main'"}, "(only: branch main), notifies"),
        (
            {"when": "event.data.type in ['commit', 'force_push'] && event.data.branch == 'a&&b'"},
            "(only: commit or force_push, branch a&&b), notifies",
        ),
        ({"when": "event.data.branch == 'main' || event.title == 'x'"}, "(filtered), notifies"),
    ],
)
async def test_what_narrows_a_loop_is_said_beside_its_about(agent, phone, tmp_path, fields, words):
    source = str(Repository(await shared(agent, tmp_path / "code") / "shop").path)
    await agent.post("/loops", name="shop", kind="repo", source=source, about="Pushes", **fields)
    assert words in await phone.say("/status")
