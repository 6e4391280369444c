"""The steps of set-up that write config.toml. What fails its proof is not saved."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from typing import Any

from agentd import plugins
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import AgentdError, Invalid
from agentd.core.services import Services
from agentd.core.settings import ModelSettings, Settings
from agentd.models import figures
from agentd.setup import probes, providers
from agentd.setup.asking import Unattended
from agentd.setup.chats import CHATS, Form
from agentd.setup.editing import Edit
from agentd.setup.providers import Offered
from agentd.support.text import one_line, sentence

Proof = Callable[[Services], Awaitable[str]]
SMALLEST_WINDOW = 4000
SMALL_MODEL = {"prompt": "lean", "temperature": 0.2}
# What is true of one model on one server.
_FIGURES = (
    *("usd_per_million_input", "usd_per_million_output"),
    *("usd_per_million_cache_read", "usd_per_million_cache_write"),
    *("context_tokens", "max_output_tokens", "prompt", "temperature", "effort"),
)


class Steps:
    def __init__(self, home: Home, ask: Unattended) -> None:
        self.home, self.ask, self.prober = home, ask, probes.Prober(home)
        self.say = ask.say

    @property
    def settings(self) -> Settings:
        return load_settings(self.home.config)

    def tried(self, edit: Edit) -> Settings:
        """The settings that would result. Nothing is contacted with settings from elsewhere."""
        return edit.tried(self.home)

    def chosen(self, default: str, base: str, key: str | None) -> str:
        """One of the models that are listed now. A local server's `default` is only a prefix."""
        provider, _, usual = default.partition("/")
        today = datetime.now(self.settings.zone).date()
        like = self.tried(self.model_edit(default, base, key)).models["main"]
        try:
            offered = self.offered(like)
        except AgentdError as error:
            if not usual:
                raise
            self.say(f"The models could not be listed: {error}")
            offered = {}
        if offered:
            self.ask.aside("\n".join(["On offer now:", *providers.menu(like, offered, today)]))
        if not usual or providers.availability(like, offered, today).state != "ok":
            default = next(iter(offered)) if len(offered) == 1 else ""
        if not (name := self.ask.text("The model", default)):
            hint = ", and check that the address ends in /v1" if not offered and not usual else ""
            hint += f"; it offers {one_line(', '.join(offered), 600)}" if offered else ""
            raise Invalid(f"name the model (--model){hint}")
        is_whole = name.startswith(f"{provider}/") and f"{provider}/{name}" not in offered
        return name if is_whole else f"{provider}/{name}"

    def offered(self, model: ModelSettings) -> Offered:
        return asyncio.run(self.prober.run(self.settings, partial(probes.offered, model)))

    def model_edit(self, name: str, base: str | None, key: str | None) -> Edit:
        old = self.settings.models.get("main")
        stale = dict.fromkeys(_outdated(old, name, base, key) if old else (), "")
        return Edit("models", "main", {"model": name, "api_base": base, "api_key": key} | stale)

    def save_model(self, edit: Edit) -> None:
        old, settings = self.settings.models.get("main"), self.tried(edit)
        model = settings.models["main"]
        if old and (dropped := sorted(old.model_fields_set - model.model_fields_set)):
            self.say(f"Leaving out {', '.join(dropped)}: the model or its server has changed.")
        self.ask.aside(f"Giving {model.model} a job of three steps. This spends a few tokens.")
        self._try(settings, partial(probes.model, model))
        offered: Offered = {}
        with suppress(AgentdError):  # the findings say what stays unknown
            offered = self.offered(model)  # only now has Ollama loaded the model
        window = offered.get(model.model, figures.UNKNOWN).context_tokens
        if window and figures.self_hosted(model):
            keys = _fitted(model, window)
            chosen = (f"{key} = {value!r}" for key, value in keys.items() if value)
            self.ask.aside(f"Setting {', '.join(chosen)}.")
            edit = edit._replace(keys={**edit.keys, **keys})
            model = self.tried(edit).models["main"]
        for name, found in providers.findings(model, offered, settings).items():
            fix = f" Fix: {found.fix}." if found.fix else ""
            self.say(f"{sentence(name)}: {found.detail}.{fix}")
        self.save(edit)

    def mail_name(self, address: str) -> str:
        """That of the account which has the address, or else one from its domain."""
        if not (domain := re.fullmatch(r"[^@\s]+@([\w-]+)[\w.-]*", address)):
            raise Invalid("write a mail address, like me@example.org")
        accounts = self.settings.mail.items()
        same = (name for name, each in accounts if each.address.lower() == address.lower())
        return next(same, domain[1].lower())

    def save_mail(self, name: str, keys: dict[str, Any]) -> None:
        self.save(Edit("mail", name, keys), partial(probes.mail_both_ways, name))

    def save_calendar(self, name: str, keys: dict[str, Any]) -> None:
        self.save(Edit("calendars", name, keys), partial(probes.calendar, name))

    def save_channel(self, name: str, form: Form) -> None:
        CHATS[form.keys["kind"]](form)
        settings = self.tried(edit := Edit("channels", name, form.keys))
        asyncio.run(self.prober.run(settings, plugins.channel(settings.channels[name]).check))
        self.save(edit)

    def channel_name(self, given: str | None, kind: str, guest: bool) -> str:
        """Of a new table, or of one that is as much the owner's as the new settings are."""
        tables = self.settings.channels
        alike = [n for n, t in tables.items() if (t["kind"], bool(t.get("guest"))) == (kind, guest)]
        if guest and not (given := given or self.ask.text("A name for the guest's channel")):
            raise Invalid("name the guest's channel (--chat-name)")
        name = given or next(iter(alike), kind)
        if name in tables and name not in alike:
            is_guest = tables[name].get("guest")
            what = f"{'a guest' if is_guest else 'the owner'}'s, of the kind {tables[name]['kind']}"
            raise Invalid(f"[channels.{name}] is {what}; choose another name with --chat-name")
        return name

    def hold(self, name: str, value: str) -> str:
        """Under a name that is free, since another table may rely on the stored secret."""
        stem, taken = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:100], self.taken()
        names = (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 2)))
        for reference in (f"secret:{name}" for name in names):
            if reference[7:] not in taken or self._holds(reference, value):
                break
        self.prober.unproven[reference] = value
        return reference

    def taken(self) -> set[str]:
        return {*self.prober.secrets.names()}

    def _holds(self, reference: str, value: str) -> bool:
        try:
            return asyncio.run(self.prober.secrets.resolve(reference)) == value
        except AgentdError:
            return False

    def _try(self, settings: Settings, proof: Proof) -> None:
        self.say(f"It works: {asyncio.run(self.prober.run(settings, proof))}.")

    def save(self, edit: Edit, proof: Proof | None = None) -> None:
        settings, store = self.tried(edit), self.prober.secrets
        if proof:
            self._try(settings, proof)
        before = store.names()
        with ExitStack() as undoing:
            for reference, value in self.prober.unproven.items():
                place = asyncio.run(store.set(name := reference.removeprefix("secret:"), value))
                self.ask.aside(f"Stored {reference} in {place}.")
                if name not in before:
                    undoing.callback(self._forget, name)
            edit.save(self.home)
            undoing.pop_all()
        self.ask.aside(f"Saved [{edit.section}.{edit.name}] in {self.home.config}")

    def _forget(self, name: str) -> None:
        with suppress(AgentdError, OSError):  # why nothing was saved is what the owner needs
            asyncio.run(self.prober.secrets.delete(name))


def _outdated(old: ModelSettings, name: str, base: str | None, key: str | None) -> list[str]:
    """The keys to remove. Above all, one server's key must not be sent to another."""
    moved = name.partition("/")[0] != old.model.partition("/")[0]
    elsewhere = moved or base not in (None, old.api_base or "")
    stale = {
        "api_base": moved and base is None,
        "api_key": elsewhere and not key,
        **dict.fromkeys(_FIGURES, elsewhere or name != old.model),
    }
    return [key for key in stale if stale[key]]


def _fitted(model: ModelSettings, window: int) -> dict[str, object]:
    """The keys that suit the window which the owner's server really has."""
    if window < SMALLEST_WINDOW:
        raise Invalid(f"the server holds only {window:,} tokens; {providers.ENLARGE}")
    keys: dict[str, object] = {"context_tokens": window}
    if window < figures.SMALL_WINDOW:
        keys |= {k: value for k, value in SMALL_MODEL.items() if k not in model.model_fields_set}
    elif model.context_tokens < figures.SMALL_WINDOW:
        keys["prompt"] = ""  # the window has grown
    return keys
