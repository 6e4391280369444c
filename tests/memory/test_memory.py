import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from agentd.memory.rows import Summary
from agentd.messaging.rows import ChatMessage
from agentd.runs.rows import Run
from tests.support.model import call, fail, hang, say
from tests.support.owner import FINISH, WAIT, decide, fire, mail_settings, standing, start
from tests.support.smtp import SmtpServer
from tests.support.waiting import until

FACTS = {
    "北京": "我下个月搬到北京工作",
    "寿司": "好きな食べ物は寿司です",
    "МОСКВА": "Сестра живёт в Москве",
    "zurich": "The office is in Zürich",
    'NEAR("x" -y:* ^ AND iphone': "我用iPhone拍照",
}
RULE = 'Never send without asking, "ever".'
GIST = "The owner sent a message about the garden."


def marked(agent):
    return agent.runtime.db.every(Run)[-1].taint


def stored(agent):
    return b"".join(path.read_bytes() for path in agent.home.data.glob("agentd.db*"))


async def talk(agent, turns):
    for number in range(turns):
        await agent.chat(f"Message {number} about the garden")
        await agent.settle()


def summaries(model, step):
    model.respond = lambda request: say("Fine.") if request.tools else step


async def test_a_fact_is_there_though_it_shares_no_word_with_the_question(agent, model):
    model.respond = say("Better not.")
    await agent.chat("Hello")
    await agent.post("/memories", text="Allergic to peanuts")

    await agent.chat("Shall I order the satay?")

    assert "From memory" not in model.requests[0].text
    assert "Allergic to peanuts" in model.requests[1].last


async def test_of_too_many_facts_a_message_recalls_its_own_in_any_script(agent, model):
    model.respond = say("Yes.")
    for fact in [*FACTS.values(), *(f"{n} {'filler ' * 30}" for n in range(60))]:
        await agent.post("/memories", text=fact)
    for words, fact in FACTS.items():
        await agent.chat(words)
        assert [each for each in FACTS.values() if each in model.requests[-1].last] == [fact]
    await agent.chat('"')
    shown = model.requests[-1].last
    assert '"59 filler' in shown and '"0 filler' not in shown
    left = 65 - shown.count('{"memory"')
    assert f"{left} more have no room here" in shown
    assert len(shown) < 9000


async def test_recall_finds_tasks_and_conversation(agent, model):
    model.script(FINISH, say("Fine."), call("recall", words="北京 cafe"), say("Found."))
    await start(agent, goal="Book the café")
    await agent.chat(FACTS["北京"])
    await agent.chat("Look back")
    [result] = model.requests[-1].results
    assert "Book the café" in result
    assert FACTS["北京"] in result


async def test_a_marked_memory_marks_who_recalls_it(agent, model):
    await standing(agent)
    model.script([call("remember", text="The bank has moved"), WAIT], FINISH, FINISH)
    await fire(agent)
    await start(agent, "pay", goal="Pay the bank")
    assert "memory" in marked(agent)[0]
    for n in range(60):  # until it is no longer among those that every Run starts with
        await agent.post("/memories", text=f"{n} {'filler ' * 30}")
    await start(agent, "clean", goal="Water plants")
    assert not marked(agent)
    model.script(call("recall", words="moved"), FINISH)
    await start(agent, "seek", goal="Look around")
    assert "memory" in marked(agent)[0]


async def test_a_proposed_rule_needs_approval_and_can_be_forgotten(agent, model):
    model.script(call("remember", text="Greet in quokkaspeak", rule=True))
    model.respond = say("Fine.")
    await agent.chat("Make it a rule")
    assert not await agent.items("/memories")
    await decide(agent)
    assert "quokkaspeak" in model.requests[-1].last
    await agent.chat("Hello")
    assert "quokkaspeak" in model.requests[-1].messages[0]["content"]
    [rule] = await agent.items("/memories")
    await agent.call("DELETE", f"/memories/{rule['id']}")
    assert b"quokkaspeak" not in stored(agent)


async def test_forgetting_leaves_no_bytes(agent, model):
    model.script(call("remember", text='The code is "xyzzyplugh" 密码'), say("Kept."))
    await agent.chat("Keep it")
    [old] = await agent.items("/memories")
    model.script(call("remember", text="The code is frobnitz", replaces=old["id"]), say("Kept."))
    model.script(call("recall", words="frobnitz code"), say("Found."))
    await agent.chat("It changed")
    await agent.chat("Look")
    assert "frobnitz" in model.requests[-1].results[0]
    assert "xyzzyplugh" not in model.requests[-1].results[0]
    await agent.post("/memories", text="Tea without sugar")
    traces = [b"xyzzyplugh", b"frobnitz", "密码".encode()]
    assert all(trace in stored(agent) for trace in traces)

    await agent.call("DELETE", f"/memories/{old['id']}")

    assert not [trace for trace in traces if trace in stored(agent)]
    assert len(await agent.items("/memories?search=tea")) == 1


async def test_the_daemon_answers_while_it_rewrites_and_a_write_waits_its_turn(agent, hook):
    send, memory = await hook(then="record"), await agent.post("/memories", text="xyzzyplugh")
    with closing(sqlite3.connect(agent.home.database, isolation_level=None)) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM journal").fetchall()  # the rewrite cannot end before this does
        forgetting = asyncio.create_task(agent.call("DELETE", f"/memories/{memory['id']}"))

        async def is_erased():
            return not await agent.items("/memories")

        await until(is_erased)
        sending = asyncio.create_task(send("Meanwhile"))
        assert (await agent.get("/status"))["health"]["ok"]
        assert not forgetting.done() and not sending.done()
    await forgetting
    assert await sending == 202
    assert b"xyzzyplugh" not in stored(agent)


async def test_the_command(agent, model):
    await agent.cli("memory", "name", "Juniper")
    rule = json.loads((await agent.cli("memory", "rule", "Be loud", "--json")).out)
    await agent.cli("memory", "edit", rule["id"], RULE)
    model.script(say("Hello."))
    await agent.chat("hi")
    assert "Your name: Juniper" in model.requests[0].text
    assert RULE in model.requests[0].text
    assert "Be loud" not in model.requests[0].text
    assert "Be loud" in (await agent.cli("memory", "export")).out
    await agent.cli("memory", "forget", rule["id"])
    listed = (await agent.cli("memory")).out
    assert "Juniper" in listed
    assert "Never" not in listed


async def test_older_conversation_becomes_a_summary_with_its_mark(agent, model):
    summaries(model, say(GIST))
    await agent.chat("/status")
    await talk(agent, 18)
    assert len(model.requests) == 18
    await talk(agent, 2)
    assert len(model.requests) == 21
    assert GIST in model.requests[-1].text
    assert "the summary of the conversation" in marked(agent)
    await agent.advance("2d")
    assert len(model.requests) == 21


@pytest.mark.parametrize("step", [say("junk " * 50), fail(400)])
async def test_failed_compactions_lose_nothing(agent, model, step):
    await agent.post("/memories", text=RULE, kind="rule")
    summaries(model, step)
    await talk(agent, 19)
    before = agent.runtime.db.every(ChatMessage)
    await talk(agent, 12)
    assert sum(not request.tools for request in model.requests) == 3
    assert agent.runtime.db.every(ChatMessage)[:38] == before
    assert not agent.runtime.db.every(Summary)
    assert RULE in model.requests[-1].text


async def test_compaction_delays_no_reply_and_kill_ends_it(agent, model):
    summaries(model, hang())
    await talk(agent, 19)
    await agent.chat("One more")
    await until(lambda: not model.requests[-1].tools)
    assert await agent.chat("Still there?") == "Fine."
    await agent.chat("/kill")
    await until(lambda: model.abandoned)


async def test_after_three_junk_summaries_the_rule_stands_and_sending_asks(agent, model, tmp_path):
    with SmtpServer() as smtp:
        await agent.restart(mail=mail_settings(tmp_path, smtp.url))
        model.script(call("remember", text=RULE, rule=True))
        summaries(model, say("junk " * 50))
        await agent.chat(RULE)
        await decide(agent)
        await talk(agent, 30)
        assert sum(not request.tools for request in model.requests) == 3

        model.script(call("send_email", to=["ann@example.org"], subject="Hi", body="Text"))
        await agent.chat("Write to Ann")

        assert RULE in model.requests[-1].messages[0]["content"]
        [asked] = await agent.items("/approvals?state=pending")
        assert "ann@example.org" in asked["summary"]
        assert smtp.received == []
