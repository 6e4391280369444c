"""The model's way to the web."""

import json
import re
from functools import partial
from types import MappingProxyType
from typing import Any, Literal, cast

from pydantic import Field, field_validator

from agentd import plugins
from agentd.core.effects import Need, Target
from agentd.core.errors import AgentdError, Ambiguous, Permanent, TooLarge
from agentd.core.http import Http, Response
from agentd.core.tools import Image, Tool, Warned
from agentd.gate import addresses
from agentd.gate.network import origin, parse_url
from agentd.secrets import pins
from agentd.support.confined import confined
from agentd.support.formats import documents, pictures
from agentd.support.html import page_to_text
from agentd.support.text import one_line
from agentd.tools.contract import Pages
from agentd.tools.scope import Scope

View = Literal["main", "all", "data", "outline"]
_READS = ("GET", "HEAD")
_PAGE = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)


class HttpRequest(Tool[Scope]):
    """Fetch a URL; a page or document comes back as text."""

    tool = "http_request"
    result_source = "inbound"
    fills = MappingProxyType({"url": "url", "headers": "line", "body": "data"})

    url: str = Field(max_length=8000, description="with its scheme")
    method: str = Field("GET", pattern="^[A-Za-z]{3,10}$", description="default GET")
    headers: dict[str, str] = Field({}, description="name to value")
    body: str = Field("", description="text or JSON")
    secret: str | None = Field(None, description="name of one listed for this host")
    view: View = Field("main", description="data: JSON-LD; outline: for selectors")

    @field_validator("body", mode="before")
    @classmethod
    def _as_text(cls, body: Any) -> Any:
        return json.dumps(body) if isinstance(body, dict | list) else body

    async def assess(self, call: Scope) -> Need:
        db, url = call.runtime.db, parse_url(self.url)
        summary = f"{self.method.upper()} {url}"
        if self.secret:
            summary += f" with the secret {pins.find(db, self.secret, url).secret}"
        lines = [summary, *(f"{name}: {value}" for name, value in self.headers.items())]
        detail = "\n".join([*lines, "", self.body]).strip()
        if self._reads(call) and not ((self.headers or self.secret) and call.run.taint):
            return Need(
                "read", summary, detail, addresses.unoffered(db, call.run, call.task, self.url)
            )
        # What could not be sent is not asked for. But a name to look up can carry data too.
        if not call.run.taint:
            await self._http(call).resolve(origin(url))
        return Need("change", summary, detail, (Target("host", origin(url)),))

    async def perform_parts(self, call: Scope) -> list[str | Image]:
        defaults = {} if self._reads(call) else {"Idempotency-Key": call.key}
        if self.body.startswith(("{", "[")):
            defaults["Content-Type"] = "application/json"
        headers = defaults | {name.title(): value for name, value in self.headers.items()}
        if self.secret:
            headers |= await pins.header(
                call.runtime.db, call.runtime.secrets, self.secret, parse_url(self.url)
            )
        try:
            response = await self._http(call).request(
                self.url,
                method=self.method.upper(),
                headers=headers,
                body=self.body.encode() or None,
            )
        except TooLarge as error:
            if self._reads(call):
                raise
            return [f"Sent, but {error}."]
        if response.status in (502, 504) and not self._reads(call):
            raise Ambiguous(f"a gateway answered {response.status}")
        if call.run.loop and response.status >= 300:  # no model will read the answer
            raise Permanent(f"it answered {response.status} {one_line(await _text(response), 100)}")
        heading = f"HTTP {response.status} (outside text follows)"
        if response.status >= 300 and not self._reads(call):
            heading = Warned(heading)
        is_file = pictures.is_picture(response.body) or documents.form_of(response.body)
        if is_file and not call.run.loop:
            return [heading, *await _file(response.body)]
        return [heading, await _text(response, self.view)]

    def _reads(self, call: Scope) -> bool:
        """A Loop calls an address for its effect, whatever the method."""
        return self.method.upper() in _READS and not self.body and not call.run.loop

    def _http(self, call: Scope) -> Http:
        if call.run.loop:
            return call.services.http
        private = addresses.private_hosts(call.runtime.db, call.task, [self.url])
        return call.runtime.services(private).http


async def _text(response: Response, view: View = "main") -> str:
    try:
        return await _read(response, view)
    except AgentdError as error:  # the request itself has not failed
        return f"({error})"


async def _file(body: bytes) -> list[str | Image]:
    try:
        if not documents.form_of(body):
            return await pictures.as_result("the file", body)
        text, scans = await _document(body)
    except AgentdError as error:
        return [f"({error})"]
    return [text, *map(Image, scans)]


async def _document(body: bytes) -> documents.Document:
    return await documents.read("the PDF" if documents.form_of(body) == "PDF" else "the file", body)


async def _read(response: Response, view: View) -> str:
    """By what the body is, since a download is often labelled as mere bytes."""
    from agentd.support.outline import outline

    if documents.form_of(response.body):
        return (await _document(response.body)).text
    media = response.media
    if "\0" in (text := response.text())[:1000]:
        return f"({len(response.body):,} bytes of {one_line(media, 80) or 'an unknown type'})"
    if "html" not in media and (media.startswith("text/") or not _PAGE.match(text)):
        return text
    if view == "data":
        data = await cast(type[Pages], plugins.kind("page")).structured(text)
        return json.dumps(data, ensure_ascii=False) if data else "(none; try view=outline)"
    if view == "outline":
        return await confined(partial(outline, text), len(text))
    return await confined(partial(page_to_text, text, response.url, view == "all"), len(text))
