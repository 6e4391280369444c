"""The files that a Loop has reported, which are too many for its checkpoint.

A large index is stored as a base and what has changed since, so that one change writes little.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from agentd.core.kinds import Checkpoint, Context
from connectors.folders.scan import Version, lineage
from connectors.snapshots import Snapshots

Files = dict[str, Version]
Row = list[Any]  # size, modification time and, if the file has been read, its digest
FILES_FOR_A_CHANGE = 50  # with more changes than that allows, the base is written anew


class Index:
    def __init__(self, context: Context, checkpoint: Checkpoint) -> None:
        self._bases, self._deltas = Snapshots(context, "files"), Snapshots(context, "file-changes")
        self._base: str | None = checkpoint.get("index")
        self._delta: str | None = checkpoint.get("changes")
        self._rows: dict[str, Row] = {}
        self._changes: dict[str, Row | None] | None = None  # None: there is no base to build on

    def load(self) -> bool:
        """False if the cache was emptied or damaged."""
        base = self._bases.load(self._base or "")
        delta = self._deltas.load(self._delta) if self._delta else b"{}"
        if base is None or delta is None:
            return False
        self._rows, self._changes = json.loads(base), {}
        for path, row in json.loads(delta).items():
            self._set(path, row)
        return True

    def save(self) -> None:
        if self._changes is None or len(self._changes) * FILES_FOR_A_CHANGE > len(self._rows):
            self._base = self._bases.save(json.dumps(self._rows).encode(), self._base)
            self._delta = None
        else:
            committed = self._delta or self._base
            self._delta = self._deltas.save(json.dumps(self._changes).encode(), committed)

    def checkpoint(self) -> Checkpoint:
        return {"index": self._base, "changes": self._delta, "count": len(self)}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, path: str) -> bool:
        return path in self._rows

    def size(self) -> int:
        return sum(row[0] for row in self._rows.values())

    def version(self, path: str) -> Version:
        return Version(*self._rows[path][:2])

    def digest(self, path: str) -> str | None:
        row = self._rows.get(path, [])
        return row[2] if row[2:] else None

    def within(self, paths: Collection[str] | None) -> Files:
        """The files at or below these paths, or with None all."""
        if paths is None:
            return {path: Version(row[0], row[1]) for path, row in self._rows.items()}
        folders = {path.rpartition("/")[0] for path in self._rows}
        below = {each for each in folders if any(part in paths for part in lineage(each))}
        found = [path for path in self._rows if path.rpartition("/")[0] in below] if below else []
        return {path: self.version(path) for path in (*paths, *found) if path in self._rows}

    def put(self, path: str, version: Version, digest: str = "") -> None:
        self._set(path, [*version, digest] if digest else [*version])

    def remove(self, path: str) -> None:
        self._set(path, None)

    def _set(self, path: str, row: Row | None) -> None:
        if row:
            self._rows[path] = row
        else:
            self._rows.pop(path, None)
        if self._changes is not None:
            self._changes[path] = row
