import json
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.model import call, fail, say
from tests.support.ports import free_port

KEY = "Bearer otlp-key-123456"


@pytest.fixture
async def traced(agent, tmp_path):
    """Turn traces on; the function that this returns ends them, and gives the spans."""
    spans = []

    async def receive(request):
        assert request.content_type == "application/x-protobuf"
        assert request.headers["Authorization"] == KEY
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return web.Response(content_type="application/x-protobuf")

    async def flush():
        await agent.restart(traces={"endpoint": endpoint})
        return spans

    async def start(**more):
        (key := tmp_path / "key").write_text(KEY)
        headers = {"Authorization": f"file:{key}"}
        await agent.restart(traces={"endpoint": endpoint, "headers": headers, **more})
        return flush

    app = web.Application()
    app.router.add_post("/v1/traces", receive)
    async with Server(app) as server:
        endpoint = str(server.make_url("/"))
        yield start


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


async def converse(agent, model):
    model.usage = (120, 7)
    model.script(call("write_file", path="plan.txt", content="Zanzibar"), say("Zanzibar it is."))
    assert "it is" in await agent.chat("Note Zanzibar")


async def test_spans_have_no_content_by_default(agent, model, traced):
    flush = await traced()
    await converse(agent, model)
    first, tool, last = spans = await flush()
    assert (first.name, first.kind) == ("chat scripted", first.SPAN_KIND_CLIENT)
    assert (tool.name, tool.kind) == ("execute_tool write_file", tool.SPAN_KIND_INTERNAL)
    assert attributes(last)["gen_ai.provider.name"] == "openai"
    assert attributes(last)["gen_ai.usage.input_tokens"] == 120
    assert len({attributes(span)["agentd.run"] for span in spans}) == 1
    assert "Zanzibar" not in str(spans)


async def test_content_goes_when_asked_for_but_no_secret(agent, model, traced):
    flush = await traced(content=True)
    model.script(call("write_file", path="plan.txt", content=f"Zanzibar {KEY}"), say("Noted."))
    await agent.chat("Note Zanzibar")
    first, tool, last = spans = await flush()
    assert "Note Zanzibar" in attributes(first)["gen_ai.input.messages"]
    assert "Zanzibar" in attributes(tool)["gen_ai.tool.call.arguments"]
    [reply] = json.loads(attributes(last)["gen_ai.output.messages"])
    assert reply["parts"] == [{"type": "text", "content": "Noted."}]
    assert "otlp-key" not in str(spans)


async def test_a_failure_gives_only_its_class(agent, model, traced):
    flush = await traced()
    model.respond = fail(401, "Zanzibar")
    await agent.post("/tasks", name="trip", goal="Plan the trip")
    await agent.settle()
    span, *_ = await flush()
    assert span.status.code == span.status.STATUS_CODE_ERROR
    assert attributes(span)["error.type"] == "Permanent"
    assert "Zanzibar" not in str(span)


async def test_work_goes_on_without_the_receiver(agent, model, caplog):
    await agent.restart(traces={"endpoint": f"http://127.0.0.1:{free_port()}"})
    await converse(agent, model)
    await agent.restart()
    assert not [record for record in caplog.records if record.name.startswith("agentd")]
    caplog.clear()


async def test_a_missing_secret_is_told_and_stops_nothing(agent, model, tmp_path):
    headers = {"Authorization": f"file:{tmp_path}/none"}
    await agent.restart(traces={"endpoint": f"http://127.0.0.1:{free_port()}", "headers": headers})
    await converse(agent, model)
    assert (await agent.told())[0].startswith("No traces are sent")


def test_the_libraries_are_not_loaded_until_they_are_used():
    code = (
        "import sys, agentd.daemon; print({'opentelemetry', 'prometheus_client'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
