"""One request to a role's model or its fallbacks, counted before it is made."""

import asyncio
import json
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from agentd import plugins
from agentd.config.home import Home
from agentd.core import messages
from agentd.core.errors import AgentdError, Permanent, Transient
from agentd.core.settings import ModelSettings, Settings
from agentd.messaging import alarms, phone
from agentd.messaging.retries import Backoff
from agentd.models import allowances, budget, figures, images
from agentd.models.contract import BrokenOff, ContextOverflow, Message, Rejected, Reply, Request
from agentd.models.routes import Route
from agentd.models.rows import Purse, Usage
from agentd.runs import lifecycle
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.support.clock import is_within
from agentd.support.text import one_line
from agentd.tasks.rows import Task

log = logging.getLogger(__name__)

FIRST_RETRY, TIME_BEFORE_NOTICE = timedelta(seconds=1), timedelta(minutes=1)
# With this growth, a wait is about half as long as the outage has been.
BACKOFF = Backoff(FIRST_RETRY, timedelta(minutes=5), growth=1.5, tell_after=5)
FIGURES_LAST, LISTING_SECONDS = timedelta(minutes=10), 10


class Purpose(NamedTuple):
    """What a call is booked to."""

    role: str = "main"
    run: int | None = None
    task: int | None = None
    loop: int | None = None
    chat: bool = False
    model: str = ""  # a [models] table to use in place of the role's


class Answer(NamedTuple):
    reply: Reply
    usage: Usage


def settings_for(runtime: Runtime, role: str) -> ModelSettings:
    return runtime.model_settings(_chain(runtime.settings, runtime.home, role)[0])


async def warm(runtime: Runtime) -> None:
    if "main" in runtime.settings.models:
        await _route(runtime, "main").model.warm()


async def complete(
    runtime: Runtime,
    purpose: Purpose,
    request: Request,
    on_text: Callable[[str], None] = lambda _: None,
) -> Answer:
    """Try each model once. A `Transient` says when to come back; nothing here sleeps."""
    request = _without_secrets(request, runtime.secrets.scrub)
    errors: list[AgentdError] = []
    for name in _chain(runtime.settings, runtime.home, purpose.model or purpose.role):
        if name not in runtime.settings.models:  # a reload took it away during the last attempt
            continue
        route = _route(runtime, name)
        if not route.error or (route.until and route.until <= runtime.now()):
            try:
                if answer := await _attempt(runtime, name, purpose, request, on_text):
                    return answer
            except (Rejected, budget.OverBudget) as error:
                errors.append(error)
                continue
        if route.until:
            errors.append(Transient(str(route.error), route.until - runtime.now()))
        else:
            errors.append(Permanent(str(route.error)))
    passing = [error for error in errors if isinstance(error, Transient)]
    # The cap resets by itself, so it is worth waiting for even if an earlier model is broken.
    lasting = next((error for error in errors if isinstance(error, budget.OverBudget)), errors[0])
    raise min(passing, key=lambda error: error.retry_after or timedelta(0), default=lasting)


def estimate(request: Request) -> int:
    """Tokens, on the high side for English and about right for code and other scripts."""
    tools = json.dumps([vars(tool) for tool in request.tools], separators=(",", ":"))
    return len(tools) // 4 + sum(map(weight, request.messages))


def weight(message: Message) -> int:
    texts = (message.text, *(call.arguments for call in message.calls))
    words = sum(8 + len(text.encode(errors="replace")) // 3 for text in texts)
    return words + images.TOKENS * len(message.images)


def _without_secrets(request: Request, scrub: Callable[[str], str]) -> Request:
    """Rows may be older than a secret, and events are stored as they came."""
    messages = [replace(message, text=scrub(message.text)) for message in request.messages]
    return replace(request, messages=messages)


def _chain(settings: Settings, home: Home, role: str) -> list[str]:
    models = settings.models
    name = role if role in models else "main"
    if name not in models:
        fix = f"run `agentd setup` or add [models.main] to {home.config}"
        raise Permanent(f"no model is configured; {fix}")
    return [name, *models[name].fallbacks]


def _route(runtime: Runtime, name: str) -> Route:
    if name not in runtime.routes:
        model = plugins.model(runtime.model_settings(name), runtime.services())
        runtime.routes[name] = Route(runtime.settings.models[name], model)
    return runtime.routes[name]


async def _attempt(
    runtime: Runtime, name: str, purpose: Purpose, request: Request, on_text: Callable[[str], None]
) -> Answer | None:
    """None if the model has failed, which its Route then records."""
    route = _route(runtime, name)
    blind = bool(images.of(request)) and figures.is_blind(route.settings, route.served)
    if blind:
        request = images.without(request, lambda _: True, "this model cannot see")
    settings, tokens, failures = route.settings, estimate(request), route.failures
    if _exceeds(route, tokens) and _fresh(runtime.now(), route):
        # Ollama would drop the oldest messages, and answer all the same.
        raise ContextOverflow(
            f"the request exceeds the {route.served.context_tokens:,} tokens that the server of "
            f"{settings.model} holds; give it a larger window (in Ollama, OLLAMA_CONTEXT_LENGTH)"
        )
    usage = await _book(runtime, route, purpose, tokens)
    try:
        with runtime.traces.chat(usage, request) as answered:
            answered(reply := await route.model.complete(request, on_text))
    except AgentdError as error:
        async with runtime.store.write() as tx:
            used = _used(route, error.so_far, tokens) if isinstance(error, BrokenOff) else None
            allowances.correct(tx, usage, *(used or (0, 0, 0)))
        if isinstance(error, Rejected) and await _learn(runtime, route):
            raise Transient(str(error), FIRST_RETRY) from None  # the next has the right limits
        if isinstance(error, Rejected) or not isinstance(error, Transient | Permanent):
            raise  # this request is at fault
        if runtime.routes.get(name) is not route:  # reloaded: the new one is not to blame
            raise Transient(str(error), FIRST_RETRY) from None
        async with runtime.store.write() as tx:
            _trip(tx, name, route, error, is_first=route.failures == failures)
        return None
    recovered = route.failures > 0
    route.failures, route.error = 0, None
    async with runtime.store.write(usage.id) as tx:
        read, written, usd = _used(route, reply, tokens)
        allowances.correct(tx, usage, read, written, usd)
        route.priced = usd is not None
        told = alarms.clear(tx, alarms.of_model(name), f"The model {settings.model} works again.")
        if told or recovered:
            lifecycle.retry_delayed(tx)
    if not _fresh(runtime.now(), route):
        await _learn(runtime, route)
        route.asked = runtime.now()
    if _exceeds(route, tokens):  # so this answers only a part of the request
        raise Transient(f"{settings.model} has a smaller window than expected", FIRST_RETRY)
    return Answer(replace(reply, blind=blind or reply.blind), usage)


def _exceeds(route: Route, tokens: int) -> bool:
    return tokens > (route.served.context_tokens or tokens)


def _fresh(now: datetime, route: Route) -> bool:
    return is_within(FIGURES_LAST, route.asked, now)


async def _learn(runtime: Runtime, route: Route) -> bool:
    """Ask the server about a model that litellm's list lacks. Returns whether its limits changed.

    This follows a call, because Ollama tells the window only of a model that it has loaded.
    """
    settings = route.settings
    if figures.listed(settings).context_tokens:
        return False
    try:
        async with asyncio.timeout(LISTING_SECONDS):
            served = (await route.model.offered()).get(settings.model, figures.UNKNOWN)
    except (AgentdError, TimeoutError) as error:
        log.warning("the limits of %s could not be read: %r", settings.model, error)
        return False
    before = figures.resolved(settings, route.served)
    if served != figures.UNKNOWN:
        route.served = served
    if (now := figures.resolved(settings, route.served)) == before:
        return False
    log.info("%s has a window of %s tokens", settings.model, served.context_tokens)
    route.model = plugins.model(now, runtime.services())
    return True


def _used(route: Route, reply: Reply, estimated: int) -> tuple[int, int, float | None]:
    """The tokens read and written, and their cost."""
    read = estimated if reply.input_tokens is None else reply.input_tokens
    written = weight(reply.message) if reply.output_tokens is None else reply.output_tokens
    # A stated 0 proves nothing: a gateway says so of what is billed to the owner's key elsewhere.
    if reply.usd and route.settings.usd_per_million_input is None:
        return read, written, reply.usd
    prices = figures.prices(route.settings, route.served, read)
    cached = reply.cache_read_tokens, reply.cache_write_tokens
    return read, written, figures.cost(prices, read, written, *cached)


async def _book(runtime: Runtime, route: Route, purpose: Purpose, tokens: int) -> Usage:
    prices = figures.prices(route.settings, route.served, tokens)
    usage = Usage(
        role=purpose.role,
        model=route.settings.model,
        run=purpose.run,
        task=purpose.task,
        loop=purpose.loop,
        input_tokens=tokens,
        output_tokens=0,
        usd=figures.cost(prices, tokens, 0),
    )
    async with runtime.store.write(purpose.run or purpose.loop) as tx:
        task = tx.get(Task, purpose.task) if purpose.task else None
        allowances.require_room(tx, task)
        purse: Purse | budget.OverBudget = "cap"
        # The price of a model that the settings do not price may still come with its answer.
        if allowances.pays(tx, task, priced=usage.usd is not None or route.priced):
            purse = "allowance"
        elif figures.cost(prices, 1, 1) != 0:  # a free model is never held
            purse = budget.purse(tx, runtime.settings, purpose.role, purpose.chat)
        if not isinstance(purse, budget.OverBudget):
            usage.purse = purse
            return allowances.book(tx, usage)
    raise purse


def _trip(tx: Tx, name: str, route: Route, error: Transient | Permanent, is_first: bool) -> None:
    """Leave the model alone for a while, or until the owner acts.

    Calls that were under way together fail together. Only the first counts, and sets the wait.
    """
    model, alarm = route.settings.model, alarms.of_model(name)
    message = one_line(tx.scrubbed(str(error)), 500)
    since = min(route.since, tx.now) if route.failures and route.since else tx.now
    route.since, route.asked = since, None  # the server may come back with another window
    if is_first or not route.failures:
        route.failures += 1
    if isinstance(error, Permanent):
        route.error, route.until = Permanent(message), None
        fix = "Once that is fixed, run `agentd resume`."
        text = f"The model {model} cannot be used: {message}. Nothing is lost. {fix}"
        told = messages.Message(plain=text, buttons=[phone.RESUME])
        alarms.sound(tx, alarm, told, lasting=True)
    elif is_first or not route.error:
        text = f"The model {model} is failing: {message}. Nothing is lost; agentd keeps trying."
        is_brief = tx.now - since < TIME_BEFORE_NOTICE
        route.error = Transient(message)
        route.until = BACKOFF.failed(tx, alarm, route.failures, error, text, quietly=is_brief)
    elif route.until and error.retry_after:
        route.until = max(route.until, tx.now + error.retry_after)
