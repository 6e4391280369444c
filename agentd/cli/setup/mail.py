"""`agentd mail`. It needs no daemon, and no browser on this computer."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace

from agentd.cli import output
from agentd.cli.arguments import Group
from agentd.cli.errors import Failure
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import Permanent, Transient
from agentd.core.services import Services
from agentd.core.settings import Settings
from agentd.gate.network import Network
from agentd.secrets.store import Secrets
from agentd.setup import probes
from agentd.support.oauth import Attempt, Client, NotAdmitted


def define_mail(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    group.add("list", _list, "list the mail accounts and their servers")
    login = group.add("login ACCOUNT", _login, "sign in to Gmail or Outlook with OAuth")
    login.add_argument("--link", action="store_true", help="by a link, if Outlook blocks codes")


def _list(args: Namespace) -> None:
    items = [
        {"name": name, "address": account.address, "imap": account.imap, "smtp": account.smtp}
        for name, account in load_settings(Home.find().config).mail.items()
    ]
    table = output.table(("NAME", "ADDRESS", "IMAP", "SMTP"), [[*item.values()] for item in items])
    lines = table if items else ["No mail accounts. Add a [mail.NAME] table to config.toml."]
    output.show(args, {"items": items, "next": None}, lambda _: lines)


def _login(args: Namespace) -> None:
    name, home = args.account, Home.find()
    settings, secrets = load_settings(home.config), Secrets(home)
    accounts = settings.mail
    if name not in accounts:
        raise Failure(f"config.toml has no [mail.{name}] table; `agentd mail` lists the accounts")
    client = asyncio.run(Client.of(name, accounts[name], Network(), secrets.resolve))
    if client.service.device_flow and not args.link:
        tokens = asyncio.run(client.by_device(_show_code))
    else:
        attempt = Attempt()
        tokens = asyncio.run(client.by_address(attempt, _ask(client, attempt)))
    if not tokens.refresh:
        raise Failure("the provider gave no refresh token; allow the app offline access")
    place = asyncio.run(secrets.set(client.secret_name, tokens.refresh))
    lines = [
        f"Signed in. The token is secret:{client.secret_name}, in {place}.",
        *([_try_mailbox(home, settings, name)] if accounts[name].imap else []),
        "If a Loop has stopped for want of it, run `agentd loop resume NAME`.",
    ]
    data = {"account": name, "secret": client.secret_name, "stored_in": place}
    output.show(args, data, lambda _: lines)


def _try_mailbox(home: Home, settings: Settings, name: str) -> str:
    """A token can be good and still open no mailbox."""

    async def probe(services: Services) -> str:
        try:
            return await probes.mail(name, services)
        except NotAdmitted as error:
            raise Permanent(str(error)) from None

    try:
        return f"The mailbox opens: {asyncio.run(probes.Prober(home).run(settings, probe))}."
    except Transient as error:
        return f"The mailbox could not be tried: {error}"
    except Permanent as error:
        raise Failure(f"the sign-in is stored, but {error}") from None


def _show_code(address: str, code: str) -> None:
    print(f"On any device, open {address} and enter the code {code}", file=sys.stderr)
    print("If Microsoft blocks that (AADSTS530035), run this again with --link.", file=sys.stderr)


def _ask(client: Client, attempt: Attempt) -> str:
    link, redirect = client.link(attempt), client.service.redirect
    print(
        f"On any device, open this link and allow access:\n\n{link}\n\n"
        f"The browser then fails to load a page at {redirect}. Paste that page's whole address:",
        file=sys.stderr,
    )
    return output.piped().readline(2**14)
