"""The HTTP server: the token, errors as JSON, webhook intake and the streamed chat."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from agentd.api import devices, tokens
from agentd.api.catalogue import OPERATIONS
from agentd.core.errors import AgentdError, Invalid, NotFound, TooLarge, Transient, Unauthorized
from agentd.core.fields import validated
from agentd.core.kinds import Delivery
from agentd.devices.remote import frames
from agentd.messaging import chat, views
from agentd.messaging.operations import Said
from agentd.operation import Operation, operation
from agentd.runtime import Runtime
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.store.store import Store
from agentd.support.bounded_json import parse_json
from agentd.watch import loops
from agentd.watch.hooks import Hooks
from agentd.worker import troubles

log = logging.getLogger(__name__)
MAX_BODY = 2**20
MAX_CHAT_BODY = 28 * 2**20  # its files, in base64
BODY_DEADLINE = 30  # seconds for each MiB that a body may have, up to ten
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_HOOKS = {"hook": "/hooks/{hook}", "below": "/hooks/{hook}/{path:.*}"}
# Some clients of ntfy take only a server and a topic, which is then the last part of a Loop's URL.
_TOPICS = {"root": "/", "hooks": "/hooks", "slash": "/hooks/", "topic": r"/{hook:[\w-]{32}}"}
_OPEN = {*_HOOKS, *_TOPICS, "health", "join", "link"}


def intake(runtime: Runtime) -> web.Application:
    """Webhooks and nothing else. It knows no token, so none can be tried on it."""
    app = _base(runtime, Hooks(runtime), lambda _: False)
    app.router.add_get("/", _nothing)
    return app


async def _nothing(request: web.Request) -> web.Response:
    raise web.HTTPNotFound


def _base(
    runtime: Runtime, hooks: Hooks, needs_token: Callable[[web.Request], bool]
) -> web.Application:
    logging.getLogger("aiohttp.server").addFilter(_worth_logging)
    db, home = runtime.db, runtime.home

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            scope = tokens.authorize(db, home, request) if needs_token(request) else None
            response = await handler(request)
            if scope == "read" and isinstance(response, web.Response):
                response.text = tokens.for_reader(db, home, response.text or "")
            return response
        except AgentdError as error:
            response = _failure(runtime, error)
            if isinstance(error, Unauthorized) and "hook" in request.match_info:
                # wget and urllib send a password only when they are asked for one.
                response.headers.add("WWW-Authenticate", 'Basic realm="agentd"')
            return response
        except web.HTTPException as error:
            message = f"{error.reason}: {request.method} {request.path[:200]}"
            code = error.reason.lower().replace(" ", "_")
            response = _json({"error": {"code": code, "message": message}}, error.status)
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
            return response
        except Exception as error:
            if isinstance(damage := runtime.store.health.blamed(error), AgentdError):
                return _failure(runtime, damage)
            log.exception("%s %s failed", request.method, request.match_info.route.resource)
            return _failure(runtime, AgentdError("agentd hit a fault of its own; see its log"))

    app = web.Application(middlewares=[guard], client_max_size=MAX_BODY)
    for name, path in _HOOKS.items():
        resource = app.router.add_resource(path, name=name)
        for method in ("POST", "PUT", "GET", "HEAD"):
            resource.add_route(method, partial(_hook, hooks))
    for name, path in _TOPICS.items():
        resource = app.router.add_resource(path, name=name)
        for method in ("POST", "PUT"):
            resource.add_route(method, partial(_to_topic, hooks))
    return app


def application(runtime: Runtime) -> web.Application:
    hooks = Hooks(runtime)
    app = _base(runtime, hooks, _needs_token)
    app.router.add_get("/metrics", partial(_metrics, runtime))
    app.router.add_get("/healthz", partial(_health, runtime), name="health")
    app.router.add_post(frames.JOIN, partial(_join, runtime.store), name="join")
    app.router.add_get(
        frames.LINK, partial(devices.connect, runtime.db, runtime.links), name="link"
    )
    app.router.add_post("/api/v1/chat/stream", partial(stream_chat, runtime))
    app.router.add_post(
        "/api/v1/loops/{name}/events", partial(_send, runtime.db, hooks), name="send"
    )
    for each in OPERATIONS:
        path = "/api/v1" + pattern(each.path)
        app.router.add_route(each.method, path, partial(_serve, runtime, each))
    return app


def _needs_token(request: web.Request) -> bool:
    if request.match_info.route.name in _OPEN:
        return False
    # The console has a login of its own.
    return request.path not in ("/", "/console") and not request.path.startswith("/console/")


def _worth_logging(record: logging.LogRecord) -> bool:
    """What aiohttp logs of a malformed request quotes it, with its webhook URL or its token."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


@operation("GET", "/openapi.json", "This description", not_in_console="it is for programs")
def description() -> Json:
    from agentd.api import openapi

    return openapi.describe()


async def _serve(
    runtime: Runtime, operation: Operation[..., Any], request: web.Request
) -> web.Response:
    if request.query_string and operation.method != "GET":  # or `?dry_run=true` would not be dry
        raise Invalid("send the fields in a JSON body, not in the query")
    has_body = operation.given and operation.method != "GET"
    most = MAX_CHAT_BODY if operation.given is Said else MAX_BODY
    fields = await _json_body(request, most) if has_body else dict(request.query)
    answer = await operation.perform(runtime, fields, **path_parts(request.match_info))
    return _json(answer, operation.status)


def pattern(path: str) -> str:
    return path.replace("{id}", r"{id:\d{1,18}}")


def path_parts(match: Mapping[str, str]) -> Json:
    return {name: int(text) if name == "id" else text for name, text in match.items()}


async def _join(store: Store, request: web.Request) -> web.Response:
    return _json(await devices.join(store, validated(devices.Join, await _json_body(request))))


async def _metrics(runtime: Runtime, request: web.Request) -> web.Response:
    from agentd.api import metrics

    return metrics.scrape(runtime.db, runtime.settings, runtime.now())


async def _health(runtime: Runtime, request: web.Request) -> web.Response:
    if runtime.store.health.fault:  # anyone may ask, so no path is named
        why = (
            "is damaged" if runtime.store.health.is_damaged else "refuses writes, as on a full disk"
        )
        return _failure(runtime, Transient(f"the database {why}; see `agentd status`"))
    if wrong := troubles(runtime):
        return _failure(runtime, Transient(f"{'; '.join(wrong)}; see agentd's log"))
    return _json({"ok": True})


async def _hook(hooks: Hooks, request: web.Request) -> web.Response:
    match = request.match_info
    path = f"/{match['path']}" if "path" in match else ""
    return await _deliver(hooks, request, match["hook"], await read_body(request), path)


async def _to_topic(hooks: Hooks, request: web.Request) -> web.Response:
    body, hook = await read_body(request), request.match_info.get("hook")
    if not hook:
        with suppress(Invalid):
            hook = fields.get("topic") if isinstance(fields := parse_json(body), dict) else None
    if not isinstance(hook, str) or not re.fullmatch(r"[\w-]{32}", hook, re.ASCII):
        raise NotFound("send to a Loop's URL, or name its last part as ntfy's `topic`")
    # The topic is the Loop's secret address, and must not be stored with the event.
    return await _deliver(hooks, request, hook, body.replace(hook.encode(), b""), "/")


async def _send(db: Db, hooks: Hooks, request: web.Request) -> web.Response:
    loop = loops.webhook_named(db, request.match_info["name"])
    return await _deliver(hooks, request, loop.hook or "", await read_body(request))


async def _deliver(
    hooks: Hooks, request: web.Request, hook: str, body: bytes, path: str = ""
) -> web.Response:
    query = request.query if request.query_string else {}  # even an empty one is slow to parse
    delivery = Delivery(request.headers, query, body, request.method, path)
    new, reply = await hooks.receive(hook, delivery)
    ids, status = [event.id for event in new], 202 if new else 200
    if not reply:
        body = f'{{"events": {ids}}}'.encode()  # a hot path, so no encoder
        return web.Response(body=body, status=status, content_type="application/json")
    if isinstance(answer := reply.answer(ids), str):
        return web.Response(text=answer, status=reply.status or status)
    return _json(answer | {"events": ids}, reply.status or status)


async def stream_chat(
    runtime: Runtime, request: web.Request, shows_alerts: bool = False
) -> web.StreamResponse:
    """JSON lines: {"text"} as the model writes, then the whole reply or an error."""
    said = validated(Said, await _json_body(request, MAX_CHAT_BODY))
    pieces: asyncio.Queue[str | None] = asyncio.Queue()  # bounded by the model's output limit
    talk = chat.converse(runtime, said.text, pieces.put_nowait, shows_alerts, said.decoded())
    turn = asyncio.create_task(talk)
    turn.add_done_callback(lambda _: pieces.put_nowait(None))
    headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    try:
        await response.prepare(request)
        while (text := await pieces.get()) is not None:
            await response.write(f"{_dumps({'text': text})}\n".encode())
        try:
            last = dict(views.reply(turn.result()))
        except AgentdError as error:
            last = _error(runtime, error)
        await response.write(f"{_dumps(last)}\n".encode())
    except ConnectionError:
        pass  # the turn goes on, and its reply becomes a notification
    finally:
        turn.cancel()
    return response


async def read_body(request: web.Request, most: int = MAX_BODY) -> bytes:
    if (request.content_length or 0) > most:
        raise _too_large(most)
    seconds = BODY_DEADLINE * min(most // MAX_BODY, 10)
    try:
        if request.content.is_eof():  # all here already, so there is no wait to limit
            if len(body := request.content.read_nowait()) > most:  # chunked, or compressed
                raise _too_large(most)
            return body
        async with asyncio.timeout(seconds):
            return await request.clone(client_max_size=most).read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(most) from None
    except TimeoutError:
        raise Invalid(f"the body did not arrive within {seconds} seconds") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Invalid("the body is cut short or wrongly encoded") from None


def _too_large(most: int) -> TooLarge:
    return TooLarge(f"the body is larger than {most >> 20} MiB; send less, or a link to the rest")


async def _json_body(request: web.Request, most: int = MAX_BODY) -> Any:
    data = parse_json((await read_body(request, most)) or b"{}")
    if not isinstance(data, dict):
        raise Invalid("the body must be a JSON object")
    return data


def _error(runtime: Runtime, error: AgentdError) -> dict[str, Any]:
    return {"error": {"code": error.code, "message": runtime.secrets.scrub(str(error))}}


def _failure(runtime: Runtime, error: AgentdError) -> web.Response:
    response = _json(_error(runtime, error), error.status)
    if isinstance(error, Unauthorized):
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Transient) and error.retry_after:
        response.headers["Retry-After"] = str(round(error.retry_after.total_seconds()))
    return response


_dumps = json.JSONEncoder(default=datetime.isoformat).encode


def _json(data: Any, status: int = 200) -> web.Response:
    return web.json_response(data, status=status, dumps=_dumps)
