"""The paths at which a Loop's listener has seen something, so that a check need scan no others."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from agentd.core.kinds import Checkpoint, Context

MOST_PATHS = 1000  # with more, the system may have dropped some, and a whole scan is no dearer
WHOLE_SCAN_EVERY = timedelta(minutes=5)  # a steady run of hints must not put it off
_trails: dict[tuple[Path, str, str], "Trail"] = {}


class Trail:
    def __init__(self, context: Context) -> None:
        self._now = context.services.now
        self._paths: set[str] = set()  # "" is the whole folder
        self._after: Checkpoint | None = None  # they are all that has happened since this
        self._whole_scan = self._now()

    def add(self, paths: Collection[str]) -> None:
        self._paths.update(paths)
        if len(self._paths) > MOST_PATHS:
            self._paths = {""}

    def take(self, checkpoint: Checkpoint) -> set[str] | None:
        """None asks for a whole scan: when no hint brought the check, or when the one before took
        its paths and then failed or was not committed."""
        paths, is_unbroken = self._paths, checkpoint == self._after
        self._paths, self._after = set(), None
        is_recent = abs(self._now() - self._whole_scan) < WHOLE_SCAN_EVERY
        if paths and "" not in paths and is_unbroken and is_recent:
            return paths
        self._whole_scan = self._now()
        return None

    def go_on(self, checkpoint: Checkpoint, unreported: Collection[str]) -> None:
        self._after = checkpoint
        self.add(unreported)


@contextmanager
def kept(context: Context) -> Iterator[Trail]:
    """For as long as the listener hears everything."""
    key = _key(context)
    _trails[key] = trail = Trail(context)
    try:
        yield trail
    finally:
        if _trails.get(key) is trail:  # its successor may have begun
            del _trails[key]


def of(context: Context) -> Trail:
    """An empty one if nothing listens."""
    return _trails.get(_key(context)) or Trail(context)


def _key(context: Context) -> tuple[Path, str, str]:
    return context.services.cache, context.key, context.source
