"""Set-up: the model, mail accounts, calendars and chat apps."""

from functools import partial
from typing import Any

from yarl import URL

from agentd import plugins
from agentd.console import forms
from agentd.console.routes import Ask, Form, Part, Query, action, page
from agentd.core.errors import NotFound
from agentd.core.settings import Settings
from agentd.maintenance.operations import reload
from agentd.messaging.operations import list_channels, pair, send_test
from agentd.operation import Operation
from agentd.setup import operations, providers
from agentd.shapes import Json


@page("/setup")
async def setup(ask: Ask, settings: Settings) -> Json:
    channels = (await ask(list_channels))["items"]
    for channel in channels:
        made = plugins.channel(settings.channels[channel["name"]])
        channel["pairs"] = made.listens and not made.owner
    # The rest of a calendar's address may be all that protects it.
    hosts = {name: URL(each.url).host for name, each in settings.calendars.items()}
    return {"settings": settings, "channels": channels, "hosts": hosts}


@page("/setup/model")
async def model(settings: Settings, query: Query) -> Json:
    main, current, name = settings.models.get("main"), "", ""
    if main:
        current, _, name = main.model.partition("/")
        if current == "openai" and main.api_base:
            current = "local"
        elif current not in providers.PROVIDERS:
            current, name = "other", main.model
    provider = query.get("provider")
    if provider not in (*providers.PROVIDERS, "local", "other"):
        provider = current or "anthropic"
    usual = providers.PROVIDERS.get(provider)
    kept = main if provider == current else None
    return {
        "provider": provider,
        "name": name if kept else usual.default.partition("/")[2] if usual else "",
        "address": (kept and kept.api_base) or (providers.OLLAMA if provider == "local" else ""),
        "window": kept.context_tokens if kept and "context_tokens" in kept.model_fields_set else "",
        "prices": (kept.usd_per_million_input, kept.usd_per_million_output)
        if kept
        else (None, None),
        "has_key": bool(kept and kept.api_key),
    }


@page("/setup/mail")
async def mail(settings: Settings, query: Query) -> Json:
    return {"account": _edited(settings.mail, query)}


@page("/setup/calendar")
async def calendar(settings: Settings, query: Query) -> Json:
    account = _edited(settings.calendars, query)
    return {"account": account, "host": account and URL(account.url).host}


@page("/setup/chat")
async def chat(settings: Settings, query: Query) -> Json:
    table = _edited(settings.channels, query) or {}
    kind = table.get("kind") or query.get("kind", "telegram")
    return {"table": table, "kind": kind, "taken": [*settings.channels]}


def _edited(tables: dict[str, Any], query: Query) -> Any:
    if (name := query.get("name")) and name not in tables:
        raise NotFound(f"nothing named {name} is set up any more")
    return tables.get(name or "")


async def _prove(operation: Operation[..., Any], ask: Ask, form: Form) -> Part:
    given = forms.fields(operation, form)
    if "name" in given:
        given["name"] = forms.as_name(given["name"])
    proved = await ask(operation, **given)
    is_chat = operation is operations.set_channel
    # A topic that has just been made is a secret, and is told this once.
    tells_topic = is_chat and given.get("kind") == "ntfy"
    return Part("setup/proved", {**proved, "is_chat": is_chat, "tells_topic": tells_topic})


for _each in (
    operations.set_model,
    operations.set_mail,
    operations.set_calendar,
    operations.set_channel,
):
    action(_each.path, uses=[_each])(partial(_prove, _each))


@action("/setup/channels/{name}/pair", uses=[pair])
async def pair_channel(ask: Ask, name: str) -> Part:
    return Part("setup/code", await ask(pair, name=name))


@action("/setup/channels/{name}/test", uses=[operations.prove_channel, send_test])
async def test_channel(ask: Ask, name: str) -> None:
    await ask(operations.prove_channel, name=name)


@action("/setup/reload", uses=[reload])
async def read_again(ask: Ask) -> Part:
    return Part("setup/reloaded", await ask(reload))
