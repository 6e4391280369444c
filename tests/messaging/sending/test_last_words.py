"""What stands on the phone in the end is true, and was said once."""

import pytest

from agentd.core.errors import Transient
from agentd.messaging import channels
from tests.messaging.sending.helpers import loop, reload, tables

NAS = {"name": "nas", "kind": "probe", "source": "https://one.example/nas", "every": "10s"}


def alertmanager(status, fingerprint="a"):
    alert = {"status": status, "fingerprint": fingerprint, "labels": {"alertname": "Disk"}}
    return {"groupKey": "g", "alerts": [alert]}


def kuma(status, name="a"):
    return {"heartbeat": {"status": int(status == "resolved")}, "monitor": {"name": name}}


def ci(status, branch="a"):
    run = {"id": 1, "conclusion": "success" if status == "resolved" else "failure"}
    body = {"action": "completed", "repository": {"full_name": "team/app"}}
    return body | {"workflow_run": run | {"head_branch": branch, "name": "Tests"}}


@pytest.fixture
async def phone(agent, phones):
    await reload(agent, channels=tables("rich", tablet=None))
    return phones["phone"]


@pytest.mark.parametrize("body", [alertmanager, kuma, ci])
async def test_good_news_ends_the_reminders_of_its_matter_and_has_none(agent, phone, body):
    url = (await agent.post("/loops", name="in", kind="webhook", remind="10m"))["url"]
    headers = {"X-GitHub-Event": "workflow_run"} if body is ci else {}
    steps = [("firing", "a", 1), ("firing", "b", 2), ("resolved", "a", 1), ("resolved", "b", 0)]
    for status, matter, left in steps:
        await agent.send(url, json=body(status, matter), headers=headers)
        await agent.advance("5s")
        assert len((await agent.get("/status"))["alerts"]) == left
    await agent.advance("1h")
    assert len(phone.got) == 4


async def test_a_reminder_of_two_doors_is_resolved_with_the_last(agent, phone):
    url = (await agent.post("/loops", name="in", kind="webhook", remind="10m"))["url"]
    for door in "ab":
        await agent.send(url, json=alertmanager("firing", door))
        await agent.advance("6m")
    assert phone.texts[2].startswith("Reminder")
    for door, edited in (("b", {"2"}), ("a", {"1", "2", "3"})):
        await agent.send(url, json=alertmanager("resolved", door))
        await agent.advance("5s")
        assert {edit.id for edit in phone.edits} == edited


@pytest.mark.parametrize(("turns", "told"), [(8, 1), (9, 0)])
async def test_a_held_state_is_told_once_it_has_settled_anew(agent, hosts, phone, turns, told):
    await agent.post("/loops", **NAS)
    for turn in range(turns):
        hosts.set(200 if turn % 2 else 503, "nas")
        await agent.advance("1m")
    assert "keeps changing" in phone.texts[-1] and len(phone.got) == 7
    await agent.advance("5m")
    assert ["nas is up" in text for text in phone.texts[7:]] == [True] * told


async def test_slow_flapping_stays_near_its_budget(agent, hosts, phone):
    await agent.post("/loops", **NAS | {"every": "30s"}, wakes="2/d")
    for turn in range(20):
        hosts.set(200 if turn % 2 else 503, "nas")
        await agent.advance("7m")
    assert len(phone.got) <= 6


@pytest.mark.parametrize("why", ["an outage", "quiet hours"])
async def test_a_probe_that_is_up_again_before_it_was_told_is_one_message(agent, hosts, phone, why):
    await reload(agent, attention={"quiet_hours": "09:00-09:30"} if why == "quiet hours" else {})
    await agent.post("/loops", **NAS | {"every": "1m"})
    phone.down = why == "an outage"
    for status in (503, 200):
        hosts.set(status, "nas")
        await agent.advance("5m")
    phone.down = False
    await agent.advance("30m")
    assert (phone.count("is down"), phone.count("is up"), phone.count("Over after")) == (0, 1, 1)


async def receiving(agent, error):
    async with agent.runtime.store.write() as tx:
        channel = channels.named(tx, agent.runtime.settings, "phone")
        if error:
            channels.failed(tx, channel, "receive", error)
        else:
            channels.worked(tx, channel, "receive")
    await agent.advance("10s")


@pytest.mark.parametrize("spare", [None, {}])
@pytest.mark.parametrize("first", ["send", "receive"])
async def test_a_channel_that_fails_both_ways_has_one_outage(agent, phones, spare, first):
    await reload(agent, channels=tables(tablet=spare))
    phones["phone"].down = True
    for _ in range(4):
        await receiving(agent, Transient("it is down"))
    await (await loop(agent))("Open")
    await agent.advance("1m")
    phones["phone"].down = False
    await agent.advance("10m" if first == "send" else "0s")
    await receiving(agent, None)
    await agent.advance("10m")
    told = [phones[name].count("Channel phone") for name in ("phone", "tablet")]
    assert told == [1, int(spare is not None)] and phones["phone"].count(" again") == 1
    assert not (await agent.get("/status"))["health"]["problems"]


async def test_a_failure_to_receive_that_outlasts_the_outage_is_told(agent, phone):
    phone.down = True
    for _ in range(4):
        await receiving(agent, Transient("it is down"))
    await agent.advance("1m")
    phone.down = False
    await agent.advance("10m")
    assert "can send again" in phone.texts[-1]
    await receiving(agent, Transient("it is down"))
    await agent.advance("10m")
    assert "cannot receive" in phone.texts[-1]
    await receiving(agent, None)
    await agent.advance("10m")
    assert "can receive again" in phone.texts[-1]


async def test_each_channel_has_its_own_key_for_a_message(agent, phones, phone):
    await (await loop(agent, to=["phone", "partner"]))("Open")
    assert phone.got[0].key != phones["partner"].got[0].key


async def test_a_silence_is_not_headed_by_what_did_not_happen(agent, phone):
    await loop(agent, "backup", about="The backup ran", silence="10m")
    await agent.advance("11m")
    assert phone.texts == ["backup: Nothing has come for 10 minutes\nAbout: The backup ran"]


async def test_the_end_of_what_a_say_told_is_an_all_clear(agent, phone):
    fire = await loop(agent, when="event.title == 'open'", clears=True, say="Shut the door")
    for title in ("open", "closed"):
        await fire(title)
    assert phone.texts[1] == "All clear: door\nOver after 1s\nclosed"


async def test_notify_drops_colours_and_explains_a_link(agent, phone):
    await agent.post("/notifications", text="\x1b[31mred\x1b[0m")
    await agent.settle()
    assert phone.texts == ["red"]
    refusal = await agent.cli("notify", "x", "--url", "nas.lan/log")
    assert "begin it with https://" in str(refusal)
