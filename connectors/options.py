"""What the kinds' options have in common."""

from typing import Annotated

from pydantic import BeforeValidator, Field

# Wherever an option is a list, one text stands for a list of one: `--option match=*.pdf`.
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Globs = Annotated[list[Annotated[str, Field(min_length=1, max_length=200)]], ONE_OR_MORE]
