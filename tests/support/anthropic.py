"""The scripted model, speaking Anthropic's messages protocol."""

import hashlib
import json
import re

from aiohttp import web

from tests.support.model import ScriptedModel, check_schema, check_tool_name, fail, pieces, require

ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
PARAMETERS = {"model", "messages", "max_tokens", "system", "tools", "tool_choice", "stream"}
PARAMETERS |= {"thinking", "temperature", "metadata", "output_config", "output_format"}


def signature(thinking):
    return hashlib.sha256(thinking.encode()).hexdigest()


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class ScriptedAnthropic(ScriptedModel):
    path = "/v1/messages"

    def settings(self, **extra):
        return {"model": "anthropic/claude-sonnet-4-5", "api_base": self.origin, **extra}

    def _key_in(self, headers):
        return headers.get("x-api-key", "")

    def _overflow(self, request):
        return fail(400, f"prompt is too long: {request.tokens} tokens > {self.context_tokens}")

    def _error(self, step):
        other = "api_error" if step.status >= 500 else "invalid_request_error"
        error = {"type": ERROR_TYPES.get(step.status, other), "message": step.text}
        body = {"type": "error", "error": error}
        return web.json_response(body, status=step.status, headers=step.headers)

    def _check(self, body):
        require(set(body) <= PARAMETERS, f"extra inputs: {set(body) - PARAMETERS}")
        require(body["model"] and body["messages"] and body["max_tokens"] > 0, "a field is empty")
        require(json.dumps(body).count('"cache_control":') <= 4, "more than 4 cache marks")
        for tool in body.get("tools", []):
            check_tool_name(tool["name"])
            check_schema(tool["input_schema"])
        unanswered, used = [], set()
        for message in body["messages"]:
            require(set(message) == {"role", "content"}, f"extra inputs: {set(message)}")
            require(message["role"] in ("user", "assistant"), f"role {message['role']}")
            blocks = blocks_of(message["content"])
            require(blocks, "a message is empty")
            leading = [block.get("tool_use_id", "") for block in blocks[: len(unanswered)]]
            require(sorted(leading) == sorted(unanswered), "each tool_use needs its result next")
            rest, unanswered = blocks[len(unanswered) :], []
            for block in rest:
                self._check_block(block)
                if block["type"] == "tool_use":
                    require(block["id"] not in used, "tool_use ids must be unique")
                    used.add(block["id"])
                    unanswered.append(block["id"])
        require(not unanswered, "each tool_use needs its result next")

    def _check_block(self, block):
        kind = block["type"]
        require(kind in ("text", "thinking", "tool_use"), f"unexpected {kind} block")
        if kind == "text":
            require(block["text"].strip(), "text blocks may not be blank")
        elif kind == "thinking":
            require(block["signature"] == signature(block["thinking"]), "invalid signature")
        else:
            check_tool_name(block["name"])
            require(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "invalid tool_use id")
            require(isinstance(block["input"], dict), "a tool's input must be an object")

    def _whole(self, request, steps, usage):
        content = []
        for step in steps:
            if step.kind == "say":
                content.append({"type": "text", "text": step.text})
            elif step.kind == "think":
                signed = {"thinking": step.text, "signature": signature(step.text)}
                content.append({"type": "thinking", **signed})
            elif step.kind == "call":
                content.append(self._tool_use(step.name, json.loads(step.text)))
        return _message(request, content, _stop_reason(steps), *usage)

    def _events(self, request, steps, usage, finish):
        def event(kind, **fields):
            return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

        yield event("message_start", message=_message(request, [], None, usage[0], 1))
        yield event("ping")
        for index, step in enumerate(s for s in steps if s.kind in ("say", "think", "call")):
            if step.kind == "say":
                block, kind, name = {"type": "text", "text": ""}, "text_delta", "text"
            elif step.kind == "think":
                block = {"type": "thinking", "thinking": "", "signature": ""}
                kind, name = "thinking_delta", "thinking"
            else:
                block, kind, name = (
                    self._tool_use(step.name, {}),
                    "input_json_delta",
                    "partial_json",
                )
            texts = [""] if (step.kind, step.text) == ("call", "{}") else pieces(step.text)
            deltas = [{"type": kind, name: text} for text in texts]
            if step.kind == "think":
                deltas.append({"type": "signature_delta", "signature": signature(step.text)})
            yield event("content_block_start", index=index, content_block=block)
            yield from (event("content_block_delta", index=index, delta=d) for d in deltas)
            yield event("content_block_stop", index=index)
        if finish:
            delta = {"stop_reason": _stop_reason(steps), "stop_sequence": None}
            yield event("message_delta", delta=delta, usage={"output_tokens": usage[1]})
            yield event("message_stop")

    def _tool_use(self, name, given):
        return {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": name, "input": given}


def _message(request, content, stop_reason, read, written):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _stop_reason(steps):
    kinds = {step.kind for step in steps}
    return "max_tokens" if "length" in kinds else "tool_use" if "call" in kinds else "end_turn"
