"""One check of a folder: how it differs from what the Loop has reported."""

import asyncio
import heapq
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from agentd.core.effects import MAX_TRACED, file_trace
from agentd.core.errors import Transient
from agentd.core.kinds import Checkpoint, Context, Found, Item
from agentd.support.text import plural, printable
from connectors.folders import trails
from connectors.folders.index import Files, Index
from connectors.folders.scan import Listing, Selection, Version, Volume, lineage, scan, sha256

MAX_EVENTS = 1000
MAX_VOLUMES = 50
MAX_READ = 256 * 2**20  # in one check
MAX_FIRST_FILES, MAX_FIRST_READ = 5000, 64 * 2**20  # whose content is learnt at set-up
RETRY_UNSETTLED = timedelta(seconds=10)
_UNKNOWN = Version(-1, 0)


class Comparison:
    def __init__(self, context: Context, selection: Selection, checkpoint: Checkpoint | None):
        self._context, self._selection, self._checkpoint = context, selection, checkpoint or {}
        self._index = Index(context, self._checkpoint)
        self._number = self._checkpoint.get("number", -1) + 1  # makes a repeated change a new one
        # A Loop from a release that reported every save may rely on that.
        self._by_content = checkpoint.get("by_content", False) if checkpoint else True
        source = Path(context.source)
        self._single = checkpoint["single"] if checkpoint else os.path.isfile(source)  # noqa: PTH113
        self._root, self._only = (source.parent, source.name) if self._single else (source, "")

    async def baseline(self) -> Found:
        listing = await self._scan()
        files = listing.files
        latest = heapq.nlargest(self._context.limit, files, key=lambda path: files[path].modified)
        await asyncio.to_thread(self._begin_index, files)
        return Found(
            [self._item("created", path, files[path]) for path in latest],
            self._next(listing),
            self._keys(files),
            current=self._summary(),
        )

    async def changes(self, settle: timedelta) -> Found:
        trail = trails.of(self._context)
        stirred = trail.take(self._checkpoint)
        is_lost = not await asyncio.to_thread(self._index.load)
        earlier = listing = await self._scan(None if is_lost else stirred)
        if is_lost:
            await self._recall(listing)
        paths = await asyncio.to_thread(self._differing, listing)
        if paths and settle:
            await asyncio.sleep(settle.total_seconds())
            listing = await self._scan(set(paths) if len(paths) <= trails.MOST_PATHS else None)
            paths = await asyncio.to_thread(self._differing, listing)
        settled = [path for path in paths if earlier.files.get(path) == listing.files.get(path)]

        items = self._uncounted() if is_lost else []
        reported = await asyncio.to_thread(self._report, settled, listing)
        items += filter(None, reported.values())
        if reported or is_lost:
            await asyncio.to_thread(self._index.save)
        checkpoint, now = self._next(listing, moved=bool(items)), self._context.services.now()
        trail.go_on(checkpoint, [path for path in paths if path not in reported])
        again = now + RETRY_UNSETTLED if len(settled) < len(paths) else None
        return Found(
            items,
            checkpoint,
            self._keys(reported),
            again=now if len(reported) < len(settled) else again,
            current=self._summary(),
        )

    async def _scan(self, within: set[str] | None = None) -> Listing:
        """All of it, even so, if a volume on the way is not as it was."""
        listing = await asyncio.to_thread(scan, self._root, self._selection, self._only, within)
        if within is None:
            return listing
        for prefix, fields in self._checkpoint["volumes"].items():
            is_above = any(path.startswith(prefix) for path in within)
            if not (is_above or within.intersection(lineage(prefix))):
                listing.volumes[prefix] = Volume(*fields)
            elif listing.volumes.get(prefix) != Volume(*fields):
                return await self._scan()
        return listing

    def _begin_index(self, files: Files) -> None:
        """With the contents of the files that were written last, which are the likeliest to be
        saved again."""
        for path, version in files.items():
            self._index.put(path, version)
        left = MAX_FIRST_READ
        for path in heapq.nlargest(MAX_FIRST_FILES, files, key=lambda path: files[path].modified):
            if 0 < (size := files[path].size) <= min(MAX_TRACED, left):
                self._index.put(path, files[path], sha256(self._root, path, size))
                left -= size
        self._index.save()

    async def _recall(self, listing: Listing) -> None:
        """Rebuild a lost index from the host's keys, as far as its files are still there."""
        seen = self._context.seen
        for count, (path, version) in enumerate(listing.files.items()):
            if seen(_version_key(path, version)):
                self._index.put(path, version)
            elif seen(_path_key(path)):
                self._index.put(path, _UNKNOWN)
            if count % 500 == 0:
                await asyncio.sleep(0)

    def _uncounted(self) -> list[Item]:
        if (count := self._checkpoint["count"] - self._index.count) <= 0:
            return []
        title = f"Deleted: {plural(count, 'file')} in {self._root}"
        text = "The names are not known, because the cache was emptied."
        data = self._data("deleted", "", 0)
        return [Item([self._key("deleted", "")], title, text, data=data)]

    def _differing(self, listing: Listing) -> list[str]:
        files, hidden = self._index.within(listing.within), tuple(listing.unreadable)
        self._require_mounted(listing)
        gone = [path for path in files if path not in listing.files and not path.startswith(hidden)]
        changed = [p for p, version in listing.files.items() if files.get(p) != version]
        alike = (p for p in listing.within or () if p in files and files[p] == listing.files.get(p))
        return sorted([*gone, *changed, *filter(self._has_other_content, alike)])

    def _has_other_content(self, path: str) -> bool:
        """A copy may keep the size and the time of the file that it replaces."""
        before = self._index.digest(path)
        now = before and sha256(self._root, path, self._index.version(path).size)
        return bool(now) and now != before

    def _require_mounted(self, listing: Listing) -> None:
        """An unmounted folder looks like one that was emptied, but for what lies behind it."""
        for prefix, fields in self._checkpoint["volumes"].items():
            before, now = Volume(*fields), listing.volumes.get(prefix)
            if now == before:
                continue
            present = [path for path in listing.files if path.startswith(prefix)]
            unmounted = before.mounted and not (now and now.mounted)
            # A program may have written to the bare mount point, so strays do not count there.
            if not (any(path in self._index for path in present) if unmounted else present):
                raise Transient(
                    f"{self._root / prefix} was unmounted, or replaced by an empty folder; "
                    "mount it, or create the Loop anew if its files are gone for good"
                )

    def _report(self, paths: list[str], listing: Listing) -> dict[str, Item | None]:
        """Make events of as many `paths` as one check can take, and bring the index up to them.

        A file that was saved with the same content gets None.
        """
        items, read, index = dict[str, Item | None](), 0, self._index
        for path in paths[:MAX_EVENTS]:
            before = index.digest(path)
            if (version := listing.files.get(path)) is None:
                items[path] = self._item("deleted", path, index.version(path), before)
                index.remove(path)
                continue
            digest = ""
            if version.size <= MAX_TRACED:
                digest, read = sha256(self._root, path, version.size), read + version.size
            type = "changed" if path in index else "created"
            item = self._item(type, path, version, before, digest)
            items[path] = None if digest == before else item
            # All that an empty file can tell is its time.
            index.put(path, version, digest if self._by_content and version.size else "")
            if read > MAX_READ:
                break
        return items

    def _item(
        self, type: str, path: str, version: Version, before: str | None = None, digest: str = ""
    ) -> Item:
        """`before` and `digest` are those of its contents, where they are known."""
        real, size = str(self._root / path), max(version.size, 0)
        return Item(
            [self._key(type, f"{path}:{version.size}:{version.modified}")],
            title=f"{type.capitalize()}: {path}",
            text=f"{real}, {plural(size, 'byte')}",
            time=None if type == "deleted" else _time(version),
            data=self._data(type, path, size),
            trace=file_trace(real, digest) if digest or type == "deleted" else "",
            trace_before=file_trace(real, before or "") if before or type == "created" else "",
        )

    def _key(self, type: str, what: str) -> str:
        return f"{type}:{what}:{self._context.created:%Y%m%d%H%M%S}.{self._number}"

    def _data(self, type: str, path: str, size: int) -> dict[str, object]:
        real = printable(str(self._root / path))
        return {"type": type, "path": real, "name": printable(path), "size": size}

    def _next(self, listing: Listing, moved: bool = True) -> Checkpoint:
        # A volume without files has nothing to lose.
        held = (v for v in listing.volumes.items() if self._index.may_hold(v[0]))
        return {
            "number": self._number if moved else self._number - 1,
            "single": self._single,
            "by_content": self._by_content,
            **self._index.checkpoint(),
            "volumes": {prefix: list(volume) for prefix, volume in islice(held, MAX_VOLUMES)},
        }

    def _keys(self, paths: Iterable[str]) -> list[str]:
        versions = ((path, self._index.version(path)) for path in paths if path in self._index)
        return [key for p, version in versions for key in (_path_key(p), _version_key(p, version))]

    def _summary(self) -> str:
        return f"{plural(self._index.count, 'file')}, {plural(self._index.size, 'byte')}"


def _path_key(path: str) -> str:
    return f"path:{path}"


def _version_key(path: str, version: Version) -> str:
    return f"version:{version.size}:{version.modified}:{path}"


def _time(version: Version) -> datetime | None:
    try:
        return datetime.fromtimestamp(version.modified / 1e9, UTC)
    except (ValueError, OverflowError):
        return None
