"""Loops that fail together."""

import re

import pytest

from agentd import plugins
from agentd.core.channels import Channel

NAMES = [f"f{n}" for n in range(12)]
KINDS = [("feed", "130m"), ("probe", "7m")]  # and a time within which each has had its say


async def create(agent, names=NAMES, kind="feed", host="one.example", **fields):
    for name in names:
        source = f"https://{host or f'{name}.example'}/{name}"
        await agent.post("/loops", name=name, kind=kind, source=source, **fields)


def listed(text, label):
    found = re.search(rf"^{label}: (.*)", text, re.M)
    return set(found[1].split(", ")) if found else set()


@pytest.fixture
async def phones(agent, hosts, monkeypatch):
    """What the owner's channel and a guest's have received."""
    got = {"mine": [], "sam": []}

    class Phone(Channel):
        listens = False
        whose: str

        async def send(self, services, to, message):
            got[self.whose].append(message.text)
            return [message.key]

    installed = plugins.names
    monkeypatch.setattr(plugins, "names", lambda g: ["phone"] if g == "channels" else installed(g))
    monkeypatch.setattr(plugins, "channel_kind", {"phone": Phone}.get)
    channels = {name: {"kind": "phone", "whose": name, "guest": name == "sam"} for name in got}
    await agent.restart(channels=channels)
    return got


@pytest.mark.parametrize(("kind", "wait"), KINDS)
@pytest.mark.parametrize("urgent", [False, True])
async def test_an_outage_is_one_message_and_so_is_its_end(agent, hosts, kind, wait, urgent):
    await create(agent, kind=kind, urgent=urgent)
    hosts.set(503, *NAMES)
    await agent.advance(wait)
    await agent.restart()
    await agent.advance("2m")
    [begun] = await agent.told()
    assert begun.startswith("12 Loops are failing together") and "network" not in begun
    assert listed(begun, "Failing") == {*NAMES} and "503" in begun

    hosts.set(200, *NAMES)
    await agent.advance(wait)
    _, over = await agent.told()
    assert over.startswith("12 Loops are well again\n") and listed(over, "Well again") == {*NAMES}
    assert {n["urgent"] for n in await agent.items("/notifications")} == {urgent}
    assert not (await agent.get("/status"))["health"]["problems"]


@pytest.mark.parametrize("kind", ["feed", "probe"])
@pytest.mark.parametrize(
    ("host", "cause"), [("", "network may be down"), ("nas.example", "No answer comes from nas.")]
)
async def test_it_says_whether_the_network_or_one_host_is_gone(agent, hosts, kind, host, cause):
    await create(agent, kind=kind, host=host, every="1m")
    hosts.set(None, *NAMES)
    await agent.advance("5m")
    [begun] = await agent.told()
    assert cause in begun


async def test_three_are_told_by_themselves(agent, hosts):
    await create(agent, NAMES[:3], "probe")
    hosts.set(503, *NAMES)
    await agent.advance("10m")
    assert sorted(text[:3] for text in await agent.told()) == ["f0:", "f1:", "f2:"]


@pytest.mark.parametrize(("kind", "wait"), KINDS)
@pytest.mark.parametrize("left", [1, 8])
async def test_those_that_stay_down_are_named_and_so_is_their_end(agent, hosts, kind, wait, left):
    await create(agent, kind=kind)
    hosts.set(503, *NAMES)
    await agent.advance(wait)
    hosts.set(200, *NAMES[left:])
    await agent.advance(wait)
    _, partly = await agent.told()
    assert listed(partly, "Still failing") == {*NAMES[:left]}

    hosts.set(200, *NAMES)
    await agent.advance(wait)
    *_, over = told = await agent.told()
    assert len(told) == 3
    assert (
        over == "f0 is well again" if left == 1 else listed(over, "Well again") == {*NAMES[:left]}
    )


@pytest.mark.parametrize("kind", ["feed", "probe"])
async def test_one_recovery_has_the_others_tried_at_once(agent, hosts, kind):
    await create(agent, kind=kind, every="30m")
    hosts.set(503, *NAMES)
    await agent.advance("3h")
    hosts.set(200, *NAMES)
    await agent.post("/loops/f0/poll")
    await agent.advance("1m")
    _, over = await agent.told()
    assert over.startswith("12 Loops are well again\n")


async def test_a_later_fault_is_told_by_itself(agent, hosts):
    await create(agent)
    hosts.set(503, *NAMES[:-1])
    await agent.advance("2h")
    hosts.set(503, "f11")
    await agent.advance("1h")
    hosts.set(200, "f11")
    await agent.advance("1h")
    assert [text[:14] for text in await agent.told()][1:] == ["Loop f11 is fa", "Loop f11 works"]


async def test_an_urgent_latecomer_is_told_and_what_was_held_goes_first(agent, phones, hosts):
    await agent.restart(attention={"quiet_hours": "8:30 - 5pm"})
    await create(agent, NAMES[:-1])
    await create(agent, ["f11"], urgent=True, every="1h")
    hosts.set(503, *NAMES)
    await agent.advance("50m")
    assert not phones["mine"]

    await agent.advance("30m")
    begun, more = phones["mine"]
    assert "11 Loops are failing" in begun and listed(more, "Failing") == {"f11"}

    hosts.set(200, *NAMES)
    await agent.advance("9h")
    assert phones["mine"][-1].startswith("12 Loops are well again")


async def test_its_end_names_those_that_were_paused_or_stopped_while_down(agent, hosts):
    await create(agent)
    hosts.set(503, *NAMES)
    await agent.advance("30m")
    await agent.post("/loops/f0/pause")
    hosts.set(410, "f1")
    await agent.post("/loops/f1/poll")
    await agent.advance("10m")
    assert "Loop f1 has stopped" in (await agent.told())[-1]

    hosts.set(200, *NAMES[2:])
    await agent.advance("2h")
    over = (await agent.told())[-1]
    assert listed(over, "Paused while failing") == {"f0"}
    assert listed(over, "Still failing") == {"f1"}


async def test_many_that_stop_for_good_are_few_messages(agent, hosts):
    await create(agent)
    hosts.set(410, *NAMES)
    await agent.advance("1h")
    told = await agent.told()
    assert len(told) <= 5 and set().union(*(listed(t, "Failing") for t in told)) == {*NAMES}
    assert "`agentd" not in "".join(told)


async def test_it_ends_with_its_last_loop(agent, hosts):
    await create(agent)
    hosts.set(503, *NAMES)
    await agent.advance("30m")
    for name in NAMES:
        await agent.call("DELETE", f"/loops/{name}")
    await agent.settle()
    assert not (await agent.get("/status"))["health"]["problems"]
    assert len(await agent.told()) == 1
    assert not agent.runtime.db.value("SELECT count(*) FROM incident")


async def test_jobs_that_fall_silent_together_are_one_incident(agent):
    job = {"kind": "webhook", "then": "record", "silence": "10m"}
    urls = [(await agent.post("/loops", name=name, **job))["url"] for name in NAMES]

    async def report():
        for url in urls:
            await agent.send(url)
            await agent.advance("4s")

    await report()
    await agent.advance("1h")
    [begun] = await agent.told()
    assert listed(begun, "Failing") == {*NAMES} and "Nothing has come" in begun

    await report()
    await agent.advance("1m")
    _, over = await agent.told()
    assert listed(over, "Well again") == {*NAMES}


async def test_each_hears_only_of_their_own_loops(agent, phones, hosts):
    await create(agent, NAMES[:8], "probe")
    await create(agent, NAMES[8:], "probe", to=["sam"])
    hosts.set(503, *NAMES)
    await agent.advance("10m")
    hosts.set(200, *NAMES)
    await agent.advance("10m")
    for whose, names in (("mine", NAMES[:8]), ("sam", NAMES[8:])):
        begun, over = phones[whose]
        assert {*re.findall(r"\bf\d+", begun)} == {*re.findall(r"\bf\d+", over)} == {*names}


async def test_it_reminds_while_a_loop_that_asks_for_that_is_down(agent, phones, hosts):
    await create(agent, NAMES[:4], "probe")
    await create(agent, NAMES[4:8], "probe", remind="10m", escalate=["sam"])
    hosts.set(503, *NAMES)
    await agent.advance("5m")
    hosts.set(200, "f4")
    await agent.advance("10m")
    [reminder] = phones["sam"]
    assert listed(reminder, "Failing now") == {*NAMES[5:8]} and "f0" not in reminder

    hosts.set(200, *NAMES[4:])
    await agent.advance("20m")
    assert sum(text.startswith("Reminder") for text in phones["mine"]) == 1
    assert phones["sam"][-1].startswith("No longer needs you")


async def test_own_words_actions_and_tasks_are_kept(agent, hosts):
    post = {"url": "https://relay.example/", "method": "POST", "body": "restart"}
    await agent.post("/tasks", name="mender", goal="Mend it", start=False)
    await agent.post("/tasks/mender/pause")
    await create(agent, NAMES[:9], "probe")
    await create(agent, ["f9"], "probe", say="Ring the plumber")
    await create(agent, ["f10"], "probe", do=[{"tool": "http_request", "arguments": post}])
    await create(agent, ["f11"], "probe", task="mender")
    hosts.set(503, *NAMES)
    await agent.advance("10m")

    told = await agent.told()
    assert len(told) <= 2 and "Ring the plumber" in "".join(told) and "f11" not in "".join(told)
    assert hosts.posts == ["restart"]
    *_, waiting = await agent.items("/events?loop=f11")
    assert waiting["state"] == "pending"
    *_, down = await agent.items("/events?loop=f3")
    assert "It became a message to you" in (await agent.get(f"/why/{down['id']}"))["outcome"]


async def test_a_network_that_comes_and_goes_is_damped(agent, hosts):
    names = NAMES[:4]
    await create(agent, names, "probe")
    for _ in range(9):
        hosts.set(None, *names)
        await agent.advance("5m")
        hosts.set(200, *names)
        await agent.advance("5m")
    *_, flapping = told = await agent.told()
    assert len(told) == 5 and flapping.startswith("Flapping: 4 Loops")

    await agent.advance("1h")
    [over] = (await agent.told())[5:]
    assert listed(over, "Well again") == {*names}


async def test_one_that_stays_down_while_the_others_flap_is_named(agent, hosts):
    names = NAMES[:4]
    await create(agent, names, "probe")
    for turn in range(12):
        hosts.set(None, *names)
        await agent.advance("5m")
        hosts.set(200, *names[turn > 3 :])
        await agent.advance("5m")
    *_, stuck = told = await agent.told()
    assert len(told) == 6 and stuck.startswith("f0: one.example/f0 is down")
