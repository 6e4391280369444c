"""Outbound only, through Apprise. It is large, so it runs in a process that ends with the send."""

import asyncio
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from pydantic import Field

from agentd.core.channels import Channel, File, Outgoing, Recipient
from agentd.core.errors import Permanent, TooLarge, Transient
from agentd.core.fields import SecretRef
from agentd.core.messages import Fact, Message
from agentd.core.services import Services
from agentd.support import extras
from agentd.support.confined import confined
from agentd.support.markup.spans import Span, as_html, as_plain, is_link, joined, split

log = logging.getLogger(__name__)
SECONDS = 45
NTFY_BYTES = 4000  # it takes 4,096, though Apprise would send more
_LONGEST_LINK = 512  # Pushover's limit
# By Apprise's name for the service: the option, and its values for low and for urgent.
_PRIORITIES = {
    "ntfy": ("priority", "low", "max"),
    "gotify": ("priority", 3, 8),
    "pushover": ("priority", -1, 1),
    "bark": ("level", "passive", "timeSensitive"),
}
_LINKS = {"ntfy": "click", "bark": "click", "pushover": "supplemental_url"}
_ALWAYS_MARKDOWN = ("discord", "mattermost")  # they have no plain text
_CHATS = (*_ALWAYS_MARKDOWN, "slack", "rocket.chat", "matrix", "telegram")
# What begins a ping, a link behind words in Slack, or a command that a tap sends.
_LIVE = re.compile(
    r"@(?=everyone|here|channel|room|all\b)|<(?=[!@#]|\w+:)|(?<!\S)/(?=\w+(?![\w/]))"
)


class Apprise(Channel):
    """A message goes to every URL, and counts as delivered when one has taken it."""

    listens: ClassVar[bool] = False

    urls: list[SecretRef] = Field(
        min_length=1, max_length=10, description="Apprise URLs, as secrets"
    )
    title: str = Field("agentd", description="begins each message's title, if it is set")

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        extras.require("apprise")
        urls = {name: (await services.secret(name)).strip() for name in self.urls}
        name, shown = self.title if "title" in self.model_fields_set else "", message.message
        if message.approval or any(word.startswith("/") for _, word in shown.buttons):
            shown = replace(
                shown, facts=[*shown.facts, Fact("Decide", "in the console or in chat")]
            )
        work = partial(_deliver, urls, name, shown, message.file)
        try:
            async with asyncio.timeout(SECONDS):
                failures = await confined(work, urgent=True)
        except (TimeoutError, TooLarge):
            raise Transient("Apprise did not finish in time") from None
        if len(failures) == len(urls):
            raise Transient("; ".join(failures))
        for failure in failures:  # another try would repeat it on the others
            log.warning("%s", failure)
        return []


def _deliver(urls: dict[str, str], title: str, message: Message, file: File | None) -> list[str]:
    """Return the failures. Apprise's own words stay here, since they quote parts of the URL."""
    from concurrent.futures import ThreadPoolExecutor

    import apprise

    asset = apprise.AppriseAsset(app_id="agentd", image_url_mask="", image_url_logo="")
    targets = {name: apprise.Apprise(asset=asset) for name in urls}

    def attempt(name: str) -> str:
        service: Any = targets[name][0]
        if "overflow=" not in urls[name]:
            service.overflow_mode = apprise.OverflowMode.SPLIT
        if _notify(targets[name], urls[name], title, message, file):
            return ""
        check = "check its URL and that the service is up"
        return f"{service.service_name} ({name}) did not take the message; {check}"

    with ThreadPoolExecutor(len(urls)) as pool:
        for name, url in urls.items():
            if not targets[name].add(url) or len(targets[name]) != 1:
                raise Permanent(f"{name} must hold one Apprise URL, such as ntfys://HOST/TOPIC")
        return list(filter(None, pool.map(attempt, urls)))


def _notify(target: Any, url: str, name: str, message: Message, file: File | None) -> bool:
    from apprise.attachment.memory import AttachMemory

    service, attach = target[0], None
    kind = str(service.service_name).lower()
    _tune(service, kind, url, message)
    title, spans = _title_and_rest(service, name, message)
    if file and service.attachment_support:
        attach = AttachMemory(content=file.content, name=file.name)  # type: ignore[no-untyped-call]
    elif file:
        spans.append(Span(f"\n\nThe file {file.name} cannot be sent this way."))
    if kind in _CHATS:
        title, spans = _inert(title), [span._replace(text=_inert(span.text)) for span in spans]
    if kind in _ALWAYS_MARKDOWN:
        from connectors.channels.discord import markup as discord  # its package loads aiohttp

        format, bodies = "markdown", discord.parts(joined("\n", [[Span(title)], spans]))
        title = ""
    else:
        format, bodies = _bodies(service, kind, url, title, spans)
    type = "warning" if message.priority == "urgent" else "info"
    send = partial(target.notify, title=title, body_format=format, notify_type=type)
    *firsts, last = bodies or [""]
    return all(send(body) for body in firsts) and bool(send(last, attach=attach))


def _tune(service: Any, kind: str, url: str, message: Message) -> None:
    """Give it the message's priority and link, where its URL has not settled them."""
    if kind in _PRIORITIES and message.priority != "normal":
        option, low, urgent = _PRIORITIES[kind]
        if f"{option}=" not in url:
            setattr(service, option, low if message.priority == "low" else urgent)
    if kind in _LINKS and is_link(link := message.link) and not getattr(service, _LINKS[kind]):
        # Apprise quotes ntfy's link once more, which must give the same link.
        given = unquote(link) if kind == "ntfy" else link
        if len(link) <= _LONGEST_LINK and (kind != "ntfy" or quote(given, ":/?@&=#") == link):
            setattr(service, _LINKS[kind], given)


def _title_and_rest(service: Any, name: str, message: Message) -> tuple[str, list[Span]]:
    """The message's title stays in the body if it is all there is, or would be cut."""
    rest = replace(message, title="").spans
    title = ": ".join(filter(None, [name, message.title]))
    if rest and message.title and "\n" not in title and len(title) <= service.title_maxlen:
        return title, rest
    return name or "agentd", message.spans


def _bodies(
    service: Any, kind: str, url: str, title: str, spans: list[Span]
) -> tuple[str, list[str]]:
    """The format and the parts. Apprise would cut markup anywhere, so it gets parts that fit."""
    formats = service.notify_format
    usual = formats[0] if isinstance(formats, tuple) else formats
    is_html = (usual == "html" or kind == "matrix") and "format=" not in url
    write = as_html if is_html else as_plain

    def fits(part: list[Span]) -> bool:
        if kind == "ntfy":  # measured as JSON, which is how they travel
            return len(json.dumps(write(part))) <= NTFY_BYTES
        return "overflow=" in url or len(title) + len(write(part)) + 20 <= service.body_maxlen

    parts = split(spans, fits) if is_html or kind == "ntfy" else [spans]
    return "html" if is_html else "text", [write(part) for part in parts]


def _inert(text: str) -> str:
    return _LIVE.sub("\\g<0>\u200b", text)
