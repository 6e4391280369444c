"""Finding events by their words."""

import re

MOST_WORDS = 10


def holding(words: str) -> tuple[str, list[str]]:
    """SQL, with its values, for the events that hold every one of `words`, in any letter case."""
    patterns = ["*" + "".join(map(_any_case, word)) + "*" for word in words.split()[:MOST_WORDS]]
    test = "(title || ' ' || author || ' ' || url || ' ' || text) GLOB ?"
    return " AND ".join([test] * len(patterns)) or "1", patterns


def _any_case(char: str) -> str:
    """LIKE would fold only ASCII."""
    cases = {char, *(case for case in (char.lower(), char.upper()) if len(case) == 1)}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or re.match(r"[*?\[]", char) else char
