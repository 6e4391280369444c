"""Pages and feeds of a usual size, and feeds that gain an entry with each edition."""

import json
import os
import random
import re
from pathlib import Path

SAMPLES = Path(os.environ.get("SAMPLES") or Path(__file__).parents[2] / "shared/samples")
_FIRST_ENTRY = re.compile(rb"<(item|entry)[\s>]")
_SYLLABLES = ("an", "ber", "co", "de", "el", "for", "ing", "lo", "mé", "ra", "st", "the", "u", "ve")


def prose(rng, words):
    return " ".join("".join(rng.choices(_SYLLABLES, k=rng.randint(1, 4))) for _ in range(words))


def notes(rng, paragraphs):
    link = '<a href="https://example.org/more">{}</a>'
    return "".join(
        f"<p>{prose(rng, 40)} {link.format(prose(rng, 2))}</p>" for _ in range(paragraphs)
    )


def feed(number, entries=20, paragraphs=6):
    """RSS with about 2 KB of HTML in each entry."""
    rng = random.Random(number)
    texts = [notes(rng, paragraphs) for _ in range(min(entries, 50))]
    items = "".join(
        f"<item><title>{prose(rng, 6)}</title><link>https://example.org/{number}/{n}</link>"
        f"<guid>urn:{number}:{n}</guid><pubDate>{1 + n % 28} Jan 2024 08:00:00 GMT</pubDate>"
        f"<description><![CDATA[{n} {texts[n % 50]}]]></description></item>\n"
        for n in range(entries)
    )
    return f'<rss version="2.0"><channel><title>News</title>\n{items}</channel></rss>'.encode()


def page(number):
    """A shop's page of about 400 KB, half of it script. Those of odd numbers state a price."""
    rng = random.Random(number)
    offer = {"@type": "Offer", "price": "12.50", "priceCurrency": "EUR"}
    product = {"@context": "https://schema.org", "@type": "Product", "name": "Pan", "offers": offer}
    data = f'<script type="application/ld+json">{json.dumps(product)}</script>' * (number % 2)
    tiles = "".join(
        f'<div class="tile"><a href="/p/{n}"><img src="/p/{n}.webp" alt="{prose(rng, 2)}">'
        f"<h3>{prose(rng, 4)}</h3></a><div><span>{prose(rng, 14)}</span></div></div>"
        for n in range(800)
    )
    script = f"<script>window.state = {json.dumps(prose(rng, 3000) * 9)}</script>"
    return f"<!doctype html><title>Shop</title>{data}{script}<main>{tiles}</main>".encode()


def real_feeds():
    """The XML feeds among the samples, if there are any."""
    bodies = (path.read_bytes() for path in sorted((SAMPLES / "feeds").glob("*")))
    return [body for body in bodies if _FIRST_ENTRY.search(body) and not body.startswith(b"{")]


def edition(body, number, name=""):
    """The XML feed with `number` further entries at its top. `name` goes into their ids."""
    first = _FIRST_ENTRY.search(body)
    new = "".join(_entry(first[1].decode(), f"{name}-{n}") for n in range(number, 0, -1))
    return body[: first.start()] + new.encode("ascii", "xmlcharrefreplace") + body[first.start() :]


def _entry(tag, name):
    rng, link = random.Random(name), f"https://example.org/news/{name}"
    title, text = f"<title>{prose(rng, 6)}</title>", f"<![CDATA[{notes(rng, 6)}]]>"
    if tag == "item":
        rest = f"<guid>{link}</guid><link>{link}</link><description>{text}</description>"
    else:
        rest = f'<id>{link}</id><link href="{link}"/><content type="html">{text}</content>'
    return f"<{tag}>{title}{rest}</{tag}>\n"
