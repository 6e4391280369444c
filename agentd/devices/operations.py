"""The operations on Devices and their folders."""

from datetime import datetime
from typing import Literal

from agentd.core.fields import Name, Strict
from agentd.devices import joining, sharing
from agentd.devices.links import Links
from agentd.devices.rows import Access, Device
from agentd.operation import operation
from agentd.shapes import Page, RowView, TypedDict, copied
from agentd.store.db import Db, Tx
from agentd.support.text_fields import Line


class Invite(Strict):
    name: Name


class Share(Strict):
    path: Line
    access: Access = "read"


class Unshare(Strict):
    path: Line | None = None  # None: every folder


class FolderView(TypedDict):
    path: str
    access: Access


class DeviceView(RowView):
    name: str
    state: Literal["online", "offline", "invited"]
    folders: list[FolderView]
    missing: list[str]


class InvitedView(DeviceView):
    code: str
    expires: datetime | None


class RemovedView(TypedDict):
    name: str
    state: Literal["removed"]


def view(links: Links, row: Device) -> DeviceView:
    online = row.name == "local" or links.online(row.name)
    return {
        **copied(DeviceView, row),
        "state": "online" if online else "offline" if row.key_hash else "invited",
        "folders": [{"path": path, "access": access} for path, access in row.folders.items()],
        "missing": sharing.missing(row),
    }


@operation("GET", "/devices", "List Devices", view)
def list_devices(db: Db, given: Page) -> list[Device]:
    return db.newest(Device, given.span)


@operation(
    "POST",
    "/devices",
    "Invite a Device",
    status=201,
    not_in_console="an invitation would outlive the browser's session",
)
def invite(tx: Tx, links: Links, given: Invite) -> InvitedView:
    device, code = joining.invite(tx, given.name)
    return {**view(links, device), "code": code, "expires": device.code_expires}


@operation("DELETE", "/devices/{name}", "Remove a Device")
def remove(tx: Tx, links: Links, name: str) -> RemovedView:
    joining.remove(tx, device := sharing.named(tx, name))
    links.drop(device)
    return {"name": device.name, "state": "removed"}


@operation("POST", "/devices/{name}/share", "Share a folder", view)
def share(tx: Tx, name: str, given: Share) -> Device:
    sharing.share(tx, device := sharing.named(tx, name), given.path, given.access)
    return device


@operation("POST", "/devices/{name}/revoke", "Stop sharing one folder, or all", view)
def revoke(tx: Tx, name: str, given: Unshare) -> Device:
    sharing.revoke(tx, device := sharing.named(tx, name), given.path)
    return device
