"""Questions for the owner. Without a terminal, each takes its default unasked."""

import getpass
import sys
from collections.abc import Callable, Sequence

from agentd.cli import output
from agentd.cli.errors import USAGE, Failure
from agentd.secrets.store import MAX_VALUE
from agentd.setup.asking import Unattended
from agentd.support.text import printable


def say(text: str) -> None:
    print(printable(text), flush=True)


class Asker(Unattended):
    def __init__(self, allowed: bool) -> None:
        super().__init__()
        self.present = allowed and sys.stdin.isatty() and sys.stdout.isatty()

    def say(self, text: str) -> None:
        say(text)

    aside = say

    def text(self, question: str, default: str = "") -> str:
        if not self.present:
            return default
        shown = f" [{default}]" if default else ""
        return input(printable(f"{question}{shown}: ")).strip() or default

    def choice(self, question: str, options: Sequence[str], default: str) -> str:
        while True:
            answer = self.text(f"{question} ({', '.join(options)})", default).lower()
            if fits := [option for option in options if option.startswith(answer)]:
                return fits[0]
            say("That is not one of the choices.")

    def yes(self, question: str) -> bool:
        return self.present and self.choice(question, ("yes", "no"), "yes") == "yes"

    def secret(self, question: str, piped: bool) -> str:
        """Typed unseen or, if `piped`, the next line of standard input."""
        if self.present:
            return getpass.getpass(f"{question} (not shown): ").strip()
        if not piped:
            return ""
        if sys.stdin.isatty() or not (value := piped_secret(output.piped().readline)):
            raise Failure(f"{question}: pipe in one line of text", USAGE)
        return value


def piped_secret(read: Callable[[int], str]) -> str:
    value = read(MAX_VALUE + 1)
    if len(value) > MAX_VALUE or "\ufffd" in value:
        raise Failure("a secret is text of up to 64 KiB; save it as UTF-8", USAGE)
    return value.rstrip("\r\n")
