"""What a folder holds now. It keeps no state and needs no daemon, so any Device can run it.

Each folder is opened through its parent and never through a link, so no swap can lead out.
"""

import fnmatch
import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from agentd.core.errors import TooLarge, Transient

MAX_FILES = 200_000  # folders count too
MAX_DEPTH = 64
TEMPORARY = (
    *("*~", ".*.sw?", "4913", ".#*", "#*#", "*.kate-swp", "*___jb_*___", ".goutputstream-*"),
    *("~$*", ".~lock.*", "*.tmp", "*.part", "*.partial", "*.crdownload", "*.crswap"),
    *(".git", ".DS_Store", "._*", "Thumbs.db", ".nfs0*", ".syncthing.*"),
)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Version(NamedTuple):
    size: int
    modified: int  # in nanoseconds


class Volume(NamedTuple):
    """What lies behind a folder's name. Unmounting leaves the name and changes this."""

    device: int
    inode: int
    mounted: bool


@dataclass
class Listing:
    """Paths are relative to the root, and those of folders end in a slash; the root is ""."""

    files: dict[str, Version] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)  # the root, and mounts inside it
    unreadable: list[str] = field(default_factory=list)
    within: Collection[str] | None = None  # the files and folders that were looked at, if not all


class Selection:
    """Which files count. A glob is tried on the name and on the path, without regard to case."""

    def __init__(self, match: Sequence[str], ignore: Sequence[str], recursive: bool) -> None:
        self.recursive = recursive
        self._match, self._ignore = _pattern(match), _pattern([*TEMPORARY, *ignore])

    def ignores(self, path: str) -> bool:
        return _fits(self._ignore, path)

    def matches(self, path: str) -> bool:
        return _fits(self._match, path)


def scan(
    root: Path, selection: Selection, only: str = "", within: Collection[str] | None = None
) -> Listing:
    """List the regular files under the real path `root`: `only` the one of that name, or those at
    and below the paths `within` it, or all."""
    listing, visited = Listing(within=within), 0
    ways = {"": {only}} if only else _ways(within or ())

    def walk(folder: int, prefix: str, device: int) -> None:
        nonlocal visited
        if prefix.count("/") > MAX_DEPTH:
            raise TooLarge(f"{root} is over {MAX_DEPTH} folders deep; `ignore` the deep part")
        for name in ways.get(prefix) or os.listdir(folder):
            path = prefix + name
            if not only and selection.ignores(path):
                continue
            if (visited := visited + 1) > MAX_FILES:
                raise TooLarge(
                    f"{root} holds over {MAX_FILES:,} files; watch a part of it, or `ignore` some"
                )
            try:
                info = os.lstat(name, dir_fd=folder)
                is_on_the_way = f"{path}/" in ways  # as a file, it is none of those asked for
                if stat.S_ISREG(info.st_mode) and not is_on_the_way:
                    if only or selection.matches(path):
                        listing.files[path] = Version(info.st_size, info.st_mtime_ns)
                elif stat.S_ISDIR(info.st_mode) and selection.recursive and not only:
                    if info.st_dev != device:
                        listing.volumes[f"{path}/"] = Volume(info.st_dev, info.st_ino, True)
                    descend(folder, name, f"{path}/", info.st_dev)
            except (FileNotFoundError, NotADirectoryError):
                pass  # it went away meanwhile

    def descend(parent: int, name: str, prefix: str, device: int) -> None:
        try:
            with _opened(name, _FOLDER, parent) as folder:
                walk(folder, prefix, device)
        except PermissionError:
            listing.unreadable.append(prefix)

    try:
        with _opened_root(root) as folder:
            info = os.fstat(folder)
            listing.volumes[""] = Volume(info.st_dev, info.st_ino, os.path.ismount(root))
            walk(folder, "", info.st_dev)
    except OSError as error:
        raise Transient(
            f"cannot read {root}: {error.strerror}; check that it is there and mounted"
        ) from None
    return listing


def lineage(path: str) -> list[str]:
    """The folders above it, and itself."""
    return list(accumulate(path.split("/"), "{}/{}".format))


def _ways(paths: Collection[str]) -> dict[str, set[str]]:
    """For each folder above these paths, the names in it that lead to them."""
    ways: dict[str, set[str]] = {}
    for path in paths:
        for step in lineage(path):
            folder, slash, name = step.rpartition("/")
            ways.setdefault(folder + slash, set()).add(name)
            if step in paths:
                break
    return ways


def sha256(root: Path, path: str, size: int) -> str:
    """The digest of a file's content, or "" if it cannot be read or no longer has that size."""
    *folders, name = path.split("/")
    try:
        with ExitStack() as stack:
            folder = stack.enter_context(_opened_root(root))
            for inner in folders:
                folder = stack.enter_context(_opened(inner, _FOLDER, folder))
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            file = stack.enter_context(_opened(name, flags, folder))
            if not stat.S_ISREG(os.fstat(file).st_mode):
                return ""
            content = os.read(file, size + 1)
    except OSError:
        return ""
    return hashlib.sha256(content).hexdigest() if len(content) == size else ""


@contextmanager
def _opened(name: str | Path, flags: int, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _opened_root(root: Path) -> Iterator[int]:
    if os.path.realpath(root) != str(root):
        raise Transient(f"{root} now leads elsewhere through a link; watch its real path")
    with _opened(root, _FOLDER) as folder:
        yield folder


def _pattern(globs: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob.strip("/")) for glob in globs), re.IGNORECASE)


def _fits(pattern: re.Pattern[str], path: str) -> bool:
    return bool(pattern.match(path.rpartition("/")[2]) or pattern.match(path))
