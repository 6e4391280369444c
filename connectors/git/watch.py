"""One check of a repository: list its refs, and look closer only if they have changed."""

import asyncio
import hashlib
import shutil
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from agentd.core.errors import Transient
from agentd.core.kinds import Checkpoint, Context, Found
from connectors.git import snapshot
from connectors.git.address import parse_address
from connectors.git.changes import Changes, preview
from connectors.git.remote import BRANCH, TAG, Mirror, Refs, Remote

_TRUNKS = (f"{BRANCH}main", f"{BRANCH}master", f"{BRANCH}trunk")


async def check_repository(context: Context, last: Checkpoint | None, globs: list[str]) -> Found:
    services, now = context.services, context.services.now()
    remote = Remote(services.http, parse_address((last or {}).get("url", context.source)))
    listed = await remote.refs()
    if "merged" in context.wants:  # a merge takes two branches
        globs = ["*"]
    refs = _watched(listed, globs)
    # A repository with no refs at all is being restored or moved; nothing was deleted.
    if last and (not listed or (snapshot.digest(refs), globs) == (last["digest"], last["globs"])):
        return Found(checkpoint=last)

    name = hashlib.sha256(f"{context.key} {context.source}".encode()).hexdigest()[:32]
    folder = services.cache.absolute() / "git" / name
    mirror = Mirror(remote, folder / ("commits.git" if last else "preview.git"))
    if last:
        changes, reached = await _compare(context, last, mirror, refs, globs)
        items, known = changes.items, changes.known
    else:
        try:
            items, known, reached = await preview(mirror, refs), [], refs
        finally:
            await _remove(mirror.folder)

    state, keys = await asyncio.to_thread(snapshot.save, reached, folder, last or {})
    behind = reached != refs
    checkpoint = state | {
        "url": remote.address.location,
        "globs": globs,
        "serial": last["serial"] + 1 if last else 1,
        "time": last["time"] if last and behind else now.isoformat(),
    }
    return Found(items, checkpoint, known + keys, again=now if behind else None)


async def _compare(
    context: Context, last: Checkpoint, mirror: Mirror, refs: Refs, globs: list[str]
) -> tuple[Changes, Refs]:
    stored = snapshot.load(last, mirror.folder.parent, refs, context.seen)
    # Branches that a change of `globs` brings into view are not new.
    in_view = _watched(refs, last["globs"])
    before = {ref: sha for ref, sha in refs.items() if ref not in in_view} | _watched(stored, globs)
    since = datetime.fromisoformat(last["time"])
    while True:
        reused = mirror.folder.exists()
        changes = Changes(mirror, before, refs, context.seen, since, last["serial"], context.wants)
        try:
            return changes, await changes.read()
        except Transient:  # a crash may have left the copy locked or damaged, so start afresh
            await _remove(mirror.folder)
            if not reused or mirror.folder.exists():
                raise


def _watched(refs: Refs, globs: list[str]) -> Refs:
    """The trunk first, so that a commit on several branches is credited to it."""
    return {
        ref: refs[ref]
        for ref in sorted(refs, key=lambda ref: (ref not in _TRUNKS, ref.startswith(TAG)))
        if ref.startswith(TAG) or any(fnmatchcase(ref.removeprefix(BRANCH), x) for x in globs)
    }


async def _remove(folder: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
