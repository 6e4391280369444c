"""`agentd doctor`: what is wrong, and the fix. It changes nothing."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import client, output
from agentd.cli.arguments import handle, number
from agentd.cli.client import Json
from agentd.cli.errors import Failure, Rejected
from agentd.config.home import Home
from agentd.setup import probes
from agentd.setup.doctor import START, Doctor
from agentd.setup.finding import PARTS, Finding
from agentd.support.text import one_line, plural


def define_doctor(parser: ArgumentParser) -> None:
    handle(parser, _doctor)
    parser.add_argument(
        "--no-models", action="store_true", help="skip the model check, which spends a few tokens"
    )
    parser.add_argument(
        "--timeout",
        type=number,
        default=probes.DEADLINE,
        metavar="SECONDS",
        help=f"the time for each check (default: {probes.DEADLINE})",
    )


def _doctor(args: Namespace) -> None:
    home, seconds = Home.find(), min(args.timeout, 3600)
    doctor = Doctor(home, seconds, _status(home, seconds), not args.no_models)
    if doctor.spends and doctor.settings.models:
        print("Giving each model a small job. This spends a few tokens.", file=sys.stderr)
    items = [item for part in PARTS for item in doctor.examine(part)]
    faults = sum(item["state"] == "fault" for item in items)
    output.show(args, {"ok": not faults, "items": items}, _render)
    if faults:
        raise Failure(f"found {plural(faults, 'fault')}")


def _render(report: Json) -> Iterator[str]:
    for item in report["items"]:
        yield f"{item['state']:8} {one_line(item['check'])}: {one_line(item['detail'], 1000)}"
        if item["fix"]:
            yield f"{'':8} Fix: {one_line(item['fix'], 1000)}"


def _status(home: Home, seconds: float) -> Json | Finding:
    try:
        if not home.running_url():
            return Finding("warning", "it is not running", START)
        return client.call("GET", "/status", None, min(seconds, 30))
    except (Failure, OSError) as error:
        fix = "read `agentd service logs`; restart it"
        if isinstance(error, Rejected) and error.code == "unavailable":  # it may not start again
            fix = "mend that first; while it runs, you can still pause or kill it from your phone"
        return Finding("fault", str(error), fix)
