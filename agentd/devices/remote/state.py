"""All that a Device keeps: whose it is, the folders that it allows, and what it has done.

They share one file, so that a key never outlives the ledger of what was done with it.
"""

import json
import sqlite3
import time
from dataclasses import astuple, dataclass
from typing import Any

from agentd.config.home import Home
from agentd.core.errors import Invalid, NotFound
from agentd.devices import paths
from agentd.devices.rows import Access

KEEP_OUTPUT = 30 * 86_400
FORMAT = 1  # the file's `user_version`, which is 0 in a new one
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS membership (
    one INTEGER PRIMARY KEY, name TEXT, url TEXT, key TEXT, authorities TEXT
);
CREATE TABLE IF NOT EXISTS folder (path TEXT PRIMARY KEY, access TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS ledger (key TEXT PRIMARY KEY, began REAL NOT NULL, outcome TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Membership:
    name: str
    url: str
    key: str
    authorities: str  # certificates to trust in place of the system's, as PEM


class State:
    def __init__(self, home: Home) -> None:
        self.private = (home.data, home.config.parent, home.cache)
        self.home = Home(home.data / "device")  # a daemon may run on this computer too
        self.home.create()
        file = self.home.data / "device.db"
        file.touch(mode=0o600)
        try:
            self._db = sqlite3.connect(file, isolation_level=None)
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            [(version,)] = self._db.execute("PRAGMA user_version")
            if not version:
                self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise Invalid(f"cannot open {file}: {error}; move it away and join again") from None
        if version > FORMAT:
            self.close()
            raise Invalid(
                f"{file} has format {version}, but this agentd reads only up to {FORMAT}; "
                "upgrade agentd"
            )

    def close(self) -> None:
        self._db.close()

    def membership(self) -> Membership:
        if row := self._db.execute("SELECT * FROM membership").fetchone():
            return Membership(*row[1:])
        raise NotFound("this computer has not joined a daemon; use `agentd device join URL CODE`")

    def join(self, membership: Membership) -> None:
        self._db.execute("REPLACE INTO membership VALUES (1, ?, ?, ?, ?)", astuple(membership))

    def folders(self) -> dict[str, Access]:
        return dict(self._db.execute("SELECT path, access FROM folder ORDER BY path"))

    def allow(self, path: str, access: Access) -> None:
        if not (folder := paths.real(path)).is_dir():
            raise Invalid(f"{folder} is not a folder")
        self._db.execute("REPLACE INTO folder VALUES (?, ?)", (str(folder), access))

    def disallow(self, path: str) -> None:
        folder = paths.listed_as(self.folders(), path)
        if not self._db.execute("DELETE FROM folder WHERE path = ?", (folder,)).rowcount:
            allowed = ", ".join(self.folders()) or "none"
            raise NotFound(f"{path} is not one of the allowed folders, which are: {allowed}")

    def begin(self, key: str) -> None:
        self._db.execute("REPLACE INTO ledger VALUES (?, ?, NULL)", (key, time.time()))

    def finish(self, key: str, outcome: Any) -> None:
        self._db.execute("UPDATE ledger SET outcome = ? WHERE key = ?", (json.dumps(outcome), key))

    def outcome(self, key: str) -> Any:
        """False if it never began, and None if it began and its end is not on record."""
        row = self._db.execute("SELECT outcome FROM ledger WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0] or "null") if row else False

    def forget_old_output(self) -> None:
        self._db.execute(
            "UPDATE ledger SET outcome = json_replace(outcome, '$.output', '(no longer kept)') "
            "WHERE began < ? AND length(outcome) > 100",
            (time.time() - KEEP_OUTPUT,),
        )
