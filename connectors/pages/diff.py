"""What changed, for a person to read."""

from difflib import unified_diff
from os.path import commonprefix

from agentd.core.text import clip, plural

MOST_LINES = 60
_WIDTH = 300
_LEAD = 60


def diff(old: str, new: str) -> str:
    """Lines that went ("- ") and came ("+ "), with one line of context on either side."""
    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=1))[3:]
    if not lines:
        return "The change is far down a long page; set `select` to see it."
    shown = []
    for index, line in enumerate(lines[:MOST_LINES]):
        text = line[1:]
        if len(text) > _WIDTH and line[0] != " ":
            # A long paragraph is shown from just before its first difference.
            others = [o[1:] for o in lines[: index + MOST_LINES] if o[0] not in (" ", line[0])]
            same = max((len(commonprefix([text, other])) for other in others), default=0)  # noqa: RUF071
            text = f"…{text[same - _LEAD :]}" if same > _LEAD else text
        shown.append("…" if line[0] == "@" else f"{line[0]} {clip(text, _WIDTH)}")
    if len(lines) > MOST_LINES:
        shown.append(f"… and {plural(len(lines) - MOST_LINES, 'more line')}")
    return "\n".join(shown)
