"""What `config.toml` may hold."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from pydantic import Field, model_validator

from agentd.core.accounts import MailSettings, url_with
from agentd.core.attention import AttentionSettings
from agentd.core.errors import Invalid
from agentd.core.fields import Duration, Name, SecretRef, Strict, checked_by
from agentd.core.mcp import McpSettings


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
        return parse_zone(tzlocal.get_localzone_name() or "UTC").key
    except (Invalid, ZoneInfoNotFoundError):
        return "UTC"


class ModelSettings(Strict):
    model: str = Field(min_length=1)
    api_base: Annotated[str, url_with("http", "https")] | None = None
    api_key: SecretRef | None = None
    usd_per_million_input: float | None = Field(None, ge=0)
    usd_per_million_output: float | None = Field(None, ge=0)
    context_tokens: int = Field(32_000, ge=4000)
    max_output_tokens: int = Field(4096, ge=64)
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    timeout: Duration = "5m"
    fallbacks: list[str] = []

    @model_validator(mode="after")
    def _priced_both_ways(self) -> Self:
        if (self.usd_per_million_input is None) != (self.usd_per_million_output is None):
            raise ValueError(
                "set both usd_per_million_input and usd_per_million_output, or neither"
            )
        return self


class BudgetSettings(Strict):
    daily_usd: float = Field(2.0, ge=0)
    daily_tokens: int = Field(1_000_000, ge=0)
    reserve_usd: float = Field(0.25, ge=0)
    reserve_tokens: int = Field(100_000, ge=0)
    judge_share: float = Field(0.5, gt=0, le=1)


class LimitSettings(Strict):
    run_steps: int = Field(30, ge=1)
    run_time: Duration = "30m"
    repeated_calls: int = Field(3, ge=1)
    child_depth: int = Field(2, ge=0)
    open_children: int = Field(20, ge=1)
    parallel_runs: int = Field(3, ge=1)
    approval_expiry: Duration = "7d"
    backlog_mib: float = Field(128, gt=0)


class ForgeSettings(Strict):
    kind: Literal["github", "gitea", "forgejo", "gitlab"]
    url: Annotated[str, url_with("https", "http")]
    api_base: Annotated[str, url_with("https", "http")] | None = None
    token: SecretRef | None = None


class Settings(Strict):
    listen: Annotated[str, checked_by(parse_listen)] = "127.0.0.1:7410"
    public_url: Annotated[str, url_with("https", "http"), checked_by(_origin)] | None = None
    timezone: Annotated[str, checked_by(parse_zone)] = Field(default_factory=_host_zone)
    rules: list[str] = []
    searxng: Annotated[str, url_with("https", "http")] | None = None
    models: dict[str, ModelSettings] = {}
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    attention: AttentionSettings = Field(default_factory=AttentionSettings)
    mail: dict[str, MailSettings] = {}
    channels: dict[str, dict[str, Any]] = {}  # each is checked by its kind
    forges: dict[str, ForgeSettings] = {}
    mcp: dict[Name, McpSettings] = {}

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def service_urls(self) -> list[str]:
        """What plug-in tools may reach even on a private network, since the owner named it."""
        forges = (url for forge in self.forges.values() for url in (forge.url, forge.api_base))
        return [url for url in (*forges, self.searxng) if url]

    @model_validator(mode="after")
    def _fallbacks_exist(self) -> Self:
        for role, model in self.models.items():
            for name in model.fallbacks:
                if name not in self.models:
                    raise ValueError(f"models.{role}.fallbacks: add a [models.{name}] table")
        return self
