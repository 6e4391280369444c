"""Full-text search. Terms are made here, since SQLite's tokenizers do not split Chinese."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from agentd.memory.queries import index_past, keys_matching, past_to_index
from agentd.messaging.rows import ChatMessage
from agentd.store.db import Tx
from agentd.tasks.rows import Task, worded

MOST_TERMS = 64  # of a query
BATCH = 200  # rows
# Scripts that do not set words apart: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKES = str.maketrans("øłđı", "oldi")
_COMMON = re.compile(
    "an?|am|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|if|in|is|it|me|my|of|on|or"
    "|s|that|the|this|to|was|we|what|when|where|which|who|with|you|your"
)


def terms(text: str) -> str:
    words = list(_words(text))
    singles = (char for word in words if _UNSPACED.match(word) for char in word)
    return " ".join([*words, *singles])


def query(text: str, begun: bool = False) -> str:
    """Any of the words. They hold only letters and digits and are quoted, so none is syntax.

    With `begun` they may be only the beginnings of words, as typed into a search box.
    """
    words = [word for word in dict.fromkeys(_words(text[:4000])) if not _COMMON.fullmatch(word)]
    return " OR ".join(_phrase(word, begun) for word in words[:MOST_TERMS]) or '""'


def matching(words: str, texts: dict[int, str]) -> list[int]:
    """Search a few texts that no index holds, for the owner."""
    indexed = {key: terms(text) for key, text in texts.items()}
    return keys_matching(query(words, begun=True), indexed)


def catch_up(tx: Tx) -> None:
    """Index a batch of the messages and Tasks that have changed."""
    for id in past_to_index(tx, BATCH):
        row = past(tx, id)
        index_past(tx, id, terms(text_of(row)) if row else "")


def past(tx: Tx, id: int) -> ChatMessage | Task | None:
    return tx.maybe(ChatMessage, id) or tx.maybe(Task, id)


def text_of(row: ChatMessage | Task) -> str:
    if isinstance(row, ChatMessage):
        return row.text
    said = map(worded, row.directions)
    return "\n".join(filter(None, (row.name, row.summary, row.goal, row.notes, *said)))


def _phrase(word: str, begun: bool) -> str:
    """SQLite stems English alone, so a long word in another script matches by its beginning."""
    if not word.isascii() and len(word) >= 5:
        return f'"{word[: max(len(word) - 2, 4)]}"*'
    return f'"{word}"*' if begun and len(word) >= 3 else f'"{word}"'


def _words(text: str) -> Iterator[str]:
    """Without case or accents. Unspaced text gives each pair of neighbouring characters."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_STROKES)
    letters = "".join(
        char if unicodedata.category(char)[0] in "LNM" else " "
        for char in unicodedata.normalize("NFC", bare)
    )
    for word in _UNSPACED.sub(r" \1 ", letters).split():
        if len(word) > 1 and _UNSPACED.match(word):
            yield from map("".join, pairwise(word))
        else:
            yield word
