import asyncio
import gzip
import hmac
import json

import pytest

from tests.support.owner import WAIT, standing
from tests.support.waiting import until


async def test_a_delivery_counts_once_for_each_loop(agent, hook):
    send, key = await hook(), {"Idempotency-Key": "1"}
    statuses = await asyncio.gather(*(send("Ping", key) for _ in range(5)))
    assert sorted(statuses) == [200, 200, 200, 200, 202]
    await agent.restart()
    assert await send("Ping", key) == 200
    other = (await agent.get("/loops/hello"))["url"]
    assert (await agent.send(other, data="Ping", headers=key)).status == 202
    assert [await send("No key"), await send("No key")] == [202, 202]


@pytest.mark.parametrize("switch", ["/pause", "/kill", "/loops/in/pause"])
async def test_deliveries_are_stored_while_switched_off(agent, hook, switch):
    send = await hook()
    await agent.post(switch)
    assert await send("Ping") == 202
    await agent.restart()
    await agent.advance("1h")
    assert not await agent.told()
    await agent.post(f"{switch.rpartition('/')[0]}/resume")
    await agent.settle()
    assert await agent.told() == ["in: Ping"]


async def test_a_full_backlog_sheds_load_and_the_owner_is_told(agent, hook):
    await agent.restart(limits={"backlog_mib": 0.001})
    send, key = await hook(batch="30m"), {"Idempotency-Key": "1"}
    assert await send("Large", text="x" * 2000) == 202
    assert await send("Shed", key) == 503
    await agent.advance("20m")
    [notice] = await agent.told()
    assert "too many undelivered events" in notice
    await agent.advance("2h")
    assert (await agent.get("/status"))["health"]["ok"]
    assert await send("Shed", key) == 202


async def test_limits_on_a_body(agent):
    url, most = (await agent.get("/loops/hello"))["url"], b"x" * 2**20

    async def status(data, **headers):
        headers = {"Content-Type": "text/plain"} | headers
        return (await agent.send(url, data=data, headers=headers)).status

    async def chunks(*parts):
        for part in parts:
            yield part

    assert await status(chunks(most)) == 202
    assert await status(chunks(most, b"x")) == 413
    assert await status(chunks(most, b"x"), **{"Content-Length": str(2**20 + 1)}) == 413
    assert await status(gzip.compress(most * 8), **{"Content-Encoding": "gzip"}) == 413
    assert await status("[" * 33 + "]" * 33, **{"Content-Type": "application/json"}) == 400
    assert len(await agent.items("/events")) == 1


async def test_a_literal_secret_reaches_no_row_and_no_answer(agent):
    first, second = "first-planted-secret", "second-planted-secret"
    loop = await agent.post("/loops", name="in", kind="webhook", options={"secret": first})
    answers = [loop, await agent.call("PATCH", "/loops/in", {"options": {"secret": second}})]
    answers.append(await agent.request("PATCH", "/loops/in", {"options": {"secert": second}}))
    for secret, status in ((first, 401), (second, 202)):
        signature = "sha256=" + hmac.new(secret.encode(), b"Ping", "sha256").hexdigest()
        answer = await agent.send(
            loop["url"], data="Ping", headers={"X-Hub-Signature-256": signature}
        )
        assert answer.status == status
        answers.append(answer)
    await agent.advance("1m")
    answers += [await agent.get(path) for path in ("/status", "/loops", "/events", "/journal")]
    assert "planted" not in json.dumps(answers)
    await agent.stop()
    assert b"planted" not in agent.home.database.read_bytes()


async def test_a_missing_secret_makes_the_loop_failing(agent):
    loop = await agent.post("/loops", name="in", kind="webhook", options={"secret": "secret:gone"})
    assert loop["state"] == "failing"
    assert "agentd secret set gone" in loop["error"]


async def test_a_repeated_delivery_starts_one_run_for_each_loop(agent, model):
    async def deliver(name):
        url = (await agent.get(f"/loops/{name}"))["url"]
        await agent.send(url, json={"title": "Ping"}, headers={"Idempotency-Key": "1"})
        await agent.advance("1m")

    model.respond = WAIT
    await standing(agent, "one")
    await standing(agent, "two")
    await deliver("one")
    await agent.restart()
    await deliver("one")
    await deliver("two")
    assert [run["task"] for run in await agent.items("/runs")] == ["one", "two"]


async def test_a_refused_loop_leaves_no_secret_behind(agent):
    wrong = {"when": "event.titel", "options": {"secret": "a-planted-secret"}}
    created = await agent.request("POST", "/loops", {"name": "in", "kind": "webhook", **wrong})
    changed = await agent.request("PATCH", "/loops/hello", wrong)
    assert (created.status, changed.status) == (400, 400)
    assert not agent.runtime.secrets.names()


async def test_a_new_secret_holds_at_once_while_requests_keep_coming(agent):
    loop = await agent.post("/loops", name="in", kind="webhook", options={"secret": "the-first"})
    is_changed = False

    async def keep_sending():
        while True:
            was_changed, headers = is_changed, {"Authorization": "Bearer the-first"}
            answer = await agent.send(loop["url"], data="Ping", headers=headers)
            if was_changed:
                return answer.status

    senders = asyncio.gather(*(keep_sending() for _ in range(40)))
    await until(lambda: agent.items("/events"))
    await agent.call("PATCH", "/loops/in", {"options": {"secret": "the-second"}})
    is_changed = True
    assert set(await senders) == {401}
