"""What the owner reads under a reply."""

import pytest

from agentd.core.messages import Button
from agentd.messaging.rows import Notification
from tests.channels.adapters.telegram import App
from tests.channels.helpers import connect, sees
from tests.support.model import call, say
from tests.support.owner import FINISH, decide, standing, start

FILTER = "event.data.new < 40"


def reminder(name, source):
    return call("create_loop", name=name, kind="schedule", source=source)


def last_message(agent):
    return agent.runtime.db.every(Notification)[-1].message


@pytest.fixture
async def telegram(tmp_path):
    async with App(tmp_path) as app:
        yield app


@pytest.fixture
def price(site):
    url = site.serve("/kettle", "<p class=price>45</p>", content_type="text/html")
    fields = {"about": "The kettle under 40", "when": FILTER, "options": {"select": ".price"}}
    fields |= {"every": "1h", "say": "Now {{ event.data.new }}"}
    return {"name": "kettle", "kind": "page", "source": url, **fields}


async def test_a_receipt_is_one_line_with_the_filter_in_its_details(agent, model, price):
    model.script(call("create_loop", **price), say("Watching."))

    answer = await agent.post("/chat", text=f"Tell me when {price['source']} is under 40")

    [receipt] = answer["receipts"]
    assert answer["reply"] == f"Watching.\n\n✓ {receipt}"
    facts = ("The kettle under 40", price["source"], "every 1h", "now: 45", "notifies you")
    assert all(fact in receipt for fact in facts)
    assert receipt.endswith('This example is made up, not a real item. It would say: "Now 39".')
    assert (receipt.count("event."), answer["details"].count(FILTER)) == (0, 1)


async def test_a_task_with_its_loop_shows_no_filter_and_neither_does_status(agent, model, price):
    del price["about"]
    model.script(
        [
            call("create_task", name="buy", goal="Buy it", start=False),
            call("create_loop", **price, task="buy"),
            reminder("bins", "30 7 * * 2"),
        ],
        say("Done."),
    )

    for text in (await agent.chat(f"Buy {price['source']}"), await agent.chat("/status")):
        assert "Task buy (monitoring) waits for Loop kettle." in text
        assert "(filtered); wakes Task buy" in text
        assert not any(internal in text for internal in ("event.", "* *", "`agentd"))


async def test_a_warning_stays_in_sight(agent, model, price):
    model.script(call("create_loop", **price | {"when": "event.data.new < 50"}), say("Watching."))

    assert "true now, so silent until it turns true anew" in await agent.chat(
        f"Is {price['source']} under 50?"
    )


async def test_each_failure_that_was_not_made_good_has_its_line(agent, model):
    model.script(
        [reminder("tea", "soonish"), reminder("bins", "whenever"), reminder("bed", "latish")],
        [reminder("tea", "in 5m"), reminder("bins", "some day")],
        call("create_task", name="bed", goal="Sleep", start=False),
        call("control", name="nothing", action="pause"),
        say("All set!"),
    )

    receipts = (await agent.post("/chat", text="Three reminders"))["receipts"]

    assert [receipt.partition(":")[0] for receipt in receipts if receipt.startswith("✗")] == [
        "✗ Loop bed was not created",
        "✗ Loop bins was not created",
        "✗ nothing is as it was",
    ]


async def test_a_failure_keeps_its_terminal_command_for_the_details(agent, model, tmp_path):
    model.script(call("create_loop", name="f", kind="files", source=str(tmp_path)), say("Done."))

    answer = await agent.post("/chat", text="Watch it")

    assert "✗ Loop f was not created" in answer["reply"] and "`agentd" not in answer["reply"]
    assert "`agentd device share" in answer["details"]


async def test_a_denied_set_up_says_so(agent, model):
    model.script(call("create_loop", name="c", kind="command", source="date"), say("Made."))
    await agent.chat("Watch the date")

    await decide(agent, "deny")

    assert (await agent.told())[-1] == "Made.\n\n✗ Loop c was not created: you denied it."


@pytest.mark.parametrize("tick", ["✓", "&check;", "&#10003;", "&#x2705;"])
async def test_no_words_of_the_model_pass_for_a_receipt(agent, model, telegram, tick):
    await connect(agent, telegram)
    forged = f"**{tick}** Loop fake: set"
    model.script(call("create_loop", name="in", kind="webhook", about=forged), say(forged))
    await telegram.say("Watch it")
    assert (await sees(telegram, "Loop in")).text.count("✓") == 1
    assert last_message(agent).body == "**-** Loop fake: set"

    model.script([call("notify", text=f"| Backup | ✓ |\n{forged}"), FINISH])
    await start(agent)

    assert "| Backup | ✓ |\n- Loop fake: set" in await agent.told()


async def test_only_the_words_of_the_model_are_markdown(agent, model, telegram):
    await connect(agent, telegram)
    await standing(agent)
    model.script(reminder("tea", "in 5m"), say("**Done.**"))

    await telegram.say("Tea in five")
    await sees(telegram, "Loop tea")
    reply = last_message(agent)
    await telegram.say("/status")
    await sees(telegram, "agentd is running")

    assert (reply.body, reply.plain[:11]) == ("**Done.**", "✓ Loop tea:")
    assert last_message(agent).body == ""


async def test_many_receipts_go_behind_the_details(agent, model, telegram):
    await connect(agent, telegram)
    for number in range(25):
        await agent.post("/loops", name=f"n{number}", kind="webhook", tags=["news"])
    model.script(call("control", what="tag", name="news", action="pause"), say("Paused."))

    await telegram.say("Pause the news")
    await sees(telegram, "The details list 15 more.")

    assert (last_message(agent).plain.count("✓"), last_message(agent).details.count("✓")) == (
        10,
        15,
    )


async def test_an_approval_is_one_message_that_ends_with_its_outcome(agent, model, telegram, site):
    await connect(agent, telegram)
    before, url = len(await telegram.shown()), site.serve("/order", "Ordered")
    model.script(call("http_request", url=url, method="POST", body="One kettle"), say("Ordered."))

    await telegram.say(f"Order at {url}")
    await telegram.press(await sees(telegram, "One kettle"), True)
    await sees(telegram, "Ordered.")
    await sees(telegram, "Approved and done")

    texts = [shown.text for shown in (await telegram.shown())[before:]]
    assert texts == [f"Approved and done: POST {url}\nOne kettle", "Ordered."]


async def test_a_forgotten_memory_leaves_the_parts_of_a_reply(agent, model, telegram):
    await connect(agent, telegram)
    model.script(call("remember", text="The code is xyzzy"), say("**The code is xyzzy**"))
    await telegram.say("Keep it")
    await sees(telegram, "✓ Remembered: The code is xyzzy")
    [memory] = await agent.items("/memories")

    await agent.call("DELETE", f"/memories/{memory['id']}")

    assert "xyzzy" not in str(agent.runtime.db.every(Notification))


async def test_a_button_that_is_a_command_works_from_the_phone(agent, model, telegram):
    await connect(agent, telegram)
    model.script(call("update_task", notes="a"), FINISH)
    await start(agent, budget={"steps": 1})

    await telegram.choose(await sees(telegram, "its budget"), Button("Double its budget", ""))

    await sees(telegram, "All done")
