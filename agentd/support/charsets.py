"""Bytes as text, by the labels and byte order marks of the WHATWG Encoding Standard."""

import re

# Markup that can be read as ASCII is not in UTF-16, whatever it says.
LIKELY = "most likely windows-1252, if its language is Western"
_DECLARED = re.compile(
    rb"(?i)<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*[\"']?(?!utf-?16)([\w-]{1,40})"
)


def decode(raw: bytes, *labels: str, strict: bool = False) -> str:
    """Read by the byte order mark, or else by the first of `labels` that names a charset.

    What does not fit becomes U+FFFD or, if `strict`, raises `UnicodeDecodeError`.
    """
    import webencodings

    label = next(filter(codec, labels), "utf-8")
    text: str = webencodings.decode(raw, label, "strict" if strict else "replace")[0]
    return text


def decode_sent(raw: bytes, *labels: str) -> str:
    """For a sender who cannot be asked. What has no UTF-8 in it, and names no other charset, is in
    the web's default."""
    named = [label for label in labels if label.lower() != "us-ascii"]  # mail's word for no label
    text, usual = decode(raw, *named), "windows-1252"
    if "\ufffd" not in text or not raw.decode(errors="ignore").isascii():
        return text
    return decode(raw, *(usual if codec(label) == "utf-8" else label for label in named), usual)


def fits(raw: bytes, label: str = "") -> bool:
    """Whether `decode` loses nothing."""
    try:
        decode(raw, label, strict=True)
    except UnicodeDecodeError:
        return False
    return True


def encode(text: str, label: str, like: bytes) -> bytes:
    """The reverse of `decode(like, label)`, mark and all. Raises `UnicodeEncodeError`."""
    import webencodings

    marked = webencodings.decode(like[:3], "windows-1252")[1].name  # only a mark overrides that
    if marked != "windows-1252":
        text, label = "\ufeff" + text.removeprefix("\ufeff"), marked
    return bytes(webencodings.encode(text, label or "utf-8"))


def declared(markup: bytes) -> list[str]:
    """The charsets that HTML or XML names for itself."""
    return [label.decode() for label in _DECLARED.findall(markup[:4096])]


def codec(label: str) -> str:
    """Python's name for a charset, or nothing if there is no such charset."""
    import webencodings

    found = webencodings.lookup(label) if label.isascii() else None
    if not found or found.name in ("replacement", "x-user-defined"):  # no text is written in these
        return ""
    return str(found.codec_info.name)
