"""Trying settings against the real model or mailbox, for `setup` and `doctor`."""

import asyncio
import json
import tempfile
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid, Permanent, Transient
from agentd.core.kinds import Context
from agentd.core.models import Message, Request, ToolCall, ToolSchema
from agentd.core.nesting import parse_json
from agentd.core.services import Connections, Services
from agentd.core.settings import Settings
from agentd.core.text import one_line
from agentd.gate.network import Network
from agentd.gate.scrub import Scrubber
from agentd.gate.secrets import Secrets
from agentd.home import Home

T = TypeVar("T")
DEADLINE = 90  # a local server may have to load the model first
_WORD = "ready"
_TOOL = ToolSchema(
    "report",
    "Report one word.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)


class Prober:
    def __init__(self, home: Home, deadline: float = DEADLINE) -> None:
        self.secrets, self.deadline = Secrets(home), deadline
        self.unproven: dict[str, str] = {}  # by reference: values that are not stored yet
        self._scrubber = Scrubber()

    def scrub(self, text: str) -> str:
        for value in self.unproven.values():
            self._scrubber.learn(value)
        return self.secrets.scrub(self._scrubber.scrub(text))

    async def run(self, settings: Settings, probe: Callable[[Services], Awaitable[T]]) -> T:
        """Within the deadline. It fails only with an `AgentdError` that holds no secret."""
        with tempfile.TemporaryDirectory() as cache:
            services = Services(
                settings,
                lambda: datetime.now(UTC),
                Network(),
                self._resolve,
                self.secrets.set,
                Connections(),
                Path(cache),
            )
            try:
                async with asyncio.timeout(self.deadline):
                    try:
                        return await probe(services)
                    finally:
                        await services.connections.close()
            except TimeoutError:
                raise Transient(f"no answer in {self.deadline:g} seconds") from None
            except Exception as error:  # a plug-in's bug is a finding too
                said = str(error) if isinstance(error, AgentdError | OSError) else repr(error)
                kind = Transient if isinstance(error, Transient) else Permanent
                raise kind(one_line(self.scrub(said), 1000)) from None

    async def _resolve(self, reference: str) -> str:
        return self.unproven.get(reference) or await self.secrets.resolve(reference)


async def model(name: str, services: Services) -> str:
    settings = services.settings.models[name]
    request = Request([Message("user", f'Call the tool report with the word "{_WORD}".')], [_TOOL])
    reply = await plugins.model(settings, services).complete(request, lambda _: None)
    if any(map(_is_report, reply.message.calls)):
        return f"{settings.model} can call tools"
    if reply.truncated:
        raise Permanent(f"{settings.model} ran out of tokens; raise max_output_tokens")
    raise Permanent(
        f"{settings.model} answered without a valid tool call; "
        "choose a model that can call tools, and turn tools on in its server"
    )


def _is_report(call: ToolCall) -> bool:
    try:
        return call.name == _TOOL.name and _WORD in json.loads(call.arguments)["word"].lower()
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


async def served_models(api_base: str, key: str | None, services: Services) -> list[str]:
    headers = {"Authorization": f"Bearer {await services.secret(key)}"} if key else {}
    url = f"{api_base.rstrip('/')}/models"
    response = await services.http.request(url, headers=headers, timeout=10, follow=False)
    try:
        return [str(each["id"]) for each in parse_json(response.body)["data"]]
    except (Invalid, LookupError, TypeError):
        return []


async def mail(name: str, services: Services) -> str:
    context = Context(services, name, name, services.now(), lambda _: False, limit=1)
    found = await plugins.kind("inbox")().check(context, None)
    unread = f" ({found.current.partition(';')[0]})" if found.current else ""
    return f"logged in as {services.settings.mail[name].login}{unread}"
