"""The queries for Devices."""

from datetime import datetime

from agentd.devices.rows import Device
from agentd.store.db import Db, Due

INVITATION_EXPIRIES = Due(Device, "code_expires")


def device_named(db: Db, name: str) -> Device | None:
    return db.find(Device, "name = ?", name)


def device_with_key(db: Db, hashed: str) -> Device | None:
    return db.find(Device, "key_hash = ?", hashed)


def invited_devices(db: Db, now: datetime, most_guesses: int) -> list[Device]:
    return db.all(Device, "code_expires > ? AND guesses < ?", now, most_guesses)
