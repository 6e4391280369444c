"""File names as people write them, and the globs that they mean."""

import re
from collections.abc import Iterator, Sequence

_ENDING = (
    r"(?i:pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|txt|md|csv|json|xml|html?|epub|ics|eml|log"
    r"|jpe?g|png|gif|heic|webp|svg|tiff?|mp[34]|m4a|wav|flac|mov|mkv|avi|zip|gz|tar|iso)"
)
_MEANINGS = {
    r"\*([^*?[]+)\*": "has “{}” in it",
    r"\*([^*?[]+)": "ends in “{}”",
    r"([^*?[]+)\*": "begins with “{}”",
    r"([^*?[]+)": "is exactly “{}”",
}


def read(text: str) -> list[str]:
    """What is in quotes is taken as it stands."""
    found = re.findall(r'\s*(?:"((?:[^"]|"")+)"|([^,\n]+))', text)
    return [
        glob
        for quoted, bare in found
        for glob in ([quoted.replace('""', '"')] if quoted else _globs(bare.strip()))
    ]


def written(globs: Sequence[str]) -> str:
    """So that `read` gives them back."""
    return ", ".join(g if read(g) == [g] else '"{}"'.format(g.replace('"', '""')) for g in globs)


def understood(globs: str | Sequence[str]) -> str:
    return " or ".join(map(_meaning, [globs] if isinstance(globs, str) else globs))


def _globs(words: str) -> Iterator[str]:
    if all(re.fullmatch(rf"\*?\.[\w.]+|{_ENDING}", word) for word in words.split()):
        yield from (f"*.{word.lstrip('*.')}" for word in words.split())
    else:
        yield words if re.search(r"[*?[/]|\.\w+$", words) else f"*{words}*"


def _meaning(glob: str) -> str:
    for shape, words in _MEANINGS.items():
        if found := re.fullmatch(shape, glob):
            return words.format(found[1])
    return f"fits “{glob}”"
