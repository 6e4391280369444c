"""Styled text as a flat list of spans. Layout is in the text itself, so any cut leaves it valid."""

import html
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, get_args

# Outermost first. `pre` is a block of code; it and `quote` cover whole lines.
Style = Literal["quote", "pre", "bold", "italic", "strike", "code"]
STYLES: tuple[Style, ...] = get_args(Style)
_TAGS = dict(zip(STYLES, ["blockquote", "pre", "strong", "em", "del", "code"], strict=True))
_ADDRESS = re.compile(r"(?i)(https?://[^\s/]|mailto:\S)\S*")
_IN_TEXT = re.compile(r"""(?i)\bhttps?://[^\s/<>"][^\s<>"]*""")
_LONGEST_ADDRESS = 1000  # a link cannot be cut, so it must fit in any service's message
_JOINER = "\u200d"
_FLAGS = re.compile("[\U0001f1e6-\U0001f1ff]*")  # two of these letters make a flag


class Span(NamedTuple):
    text: str  # never markup
    styles: frozenset[Style] = frozenset()
    link: str = ""  # only an address that `is_link` accepts


def is_link(address: str) -> bool:
    return len(address) <= _LONGEST_ADDRESS and bool(_ADDRESS.fullmatch(address))


def words(spans: Iterable[Span]) -> str:
    """The characters alone, for a service that takes styles and links beside them."""
    return "".join(span.text for span in spans)


def joined(gap: str, pieces: Iterable[Sequence[Span]]) -> list[Span]:
    """Like `str.join`, less the pieces that are empty."""
    return [span for piece in pieces if words(piece) for span in (Span(gap), *piece)][1:]


def spelled_out(spans: Iterable[Span]) -> list[Span]:
    """For a service with no links behind words: each address follows its words."""
    spelled = []
    for link, group in groupby(spans, lambda span: span.link):
        label = [span._replace(link="") for span in group]
        spelled += label
        if link and words(label) not in (link, link.removeprefix("mailto:")):
            spelled.append(Span(f" ({link})", label[-1].styles & {"quote"}))
    return spelled


def with_links(spans: Iterable[Span]) -> Iterator[Span]:
    """Each address in the text leads to itself, as it does in a chat app."""
    for span in spans:
        at, is_prose = 0, not (span.link or span.styles & {"pre", "code"})
        for found in _IN_TEXT.finditer(span.text) if is_prose else ():
            address = found[0].rstrip(".,;:!?'”" + ")" * ("(" not in found[0]))
            if is_link(address) and not address.endswith("…"):  # which was cut short
                yield span._replace(text=span.text[at : found.start()])
                yield span._replace(text=address, link=address)
                at = found.start() + len(address)
        yield span._replace(text=span.text[at:])


def written(
    spans: Iterable[Span],
    escape: Callable[[Span], str],
    style: Callable[[Style, str], str],
    link: Callable[[str, str], str],
) -> str:
    """Well nested markup. `style` and `link` get a style or an address, and what is inside it."""

    def write(run: Iterable[Span], styles: Sequence[Style]) -> str:
        if not styles:
            linked = ((to, "".join(map(escape, g))) for to, g in groupby(run, lambda s: s.link))
            return "".join(link(to, inner) if to else inner for to, inner in linked)
        outer, *rest = styles
        styled = ((on, write(g, rest)) for on, g in _runs(run, outer))
        return "".join(style(outer, inner) if on else inner for on, inner in styled)

    return write((span for span in spans if span.text), STYLES)


def as_plain(spans: Iterable[Span]) -> str:
    def style(name: Style, inner: str) -> str:
        return re.sub("(?m)^", "> ", inner) if name == "quote" else inner

    return written(spelled_out(spans), lambda span: span.text, style, lambda _, inner: inner)


def as_html(spans: Iterable[Span]) -> str:
    def escape(span: Span) -> str:
        text = html.escape(span.text, quote=False)
        if "pre" in span.styles:
            return text
        return re.sub("(?<=\n) +", lambda m: "\xa0" * len(m[0]), text).replace("\n", "<br>")

    def style(name: Style, inner: str) -> str:
        inner = f"<code>{inner}</code>" if name == "pre" else inner
        return f"<{_TAGS[name]}>{inner}</{_TAGS[name]}>"

    markup = written(spans, escape, style, lambda to, s: f'<a href="{html.escape(to)}">{s}</a>')
    # A block breaks the line by itself.
    return re.sub("(?:<br>){0,2}(</?(?:blockquote|pre)>)(?:<br>){0,2}", r"\1", markup)


def ranges(spans: Sequence[Span]) -> Iterator[tuple[Style, int, int]]:
    """Each stretch of a style, with its start and its length in UTF-16 units."""
    for style in STYLES:
        start = 0
        for on, group in _runs(spans, style):
            length = units(words(group))
            if on and length:
                yield style, start, length
            start += length


def units(text: str) -> int:
    """The length in UTF-16, which is how most chat services count."""
    return len(text.encode("utf-16-le", "replace")) // 2


def split(spans: Sequence[Span], fits: Callable[[list[Span]], bool]) -> list[list[Span]]:
    """Parts that each fit and are never blank, cut at a line or else a word if one is near."""
    parts, rest = [], _trimmed(spans)
    while rest:
        end = _first_cut(rest, fits)
        parts.append(_trimmed(cut(rest, 0, end)))
        rest = cut(rest, end)
    return [part for part in parts if part]


def clipped(spans: Sequence[Span], fits: Callable[[list[Span]], bool]) -> list[Span]:
    """All of it if that fits, or else its start and an ellipsis."""
    if fits(whole := _trimmed(spans)):
        return whole
    more = Span("…")
    return [*_trimmed(cut(whole, 0, _first_cut(whole, lambda part: fits([*part, more])))), more]


def cut(spans: Iterable[Span], start: int, end: int | None = None) -> list[Span]:
    """A slice, by characters."""
    kept, at = [], 0
    for span in spans:
        if end is not None and at >= end:
            break
        if text := span.text[max(start - at, 0) : None if end is None else end - at]:
            kept.append(span if text == span.text else span._replace(text=text))
        at += len(span.text)
    return kept


def _runs(spans: Iterable[Span], style: Style) -> Iterator[tuple[bool, Iterator[Span]]]:
    return groupby(spans, lambda span: style in span.styles)


def _trimmed(spans: Sequence[Span]) -> list[Span]:
    """Without blank lines around it. The first line keeps its indent."""
    text = words(spans)
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    return cut(spans, start, len(text.rstrip()))


def _first_cut(spans: list[Span], fits: Callable[[list[Span]], bool]) -> int:
    text, most = words(spans), 1024
    while fits(cut(spans, 0, most)):
        if most >= len(text):
            return len(text)
        most *= 2
    end = bisect_left(range(1, most), True, key=lambda end: not fits(cut(spans, 0, end)))
    gaps = (text.rfind(gap, end // 2, end) + 1 for gap in "\n ")
    letters = (at for at in range(end, max(end - 32, 0), -1) if _begins_a_letter(text, at))
    return next(filter(None, gaps), 0) or next(letters, end or 1)


def _begins_a_letter(text: str, at: int) -> bool:
    """Not so an accent, a skin tone, or the rest of a joined emoji or a flag."""
    if _JOINER in text[at - 1 : at + 1] or unicodedata.category(text[at]) in (
        "Mn",
        "Mc",
        "Me",
        "Sk",
    ):
        return False
    flags = _FLAGS.match(text[:at][::-1])
    return not (flags and flags.end() % 2)
