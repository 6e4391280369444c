"""A scripted model behind a real server that speaks OpenAI's chat completions."""

import asyncio
import base64
import hashlib
import inspect
import itertools
import json
import re
import time
from collections import deque
from dataclasses import dataclass, field
from functools import cache

import jsonschema
from aiohttp import web

from agentd.core.tools import Image


@dataclass(frozen=True)
class Step:
    kind: str
    text: str = ""
    name: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def arguments(self):
        """Of a call, for a protocol that carries them as an object."""
        try:
            return json.loads(self.text)
        except ValueError:
            return {}


def say(text):
    return Step("say", text)


def think(text):
    """Reasoning, which goes in a list before what the model says or calls."""
    return Step("think", text)


def call(tool_name, /, **arguments):
    return raw_call(tool_name, json.dumps(arguments))


def raw_call(name, arguments_text):
    return Step("call", arguments_text, name)


def out_of_tokens():
    """Ends a list: the reply stops at the output limit."""
    return Step("length")


def decline():
    """Ends a list: the provider's filter stops the reply."""
    return Step("decline")


def fail(status, message="", code="", retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Step("fail", message or f"scripted failure {status}", code, status, headers)


def hang():
    """Wait until the client goes away. At the end of a list, what comes before it is streamed."""
    return Step("hang")


def cut():
    """Break the connection in the middle of a reply."""
    return Step("cut")


def verbatim(body, content_type="text/event-stream", status=200):
    """Answer with exactly this text, to imitate the habits of one server."""
    return Step("verbatim", body, status=status, headers={"Content-Type": content_type})


class Violation(Exception):
    """A request that the real service would answer with 400."""


def require(condition, message):
    if not condition:
        raise Violation(message)


def check_schema(schema):
    require(isinstance(schema, dict) and schema.get("type") == "object", "schema is no object")
    _check_schema(json.dumps(schema))


@cache  # it takes milliseconds, and the same schemas come with every request
def _check_schema(text):
    try:
        jsonschema.Draft202012Validator.check_schema(json.loads(text))
    except jsonschema.SchemaError as error:
        raise Violation(f"invalid schema: {error.message}") from None


def check_tool_name(name):
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def check_for_mistral(messages):
    for previous, message in itertools.pairwise(messages):
        roles, calls = (previous["role"], message["role"]), message.get("tool_calls", [])
        require(roles != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        require(roles[1] != "assistant" or calls or message["content"], "an empty reply")
        for made in calls:
            require(re.fullmatch("[A-Za-z0-9]{9}", made["id"]), "a call id must have a length of 9")


def text_of(content):
    if isinstance(content, list):
        return "\n".join(text_of(part.get("text") or part.get("content")) for part in content)
    return content or ""


def images_in(value):
    """Those of a request in any protocol, in order. Each must be what it is said to be."""
    match value:
        case {"type": "image_url", "image_url": {"url": url}} | {
            "type": "input_image",
            "image_url": url,
        }:
            yield _image(*re.fullmatch("data:(.+?);base64,(.+)", url).groups())
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            yield _image(kind, data)
        case {"inlineData": {"mimeType": kind, "data": data}}:
            yield _image(kind, data)
        case dict() | list():
            for member in value.values() if isinstance(value, dict) else value:
                yield from images_in(member)


def _image(kind, encoded):
    data = base64.b64decode(encoded, validate=True)
    signs = {"image/png": b"PNG", "image/jpeg": b"\xff\xd8", "image/webp": b"WEBP"}
    require(kind in signs and signs[kind] in data[:12], f"the image is no {kind}")
    require(len(encoded) <= 5 * 2**20, "the image exceeds 5 MB")
    return Image(data)


def pieces(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def tokens_in(messages, tools):
    """An image costs the same whatever its bytes."""
    text = json.dumps([messages, tools], ensure_ascii=False)
    text, images = re.subn(r'(?<=;base64,)[^"]+|(?<="data": ")iVBOR[^"]+', "", text)
    return len(text) // 4 + 1000 * images


def seal(value):
    """What a provider's signature rests on."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def sse(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


class Received:
    """One request, as the model saw it. In every protocol, `messages` have a role and content."""

    def __init__(self, http, model, body, messages, tools):
        self.arrived = time.perf_counter()  # before the checks, which take a while
        self.url, self.headers, self.model = http.url, http.headers, model
        self.body, self.messages = body, messages
        self.tools = [tool.get("function", tool).get("name") for tool in tools or []]
        texts = [text_of(message.get("content")) for message in self.messages]
        self.text, self.last = "\n".join(texts), "".join(texts[-1:])
        self.results = [
            text_of(message.get("content"))
            for message in self.messages
            if message.get("role") == "tool"
        ]
        self.images = list(images_in(body))
        self.tokens = tokens_in(messages, tools)

    def __repr__(self):
        return f"<request ending in {self.last[-300:]!r}>"


class ScriptedModel:
    """Answers from `script`, then from `respond`. Leaving it asserts that there were no faults."""

    path = "/v1/chat/completions"  # a pattern, which may hold the model's name
    public = ()  # paths that need no key

    def __init__(self, key=None, context_tokens=None, thinks=False):
        """With `thinks`, every reply begins with thinking."""
        self.key, self.context_tokens, self.thinks = key, context_tokens, thinks
        self.requests, self.faults = [], []
        self.respond = self.usage = None
        self.cached = (0, 0)  # the input tokens that the cache read, and wrote
        self.abandoned = 0
        self.listings = {}  # the JSON that a GET of each path answers with
        self._steps, self._ids = deque(), itertools.count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, kind, error, traceback):
        await self._runner.cleanup()
        if error is None:
            assert not self.faults, self.faults
        elif self.faults:
            error.add_note(f"the scripted model recorded faults: {self.faults}")

    def settings(self, **extra):
        return {"model": "openai/scripted", "api_base": self.url, **extra}

    def script(self, *steps):
        self._steps.extend(steps)

    async def _serve(self, http):
        route = re.fullmatch(self.path, http.path)
        if http.method != "GET" and not (http.method == "POST" and route):
            return self._fault(f"no such endpoint: {http.method} {http.path}", 404)
        if self.key and self._key_in(http.headers) != self.key and http.path not in self.public:
            return self._error(self._bad_key(self._key_in(http.headers)))
        if http.method == "GET":
            listing = self.listings.get(http.path)
            return web.json_response(listing) if listing else self._error(fail(404, "Not found"))
        try:
            body = await http.json()
            model = route.groupdict().get("model") or body["model"]
            request = Received(http, model, body, *self._seen(body))
            self.requests.append(request)
            self._check(request)
        except (Violation, LookupError, TypeError, ValueError, AttributeError) as error:
            return self._fault(f"invalid request: {error!r}")
        if self.context_tokens and request.tokens > self.context_tokens:
            return self._error(self._overflow(request))
        try:
            steps = await self._next(request)
        except Exception as error:
            return self._fault(f"the script failed on {request}: {error!r}")
        if steps is None:
            return self._fault(f"unscripted: {request}")
        return await self._play(http, request, steps)

    async def _next(self, request):
        step = self._steps.popleft() if self._steps else self.respond
        while callable(step):
            step = step(request)
            if inspect.isawaitable(step):
                step = await step
        return [step] if isinstance(step, Step) else step

    async def _play(self, http, request, steps):
        last = steps[-1] if steps else say("")
        if last.kind == "fail":
            return self._error(last)
        if last.kind == "verbatim":
            return web.Response(body=last.text.encode(), status=last.status, headers=last.headers)
        if self.thinks and last.kind not in ("hang", "cut"):
            steps = [think(f"Thought {next(self._ids)}."), *steps]
        streamed, broken = self._streams(request), last.kind in ("hang", "cut")
        usage = self.usage or (request.tokens, sum(len(step.text) for step in steps) // 4 + 1)
        if not streamed and not broken:
            return web.json_response(self._whole(request, steps, usage))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            if streamed and steps != [hang()]:
                await response.prepare(http)
                sent = [say("I was about to"), last] if steps == [cut()] else steps
                for event in self._events(request, sent, usage, finish=not broken):
                    await response.write(event.encode())
            if last.kind == "hang":
                await asyncio.Future()
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned += last.kind == "hang"
            raise
        if last.kind == "cut":
            http.transport.close()
        return response

    def _fault(self, message, status=400):
        self.faults.append(message)
        return self._error(fail(status, message))

    def _check_tools(self, tools):
        """Each is a name and a schema."""
        require(len(dict(tools)) == len(tools) <= 128, "tools are repeated or too many")
        for name, schema in tools:
            check_tool_name(name)
            check_schema(schema)

    # What follows is the wire protocol, which a subclass replaces.

    def _key_in(self, headers):
        return headers.get("Authorization", "").removeprefix("Bearer ")

    def _bad_key(self, key):
        return fail(401, f"Incorrect API key provided: {key}", "invalid_api_key")

    def _streams(self, request):
        return request.body.get("stream")

    def _seen(self, body):
        """The messages and tools that reach the model."""
        return body["messages"], body.get("tools")

    def _overflow(self, request):
        message = f"This model's maximum context length is {self.context_tokens} tokens."
        return fail(400, message, "context_length_exceeded")

    def _error(self, step):
        kind = "server_error" if step.status >= 500 else "invalid_request_error"
        error = {"message": step.text, "type": kind, "param": None, "code": step.name or None}
        return web.json_response({"error": error}, status=step.status, headers=step.headers)

    def _check(self, request):
        body = request.body
        require(body["model"] and body["messages"], "model and messages may not be empty")
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        require(body.get("tools") != [], "tools may not be empty")
        require(not {"max_tokens", "max_completion_tokens"} <= set(body), "two output limits")
        tools = body.get("tools", [])
        require(all(tool["type"] == "function" for tool in tools), "a tool's type must be function")
        self._check_tools([(t["function"]["name"], t["function"]["parameters"]) for t in tools])
        if (shape := body.get("response_format", {})).get("type") == "json_schema":
            check_tool_name(shape["json_schema"]["name"])
            check_schema(shape["json_schema"]["schema"])
        unanswered = []
        for message in body["messages"]:
            role, calls = message["role"], message.get("tool_calls")
            require(role in ("system", "developer", "user", "assistant", "tool"), f"role {role}")
            require(calls or isinstance(message["content"], str | list), "content is missing")
            require(role == "user" or not any(images_in(message)), "only a user may send images")
            if role == "tool":
                require(message["tool_call_id"] in unanswered, "a tool message answers no call")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, f"tool calls {unanswered} have no tool message")
            require(calls is None or (calls and role == "assistant"), "misplaced tool_calls")
            for made in calls or []:
                check_tool_name(made["function"]["name"])
                require(isinstance(made["function"]["arguments"], str), "arguments must be text")
                require(made["id"] and made["id"] not in unanswered, "empty or repeated call id")
                unanswered.append(made["id"])
        require(not unanswered, f"tool calls {unanswered} have no tool message")
        if "mistral" in request.model:
            check_for_mistral(body["messages"])

    def _whole(self, request, steps, usage):
        def joined(kind):
            return "".join(step.text for step in steps if step.kind == kind)

        message = {"role": "assistant", "content": joined("say") or None}
        if joined("think"):
            message["reasoning_content"] = joined("think")
        if calls := [self._call(step.name, step.text) for step in steps if step.kind == "call"]:
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(steps)}
        return _envelope(request, "chat.completion", choices=[choice], usage=self._usage(*usage))

    def _events(self, request, steps, usage, finish):
        def chunk(**fields):
            return f"data: {json.dumps(_envelope(request, 'chat.completion.chunk', **fields))}\n\n"

        def delta(reason=None, **fields):
            return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": reason}])

        yield delta(role="assistant", content="")
        yield from (delta(**fields) for fields in self._deltas(request, steps))
        if finish:
            yield delta(_finish_reason(steps))
            if request.body.get("stream_options", {}).get("include_usage"):
                yield chunk(choices=[], usage=self._usage(*usage))
            yield "data: [DONE]\n\n"

    def _deltas(self, request, steps):
        indexes = itertools.count()
        for step in steps:
            if step.kind == "call":
                index = next(indexes)
                yield {"tool_calls": [{"index": index, **self._call(step.name, "")}]}
                for piece in pieces(step.text):
                    yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            else:
                name = "reasoning_content" if step.kind == "think" else "content"
                yield from ({name: piece} for piece in pieces(step.text))

    def _usage(self, read, written):
        cache = dict(zip(("cached_tokens", "cache_write_tokens"), self.cached, strict=True))
        counts = {"prompt_tokens": read, "completion_tokens": written}
        return counts | {"total_tokens": read + written, "prompt_tokens_details": cache}

    def _call(self, name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"id": f"call_{next(self._ids)}", "type": "function", "function": function}


def _envelope(request, kind, **fields):
    model = request.body["model"]
    return {"id": "chatcmpl-1", "object": kind, "created": 1_700_000_000, "model": model, **fields}


def _finish_reason(steps):
    kinds = {step.kind for step in steps}
    reasons = {"decline": "content_filter", "length": "length", "call": "tool_calls"}
    return next((reason for kind, reason in reasons.items() if kind in kinds), "stop")
