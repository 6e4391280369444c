"""`agentd setup`: from nothing to a running service and a message on the phone."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from agentd.cli import client, commands
from agentd.cli.arguments import pair
from agentd.cli.asking import Asker, say
from agentd.cli.errors import USAGE, Failure
from agentd.cli.loops import drafts
from agentd.cli.setup import channels
from agentd.cli.setup.guide import Guide
from agentd.config.home import Home
from agentd.core.errors import AgentdError, BadConfig
from agentd.core.fields import SECRET_SCHEMES
from agentd.setup import checkups
from agentd.setup.chats import CHATS
from agentd.setup.providers import EXAMPLE

STARTING, PAIRING = 60, 15 * 60  # seconds
BY_HAND = "Start the daemon with `agentd run`"
_SECRET = "secret:NAME, env:NAME, file:PATH, or - for a line of standard input"
_NEEDS = {
    "mail": "mail_name mail_user imap smtp mail_password",
    "calendar": "calendar_name calendar_user calendar_password",
    "chat": "chat_name guest chat_token chat_option",
}


def define_setup(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=_setup)
    add = parser.add_argument
    add("--model", metavar="NAME", help=f"such as {EXAMPLE}; a provider, for its default; or none")
    add("--api-base", metavar="URL", help="the address of a local model server or a gateway")
    add("--api-key", type=_reference, metavar="REF", help=_SECRET)
    add("--mail", metavar="ADDRESS", help="a mail account to add")
    add("--mail-name", metavar="NAME", help="default: from the address's domain")
    add("--mail-user", metavar="LOGIN", help="default: the address")
    add("--imap", metavar="URL", help="default: the provider's")
    add("--smtp", metavar="URL", help="default: the provider's")
    add("--mail-password", type=_reference, metavar="REF", help=_SECRET)
    add("--calendar", metavar="URL", help="a CalDAV or ICS address to add")
    add("--calendar-name", metavar="NAME", help="default: personal")
    add("--calendar-user", metavar="LOGIN", help="for CalDAV")
    add("--calendar-password", type=_reference, metavar="REF", help=_SECRET)
    add("--chat", type=str.lower, choices=[*CHATS, "none"], help="a chat app to add")
    add(
        "--chat-name", metavar="NAME", help="default: that of your channel of the kind, or the kind"
    )
    add("--guest", action="store_true", help="the channel is someone else's")
    add("--chat-token", type=_reference, metavar="REF", help=_SECRET)
    add("--chat-option", type=pair, action="append", metavar="KEY=VALUE", help="a channel's key")
    add("--watch", metavar="SOURCE", help="a first Loop, as for `agentd watch`")
    add("--no-service", action="store_true", help="do not run `agentd service install`")
    add("--no-input", action="store_true", help="ask nothing, even at a terminal")


def _reference(text: str) -> str:
    if text != "-" and not text.startswith(SECRET_SCHEMES):
        raise ArgumentTypeError(f"other users can see arguments; write {_SECRET}")
    return text


def _setup(args: Namespace) -> None:
    for needed, flags in _NEEDS.items():
        for flag in flags.split():
            if getattr(args, flag) and not getattr(args, needed):
                raise Failure(f"--{flag.replace('_', '-')} needs --{needed}", USAGE)
    home, ask = Home.find(), Asker(not args.no_input)
    try:
        guide = Guide(home, ask)
        for step in (guide.model, guide.mail, guide.calendar, guide.chat):
            _take(guide, step, args)
        if _start(home, ask, not args.no_service):
            _finish(ask, _untried(guide), args.watch)
        elif args.watch:
            raise Failure("the Loop needs the running daemon; start it, and run this again")
        else:
            say("Then run `agentd setup` again, to pair a chat app and create a first Loop.")
            if guide.added:
                say(f"`agentd channel test {guide.added}` then sends a message on it.")
    except EOFError:
        raise Failure("stopped; the steps that were finished are saved") from None


def _take(guide: Guide, step: Callable[[Namespace], None], args: Namespace) -> None:
    """At a terminal, a step that fails is offered again, without its flags' values."""
    while True:
        try:
            return step(args)
        except BadConfig:
            raise
        except AgentdError as error:
            problem = f"{guide.prober.scrub(str(error))}\nThis step was not saved."
            if not guide.ask.present:
                raise Failure(problem) from None
            say(problem)
            if not guide.ask.yes("Try again?"):
                return None
            args = Namespace(**dict.fromkeys(vars(args)) | {"guest": args.guest})
        finally:
            guide.prober.unproven.clear()


def _start(home: Home, ask: Asker, service: bool) -> bool:
    """Whether the daemon runs, with the new settings."""
    if home.running_url():
        client.post("/reload")
        say("The running daemon has the settings.")
        return True
    if service and not _has_manager():
        say("No service manager runs here.")
    elif service and (not ask.present or ask.yes("Install the service, and start it?")):
        try:
            _command("service", "install")
        except Failure as error:
            raise Failure(f"{error}\nThe settings are saved. {BY_HAND}.") from None
        if not client.wait(home.running_url, STARTING):
            raise Failure("the service has not started; see `agentd service logs`")
        return True
    say(f"{BY_HAND}.")
    return False


def _has_manager() -> bool:
    return sys.platform == "darwin" or checkups.SYSTEMD.is_dir()


def _untried(guide: Guide) -> list[str]:
    """The channel that was added, or else those that an earlier run left unpaired."""
    if guide.added:
        return [guide.added]
    return [name for name in guide.settings.channels if channels.named(name)["owner"] is None]


def _finish(ask: Asker, channels: list[str], source: str | None) -> None:
    paired = [name for name in channels if _paired(ask, name)]
    if source:
        _watch(source)
    elif all(loop["name"] == "hello" for loop in client.listing("/loops")["items"]):
        question = "A first Loop: a feed, page, repository or mail account, or Enter to skip"
        while source := ask.text(question):
            try:
                _watch(source)
                break
            except (Failure, AgentdError) as error:
                say(str(error))
    for name in paired:
        _command("channel", "test", "--", name)
    say("agentd is running. See `agentd status`, and `agentd doctor` if something is wrong.")


def _watch(source: str) -> None:
    readings = (source, drafts.located(source, None))
    if any(loop["source"] in readings for loop in client.listing("/loops")["items"]):
        say("A Loop already watches that.")
    else:
        _command("watch", "--", source)


def _paired(ask: Asker, name: str) -> bool:
    if channels.named(name)["owner"] is not None:
        return True
    _command("channel", "pair", "--", name)
    if not ask.present:
        say(f"Then try it with `agentd channel test {name}`.")
        return False
    say("Waiting for the code. Ctrl-C skips this.")
    try:
        client.wait(lambda: channels.named(name)["state"] != "unpaired", PAIRING)
    except KeyboardInterrupt:
        say("")
    if (channel := channels.named(name))["owner"] is not None:
        say(f"Paired with {channel['owner']}.")
        return True
    why = f" ({channel['error']})" if channel["error"] else ""
    say(f"Channel {name} is not paired{why}. Run `agentd setup` again to pair it.")
    return False


def _command(*words: str) -> None:
    args = commands.parser(words[:1]).parse_args(words)
    args.handler(args)
