"""What `agentd doctor` checks on this computer. Nothing here writes to the home."""

import os
import shutil
import sqlite3
import subprocess
import time
from datetime import datetime, tzinfo
from pathlib import Path

from agentd.config.home import Home
from agentd.core.errors import Permanent
from agentd.core.services import Services
from agentd.devices.contract import Command
from agentd.devices.sandbox import shell
from agentd.devices.sandbox.layout import Layout
from agentd.maintenance import loss
from agentd.setup.finding import Finding
from agentd.store import integrity, saved
from agentd.store.migrate import MIGRATIONS
from agentd.support.text import one_line
from agentd.support.units import show_size

FULL, LOW = 50 * 2**20, 2**30
CLOCK_SLACK = 300
SYSTEMD = Path("/run/systemd/system")  # what sd_booted(3) looks for


async def sandbox(services: Services) -> str:
    folder = services.cache.resolve()
    ended = await shell.run(Command("echo ready", str(folder)), Layout({folder: "write"}), {})
    if ended.status or ended.output.strip() != "ready":
        raise Permanent(f"a command failed ({one_line(ended.output)}); check that /bin/sh runs")
    return "a command ran in the sandbox"


def privacy(home: Home) -> Finding:
    for file in (home.secrets_file, home.token_file):
        if file.exists() and file.stat().st_mode & 0o077:
            return Finding("fault", f"{file} is open to other users", f"run `chmod 600 {file}`")
    return Finding("ok", "no file of secrets is open to other users")


def disk(home: Home) -> Finding:
    folder = next(path for path in (home.data, *home.data.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        fix = "run as the user who owns it, or set AGENTD_HOME to another folder"
        return Finding("fault", f"{folder} is not a folder that you can write to", fix)
    free = shutil.disk_usage(folder).free
    detail = f"{show_size(free)} free in {folder}"
    if free >= LOW:
        return Finding("ok", detail)
    return Finding("fault" if free < FULL else "warning", detail, "free some space on that disk")


def database(home: Home, seconds: float) -> Finding:
    if not home.database.exists():
        if loss.has_run(home):
            detail = f"{home.database} is gone, so the next start begins empty"
            return Finding("fault", detail, saved.advice(home.database))
        return Finding("ok", "none yet; the daemon makes it when it first starts")
    try:
        version, verdict = integrity.examine(home.database, seconds)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
            detail = f"the check did not end in {seconds:g} seconds"
            return Finding("warning", detail, "allow more time with --timeout")
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            fix = "run as the user who owns it, and close other programs that hold it"
            return Finding("fault", f"cannot read {home.database}: {error}", fix)
        verdict = str(error)
    if verdict != "ok":
        return Finding(
            "fault", f"{home.database} is damaged: {verdict}", saved.advice(home.database)
        )
    if int(version) > len(MIGRATIONS):
        detail = f"it has format {version}, and this agentd reads up to {len(MIGRATIONS)}"
        return Finding("fault", detail, "upgrade agentd")
    return Finding("ok", "no damage was found")


def clock(home: Home, seconds: float, zone: tzinfo | None = None) -> Finding:
    fix = "turn on network time, such as with `timedatectl set-ntp true`"
    try:
        newest = integrity.last_change(home.database, seconds)
    except sqlite3.Error:  # the database has a finding of its own
        newest = None
    if newest and (behind := newest - time.time()) > CLOCK_SLACK:
        detail = f"it is {behind / 60:,.0f} minutes behind the newest journal entry"
        return Finding("fault", detail, fix)
    now = f"{datetime.now().astimezone(zone):%Y-%m-%d %H:%M %Z}"
    match _synchronised(seconds):
        case "yes":
            return Finding("ok", f"{now}, set by network time")
        case "no":
            return Finding("warning", f"{now}, not set by network time", fix)
    return Finding("ok", f"{now}; whether network time sets it is not known here")


def _synchronised(seconds: float) -> str:
    if not SYSTEMD.is_dir():
        return ""
    words = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    try:
        return subprocess.run(words, capture_output=True, text=True, timeout=seconds).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
