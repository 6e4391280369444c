"""`agentd console`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group


def define_console(parser: ArgumentParser) -> None:
    group = Group(parser, _link)
    group.add("link", _link, "print a link that signs one browser in")
    group.add("sessions", _sessions, "list the browsers that are signed in")
    group.add("revoke ID", _revoke, "sign a browser out")


def _link(args: Namespace) -> None:
    advice = "Open this link within 10 minutes. It works once."
    output.show(args, client.post("/console/links"), lambda link: [advice, link["url"]])


def _sessions(args: Namespace) -> None:
    page, empty = client.get("/console/sessions"), "No browser is signed in."
    output.show_list(args, page, "ID, BROWSER", lambda s: [s["id"], s["browser"]], empty)


def _revoke(args: Namespace) -> None:
    ended = client.call("DELETE", client.path("console", "sessions", args.id))
    output.show(args, ended, lambda session: [f"Session {session['id']} is signed out."])
