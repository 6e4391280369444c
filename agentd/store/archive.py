"""A backup is a ZIP file: a snapshot of the database, the folders that its rows refer to, and
the owner's settings and skills."""

import os
import shutil
import sqlite3
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from agentd.core.errors import Invalid, Transient
from agentd.store import integrity, saved

DATABASE, CONFIG, SKILLS, SECRETS = "agentd.db", "config.toml", "skills", "secrets.sealed"
FOLDERS = ("workspaces", "git", "undo", "outbox")
DRAFT = ".agentd-draft-"
_UNREADABLE = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def write(database: Path, file: Path, config: Path | None = None, sealed: bytes = b"") -> list[str]:
    """`file` appears only once it is whole and verified. Returns what could not be read."""
    try:
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=file.parent) as folder:
            snapshot, draft = Path(folder, DATABASE), Path(folder, "backup.zip")
            _snapshot(database, snapshot)
            draft.touch(mode=0o600)
            with ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as packed:
                if file.parent.resolve() == saved.folder(database).resolve():
                    packed.comment = saved.next_label(database)
                packed.write(snapshot, DATABASE, compresslevel=1)
                snapshot.unlink()
                if config and config.is_file():
                    packed.write(config, CONFIG)
                if sealed:
                    packed.writestr(SECRETS, sealed)
                left_out = [n for top in FOLDERS for n in _pack(packed, database.parent, top)]
                left_out += _pack_skills(packed, config.parent) if config else ()
            with ZipFile(draft) as packed:
                if name := packed.testzip():
                    raise OSError(f"{name} does not read back as it was written")
            sync(draft)
            draft.replace(file)
            sync(file.parent)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise Transient(f"cannot write {file}: {reason}; check its folder and disk") from None
    return left_out


def unpack(file: Path, folder: Path) -> None:
    """Into an empty folder, checking every byte."""
    root = folder.resolve()
    try:
        with ZipFile(file) as packed:
            if DATABASE not in packed.namelist() or not packed.getinfo(DATABASE).file_size:
                raise BadZipFile("it holds no database")
            if sum(entry.file_size for entry in packed.infolist()) > shutil.disk_usage(root).free:
                raise Transient(f"there is no room to unpack {file}; free some disk space")
            for entry in packed.infolist():
                _unpack(packed, entry, root)
    except _UNREADABLE as error:
        raise Invalid(f"{file} is not a whole agentd backup ({error}); try another") from None
    if problem := integrity.problem(root / DATABASE):
        raise Invalid(f"the database in {file} is damaged ({problem}); try another backup")


def has_secrets(file: Path) -> bool:
    try:
        with ZipFile(file) as packed:
            return SECRETS in packed.namelist()
    except _UNREADABLE:
        return False  # `unpack` says what is wrong


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _snapshot(database: Path, copy: Path) -> None:
    """One read transaction, so the copy is of one moment and no writer waits."""
    with closing(integrity.read_only(database)) as source, closing(sqlite3.connect(copy)) as target:
        target.execute("PRAGMA synchronous = OFF")
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
    if problem := integrity.problem(copy, "integrity_check"):
        raise integrity.damaged(database, problem)


def _pack_skills(packed: ZipFile, settings: Path) -> Iterator[str]:
    """One by one, since a skill's folder is often a link, which would lead nowhere elsewhere."""
    for skill in sorted((settings / SKILLS).glob("[!.]*")):
        top = f"{SKILLS}/{skill.name}"
        try:
            yield from _pack(packed, settings, top)
        except (PermissionError, RuntimeError):  # the second is for links that go in a circle
            yield top


def _pack(packed: ZipFile, data: Path, top: str) -> Iterator[str]:
    """Commands may be changing these files, so no link is ever followed."""
    if not (root := (data / top).resolve()).is_dir():
        return
    for path, folders, files, parent in os.fwalk(root):
        for name in sorted(folders + files):
            inside = str(Path(top, os.path.relpath(path, root), name))
            try:
                _add(packed, inside, name, parent)
            except FileNotFoundError:
                pass  # deleted since it was listed
            except (PermissionError, UnicodeError):
                yield inside.encode(errors="replace").decode()


def _add(packed: ZipFile, inside: str, name: str, parent: int) -> None:
    inside.encode()  # ZIP has no way to hold a name that is not text
    found = os.stat(name, dir_fd=parent, follow_symlinks=False)
    changed = time.localtime(min(max(found.st_mtime, 4e8), 4e9))  # the years that ZIP can hold
    entry = ZipInfo(inside + ("/" if stat.S_ISDIR(found.st_mode) else ""), changed[:6])
    entry.external_attr, entry.compress_type = found.st_mode << 16, ZIP_DEFLATED
    if stat.S_ISDIR(found.st_mode):
        os.close(os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent))  # or it is reported
        packed.writestr(entry, b"")
    elif stat.S_ISLNK(found.st_mode):
        packed.writestr(entry, os.fsencode(os.readlink(name, dir_fd=parent)))
    elif stat.S_ISREG(found.st_mode):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        with (
            os.fdopen(descriptor, "rb") as source,
            packed.open(entry, "w", force_zip64=True) as target,
        ):
            shutil.copyfileobj(source, target)


def _unpack(packed: ZipFile, entry: ZipInfo, root: Path) -> None:
    path, mode = root / entry.filename, entry.external_attr >> 16
    in_folder = "/" in entry.filename and entry.filename.partition("/")[0] in (*FOLDERS, SKILLS)
    known = in_folder or (entry.filename in (DATABASE, CONFIG, SECRETS) and not stat.S_ISLNK(mode))
    if not known or path.resolve() != path:  # by way of `..` or of a link
        raise BadZipFile(f"{entry.filename!r} does not belong in one")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if entry.is_dir():
        path.mkdir(mode=mode & 0o777 | 0o700, exist_ok=True)
    elif stat.S_ISLNK(mode):
        with packed.open(entry) as source:
            path.symlink_to(os.fsdecode(source.read(4096)))
    else:
        with packed.open(entry) as source, path.open("xb") as target:
            shutil.copyfileobj(source, target)
        path.chmod(mode & 0o777 if in_folder else 0o600)
        os.utime(path, (time.mktime((*entry.date_time, 0, 0, -1)),) * 2)
