"""Which service a request was written for, told by its path, headers and body."""

import re
from dataclasses import replace
from typing import Any

from agentd.core.errors import Invalid, NotFound
from agentd.core.kinds import Context, Delivery, Item, Reply
from connectors.bodies import gather, read_body
from connectors.pings import gotify, healthchecks, ntfy

_TOPIC = re.compile(r"(?![0-9-]+$)[\w-]{1,64}", re.ASCII)  # a number is a mistyped exit status
_STRUCTURED = ("json", "multipart")


def below(context: Context, delivery: Delivery, signed: bool) -> Reply:
    """A request to a path below the Loop's URL. No signature covers a message in headers."""
    path, now = delivery.path.removeprefix("/").removesuffix("/"), context.services.now()
    if healthchecks.is_signal(path):
        return healthchecks.reply([healthchecks.read(context.name, path, delivery)])
    if not signed and delivery.method != "HEAD":
        if path == "message" and delivery.method == "POST":
            return gotify.read(delivery, now)
        fields = ntfy.parameters(delivery.query) | ntfy.parameters(delivery.headers)
        if topic := _topic(context, path, delivery, bool(fields)):
            return ntfy.reply(ntfy.read(topic, fields, delivery.body), now)
    raise NotFound(
        "nothing is at this path below the Loop's URL; use /start, /fail, /log, /0 to /255, "
        f"Gotify's /message, or ntfy's topic /{context.name}"
    )


def _topic(context: Context, path: str, delivery: Delivery, has_fields: bool) -> str:
    """Any word could be a topic, /fial too. So it must be the Loop's name, or clearly for ntfy."""
    topic, _, verb = path.partition("/")
    if path in ntfy.VERBS:
        return context.name
    if verb in ntfy.VERBS:
        return topic if _TOPIC.fullmatch(topic) else ""
    if verb or delivery.method == "GET":  # ntfy's clients subscribe with a GET
        return ""
    is_for_ntfy = has_fields or (delivery.body and ntfy.is_its_program(delivery))
    is_own = topic in (context.name, *context.former_names)
    return topic if is_own or (is_for_ntfy and _TOPIC.fullmatch(topic)) else ""


def published(context: Context, delivery: Delivery) -> Reply | None:
    """A message for ntfy at the Loop's own URL, where every other sender posts too.

    Those rely on their `data` and on the status 202, so both stay unless only a client of ntfy
    would send this.
    """
    headers, query = ntfy.parameters(delivery.headers), ntfy.parameters(delivery.query)
    program, body = ntfy.is_its_program(delivery), delivery.body
    if not (headers or query or program or b'"topic"' in body):
        return None
    fields, topic = query | headers, context.name
    content = _content(delivery, bool(headers or "filename" in query))
    if is_json := bool(body) and ntfy.is_json_form(content):
        fields, topic, body = fields | content, str(content["topic"] or topic), b""
    is_text = isinstance(content, str) and bool(fields or program)
    is_certain = bool(headers) or is_text
    if not (is_certain or is_json or (not body and "message" in query)):
        return None
    is_declared = any(word in delivery.headers.get("Content-Type", "") for word in _STRUCTURED)
    if body and is_declared and not (is_text or delivery.path):
        return None
    try:
        item = ntfy.read(topic, fields, body)
    except Invalid:
        if delivery.path:
            raise
        return None  # ntfy would refuse it, so it is from another sender
    is_certain = is_certain or bool(delivery.path)
    reply = ntfy.reply(item, context.services.now(), 200 if is_certain else None)
    if not is_certain:
        item = replace(item, data=content)
    elif body and isinstance(content, dict):
        item = replace(item, data=item.data | content)
    return replace(reply, items=[item if fields else replace(item, fault=False)])  # or a job's ping


def _content(delivery: Delivery, any_bytes: bool) -> Any:
    """As it would be read for any other sender."""
    if not delivery.body:
        return gather(delivery.query.items()) or ""
    try:
        return read_body(delivery.headers.get("Content-Type", ""), delivery.body)
    except Invalid:
        if any_bytes:  # ntfy pays no heed to the content type
            return ""
        raise


def taken(delivery: Delivery, items: list[Item]) -> Reply:
    """For HEAD or a trailing slash. Clients of ntfy need JSON, and those of Healthchecks a 200."""
    return Reply(items, lambda _: {}) if delivery.body else healthchecks.reply(items)
