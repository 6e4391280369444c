"""What holds for every connector. The tests share one event loop, and so one worker."""

import asyncio
import json
import traceback
from dataclasses import replace
from datetime import timedelta

import pytest
import pytest_asyncio

from agentd.core.errors import Permanent, Transient
from agentd.core.models import ContextOverflow, Message, Rejected, Request, ToolCall, ToolSchema
from agentd.core.settings import ModelSettings
from connectors.models.direct import DirectModel
from connectors.models.worker import WorkerModel
from tests.support.anthropic import ScriptedAnthropic, signature
from tests.support.model import (
    ScriptedModel,
    call,
    cut,
    fail,
    hang,
    out_of_tokens,
    raw_call,
    say,
    think,
    verbatim,
)
from tests.support.plugins import make_services
from tests.support.ports import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

KEY = "sk-test-4f9a7c"
PATHS = {
    "direct": (DirectModel, ScriptedModel),
    "litellm-openai": (WorkerModel, ScriptedModel),
    "litellm-anthropic": (WorkerModel, ScriptedAnthropic),
}
OPENING = [Message("system", "Be brief."), Message("user", "Hello")]
TOOLS = [ToolSchema("look", "Look.", {"type": "object", "properties": {"at": {"type": "string"}}})]


def only(*paths):
    return pytest.mark.parametrize("rig", paths, indirect=True)


class Rig:
    def __init__(self, connector, server, services):
        self.connector, self.server, self.services = connector, server, services
        self.streamed = []

    async def ask(self, *history, tools=TOOLS, shape=None, **settings):
        settings = self.server.settings(**{"api_key": "env:MODEL_KEY", **settings})
        model = self.connector(ModelSettings(**settings), self.services)
        request = Request([*OPENING, *history], tools, shape)
        return await model.complete(request, self.streamed.append)


def results(message):
    return [Message("tool", "seen", answers=made.id) for made in message.calls]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def services(tmp_path_factory):
    services = make_services(tmp_path_factory.mktemp("cache"))
    yield services
    await services.connections.close()


@pytest_asyncio.fixture(params=PATHS, loop_scope="module")
async def rig(request, services, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)
    connector, server = PATHS[request.param]
    async with server(key=KEY) as running:
        yield Rig(connector, running, services)


async def test_text_streams_and_comes_back_whole_with_its_usage(rig):
    rig.server.usage = (120, 7)
    rig.server.script(say("Grüße aus 東京 🎉"))
    reply = await rig.ask(max_output_tokens=321)
    assert reply.message == Message("assistant", "Grüße aus 東京 🎉")
    assert len(rig.streamed) > 1 and "".join(rig.streamed) == reply.message.text
    assert (reply.input_tokens, reply.output_tokens, reply.truncated) == (120, 7, False)
    body = rig.server.requests[0].body
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 321


async def test_calls_and_their_results_make_a_history_that_is_accepted(rig):
    rig.server.script([say("On it."), call("look", at="sky"), call("look")], say("Blue."))
    message = (await rig.ask()).message
    assert message.text == "On it."
    assert [json.loads(made.arguments) for made in message.calls] == [{"at": "sky"}, {}]
    assert (await rig.ask(message, *results(message))).message.text == "Blue."
    assert rig.server.requests[1].tools == ["look"]
    assert rig.server.requests[1].text.count("seen") == 2


async def test_a_history_with_calls_is_accepted_when_no_tools_are_offered(rig):
    message = Message("assistant", "", [ToolCall("a1", "look", "{}")])
    rig.server.script(say("Summary."))
    assert (await rig.ask(message, *results(message), tools=[])).message.text == "Summary."


async def test_a_malformed_call_is_reported_as_written_and_breaks_no_later_request(rig):
    rig.server.script(raw_call("look", '{"at": "sk'), say("Sorry."))
    message = (await rig.ask()).message
    assert message.calls[0].arguments == '{"at": "sk'
    message = replace(message, calls=[*message.calls, ToolCall("b2", "no such.tool", "[1]")])
    silence = [Message("assistant", " "), Message("user", "Well?")]
    assert (await rig.ask(message, *results(message), *silence)).message.text == "Sorry."


async def test_a_call_written_as_text_becomes_a_call_and_is_not_streamed(rig):
    written = '<tool_call>{"name": "look", "arguments": {"at": "sky"}}</tool_call>'
    rig.server.script(say(f"One moment.{written}"), say(written))
    first, second = (await rig.ask()).message, (await rig.ask()).message
    assert first.text == "".join(rig.streamed) == "One moment."
    assert [(made.name, made.arguments) for made in first.calls] == [("look", '{"at": "sky"}')]
    assert first.calls[0].id not in ("", second.calls[0].id)


async def test_a_reply_that_stops_at_the_output_limit_says_so(rig):
    rig.server.script([say("It was a dark and"), out_of_tokens()])
    assert (await rig.ask()).truncated


async def test_an_empty_reply_is_a_reply(rig):
    rig.server.script(say(""))
    assert (await rig.ask()).message == Message("assistant", "")


async def test_reasoning_is_replayed_to_its_own_model_and_to_no_other(rig):
    rig.server.script([think("The sky, surely."), call("look", at="sky")], say("A"), say("B"))
    message = (await rig.ask()).message
    assert message.text == "" and not rig.streamed
    stored = replace(message, extra=json.loads(json.dumps(message.extra)))
    await rig.ask(stored, *results(stored))
    await rig.ask(stored, *results(stored), model=rig.server.settings()["model"] + "-20250929")
    same, other = (json.dumps(request.messages) for request in rig.server.requests[1:])
    assert same.count("The sky, surely.") == 1 and "surely" not in other


async def test_a_shape_reaches_the_provider(rig):
    shape = {"type": "object", "properties": {"verdict": {"type": "boolean"}}}
    rig.server.script(say('{"verdict": true}'))
    assert json.loads((await rig.ask(tools=[], shape=shape)).message.text) == {"verdict": True}
    assert '"verdict"' in json.dumps(rig.server.requests[0].body)


async def test_prices_in_the_settings_decide_the_cost(rig):
    rig.server.usage = (1000, 100)
    rig.server.script(say("Hi"), say("Hi"))
    priced = await rig.ask(usd_per_million_input=2, usd_per_million_output=10)
    assert priced.usd == pytest.approx(0.003)
    assert (await rig.ask(usd_per_million_input=0, usd_per_million_output=0)).usd == 0


async def test_an_unknown_price_is_not_free(rig):
    rig.server.script(say("Hi"))
    provider = rig.server.settings()["model"].partition("/")[0]
    assert (await rig.ask(model=f"{provider}/unheard-of")).usd is None


@pytest.mark.parametrize(
    ("step", "expected", "fix"),
    [
        (fail(429, "Slow down"), Transient, "Slow down"),
        (fail(500), Transient, "unavailable"),
        (fail(503), Transient, "unavailable"),
        (fail(529, "Overloaded"), Transient, "unavailable"),
        (cut(), Transient, "unavailable"),
        (fail(400, "Your credit balance is too low"), Permanent, "top up"),
        (fail(402), Permanent, "top up"),
        (fail(403), Permanent, "api_key"),
        (fail(404, "model: nope", "model_not_found"), Permanent, "check model"),
        (fail(400, f"Bad request from {KEY}"), Rejected, "Bad request"),
        (fail(400, "response_format is not supported"), Rejected, "response_format"),
        (fail(400, "Your input exceeds the context window"), ContextOverflow, "context_tokens"),
        (fail(413), ContextOverflow, "context_tokens"),
    ],
)
async def test_a_failure_has_its_class_after_exactly_one_attempt(rig, step, expected, fix):
    rig.server.script(step)
    with pytest.raises(expected, match=fix) as caught:
        await rig.ask()
    assert caught.type is expected and len(rig.server.requests) == 1
    assert KEY not in "".join(traceback.format_exception(caught.value))


@only("direct", "litellm-openai")
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (fail(429, "You exceeded your current quota", "insufficient_quota"), Permanent),
        (fail(400, "Too much", "context_length_exceeded"), ContextOverflow),
    ],
)
async def test_a_cause_that_only_the_error_code_gives_is_found(rig, step, expected):
    rig.server.script(step)
    with pytest.raises(expected) as caught:
        await rig.ask()
    assert caught.type is expected


async def test_retry_after_is_passed_on(rig):
    rig.server.script(fail(429, retry_after=17))
    with pytest.raises(Transient) as caught:
        await rig.ask()
    assert caught.value.retry_after == timedelta(seconds=17)


async def test_a_prompt_past_the_window_overflows(rig):
    rig.server.context_tokens = 1000
    with pytest.raises(ContextOverflow):
        await rig.ask(Message("user", "word " * 20_000))


@pytest.mark.parametrize("key", ["sk-wrong-1234", "sk-two\nlines", None])
async def test_a_wrong_or_missing_key_is_permanent_and_never_shown(rig, monkeypatch, key):
    monkeypatch.setenv("MODEL_KEY", key or "")
    with pytest.raises(Permanent, match="key") as caught:
        await rig.ask()
    assert caught.type is Permanent and "sk-" not in str(caught.value)


async def test_a_server_that_is_down_is_transient(rig):
    with pytest.raises(Transient):
        await rig.ask(api_base=f"http://127.0.0.1:{free_port()}/v1")


async def test_a_call_ends_at_its_deadline(rig):
    rig.server.respond = hang()
    with pytest.raises(Transient, match="raise its timeout"):
        await rig.ask(timeout="0.3s")


@pytest.mark.parametrize("before", [[], [say("So far")]])
async def test_cancelling_stops_one_request_and_leaves_the_others(rig, before):
    async def after_the_first_is_gone(request):
        await until(lambda: rig.server.abandoned)
        return say("Still here")

    rig.server.script([*before, hang()], after_the_first_is_gone)
    first = asyncio.create_task(rig.ask())
    await until(lambda: rig.server.requests and (rig.streamed or not before))
    second = asyncio.create_task(rig.ask())
    await until(lambda: len(rig.server.requests) == 2)
    first.cancel()
    assert (await second).message.text == "Still here"
    assert first.cancelled()


async def test_an_answer_far_past_the_output_limit_is_refused(rig):
    rig.server.script(say("word " * 300_000))
    with pytest.raises(Rejected, match="past the limit"):
        await rig.ask(max_output_tokens=64)


@only("litellm-anthropic")
async def test_anthropic_gets_cache_marks_and_its_signed_thinking(rig):
    rig.server.script([think("Hmm, the sky."), call("look", at="sky")], say("Blue."))
    message = (await rig.ask()).message
    await rig.ask(message, *results(message))
    body = rig.server.requests[1].body
    assert body["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert body["messages"][1]["content"][0]["signature"] == signature("Hmm, the sky.")


@only("litellm-anthropic")
async def test_litellm_prices_a_model_that_it_knows(rig):
    rig.server.usage = (1000, 100)
    rig.server.script(say("Hi"))
    assert (await rig.ask()).usd == pytest.approx(1000 * 3e-6 + 100 * 15e-6)


@only("litellm-openai")
async def test_an_unknown_provider_is_permanent(rig):
    with pytest.raises(Permanent, match="check model") as caught:
        await rig.ask(model="opnai/scripted")
    assert caught.type is Permanent


@only("litellm-anthropic")
async def test_a_shape_that_litellm_sends_as_a_tool_comes_back_as_text(rig):
    rig.server.script(lambda request: call(request.tools[0], verdict=True))
    shape = {"type": "object", "properties": {"verdict": {"type": "boolean"}}}
    message = (await rig.ask(tools=[], shape=shape, model="anthropic/claude-older")).message
    assert json.loads(message.text) == {"verdict": True} and not message.calls


async def test_a_stream_that_ends_politely_but_unfinished_is_transient(rig):
    def unfinished(request):
        return verbatim("".join(rig.server._events(request, [say("Half")], (1, 1), finish=False)))

    rig.server.script(unfinished)
    with pytest.raises(Transient):
        await rig.ask()
