"""What a backup does not hold, and what stays dead after a restore, in lines for the owner."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress

from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import AgentdError, BadConfig
from agentd.core.settings import Settings
from agentd.secrets.keeping import all_uses
from agentd.secrets.store import Secrets
from agentd.store import integrity
from agentd.store.db import Db
from agentd.support import oauth
from agentd.support.text import plural

MOST_USERS = 5
_ALWAYS = "shared folders, and the git repositories in which code Tasks commit"
_MATRIX = "Matrix's keys; where they are missing, the agent logs in as a new device"


def of_backup(home: Home, sealed: Collection[str] | None = None) -> list[str]:
    """`sealed` names the stored secrets that it holds, if it holds that part."""
    settings, lines = _settings(home)
    users = _users(home, settings)
    try:
        stored = [f"secret:{name}" for name in Secrets(home).names()]
    except AgentdError as error:
        stored, lines = [], [*lines, f"the stored secrets: {error}"]
    held = {f"secret:{name}" for name in sealed or ()}
    lines += [_needed(each, users.get(each, [])) for each in sorted({*stored, *users} - held)]
    lines += ["the main API token"] * (sealed is None)
    return [*lines, *_matrix(settings), _ALWAYS]


def of_restore(home: Home, has_secrets: bool) -> list[str]:
    secrets = ["stored secrets and the main API token"] * (not has_secrets)
    return [*secrets, *_matrix(_settings(home)[0]), _ALWAYS]


async def after_restore(home: Home) -> list[str]:
    """Each with its fix. Nothing outside is contacted."""
    (settings, lines), secrets = _settings(home), Secrets(home)
    for reference, users in sorted(_users(home, settings).items()):
        try:
            await secrets.resolve(reference)
        except AgentdError as error:
            unless = ", unless the daemon's environment has it" * reference.startswith("env:")
            lines.append(f"{_listed(users)}{unless}: {error}")
    with suppress(AgentdError):  # a damaged store fails the references too
        lines += _signed_out(settings, secrets.names())
    return lines


def _signed_out(settings: Settings, stored: Collection[str]) -> Iterator[str]:
    for name, account in settings.mail.items():
        if account.client_id and not any(n.startswith(oauth.secret_prefix(name)) for n in stored):
            yield f"mail.{name}: it is not signed in; run `agentd mail login {name}`"


def _matrix(settings: Settings) -> list[str]:
    return [_MATRIX] * any(each["kind"] == "matrix" for each in settings.channels.values())


def _settings(home: Home) -> tuple[Settings, list[str]]:
    """A mistake in the file must prevent neither a backup nor a restore."""
    try:
        return load_settings(home.config), []
    except BadConfig:
        return Settings(), ["what config.toml refers to: it has a mistake; run `agentd doctor`"]


def _users(home: Home, settings: Settings) -> dict[str, list[str]]:
    """By reference. Rows of an earlier format cannot be read before the daemon migrates them."""
    users: dict[str, list[str]] = {}
    with closing(integrity.read_only(home.database)) as db, suppress(sqlite3.OperationalError):
        for reference, use in all_uses(Db(db), settings):
            what = {"setting": "", "loop": "Loop ", "task": "Task ", "pin": "the pin for "}
            users.setdefault(reference, []).append(what[use["by"]] + use["name"])
    return users


def _needed(reference: str, users: list[str]) -> str:
    return f"{reference}, needed by {_listed(users)}" if users else reference


def _listed(users: list[str]) -> str:
    names = [*dict.fromkeys(users)]
    more = len(names[MOST_USERS:])
    return ", ".join(names[:MOST_USERS]) + f" and {plural(more, 'other')}" * bool(more)
