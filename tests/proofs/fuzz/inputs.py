"""Input that is nearly right, since random bytes seldom get past a parser's first check."""

import json
import os
import re
from functools import partial
from random import Random

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
AWKWARD = [
    *"\0\t\n\r \"'\\<>&;:=,.-+*/#%@?[]{}()0²٣ſİß\x85\u2028\ufeff\U0001f600",
    *("", "\r\n", "-1", "0000", "9999", "9" * 30, "1e999", "NaN", "null", "true"),
    *("%00", "%ff", "\\ud800", "&#0;", "&#xD800;", "utf-7", "utf-16", "idna", "zlib", "undefined"),
]
SCALARS = st.sampled_from(
    [None, True, 0, -1, 1.5, 10**70, "\ud83d", "0001-01-01T00:00+14:00", "https://[", *AWKWARD]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)
BEYOND = {
    "<deep>": "[" * 2000 + "]" * 2000,
    "<long>": "9" * 5000,
    "<huge>": "1e999",
    "<bytes>": '"\udcff"',
}
ANY_JSON = VALUES | st.sampled_from(sorted(BEYOND))  # for `written`


def fuzz(*strategies, examples=30):
    """The strategies fill a test's last arguments."""
    chosen = settings(
        max_examples=examples * SCALE,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # the input is small already, and shrinking it takes minutes
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(chosen(given(*strategies)(test)))


def damages(extra=()):
    """Functions that replace, insert or cut out a few words or signs of a text."""

    def damage(seed, text):
        random = Random(seed)  # Hypothesis itself would favour the start
        tokens = re.findall(r"\d+|\w+|.", text, re.DOTALL)
        pools = AWKWARD, extra or AWKWARD, *[sorted({"", *tokens})] * 2
        for _ in range(random.choice([1, 1, 2, 3, 4])):
            piece = random.choice(random.choice(pools))
            piece *= random.choice([1] * 9 + [5000 if piece.isdigit() else 40])
            at = random.randint(0, len(tokens))
            tokens[at : at + random.choice([0, 1, 1, 1, 5])] = [piece]
        return "".join(tokens)

    return st.integers(0, 2**64).map(lambda seed: partial(damage, seed))


def damaged(*samples, extra=()):
    return st.builds(lambda damage, text: damage(text), damages(extra), st.sampled_from(samples))


def damaged_bytes(*samples, extra=()):
    encodings = st.sampled_from(["utf-8", "utf-8", "utf-8", "cp1252", "utf-16"])
    return st.builds(str.encode, damaged(*samples, extra=extra), encodings, st.just("replace"))


@st.composite
def reshaped(draw, *samples, values=VALUES):
    """A JSON sample in which a few fields hold something else, or have another name."""
    random = draw(st.randoms(use_true_random=True))

    def changed(node, value):
        if not isinstance(node, dict | list) or not node or random.random() < 0.1:
            return value
        if isinstance(node, list):
            at = random.randrange(len(node))
            return [*node[:at], changed(node[at], value), *node[at + 1 :]]
        key = random.choice(list(node))
        if random.random() < 0.2:
            return {f"{k}x" if k == key else k: v for k, v in node.items()}
        return node | {key: changed(node[key], value)}

    sample = draw(st.sampled_from(samples))
    for value in draw(st.lists(values, min_size=1, max_size=3)):
        sample = changed(sample, value)
    return sample


def written(value):
    """As JSON, with what `BEYOND` stands for spelled out."""
    text = json.dumps(value)
    for name, spelling in BEYOND.items():
        text = text.replace(f'"{name}"', spelling)
    return text.encode(errors="surrogateescape")


def storable(value):
    """Whether no text within `value` holds half a character, which UTF-8 cannot store."""
    if isinstance(value, str):
        return not re.search("[\ud800-\udfff]", value)
    if isinstance(value, dict):
        return storable(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(storable, value))
    return storable(vars(value)) if hasattr(value, "__dataclass_fields__") else True
