"""The table of commands. `define_NAME(parser)` in a command's module gives it its arguments."""

from argparse import ArgumentParser
from collections.abc import Container
from importlib import import_module

from agentd.cli.arguments import Parser

COMMANDS = {
    "run": ("run", "run the daemon in the foreground"),
    "setup": ("setup.setup", "choose a model, add mail and a chat app, and start the service"),
    "doctor": ("setup.doctor", "check everything, and say how to fix what is wrong"),
    "eval": ("setup.eval", "try a model on labelled cases before you trust it"),
    "service": ("setup.service", "run it in the background, under systemd or launchd"),
    "status": ("status", "what the agent is responsible for, and what needs you"),
    "chat": ("chat", "talk to the agent"),
    "console": ("console", "print a sign-in link for the web console"),
    "watch": ("loops.watch", "start watching a feed, repository, mailbox or schedule"),
    "loop": ("loops.loops", "list and change Loops"),
    "task": ("tasks.tasks", "list and change Tasks"),
    "apply": (
        "documents.apply",
        "set up a recipe, a file of Tasks and Loops, or an OPML list of feeds",
    ),
    "export": ("documents.export", "print the Tasks and Loops as a file for `agentd apply`"),
    "events": ("history", "what Loops have seen"),
    "why": ("why", "the causes of a message, action or event; or why you did not hear of one"),
    "cost": ("cost", "what watching and working have cost"),
    "feedback": ("loops.feedback", "teach a Loop's judge what is not relevant"),
    "review": ("tasks.review", "everything that waits for your decision"),
    "approve": ("tasks.review", "allow one action"),
    "deny": ("tasks.review", "refuse one action"),
    "settle": ("tasks.review", "say what became of an action whose outcome is unknown"),
    "undo": ("tasks.undo", "undo a change to a file, event, draft or setting"),
    "permissions": ("tasks.permissions", "everything that the agent may do now"),
    "revoke": ("tasks.permissions", "take back a grant, rule, pinned secret or approval"),
    "rule": ("tasks.permissions", "standing rules: allow, ask or deny"),
    "pause": ("control", "let the current step finish, then start nothing"),
    "resume": ("control", "go on after a pause or a kill"),
    "kill": ("control", "cancel all work now, and void pending approvals"),
    "reload": ("reload", "read config.toml again, and retry what had stopped"),
    "budget": ("tasks.budget", "show or extend today's budget"),
    "device": ("devices", "share folders with the agent"),
    "mail": ("setup.mail", "list mail accounts, and sign in to Gmail or Outlook"),
    "channel": ("setup.channels", "pair and check chat apps"),
    "memory": ("memory", "what the agent remembers; its name, tone and standing rules"),
    "skills": ("skills", "list skills, and what is wrong with a broken one"),
    "secret": ("setup.secrets", "store passwords and keys"),
    "token": ("tokens", "tokens for scripts, and a new main token"),
    "completion": ("completion", "print a completion script for your shell"),
    "backup": ("backups", "write the data, settings and skills to one verified file"),
    "restore": ("backups", "go back to a backup, and keep what was there"),
    "log": ("history", "the journal of every change"),
    "notifications": ("history", "what the agent has told you"),
    "notify": ("alerts", "send yourself a message, as from a script"),
    "acknowledge": ("alerts", "say that you have seen an alert, which ends its reminders"),
    "snooze": ("alerts", "be told of an alert again later, and not before"),
}


def parser(wanted: Container[str] = COMMANDS) -> ArgumentParser:
    """Every command is listed, but only the modules of the wanted ones are imported."""
    root = Parser(
        prog="agentd",
        description="A personal agent that keeps responsibilities alive when no chat is open.",
    )
    root.add_argument("--version", action="store_true", help="print the version")
    root.set_defaults(handler=None, json=False)
    commands = root.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in wanted:
            getattr(import_module(f"agentd.cli.{module}"), f"define_{name}")(command)
    return root
