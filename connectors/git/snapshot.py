"""Remembers where every ref stood, although a checkpoint has room for only some hundreds.

The checkpoint holds the refs that fit and a digest of them all. The rest are in a cache file. If
that is lost, the Loop's stored keys still tell an unchanged ref from a moved or a new one.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from agentd.core.kinds import MAX_CHECKPOINT, Checkpoint
from connectors.git.remote import Refs

UNKNOWN = ""  # the ref existed, but where it stood has been lost


def digest(refs: Refs) -> str:
    return hashlib.sha256(json.dumps(refs, sort_keys=True).encode()).hexdigest()[:32]


def save(refs: Refs, folder: Path, last: Checkpoint) -> tuple[Checkpoint, list[str]]:
    """The checkpoint's fields, with the first of `refs`, and the keys to store with them."""
    pairs = list(refs.items())
    sizes = accumulate(len(json.dumps(pair)) for pair in pairs)
    room = sum(size < MAX_CHECKPOINT // 2 for size in sizes)
    name = digest(refs)
    if pairs[room:]:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(refs))
    for file in folder.glob("*.json"):
        if file.stem not in (name, last.get("digest")):  # the last stands until this one commits
            file.unlink()
    keys = [key for ref, sha in pairs[room:] for key in (f"ref:{ref}", f"ref:{ref}:{sha}")]
    return {"digest": name, "refs": dict(pairs[:room])}, keys


def load(last: Checkpoint, folder: Path, current: Refs, seen: Callable[[str], bool]) -> Refs:
    refs: Refs = last["refs"]
    if digest(refs) == last["digest"]:
        return refs
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / f"{last['digest']}.json").read_text()))
    recalled = {
        ref: sha if seen(f"ref:{ref}:{sha}") else UNKNOWN
        for ref, sha in current.items()
        if seen(f"ref:{ref}")
    }
    return recalled | refs
