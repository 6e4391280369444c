"""The `page` kind: a value on a web page or in a JSON API."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from agentd.core.errors import Invalid, Transient
from agentd.core.fetching import Sending
from agentd.core.fields import checked_by
from agentd.core.http import Response
from agentd.core.kinds import Checkpoint, Choice, Context, Found, Item, Reach
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.confined import confined
from agentd.support.field_help import Rare
from agentd.support.text import clip, one_line, plural
from agentd.tools.contract import Pages
from connectors import wording
from connectors.address import web_address
from connectors.options import ONE_OR_MORE
from connectors.pages import titles
from connectors.pages.diff import diff
from connectors.pages.reading import Asked, Astray, Form, Reading, TooMany
from connectors.values import first_of, keep_first

_EXAMPLE = "https://example.org/product"
_ACCEPT = "text/html, application/json, */*;q=0.5"
_TEXT = re.compile(r"text/.*|.*(json|xml)|")
_NO_TEXT = ("image/", "audio/", "video/", "font/")
_VALUES = {"new", "old", "first"}
_ADVICE = "simplify `select` and `ignore`"
_FAR_DOWN = "The change is far down a long page; set `select` to see it."
# A JSON path needs no $, so `each` is known to be CSS only by its syntax or by a usual tag.
_MAY_BE_JSON = re.compile(
    r"\$.*|(?!(a|p|li|tr|td|div|span|article|section|h\d)\b)\w+(\.\w+|\[(-?\d+|\*|\?.*)\])*",
    re.DOTALL,
)


def _pattern(text: str) -> None:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"this is not a regular expression: {error}") from None


_Pattern = Annotated[str, Field(max_length=1000), checked_by(_pattern)]
_Key = Annotated[str, Field(min_length=1, max_length=200)]


@dataclass
class _Loaded:
    response: Response
    rendered: str | None = None

    @cached_property
    def document(self) -> str | bytes:
        """Decoded when it is asked for, which that of an unchanged page is not."""
        return _document(self.response) if self.rendered is None else self.rendered

    @cached_property
    def fingerprint(self) -> str:
        """Changed options start a new baseline, so the same document holds the same value."""
        response, rendered = self.response, self.rendered
        digest = hashlib.sha256(repr(response.headers.get("Content-Type")).encode())
        digest.update(response.body if rendered is None else rendered.encode(errors="replace"))
        return digest.hexdigest()[:32]


class Page(Sending, Pages):
    """One value on a page or JSON API changed: options.select, else the product's price, else all
    text. source: the URL. text: a diff. data: old, new, first, count (of matches), in_stock. A
    filter on data alone (event.data.new < 40) fires each time it becomes true.

    With options.each, every new item of a list is an event instead, and a JSON item is its data.
    To hear once of each item that comes to meet a condition, put that in the path:
    $.posts[?@.comments >= 4]. key is a field, a path, a selector or an @attribute. With several,
    a change in any of them is news, unless it returns to earlier values.

    A product's data also has currency and in_stock: event.data.in_stock fires when it is back,
    and options.variant names one size or colour. select may end in an @attribute, and also
    reads XML. A PDF is read as text.
    """

    inbound = True
    told_by_title = False
    shortcuts = ("fetched",)

    select: str = Field("", max_length=1000, description="CSS selector, or JSON path ($.a.b)")
    each: str = Field("", max_length=1000, description="like select, for a list's new items")
    key: Rare[Annotated[list[_Key], ONE_OR_MORE]] = Field(
        [], max_length=10, description="an item's id"
    )
    ignore: Rare[Annotated[list[_Pattern], ONE_OR_MORE]] = Field(
        [], max_length=50, description="regexes"
    )
    ignore_order: Rare[bool] = Field(False, description="of lines and rows")
    variant: Rare[str] = Field("", max_length=200, description="a product's size or colour")
    decimal: Rare[Literal["", ".", ","]] = Field("", description="the sign, for `select`")
    render: Rare[bool] = Field(False, description="run its JavaScript first")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        try:
            response = await _get(cls(), cls.at(services, web_address(source, _EXAMPLE)))
            document = _document(response)
        except Invalid:  # other errors say why the address could not be read
            return 0
        if b"price" not in response.body.lower():
            return 20
        try:
            reading = await _read(document, response.media, Asked(response.url), None)
        except (Invalid, Transient):
            return 20
        return 60 if reading.is_product else 20

    @classmethod
    async def structured(cls, document: str) -> dict[str, Any]:
        from connectors.products.reading import structured

        return await confined(partial(structured, document), len(document))

    def vet(self, context: Context) -> str:
        if self.select and self.each:
            raise Invalid("select is for one value and each for a list's items; give only one")
        if self.render and (self.user or self.headers or self.proxy or not self.reads_only):
            raise Invalid("render: the browser takes no login, `headers`, `proxy` or `body`")
        if self.key and not self.each:
            raise Invalid("key: it tells the items of a list apart, so give `each` too")
        if self.variant and (self.select or self.each):
            raise Invalid("variant: it is found without `select` and `each`; leave those out")
        if self.decimal and not self.select:
            raise Invalid("decimal: it says how a selected number is read, so give `select` too")
        if self.select or self.each:
            from connectors.pages.matches import vet_selector

            vet_selector(self.select or self.each)
        return web_address(context.source, _EXAMPLE)

    def describe(self, context: Context) -> str:
        if self.each:
            return f"new items at {self.each} in {context.source}"
        part = self.select or self.variant
        return f"changes {part and f'to {part} '}in {context.source}"

    def example(self, context: Context) -> Item | None:
        host = urlsplit(context.source).netloc
        if not self.each:
            data: dict[str, Any] = {"new": 39.0, "old": 45.0, "first": 45.0, "count": 1}
            data |= {"currency": "EUR", "in_stock": True}
            unchanged = data | {"new": 45.0}
            title, text = f"{host}: 45 → 39", "- 45\n+ 39"
            return Item([], title, text, context.source, data=data, unchanged=unchanged)
        if _MAY_BE_JSON.fullmatch(self.each):
            return None
        return Item([], f"A new item on {host}", "All the text of the item.", context.source)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        if isinstance(item.data, dict) and item.data.keys() >= _VALUES:
            return _reading_told(item)
        return _entry_told(item) if item.data else super().as_message(item)

    def reach(self, context: Context) -> Reach:
        return Reach(urls=[context.source])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        page = await self._load(context)
        try:
            if self.each:
                return await self._items(context, checkpoint, page)
            return await self._value(context, checkpoint, page)
        except (Astray, TooMany) as error:
            if checkpoint:
                raise
            raise Invalid(str(error)) from None

    async def choices(self, context: Context, words: str) -> list[Choice]:
        from connectors.pages import parts

        page = await self._load(context)
        work = partial(parts.of, page.document, page.response.media, words, context.limit)
        return await confined(work)

    async def _load(self, context: Context) -> _Loaded:
        page = _Loaded(response := await _get(self, context))
        if self.render and "html" in response.media and isinstance(page.document, str):
            from connectors.pages.browser import render

            return _Loaded(response, await render(context.services, response.url))
        return page

    async def _items(self, context: Context, checkpoint: Checkpoint | None, page: _Loaded) -> Found:
        if checkpoint and checkpoint["fetched"] == page.fingerprint:
            return Found(checkpoint=checkpoint, current=checkpoint["current"])
        from connectors.pages import identity, lists

        response, form = page.response, checkpoint["form"] if checkpoint else None
        source = page.document, response.media, response.url, form
        work = partial(lists.read, *source, self.each, self.key, self.ignore)
        form, marked = await confined(work, advice="simplify `each`, `key` and `ignore`")
        items, known = identity.identify(marked, context.seen)
        # What another `each` once matched is news when it first comes to match this one.
        items = [replace(item, keys=[f"{self.each} {key}" for key in item.keys]) for item in items]
        titles = "; ".join(one_line(context.services.scrub(item.title), 80) for item in items[:5])
        current = f"{plural(len(items), 'item')}: {titles}" if items else self._nothing(form)
        checkpoint = {"form": form, "fetched": page.fingerprint, "current": current}
        return Found(items, checkpoint, known, current=current)

    async def _value(self, context: Context, checkpoint: Checkpoint | None, page: _Loaded) -> Found:
        stored = checkpoint or {}
        asked, old = (
            self._asked(context, stored),
            Reading.load(stored["reading"]) if stored else None,
        )
        how = {"select": self.select, "price": asked.price, "stock": asked.stock}
        is_read_alike = stored.get("how") == how
        is_usable = old and is_read_alike and (old.text or old.is_product or asked.count)
        if old and is_usable and stored["fetched"] == page.fingerprint:
            new = old
        else:
            new = await _read(page.document, page.response.media, asked, old)
            if self.references():  # the page may repeat a token, and a checkpoint keeps its text
                scrub = context.services.scrub
                new = replace(new, text=scrub(new.text), title=scrub(new.title))
        before = old if old and is_read_alike else _carried_over(old or new, new, stored, how)
        first = stored.get("first")
        if not first and (values := [r.value for r in (before, new) if r.value is not None]):
            first = keep_first(values[0])
        changed = (before.digest, before.count) != (new.digest, new.count)
        if asked.stock or new.form != "price":  # a Loop from before stock was read did not ask
            changed |= before.is_sold_out != new.is_sold_out

        def data(reading: Reading) -> dict[str, Any]:
            values = {"new": reading.value, "old": before.value, "count": reading.count}
            if new.is_product or new.currency or new.in_stock is not None:
                values |= {"currency": reading.currency, "in_stock": reading.in_stock}
            return values | {"first": first_of(first, reading.value) if first else None}

        text = new.text if before.is_sold_out == new.is_sold_out else ""
        if before.digest != new.digest and before.value is not None:
            text = await confined(partial(diff, before.text, new.text), advice=_ADVICE) or _FAR_DOWN
        name = new.title or urlsplit(context.source).netloc
        name += f" ({self.variant})" if self.variant else ""
        # The number makes a return to an earlier value news, while a repeated check is not.
        number = stored.get("count", 0) + changed
        item = Item(
            keys=[f"{context.created.isoformat()} {number} {new.digest}"],
            title=titles.of(name, before if changed else None, new, asked.count),
            text=text,
            url=context.source,
            data=data(new),
            unchanged=data(before),
            choices=new.choices,
        )
        current = titles.with_stock(clip(wording.readable(new.text), 500), new)
        if asked.stock and new.in_stock and new.text:
            current += ", in stock"
        if new.is_in_doubt and not self.decimal:
            current += f" (read as {new.number:.0f}; if it has decimals, set `decimal`)"
        if asked.count:
            current = f"{titles.matches(new)}\n{current}" if new.count else self._nothing(new.form)
        checkpoint = {"count": number, "reading": new.dump(), "fetched": page.fingerprint}
        checkpoint |= {"first": first, "how": how}
        if old and not changed:
            return Found(checkpoint=checkpoint, current=current, reading=item)
        return Found([item], checkpoint, current=current)

    def _asked(self, context: Context, stored: Checkpoint) -> Asked:
        """What was once asked for stays so: a new filter must not change what the page says."""
        earlier = stored.get("how", {})
        is_price = context.numbers & _VALUES or "currency" in context.wants
        return Asked(
            context.source,
            self.select,
            self.ignore,
            self.ignore_order,
            self.variant,
            self.decimal,
            count="count" in context.wants,
            price=bool(is_price or earlier.get("price")),
            stock=bool("in_stock" in context.wants or earlier.get("stock")),
        )

    def _nothing(self, form: Form) -> str:
        scripts = "" if form == "json" or self.render else ", or set `render` if it needs scripts"
        return (
            f"Nothing matches {one_line(self.each or self.select or '$', 80)} now. "
            f"Unless the list is empty, check `{'each' if self.each else 'select'}`{scripts}."
        )


def _reading_told(item: Item) -> Message:
    is_diff = item.data["old"] not in (None, item.data["new"]) or re.search(r"(?m)^\+ ", item.text)
    lines = (wording.changes(item.text) if is_diff else []) or item.text.splitlines()[:20]
    title, lines = item.title, [*map(wording.readable, lines)]
    as_titled = re.sub(r"\A- (.*)\n\+ (.*)\Z", r"\1 → \2", item.text)
    if len(lines) == 1 and as_titled in title:  # a short value, which may be a field or a row
        title, lines = title.replace(as_titled, lines[0]), []
    if (name := title.removesuffix(" changed")) != title:
        lines = [line.removeprefix(f"{name}: ") for line in lines]
    host = urlsplit(item.url).netloc  # the name of a page that has none, which its link shows
    title = "" if lines and title == f"{host} changed" else title.removeprefix(f"{host}: ")
    return Message(title, plain="\n".join(lines), link=item.url, details=item.text)


def _entry_told(item: Item) -> Message:
    """Of JSON or XML. Its text is its description, if it has one, and then all its fields."""
    values = [value for _, value in wording.leaves(item.data)]
    body = max((x for x in values if item.text.strip().startswith(x)), key=len, default="")
    is_named = item.title in {one_line(value.partition("\n")[0], 1000) for value in values}
    title = item.title if is_named else ""
    facts = wording.facts(item.data, but=f"{title} {body} {item.url} {item.author}")
    facts = [fact for fact in facts if not fact.value.startswith(("http://", "https://", "/"))]
    return Message(
        title, plain=body, facts=facts, link=item.url, details=wording.as_json(item.data)
    )


async def _get(page: Page, context: Context) -> Response:
    response = await page.fetch(context, headers={"Accept": _ACCEPT})
    response.raise_for_status(context.services.now())
    return response


def _document(response: Response) -> str | bytes:
    """Text, or the bytes of a PDF. A download's type says little of what it holds."""
    if response.body[:1024].lstrip().startswith(b"%PDF-"):
        return response.body
    media, text = response.media, response.text()
    if not _TEXT.fullmatch(media) and (media.startswith(_NO_TEXT) or "\0" in text):
        raise Invalid(
            f"the address serves {one_line(media, 60)}; give one of HTML, JSON, XML, PDF or text"
        )
    return text


async def _read(document: str | bytes, media: str, asked: Asked, old: Reading | None) -> Reading:
    from connectors.pages.extract import read

    return await confined(partial(read, document, media, asked, old), advice=_ADVICE)


def _carried_over(old: Reading, new: Reading, stored: Checkpoint, how: dict[str, Any]) -> Reading:
    """After an upgrade, a repair or a new filter, what was not read before is no change."""
    is_repaired = stored.get("how", how)["select"] != how["select"]
    if is_repaired and old.value == new.value:  # it may be spelt otherwise in its new place
        old = replace(old, text=new.text, digest=new.digest, count=new.count)
    count = new.count if old.count is None else old.count
    return replace(
        old, count=count, in_stock=new.in_stock if old.in_stock is None else old.in_stock
    )
