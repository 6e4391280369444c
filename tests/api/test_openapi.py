"""The description against the running daemon. Generated input reaches nothing outside it."""

import asyncio
import logging
import subprocess

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from agentd.api import openapi
from agentd.api.catalogue import OPERATIONS
from agentd.api.server import application
from agentd.core.errors import Refused
from agentd.devices.remote import frames
from agentd.tasks.spec import TaskSpec
from tests.support.daemon import Simulated
from tests.support.model import call, say

pytestmark = pytest.mark.slow
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLES = {GenerationMode.POSITIVE: 6, GenerationMode.NEGATIVE: 3}
ANY_BODY = ("/", "/{hook}", "/hooks", "/hooks/", "/hooks/{hook}", "/hooks/{hook}/{path}")
ANY_BODY += ("/api/v1/loops/{name}/events",)


class NoNetwork:
    def __init__(self, private):
        pass

    async def request(self, *_, **__):
        raise Refused("every address is off limits")

    resolve = request


def harmless(value):
    """Only webhook Loops, and no repository, command or secret to look up."""
    if isinstance(value, list):
        return list(map(harmless, value))
    if not isinstance(value, dict):
        return value
    unsafe = ("code", "check", "stop_when", "options")
    return {key: harmless(each) for key, each in value.items() if key not in unsafe}


def tamed(path, body):
    body = harmless(body)
    if isinstance(body, dict):
        loops = [body] if path in ("/api/v1/loops", "/api/v1/preview") else body.get("loop")
        for loop in loops if isinstance(loops, list) else []:
            if isinstance(loop, dict):
                loop["kind"] = "webhook"
    return body


@pytest.fixture
async def furnished(tmp_path, model, monkeypatch):
    """A daemon with a row of each main kind, and then no model. Yields the paths' real values."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.chdir(tmp_path)
    (shared := tmp_path / "shared").mkdir()
    models = {"main": model.settings()}
    async with Simulated(tmp_path / "home", network=NoNetwork, models=models) as agent:
        await agent.post("/devices/local/share", path=str(shared), access="write")
        model.script(call("write_file", path=str(shared / "a"), content="a"), say("Done."))
        await agent.post("/tasks", name="t", goal="Write a file", items=["One"])
        url = (await agent.get("/loops/hello"))["url"]
        [event] = (await agent.send(url, data="Hi")).json["events"]
        await agent.advance("1m")
        [approval] = await agent.items("/approvals")
        await agent.restart(models={})
        real = {"loops": "hello", "tasks": "t", "devices": "local", "events": event, "why": event}
        real |= {"approvals": approval["id"], "actions": approval["action"]}
        yield agent, real | {"hooks": url.rpartition("/")[2]}


async def test_every_route_is_described_in_valid_openapi(agent):
    document = await agent.get("/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    described = {(m.upper(), path) for path, item in document["paths"].items() for m in item}
    served = {(r.method, r.resource.canonical) for r in application(agent.runtime).router.routes()}
    assert described == {
        (method, path)
        for method, path in served
        if method != "HEAD" and path not in (frames.JOIN, frames.LINK)
    }


def test_fields_that_tools_abridge_are_described_in_full():
    schemas = openapi.describe()["components"]["schemas"]
    assert set(schemas["TaskSpec"]["properties"]) == set(TaskSpec.model_fields)
    assert "repo" in schemas["Code"]["properties"]


async def test_generated_requests_get_the_described_answers(furnished, caplog, monkeypatch):
    agent, real = furnished
    schema = schemathesis.openapi.from_dict(await agent.get("/openapi.json"))
    headers, succeeded, started = {"Authorization": f"Bearer {agent.home.token()}"}, set(), []

    def refuse(_, arguments, *__, **___):
        started.append(arguments)
        raise PermissionError("no program may start")

    def exercise(session, operation, mode):
        @seed(1)
        @settings(
            max_examples=EXAMPLES[mode],
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def run(case):
            case.body = tamed(operation.path, case.body)
            noun = operation.path.removeprefix("/api/v1").split("/")[1]
            if noun in real and case.path_parameters:
                case.path_parameters = dict.fromkeys(case.path_parameters, real[noun])
            response = case.call(base_url=agent.url, session=session, headers=headers)
            assert response.status_code != 500, response.text
            case.validate_response(response, checks=CHECKS)
            if response.status_code < 300:
                succeeded.add(operation.label)

        run()

    def exercise_all():
        operations = [result.ok() for result in schema.get_all_operations()]
        # What ends a row comes last, so that the others find it alive.
        last = ("DELETE", "/kill", "/stop", "/rotate")
        operations.sort(key=lambda each: any(word in each.label for word in last))
        with requests.Session() as session:
            session.trust_env = False
            for operation in operations:
                exercise(session, operation, GenerationMode.POSITIVE)
                if (operation.query or operation.body) and operation.path not in ANY_BODY:
                    exercise(session, operation, GenerationMode.NEGATIVE)

    monkeypatch.setattr(subprocess.Popen, "_execute_child", refuse)
    await asyncio.to_thread(exercise_all)
    # Set-up starts its own process, and no request has a say in which.
    assert {each[1:] for each in map(tuple, started)} <= {("-P", "-m", "agentd.setup.worker")}
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert succeeded >= {f"GET /api/v1{r.path}" for r in OPERATIONS if r.method == "GET"}
    assert succeeded >= {"POST /hooks/{hook}", "POST /api/v1/loops/{name}/events"}
