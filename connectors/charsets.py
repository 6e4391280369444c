"""A response as text, in the charset that a browser would choose."""

import codecs
import contextlib
import re

from agentd.core.http import Response

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_IN_HEADER = re.compile(r"(?i)charset\s*=\s*[\"']?([\w-]{1,40})")
_IN_PAGE = re.compile(r"(?i)<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*[\"']?([\w-]{1,40})")
# Python also has codecs that are no charsets, such as zlib.
_REAL = ("utf-8", "utf-16", "iso", "cp", "koi", "gb", "big5", "euc", "shift", "mac", "tis")
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


def decode(response: Response) -> str:
    body = response.body
    names = [name for mark, name in _MARKS.items() if body.startswith(mark)]
    names += _IN_HEADER.findall(response.headers.get("Content-Type", ""))
    names += _IN_PAGE.findall(body[:4096].decode("latin-1"))
    charsets = []
    for name in [*names, "utf-8"]:
        with contextlib.suppress(LookupError):
            if (charset := codecs.lookup(name).name).startswith(_REAL):
                charsets.append(_SUPERSETS.get(charset, charset))
    for charset in charsets:
        with contextlib.suppress(UnicodeError):
            return body.decode(charset).removeprefix("\ufeff")
    return body.decode(charsets[0] if names else "cp1252", "replace").removeprefix("\ufeff")
