"""One request to a role's model or its fallbacks, counted before it is made."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from agentd import plugins
from agentd.core.errors import AgentdError, Permanent, Transient
from agentd.core.models import Message, Model, Rejected, Reply, Request
from agentd.core.rows import Alarm, Task, Usage
from agentd.core.settings import ModelSettings
from agentd.core.text import one_line
from agentd.core.units import backoff
from agentd.models import allowances, budget
from agentd.runtime import Runtime
from agentd.store import alarms, runs

FAILURES_BEFORE_NOTICE = 5
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=1), timedelta(minutes=10)
_FIX = "Once that is fixed, run `agentd resume`."
# An alarm's text follows the latest error. What the owner was told is in its journal entry.
_TOLD = "EXISTS (SELECT 1 FROM journal WHERE id = alarm.id AND instr(what, ?))"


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


@dataclass
class Route:
    """A model and its circuit breaker."""

    model: Model
    priced: bool = True  # until an answer comes with no price
    failures: int = 0
    error: AgentdError | None = None  # while there is one, the model is left alone
    until: datetime | None = None  # or, with None, until the owner acts


def settings_for(runtime: Runtime, role: str) -> ModelSettings:
    return runtime.settings.models[_chain(runtime, role)[0]]


def forgive(runtime: Runtime) -> None:
    """The owner is here and may have fixed something, so every model gets another try."""
    for route in runtime.routes.values():
        route.error = None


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
    errors: list[AgentdError] = []
    for name in _chain(runtime, purpose.model or purpose.role):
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
    return sum(8 + len(text.encode(errors="replace")) // 3 for text in texts)


def _chain(runtime: Runtime, role: str) -> list[str]:
    models = runtime.settings.models
    name = role if role in models else "main"
    if name not in models:
        raise Permanent(f"no model is configured; add [models.main] to {runtime.home.config}")
    return [name, *models[name].fallbacks]


def _route(runtime: Runtime, name: str) -> Route:
    if name not in runtime.routes:
        model = plugins.model(runtime.settings.models[name], runtime.services())
        runtime.routes[name] = Route(model)
    return runtime.routes[name]


async def _attempt(
    runtime: Runtime, name: str, purpose: Purpose, request: Request, on_text: Callable[[str], None]
) -> Answer | None:
    """None if the model has failed, which its Route then records."""
    settings, route = runtime.settings.models[name], _route(runtime, name)
    usage = await _book(runtime, settings, route, purpose, estimate(request))
    try:
        with runtime.traces.chat(usage, request) as answered:
            answered(reply := await route.model.complete(request, on_text))
    except AgentdError as error:
        async with runtime.store.write() as tx:
            allowances.correct(tx, usage, 0, 0, 0)
        if isinstance(error, Rejected) or not isinstance(error, Transient | Permanent):
            raise  # this request is at fault
        if runtime.routes.get(name) is not route:  # reloaded: the new one is not to blame
            raise Transient(str(error), FIRST_RETRY) from None
        await _trip(runtime, name, error)
        return None
    route.failures, route.error = 0, None
    async with runtime.store.write(usage.id) as tx:
        read = usage.input_tokens if reply.input_tokens is None else reply.input_tokens
        written = weight(reply.message) if reply.output_tokens is None else reply.output_tokens
        usd = price(settings, read, written) if reply.usd is None else reply.usd
        allowances.correct(tx, usage, read, written, usd)
        route.priced = usd is not None
        if alarms.clear(tx, alarms.of_model(name), f"The model {settings.model} works again."):
            runs.retry_delayed(tx)
    return Answer(reply, usage)


async def _book(
    runtime: Runtime, settings: ModelSettings, route: Route, purpose: Purpose, tokens: int
) -> Usage:
    usage = Usage(
        role=purpose.role,
        model=settings.model,
        run=purpose.run,
        task=purpose.task,
        loop=purpose.loop,
        input_tokens=tokens,
        output_tokens=0,
        usd=price(settings, tokens, 0),
    )
    async with runtime.store.write(purpose.run or purpose.loop) as tx:
        task = tx.get(Task, purpose.task) if purpose.task else None
        allowances.require_room(tx, task)
        purse: budget.Purse | budget.OverBudget = "cap"
        # The price of a model that the settings do not price may still come with its answer.
        if allowances.pays(tx, task, priced=usage.usd is not None or route.priced):
            purse = "allowance"
        elif price(settings, 1, 1) != 0:  # a free model is never held
            purse = budget.purse(runtime, tx, purpose.role, purpose.chat)
        if not isinstance(purse, budget.OverBudget):
            usage.purse = purse
            return allowances.book(tx, usage)
    raise purse


def price(settings: ModelSettings, read: int, written: int) -> float | None:
    if settings.usd_per_million_input is None or settings.usd_per_million_output is None:
        return None
    return (read * settings.usd_per_million_input + written * settings.usd_per_million_output) / 1e6


async def _trip(runtime: Runtime, name: str, error: Transient | Permanent) -> None:
    route, model = _route(runtime, name), runtime.settings.models[name].model
    message = one_line(runtime.secrets.scrub(str(error)), 500)
    route.failures, route.error, route.until = route.failures + 1, type(error)(message), None
    if isinstance(error, Transient):
        wait = backoff(route.failures, FIRST_RETRY, LONGEST_RETRY)
        route.until = runtime.now() + max(wait, error.retry_after or wait)
        if route.failures < FAILURES_BEFORE_NOTICE:
            return
        text = f"The model {model} is failing: {message}. Nothing is lost; agentd keeps trying."
    else:
        text = f"The model {model} cannot be used: {message}. Nothing is lost. {_FIX}"
    async with runtime.store.write() as tx:
        key = alarms.of_model(name)
        if _FIX in text and tx.count(Alarm, f"key = ? AND NOT {_TOLD}", key, _FIX):
            alarms.clear(tx, key)  # the owner has heard that it keeps trying
        alarms.sound(tx, key, text)
