"""What an `[mcp.NAME]` table may hold."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from agentd.core.accounts import url_with
from agentd.core.fields import Duration, SecretRef, Strict


class McpSettings(Strict):
    command: list[str] = []  # the program and its arguments
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], SecretRef] = {}
    url: Annotated[str, url_with("https", "http")] | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], SecretRef] = {}
    read_only: list[str] = []  # the owner's word; a server's own hints count for nothing
    timeout: Duration = "60s"
    idle: Duration = "5m"

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('set either command = ["program", "argument"] or url')
        if self.env if self.url else self.headers:
            raise ValueError("env goes with a command, and headers with a url")
        return self
