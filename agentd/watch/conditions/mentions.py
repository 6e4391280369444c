"""`mentions`: words and phrases, whatever their case or accents."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

STEM = 6  # letters; a word this long may go on, as "postgres" does in "PostgreSQL"
_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b]")  # and the marks that only allow a line break
# Unicode does not take these apart.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_PLAIN |= dict.fromkeys(map(ord, "\u2018\u2019"), "'") | dict.fromkeys(range(0x2010, 0x2016), "-")
# A letter or digit of a script that puts spaces between words, up to Armenian.
_LETTER = "[0-9a-z\u00df-\u00f6\u00f8-\u058f]"


def objection(mentions: Sequence[str], text: str) -> str:
    """Why `text` does not pass, or nothing if it does."""
    folded = _fold(text)
    for mention in mentions:
        if mention.startswith("-") and _pattern(mention[1:]).search(folded):
            return f'it mentions "{mention[1:]}", which is excluded'
    words = wanted(mentions)
    if words and not any(_pattern(word).search(folded) for word in words):
        return f"it does not mention {_listed(words)}"
    return ""


def approval(mentions: Sequence[str], text: str) -> str:
    """Why `text` passes."""
    folded = _fold(text)
    if found := [f'"{word}"' for word in wanted(mentions) if _pattern(word).search(folded)]:
        return f"it mentions {' and '.join(found)}"
    return f"it does not mention {_listed([mention[1:] for mention in mentions])}"


def wanted(mentions: Sequence[str]) -> list[str]:
    return [mention for mention in mentions if not mention.startswith("-")]


def wording(mentions: Sequence[str]) -> str:
    words = wanted(mentions)
    others = [mention[1:] for mention in mentions if mention not in words]
    parts = [words and _listed(words), others and f"not {_listed(others)}"]
    return f"mentioning {' but '.join(part for part in parts if part)}"


def _listed(words: Sequence[str]) -> str:
    return " or ".join(f'"{word}"' for word in words)


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)


@lru_cache(maxsize=1024)
def _pattern(phrase: str) -> re.Pattern[str]:
    """So "rust" is not in "trust", nor "java" in "JavaScript", but "bug" is in "bugs"."""
    words = _fold(phrase).replace("-", " ").split() or [phrase]
    start = f"(?<!{_LETTER})" if re.match(_LETTER, words[0]) else ""
    is_stem = len(words[-1]) >= STEM and words[-1].isalpha()
    end = "" if is_stem or not re.match(_LETTER, words[-1][-1]) else f"(?:e?s)?(?!{_LETTER})"
    return re.compile(start + r"[\s-]+".join(map(re.escape, words)) + end)
