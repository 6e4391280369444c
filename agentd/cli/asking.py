"""Questions for the owner. Without a terminal, each takes its default unasked."""

import getpass
import sys
from collections.abc import Sequence

from agentd.cli.errors import USAGE, Failure
from agentd.core.text import printable
from agentd.gate.secrets import MAX_VALUE


def say(text: str) -> None:
    print(printable(text), flush=True)


class Asker:
    def __init__(self, allowed: bool) -> None:
        self.present = allowed and sys.stdin.isatty() and sys.stdout.isatty()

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
        line = b"" if sys.stdin.isatty() else sys.stdin.buffer.readline(MAX_VALUE + 1)
        try:
            value = line.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            value = ""
        if not value or len(line) > MAX_VALUE:
            raise Failure(f"{question}: pipe in one line of UTF-8 text, of up to 64 KiB", USAGE)
        return value
