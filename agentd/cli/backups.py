"""`agentd backup` and `agentd restore`. They work on the files, and need no daemon."""

import getpass
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress

from agentd.cli import output
from agentd.cli.arguments import handle
from agentd.cli.errors import USAGE, Failure
from agentd.config.home import Home
from agentd.support.text import plural
from agentd.support.tilde import expanded


def define_backup(parser: ArgumentParser) -> None:
    handle(parser, _backup, "file")
    parser.add_argument(
        "--secrets",
        action="store_true",
        help="add the stored secrets, under a passphrase that is typed unseen or piped in",
    )


def define_restore(parser: ArgumentParser) -> None:
    handle(parser, _restore, "file")
    parser.add_argument(
        "--no-secrets", action="store_true", help="leave out its secrets, and ask for no passphrase"
    )


def _backup(args: Namespace) -> None:
    import asyncio

    from agentd.maintenance import gaps
    from agentd.secrets import sealing
    from agentd.store import archive

    home, file = Home.find(), expanded(args.file).absolute()
    if not home.database.exists():
        raise Failure(f"there is no database in {home.data} yet; `agentd run` makes one")
    if os.path.lexists(file):
        raise Failure(f"{file} exists; name a new file")
    packed = [home.data / name for name in archive.FOLDERS]
    packed += (home.config.parent / archive.SKILLS).glob("[!.]*/")
    if any(file.resolve().is_relative_to(folder.resolve()) for folder in packed):
        raise Failure(f"{file} would be part of its own backup; name a file elsewhere")
    sealed, names, unread = b"", None, list[str]()
    if args.secrets:
        passphrase = _passphrase("--secrets needs a passphrase; type it, or pipe it in", twice=True)
        contents, unread = asyncio.run(sealing.gather(home))
        sealed, names = sealing.seal(contents, passphrase), [*contents["secrets"]]
    left_out = archive.write(home.database, file, home.config, sealed)
    left_out += [f"secret:{name}" for name in unread]
    lacks = gaps.of_backup(home, names)

    def render(_: object) -> Iterator[str]:
        yield f"Wrote and verified {file}."
        if names is not None:
            yield f"The passphrase protects {plural(len(names), 'secret')} and the main API token."
            yield "The rest is not encrypted."
        yield from (f"Could not read {name!r}." for name in left_out)
        yield from _list("Not in it, so what needs these will be dead on another computer:", lacks)
        if names is None:
            yield "With --secrets, stored secrets and the token go in under a passphrase."

    made = {"file": str(file), "left_out": left_out, "secrets": names or [], "lacks": lacks}
    output.show(args, made, render)


def _restore(args: Namespace) -> None:
    import asyncio

    from agentd.maintenance import gaps
    from agentd.maintenance.restoring import UNUSED, restore
    from agentd.store import archive

    home, file = Home.find(), expanded(args.file)
    if not file.is_file():
        raise Failure(f"there is no file {file}; scheduled backups are in {home.data / 'backups'}")
    passphrase = None
    if archive.has_secrets(file) and not args.no_secrets:
        passphrase = _passphrase("it holds secrets; give their passphrase, or add --no-secrets")
    warning, aside, kept = asyncio.run(restore(home, file, passphrase))
    dead = asyncio.run(gaps.after_restore(home))
    lacks = gaps.of_restore(home, has_secrets=passphrase is not None)

    def render(_: object) -> Iterator[str]:
        yield from (warning, f"What was there before is in {aside}.")
        yield from _list("Kept as they are here, though the backup's differ:", kept)
        if (aside / UNUSED).exists():
            yield f"The backup's files of those are in {aside / UNUSED}."
        yield from _list("Not taken from the backup, so left as they are on this computer:", lacks)
        yield from _list("Dead until you mend them:", dead)

    done = {"warning": warning, "replaced": str(aside), "kept": kept, "lacks": lacks, "dead": dead}
    output.show(args, done, render)


def _passphrase(if_none: str, twice: bool = False) -> str:
    """Never an argument, which other users can see."""
    from agentd.cli.asking import piped_secret

    words = ""
    if not sys.stdin.isatty():
        words = piped_secret(output.piped().readline)
    else:
        with suppress(EOFError):
            typed = getpass.getpass("Passphrase (not shown): ")
            if typed and twice and getpass.getpass("Once more: ") != typed:
                raise Failure("the two passphrases differ; try again", USAGE)
            words = typed
    if not words:
        raise Failure(if_none, USAGE)
    return words


def _list(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []
