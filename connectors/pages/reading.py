"""What was read from a page, and how it is kept in a checkpoint."""

import base64
import hashlib
import re
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agentd.core.errors import TooLarge, Transient
from agentd.core.items import Choice
from agentd.support.text import clip

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_KEPT = 250_000  # characters
MAX_PACKED = 48_000  # bytes, which leaves room in a checkpoint
MAX_VALUE = 20_000
_NOT_STORED = ("choices", "packing")
_DOUBTFUL = re.compile(r"\d{1,3},\d{3} ?[^\d\s]\D*|\D*[$£] ?\d{1,3}\.\d{3}\D*")
_BARE_NUMBER = re.compile(r"[-+−\d\s.,'’%]*(°[CF]?)?")

# "text" is that of HTML. "price" is the first one in its structured data, which Loops from before
# "product" go on reading, since another way of reading could pass for a change.
Form = Literal["json", "xml", "pdf", "plain", "text", "product", "price"]


class Astray(Transient):
    """The document is not shaped as the options expect. At set-up, that is a mistake in them."""


class TooMany(TooLarge):
    """A list has too many items, or a PDF too much text. At set-up, that is a mistake too."""


@dataclass(frozen=True)
class Asked:
    """What a Loop's options and filter ask of a page."""

    url: str = ""
    select: str = ""
    ignore: Sequence[str] = ()
    ignore_order: bool = False
    variant: str = ""
    decimal: str = ""
    count: bool = False  # no match is a reading too
    price: bool = False
    stock: bool = False


@dataclass(frozen=True)
class Reading:
    form: Form  # settled by the first check, so that an error page is not taken for a new value
    text: str  # as much as a checkpoint can hold
    digest: str  # of the whole text
    number: float | None
    title: str
    count: int | None = None  # of the matches; None if it was stored before they were counted
    in_stock: bool | None = None
    currency: str = ""
    way: str = ""  # where a product's price was found
    name: str = ""  # of the product whose price it is
    gist: str = ""  # a digest of all in a shop's page that it was read from
    choices: Sequence[Choice] = ()  # not stored
    # A text and its stored form, to pack it only once. It counts only while `text` is that one.
    packing: tuple[str, str] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        form: Form,
        text: str,
        number: float | None,
        title: str,
        count: int,
        old: "Reading | None" = None,
    ) -> "Reading":
        """`old` saves packing the same text again."""
        digest = digest_of(text)
        packing = (old and old.digest == digest and old.packing) or _as_much_as_fits(text)
        return cls(form, packing[0], digest, number, title, count, packing=packing)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Reading":
        text = _unpack(stored["text"])
        return replace(cls(**stored), text=text, packing=(text, stored["text"]))

    def dump(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in _NOT_STORED}
        text, packed = self.packing or (None, "")
        return fields | {"text": packed if text == self.text else _pack(self.text)}

    @property
    def value(self) -> float | str | None:
        """None for a product that has not shown a price yet."""
        if self.number is not None or self.is_product:
            return self.number
        return clip(self.text, MAX_VALUE)

    @property
    def is_product(self) -> bool:
        """Its value is a product's price, which no selector points at."""
        return self.form in ("product", "price")

    @property
    def is_price(self) -> bool:
        return self.number is not None and not _BARE_NUMBER.fullmatch(self.text)

    @property
    def is_in_doubt(self) -> bool:
        """It was read as thousands, though its sign usually marks decimals beside its currency."""
        return (self.number or 0) >= 1000 and bool(_DOUBTFUL.fullmatch(self.text))

    @property
    def is_sold_out(self) -> bool:
        return self.in_stock is False


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_much_as_fits(text: str) -> tuple[str, str]:
    """The text's start, and that packed."""
    text = text[:MAX_KEPT]
    while len(packed := _pack(text)) > MAX_PACKED:
        text = text[: len(text) * 3 // 4]
    return text, packed


def _pack(text: str) -> str:
    """zlib packs about as tightly, and takes ten times as long."""
    return base64.b64encode(zstd.compress(text.encode())).decode()


def _unpack(stored: str) -> str:
    packed = base64.b64decode(stored)
    is_zlib = packed.startswith(b"x")  # as earlier releases wrote it
    return (zlib.decompress(packed) if is_zlib else zstd.decompress(packed)).decode()
