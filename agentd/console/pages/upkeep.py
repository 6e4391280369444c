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
from agentd.maintenance.operations import change_setting, create_backup, list_backups
from agentd.secrets.keeping import list_secrets
from agentd.secrets.store import CREDENTIALS
from agentd.setup.finding import PARTS
from agentd.setup.operations import examine
from agentd.shapes import Json

# Advice for a terminal or for config.toml, of which the console has its own way.
_DONE_HERE = re.compile(
    r"`agentd (setup|secret|channel|reload|resume)|--no-models|(correct|check|imap to) \["
)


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


@action("/setup/preferences", uses=[change_setting])
async def change_preference(ask: Ask, form: Form) -> None:
    name, values = form.get("name"), [each for each in form.getall("value", []) if each]
    if name == "quiet_hours" and len(values) == 1:
        raise Invalid("give both times, or neither for no quiet hours")
    if "new" in form and not values:
        raise Invalid("tick at least one chat app")
    value = ("-" if name == "quiet_hours" else ", ").join(values)
    await ask(change_setting, name=name, value=value, tag=form.get("tag", "").strip())


@page("/setup/secrets")
async def secrets(ask: Ask) -> Json:
    return {"secrets": (await ask(list_secrets))["items"], "fixed": CREDENTIALS}


@page("/setup/check")
async def check() -> Json:
    return {}


@action("/setup/check", uses=[examine])
async def check_part(ask: Ask, form: Form) -> Part:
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
    troubled = "troubled" in form or any(each["state"] in ("fault", "warning") for each in found)
    done = PARTS.index(part) + 1 if part in PARTS else 0
    values = {"part": part, "found": found, "done": done, "parts": PARTS}
    return Part("upkeep/findings", values | {"models": models, "troubled": troubled})


@page("/setup/backups")
async def backups(ask: Ask, home: Home, settings: Settings) -> Json:
    times = made(home, "scheduled") | made(home, "requested")
    found = [(Path(each["file"]), each["bytes"]) for each in (await ask(list_backups))["items"]]
    found.sort(key=lambda each: -times[each[0]].timestamp() if each[0] in times else 0)
    return {"backups": found, "times": times, "plan": settings.backup}


@action("/setup/backups", uses=[create_backup])
async def back_up(ask: Ask) -> Part:
    return Part("upkeep/backed_up", await ask(create_backup))
