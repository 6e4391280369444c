"""The folder of backups beside a database, and which of them is the newest.

A clock that ran ahead leaves names and file times that mislead, so each backup there is numbered.
"""

import shlex
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

_LABEL = b"agentd backup "
_UNREADABLE = -1


def folder(database: Path) -> Path:
    return database.with_name("backups")


def next_label(database: Path) -> bytes:
    """For the ZIP file's comment."""
    return b"%s%d" % (_LABEL, max([0, *map(_number, folder(database).glob("*.zip"))]) + 1)


def oldest_first(files: Iterable[Path]) -> list[Path]:
    """Those that cannot be read lead, and then those with no number."""
    return sorted(files, key=_age)


def newest(database: Path) -> Path | None:
    files = oldest_first(folder(database).glob("*.zip"))
    return files[-1] if files and _number(files[-1]) != _UNREADABLE else None


def command(file: Path) -> str:
    return f"agentd restore {shlex.quote(str(file))}"


def advice(database: Path) -> str:
    """For a database that cannot be used. The file has a clause of its own, since a phone is not
    shown the one with the command."""
    if file := newest(database):
        return f"the newest backup is {file}; with agentd stopped, run `{command(file)}`"
    return (
        f"there is no backup in {folder(database)}; with agentd stopped, run `agentd restore FILE` "
        f"on one from elsewhere, or move any {database.name}* away to begin empty"
    )


def _age(file: Path) -> tuple[int, float, str]:
    try:
        return _number(file), file.stat().st_mtime, file.name
    except OSError:
        return _UNREADABLE, 0, file.name


def _number(file: Path) -> int:
    try:
        with ZipFile(file) as packed:
            digits = packed.comment.removeprefix(_LABEL)
            return int(digits) if packed.comment.startswith(_LABEL) else 0
    except (OSError, BadZipFile, ValueError, NotImplementedError):
        return _UNREADABLE
