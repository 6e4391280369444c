"""What set-up asks for each chat app. A kind is one function here, named in `CHATS`."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentd.core.errors import Invalid, Permanent
from agentd.core.fields import SECRET_SCHEMES
from agentd.setup.asking import Unattended
from agentd.support import extras

_NTFY_SH = "https://ntfy.sh"


@dataclass
class Form:
    """A `[channels.NAME]` table while it is filled in. What a flag gave is not asked for."""

    ask: Unattended
    keys: dict[str, Any]
    old: dict[str, Any]  # the table as it stands, if there is one
    token: str | None  # from --chat-token
    refer: Callable[[str | None, str, str], str | None]  # as `Guide._secret`
    hold: Callable[[str, str], str]  # as `Steps.hold`

    def text(self, key: str, question: str, default: str = "") -> None:
        if key not in self.keys:
            self.keys[key] = self.ask.text(question, self.old.get(key, default)) or None

    def secret(self, key: str, question: str) -> None:
        """With no answer, the table keeps the secret that it has."""
        given = self.keys.get(key, self.token if key in ("token", "urls") else None)
        if key not in self.keys or given == "-":
            ending = "" if key in ("token", "urls") else f"-{key}"
            self.keys[key] = self.refer(given, f"chat-{self.keys['kind']}{ending}", question)

    def has(self, key: str) -> bool:
        return bool(self.keys.get(key) or self.old.get(key))


def _telegram(form: Form) -> None:
    form.secret("token", "The bot's token, from @BotFather")


def _matrix(form: Form) -> None:
    form.text("homeserver", "The homeserver's URL")
    if not (form.token or "token" in form.keys):
        form.text("user", "The agent's own id, like @agent:example.org, or Enter to use a token")
    if not form.keys.get("user"):
        form.secret("token", "The agent's access token")
        form.keys |= dict.fromkeys(["user", "password"] * bool(form.keys["token"]), "")
        return
    form.secret("password", "Its password")
    form.keys["token"] = ""
    if form.token:
        raise Invalid("give the password with --chat-option password=REF, and no --chat-token")
    try:
        extras.require("matrix")
    except Permanent as error:
        form.ask.say(f"To use an encrypted room, as Element makes by default, {error}.")


def _signal(form: Form) -> None:
    form.text("socket", "The path of signal-cli's socket")


def _ntfy(form: Form) -> None:
    form.text("server", "The ntfy server", _NTFY_SH)
    form.secret("token", "An access token, or Enter for none")
    if form.keys["server"] not in (None, form.old.get("server", _NTFY_SH)):
        # One server's token must not be sent to another.
        form.keys |= {
            key: form.keys.get(key) or "" for key in ("token", "typed") if key in form.old
        }
        form.old = {}
    if form.has("token"):
        form.text("topic", "The topic, or Enter for a random one")
    if not form.has("topic"):  # on an open server, its name is all that protects it
        shown = f"agentd-{secrets.token_hex(12)}"
        form.keys["topic"] = form.hold("chat-ntfy-topic", shown)
    elif (shown := form.keys.get("topic") or form.old["topic"]).startswith(SECRET_SCHEMES):
        shown = f"the topic in {shown}"
    if form.has("token") and form.ask.present and "typed" not in form.keys:
        question = "Hear what is typed there? Only if nobody else may write to the topic"
        usual = "yes" if form.old.get("typed") else "no"
        form.keys["typed"] = form.ask.choice(question, ("yes", "no"), usual) == "yes" or ""
    form.ask.say(f"In the ntfy app, subscribe to {shown}")


def _discord(form: Form) -> None:
    form.secret("token", "The bot's token, from the Developer Portal")


def _slack(form: Form) -> None:
    form.secret("token", "The bot token (xoxb-)")
    form.secret("app_token", "The app-level token (xapp-)")
    form.ask.say("Slack keeps a leading / for itself, so write commands as !help and !status.")


def _apprise(form: Form) -> None:
    form.secret("urls", "An Apprise URL")
    if isinstance(reference := form.keys["urls"], str):
        form.keys["urls"] = [reference]


CHATS: dict[str, Callable[[Form], None]] = {
    "telegram": _telegram,
    "matrix": _matrix,
    "signal": _signal,
    "ntfy": _ntfy,
    "discord": _discord,
    "slack": _slack,
    "apprise": _apprise,
}
