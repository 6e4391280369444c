"""The folders that the agent may use. A folder's level is a ceiling: it grants nothing."""

import os
from collections.abc import Iterable
from pathlib import Path

from agentd.core.errors import Invalid, NotFound
from agentd.devices import paths
from agentd.devices.computer import LocalComputer
from agentd.devices.contract import Computer
from agentd.devices.links import RemoteComputer
from agentd.devices.queries import device_named
from agentd.devices.rows import Access, Device
from agentd.gate import bounds
from agentd.messaging.rows import Notification
from agentd.runtime import Runtime
from agentd.secrets import references
from agentd.store.db import Db, Tx
from agentd.tasks.rows import Task
from agentd.watch.ending import retire
from agentd.watch.queries import live_loops_of_kind

LOCAL = "local"


def named(db: Db, name: str) -> Device:
    if device := device_named(db, name):
        return device
    known = ", ".join(device.name for device in db.every(Device))
    raise NotFound(f"there is no device named {name!r}; the devices are: {known}")


def computer_of(
    runtime: Runtime, name: str, workspace: Path | None = None, task: Task | None = None
) -> Computer:
    """The Device of this name. A workspace is on the local one."""
    if name == LOCAL:
        return local(runtime, workspace, task)
    named(runtime.db, name)  # or it says which there are
    return RemoteComputer(runtime.links, name)


def label(device: str, path: str) -> str:
    """How a path is named in grants and to the owner."""
    return path if device == LOCAL else f"{device}:{path}"


def open_to(db: Db, name: str, task: Task | None) -> dict[str, Access]:
    return bounds.folders(db, task, label(name, ""), named(db, name).folders)


def local(
    runtime: Runtime,
    workspace: Path | None,
    task: Task | None = None,
    toolchains: Iterable[str] = (),
) -> LocalComputer:
    """This computer as `task` sees it, with one workspace if it is given.

    Toolchains are laid out like shared folders, so the credentials in them are hidden.
    """
    if workspace:
        workspace.mkdir(parents=True, exist_ok=True)
        workspace = workspace.resolve()
    more: dict[str, Access] = dict.fromkeys(toolchains, "read")
    private = _private(runtime)
    return LocalComputer(lambda: more | open_to(runtime.db, LOCAL, task), private, workspace)


def _real(device: Device, path: str) -> Path:
    """Another computer's links cannot be resolved here; it does that itself, at every call."""
    if device.name == LOCAL:
        return paths.real(path)
    if "\0" in path or not path.startswith("/"):
        raise Invalid(f"write {path!r} as an absolute path, as it is on {device.name}")
    return Path(os.path.normpath(path))


def share(tx: Tx, device: Device, path: str, access: Access) -> None:
    folder = _real(device, path)
    if device.name == LOCAL and not folder.is_dir():
        raise Invalid(f"{folder} is not a folder on the computer that runs agentd; check the path")
    tx.set(device, f"shared {folder} ({access})", folders=device.folders | {str(folder): access})


def revoke(tx: Tx, device: Device, path: str | None) -> None:
    """Stop sharing one folder, or with None all of them."""
    gone = list(device.folders) if path is None else [_shared_as(device, path)]
    kept = {folder: access for folder, access in device.folders.items() if folder not in gone}
    tx.set(device, f"revoked {path or 'every folder'}", folders=kept)
    _end_loops(tx, device, "/" if path is None else gone[0])


def _shared_as(device: Device, path: str) -> str:
    here = device.name == LOCAL
    folder = paths.listed_as(device.folders, path) if here else str(_real(device, path))
    if folder is None or folder not in device.folders:
        raise NotFound(f"{path} is not shared; `agentd device list` shows what is")
    return folder


def missing(device: Device) -> list[str]:
    """The shared folders that have gone or become links. Only local ones can be looked at."""
    folders = device.folders if device.name == LOCAL else {}
    return [f for f in folders if not os.path.isdir(f) or os.path.realpath(f) != f]  # noqa: PTH112


def require(runtime: Runtime, name: str, path: str, access: Access) -> None:
    """Refuse unless the innermost shared folder around the real `path` allows `access`."""
    device = named(runtime.db, name)
    paths.require(device.folders, _private(runtime), _real(device, path), access)


def writable(runtime: Runtime) -> list[Path]:
    """The local folders in which the agent may write. Its own hold the workspaces."""
    folders = named(runtime.db, LOCAL).folders
    return [*_own(runtime), *(Path(name) for name, most in folders.items() if most != "read")]


def lacks(runtime: Runtime, path: str) -> bool:
    """Whether this local path is not shared. One that never could be is refused."""
    real = paths.real(path)
    paths.require({str(real): "read"}, _private(runtime), real, "read")
    return not paths.allows(named(runtime.db, LOCAL).folders, real, "read")


def _end_loops(tx: Tx, device: Device, revoked: str) -> None:
    """End the Loops that the model made on paths in `revoked` which are no longer shared."""
    for loop in live_loops_of_kind(tx, "files", "repo"):
        is_there = loop.source.startswith("/") and loop.options.get("device", LOCAL) == device.name
        if loop.by_owner or not (is_there and Path(loop.source).is_relative_to(revoked)):
            continue
        if not paths.allows(device.folders, Path(loop.source), "read"):
            why = "its folder is no longer shared"
            retire(tx, loop, why)
            tx.add(Notification(text=f"Loop {loop.name} has ended: {why}.", loop=loop.id))


def _private(runtime: Runtime) -> list[Path]:
    """Hidden in whatever is shared. Scrubbing alone would miss a secret that a command re-spelt."""
    named = (reference for _, reference in references.in_settings(runtime.settings))
    return [*_own(runtime), *runtime.secrets.places(named)]


def _own(runtime: Runtime) -> list[Path]:
    home = runtime.home
    return [path.resolve() for path in (home.data, home.config.parent, home.cache)]
