"""The console's requests: signing in, pages, forms, files and the stream of changes."""

import asyncio
import contextlib
import importlib
import pkgutil
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from yarl import URL

from agentd.api import server
from agentd.console import files, forewarning, forms, guard, hiding, pages, routes
from agentd.console.frame import frame
from agentd.console.render import render
from agentd.core.errors import AgentdError, Invalid, NotFound, Unauthorized, Unwritable
from agentd.documents.operations import export_task
from agentd.maintenance import storage
from agentd.messaging import login
from agentd.operation import Operation, call
from agentd.runtime import Runtime
from agentd.secrets import entrusting
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace

STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
HEARTBEAT, CALM = 20, 0.5  # seconds
_SHOWN = (
    "fault agent.mode alarm usage extension memory example message line.owner "
    "task.state task.progress task.next_step task.questions task.budget task.goal task.resume_at "
    "loop.state loop.last_check event.state run.state action.state approval.state "
    "notification notification.life notification.read notification.state "
    "grant grant.revoked rule token pin device device.folders login login.expires"
)
View = Callable[..., Awaitable[web.StreamResponse]]


async def serve(runtime: Runtime, request: web.Request) -> web.StreamResponse:
    try:
        guard.check_address(URL(login.address(runtime)), URL(runtime.url), request)
        response = await _unless_damaged(runtime, request)
    except AgentdError as error:
        template = "login" if isinstance(error, Unauthorized) else "error"
        template = "notice" if "HX-Request" in request.headers else template
        response = _html(runtime, template, problem=runtime.secrets.scrub(str(error)), code=None)
        response.set_status(error.status)
        if template == "login":
            guard.mark_visitor(URL(login.address(runtime)), request, response)
    if not response.prepared:
        for name, value in guard.HEADERS.items():
            response.headers.setdefault(name, value)
    return response


async def _unless_damaged(runtime: Runtime, request: web.Request) -> web.StreamResponse:
    with runtime.store.health.despite_damage():
        return await _dispatch(runtime, request)
    raise Unwritable("the database cannot be read; it is damaged, or its disk is failing")


async def _dispatch(runtime: Runtime, request: web.Request) -> web.StreamResponse:
    if request.path in ("/", "/console/"):
        return _redirect()
    match = await _router.resolve(request)
    if match.http_exception:
        raise NotFound("the console has no such page")
    view = _views[match.route]
    if view not in (_static, _welcome, _sign_in):
        guard.check_session(runtime.db, runtime.now(), request)
    with entrusting.guarded():
        return await view(runtime, request, **server.path_parts(match))


async def _static(runtime: Runtime, request: web.Request, name: str) -> web.StreamResponse:
    if name not in STATIC:
        raise NotFound("the console has no such file")
    return web.FileResponse(STATIC[name], headers={"Cache-Control": "no-cache"})


async def _welcome(runtime: Runtime, request: web.Request) -> web.Response:
    """Only the button uses the link up, so a chat app's preview does not."""
    response = _html(runtime, "login", problem="", code=request.query.get("code"))
    guard.mark_visitor(URL(login.address(runtime)), request, response)
    return response


async def _sign_in(runtime: Runtime, request: web.Request) -> web.Response:
    """An app on a phone's home screen has no address bar, so the whole link may be pasted."""
    pasted = (await _form(request)).get("code", "")
    code = found[1] if (found := re.search(r"code=([\w-]+)", pasted)) else pasted.strip()
    browser, visitor = request.headers.get("User-Agent", ""), request.cookies.get(guard.VISITOR, "")
    async with runtime.store.write() as tx:
        key = login.redeem(tx, code, browser, visitor)
    guard.remember(URL(login.address(runtime)), response := _redirect(), key)
    return response


async def _page(
    gather: routes.Handler, runtime: Runtime, request: web.Request, **parts: Any
) -> web.Response:
    shown = await call(runtime, gather, ask=partial(_ask, runtime), query=request.query, **parts)
    if isinstance(shown, routes.Download):
        return web.Response(body=shown.content, headers=files.as_download(shown.name))
    return _html(
        runtime,
        routes.template_of(gather),
        **shown | frame(runtime.db),
        outage=storage.problem(runtime),
        here=str(request.rel_url),
        query=request.query,
        csrf=guard.csrf_token(request),
        session=guard.check_session(runtime.db, runtime.now(), request).id,
    )


async def _operate(
    operation: Operation[..., Any], runtime: Runtime, request: web.Request, **parts: Any
) -> web.Response:
    await _ask(runtime, operation, **forms.fields(operation, await _form(request)) | parts)
    return _changed()


async def _act(
    action: routes.Action, runtime: Runtime, request: web.Request, **parts: Any
) -> web.Response:
    given = {"ask": partial(_ask, runtime), "query": request.query, "form": await _form(request)}
    match await call(runtime, action.handler, **given, **parts):
        case routes.Go(url):
            return web.Response(headers={"HX-Redirect": url})
        case routes.Part(template, values):
            return _html(runtime, template, **values)
        case _:
            return _changed()


async def _ask(
    runtime: Runtime,
    operation: Operation[..., Any],
    body: dict[str, Any] | None = None,
    /,
    **fields: Any,
) -> Any:
    """`body` is for fields that may be called like a part of the path."""
    hiding.require_whole(fields | (body or {}))
    await forewarning.before(runtime, operation, fields)
    path = {name: fields.pop(name) for name in [*fields] if f"{{{name}}}" in operation.path}
    return await operation.perform(runtime, fields | (body or {}), **path)


def _changed() -> web.Response:
    return web.Response(status=204, headers={"HX-Trigger": "changed"})


async def _file(runtime: Runtime, request: web.Request, name: str) -> web.StreamResponse:
    """Always a download, since the model may have written it."""
    folder = workspace(runtime.home, routes.addressed(runtime.db, Task, name))
    path = files.find(folder, request.query.get("path", ""))
    return web.FileResponse(path, headers=files.as_download(path.name))


async def _export(runtime: Runtime, request: web.Request, name: str) -> web.Response:
    task = routes.addressed(runtime.db, Task, name)
    packed = await _ask(runtime, export_task, name=f"#{task.id}")
    archive = await asyncio.to_thread(files.taken, Path(packed["file"]), packed["left_out"])
    headers = files.as_download(f"{task.name}.zip")
    return web.Response(body=archive, headers=headers)


async def _changes(runtime: Runtime, request: web.Request) -> web.StreamResponse:
    """Server-sent events that say only that something changed. They end with the session."""
    headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no", **guard.HEADERS}
    response = web.StreamResponse(headers=headers)
    with (
        runtime.store.hints.of(_SHOWN.split()) as hint,
        contextlib.suppress(ConnectionError, Unauthorized),
    ):
        await response.prepare(request)
        hint.set()  # for what happened since the page was made
        while True:
            changed = hint.is_set()
            hint.clear()
            await response.write(b"data: changed\n\n" if changed else b":\n\n")
            guard.check_session(runtime.db, runtime.now(), request)
            await asyncio.sleep(CALM)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT):
                    await hint.wait()
    return response


async def _form(request: web.Request) -> routes.Form:
    try:
        text = (await server.read_body(request)).decode()
        return URL.build(query_string=text, encoded=True).query
    except ValueError:
        raise Invalid("the form is wrongly encoded; reload the page") from None


def _html(runtime: Runtime, template: str, /, **values: Any) -> web.Response:
    page = render(runtime.settings, runtime.now(), template, **values)
    body = hiding.in_page(page, runtime.secrets.scrub).encode(errors="replace")
    return web.Response(body=body, content_type="text/html", charset="utf-8")


def _redirect() -> web.Response:
    return web.Response(status=303, headers={"Location": "/console"})


for _section in pkgutil.iter_modules(pages.__path__, f"{pages.__name__}."):
    importlib.import_module(_section.name)

_TABLE: list[tuple[str, str, View]] = [
    ("GET", "/static/{name}", _static),
    ("GET", "/login", _welcome),
    ("POST", "/login", _sign_in),
    ("GET", "/changes", _changes),
    ("POST", "/chat", partial(server.stream_chat, shows_alerts=True)),
    ("GET", "/tasks/{name}/file", _file),
    ("GET", "/tasks/{name}/export", _export),
    *(("GET", path, partial(_page, gather)) for path, gather in routes.PAGES.items()),
    *(("POST", path, partial(_act, each)) for path, each in routes.ACTIONS.items()),
    *(("POST", path, partial(_operate, each)) for path, each in forms.offered().items()),
]
_router = web.UrlDispatcher()
_views = {
    _router.add_route(method, "/console" + server.pattern(path), view): view
    for method, path, view in _TABLE
}
