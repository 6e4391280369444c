"""The folders that the agent may use. A folder's level is a ceiling: it grants nothing."""

import os
from pathlib import Path

from agentd.core.errors import Invalid, NotFound, Refused
from agentd.core.rows import Access, Device
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx

LOCAL = "local"
LEVELS: tuple[Access, ...] = ("read", "write", "exec")


def named(db: Db, name: str) -> Device:
    if device := db.find(Device, "name = ?", name):
        return device
    known = ", ".join(device.name for device in db.all(Device))
    raise NotFound(f"there is no device named {name!r}; the devices are: {known}")


def real(path: str) -> Path:
    """An absolute path with its links and `..` resolved."""
    expanded = os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on an unknown user)
    if "\0" in path or not Path(expanded).is_absolute():
        raise Invalid(f"{path!r} is not an absolute path")
    return Path(os.path.realpath(expanded))


def share(tx: Tx, device: Device, path: str, access: Access) -> None:
    folder = real(path)
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder on {device.name}")
    tx.set(device, f"shared {folder} ({access})", folders=device.folders | {str(folder): access})


def revoke(tx: Tx, device: Device, path: str | None) -> None:
    """Stop sharing one folder, or with None all of them."""
    gone = list(device.folders) if path is None else [str(real(path))]
    if not set(gone) <= set(device.folders):
        raise NotFound(f"{path} is not shared; `agentd device list` shows what is")
    kept = {folder: access for folder, access in device.folders.items() if folder not in gone}
    tx.set(device, f"revoked {path or 'every folder'}", folders=kept)


def require(runtime: Runtime, device: Device, path: Path, access: Access) -> None:
    """Refuse unless the innermost shared folder around the real `path` allows `access`."""
    home = runtime.home
    if any(path.is_relative_to(own.resolve()) for own in (home.data, home.config.parent)):
        raise Refused("agentd's own files are never shared")
    folders = (str(folder) for folder in (path, *path.parents))
    folder = next((folder for folder in folders if folder in device.folders), None)
    if folder is None or LEVELS.index(device.folders[folder]) < LEVELS.index(access):
        wanted = folder or (path if path.is_dir() else path.parent)
        raise Refused(
            f"{path} is not shared for {access} access; only the owner can change that, with "
            f"`agentd device share {device.name} {wanted} --access {access}`"
        )
