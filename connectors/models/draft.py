"""Builds a `Reply` from chat-completion chunks, in the dialects that servers really speak."""

import secrets
import string
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentd.core.errors import explain
from agentd.core.models import Message, Reply, Request, ToolCall
from agentd.core.settings import ModelSettings
from connectors.models.failures import Failure
from connectors.models.written_calls import Preview, as_text, extract, json_or_none

_REPLAYED = (
    "extra_content",
    "provider_specific_fields",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_items",
    "thinking_blocks",
)


class _Wire(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True, coerce_numbers_to_str=True)

    def keep_replayed(self, kept: dict[str, Any]) -> None:
        """Add this piece of the fields that the provider wants to see again."""
        for name, value in (self.model_extra or {}).items():
            if name in _REPLAYED and value:
                kept[name] = _joined(kept.get(name), value)


class _Function(_Wire):
    name: str | None = None
    arguments: Any = None


class _CallPiece(_Wire):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Part(_Wire):
    text: str = ""


class _Delta(_Wire):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(_Wire):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(_Wire):
    prompt_tokens: int | None = Field(None, ge=0, lt=2**40)
    completion_tokens: int | None = Field(None, ge=0, lt=2**40)
    cost: Any = None


class _Chunk(_Wire):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass
class _Call:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    replayed: dict[str, Any] = field(default_factory=dict)


class Draft:
    def __init__(
        self, settings: ModelSettings, request: Request, on_text: Callable[[str], None]
    ) -> None:
        self._settings, self._request = settings, request
        self._preview = Preview(on_text, may_call=bool(request.tools))
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._replayed: dict[str, Any] = {}
        self._usage = _Usage()
        self._answered = self._truncated = False

    def add(self, data: object) -> None:
        """Take a chunk of a stream, or a whole completion."""
        try:
            chunk = _Chunk.model_validate(data)
        except ValidationError as error:
            raise Failure(502, f"its answer is no chat completion ({explain(error)})") from None
        if chunk.error:
            raise Failure.described(chunk.error)
        # Some servers fill in zeros when they did not count.
        if chunk.usage and (chunk.usage.prompt_tokens or chunk.usage.completion_tokens):
            self._usage = chunk.usage
        for choice in (chunk.choices or [])[:1]:
            if choice.finish_reason == "error":
                raise Failure(502, "it failed in the middle of its answer")
            self._answered = True
            self._truncated |= choice.finish_reason == "length"
            if delta := choice.delta or choice.message:
                self._add_delta(delta, whole=delta is choice.message)

    def reply(self) -> Reply:
        if not self._answered:
            raise Failure(502, "its answer holds no message; check api_base in config.toml")
        # A call without arguments streams none, but at the output limit they were cut off.
        nothing = "" if self._truncated else "{}"
        text = "".join(self._text)
        calls = [ToolCall(c.id or "", c.name, c.arguments or nothing) for c in self._calls]
        if not calls:
            text, calls = extract(text, {tool.name for tool in self._request.tools})
        self._preview.finish(text)
        calls = self._with_unique_ids([ToolCall(*map(_mended, astuple(c))) for c in calls])
        message = Message("assistant", _mended(text), tuple(calls), extra=self._extra(calls))
        read, written = self._usage.prompt_tokens, self._usage.completion_tokens
        return Reply(message, read, written, self._usd(), self._truncated)

    def _add_delta(self, delta: _Delta, whole: bool) -> None:
        content = delta.content or delta.refusal or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content)
        self._text.append(text)
        self._preview.add(text)
        delta.keep_replayed(self._replayed)
        for piece in delta.tool_calls or []:
            function = piece.function or _Function()
            call = None if whole else self._continued(piece, function)
            if call is None:
                self._calls.append(call := _Call(piece.index, piece.id))
            call.name = call.name or function.name or ""
            if function.arguments is not None:
                call.arguments += as_text(function.arguments)
            piece.keep_replayed(call.replayed)

    def _continued(self, piece: _CallPiece, function: _Function) -> _Call | None:
        """The call that a piece belongs to. Servers omit and repeat both indexes and ids."""
        calls = [call for call in self._calls if piece.index in (None, call.index)]
        call = next((c for c in reversed(calls) if piece.id and c.id == piece.id), None)
        if not function.name:
            return call or next(reversed(calls or self._calls), None)
        if call is None and calls and not (piece.id and calls[-1].id):
            call = calls[-1]
        if call is None or call.name not in ("", function.name):
            return None
        # A name that comes again starts a second call only once the first is complete.
        echo = not function.arguments and (piece.id or piece.index is not None)
        return call if echo or not call.name or json_or_none(call.arguments) is None else None

    def _with_unique_ids(self, calls: list[ToolCall]) -> list[ToolCall]:
        taken = {""} | {call.id for past in self._request.messages for call in past.calls}
        unique = []
        for call in calls:
            unique.append(replace(call, id=_new_id()) if call.id in taken else call)
            taken.add(call.id)
        return unique

    def _extra(self, calls: list[ToolCall]) -> dict[str, Any]:
        pairs = zip(calls, self._calls, strict=False)
        by_call = {call.id: drafted.replayed for call, drafted in pairs if drafted.replayed}
        if not (self._replayed or by_call):
            return {}
        return {"model": self._settings.model, "message": self._replayed, "calls": by_call}

    def _usd(self) -> float | None:
        usage, settings = self._usage, self._settings
        items = [
            (settings.usd_per_million_input, usage.prompt_tokens),
            (settings.usd_per_million_output, usage.completion_tokens),
        ]
        costs = [
            price * (tokens or 0) / 1e6
            for price, tokens in items
            if price == 0 or (price is not None and tokens is not None)
        ]
        if len(costs) == len(items):
            return sum(costs)
        stated = isinstance(usage.cost, int | float) and 0 <= usage.cost < 1e6
        return float(usage.cost) if stated else None


def _mended(text: str) -> str:
    """JSON can carry half of an emoji, which cannot be stored. Join the halves that pair up."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _new_id() -> str:
    """Nine letters and digits, which is the only form that Mistral's models accept."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def _joined(earlier: Any, later: Any) -> Any:
    match earlier, later:
        case str(), str():
            return earlier + later
        case dict(), dict():
            return earlier | later
        case [*before, dict(last)], [dict(first), *after] if _same_block(last, first):
            rest = {name: value for name, value in first.items() if value}
            return [*before, last | rest | {"text": last["text"] + first.get("text", "")}, *after]
        case list(), list():
            return earlier + later
    return later


def _same_block(last: dict[str, Any], first: dict[str, Any]) -> bool:
    """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
    return (
        last.get("type") == first.get("type") == "reasoning.text"
        and last.get("index") == first.get("index")
        and not last.get("signature")
        and isinstance(last.get("text"), str)
        and isinstance(first.get("text", ""), str)
    )
