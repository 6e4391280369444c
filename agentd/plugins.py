"""Kinds, models and tools are found by entry point, built in or not, and load on first use."""

import inspect
import json
import logging
from functools import cache
from importlib import resources
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

from agentd.core.channels import Channel
from agentd.core.errors import Invalid
from agentd.core.kinds import Kind
from agentd.core.services import Services
from agentd.core.settings import ModelSettings, Settings
from agentd.core.tools import Tool
from agentd.models.contract import Model

log = logging.getLogger(__name__)


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"agentd.{group}")}


@cache
def _load(group: str, name: str) -> Any:
    return _installed(group)[name].load()


def names(group: str) -> list[str]:
    return sorted(_installed(group))


def kind(name: str) -> type[Kind]:
    if name not in _installed("kinds"):
        raise Invalid(f"kind: there is no {name!r}; use one of {', '.join(names('kinds'))}")
    return cast(type[Kind], _load("kinds", name))


@cache
def kind_manuals() -> dict[str, dict[str, Any]]:
    """What the model is told of each kind. A package can ship that as `kinds.json`, as the built-in
    one does, so that a kind which nobody uses is never imported."""
    manuals = {}
    for name in names("kinds"):
        try:
            shipped = _shipped(_installed("kinds")[name].module)
            manuals[name] = shipped.get(name) or manual(kind(name))
        except Exception:  # a broken plug-in must not take chat with it
            log.exception("the kind %s cannot be loaded", name)
    return manuals


def manual(kind: type[Kind]) -> dict[str, Any]:
    schema = kind.model_json_schema()
    about = " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())
    shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"about": about, "options": schema["properties"], **shared}


def _shipped(module: str) -> dict[str, Any]:
    package = module.rpartition(".")[0]
    if package and (file := resources.files(package) / "kinds.json").is_file():
        return dict(json.loads(file.read_bytes()))
    return {}


def traits(name: str) -> type[Kind]:
    """For a stored Loop's class attributes. If its plug-in is gone, its checks say so, and the
    defaults let its events, and everyone else's, be delivered."""
    try:
        return kind(name)
    except (Invalid, ImportError):
        return Kind


def is_punctual(name: str, options: dict[str, Any]) -> bool:
    return traits(name).is_punctual(options)


def channel(table: dict[str, Any]) -> Channel:
    """From a `[channels.NAME]` table. Raises pydantic's error for a wrong key."""
    fields = {key: value for key, value in table.items() if key != "kind"}
    return channel_kind(table["kind"]).model_validate(fields)


def channel_kind(name: str) -> type[Channel]:
    return cast(type[Channel], _load("channels", name))


class Tools(NamedTuple):
    usable: list[type[Tool]]
    broken: dict[str, str]  # what went wrong, by the entry point's name


def tools_for(settings: Settings) -> Tools:
    """Without the large built-in ones that have no account to work on, which stay unloaded."""
    accounts = {"forge": settings.forges, "mail": settings.mail}
    return tools(*(name for name in accounts if not accounts[name]))


@cache
def tools(*left_out: str) -> Tools:
    """A plug-in that cannot be loaded must not take chat with it."""
    found = Tools([], {})
    for name in names("tools"):
        if name in left_out:
            continue
        try:
            found.usable.extend(_load("tools", name))
        except Exception as error:
            log.exception("the tool plug-in %s cannot be loaded", name)
            found.broken[name] = f"{type(error).__name__}: {error}"
    return found


def model(settings: ModelSettings, services: Services) -> Model:
    return cast(Model, _load("models", _connector(settings))(settings, services))


def _connector(settings: ModelSettings) -> str:
    provider, url = settings.model.partition("/")[0], urlsplit(settings.api_base or "")
    if provider == "openai" and settings.api_base:
        host = f".{url.hostname}"
        if host.endswith(".api.openai.com") or url.path.rstrip("/").endswith("/responses"):
            return "openai"
        return "openrouter" if host.endswith(".openrouter.ai") else "direct"
    return provider if provider in ("anthropic", "gemini", "openai", "openrouter") else "litellm"
