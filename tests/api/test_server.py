import asyncio
import json
import logging
import re

import aiohttp
import pytest
from aiohttp.test_utils import TestClient, TestServer

from agentd.api.catalogue import OPERATIONS
from agentd.api.server import application
from agentd.shapes import Page
from tests.support.model import say

ODD = ["\ud83d", "\0", "", "9" * 3000, 10**30, -1, 1e308, True, None, [[]], {"\ud83d": "\0"}]
SOUND = {"name": "x", "kind": "webhook", "goal": "g", "task": "t", "start": False, "text": "Hi"}


def filled(path, name="hello", id="1"):
    name = {"tasks": "t", "devices": "local"}.get(path.split("/")[1], name)
    return path.replace("{name}", name).replace("{tag}", name).replace("{id}", id)


def is_error(answer):
    return 400 <= answer.status < 500 and set(answer.json["error"]) == {"code", "message"}


async def raw(agent, method, target, body=b""):
    """The status of a request that a client library would not send as it is."""
    reader, writer = await asyncio.open_connection(*agent.settings["listen"].split(":"))
    head = f"Host: a\r\nAuthorization: Bearer {agent.home.token()}\r\nContent-Length: {len(body)}"
    writer.write(b"%s %s HTTP/1.1\r\n%s\r\n\r\n%s" % (method.encode(), target, head.encode(), body))
    line = await reader.readline()
    writer.close()
    return int(line.split()[1])


async def test_every_route_needs_the_token(agent):
    token, unguarded = agent.home.token(), set()
    for route in application(agent.runtime).router.routes():
        path = re.sub(r"\{\w+\}", "1", route.resource.canonical)
        for value in ("", "Bearer", f"Bearer {token[:-1]}", f"Basic {token}", "Bearer é"):
            async with aiohttp.request(
                route.method, agent.url + path, headers={"Authorization": value}
            ) as answer:
                if answer.status != 401:
                    unguarded.add(path)
    hooks = {
        "/",
        "/hooks",
        "/hooks/",
        "/hooks/1",
        "/hooks/1/1",
    }  # each takes a Loop's secret address
    assert unguarded == {"/healthz", *hooks, "/link/join"}  # the last takes an invitation
    assert (await agent.get("/status"))["mode"] == "running"


async def test_a_change_with_its_fields_in_the_query_is_refused(agent):
    answer = await agent.request("POST", "/loops/hello/pause?until=2h")
    assert is_error(answer)
    assert "body" in answer.json["error"]["message"]
    assert (await agent.get("/loops/hello"))["state"] == "active"


async def test_pages_are_newest_first_and_stable_while_rows_arrive(agent):
    url = (await agent.get("/loops/hello"))["url"]
    for title in "abcd":
        await agent.send(url, data=title)
    first = await agent.get("/events?limit=2")
    await agent.send(url, data="e")
    second = await agent.get(f"/events?limit=2&cursor={first['next']}")
    assert [event["title"] for event in first["items"] + second["items"]] == list("dcba")
    assert second["next"] is None


async def test_every_list_refuses_a_bad_query(agent):
    queries = ["limit=0", "limit=1001", "limit=x", f"cursor={2**63}", f"cursor={'9' * 5000}"]
    queries += ["state=odd", "task=%ED%A0%80", "loop=%00", "limt=1"]
    await agent.post("/tasks", name="job", goal="Wait", start=False)
    for route in OPERATIONS:
        if route.method == "GET" and route.given:
            paged = {"next"} if issubclass(route.given, Page) else set()
            path = route.path.replace("/tasks/{name}", "/tasks/job")
            assert set(await agent.get(path)) >= {"items", *paged}
            for query in queries:
                assert is_error(await agent.request("GET", f"{path}?{query}")), (route, query)


async def test_every_route_refuses_an_unknown_name_or_id(agent):
    for route in OPERATIONS:
        if "{" in route.path:
            for odd in ("999999", "9" * 30, "%00", "%ED%A0%80"):
                answer = await agent.request(route.method, re.sub(r"\{\w+\}", odd, route.path))
                assert is_error(answer), (route, odd)
    assert (await agent.request("PUT", "/status")).status == 405


async def test_an_address_that_is_not_utf8_is_refused(agent):
    for target in (b"/hooks/\xff", b"/api/v1/loops/\xff", b"/api/v1/events?loop=\xff"):
        assert await raw(agent, "GET", target) == 400


async def test_a_request_that_is_not_http_is_not_logged(agent, caplog):
    caplog.set_level(logging.DEBUG, "aiohttp")
    hook = (await agent.get("/loops/hello"))["url"].removeprefix(agent.url).encode()
    for target in (hook + b"\xff", hook + b" x", hook + b"?" + b"a" * 9000):
        assert await raw(agent, "POST", target) == 400
    assert not caplog.text


async def test_only_the_console_is_left_to_its_own_login(agent):
    expected = {"/": 405, "/console": 404, "/console/any": 404, "/consoles": 401}
    async with TestClient(TestServer(application(agent.runtime))) as no_console:
        assert {path: (await no_console.get(path)).status for path in expected} == expected


async def test_every_body_must_be_a_json_object_with_known_keys(agent):
    await agent.post("/tasks", name="t", goal="g", start=False)
    paths = [(r.method, filled(r.path)) for r in OPERATIONS if r.given and r.method != "GET"]
    bodies = (b"{", b"[]", b"\xff", b'{"odd": 1}', b'{"a": NaN}', b"[" * 9999, b"9" * 9999)
    for method, path in [*paths, ("POST", "/chat/stream")]:
        for body in bodies:
            assert await raw(agent, method, f"/api/v1{path}".encode(), body) == 400, (path, body)


@pytest.mark.parametrize(
    "route", [r for r in OPERATIONS if r.given and r.method != "GET"], ids=lambda r: r.path
)
async def test_an_odd_value_in_any_field_is_taken_or_refused_cleanly(agent, route, tmp_path):
    await agent.post("/pause")
    await agent.post("/tasks", name="t", goal="g", start=False)
    fields = route.given.model_fields
    sound = {k: v for k, v in (SOUND | {"path": str(tmp_path)}).items() if k in fields}
    if route.path == "/grants":
        sound["kind"] = "folder"
    if route.method == "PATCH":
        fields = await agent.get("/loops/hello")
    for number, (field, odd) in enumerate((f, odd) for f in fields for odd in ODD):
        body = sound | ({"name": f"x{number}"} if "name" in sound else {}) | {field: odd}
        answer = await agent.request(route.method, filled(route.path), body)
        assert answer.status < 300 or is_error(answer), (body, answer)
    assert await agent.get("/status")


async def test_a_budget_cannot_be_extended_past_its_limit(agent):
    await agent.post("/tasks", name="t", goal="g", start=False, budget={"steps": 10**9})
    assert (await agent.request("POST", "/tasks/t/extend", {"steps": 1})).status == 400


async def test_chat_streams_lines_and_ends_with_the_reply(agent, model):
    model.script(say("Hello there."))
    headers = {"Authorization": f"Bearer {agent.home.token()}"}
    url = f"{agent.url}/api/v1/chat/stream"
    async with aiohttp.request("POST", url, json={"text": "Hi"}, headers=headers) as answer:
        *pieces, last = map(json.loads, (await answer.text()).splitlines())
    assert "".join(piece["text"] for piece in pieces) == last["reply"] == "Hello there."
