"""`agentd channel`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group
from agentd.cli.client import Json


def define_channel(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    group.add("list", _list, "list channels and their health")
    group.add("pair NAME", _pair, "get a code that makes its sender the channel's owner")
    group.add("unpair NAME", _unpair, "stop hearing the paired owner")
    group.add("test NAME", _test, "send a message on it")


def _list(args: Namespace) -> None:
    def row(channel: Json) -> list[object]:
        return [channel[name] for name in ("name", "kind", "state", "owner", "error")]

    empty = "No channels. Add a [channels.NAME] table to config.toml."
    output.show_list(args, client.get("/channels"), "NAME, KIND, STATE, OWNER, ERROR", row, empty)


def _pair(args: Namespace) -> None:
    invitation = _post(args, "pair")
    text = f"Within 15 minutes, send this to the agent in a private chat: {invitation['code']}"
    output.show(args, invitation, lambda _: [text])


def _unpair(args: Namespace) -> None:
    output.show(args, _post(args, "unpair"), lambda c: [f"Channel {c['name']} is {c['state']}."])


def _test(args: Namespace) -> None:
    output.show(
        args, _post(args, "test"), lambda c: [f"Queued for {c['name']}, which is {c['state']}."]
    )


def _post(args: Namespace, verb: str) -> Json:
    return client.post(client.path("channels", args.name, verb))
