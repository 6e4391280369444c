"""Read a request's body as its sender meant it, which its content type may not say."""

import codecs
import re
from collections.abc import Iterable
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from typing import Any
from urllib.parse import parse_qsl

from agentd.core.errors import Invalid
from agentd.core.nesting import NotJson, parse_json

MAX_FIELDS = 1000
_MAX_PART_HEADERS = 2048
_CHARSETS = ("utf-8", "utf-16", "ascii", "iso", "cp", "koi", "gb", "big5", "euc", "shift")
_TOO_MANY = f"the form has more than {MAX_FIELDS} fields; send JSON instead"
_JSON_START = re.compile(r"\s*[{\[]")
_FORM_START = re.compile(r"[\w.~%+\[\]-]+=")


def read_body(content_type: str, body: bytes) -> Any:
    """JSON as its value, a form as a dict, and anything else as text."""
    media = content_type.partition(";")[0].strip().lower()
    if media.endswith(("/json", "+json")):
        return parse_json(body)
    header = Message()
    header["Content-Type"] = content_type[:_MAX_PART_HEADERS]
    if media == "multipart/form-data":
        return _form(_parts(header, body))
    is_utf16 = body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves
    charset = "utf-16" if is_utf16 else _charset(header)
    text = body.decode(charset, "replace").removeprefix("\ufeff")
    # Unless told otherwise, curl calls everything a form and fetch() calls everything text.
    if _JSON_START.match(text):
        try:
            return parse_json(text)
        except NotJson:
            pass  # "[backup] done"
    if media == "application/x-www-form-urlencoded" and _FORM_START.match(text):
        if text.count("&") >= MAX_FIELDS:
            raise Invalid(_TOO_MANY)
        return _form(parse_qsl(text.rstrip("\r\n"), keep_blank_values=True, encoding=charset))
    return text


def gather(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Fields by name. One that is repeated becomes a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}


def _form(pairs: list[tuple[str, Any]]) -> Any:
    texts = [(name, value) for name, value in pairs if isinstance(value, str)]
    match texts:
        case [("payload", payload)] if payload.lstrip().startswith("{"):  # GitHub, Slack, Plex
            return parse_json(payload)
    return gather(pairs)


def _parts(header: Message, body: bytes) -> list[tuple[str, Any]]:
    """The fields of a multipart form. Of a file, only the name, type and size are kept.

    `email` would follow parts within parts to any depth, so it is given only the headers.
    """
    delimiter = b"\n--" + (header.get_boundary() or "").encode(errors="replace")
    parts = (b"\n" + body).split(delimiter, MAX_FIELDS + 2)[1:]
    if len(parts) > MAX_FIELDS + 1:
        raise Invalid(_TOO_MANY)
    if not header.get_boundary() or not parts or not parts.pop().startswith(b"--"):
        raise Invalid("the multipart form is cut short, or its boundary is not the one declared")
    fields: list[tuple[str, Any]] = []
    for part in parts:
        gap = re.search(rb"\r?\n\r?\n", part[:_MAX_PART_HEADERS])
        if not gap:
            raise Invalid("a part of the form must start with at most 2 KiB of headers")
        head = HeaderParser().parsestr(part[: gap.start()].decode(errors="replace").lstrip())
        name = collapse_rfc2231_value(head.get_param("name", "", "Content-Disposition"))
        content = part[gap.end() :].removesuffix(b"\r")
        if (file := head.get_filename()) is None:
            fields.append((name, content.decode(_charset(head), "replace")))
        else:
            fields.append(
                (name, {"name": file, "type": head.get_content_type(), "size": len(content)})
            )
    return fields


def _charset(header: Message) -> str:
    try:
        charset = codecs.lookup(header.get_content_charset() or "utf-8").name
    except (LookupError, ValueError):
        charset = ""
    # Python also has codecs that are no charsets, such as zlib and the very slow punycode.
    # UTF-7 can spell half a character, which cannot be stored.
    if not charset.startswith(_CHARSETS):
        raise Invalid("the body's charset is not known; send UTF-8")
    return charset
