"""A bound on how deeply HTML nests, put on its source before a parser sees it."""

import re
from collections import Counter, defaultdict

MAX_DEPTH = 500
MOST_OPEN_STYLES = 20  # of one name, since each is copied into every later paragraph
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*+)[^<>]*+>", re.IGNORECASE)
# Quicker than `_TAG`. It finds each start tag that that does, and no other end tags.
_NAME = re.compile(r"<((?i:[a-z])[^\s/<>]*+|/[a-zA-Z][^\s/<>]*+(?=>))")
_STYLES = re.compile(r"b|big|code|em|font|i|s|small|strike|strong|tt|u")
_NEVER_PILE_UP = re.compile(r"br|hr|img|input|link|meta|base|option|p|li|d[dt]|t[dhr]|script|style")


def limited(html: str) -> str:
    """Without the tags that are past a limit. Few pages have any, so a quick count comes first."""
    is_deep = _may_be_deep(_NAME.findall(html)) and html.count("<") > MAX_DEPTH
    return _without_deep_tags(html) if is_deep else html


def _may_be_deep(tags: list[str]) -> bool:
    """In doubt it counts a tag as open, so it errs only towards yes."""
    if len(tags) <= MOST_OPEN_STYLES:
        return False
    if len(different := set(tags)) > 2 * MAX_DEPTH:
        return True
    unclosed: defaultdict[str, list[int]] = defaultdict(lambda: [0])
    rules = {}  # how many of its name are open, and how many may be; none for an end tag
    for tag in different:
        name = tag.removeprefix("/").lower()
        if not _NEVER_PILE_UP.fullmatch(name):
            most = MOST_OPEN_STYLES if _STYLES.fullmatch(name) else MAX_DEPTH
            rules[tag] = unclosed[name], 0 if tag[0] == "/" else most
    depth = 0
    for count, most in filter(None, map(rules.get, tags)):
        if most:
            count[0] += 1
            depth += 1
            if count[0] > most or depth > MAX_DEPTH:
                return True
        elif count[0]:
            count[0] -= 1
            depth -= 1
    return False


def _without_deep_tags(html: str) -> str:
    unclosed: Counter[str] = Counter()
    depth = 0

    def shallow(tag: re.Match[str]) -> str:
        nonlocal depth
        name = tag[2].lower()
        if _NEVER_PILE_UP.fullmatch(name):
            return tag[0]
        step = -min(unclosed[name], 1) if tag[1] else 1
        if depth + step > MAX_DEPTH:
            return " "
        if unclosed[name] + step > MOST_OPEN_STYLES and _STYLES.fullmatch(name):
            return ""
        unclosed[name] += step
        depth += step
        return tag[0]

    return _TAG.sub(shallow, html)
