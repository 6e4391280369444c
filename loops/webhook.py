"""Events that other programs send to the Loop's URL."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from agentd.core.errors import Invalid
from agentd.core.fields import SecretRef
from agentd.core.kinds import Checkpoint, Context, Delivery, Found, Item, Kind, Reply
from agentd.core.messages import Message
from agentd.support.field_help import Rare
from agentd.support.text import one_line
from connectors import cards, wording
from connectors.bodies import gather, read_body
from connectors.payloads import is_known, read_payload, without_labels
from connectors.pings import addresses, healthchecks
from connectors.signatures import SCHEMES, Scheme, verify
from connectors.wording import in_words

MAX_ID = 256
_FORGE_IDS = ("X-GitHub-Delivery", "X-Gitea-Delivery", "X-Forgejo-Delivery")
# webhook-id comes first because a Standard Webhooks signature covers it.
_IDS = ("webhook-id", "Idempotency-Key", *_FORGE_IDS, "X-Idempotency-Key")

_TITLE = ("title", "subject", "summary")
_TEXT = ("text", "message", "msg", "body", "content", "description")
_LABEL = ("name", "event", "type", "action", "status")
_EVENT = tuple(
    f"{noun}{gap}{word}"
    for noun in ("event", "notification")
    for word in ("type", "name")
    for gap in ("", "_")
)
_HAPPENED = ("event", *_EVENT, "type")
_NAME = ("title", "subject", "name", "displayname", "display_name")
_SERIES = ("grandparenttitle", "seriesname")
_SETTING = ("account", "owner", "server", "player", "device", "client")  # who and where, not what
# As an event or a type, these say only what sort of message it is.
_SORTS = (
    "message",
    "notification",
    "text",
    "note",
    "info",
    "success",
    "warning",
    "failure",
    "error",
)
_URL = ("url", "html_url", "link")
_AUTHOR = ("author", "sender", "from", "user", "username")
_BARE = "A request to "
_PERSON = ("login", "username", "email", "name")


class Webhook(Kind):
    """Requests to a URL that it is given. No source. data: the JSON or form.

    Alertmanager and Grafana give an event for each alert, whose data has status (firing or
    resolved), labels and annotations. Clients of Healthchecks, ntfy and Gotify can use the URL.
    A request to URL/fail or URL/EXIT_STATUS is told whatever `then` is, and so is the next
    success. ntfy's data has title, message, priority (1 to 5) and tags.
    """

    inbound = True
    every = None
    baseline = False
    paths = True
    told_by_title = False
    secrets = ("secret",)

    secret: Rare[SecretRef | None] = Field(None, description="secret:NAME that signs requests")
    signature: Rare[str | None] = Field(
        None, description="accept only this sender's, such as github"
    )

    @field_validator("signature")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and (name := name.strip().lower()) not in SCHEMES:
            raise ValueError(f"use one of {', '.join(SCHEMES)}")
        return name

    @model_validator(mode="after")
    def _signature_has_a_secret(self) -> Self:
        if self.signature and not self.secret:
            raise ValueError("a signature needs a secret; add the option `secret`")
        return self

    def vet(self, context: Context) -> str:
        if context.source:
            raise Invalid("a webhook has no source; leave it out, and send to the Loop's url")
        return ""

    def describe(self, context: Context) -> str:
        return "requests to its URL" + (" that prove the secret" if self.secret else "")

    @classmethod
    def as_message(cls, item: Item) -> Message:
        if ping := healthchecks.as_message(item):
            return ping
        title, text, raw = item.title, without_labels(item), item.data
        is_titled = bool(_first(_in_any_case(raw), _TITLE))
        if shown := wording.structure_in(text):  # its text is JSON
            title, text, raw = title * is_titled, "", raw or shown
        elif text or is_titled or is_known(raw):
            shown = {}
        elif title.startswith(("{", "[")):  # the start of a body that has no words
            title, shown = "", raw
        else:
            title, shown = "A request came" if title.startswith(_BARE) else title, raw
        facts = wording.facts(shown, but=f"{title} {item.author} {item.url}")
        details = wording.as_json(raw) if raw else ""
        title = title or ("" if facts else "A request came")
        return Message(title, plain=text, facts=facts, link=item.url, details=details)

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        if self.secret:  # without it every delivery would be refused, so the Loop is not healthy
            await context.services.secret(self.secret)
        return Found()

    async def receive(self, context: Context, delivery: Delivery) -> Sequence[Item] | Reply:
        scheme, services = None, context.services
        if self.secret:
            secret = await services.secret(self.secret)
            scheme = verify(self.signature, secret, delivery, services.now())
            if delivery.query:
                delivery = _without_secret(delivery, scheme, secret)
        signed = scheme is not None and scheme.signs
        if delivery.path not in ("", "/"):
            reply: Reply | None = addresses.below(context, delivery, signed)
        else:  # no signature covers ntfy's headers
            reply = None if signed else addresses.published(context, delivery)
        if reply:
            keys = _keys(delivery, scheme, {})
            return replace(reply, items=[replace(item, keys=keys) for item in reply.items])

        if delivery.body:
            content = read_body(delivery.headers.get("Content-Type", ""), delivery.body)
        else:  # nor the query
            content = {} if signed else gather(delivery.query.items())
        fields = _in_any_case(content)
        if fields.get("type") == "url_verification" and _first(fields, ["challenge"]):  # Slack's
            return Reply([], lambda _: {"challenge": fields["challenge"]})
        items = _items(context.name, delivery, content, fields, _keys(delivery, scheme, fields))
        if delivery.path or delivery.method == "HEAD":
            return addresses.taken(delivery, items)
        return items


def _items(
    name: str, delivery: Delivery, content: Any, fields: dict[str, Any], keys: list[str]
) -> list[Item]:
    if known := read_payload(delivery.headers, content):
        # One delivery's id cannot stand for several items: all but the first would be repeats.
        shared = keys if len(known) == 1 else []
        return [replace(item, keys=item.keys or shared) for item in known]
    is_text = isinstance(content, str)
    text = content.strip() if is_text else _first(fields, _TEXT)
    text = cards.with_cards(text, fields)
    if title := _first(fields, _TITLE) or text.partition("\n")[0]:
        if event := _unsaid_event(title, fields):
            text = f"{event}\n{text}" if text else event
    elif delivery.body or fields.keys() - healthchecks.PARAMETERS:
        title = _outline(content, delivery)
    url = _first(fields, _URL)
    item = Item(
        keys=keys,
        title=one_line(title) or _BARE + name,
        text=text,
        url=url if url.startswith(("https://", "http://")) else cards.card_link(fields),
        author=_author(fields),
        data={} if is_text else content,
        fault=False,  # a job's plain ping may carry any output
    )
    return [item]


def _without_secret(delivery: Delivery, scheme: Scheme, secret: str) -> Delivery:
    """The query may become an event's data."""
    pairs = delivery.query.items()
    kept = [(name, value) for name, value in pairs if name != scheme.parameter and value != secret]
    return delivery if len(kept) == len(pairs) else replace(delivery, query=dict(kept))


def _keys(delivery: Delivery, scheme: Scheme | None, fields: dict[str, Any]) -> list[str]:
    key, header = _first(fields, scheme.id_fields) if scheme else "", ""
    if not key:
        for header in _IDS:
            if key := delivery.headers.get(header, "").strip():
                break
        else:
            return []
    if len(key) > MAX_ID or not key.isprintable():
        raise Invalid(f"a delivery id has at most {MAX_ID} printable characters")
    if header in _FORGE_IDS and scheme and scheme.signs:
        # A forge signs the body but not the id, so the same body under a new id is a repeat.
        return [key, "sha256:" + hashlib.sha256(delivery.body).hexdigest()]
    return [key]


def _in_any_case(content: Any) -> dict[str, Any]:
    if not isinstance(content, dict):
        return {}
    if "".join(content).islower():  # as is usual, and then there is nothing to copy
        return content
    return {k.lower(): v for k, v in content.items()} | content


def _first(fields: dict[str, Any], names: Sequence[str]) -> str:
    for name in names:
        if name in fields and isinstance(value := fields[name], str) and (value := value.strip()):
            return value
    return ""


def _author(fields: dict[str, Any]) -> str:
    for name in _AUTHOR:
        if name in fields and (found := _first(_in_any_case(fields[name]), _PERSON)):
            return found
    return _first(fields, _AUTHOR)


def _unsaid_event(title: str, fields: dict[str, Any]) -> str:
    """Some senders title a request and its failure alike, and name what happened elsewhere."""
    if not (event := one_line(_first(fields, _HAPPENED), 60)):
        return ""
    words = in_words(event)
    is_said = all(word in title.casefold() for word in words.casefold().split())
    if is_said or event.lower() in _SORTS:
        return ""
    return event if " " in event else words


def _outline(content: Any, delivery: Delivery) -> str:
    """A title for a body that has none: what happened and to what, or how it starts."""
    fields = _in_any_case(content)
    label = _first(fields, _LABEL)
    if event := delivery.headers.get("X-GitHub-Event") or delivery.headers.get("X-Gitlab-Event"):
        return f"{event} {label}"
    if happened := in_words(_first(fields, _EVENT)):
        return ": ".join(filter(None, (happened, _named([fields]) or _subject(fields))))
    if label:
        return ": ".join(filter(None, (label, "" if "name" in fields else _subject(fields))))
    return json.dumps(content, ensure_ascii=False)[:200] if content else ""


def _subject(fields: dict[str, Any]) -> str:
    """What the body is about: the title, or else the name, of an object up to two levels down."""
    foreground = {name: value for name, value in fields.items() if name.lower() not in _SETTING}
    for inner in map(_objects, (foreground, fields)):
        if found := _named(inner + [deeper for each in inner for deeper in _objects(each)]):
            return found
    return ""


def _named(objects: list[dict[str, Any]]) -> str:
    for name in _NAME:
        for each in objects:
            if found := _first(each, [name]):
                return " - ".join(filter(None, (_first(each, _SERIES), found)))
    return ""


def _objects(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """A list stands for its first element. People are not what a body is about."""
    values = (value for name, value in fields.items() if name.lower() not in _AUTHOR)
    firsts = (value[0] if value and isinstance(value, list) else value for value in values)
    return [_in_any_case(value) for value in islice(firsts, 50) if isinstance(value, dict)]
