"""Input that is past a limit, or built to be costly. `python -m` runs one format's under caps."""

import asyncio
import contextlib
import gzip
import io
import resource
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agentd.core.errors import BadConfig, Invalid, TooLarge, Transient
from agentd.core.http import Response
from agentd.support import confined

MEMORY, SECONDS = 2**29, 30
MIB, URL = 2**20, "https://a.example/"
ENTITIES = '<!ENTITY e0 "ha">' + "".join(
    f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12)
)


def refused(error, words, read, *arguments):
    with pytest.raises(error, match=words):
        read(*arguments)


def saved(text):
    (path := Path(sys.argv[2], "saved")).write_text(text)
    return path


def toml():
    from agentd.config.loading import load_settings
    from agentd.documents import reading, recipes

    for error, read in (BadConfig, load_settings), (Invalid, reading.read):
        refused(error, "1 MiB", read, Path("/dev/zero"))
        for deep in "a = " + "[" * 500_000, "a = " + "{a=" * 300_000, "a." * 400_000 + "a = 1":
            refused(error, "nested", read, saved(deep))
    long = "rules = [\n" + "'a',\n" * 30_000 + "]\nlisten = 1"
    refused(BadConfig, "line 30003: listen", load_settings, saved(long))
    document = reading.read(saved("[[loop]]\nwhen = '${a}" + '\\"' * 100_000 + "'"))
    recipes.fill(document, {"a": 1})
    assert document.content["loop"][0]["when"].startswith("1")


def opml():
    from agentd.documents.opml import read

    refused(Invalid, "1 MiB", read, Path("/dev/zero"), [])
    for doctype in ENTITIES, f'<!ATTLIST outline xmlUrl CDATA "{"a" * 400_000}">':
        text = f"<!DOCTYPE opml [{doctype}]><opml>{'<outline/>' * 50_000}&e12;</opml>"
        refused(Invalid, "never expanded", read, saved(text), [])
    refused(Invalid, "not valid XML", read, saved("<outline>" * 100_000), [])
    alike = "".join(f'<outline text="a" xmlUrl="a.test/{n}"/>' for n in range(20_000))
    assert read(saved(f"<opml>{alike}</opml>"), [])[0].content["loop"][-1]["name"] == "a-20000"


def skills():
    from agentd.memory.skills import parse, read

    refused(Invalid, "256 KiB", read, saved("a" * MIB).parent, "saved")
    refused(Invalid, "8,000", parse, "a", f"---\na: {'a' * 8000}\n---\n")
    refused(Invalid, "not YAML", parse, "a", f"---\na: {'{a: ' * 1900}\n---\n")
    aliases = "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}]\n" for n in range(100))
    refused(Invalid, "metadata", parse, "a", f"---\nx0: &x0 a\n{aliases}metadata: *x99\n---\n")


def bodies():
    from connectors.bodies import read_body

    json, form = "application/json", "multipart/form-data; boundary=a"
    refused(Invalid, "32 levels", read_body, json, b"[" * MIB)
    refused(Invalid, "32 levels", read_body, json, b'{"a":' * 33 + b"1" + b"}" * 33)
    refused(Invalid, "huge number", read_body, json, b"9" * MIB)
    refused(Invalid, "1000 fields", read_body, "application/x-www-form-urlencoded", b"a=&" * 10**5)
    part = b"--a\r\nContent-Disposition: form-data; name=a\r\n"
    refused(Invalid, "1000 fields", read_body, form, (part + b"\r\n\r\n") * 10**5 + b"--a--")
    refused(Invalid, "header count", read_body, form, part + b"a:b\r\n" * 10**5 + b"\r\n\r\n--a--")
    refused(Invalid, "charset", read_body, "text/plain; charset=punycode", b"-" + b"a" * MIB)


def answers():
    from aiohttp import web

    from agentd.gate.network import Network
    from tests.support.web import Site

    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(bytes(MIB))

    async def fetch():
        bomb = gzip.compress(bytes(16 * MIB)) * 128  # 2 GiB
        async with Site() as site:
            packed = site.serve("/", bomb, headers={"Content-Encoding": "gzip"})
            for url in packed, site.handle("/endless", endless):
                with pytest.raises(TooLarge, match="10,485,760 bytes"):
                    await Network().request(url)

    asyncio.run(fetch())


def feeds():
    from connectors import feed_slices

    def read(text):
        return asyncio.run(feed_slices.read(Response(200, {}, b"", URL), io.BytesIO(text.encode())))

    refused(TooLarge, "entities", read, f"<!DOCTYPE rss [{ENTITIES}]><rss>&e12;</rss>")
    refused(TooLarge, "25,000 entries", read, f"<rss>{'<item/>' * 10**5}</rss>")
    refused(TooLarge, "250,000 elements", read, f"<rss>{'<a>' * 300_000}</rss>")
    refused(Transient, "not valid JSON", read, '{"a":' * 5000)
    assert read("<?xml version='1.0' encoding='punycode'?>-" + "a" * 15_000) is None
    confined.SECONDS = 1
    refused(TooLarge, "seconds", read, f"<rss><item><author>{'a' * MIB}</author></item></rss>")


def pages():
    from agentd.support.html import html_to_text
    from agentd.tools.web import _text

    styles = "".join(f"<b id={n}>" for n in range(499))
    assert html_to_text(f"<p>{styles}{'<p>x' * 6000}").count("x") == 6000
    confined.SECONDS = 1
    page = Response(200, {"Content-Type": "text/html"}, b"<li><dd>" * MIB, URL)
    assert "reading takes more than" in asyncio.run(_text(page))


def mails():
    from connectors.mail.reading import parse_within_limits

    confined.SECONDS = 1
    part = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
    nested = b"".join(part % (n, n) for n in range(800)) + b"\n" * 4 * MIB
    mail = asyncio.run(parse_within_limits(b"Subject: Deep\n" + nested))
    assert (mail.subject, mail.partial) == ("Deep", True)


def calendars():
    from connectors.calendars.occurrences import between

    def read(start, rule, seconds):
        event = f"BEGIN:VEVENT\nDTSTART:{start}T000000Z\nRRULE:{rule}\nEND:VEVENT"
        now = datetime(2027, 1, 1, tzinfo=UTC)
        document = f"BEGIN:VCALENDAR\n{event}\nEND:VCALENDAR"
        between([document], now, now + timedelta(days=4), UTC, seconds)

    refused(TooLarge, "too long", read, "20000101", "FREQ=SECONDLY", 0.3)
    refused(TooLarge, "5,000 occurrences", read, "20270101", "FREQ=MINUTELY;COUNT=5001", SECONDS)


def words():
    from agentd.config import attention
    from agentd.support import units
    from connectors.git import address as git
    from connectors.models.written_calls import extract
    from connectors.mqtt import address as mqtt

    for read in units.parse_duration, units.parse_rate, attention.parse_hours:
        refused(Invalid, "write", read, "1" * MIB)
    refused(Invalid, "a repository is", git.parse_address, "ssh://" + ":" * MIB)
    refused(Invalid, "write it like", mqtt.parse_address, "mqtt://" + "a@" * MIB)
    for text in "```" + "a" * MIB, "<tool_call>" + "[" * MIB:
        assert extract(text, ["look"]) == (text, [])


FORMATS = {
    read.__name__: read
    for read in (toml, opml, skills, bodies, answers, feeds, pages, mails, calendars, words)
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    FORMATS[sys.argv[1]]()
