"""What an `[mcp.NAME]` table may hold."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from agentd.config.accounts import url_with
from agentd.core.fields import Duration, SecretRef, Strict, matching

_Variable = Annotated[str, matching(r"[A-Za-z_]\w*", "use letters, digits and '_', no digit first")]
_Header = Annotated[str, matching(r"[A-Za-z0-9_-]+", "use letters, digits, '-' and '_'")]


class McpSettings(Strict):
    command: list[str] = Field([], description="the program and its arguments")
    env: dict[_Variable, SecretRef] = Field({}, description="its variables, as secrets")
    url: Annotated[str, url_with("https", "http")] | None = Field(
        None, description="in place of a command"
    )
    headers: dict[_Header, SecretRef] = Field({}, description="for the URL, as secrets")
    read_only: list[str] = Field(
        [], description="tools that need no yes; a server's own hints count for nothing"
    )
    timeout: Duration = Field("60s", description="for one call")
    idle: Duration = Field("5m", description="how long it stays up unused")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('set either command = ["program", "argument"] or url')
        if self.env if self.url else self.headers:
            raise ValueError("env goes with a command, and headers with a url")
        return self
