"""`agentd device`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group, absolute
from agentd.cli.client import Json


def define_device(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    group.add("list", _list, "list shared folders")
    share = group.add("share NAME PATH", _share, "share a folder; this computer's name is local")
    share.add_argument(
        "--access", choices=("read", "write", "exec"), default="read", help="default: read"
    )
    revoke = group.add("revoke NAME", _revoke, "stop sharing a folder")
    revoke.add_argument("path", metavar="PATH", nargs="?", help="default: every folder")


def folders(devices: list[Json]) -> list[str]:
    """Not a table, since a path that is cut short would hide what is shared."""
    lines = []
    for device in devices:
        name = device["name"]
        shared = [f"{folder['access']:5}  {folder['path']}" for folder in device["folders"]]
        none = f"nothing is shared; `agentd device share {name} PATH` shares a folder"
        lines += output.fields({name: shared or none})
    return lines


def _list(args: Namespace) -> None:
    output.show(args, client.listing("/devices"), lambda page: folders(page["items"]))


def _share(args: Namespace) -> None:
    _change(args, "share", access=args.access)


def _revoke(args: Namespace) -> None:
    _change(args, "revoke")


def _change(args: Namespace, verb: str, **body: object) -> None:
    path = args.path and absolute(args.path)
    device = client.post(client.path("devices", args.name, verb), path=path, **body)
    output.show(args, device, lambda device: folders([device]))
