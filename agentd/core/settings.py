"""What `config.toml` may hold."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from pydantic import Field, field_validator, model_validator

from agentd.config.accounts import CalendarSettings, MailSettings, url_with
from agentd.config.attention import AttentionSettings
from agentd.config.maintenance import BackupSettings, RetentionSettings
from agentd.config.mcp import McpSettings
from agentd.config.routes import RouteSettings
from agentd.config.speech import SpeechSettings, transcribes
from agentd.core.errors import Invalid
from agentd.core.fields import Duration, Name, SecretRef, Strict, checked_by
from agentd.support.units import parse_duration, show_time


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name!r} is not an IANA time zone; write it like Europe/Berlin") from None


def parse_listen(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65_535:
        raise Invalid("write a host and a port, like 127.0.0.1:7410")
    return host.strip("[]"), int(port)


def _origin(url: str) -> None:
    if any(mark in url.partition("://")[2].rstrip("/") for mark in "/?#@"):
        raise Invalid("write an address with no path, like https://agent.example.org")


def _host_zone() -> str:
    try:
        return parse_zone(tzlocal.get_localzone_name() or "UTC").key.replace("Etc/UTC", "UTC")
    except (Invalid, ZoneInfoNotFoundError):
        return "UTC"


class ModelSettings(Strict):
    model: str = Field(min_length=1, description="a litellm model name")
    api_base: Annotated[str, url_with("http", "https")] | None = Field(
        None, description="the server's URL, if not the provider's own"
    )
    api_key: SecretRef | None = Field(None, description="a secret")
    usd_per_million_input: float | None = Field(
        None, ge=0, description="the price of input; set both prices or neither"
    )
    usd_per_million_output: float | None = Field(None, ge=0, description="the price of output")
    usd_per_million_cache_read: float | None = Field(
        None, ge=0, description="the price of cached input; default: a tenth of that of input"
    )
    usd_per_million_cache_write: float | None = Field(
        None, ge=0, description="the price of caching input; default: 1.25 times that of input"
    )
    # Where the owner leaves a limit out, `figures.resolved` puts the model's own in its place.
    context_tokens: int = Field(
        default_factory=lambda: 32_000,
        ge=4000,
        description="the size that a request must fit; default: the model's window",
    )
    max_output_tokens: int = Field(
        default_factory=lambda: 4096,
        ge=64,
        description="the longest answer, with its thinking; default: up to 32,000",
    )
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = Field(
        None, description="how hard a reasoning model thinks"
    )
    temperature: float | None = Field(
        None, ge=0, le=2, description="default: the server's; a small model needs about 0.2"
    )
    prompt: Literal["full", "lean"] = Field(
        default="full",
        description="how much the model is told at first; `lean` in a small window, unless set",
    )
    timeout: Duration = Field(
        default_factory=lambda: "5m",
        description="the time for one whole call; default: 5m to 16m, by the longest answer",
    )
    fallbacks: list[str] = Field([], description="other `[models]` tables to try, in order")

    @field_validator("timeout")
    @classmethod
    def _leaves_time(cls, timeout: str) -> str:
        if not parse_duration(timeout):
            raise ValueError("every call needs a limit above 0; give a long one, such as 1h")
        return timeout

    @model_validator(mode="after")
    def _priced_both_ways(self) -> Self:
        if (self.usd_per_million_input is None) != (self.usd_per_million_output is None):
            raise ValueError(
                "set both usd_per_million_input and usd_per_million_output, or neither"
            )
        cached = (self.usd_per_million_cache_read, self.usd_per_million_cache_write)
        if self.usd_per_million_input is None and cached != (None, None):
            raise ValueError("a cache price needs usd_per_million_input and usd_per_million_output")
        return self

    def __eq__(self, other: object) -> bool:
        """A limit that is left out differs from one that is written, whatever its value."""
        same_keys = self.model_fields_set == getattr(other, "model_fields_set", None)
        return same_keys and super().__eq__(other)


class BudgetSettings(Strict):
    daily_usd: float = Field(2.0, ge=0, description="what model calls may cost in a day")
    daily_tokens: int = Field(
        1_000_000, ge=0, description="the same, for calls with no known price"
    )
    reserve_usd: float = Field(0.25, ge=0, description="keeps chat usable past the cap")
    reserve_tokens: int = Field(100_000, ge=0, description="the same, in tokens")
    judge_share: float = Field(
        0.5, gt=0, le=1, description="the part of the cap that judging may use"
    )


class LimitSettings(Strict):
    run_steps: int = Field(30, ge=1, description="model calls in one Run")
    run_time: Duration = Field("30m", description="the length of one Run")
    repeated_calls: int = Field(3, ge=1, description="how often a Run may make one call")
    child_depth: int = Field(2, ge=0, description="how deep child Tasks go")
    open_children: int = Field(20, ge=1, description="one Task's open children")
    parallel_runs: int = Field(3, ge=1, description="Runs at once, beside chat")
    approval_expiry: Duration = Field("7d", description="how long an approval waits")
    backlog_mib: float = Field(128, gt=0, description="one Loop's undelivered events")


class ForgeSettings(Strict):
    kind: Literal["github", "gitea", "forgejo", "gitlab"] = Field(description="its software")
    url: Annotated[str, url_with("https", "http")] = Field(description="its web address")
    api_base: Annotated[str, url_with("https", "http")] | None = Field(
        None, description="its API, if that is elsewhere"
    )
    token: SecretRef | None = Field(None, description="a secret")


class TraceSettings(Strict):
    endpoint: Annotated[str, url_with("https", "http")] = Field(
        description="an OTLP/HTTP receiver, such as http://127.0.0.1:4318"
    )
    headers: dict[str, SecretRef] = Field({}, description="HTTP headers, each from a secret")
    content: bool = Field(False, description="also send prompts, replies, arguments and results")


class Settings(Strict):
    listen: Annotated[str, checked_by(parse_listen)] = Field(
        "127.0.0.1:7410", description="the address of the API, the console and webhooks"
    )
    public_url: Annotated[str, url_with("https", "http"), checked_by(_origin)] | None = Field(
        None, description="the console's address behind a reverse proxy"
    )
    hooks_listen: Annotated[str, checked_by(parse_listen)] | None = Field(
        None, description="a second host and port, which serves webhooks and nothing else"
    )
    hooks_url: Annotated[str, url_with("https", "http"), checked_by(_origin)] | None = Field(
        None, description="the public address at which senders reach webhooks"
    )
    timezone: Annotated[str, checked_by(parse_zone)] = Field(
        default_factory=_host_zone, description="an IANA zone; default: this computer's"
    )
    rules: list[str] = Field([], description="standing instructions, in every prompt word for word")
    searxng: Annotated[str, url_with("https", "http")] | None = Field(
        None, description="a SearXNG server, for web search"
    )
    deadman: Annotated[str, url_with("https", "http")] | None = Field(
        None, description="a dead-man service's address, fetched every 5 minutes while healthy"
    )
    models: dict[str, ModelSettings] = {}
    speech: SpeechSettings | None = Field(None, alias="models.speech")
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    attention: AttentionSettings = Field(default_factory=AttentionSettings)
    backup: BackupSettings = Field(default_factory=BackupSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    mail: dict[str, MailSettings] = {}
    calendars: dict[Name, CalendarSettings] = {}
    channels: dict[str, dict[str, Any]] = {}  # each is checked by its kind
    routes: list[RouteSettings] = []
    forges: dict[str, ForgeSettings] = {}
    mcp: dict[Name, McpSettings] = {}
    traces: TraceSettings | None = Field(None, description="where to send OpenTelemetry spans")

    def local(self, moment: datetime) -> str:
        """As the owner is shown a time."""
        return show_time(moment, self.zone)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def service_urls(self) -> list[str]:
        """What plug-in tools may reach even on a private network, since the owner named it."""
        forges = (url for forge in self.forges.values() for url in (forge.url, forge.api_base))
        calendars = (account.url for account in self.calendars.values())
        return [url for url in (*forges, *calendars, self.searxng) if url]

    @model_validator(mode="before")
    @classmethod
    def _speech_apart(cls, given: Any) -> Any:
        """So that `models` holds only what can chat."""
        models = given.get("models") if isinstance(given, dict) else None
        if not (isinstance(models, dict) and transcribes(models, ModelSettings.model_fields)):
            return given
        others = {name: table for name, table in models.items() if name != "speech"}
        return given | {"models": others, "models.speech": models["speech"]}

    @model_validator(mode="after")
    def _fallbacks_exist(self) -> Self:
        for role, model in self.models.items():
            for name in model.fallbacks:
                if name not in self.models:
                    raise ValueError(f"models.{role}.fallbacks: add a [models.{name}] table")
        return self
