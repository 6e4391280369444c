"""`agentd review`, and the commands that decide what it shows."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import client, output
from agentd.cli.arguments import add_terms, handle, number
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure
from agentd.cli.loops.drafts import option
from agentd.support.text import one_line


def define_review(parser: ArgumentParser) -> None:
    handle(parser, _review)


def define_approve(parser: ArgumentParser) -> None:
    handle(parser, _approve).add_argument("ids", metavar="ID", nargs="+", type=number)
    parser.add_argument("--always", action="store_true", help="also grant its targets to its Task")
    add_terms(parser)
    parser.add_argument(
        "--set", action="append", type=option, metavar="KEY=VALUE", help="change an argument first"
    )


def define_deny(parser: ArgumentParser) -> None:
    handle(parser, _deny, "id")
    parser.add_argument(
        "more", metavar="ID|COMMENT", nargs="*", help="more ids; or why, for the agent"
    )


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
    yield from output.indented(output.fields({"It had read": approval["outside"]}))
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
        for question in task["questions"]:
            yield f"Task {name} asks:"
            yield from output.quoted(question)
        yield f"  `agentd task tell {name} TEXT`"
    else:
        yield f"Task {name} needs review:"
        yield from output.quoted(task["waiting_for"] or "Nothing will wake it.")
        others = f"`agentd task tell {name} TEXT` or `agentd task stop {name}`"
        yield f"  `agentd task resume {name}`, {others}"


def _asker(item: Json) -> str:
    return f"Task {item['task']}" if item["task"] else "the chat"


def _approve(args: Namespace) -> None:
    terms = {"always": args.always, "expires": args.expires, "rate": args.rate}
    if len(args.ids) == 1:
        changes = dict(args.set or [])
        approval = client.post(f"/approvals/{args.ids[0]}/approve", arguments=changes, **terms)
        output.show(args, approval, _decided)
    elif args.set or any(terms.values()):
        raise Failure("--set and --always take one approval at a time", USAGE)
    else:
        output.show(args, client.post("/approvals/decide", ids=args.ids, approve=True), _decided)


def _deny(args: Namespace) -> None:
    if args.more and all(word.isdecimal() and len(word) <= 18 for word in args.more):
        ids = [args.id, *map(int, args.more)]
        answer = client.post("/approvals/decide", ids=ids, approve=False)
    else:
        answer = client.post(f"/approvals/{args.id}/deny", comment=" ".join(args.more))
    output.show(args, answer, _decided)


def _decided(answer: Json) -> Iterator[str]:
    for approval in answer.get("items", [answer]):
        yield f"{approval['state'].capitalize()}: {approval['summary']}"
    for grant in answer.get("grants", []):
        yield f"Task {grant['task']} may now {grant['summary']} (grant {grant['id']})."


def _settle(args: Namespace) -> None:
    action = client.post(f"/actions/{args.id}/settle", outcome=args.outcome)
    output.show(args, action, lambda _: [f"Settled as {args.outcome}: {action['summary']}"])
