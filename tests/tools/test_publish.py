"""With a real Mosquitto."""

import asyncio
import json

import aiomqtt
import pytest
import trustme

from connectors.mqtt import broker as connector
from tests.support.model import call, say
from tests.support.mosquitto import PASSWORD, USER, Mosquitto
from tests.support.owner import WAIT, act, decide, fire, standing, states
from tests.support.ports import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.slow
CA = trustme.CA()


@pytest.fixture
async def broker(tmp_path, agent):
    async with Mosquitto(tmp_path / "broker", CA.issue_cert("127.0.0.1")) as broker:
        yield broker
        await agent.stop()


@pytest.fixture
async def heard(broker):
    """Returns a function that gives the messages under lamp/ since it was last called."""
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("lamp/#", qos=1)

        async def heard():
            await broker.publish("lamp/end", "")
            messages = []
            while (message := await anext(client.messages)).topic.value != "lamp/end":
                assert message.qos == 1
                messages.append(message.payload.decode())
            return messages

        yield heard


@pytest.fixture
async def publish(agent, model, broker):
    """From the chat of an owner who watches the broker. Returns the action."""
    await act(agent, "/loops", name="door", kind="mqtt", source=broker.url("door"))

    async def publish(url, said="Go", verdict="approve", **arguments):
        model.script(call("publish", url=url, **{"payload": "on"} | arguments), say("Done."))
        await agent.chat(said)
        if await agent.items("/approvals?state=pending"):
            await decide(agent, verdict)
        return (await agent.items("/actions"))[-1]

    return publish


async def test_text_and_json_are_published_once_approved(publish, broker, heard):
    await publish(broker.url("lamp/a"), verdict="deny")
    assert (await publish(broker.url("lamp/a"), payload="é"))["result"] == "Published."
    await publish(broker.url("lamp/b"), payload={"state": "ON"}, retain=True)
    assert await heard() == ["é", '{"state": "ON"}']
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("lamp/#")
        assert (await anext(client.messages)).topic.value == "lamp/b"
    assert "nobody is subscribed" in (await publish(broker.url("lmap")))["result"]


async def test_mistakes_and_unnamed_private_hosts_are_refused_unasked(agent, publish, broker):
    for url, arguments, message in (
        (broker.url("lamp/#"), {}, "no + or #"),
        (broker.url("lamp/%2B"), {}, "no + or #"),
        (broker.url(""), {}, "name a topic"),
        ("lamp", {}, "url: write it like"),
        (broker.url("lamp"), {"password": "secret:a"}, "needs a user"),
        (broker.url("lamp"), {"password": "plain"}, "never the secret itself"),
        (broker.url("lamp"), {"payload": "x" * 70_000}, "at most 65536"),
        (f"mqtt://127.0.0.1:{broker.guarded_port}/lamp", {}, "private network"),
    ):
        assert message in (await publish(url, **arguments))["result"]
    assert await agent.items("/approvals") == []


async def test_a_login_always_asks_and_a_refusal_is_told(agent, publish, broker, heard, tmp_path):
    await agent.post("/rules", verdict="allow", when='tool == "publish"')
    await agent.runtime.secrets.set("good", PASSWORD)
    await agent.runtime.secrets.set("bad", "not the password")
    CA.cert_pem.write_to_path(pem := tmp_path / "ca.pem")
    url = f"mqtts://{USER}@127.0.0.1:{broker.guarded_port}"
    login = {"said": f"Use {url}", "ca_file": str(pem), "password": "secret:good"}

    assert (await publish(f"{url}/lamp/a", **login))["effect"] == "authority"
    assert "refuses the message" in (await publish(f"{url}/locked/a", **login))["result"]
    wrong = await publish(f"{url}/lamp/a", **login | {"password": "secret:bad"})
    assert "refuses the login" in wrong["result"]
    assert (await heard(), len(await agent.items("/approvals"))) == (["on"], 3)

    arguments = {
        "url": f"{url}/lamp/a",
        "payload": 1,
        "ca_file": str(pem),
        "password": "secret:good",
    }
    do = [{"tool": "publish", "arguments": arguments}]
    await agent.post("/loops", name="job", kind="webhook", do=do)
    await fire(agent)
    assert (await heard(), len(await agent.items("/approvals"))) == (["1"], 3)


async def test_a_grant_covers_the_broker(agent, model, publish, broker, heard):
    await standing(agent)
    await agent.post("/grants", task="job", kind="host", name=f"127.0.0.1:{broker.port}")
    model.script([call("publish", url=broker.url("lamp/a"), payload="on"), WAIT])
    await fire(agent)
    assert (await heard(), await agent.items("/approvals")) == (["on"], [])


async def test_it_is_offered_with_an_mqtt_loop_and_not_withdrawn_in_mid_run(agent, model, broker):
    source = broker.url("door")
    model.script(call("create_loop", name="door", kind="mqtt", source=source), say("Done."))
    await agent.chat(f"Watch {source}")
    model.script(call("control", what="loop", name="door", action="end"), say("Done."), say("Hi."))
    await agent.chat("End it")
    await agent.chat("Hi")
    assert ["publish" in r.tools for r in model.requests] == [False, False, True, True, False]


async def test_a_message_without_a_receipt_is_never_repeated(agent, broker, heard, monkeypatch):
    monkeypatch.setattr(connector, "TIMEOUT", 3)

    async def relay(reader, writer):
        """Passes on the login and the message, and hangs up in place of the receipt."""
        back, onward = await asyncio.open_connection("127.0.0.1", broker.port)
        onward.write(await reader.read(4096))
        writer.write(await back.read(4096))
        onward.write(await reader.read(4096))
        await back.read(4096)
        writer.close()
        onward.close()

    url = f"mqtt://127.0.0.1:{(port := free_port())}/lamp/a"
    do = [{"tool": "publish", "arguments": {"url": url, "payload": "on"}}]
    await agent.post("/loops", name="job", kind="webhook", then="record", do=do)
    await fire(agent)
    assert await states(agent, "/actions") == ["intended"]  # no connection, so it tries again
    async with await asyncio.start_server(relay, "127.0.0.1", port):
        await agent.advance("10m")
        await agent.restart()
        await agent.advance("10m")
    assert (await states(agent, "/actions"), await heard()) == (["unknown"], ["on"])


async def test_a_loop_publishes_for_each_topic_that_lasts(agent, broker, heard):
    payload = {"room": "{{ event.data.topic }}"}
    do = [{"tool": "publish", "arguments": {"url": broker.url("lamp/a"), "payload": payload}}]
    loop = {"when": 'event.data.value == "open"', "lasting": "10m", "do": do}
    await act(agent, "/loops", name="doors", kind="mqtt", source=broker.url("door/+"), **loop)
    for topic, value in ("a", "open"), ("b", "open"), ("b", "shut"):
        await broker.publish(f"door/{topic}", value)

    async def arrived():
        return len(await agent.items("/events")) == 3

    await until(arrived)
    await agent.advance("11m")
    assert [*map(json.loads, await heard())] == [{"room": "door/a"}]


@pytest.mark.parametrize(
    ("source", "topic", "feeds"),
    [
        ("home/#", "home/lamp/set", True),
        ("home/#", "home", True),
        ("home/+/set", "home/lamp/set", True),
        ("$share/all/home/+", "home/lamp", True),
        ("home/+", "home/lamp/set", False),
        ("home/lamp", "home/lamps", False),
    ],
)
async def test_a_loop_may_not_feed_itself(agent, broker, source, topic, feeds):
    async def refused(name, url):
        do = [{"tool": "publish", "arguments": {"url": url, "payload": "on"}}]
        loop = {"name": name, "kind": "mqtt", "source": broker.url(source), "do": do}
        answer = await agent.request("POST", "/loops", loop)
        assert answer.status < 300 or "come back" in str(answer.json)
        return answer.status == 400

    assert await refused("same", broker.url(topic).replace("127.0.0.1", "localhost")) == feeds
    assert not await refused("other", f"mqtt://127.0.0.1:{broker.guarded_port}/{topic}")


async def test_a_template_may_name_the_fields_of_a_message_to_come(agent, broker):
    loop = {"when": "event.data.value.heat > 30", "say": "{{ event.data.value.heat }} degrees"}
    await act(
        agent, "/loops", name="heat", kind="mqtt", source=broker.url("heat"), batch="0s", **loop
    )
    await broker.publish("heat", '{"heat": 31}')
    assert "31 degrees" in (await until(agent.told))[0]


async def test_the_request_says_where_the_password_goes(agent, publish, broker):
    await agent.runtime.secrets.set("key", "the-stored-key")
    url = broker.url("lamp").replace("//", "//me@")
    await publish(url, verdict="deny", password="secret:key")
    [asked] = await agent.items("/approvals")
    assert f"sends your secret key to 127.0.0.1:{broker.port}" in asked["summary"]
