"""The rest of set-up: preferences, secrets, the check-up and backups."""

import re
from functools import cache
from pathlib import Path
from zoneinfo import available_timezones

from agentd.config import preferences as known
from agentd.config.attention import parse_hours
from agentd.config.home import Home
from agentd.console.routes import Ask, Form, Part, action, page
from agentd.core.errors import AgentdError, Invalid
from agentd.core.settings import Settings
from agentd.maintenance.backups import made
from agentd.maintenance.operations import (
    change_setting,
    change_settings,
    create_backup,
    list_backups,
)
from agentd.secrets.keeping import list_secrets
from agentd.secrets.store import CREDENTIALS
from agentd.setup.finding import PARTS
from agentd.setup.operations import examine
from agentd.shapes import Json

# Advice for a terminal or for config.toml, of which the console has its own way.
_DONE_HERE = re.compile(
    r"`agentd (setup|secret|channel|reload|resume)|--no-models|(correct|check|imap to) \["
)
_CHECKS = {
    "daemon": "The agent",
    "work": "Loops and Tasks",
    "configuration": "The settings file",
    "secret store": "Where secrets are kept",
    "sandbox": "Running commands safely",
    "file modes": "Privacy of files",
    "database": "Stored data",
}


@page("/setup/preferences")
async def preferences(settings: Settings) -> Json:
    quiet = settings.attention.quiet_hours
    routes = [each for each in known.listed(settings) if each.name == "route"]
    return {
        "settings": settings,
        "quiet": [f"{hour:%H:%M}" for hour in parse_hours(quiet)] if quiet else ["", ""],
        "zones": {zone: zone.replace("_", " ") for zone in sorted({settings.timezone, *_zones()})},
        "routes": [
            (each, each.value(settings).split(", "), each.shown(settings)) for each in routes
        ],
    }


@cache
def _zones() -> set[str]:
    return {zone for zone in available_timezones() if re.match(r"[A-Z][a-z]{3,}/|UTC", zone)}


@action("/setup/preferences", uses=[change_settings, change_setting])
async def change_preferences(ask: Ask, form: Form) -> None:
    """Only what differs from `was.FIELD`, so that a change made elsewhere meanwhile stays."""
    if "name" in form:  # a control for one alone, on another page
        await ask(change_setting, name=form["name"], value=form.get("value", ""))
        return
    changes = []
    for field in (key.removeprefix("was.") for key in form if key.startswith("was.")):
        name, _, tag = field.partition(".")
        value, was = _entered(form, field), form[f"was.{field}"]
        if {*value.split(", ")} != {*was.split(", ")}:  # ticks have no order
            changes.append({"name": name, "tag": tag, "value": value})
    tag, to = form.get("new_tag", "").strip(), _entered(form, "new_route")
    if bool(tag) != bool(to):
        raise Invalid(
            "to send some alerts elsewhere, give a tag and tick an app. Nothing was saved"
        )
    if tag:
        changes.append({"name": "route", "tag": tag, "value": to})
    if changes:
        await ask(change_settings, settings=changes)


def _entered(form: Form, field: str) -> str:
    values = [each.strip() for each in form.getall(field, []) if each.strip()]
    if field != "quiet_hours":
        return ", ".join(values)
    if "never_quiet" in form:
        return ""
    if len(values) == 1:
        raise Invalid("give both times, or neither for no quiet hours. Nothing was saved")
    return "-".join(values)


@page("/setup/secrets")
async def secrets(ask: Ask) -> Json:
    return {"secrets": (await ask(list_secrets))["items"], "fixed": CREDENTIALS}


@page("/setup/check")
async def check() -> Json:
    return {}


@action("/setup/check", uses=[examine])
async def check_part(settings: Settings, ask: Ask, form: Form) -> Part:
    """One part's findings, and a request for the next, so that each shows when it is known."""
    part, models = form.get("part", ""), form.get("models") == "true"
    found: list[Json] = []
    if part in PARTS:
        try:
            found = (await ask(examine, part=part, models=models))["items"]
        except AgentdError as error:
            found = [{"check": part, "state": "fault", "detail": str(error), "fix": None}]
    for each in found:
        each["done_here"] = bool(_DONE_HERE.search(each["fix"] or ""))
        each["title"] = _title(settings, each["check"])
    troubled: list[str] = [each for each in form.get("troubled", "").split() if each in PARTS]
    if any(each["state"] in ("fault", "warning") for each in found):
        troubled.append(part)
    done = PARTS.index(part) + 1 if part in PARTS else 0
    values = {"part": part, "found": found, "done": done, "parts": PARTS}
    return Part("upkeep/findings", values | {"models": models, "troubled": troubled})


def _title(settings: Settings, check: str) -> str:
    """A check's name in the owner's words. What the owner named keeps its spelling."""
    match check.split(" ", 1):
        case _ if check in _CHECKS:
            return _CHECKS[check]
        case "secret", key if key.count(".") >= 2:
            section, name, field = key.split(".", 2)
            what = "key" if field == "api_key" else field.replace("_", " ")
            return f"The {what} for {_title(settings, f'{section} {name}')}"
        case "secret", key:
            return f"The secret for {key.replace('_', ' ')}"
        case "mail", name if name in settings.mail:
            return settings.mail[name].address
        case "calendar" | "calendars", name:
            return f"the calendar “{name}”"
        case "channel" | "channels", name:
            return f"the chat app “{name}”"
        case "model" | "models", rest:
            name, _, aspect = rest.partition(" ")
            model = "the model" if name == "main" else f"the model “{name}”"
            return f"{aspect} of {model}" if aspect else model
    return check


@page("/setup/backups")
async def backups(ask: Ask, home: Home, settings: Settings) -> Json:
    times = made(home, "scheduled") | made(home, "requested")
    found = [(Path(each["file"]), each["bytes"]) for each in (await ask(list_backups))["items"]]
    found.sort(key=lambda each: -times[each[0]].timestamp() if each[0] in times else 0)
    return {"backups": found, "times": times, "plan": settings.backup}


@action("/setup/backups", uses=[create_backup])
async def back_up(ask: Ask) -> Part:
    return Part("upkeep/backed_up", await ask(create_backup))
