"""A Task's workspace, to read."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from agentd.core.errors import NotFound
from agentd.shapes import Json


def listing(workspace: Path, most: int, skipped: int = 0, words: str = "") -> Json:
    """Without what is in hidden folders, such as git's."""

    def walk() -> Iterator[str]:
        for folder, folders, names in os.walk(workspace):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(folder, name) for name in sorted(names)):
                if str(path).isprintable() and not path.is_symlink():
                    yield str(path.relative_to(workspace))

    wanted = words.casefold().split()
    matching = (name for name in walk() if all(word in name.casefold() for word in wanted))
    found = list(islice(islice(matching, skipped, None), most + 1))
    return {"items": found[:most], "next": skipped + most if found[most:] else None}


def find(workspace: Path, name: str) -> Path:
    path = Path(os.path.realpath(workspace / name.replace("\0", "")))
    if not path.is_relative_to(workspace.resolve()) or not os.path.isfile(path):  # noqa: PTH113
        raise NotFound("the Task's workspace has no such file")
    return path


def as_download(name: str) -> dict[str, str]:
    return {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, errors='replace')}",
    }


def taken(archive: Path, left_out: Sequence[str]) -> BinaryIO:
    """An export, gone once it is read. A download can say only inside what it lacks."""
    from zipfile import ZipFile

    try:
        if left_out:
            with ZipFile(archive, "a") as packed:
                packed.writestr("left-out.txt", "\n".join(left_out))
        return archive.open("rb")
    finally:
        archive.unlink()
