"""Calls an OpenAI-compatible server, such as llama.cpp, Ollama, vLLM or OpenRouter."""

import codecs
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import timedelta
from typing import Any

import aiohttp
from yarl import URL

from agentd.core.errors import Transient
from agentd.core.services import Services
from agentd.core.settings import ModelSettings
from connectors.models.chat import ChatModel
from connectors.models.failures import Failure
from connectors.models.written_calls import json_or_none


class DirectModel(ChatModel):
    def __init__(self, settings: ModelSettings, services: Services) -> None:
        super().__init__(settings, services)
        base = URL(settings.api_base or "https://api.openai.com/v1")
        path = base.path.rstrip("/").removesuffix("/chat/completions")
        self._url = base.with_path(f"{path}/chat/completions", keep_query=True).with_user(None)
        # Ollama ignores the newer name, and OpenAI's reasoning models refuse this one.
        self._limit_name = "max_tokens"

    async def warm(self) -> None:
        """There is nothing to load."""

    async def send(self, body: dict[str, Any], key: str) -> AsyncGenerator[object]:
        model = self.settings.model.removeprefix("openai/")
        body = {**body, "model": model, self._limit_name: self.settings.max_output_tokens}
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        host = self._url.host_port_subcomponent
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=10)) as session,
                session.post(
                    self._url, json=body, headers=headers, allow_redirects=False
                ) as answer,
            ):
                lines = _lines(answer.content, self.most_bytes)
                if answer.status >= 300:
                    text = "\n".join([line async for line in lines])
                    self._learn_limit_name(body, answer.status, text)
                    error = json_or_none(text) or f"{answer.status} {answer.reason}: {text}"
                    raise Failure.described(error, answer.status, answer.headers)
                async for chunk in _chunks(lines):
                    yield chunk
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            reason = getattr(error, "certificate_error", None) or error.strerror or "timed out"
            detail = f"cannot connect to {host} ({reason}); check that it runs, and api_base"
            raise Failure(503, detail) from None
        except aiohttp.ClientError as error:
            raise Failure(502, f"{host} broke off its answer ({type(error).__name__})") from None

    def _learn_limit_name(self, body: dict[str, Any], status: int, text: str) -> None:
        asks = "unsupported" in text.lower() and "max_completion_tokens" in text
        if status == 400 and asks and "max_tokens" in body:
            self._limit_name = "max_completion_tokens"
            message = f"{self.settings.model} wants max_completion_tokens, which the next try sends"
            raise Transient(message, retry_after=timedelta(0))


async def _lines(content: aiohttp.StreamReader, limit: int) -> AsyncIterator[str]:
    decoder, size, rest = codecs.getincrementaldecoder("utf-8-sig")("replace"), 0, ""
    async for data in content.iter_any():
        if (size := size + len(data)) > limit:
            raise Failure.too_large(limit)
        *lines, rest = (rest + decoder.decode(data)).split("\n")
        for line in lines:
            yield line
    yield rest


async def _chunks(lines: AsyncIterator[str]) -> AsyncIterator[object]:
    """Read server-sent events, or the plain JSON of a server that does not stream."""
    plain, streamed, finished = [], False, False
    async for line in lines:
        name, _, value = line.partition(":")
        if name == "error":  # older llama.cpp
            raise Failure.described(json_or_none(value) or value)
        if name != "data":
            plain.append(line if name else "")  # a line that starts with a colon is a comment
        elif value.strip() == "[DONE]":
            return
        elif value.strip():
            streamed, chunk = True, json_or_none(value)
            match chunk:
                case {"choices": [{"finish_reason": str(reason)}, *_]} if reason:
                    finished = True
            yield chunk
    if not streamed:
        yield json_or_none("\n".join(plain)) or {}
    elif not finished:
        raise Failure(502, "its answer broke off")
