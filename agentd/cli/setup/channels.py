"""`agentd channel`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group
from agentd.cli.client import Json
from agentd.cli.errors import Failure

SENDING = 90  # seconds; the daemon gives up sooner


def define_channel(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    group.add("list", _list, "list channels and their health")
    group.add("pair NAME", _pair, "get a code that makes its sender the channel's owner")
    group.add("unpair NAME", _unpair, "stop hearing the paired owner")
    group.add("test NAME", _test, "send a message on it")


def named(name: str) -> Json:
    channels: list[Json] = client.get("/channels")["items"]
    for channel in channels:
        if channel["name"] == name:
            return channel
    raise Failure(f"the daemon has no [channels.{name}]; check config.toml, then `agentd reload`")


def _list(args: Namespace) -> None:
    def row(channel: Json) -> list[object]:
        return [channel[name] for name in ("name", "kind", "state", "owner", "error")]

    empty = "No channels. Add a [channels.NAME] table to config.toml."
    output.show_list(args, client.get("/channels"), "NAME, KIND, STATE, OWNER, ERROR", row, empty)


def _pair(args: Namespace) -> None:
    invitation = _post(args, "pair")
    text = f"Within 15 minutes, send this to the agent in a private chat: {invitation['code']}"
    caution = "Whoever sends it commands the agent. For someone else, first set guest = true."
    output.show(args, invitation, lambda _: [caution] * (not named(args.name)["guest"]) + [text])


def _unpair(args: Namespace) -> None:
    output.show(args, _post(args, "unpair"), lambda c: [f"Channel {c['name']} is {c['state']}."])


def _test(args: Namespace) -> None:
    name = args.name
    if named(name)["state"] == "unpaired":
        raise Failure(f"{name} has no owner to write to; run `agentd channel pair {name}`")
    channel = client.call("POST", client.path("channels", name, "prove"), {}, SENDING)
    output.show(args, channel, lambda _: [f"Sent a test message on {name}."])


def _post(args: Namespace, verb: str) -> Json:
    return client.post(client.path("channels", args.name, verb))
