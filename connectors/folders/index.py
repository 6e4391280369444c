"""The files that a Loop has reported, which are too many for its checkpoint.

One change among many files must cost little. So the index is stored as a base and what has changed
since, and the base as lines of JSON, of which only those are parsed that hold a wanted path.
"""

import json
from collections.abc import Collection
from itertools import islice
from typing import Any

from agentd.core.kinds import Checkpoint, Context
from connectors.folders.scan import Version, lineage
from connectors.snapshots import Snapshots

Files = dict[str, Version]
Row = list[Any]  # size, modification time and, if the file has been read, its digest
FILES_FOR_A_CHANGE = 50  # with more changes than that allows, the base is written anew
ROWS_IN_A_LINE = 1000
MOST_SEARCHES = 50  # more take longer than parsing every line


class Index:
    """A path is known only once `within` has been asked for it."""

    def __init__(self, context: Context, checkpoint: Checkpoint) -> None:
        self._bases, self._deltas = Snapshots(context, "files"), Snapshots(context, "file-changes")
        self._stored = checkpoint
        self._base: str | None = checkpoint.get("index")
        self._delta: str | None = checkpoint.get("changes")
        self._rows: dict[str, Row] = {}
        self._unparsed: list[bytes] = []
        self._changes: dict[str, Row | None] | None = None  # None: there is no base to build on
        self.count = self.size = 0

    def load(self) -> bool:
        """False if the cache was emptied or damaged."""
        base = self._bases.load(self._base or "")
        delta = self._deltas.load(self._delta) if self._delta else b"{}"
        if base is None or delta is None:
            return False
        self._unparsed, self._changes = base.splitlines(), json.loads(delta)
        self._rows = {path: row for path, row in self._changes.items() if row}
        self.count = self._stored["count"]
        if "size" in self._stored:
            self.size = self._stored["size"]
        else:  # an earlier release kept no total
            self.size = sum(version.size for version in self.within(None).values())
        return True

    def save(self) -> None:
        if self._changes is not None and len(self._changes) * FILES_FOR_A_CHANGE <= self.count:
            committed = self._delta or self._base
            self._delta = self._deltas.save(json.dumps(self._changes).encode(), committed)
            return
        self._parse(None)
        rows = iter(self._rows.items())
        lines = map(json.dumps, iter(lambda: dict(islice(rows, ROWS_IN_A_LINE)), {}))
        self._base, self._delta = self._bases.save("\n".join(lines).encode(), self._base), None

    def checkpoint(self) -> Checkpoint:
        return {"index": self._base, "changes": self._delta, "count": self.count, "size": self.size}

    def within(self, paths: Collection[str] | None) -> Files:
        """The files at or below these paths, or with None all."""
        self._parse(paths)
        return {
            path: Version(row[0], row[1])
            for path, row in self._rows.items()
            if paths is None or any(part in paths for part in lineage(path))
        }

    def may_hold(self, prefix: str) -> bool:
        """Whether a path begins so. Only an index that is parsed whole is sure of a yes."""
        is_parsed = any(path.startswith(prefix) for path in self._rows)
        return is_parsed or any(_start(prefix) in line for line in self._unparsed)

    def __contains__(self, path: str) -> bool:
        return path in self._rows

    def version(self, path: str) -> Version:
        return Version(*self._rows[path][:2])

    def digest(self, path: str) -> str | None:
        row = self._rows.get(path, [])
        return row[2] if row[2:] else None

    def put(self, path: str, version: Version, digest: str = "") -> None:
        self.remove(path)
        self._rows[path] = [*version, digest] if digest else [*version]
        self.count, self.size = self.count + 1, self.size + version.size
        if self._changes is not None:
            self._changes[path] = self._rows[path]

    def remove(self, path: str) -> None:
        if row := self._rows.pop(path, None):
            self.count, self.size = self.count - 1, self.size - row[0]
        if self._changes is not None:
            self._changes[path] = None

    def _parse(self, paths: Collection[str] | None) -> None:
        starts = [b""] if paths is None or len(paths) > MOST_SEARCHES else [*map(_start, paths)]
        lines, self._unparsed, changed = self._unparsed, [], self._changes or {}
        for line in lines:
            if any(start in line for start in starts):
                self._rows |= {p: row for p, row in json.loads(line).items() if p not in changed}
            else:
                self._unparsed.append(line)


def _start(path: str) -> bytes:
    """How it, and every path below it, begins in JSON."""
    return json.dumps(path)[:-1].encode()
