"""Room on the database's disk: how much is left, and a little that is kept back."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

RESERVE = 2**20
PORTION = 2**17  # for one start: the lock file, and the index of SQLite's log
ENOUGH = 2**20  # for work to go on. With less it would stop again at once.
_BLOCK = 4096


class Left(NamedTuple):
    free: int
    total: int  # 0 where the file system sets no limit

    def is_under(self, amount: float, share: float) -> bool:
        """A small disk is not always low, nor is a large one with much left."""
        return self.free < min(amount, share * self.total)


def left(folder: Path) -> tuple[Left, Left]:
    """Of bytes, and of files."""
    disk = os.statvfs(folder)
    space = Left(disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize)
    return space, Left(disk.f_favail, disk.f_files)


def can_grow(file: Path) -> bool:
    """By trying it on a stand-in, since the free space shows no quota and no limit of size."""
    try:
        with tempfile.TemporaryFile(dir=file.parent) as trial:
            trial.seek(_size(file))
            trial.write(os.urandom(ENOUGH))
    except OSError:
        return False
    return True


def log_of(database: Path) -> Path:
    return Path(f"{database}-wal")


def is_log_large(database: Path) -> bool:
    """Whether the write-ahead log takes more than is left. It is worth emptying then."""
    return _size(log_of(database)) > max(left(database.parent)[0].free, RESERVE + ENOUGH)


def reserve(folder: Path) -> Path:
    return folder / "reserve"


def fill(folder: Path) -> None:
    """The reserve, with random bytes, which no file system can compress."""
    if missing := max(RESERVE - _size(file := reserve(folder)), 0):
        with suppress(OSError):
            if left(folder)[0].free > missing + ENOUGH:
                file.touch(mode=0o600)
                with file.open("ab") as out:
                    out.write(os.urandom(missing))


@contextmanager
def lent_for_start(folder: Path) -> Iterator[None]:
    """If the disk is full. Only a portion, since whatever filled it may take what is left over."""
    if (size := _size(file := reserve(folder))) and not can_grow(file):
        with suppress(OSError):
            os.truncate(file, max(size - PORTION, 0))
    try:
        yield
    finally:
        take_back(folder)


def take_back(folder: Path) -> None:
    """What was lent, as far as it is free. Else it would pass for room, and be gone for good."""
    with suppress(OSError), reserve(folder).open("r+b", buffering=0) as out:
        while (missing := RESERVE - out.seek(0, os.SEEK_END)) > 0:
            out.write(os.urandom(min(missing, _BLOCK)))


def draw_for_log(database: Path, pages_take: int) -> None:
    """To empty a large log, the database must first grow by what is new in it."""
    folder, file = database.parent, reserve(database.parent)
    with suppress(OSError):
        short = pages_take - _size(database) - left(folder)[0].free
        if 0 < short <= _size(file) - PORTION and is_log_large(database):
            os.truncate(file, _size(file) - short)


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0
