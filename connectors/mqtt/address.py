"""A broker and a topic filter, written as one URL."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from agentd.core.errors import Invalid

# Not urlsplit: it would take the wildcard # for a fragment. A host may hold combining accents.
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^/]*)@)?"
    r"(?P<host>[\w\u0300-\u036f.-]+|\[[\da-f:.]+\])(?::(?P<port>\d{1,5}))?(?:/(?P<topic>.*))?",
    re.IGNORECASE,
)


class Address(NamedTuple):
    tls: bool
    user: str
    host: str
    port: int
    authority: str  # the host, with the port if one was written
    topic: str


def parse_address(source: str) -> Address:
    url = _URL.fullmatch(source.strip())
    if not url or not 0 < int(url["port"] or 1) < 2**16:
        raise Invalid("source: write it like mqtt://broker/home/+/door, or mqtts:// for TLS")
    if ":" in (url["user"] or ""):
        raise Invalid("source: it is stored openly, so put the password in the `password` option")
    topic = unquote(url["topic"] or "")
    if not topic or not topic.isprintable():
        raise Invalid("source: name a topic after the broker, or /# for all of them")
    levels = topic.split("/")
    if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
        raise Invalid("source: + and # each stand for a whole level of a topic, and # comes last")
    tls, host = url["scheme"].lower() == "mqtts", url["host"].lower()
    port = int(url["port"] or (8883 if tls else 1883))
    authority = f"{host}:{port}" if url["port"] else host
    return Address(tls, unquote(url["user"] or ""), host.strip("[]"), port, authority, topic)
