"""`agentd review`, and the commands that decide what it shows."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json
from agentd.core.text import one_line


def define_review(parser: ArgumentParser) -> None:
    handle(parser, _review)


def define_approve(parser: ArgumentParser) -> None:
    handle(parser, _approve, "id")


def define_deny(parser: ArgumentParser) -> None:
    handle(parser, _deny, "id")
    parser.add_argument("comment", metavar="COMMENT", nargs="*", help="why, for the agent")


def define_settle(parser: ArgumentParser) -> None:
    handle(parser, _settle, "id").add_argument(
        "outcome",
        choices=("done", "retry", "drop"),
        help="it happened; it did not, so try again; or leave it undone",
    )


def _review(args: Namespace) -> None:
    waiting = {
        "approvals": client.listing("/approvals", state="pending")["items"],
        "unknown_actions": client.listing("/actions", state="unknown")["items"],
        "tasks": client.listing("/tasks", state="needs_review")["items"],
    }
    output.show(args, waiting, _render)


def _render(waiting: Json) -> list[str]:
    approvals, actions = waiting["approvals"], waiting["unknown_actions"]
    explained = {item["task"] for item in (*approvals, *actions)}
    tasks = [task for task in waiting["tasks"] if task["question"] or task["name"] not in explained]
    blocks = (
        *map(_approval, approvals[::-1]),
        *map(_unknown, actions[::-1]),
        *map(_task, tasks[::-1]),
    )
    return [line for block in blocks for line in ("", *block)][1:] or ["Nothing needs you."]


def _approval(approval: Json) -> Iterator[str]:
    id = approval["id"]
    yield f"Approval {id}, for {_asker(approval)}: {approval['summary']}"
    yield from output.quoted(approval["detail"])
    yield f"  Expires {output.local(approval['expires'])}."
    yield f"  `agentd approve {id}` or `agentd deny {id} [COMMENT]`"


def _unknown(action: Json) -> Iterator[str]:
    id = action["id"]
    yield f"Unknown outcome {id}, for {_asker(action)}: {one_line(action['summary'], 1000)}"
    yield from output.quoted(action["result"])
    yield f"  Check whether it happened, then `agentd settle {id} done`, `retry` or `drop`"


def _task(task: Json) -> Iterator[str]:
    name = task["name"]
    if task["question"]:
        yield f"Task {name} asks:"
        yield from output.quoted(task["question"])
        yield f"  `agentd task tell {name} TEXT`"
    else:
        yield f"Task {name} needs review:"
        yield from output.quoted(task["waiting_for"] or "Nothing will wake it.")
        others = f"`agentd task tell {name} TEXT` or `agentd task stop {name}`"
        yield f"  `agentd task resume {name}`, {others}"


def _asker(item: Json) -> str:
    return f"Task {item['task']}" if item["task"] else "the chat"


def _approve(args: Namespace) -> None:
    output.show(args, client.post(f"/approvals/{args.id}/approve"), _decided)


def _deny(args: Namespace) -> None:
    comment = " ".join(args.comment)
    output.show(args, client.post(f"/approvals/{args.id}/deny", comment=comment), _decided)


def _decided(approval: Json) -> list[str]:
    return [f"{approval['state'].capitalize()}: {approval['summary']}"]


def _settle(args: Namespace) -> None:
    action = client.post(f"/actions/{args.id}/settle", outcome=args.outcome)
    output.show(args, action, lambda _: [f"Settled as {args.outcome}: {action['summary']}"])
