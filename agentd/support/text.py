"""Small helpers that keep outside text short and harmless."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

# Control codes (a terminal obeys them) and bidirectional overrides (they disguise what is shown).
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# ECMA-48: a control sequence (colours), a string (links, window titles), or a short escape.
_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[#%(-+][0-~]|[78=>DEMc])"
)
_PLAIN = bytes(range(0x20, 0x7F)) + b"\t\n"
_SURROGATES = re.compile("[\ud800-\udfff]")
TICK, FAILED = "✓", "✗"  # one of these begins a receipt
_LIKE_A_TICK = re.compile("[✓✔✅☑√🗸🗹]\ufe0f?")
_ENTITY = re.compile(r"&#?\w{1,32};")  # Markdown shows the character that it names
_LINE_START = re.compile(rf"^(?:{_ENTITY.pattern}|[^\w\n]|_)+", re.MULTILINE)


def printable(text: str) -> str:
    """Text that can be stored as UTF-8 and shown in a terminal."""
    if _is_plain(text):
        return text
    return _SURROGATES.sub("\ufffd", _CONTROLS.sub("", text))


def unstyled(text: str) -> str:
    """What a terminal would show of a program's output: its escapes go whole.

    `printable` takes out only their first character, so it hides nothing that is to be approved.
    """
    return text if _is_plain(text) else printable(_ESCAPES.sub("", text))


def _is_plain(text: str) -> bool:
    """The usual case, which is far quicker to tell than to search for what must go."""
    if text.isascii():
        return not text.encode().translate(None, _PLAIN)
    return text.replace("\n", "").isprintable()


def unticked(text: str) -> str:
    """Printable text that cannot pass for a receipt."""

    def entity(found: re.Match[str]) -> str:
        return "-" if _LIKE_A_TICK.match(html.unescape(found[0])) else found[0]

    return _ENTITY.sub(entity, _LIKE_A_TICK.sub("-", printable(text)))


def no_tick_first(text: str) -> str:
    """The same for a report, where a tick within a line or a table may stay."""
    return _LINE_START.sub(lambda start: unticked(start[0]), printable(text))


def ticked(receipt: str) -> str:
    return receipt if receipt.startswith(FAILED) else f"{TICK} {receipt}"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return text and clip(" ".join(unstyled(text[: limit * 20]).split()), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def texts_in(value: Any) -> Iterator[str]:
    """The strings in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def outline(fields: dict[str, Any]) -> str:
    """A JSON object as `name: value` lines. What takes several is indented under its name."""
    return "\n".join(_entry(f"{' '.join(name.split())}:", each) for name, each in fields.items())


def _entry(lead: str, value: Any) -> str:
    if isinstance(value, dict) and value:
        text = outline(value)
    elif isinstance(value, list) and value:
        text = "\n".join(_entry("-", each) for each in value)
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    else:
        text = "(empty)" if value in (None, "", [], {}) else str(value)
    lines = text.splitlines()
    if len(lines) == 1 and not (isinstance(value, dict) and value):
        return f"{lead} {text.removeprefix('- ') if isinstance(value, list) else text}"
    return "\n  ".join([lead, *lines])


def with_point(number: str) -> str:
    """A comma is a decimal sign, unless it could as well set off thousands."""
    return re.sub(r",(?=\d\d?$)|(?<=^0),", ".", number.strip())


def sentence(text: str) -> str:
    """With a capital, unless it begins with an address or a model's name."""
    return text if re.match(r"\S*([/@]|:\S)", text) else text[:1].upper() + text[1:]


def address_doubts(addresses: Iterable[str]) -> list[str]:
    """A warning for each mail address that only a local server could deliver to."""
    found = (re.search(r"[^\s<]{,64}@([\w-]+)(\.\w?)?(?=>?$)", each.strip()) for each in addresses)
    odd = dict.fromkeys(each[0] for each in found if each and each[1].lower() != "localhost")
    return [f"Check the address {each}: it has no ending such as .com or .org." for each in odd]
