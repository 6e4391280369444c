import asyncio
from contextlib import aclosing
from dataclasses import replace

import aiomqtt
import pytest
import trustme

from agentd.core.errors import Invalid, Permanent, Refused, Transient
from agentd.gate.network import Network
from connectors.mqtt import incoming
from connectors.mqtt.address import parse_address
from loops.mqtt import Mqtt
from tests.support.mosquitto import PASSWORD, USER, Mosquitto, older
from tests.support.plugins import Watcher, make_services
from tests.support.waiting import until


@pytest.fixture
def services(tmp_path):
    return make_services(tmp_path / "cache")


@pytest.fixture
async def broker(tmp_path):
    async with Mosquitto(tmp_path / "broker") as broker:
        yield broker


async def hear(watcher, count):
    """As a host that stops before it has stored the last burst."""
    items = []
    async with asyncio.timeout(30), aclosing(watcher.kind.listen(watcher.context)) as stream:
        while len(items) < count:
            if burst := await anext(stream):
                items += burst.items
    return items


async def test_retained_messages_can_be_seen_but_are_never_news(services, broker):
    await broker.publish("home/hall/door", "closed", retain=True)
    watcher = Watcher(Mqtt(), services, broker.url("home/+/door"))
    assert await watcher.check() == []
    assert [item.title for item in watcher.found.items] == ["home/hall/door: closed"]
    assert await watcher.check() == []
    await broker.publish("home/hall/light", "on")
    await broker.publish("home/shed/door", "open", retain=True)
    assert [item.title for item in await hear(watcher, 1)] == ["home/shed/door: open"]


async def test_only_what_the_host_has_stored_is_acknowledged(services, broker, monkeypatch):
    monkeypatch.setattr(incoming, "MAX_BURST", 1)
    watcher = Watcher(Mqtt(), services, broker.url("n"))
    await watcher.check()
    await broker.publish("n", *range(60))
    assert [item.data["value"] for item in await hear(watcher, 30)] == list(range(30))
    assert [item.data["value"] for item in await hear(watcher, 31)] == list(range(29, 60))


async def test_a_burst_is_acknowledged_as_a_whole(services, broker):
    watcher = Watcher(Mqtt(), services, broker.url("n"))
    await watcher.check()
    await broker.publish("n", *range(5))
    assert await hear(watcher, 1)
    assert [item.data["value"] for item in await hear(watcher, 5)] == list(range(5))


async def test_payloads_become_values(services, broker):
    watcher = Watcher(Mqtt(), services, broker.url("#"))
    await watcher.check()
    deep = "[" * 5000
    await broker.publish("t", "21.5", '\ufeff{"on": true}\r\n', "", b"\xff\0", deep, "x" * 70_000)
    items = await hear(watcher, 6)
    assert [item.data["value"] for item in items] == [21.5, {"on": True}, "", None, deep, None]
    assert "70,000 bytes, over the limit" in items[-1].text


@pytest.fixture
def waiting(monkeypatch):
    """It is full at 10, and its filter passes values over 100."""
    monkeypatch.setattr(incoming, "MAX_WAITING", 10)
    waiting = incoming.Waiting()
    waiting.refuses = lambda item: item.data["value"] <= 100
    return waiting


async def flood(waiting, *messages):
    for topic, value, qos in messages:
        waiting.put_nowait(aiomqtt.Message(topic, b"%d" % value, qos, False, 1, None))
    burst = waiting.burst_of(await waiting.along_with(waiting.get_nowait()))
    return [item.data["value"] for item in burst.items], burst.shed, burst.lost


async def test_a_flood_sheds_only_what_is_refused_and_ends_no_state(waiting):
    noise = [("a", 1, 0)] * 100
    rest = ("a", 500, 0), ("a", 2, 0), ("a", 3, 0), ("b", 4, 0), ("a", 5, 1)
    assert await flood(waiting, *noise, *rest) == ([1] * 11 + [500, 2, 4, 5], 90, 0)
    assert await flood(waiting, ("a", 6, 0)) == ([6], 0, 0)


async def test_a_flood_of_matches_is_bounded_and_counted(waiting):
    assert await flood(waiting, *[("a", 500, 0)] * 100, ("a", 1, 0)) == ([500] * 40, 1, 60)
    assert not waiting.is_overrun


async def test_the_daemon_finds_each_match_in_a_flood_that_meets_a_slow_disk(
    agent, broker, monkeypatch
):
    monkeypatch.setattr(incoming, "MAX_WAITING", 20)
    source, when = broker.url("plug"), "event.data.value > 100.0"
    await agent.post("/loops", name="plug", kind="mqtt", source=source, when=when, then="record")
    await broker.publish("plug", 0)
    await until(lambda: agent.items("/events"))
    await agent.settle()
    thread, put, arrived = agent.runtime.store._thread, incoming.Waiting.put_nowait, []
    commit, values = thread.commit, [500 + n if n % 100 == 0 else 1 for n in range(901)]

    async def slow_commit():
        await until(lambda: len(arrived) == len(values))
        await commit()

    monkeypatch.setattr(thread, "commit", slow_commit)
    monkeypatch.setattr(incoming.Waiting, "put_nowait", lambda *a: arrived.append(put(*a)))
    async with aiomqtt.Client("127.0.0.1", broker.port) as plug:
        for value in values:
            await plug.publish("plug", value)

    async def matches():
        found = [event["data"]["value"] for event in await agent.items("/events?state=recorded")]
        return values[-1] in found and found

    assert await until(matches) == values[::100]
    [told] = await agent.told()
    assert "none that its filter passes" in told


WRONG_VERSION = b"\x20\x02\x00\x01"
WRONG_ID = b"\x20\x02\x00\x02"  # from a broker that takes MQTT 5's properties for the client's id


@pytest.mark.parametrize(
    ("level", "refusal"),
    [(4, WRONG_VERSION), (4, b""), (4, WRONG_ID), (3, WRONG_VERSION), (3, b"")],
)
async def test_an_older_broker_is_heard_and_published_to(
    services, broker, monkeypatch, level, refusal
):
    monkeypatch.setattr(incoming, "MAX_BURST", 1)
    await broker.publish("door", "closed", retain=True)
    async with older(broker.port, level, refusal) as port:
        url = f"mqtt://127.0.0.1:{port}/door"
        watcher = Watcher(Mqtt(), services, url)
        assert await watcher.check() == []
        assert [item.text for item in watcher.found.items] == ["closed"]
        for payload in (b"open", b"ajar"):
            assert await Mqtt().publish(services, url, payload, False)
        assert await watcher.check() == []
        assert [item.text for item in await hear(watcher, 2)] == ["open", "ajar"]
        assert [item.text for item in await hear(watcher, 1)] == ["ajar"]


async def test_an_older_broker_s_refusals_name_their_cause(services, broker):
    async with older(broker.guarded_port, 4, WRONG_VERSION) as port:
        with pytest.raises(Permanent, match="refuses the login"):
            await Watcher(Mqtt(), services, f"mqtt://127.0.0.1:{port}/t").check()
    async with older(broker.port, 0, b"") as port:
        with pytest.raises(Transient, match=r"hangs up .* mqtts://"):
            await Mqtt().publish(services, f"mqtt://127.0.0.1:{port}/t", b"", False)


async def test_what_overruns_the_queue_comes_with_the_next_connection(
    services, broker, monkeypatch
):
    async with older(broker.port, 4, WRONG_VERSION) as port:
        watcher = Watcher(Mqtt(), services, f"mqtt://127.0.0.1:{port}/n")
        await watcher.check()
        await broker.publish("n", *range(15))
        monkeypatch.setattr(incoming, "MAX_WAITING", 1)
        heard = []
        async with asyncio.timeout(30):
            while 14 not in heard:
                stream = watcher.kind.listen(watcher.context)
                async with aclosing(stream):
                    async for burst in stream:
                        heard += [item.data["value"] for item in burst.items] if burst else []
                        if 14 in heard:
                            break
        assert list(dict.fromkeys(heard)) == list(range(15))


async def test_tls_and_a_password(services, tmp_path):
    authority, ca_file = trustme.CA(), str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(ca_file)
    await services.keep_secret("right", PASSWORD)
    await services.keep_secret("wrong", "guess")
    async with Mosquitto(tmp_path / "broker", authority.issue_cert("localhost")) as broker:

        def watcher(host="localhost", password="secret:right", ca_file=ca_file):
            source = f"mqtts://{USER}@{host}:{broker.guarded_port}/t"
            return Watcher(Mqtt(password=password, ca_file=ca_file), services, source)

        with pytest.raises(Permanent, match="refuses the login"):
            await watcher(password="secret:wrong").check()
        for untrusted in (watcher(ca_file=None), watcher(host="127.0.0.1")):
            with pytest.raises(Transient, match="certificate verify failed"):
                await untrusted.check()
        with pytest.raises(Invalid, match="ca_file"):
            await watcher(ca_file=str(tmp_path / "none")).check()
        await (trusted := watcher()).check()
        await broker.publish("t", "hello")
        assert (await hear(trusted, 1))[0].text == "hello"


async def test_a_private_broker_needs_the_owners_word(services, broker):
    closed = replace(services, http=Network(frozenset()))
    with pytest.raises(Refused, match="private network"):
        await Watcher(Mqtt(), closed, broker.url("t")).check()
    named = replace(services, http=Network(frozenset([f"127.0.0.1:{broker.port}"])))
    assert await Watcher(Mqtt(), named, broker.url("t")).check() == []


@pytest.mark.parametrize(
    "rest", ["h", "h/", "h/a#", "h/#/a", "h/a+/b", "h:0/a", "h:70000/a", "/a", "me:hunter2@h/a"]
)
def test_a_bad_address_is_refused(rest):
    with pytest.raises(Invalid) as raised:
        parse_address(f"mqtt://{rest}")
    assert "hunter2" not in str(raised.value)


def test_an_address_as_people_write_it():
    assert parse_address(" MQTTS://me@NAS/Home/%23") == (True, "me", "nas", 8883, "nas", "Home/#")


async def test_the_daemon_hears_all_across_its_restart_and_the_brokers(agent, broker):
    async def texts(count):
        async def enough():
            events = await agent.items("/events")
            return len(events) >= count and [event["text"] for event in events]

        return await until(enough)

    async def state(wanted):
        await agent.advance("1m")
        return (await agent.get("/loops/door"))["state"] == wanted

    await broker.publish("door", "stale", retain=True)
    await agent.post("/loops", name="door", kind="mqtt", source=broker.url("door"))
    await broker.publish("door", "open", "open")
    assert await texts(2) == ["open", "open"]
    await agent.stop()
    await broker.publish("door", "while down")
    await agent.start()
    assert (await texts(3))[2:] == ["while down"]
    broker.stop()
    await until(lambda: state("failing"))
    await broker.start()
    await broker.publish("door", "back")
    await until(lambda: state("active"))
    await agent.advance("10m")
    assert (await texts(4))[2:] == ["while down", "back"]
