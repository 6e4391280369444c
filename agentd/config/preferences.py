"""The few settings that can be changed outside the file, each with one line of text as its value.

An empty value means that the file does not say, and so the default holds.
"""

import math
import re
from typing import Any, Literal, NamedTuple

from agentd.config.attention import parse_hour, parse_hours
from agentd.config.routes import RouteSettings
from agentd.core.errors import Invalid
from agentd.core.settings import Settings, parse_zone
from agentd.support.tags import as_tag
from agentd.support.text import with_point

DIGEST_HOLDS = "News that is not urgent now waits for the digest."

Name = Literal[
    "quiet_hours", "digest", "timezone", "route", "daily_usd", "daily_tokens", "daily_interruptions"
]
PRIORITIES = ("urgent", "low")  # in place of a route's tag
# The table that holds each, and what the owner calls it. A route is a table of its own.
_KEYS: dict[str, tuple[str, str]] = {
    "quiet_hours": ("attention", "quiet hours"),
    "digest": ("attention", "the digest's times"),
    "daily_interruptions": ("attention", "the most interruptions a day"),
    "timezone": ("", "the time zone"),
    "daily_usd": ("budget", "the daily cap"),
    "daily_tokens": ("budget", "the daily cap on unpriced tokens"),
}


class Preference(NamedTuple):
    name: str
    tag: str = ""  # whose route; with none, that of all ordinary news

    @classmethod
    def of(cls, name: Name, tag: str = "") -> "Preference":
        if tag and name != "route":
            raise Invalid("tag: only a route takes it")
        return cls(name, as_tag(tag) if tag else "")

    @property
    def table(self) -> str:
        return _KEYS[self.name][0]

    @property
    def key(self) -> str:
        """The top-level key that it changes."""
        return "routes" if self.name == "route" else self.table or self.name

    @property
    def label(self) -> str:
        if self.name != "route":
            return _KEYS[self.name][1]
        if self.tags:
            return f"the route of alerts tagged {self.tag}"
        return f"the route of {self.tag} messages" if self.tag else "the route of news"

    @property
    def tags(self) -> list[str]:
        return [self.tag] if self.tag and self.tag not in PRIORITIES else []

    @property
    def priority(self) -> str | None:
        return None if self.tags else self.tag or "normal"

    @property
    def only_news(self) -> bool:
        return not self.tag

    def owns(self, route: RouteSettings) -> bool:
        wanted = self.tags, self.priority, self.only_news
        return (route.tags, route.priority, route.only_news) == wanted

    def value(self, settings: Settings) -> str:
        """As the file has it."""
        if self.name == "route":
            return ", ".join(next((route.to for route in settings.routes if self.owns(route)), []))
        holder = getattr(settings, self.table) if self.table else settings
        if self.name not in holder.model_fields_set:
            return ""
        return _line(getattr(holder, self.name))

    def shown(self, settings: Settings) -> str:
        """What holds, be that a default or a wider route."""
        if self.name == "route":
            taking = (
                r.to for r in settings.routes if r.takes(self.tags, self.priority or "normal")
            )
            own = [name for name, table in settings.channels.items() if not table.get("guest")]
            return ", ".join(next(taking, own[:1])) or "none"
        value = getattr(getattr(settings, self.table) if self.table else settings, self.name)
        return f"${value:,.2f}" if self.name == "daily_usd" else _line(value) or "none"

    def parsed(self, text: str) -> Any:
        """What to write in the file, or None to take the key out."""
        text = text.strip()
        if text.lower() in ("", "none", "off", "default"):
            if self.name.startswith("daily_") and text.lower() in ("none", "off"):
                raise Invalid('there is always a limit; give a number, or "default"')
            return None
        parts = [part for part in re.split(r"\s*,\s*|\s+and\s+", text) if part]
        match self.name:
            case "quiet_hours":
                return "-".join(f"{hour:%H:%M}" for hour in parse_hours(text))
            case "digest":
                return sorted({f"{parse_hour(part):%H:%M}" for part in parts})
            case "timezone":
                return parse_zone(text).key
            case "route":
                return list(dict.fromkeys(parts))
        return _number(text, whole=self.name != "daily_usd")


def listed(settings: Settings) -> list[Preference]:
    tags = (tag for route in settings.routes for tag in route.tags or [route.priority or ""])
    routes = dict.fromkeys(["", *(tag for tag in tags if tag and tag != "normal")])
    return [*map(Preference, _KEYS), *(Preference("route", tag) for tag in routes)]


def _line(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)


def _number(text: str, whole: bool) -> float:
    try:
        number = (int if whole else float)(with_point(text.removeprefix("$")))
    except ValueError:
        number = math.nan
    if not 0 <= number <= 10**12:
        raise Invalid(f"write a number from 0 up, like {50 if whole else 2.5}")
    return number
