"""How the steps of set-up talk to the owner."""

from collections.abc import Sequence


class Unattended:
    """Nobody is there, so each question takes its default. A terminal's asker overrides that."""

    present = False

    def __init__(self) -> None:
        self.said: list[str] = []

    def say(self, text: str) -> None:
        self.said.append(text)

    def aside(self, text: str) -> None:
        """What only matters to someone who watches, such as what is being tried."""

    def text(self, question: str, default: str = "") -> str:
        return default

    def choice(self, question: str, options: Sequence[str], default: str) -> str:
        return default

    def yes(self, question: str) -> bool:
        return False

    def secret(self, question: str, piped: bool) -> str:
        return ""
