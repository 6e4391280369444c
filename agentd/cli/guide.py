"""The steps of `agentd setup` that write config.toml. What fails its proof is not saved."""

import asyncio
import os
import re
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from agentd.cli import probes
from agentd.cli.asking import Asker, say
from agentd.cli.editing import Edit
from agentd.cli.errors import Failure
from agentd.config import load_settings
from agentd.core.accounts import MailSettings
from agentd.core.errors import AgentdError, BadConfig, Invalid
from agentd.core.fields import validated
from agentd.core.services import Services
from agentd.core.settings import ModelSettings, Settings
from agentd.home import Home

KEYS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-4-5",
    "OPENAI_API_KEY": "openai/gpt-5-mini",
    "GEMINI_API_KEY": "gemini/gemini-2.5-flash",
}
OLLAMA = "http://127.0.0.1:11434/v1"
CHATS = {
    "telegram": {"token": "The bot's token, from @BotFather"},
    "matrix": {"homeserver": "The homeserver's URL", "token": "The agent's access token"},
    "signal": {"socket": "The path of signal-cli's socket"},
    "apprise": {"urls": "An Apprise URL"},
}


class Guide:
    def __init__(self, home: Home, ask: Asker) -> None:
        self.home, self.ask, self.prober = home, ask, probes.Prober(home)

    @property
    def settings(self) -> Settings:
        return load_settings(self.home.config)

    def take(self, step: Callable[[Namespace], None], args: Namespace) -> None:
        """At a terminal, a step that fails is offered again, without its flags."""
        while True:
            try:
                return step(args)
            except BadConfig:
                raise
            except AgentdError as error:
                problem = f"{self.prober.scrub(str(error))}\nThis step was not saved."
                if not self.ask.present:
                    raise Failure(problem) from None
                say(problem)
                if not self.ask.yes("Try again?"):
                    return None
                args = Namespace(**dict.fromkeys(vars(args)))
            finally:
                self.prober.unproven.clear()

    def model(self, args: Namespace) -> None:
        old = self.settings.models.get("main")
        name, base, key = args.model, args.api_base, args.api_key
        if name is None and base is None and key is None:
            if not self.ask.present or (old and self.ask.yes(f"Keep the model {old.model}?")):
                return
            found = next((variable for variable in KEYS if os.environ.get(variable)), "")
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
        if base:
            name = self._served(base, key, name)
        if not (name := name or (old and old.model)):
            raise Invalid("name the model, like anthropic/claude-sonnet-4-5 (--model)")
        keys = {"model": name, "api_base": base, "api_key": key}
        if old:
            keys |= _outdated(old, name, base, key)
        say(f"Asking {name} for one tool call. This spends a few tokens.")
        self._save(Edit("models", "main", keys), partial(probes.model, "main"))

    def _hosted(self, variable: str) -> tuple[str, str | None]:
        # It is copied, since a service does not get this shell's variables.
        if variable and self.ask.yes(f"Copy the key in {variable} to the secret store?"):
            name = self.ask.text("The model", KEYS[variable])
            return name, self._hold("model", os.environ[variable])
        name = self.ask.text("The model, as PROVIDER/NAME")
        return name, self._secret(None, "model", "The API key")

    def _served(self, base: str, key: str | None, name: str | None) -> str:
        if name:
            return name if "/" in name else f"openai/{name}"
        validated(ModelSettings, {"model": "any", "api_base": base})
        probe = partial(probes.served_models, base, key)
        served = asyncio.run(self.prober.run(self.settings, probe))
        if len(served) != 1:
            say(f"The server lists: {', '.join(served[:30]) or 'no models'}")
        if not (name := self.ask.text("The model", served[0] if len(served) == 1 else "")):
            raise Invalid("name the model (--model), and check that the address ends in /v1")
        return f"openai/{name}"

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

    def chat(self, args: Namespace) -> None:
        channels, kind = self.settings.channels, args.chat
        if not kind and not (channels and self.ask.yes(f"Keep {', '.join(channels)} for chat?")):
            kind = self.ask.choice("Chat app", (*CHATS, "none"), "none")
        if kind not in CHATS:
            return
        name = next((name for name, table in channels.items() if table["kind"] == kind), kind)
        if channels.get(name, {}).get("kind", kind) != kind:
            raise Invalid(f"[channels.{name}] is of another kind; rename it in config.toml")
        keys: dict[str, object] = {"kind": kind, **dict(args.chat_option or ())}
        if keys["kind"] != kind:
            raise Invalid("--chat names the kind; leave it out of --chat-option")
        for key, question in CHATS[kind].items():
            if key in ("token", "urls") and key not in keys:
                reference = self._secret(args.chat_token, f"chat-{kind}", question)
                keys[key] = [reference] if reference and key == "urls" else reference
            elif key not in keys:
                keys[key] = self.ask.text(question) or None
        self._save(Edit("channels", name, keys))

    def _secret(self, given: str | None, name: str, question: str) -> str | None:
        """A reference: the one given, or a new one to what the owner types or pipes in."""
        if given and given != "-":
            if given.startswith("env:"):
                say(f"The daemon needs {given[4:]} too; a service does not get this shell's.")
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
            say(f"It works: {asyncio.run(self.prober.run(settings, proof))}.")
        for reference, value in self.prober.unproven.items():
            place = asyncio.run(self.prober.secrets.set(reference.removeprefix("secret:"), value))
            say(f"Stored {reference} in {place}.")
        edit.save(self.home)
        say(f"Saved [{edit.section}.{edit.name}] in {self.home.config}")


def _outdated(old: ModelSettings, name: str, base: str | None, key: str | None) -> dict[str, str]:
    """The keys to remove. Above all, one server's key must not be sent to another."""
    moved = name.partition("/")[0] != old.model.partition("/")[0]
    stale = {
        "api_base": moved and base is None,
        "api_key": not key and (moved or base not in (None, old.api_base or "")),
        "usd_per_million_input": name != old.model,
        "usd_per_million_output": name != old.model,
    }
    if keys := [key for key in stale if stale[key] and getattr(old, key) is not None]:
        say(f"Leaving out {', '.join(keys)}, which belonged to {old.model}.")
    return dict.fromkeys(keys, "")
