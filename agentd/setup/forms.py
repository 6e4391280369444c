"""The steps of set-up for a form, which is filled in far from the server.

A form gives secrets by value alone, and an empty one keeps what is stored. Any other field that is
left empty is taken out of config.toml.
"""

import re
from itertools import count
from typing import Any

from agentd import plugins
from agentd.config.accounts import MailSettings
from agentd.core.errors import Invalid, Permanent, Refused, Transient
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.secrets import references
from agentd.setup.chats import CHATS, Form
from agentd.setup.editing import Edit
from agentd.setup.providers import PROVIDERS
from agentd.setup.steps import Steps

_CHAT_SECRETS = ("token", "app_token", "password", "urls", "topic")
_NOT_ADDRESSES = ("user", "owner", "guest", "typed", *_CHAT_SECRETS)
_STARTS_PLAIN = {"imap": (":143",), "smtp": (":587", ":25")}  # the ports of STARTTLS
_MAIL_WORDS = {
    r" in \[mail\.[^]]*\]| \(imaps?:// or smtps?://\)": "",
    "the IMAP server": "the server for incoming mail at",
    "the SMTP server": "the server for outgoing mail at",
    "check user and password": "check the password and the login name. "
    "Many providers take only an app password",
    "(in time|timed out)$": r"\1; check its name, port and encryption",
    "set ca_file": "set ca_file on the server",
}


class Forms(Steps):
    def model(
        self,
        provider: str,
        model: str,
        api_base: str,
        api_key: str,
        context_tokens: int | None,
        **prices: float | None,
    ) -> None:
        stated = {name: usd for name, usd in prices.items() if usd is not None}
        if len(stated) == 1:
            raise Invalid("give the price of both input and output, or of neither")
        key, old = self._held("model", api_key), self.settings.models.get("main")
        if provider == "other":
            self._require_no_new_server(model, api_base)
            edit = self.model_edit(model, api_base, key)
            self.save_model(edit._replace(keys={**edit.keys, **stated}))
            return
        if provider == "local" and not api_base:
            raise Invalid("give the server's address")
        usual = "openai/" if provider == "local" else PROVIDERS[provider].default
        edit = self.model_edit(usual, api_base, key)
        if provider != "local" and not self.tried(edit).models["main"].api_key:
            raise Invalid("paste the API key" + "; the stored one is another server's" * bool(old))
        if provider not in ("local", "openrouter"):  # their models' own names hold a slash
            model = model.removeprefix(f"{provider}/")
        name = f"{usual.partition('/')[0]}/{model}" if model else self.chosen(usual, api_base, key)
        edit = self.model_edit(name, api_base, key)
        window = {"context_tokens": context_tokens or ""} if provider == "local" else {}
        self.save_model(edit._replace(keys={**edit.keys, **window, **stated}))

    def _require_no_new_server(self, model: str, api_base: str) -> None:
        """Some of litellm's providers find credentials on this computer by themselves."""
        old = self.settings.models.get("main")
        if "/" not in model:
            raise Invalid("name the provider and the model, like mistral/mistral-large-latest")
        known = old and (old.model, old.api_base or "") == (model, api_base)
        if (api_base or "//" in model) and not known:
            raise Refused(
                "this provider could be sent the server's own credentials, so its address can be "
                "set only on the server; for an OpenAI-compatible one, choose your own server"
            )

    def mail(
        self,
        address: str,
        imap: str,
        smtp: str,
        user: str,
        password: str,
        imap_encryption: str,
        smtp_encryption: str,
    ) -> None:
        accounts, usual = self.settings.mail, self.mail_name(address)
        names = (usual if n == 1 else f"{usual}-{n}" for n in count(1))
        name = next(
            n for n in names if n not in accounts or accounts[n].address.lower() == address.lower()
        )
        if not (password or name in accounts):
            raise Invalid("give the password")
        if not (imap or (not smtp and validated(MailSettings, {"address": address}).imap)):
            raise Invalid("name the server for incoming mail (IMAP), like imap.example.org")
        keys = {
            "address": address,
            "imap": _server("imap", imap, imap_encryption),
            "smtp": _server("smtp", smtp, smtp_encryption),
            "user": user,
            "password": self._held(f"mail-{name}", password),
        }
        try:
            self.save_mail(name, keys)
        except (Permanent, Transient) as error:
            raise type(error)(_in_the_forms_words(str(error))) from None

    def calendar(self, name: str, url: str, user: str, password: str, replace: bool) -> None:
        old = self.settings.calendars.get(name)
        if old and not replace:
            raise Invalid(f"a calendar is named {name} already; choose another name")
        if not (url or old):
            raise Invalid("give the calendar's address")
        if password and not user:
            raise Invalid("give the login name")
        if user and not (password or (old and old.password)):
            raise Invalid("give the password")
        held = self._held(f"calendar-{name}", password) if user else ""
        self.save_calendar(name, {"url": url or None, "user": user, "password": held})

    def channel(self, kind: str, name: str, guest: bool, **fields: str) -> None:
        if kind not in CHATS:
            raise Invalid(f"kind: choose one of {', '.join(CHATS)}")
        if fields["user"] and fields["token"]:
            raise Invalid("give either the agent's id and its password, or a token")
        keys: dict[str, Any] = {"kind": kind, "guest": guest or None}
        for key, value in fields.items():
            if key not in _CHAT_SECRETS:
                keys[key] = value
            elif value:
                ending = "" if key in ("token", "urls") else f"-{key}"
                keys[key] = self.hold(f"chat-{kind}{ending}", value)
        if kind == "ntfy" and not keys["server"]:
            raise Invalid("give the ntfy server's address")
        name = self.channel_name(name, kind, guest)
        old = self.settings.channels.get(name, {})
        self.save_channel(name, Form(self.ask, keys, old, None, lambda *_: None, self.hold))
        if kind == "ntfy" and (fields["topic"] or keys.get("topic") not in self.prober.unproven):
            self.ask.said.clear()  # only a topic that has just been made is told

    def _held(self, name: str, value: str) -> str | None:
        return self.hold(name, value) if value else None

    def taken(self) -> set[str]:
        """Also the missing ones: a table that names one would send the new value to its server."""
        named = (each for _, each in references.in_settings(self.settings))
        return super().taken() | {each.removeprefix("secret:") for each in named}

    def tried(self, edit: Edit) -> Settings:
        new = super().tried(edit)
        before, after = (_table(each, edit) for each in (self.settings, new))
        if _addresses(edit.section, before) != _addresses(edit.section, after):
            if after.get("client_id"):
                raise Refused("its sign-in is never sent to a new address; change it on the server")
            if {each for _, each in references.within(after)} - self.prober.unproven.keys():
                raise Refused("a stored password or key never goes to a new address; type it again")
        return new


def _table(settings: Settings, edit: Edit) -> dict[str, Any]:
    """With its defaults."""
    table = getattr(settings, edit.section).get(edit.name, {})
    return dict(plugins.channel(table) if table and edit.section == "channels" else table)


def _addresses(section: str, table: dict[str, Any]) -> dict[str, Any]:
    """All in a table that may decide where its secrets go."""
    if section == "models":
        provider = (name := table.get("model", "")).partition("/")[0]
        return {"of": provider if provider in PROVIDERS else name, "at": table.get("api_base")}
    return {key: value for key, value in table.items() if key not in (*_NOT_ADDRESSES, "address")}


def _server(protocol: str, text: str, encryption: str) -> str:
    """Unless the choice or the port says otherwise, a bare host is taken to speak TLS."""
    scheme = {"tls": f"{protocol}s://", "starttls": f"{protocol}://"}.get(encryption, "")
    if "://" in text and not text.startswith(scheme):
        start = text.partition("://")[0]
        raise Invalid(f"{start}:// is not the encryption that you chose; leave it out")
    if not text or "://" in text:
        return text
    usual = f"{protocol}{'' if text.endswith(_STARTS_PLAIN[protocol]) else 's'}://"
    return (scheme or usual) + text


def _in_the_forms_words(error: str) -> str:
    for pattern, words in _MAIL_WORDS.items():
        error = re.sub(pattern, words, error)
    return error
