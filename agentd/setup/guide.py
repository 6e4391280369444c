"""The steps of `agentd setup` that write config.toml. What fails its proof is not saved."""

import asyncio
import os
import re
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

from agentd import plugins
from agentd.config.accounts import CalendarSettings, MailSettings
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fields import validated
from agentd.core.services import Services
from agentd.core.settings import ModelSettings, Settings
from agentd.models import figures
from agentd.setup import probes, providers
from agentd.setup.asking import Unattended
from agentd.setup.chats import CHATS, Form
from agentd.setup.editing import Edit
from agentd.setup.providers import PROVIDERS, Offered

OLLAMA = "http://127.0.0.1:11434/v1"
SMALLEST_WINDOW = 4000
SMALL_MODEL = {"prompt": "lean", "temperature": 0.2}
# What is true of one model on one server.
_FIGURES = (
    *("usd_per_million_input", "usd_per_million_output"),
    *("usd_per_million_cache_read", "usd_per_million_cache_write"),
    *("context_tokens", "max_output_tokens", "prompt", "temperature", "effort"),
)
_SWITCHES = {"true": True, "false": ""}  # a key that is off is left out


class Guide:
    def __init__(self, home: Home, ask: Unattended) -> None:
        self.home, self.ask, self.prober = home, ask, probes.Prober(home)
        self.added = ""  # the channel that was saved
        self.say = ask.say

    @property
    def settings(self) -> Settings:
        return load_settings(self.home.config)

    def model(self, args: Namespace) -> None:
        old = self.settings.models.get("main")
        name, base, key = args.model, args.api_base, args.api_key
        if name is None and base is None and key is None:
            if not self.ask.present or (old and self.ask.yes(f"Keep the model {old.model}?")):
                return
            found = next((n for n, each in PROVIDERS.items() if os.environ.get(each.variable)), "")
            question = "Model: a provider's key, a local server, or none?"
            match self.ask.choice(question, ("key", "local", "none"), "key" if found else "none"):
                case "none":
                    return
                case "local":
                    base = self.ask.text("The server's address", OLLAMA)
                    key = self._secret(None, "model", "Its key, or Enter for none")
                case "key":
                    base, (name, key) = "", self._hosted(found)
        elif name == "none":
            return
        elif key:
            key = self._secret(key, "model", "The API key")
        if name in PROVIDERS:
            base = base or ""
            name = self._chosen(PROVIDERS[name].default, base, key)
        elif base:
            name = self._served(name, base, key) if name else self._chosen("openai/", base, key)
        if not (name := name or (old and old.model)):
            raise Invalid(f"name the model, like {providers.EXAMPLE} (--model)")
        self._prove(self._edit(name, base, key))

    def _hosted(self, found: str) -> tuple[str, str | None]:
        """The provider or, of any other, the model; and the key."""
        name = self.ask.choice("The provider", (*PROVIDERS, "other"), found or "anthropic")
        if name == "other":
            name = self.ask.text("The model, as PROVIDER/NAME")
        variable = PROVIDERS[name].variable if name in PROVIDERS else ""
        # It is copied, since a service does not get this shell's variables.
        if os.environ.get(variable) and self.ask.yes(f"Copy {variable} to the secret store?"):
            return name, self._hold("model", os.environ[variable])
        return name, self._secret(None, "model", "The API key")

    def _chosen(self, default: str, base: str, key: str | None) -> str:
        """One of the models that are listed now. A local server's `default` is only a prefix."""
        provider, _, usual = default.partition("/")
        today = datetime.now(self.settings.zone).date()
        like = self._edit(default, base, key).tried(self.home).models["main"]
        try:
            offered = self._offered(like)
        except AgentdError as error:
            if not usual:
                raise
            self.say(f"The models could not be listed: {error}")
            offered = {}
        if offered:
            self.say("\n".join(["On offer now:", *providers.menu(like, offered, today)]))
        if not usual or providers.availability(like, offered, today).state != "ok":
            default = next(iter(offered)) if len(offered) == 1 else ""
        if not (name := self.ask.text("The model", default)):
            hint = ", and check that the address ends in /v1" if not offered and not usual else ""
            raise Invalid(f"name the model (--model){hint}")
        is_whole = name.startswith(f"{provider}/") and f"{provider}/{name}" not in offered
        return name if is_whole else f"{provider}/{name}"

    def _served(self, name: str, base: str, key: str | None) -> str:
        """A slash may follow a provider or, as in Qwen/Qwen3-8B, be a part of the server's name."""
        local = f"openai/{name}"
        if not re.match(r"[a-z0-9_]+/", name):
            return local
        if name.startswith(("anthropic/", "gemini/", "openrouter/")):
            return name
        like = self._edit("openai/", base, key).tried(self.home).models["main"]
        with suppress(AgentdError):  # the proof reports what is wrong with the server
            if local in self._offered(like):
                return local
        return name

    def _offered(self, model: ModelSettings) -> Offered:
        return asyncio.run(self.prober.run(self.settings, partial(probes.offered, model)))

    def _edit(self, name: str, base: str | None, key: str | None) -> Edit:
        old = self.settings.models.get("main")
        stale = dict.fromkeys(_outdated(old, name, base, key) if old else (), "")
        return Edit("models", "main", {"model": name, "api_base": base, "api_key": key} | stale)

    def _prove(self, edit: Edit) -> None:
        old, settings = self.settings.models.get("main"), edit.tried(self.home)
        model = settings.models["main"]
        if old and (dropped := sorted(old.model_fields_set - model.model_fields_set)):
            self.say(f"Leaving out {', '.join(dropped)}, which belonged to {old.model}.")
        self.say(f"Giving {model.model} a job of three steps. This spends a few tokens.")
        self.say(
            f"It works: {asyncio.run(self.prober.run(settings, partial(probes.model, model)))}."
        )
        offered: Offered = {}
        with suppress(AgentdError):  # the findings say what stays unknown
            offered = self._offered(model)  # only now has Ollama loaded the model
        window = offered.get(model.model, figures.UNKNOWN).context_tokens
        if window and figures.self_hosted(model):
            keys = _fitted(model, window)
            self.say(
                f"Setting {', '.join(f'{k} = {value!r}' for k, value in keys.items() if value)}."
            )
            edit = edit._replace(keys={**edit.keys, **keys})
            model = edit.tried(self.home).models["main"]
        for name, found in providers.findings(model, offered, settings).items():
            self.say(
                f"{name.capitalize()}: {found.detail}."
                + (f" Fix: {found.fix}." if found.fix else "")
            )
        self._save(edit)

    def mail(self, args: Namespace) -> None:
        accounts = self.settings.mail
        question = f"{'Another' if accounts else 'A'} mail address to add, or Enter to skip"
        if not (address := args.mail or self.ask.text(question)):
            return
        if not (domain := re.fullmatch(r"[^@\s]+@([\w-]+)[\w.-]*", address)):
            raise Invalid("write a mail address, like me@example.org")
        same = (name for name, each in accounts.items() if each.address.lower() == address.lower())
        name = args.mail_name or next(same, domain[1].lower())
        if (old := accounts.get(name)) and old.address.lower() != address.lower():
            raise Invalid(f"[mail.{name}] is {old.address}; choose another name with --mail-name")
        imap, smtp = args.imap, args.smtp
        if not (imap or (old or validated(MailSettings, {"address": address})).imap):
            if not (imap := self.ask.text("The IMAP server, like imaps://imap.example.org")):
                raise Invalid("name the IMAP server, like imaps://imap.example.org (--imap)")
            smtp = smtp or self.ask.text("The SMTP server, or Enter to send no mail") or None
        password = None
        if not (old and old.client_id):
            password = self._secret(args.mail_password, f"mail-{name}", "The (app) password")
            if not (password or old):
                raise Invalid("give the password (--mail-password)")
        keys = {"address": address, "imap": imap, "smtp": smtp, "password": password}
        self._save(Edit("mail", name, keys | {"user": args.mail_user}), partial(probes.mail, name))

    def calendar(self, args: Namespace) -> None:
        accounts = self.settings.calendars
        question = f"{'Another' if accounts else 'A'} calendar's CalDAV or ICS address"
        if not (url := args.calendar or self.ask.text(f"{question}, or Enter to skip")):
            return
        url = validated(CalendarSettings, {"url": url}).url
        same = next((name for name, each in accounts.items() if each.url == url), "")
        name = args.calendar_name or same or self.ask.text("A name for it", "personal")
        if (old := accounts.get(name)) and old.url != url:  # its password is for another server
            raise Invalid(f"[calendars.{name}] is taken; choose another name with --calendar-name")
        question = "The login name, or Enter for none"
        password = None
        if user := args.calendar_user or self.ask.text(question, old.user if old else ""):
            given = args.calendar_password
            password = self._secret(given, f"calendar-{name}", "The (app) password")
            if not (password or (old and old.password)):
                raise Invalid("give the password (--calendar-password)")
        elif args.calendar_password:
            raise Invalid("give the login name (--calendar-user)")
        keys = {"url": url, "user": user, "password": password}
        self._save(Edit("calendars", name, keys), partial(probes.calendar, name))

    def chat(self, args: Namespace) -> None:
        channels, kind = self.settings.channels, args.chat
        if not kind and not (channels and self.ask.yes(f"Keep {', '.join(channels)} for chat?")):
            kind = self.ask.choice("Chat app", (*CHATS, "none"), "none")
        if kind not in CHATS:
            return
        options = {key: _SWITCHES.get(value, value) for key, value in args.chat_option or ()}
        keys = {"kind": kind, **options, **({"guest": True} if args.guest else {})}
        if keys["kind"] != kind:
            raise Invalid("--chat names the kind; leave it out of --chat-option")
        if channels and self.ask.present and "guest" not in keys and not args.chat_name:
            whose = self.ask.choice("Is it yours, or a guest's?", ("mine", "guest"), "mine")
            keys["guest"] = whose == "guest" or None
        name = self._channel_name(args.chat_name, kind, bool(keys.get("guest")))
        old = channels.get(name, {})
        CHATS[kind](Form(self.ask, keys, old, args.chat_token, self._secret, self._hold))
        edit = Edit("channels", name, keys)
        settings = edit.tried(self.home)
        asyncio.run(self.prober.run(settings, plugins.channel(settings.channels[name]).check))
        self._save(edit)
        self.added = name

    def _channel_name(self, given: str | None, kind: str, guest: bool) -> str:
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

    def _secret(self, given: str | None, name: str, question: str) -> str | None:
        """A reference: the one given, or a new one to what the owner types or pipes in."""
        if given and given != "-":
            if given.startswith("env:"):
                self.say(f"The daemon needs {given[4:]} too; a service does not get this shell's.")
            return given
        value = self.ask.secret(question, piped=bool(given))
        return self._hold(name, value) if value else None

    def _hold(self, name: str, value: str) -> str:
        """Under a name that is free, since another table may rely on the stored secret."""
        stem, taken = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:100], self.prober.secrets.names()
        names = (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 2)))
        for reference in (f"secret:{name}" for name in names):
            if reference[7:] not in taken or self._holds(reference, value):
                break
        self.prober.unproven[reference] = value
        return reference

    def _holds(self, reference: str, value: str) -> bool:
        try:
            return asyncio.run(self.prober.secrets.resolve(reference)) == value
        except AgentdError:
            return False

    def _save(self, edit: Edit, proof: Callable[[Services], Awaitable[str]] | None = None) -> None:
        settings = edit.tried(self.home)
        if proof:
            self.say(f"It works: {asyncio.run(self.prober.run(settings, proof))}.")
        for reference, value in self.prober.unproven.items():
            place = asyncio.run(self.prober.secrets.set(reference.removeprefix("secret:"), value))
            self.say(f"Stored {reference} in {place}.")
        edit.save(self.home)
        self.say(f"Saved [{edit.section}.{edit.name}] in {self.home.config}")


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
