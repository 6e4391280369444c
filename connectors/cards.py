"""The words of a message that was written for the webhooks of Discord or Slack."""

from collections.abc import Iterator
from typing import Any

from connectors.payloads import link
from connectors.rows import Row, rows, text

_CARDS = ("embeds", "attachments", "blocks")
_PARTS = ("title", "pretext", "text", "description", "fields", "elements", "blocks")


def with_cards(message: str, body: Row) -> str:
    """`message`, and then what the body's cards add to it."""
    if not (cards := _cards(body)):
        return message
    lines = [message]
    for card in cards:
        said = [*_lines(card)] or [text(card, "fallback")]
        lines += [line for line in said if line != message]
    return "\n".join(filter(None, lines))


def card_link(body: Row) -> str:
    for card in _cards(body):
        if found := link(card, "title_link", "url"):
            return found
    return ""


def _cards(body: Row) -> list[Row]:
    """Other senders list files as `attachments`, and those have none of a card's parts."""
    if body.keys().isdisjoint(_CARDS):
        return []
    listed = (card for name in _CARDS for card in rows(body.get(name)))
    return [card for card in listed if card.keys() & {*_PARTS, "fallback"}]


def _lines(part: Any) -> Iterator[str]:
    if isinstance(part, str) and part.strip():
        yield part.strip()
    elif isinstance(part, list):
        for each in part:
            yield from _lines(each)
    elif label := text(part, "value") and text(part, "name", "title"):
        yield f"{label}: {text(part, 'value')}"
    elif isinstance(part, dict):
        yield from _lines([part.get(name) for name in _PARTS])
