"""Changing one table of config.toml, and leaving the rest as the owner wrote it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import InlineTable

from agentd.config import editing
from agentd.config.home import Home
from agentd.core.settings import Settings


class Edit(NamedTuple):
    section: str
    name: str
    keys: Mapping[str, object]  # None leaves a key as it is, and "" removes it

    def tried(self, home: Home) -> Settings:
        """The settings that would result. Raises `Invalid` if they would not load."""
        return editing.tried(home, self._applied)

    def save(self, home: Home) -> None:
        editing.save(home, self._applied)

    def _applied(self, text: str) -> str:
        # A price of 0 is a value: it says that the model is free.
        given = {key: v for key, v in self.keys.items() if v or isinstance(v, float)}
        document: Any = tomlkit.parse(text)
        if self.name in document.get(self.section, ()):
            table = document[self.section][self.name]
            for key, value in self.keys.items():
                if value == "":
                    table.pop(key, None)
                elif key in given and table.get(key) != value:
                    table[key] = value
        elif isinstance(document.get(self.section), InlineTable):
            document[self.section][self.name] = given
        else:  # at the end, where it comes between no comment and its subject
            added = tomlkit.dumps({self.section: {self.name: given}})
            return f"{text.rstrip()}\n\n{added}" if text.strip() else added
        return tomlkit.dumps(document)


def remove(home: Home, section: str, name: str) -> None:
    def without(text: str) -> str:
        document: Any = tomlkit.parse(text)
        document.get(section, {}).pop(name, None)
        return tomlkit.dumps(document)

    editing.save(home, without)
