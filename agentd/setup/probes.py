"""Trying settings against the real model, mailbox or calendar, for `setup` and `doctor`."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, TypeVar, cast

from agentd import plugins
from agentd.calendars.accounts import connector
from agentd.config.home import Home
from agentd.core.errors import AgentdError, Invalid, Permanent, Transient
from agentd.core.kinds import Context
from agentd.core.services import Connections, Services
from agentd.core.settings import ModelSettings, Settings
from agentd.gate.network import Network
from agentd.models import figures
from agentd.models.contract import Figures, Message, Request, ToolCall, ToolSchema
from agentd.secrets.scrub import Scrubber
from agentd.secrets.store import Secrets
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line

T = TypeVar("T")
DEADLINE = 600  # a local server may have to load the model, and then run it on a slow processor
MOST_STEPS = 6
WORD = "marigold"
_TASK = (
    Message("system", "You are being tested on your use of tools. Call one tool at a time."),
    Message("user", "Call read_note. Next call report with the note's word. Then say the word."),
)
_TOOLS = (
    ToolSchema("read_note", "Read the note.", {"type": "object", "properties": {}}),
    ToolSchema(
        "report",
        "Report one word.",
        {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
    ),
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
                fix = "check that the server is not busy, and try again"
                raise Transient(f"no answer in {self.deadline:g} seconds; {fix}") from None
            except Exception as error:  # a plug-in's bug is a finding too
                said = str(error) if isinstance(error, AgentdError | OSError) else repr(error)
                kind = Transient if isinstance(error, Transient) else Permanent
                raise kind(one_line(self.scrub(said), 1000)) from None

    async def _resolve(self, reference: str) -> str:
        return self.unproven.get(reference) or await self.secrets.resolve(reference)


async def model(settings: ModelSettings, services: Services) -> str:
    """A Run in small: many faults show only once a call, its result and its thinking go back."""
    served = figures.UNKNOWN
    with suppress(AgentdError):  # a key may be allowed to call models and not to list them
        served = (await offered(settings, services)).get(settings.model, served)
    connector = plugins.model(figures.resolved(settings, served), services)
    messages, reported = list(_TASK), False
    for _ in range(MOST_STEPS):
        reply = await connector.complete(Request(tuple(messages), _TOOLS), lambda _: None)
        if reply.truncated:
            raise Permanent(f"{settings.model} ran out of tokens; raise max_output_tokens")
        if not (calls := reply.message.calls):
            break
        reported = reported or any(map(_is_report, calls))
        messages += [reply.message, *(Message("tool", _result(c), answers=c.id) for c in calls)]
    if len(messages) == len(_TASK):
        raise Permanent(
            f"{settings.model} answered without a valid tool call; "
            "choose a model that can call tools, and turn tools on in its server"
        )
    if not reported:
        raise Permanent(f"{settings.model} did not use a tool's result; choose a stronger model")
    if calls or not reply.message.text.strip():
        raise Permanent(f"{settings.model} gave no final answer; choose a stronger model")
    return f"{settings.model} can call tools, use their results and answer"


def _result(call: ToolCall) -> str:
    if call.name == "read_note":
        return f"The word is {WORD}."
    return "Reported." if _is_report(call) else "Error: call report with the word in the note."


def _is_report(call: ToolCall) -> bool:
    with suppress(Invalid):
        match call.name, parse_json(call.arguments):
            case "report", {"word": str(word)}:
                return WORD in word.lower()
    return False


async def offered(settings: ModelSettings, services: Services) -> dict[str, Figures]:
    return await plugins.model(figures.resolved(settings), services).offered()


async def mail(name: str, services: Services) -> str:
    context = Context(services, name, name, services.now(), lambda _: False, limit=1)
    found = await plugins.kind("inbox")().check(context, None)
    unread = f" ({found.current.partition(';')[0]})" if found.current else ""
    return f"logged in as {services.settings.mail[name].login}{unread}"


class _Sender(Protocol):
    async def prove_sending(self, services: Services, name: str) -> None: ...


async def mail_both_ways(name: str, services: Services) -> str:
    reading, account = await mail(name, services), services.settings.mail[name]
    if not account.smtp or account.drafts_only:
        return reading
    await cast(_Sender, plugins.kind("inbox")).prove_sending(services, name)
    return f"{reading}, and connected to the server for outgoing mail"


async def calendar(name: str, services: Services) -> str:
    return await connector().prove(services, name)
