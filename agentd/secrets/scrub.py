"""Take known secrets out of text, however a library may have spelled them."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from agentd.support.fetching.header_options import secret_cookies
from agentd.support.text import printable

PLACEHOLDER = "[secret]"
SHORTEST = 6  # anything shorter turns up in ordinary text


class Scrubber:
    def __init__(self) -> None:
        self._values: set[str] = set()
        # With how many values it covers, since one may be learnt while a thread compiles it.
        self._compiled: tuple[int, re.Pattern[str] | None] = 0, None

    def learn(self, value: str) -> None:
        if len(value) >= SHORTEST and value not in self._values:
            self._values.update([value, *secret_cookies(value)])  # one may be repeated alone

    def scrub(self, text: str) -> str:
        if not self._values:
            return text
        count, pattern = self._compiled
        if not pattern or count != len(self._values):
            values = tuple(self._values)
            spelt = (form for value in values for form in _spellings(value))
            # The placeholder stands for itself, so that text can be scrubbed again.
            forms = {PLACEHOLDER, *spelt}
            longest_first = sorted(forms, key=len, reverse=True)
            pattern = re.compile("|".join(map(re.escape, longest_first)))
            self._compiled = len(values), pattern
        return pattern.sub(PLACEHOLDER, text)


def _spellings(value: str) -> Iterator[str]:
    raw = value.encode(errors="surrogateescape")
    if len(printable(value)) >= SHORTEST:
        yield printable(value)
    yield from (value, repr(value)[1:-1], repr(raw)[2:-1])
    yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
    escaped = html.escape(value)
    yield from (escaped, html.escape(value, quote=False), escaped.replace("&#x27;", "&#39;"))
    yield escaped.replace("&#x27;", "&#39;").replace("&quot;", "&#34;")  # as Jinja and Go write it
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
    yield quote_plus(raw, safe="/?:@!$'()*,")  # as yarl leaves a query
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Within longer text, as in Basic auth, it starts at any of three offsets. The characters
        # at either end also depend on its neighbours.
        for offset, start in enumerate((0, 2, 3)):
            yield encode(bytes(offset) + raw).decode()[start : (offset + len(raw)) * 4 // 3]
