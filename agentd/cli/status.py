"""`agentd status`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import alerts, client, control, devices, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json
from agentd.cli.loops import loops
from agentd.cli.tasks import budget, tasks
from agentd.support.text import plural

STALLED = "agentd can do no work, since it cannot store anything."


def define_status(parser: ArgumentParser) -> None:
    handle(parser, _status)


def _status(args: Namespace) -> None:
    output.show(args, client.status(), _render)


def _render(status: Json) -> Iterator[str]:
    is_stalled = status["mode"] == "running" and not status["health"].get("can_store", True)
    yield STALLED if is_stalled else control.MEANINGS[status["mode"]]
    yield from output.fields(
        {
            "Address": status["url"],
            "Model": status["model"] or "none; chat and Tasks need one, which `agentd setup` adds",
            "Time zone": status["timezone"],
            "Secrets in": status["secrets"],
        }
    )
    sections = {
        "Problems": status["health"]["problems"],
        "Needs you (see `agentd review`)": list(_needs(status)),
        "Alerts (see `agentd acknowledge`)": list(_alerts(status)),
        "Tasks": list(_tasks(status)) or ["None. Ask for one with `agentd chat`."],
        "Loops": list(_loops(status)) or [loops.NONE],
        "Channels": list(_channels(status)),
        "Shared folders": devices.folders(status["devices"]),
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", title, *output.indented(lines))
    yield from ("", *budget.spending(status["spend"]))


def _needs(status: Json) -> Iterator[str]:
    counts = status["counts"]
    for approval in status["approvals"]:
        yield f"Approval {approval['id']}: {approval['summary']}"
    if more := counts["approvals"] - len(status["approvals"]):
        yield f"and {plural(more, 'more approval')}"
    if unknown := counts["unknown_actions"]:
        yield f"{plural(unknown, 'action')} with an unknown outcome"
    if waiting := counts["tasks"].get("needs_review"):
        yield f"{plural(waiting, 'Task')} in Needs Review"


def _alerts(status: Json) -> Iterator[str]:
    yield from map(alerts.brief, status["alerts"])
    if more := status["counts"]["open_alerts"] - len(status["alerts"]):
        yield f"and {more:,} earlier"


def _tasks(status: Json) -> Iterator[str]:
    for task in status["tasks"]:
        yield from tasks.brief(task)
    yield from _more(status, "task", "stopped")


def _loops(status: Json) -> Iterator[str]:
    for loop in status["loops"]:
        yield from loops.brief(loop)
    yield from _more(status, "loop", "ended")


def _channels(status: Json) -> Iterator[str]:
    for channel in status["channels"]:
        name, state = channel["name"], channel["state"]
        detail = channel["error"] or (
            f"`agentd channel pair {name}`" if state == "unpaired" else ""
        )
        yield f"{name} ({channel['kind']}): {state}{detail and f'; {detail}'}"
    counts = status["counts"]
    if unsent := counts["undelivered_notifications"] - counts["held_notifications"]:
        yield f"{plural(unsent, 'message')} not yet delivered: `agentd notifications`"


def _more(status: Json, noun: str, over: str) -> Iterator[str]:
    live = sum(count for state, count in status["counts"][f"{noun}s"].items() if state != over)
    if more := live - len(status[f"{noun}s"]):
        yield f"and {more:,} more: `agentd {noun} list`"
