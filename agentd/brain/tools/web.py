"""The model's way to the web."""

import json
from email.message import Message
from typing import Any

from pydantic import Field, field_validator

from agentd.core.effects import Need, Target
from agentd.core.errors import Ambiguous, TooLarge
from agentd.core.html import html_to_text
from agentd.core.http import Http, Response
from agentd.core.tools import Tool
from agentd.gate import addresses
from agentd.gate.network import origin, parse_url
from agentd.gate.scope import Scope

_READS = ("GET", "HEAD")


class HttpRequest(Tool[Scope]):
    """Fetch a URL; a page comes back as text."""

    tool = "http_request"

    url: str = Field(max_length=8000)
    method: str = Field("GET", pattern="^[A-Za-z]{3,10}$")
    headers: dict[str, str] = {}
    body: str = ""

    @field_validator("body", mode="before")
    @classmethod
    def _as_text(cls, body: Any) -> Any:
        return json.dumps(body) if isinstance(body, dict | list) else body

    async def assess(self, call: Scope) -> Need:
        url = parse_url(self.url)
        summary = f"{self.method.upper()} {url}"
        if self._reads:
            return Need("read", summary)
        # Refused now, so that the owner is not asked for what could not be sent anyway.
        await self._http(call).resolve(origin(url))
        lines = [summary, *(f"{name}: {value}" for name, value in self.headers.items())]
        detail = "\n".join([*lines, "", self.body]).strip()
        return Need("change", summary, detail, (Target("host", origin(url)),))

    async def perform(self, call: Scope) -> str:
        defaults = {} if self._reads else {"Idempotency-Key": call.key}
        if self.body.startswith(("{", "[")):
            defaults["Content-Type"] = "application/json"
        headers = defaults | {name.title(): value for name, value in self.headers.items()}
        try:
            response = await self._http(call).request(
                self.url,
                method=self.method.upper(),
                headers=headers,
                body=self.body.encode() or None,
            )
        except TooLarge as error:
            if self._reads:
                raise
            return f"Sent, but {error}."
        if response.status in (502, 504) and not self._reads:
            raise Ambiguous(f"a gateway answered {response.status}")
        return f"HTTP {response.status} (outside text follows)\n{_text(response)}"

    @property
    def _reads(self) -> bool:
        return self.method.upper() in _READS and not self.body

    def _http(self, call: Scope) -> Http:
        private = addresses.private_hosts(call.runtime.db, call.task, [self.url])
        return call.runtime.services(private).http


def _text(response: Response) -> str:
    header = Message()
    header["Content-Type"] = response.headers.get("Content-Type", "")
    if b"\0" in response.body[:1000]:
        return f"({len(response.body):,} bytes of {header.get_content_type()})"
    try:
        text = response.body.decode(header.get_content_charset() or "utf-8-sig", "replace")
    except LookupError:
        text = response.body.decode(errors="replace")
    return html_to_text(text) if "html" in header.get_content_type() else text
