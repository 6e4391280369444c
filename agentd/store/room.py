"""Room on the database's disk: how much is left, and a little that is kept back."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RESERVE = 2**20
PORTION = 2**17  # for one start: the lock file, and the index of SQLite's log
ENOUGH = 2**20  # for work to go on. With less it would stop again at once.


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


def fill(reserve: Path) -> None:
    """With random bytes, which no file system can compress."""
    if missing := max(RESERVE - _size(reserve), 0):
        with suppress(OSError):
            if left(reserve.parent)[0].free > missing + ENOUGH:
                reserve.touch(mode=0o600)
                with reserve.open("ab") as file:
                    file.write(os.urandom(missing))


def draw_on(reserve: Path) -> None:
    """If the disk is full. Only a portion, since whatever filled it will take what is left over."""
    if (size := _size(reserve)) and not can_grow(reserve):
        with suppress(OSError):
            os.truncate(reserve, max(size - PORTION, 0))


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0
