"""The `script` kind: a small sandboxed Python program, for what no other kind covers."""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from agentd.core.errors import Invalid, Transient
from agentd.core.fetching import Fetching
from agentd.core.fields import Strict, validated
from agentd.core.kinds import Checkpoint, Context, Found, Item, Reach
from agentd.support import extras
from agentd.support.field_help import Rare
from connectors.options import ONE_OR_MORE

MAX_PROGRAM = 20_000
MAX_STATE = 60_000
MAX_EVENTS = 500


def _host(text: str) -> str:
    host = re.sub(r"^https?://|/$", "", text.strip().lower())
    if not re.fullmatch(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]+\])(:[1-9][0-9]{0,4})?", host):
        raise ValueError("write a host like api.example.org or nas:8080, with no path or wildcard")
    return host


class _Event(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    key: str = ""
    title: str
    text: str | None = None
    url: str | None = None
    author: str | None = None
    time: datetime | None = None
    data: dict[str, Any] = {}


class _Result(Strict):
    events: list[_Event] = Field(max_length=MAX_EVENTS)


class Script(Fetching):
    """A last resort: Python of your own. `show` tells how.

    The source defines check(checkpoint), which may call fetch(url) for text and returns
    ([{title, key, text, url, data}], checkpoint).

    The checkpoint is any JSON, and None at first. An event needs only `title`, and may also have
    `author` and `time` (ISO). A `key` is reported once. The first check's events are not announced.
    `fetch` makes a GET request to one of the option `hosts`, or raises OSError. It can import json,
    re, datetime, math and hashlib, and has no files, environment or other network. A login and
    `headers` go to the first host only.
    """

    hosts: Rare[Annotated[list[Annotated[str, AfterValidator(_host)]], ONE_OR_MORE]] = Field(
        [], max_length=10, description="that fetch may reach"
    )

    def vet(self, context: Context) -> str:
        program = context.source.removeprefix("\ufeff").replace("\r\n", "\n")
        if len(program) > MAX_PROGRAM:
            raise Invalid(f"source: a script has at most {MAX_PROGRAM:,} characters; shorten it")
        if "check" not in program:
            raise Invalid("source: write the program itself, which defines check(checkpoint)")
        if (self.user or self.headers) and not self.hosts:
            raise Invalid("hosts: name the host that gets the login and `headers`")
        return program

    def homes(self, source: str) -> Sequence[str]:
        return [f"{scheme}://{host}" for host in self.hosts[:1] for scheme in ("https", "http")]

    def describe(self, context: Context) -> str:
        reads = f" that reads {', '.join(self.hosts)}" if self.hosts else ""
        return f"events from a script{reads}"

    def reach(self, context: Context) -> Reach:
        return Reach(urls=[f"https://{host}/" for host in self.hosts], roams=True)

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        extras.require("script")
        from connectors.scripts import sandbox
        from connectors.scripts.fetch import Fetcher

        services, before = context.services, checkpoint or {"state": None, "number": 0}
        fetch = Fetcher(self, context, self.hosts).fetch
        now = services.now().astimezone(UTC)
        try:
            events, state = _read(await sandbox.run(context.source, before["state"], now, fetch))
        except Invalid as error:
            if checkpoint is None:
                raise
            raise Transient(str(error)) from None  # it has worked, so its source may be at fault
        run = f"{context.created:%Y%m%d%H%M%S}.{before['number']}"
        items = [_item(event, f"{run}.{place}") for place, event in enumerate(events)]
        number = before["number"] + any(not event.key for event in events)
        return Found(items, {"state": state, "number": number})


def _read(result: Any) -> tuple[list[_Event], Any]:
    if not (isinstance(result, list) and len(result) == 2 and isinstance(result[0], list)):
        raise Invalid("the script's check must end with `return events, checkpoint`")
    events, state = result
    if len(json.dumps(state)) > MAX_STATE:
        raise Invalid(f"the script's checkpoint is over {MAX_STATE:,} bytes; give events a `key`")
    try:
        return validated(_Result, {"events": events}).events, state
    except Invalid as error:
        raise Invalid(f"the script returned bad events: {str(error)[:300]}") from None


def _item(event: _Event, place: str) -> Item:
    """An event without a key is new whenever the script returns it."""
    key = (
        event.key or f"{place}:{hashlib.sha256(event.model_dump_json().encode()).hexdigest()[:16]}"
    )
    time = event.time and event.time.replace(tzinfo=event.time.tzinfo or UTC)
    return Item(
        [key], event.title, event.text or "", event.url or "", event.author or "", time, event.data
    )
