"""The files that a Loop has reported, which are too many for its checkpoint.

They are kept in a cache file that the checkpoint names by its digest. A check writes a new file and
leaves the old one, so whichever checkpoint the host ends up with, its index is there.
"""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from agentd.core.errors import Transient
from agentd.core.kinds import Context
from connectors.folders.scan import Version

Files = dict[str, Version]
ABANDONED_AFTER = 90 * 86_400


class Index:
    def __init__(self, context: Context) -> None:
        self._folder = context.services.cache / "files"
        self._loop = _digest(ascii((context.name, context.source)).encode())

    def load(self, digest: str) -> Files | None:
        """None if the cache was emptied or damaged."""
        try:
            content = self._path(digest).read_bytes()
            self._path(digest).touch()
        except OSError:
            return None
        if _digest(content) != digest:
            return None
        return {path: Version(*version) for path, version in json.loads(content).items()}

    def save(self, files: Files, committed: str | None) -> str:
        """Return the digest. A first check, perhaps a preview, cannot tell what is in use."""
        content = json.dumps(files).encode()
        digest = _digest(content)
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._path(digest).write_bytes(content)
        except OSError as error:
            raise Transient(f"cannot write to {self._folder}: {error.strerror}") from None
        for path in self._folder.iterdir():
            with suppress(OSError):
                own = committed and path.stem == self._loop
                superseded = own and path.suffix[1:] not in (digest, committed)
                if superseded or path.stat().st_mtime < time.time() - ABANDONED_AFTER:
                    path.unlink()
        return digest

    def _path(self, digest: str) -> Path:
        return self._folder / f"{self._loop}.{digest}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
