"""What a Loop last saw, where that is too much for its checkpoint.

It is kept in a cache file that the checkpoint names by its digest. A check writes a new file and
leaves the old one, so whichever checkpoint the host ends up with, its snapshot is there.
"""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from agentd.core.errors import Transient
from agentd.core.kinds import Context

ABANDONED_AFTER = 90 * 86_400
MARKED_EVERY = 86_400  # it is marked as in use no more often, since that writes to the disk


class Snapshots:
    def __init__(self, context: Context, folder: str) -> None:
        self._folder = context.services.cache / folder
        self._loop = _digest(ascii((context.key, context.source)).encode())

    def load(self, digest: str) -> bytes | None:
        """None if the cache was emptied or damaged."""
        try:
            content = self._path(digest).read_bytes()
            if self._path(digest).stat().st_mtime < time.time() - MARKED_EVERY:
                self._path(digest).touch()
        except OSError:
            return None
        return content if _digest(content) == digest else None

    def save(self, content: bytes, committed: str | None) -> str:
        """Return the digest. A first check, perhaps a preview, cannot tell what is in use."""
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
