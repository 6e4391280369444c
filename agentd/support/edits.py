"""A change to a text in words, for someone who does not read diffs."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from agentd.support.formats import line_ends

_ENDS = {"\n": "Unix (LF)", "\r\n": "Windows (CRLF)", "\r": "old Mac (CR)"}


class Comparison(NamedTuple):
    diff: str
    words: str


def compare(before: str, after: str, notes: Sequence[str] = ()) -> Comparison:
    """Never empty: what a diff of lines cannot show is said, after any other `notes`."""
    import difflib

    old, new = line_ends.bare_lines(before), line_ends.bare_lines(after)
    diff = [*difflib.unified_diff(old, new, "now", "after", lineterm="")]
    said = [*notes, *_of_line_ends(before, after, is_all=not diff)]
    if not (diff or said):
        said = ["The text stays as it is." if after else "The file is empty."]
    return Comparison("\n".join(said + diff), "\n\n".join(filter(None, [*said, in_words(diff)])))


def _of_line_ends(before: str, after: str, is_all: bool) -> Iterator[str]:
    """`is_all`: the lines themselves are the same."""
    was, now = (
        " and ".join(name for end, name in _ENDS.items() if end in counts)
        for counts in map(line_ends.counted, (before, after))
    )
    had_break, has_break = before.endswith(tuple(_ENDS)), after.endswith(tuple(_ENDS))
    if was and now and was != now:
        yield f"It changes the line ends from {was} to {now}."
    elif is_all and had_break != has_break:
        yield f"It {'adds a' if has_break else 'removes the'} final line break."
    elif is_all and before != after:
        yield "It changes how some lines end."


def in_words(diff: Sequence[str]) -> str:
    """Every changed line of a unified diff, indented so that none can pass for our words."""
    blocks, number, above = [], 0, ""
    for mark, group in groupby(diff[2:], lambda line: "+" if line[0] == "-" else line[0]):
        run = [*group]
        if mark == "@":
            number, above = max(1, int(re.findall(r"\d+", run[-1])[0])), ""
        elif mark == " ":
            number, above = number + len(run), run[-1].strip()
        else:
            went, came = ([line[1:] for line in run if line[0] == sign] for sign in "-+")
            below = f', below "{above}"' if 0 < len(above) <= 60 else ""
            blocks.append(f"At line {number:,}{below}, {change(went, came)}")
            number += len(went)
    return "\n\n".join(blocks)


def change(went: list[str], came: list[str]) -> str:
    if not (went and came):
        return f"it {'removes' if went else 'adds'}:\n{_quoted(went or came)}"
    old, new, note = "".join(went), "".join(came), ""
    if old.split() == new.split():
        note = "\n(Only the spacing differs.)"
    elif [*filter(str.isprintable, old)] == [*filter(str.isprintable, new)]:
        note = "\n(Only invisible characters differ.)"
    return f"it replaces:\n{_quoted(went)}\nwith:\n{_quoted(came)}{note}"


def _quoted(lines: list[str]) -> str:
    if not "".join(lines).strip():
        return "(an empty line)" if len(lines) == 1 else f"({len(lines):,} empty lines)"
    return "\n".join(f"  {line}" for line in lines)
