"""What `agentd setup` asks, and how it reads its flags."""

import os
import re
from argparse import Namespace
from contextlib import suppress

from agentd.config.accounts import CalendarSettings, MailSettings
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fields import validated
from agentd.setup import providers
from agentd.setup.chats import CHATS, Form
from agentd.setup.providers import OLLAMA, PROVIDERS
from agentd.setup.steps import Steps

_SWITCHES = {"true": True, "false": ""}  # a key that is off is left out


class Guide(Steps):
    added = ""  # the channel that was saved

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
            name = self.chosen(PROVIDERS[name].default, base, key)
        elif base:
            name = self._served(name, base, key) if name else self.chosen("openai/", base, key)
        if not (name := name or (old and old.model)):
            raise Invalid(f"name the model, like {providers.EXAMPLE} (--model)")
        self.save_model(self.model_edit(name, base, key))

    def _hosted(self, found: str) -> tuple[str, str | None]:
        """The provider or, of any other, the model; and the key."""
        name = self.ask.choice("The provider", (*PROVIDERS, "other"), found or "anthropic")
        if name == "other":
            name = self.ask.text("The model, as PROVIDER/NAME")
        variable = PROVIDERS[name].variable if name in PROVIDERS else ""
        # It is copied, since a service does not get this shell's variables.
        if os.environ.get(variable) and self.ask.yes(f"Copy {variable} to the secret store?"):
            return name, self.hold("model", os.environ[variable])
        return name, self._secret(None, "model", "The API key")

    def _served(self, name: str, base: str, key: str | None) -> str:
        """A slash may follow a provider or, as in Qwen/Qwen3-8B, be a part of the server's name."""
        local = f"openai/{name}"
        if not re.match(r"[a-z0-9_]+/", name):
            return local
        if name.startswith(("anthropic/", "gemini/", "openrouter/")):
            return name
        like = self.model_edit("openai/", base, key).tried(self.home).models["main"]
        with suppress(AgentdError):  # the proof reports what is wrong with the server
            if local in self.offered(like):
                return local
        return name

    def mail(self, args: Namespace) -> None:
        accounts = self.settings.mail
        question = f"{'Another' if accounts else 'A'} mail address to add, or Enter to skip"
        if not (address := args.mail or self.ask.text(question)):
            return
        usual = self.mail_name(address)
        name = args.mail_name or usual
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
        self.save_mail(name, keys | {"user": args.mail_user})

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
        self.save_calendar(name, keys)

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
        name = self.channel_name(args.chat_name, kind, bool(keys.get("guest")))
        old = channels.get(name, {})
        self.save_channel(name, Form(self.ask, keys, old, args.chat_token, self._secret, self.hold))
        self.added = name

    def _secret(self, given: str | None, name: str, question: str) -> str | None:
        """A reference: the one given, or a new one to what the owner types or pipes in."""
        if given and given != "-":
            if given.startswith("env:"):
                self.say(f"The daemon needs {given[4:]} too; a service does not get this shell's.")
            return given
        value = self.ask.secret(question, piped=bool(given))
        return self.hold(name, value) if value else None
