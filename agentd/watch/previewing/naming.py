"""A name for a Loop or a Task whose maker gave none."""

import re
import unicodedata
from itertools import count

LONGEST_NAME = 40


def name_for(source: str, kind: str) -> str:
    """A repository's or file's own name, or a site's. Never a URL's password or query."""
    if kind == "schedule":
        return kind
    host, *path = re.sub(r"^\w+://([^/]*@)?|[?#].*", "", source).rstrip("/").split("/")
    if kind == "repo" or not host:
        label = ["", *(part for part in (host, *path) if part != ".git")][-1].removesuffix(".git")
    else:
        label = host.partition(":")[0].removeprefix("www.")
    return re.sub(r"[^a-z0-9_]+", "-", label.lower())[:LONGEST_NAME].strip("-") or kind


def from_words(text: str, most: int = 4) -> str:
    """The first few words, or nothing if a name could not spell them."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    name = "-".join(re.findall(r"[^\W_]+", plain)[:most])[:LONGEST_NAME].strip("-")
    return name if name.isascii() else ""


def only_repeats(name: str, text: str) -> bool:
    """Whether the name was made from these words."""
    made = "|".join({from_words(text), from_words(text, most=20)} - {""})
    return bool(made and re.fullmatch(rf"(remind-)?({made})(-\d+)?", name))


def free(name: str, taken: set[str]) -> str:
    candidates = (f"{name}-{n}" if n > 1 else name for n in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
