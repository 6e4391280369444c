"""The `repo` kind: what happens in a git repository."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentd.core.errors import AgentdError
from agentd.core.kinds import Checkpoint, Context, Found, Kind, Reach
from agentd.core.services import Services
from connectors.git.address import parse_address
from connectors.git.remote import locate
from connectors.git.watch import check_repository

_FORGE_PAGE = re.compile(
    r"https://(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/[^/]+/[^/]+"
    r"(?<!\.atom)(?<!\.rss)"
)


class Repo(Kind):
    """Commits, branches and tags in a git repository. `source` is a git URL or an absolute path.
    An event's `data` holds `branch`, `tag`, `sha`, `before`, `email` and `type`, which is commit,
    branch, branch_moved, branch_deleted, force_push, tag, tag_moved or tag_deleted."""

    branches: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(
        ["*"], max_length=20, description="Globs of the branches to watch; [] for tags only."
    )

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        try:
            address = parse_address(source)
            location = address.location
            if address.scheme == "file":
                found = any(Path(location, inner).exists() for inner in (".git", "objects/pack"))
            elif location.endswith(".git") or _FORGE_PAGE.fullmatch(location):
                found = True
            elif address.scheme in ("http", "https"):
                found = await locate(services.http, address) is not None
            else:  # a bare word:word is more often something else
                found = "@" in location or "://" in location
        except (AgentdError, OSError):
            return 0
        return 90 if found else 0

    def vet(self, context: Context) -> str:
        return parse_address(context.source).location

    def describe(self, context: Context) -> str:
        return (
            f"new {'commits, branches and tags' if self.branches else 'tags'} in {context.source}"
        )

    def reach(self, context: Context) -> Reach:
        address = parse_address(context.source)
        if address.scheme == "file":
            return Reach(paths=[address.location])
        if "://" in address.location:
            return Reach(urls=[address.location])
        return Reach(urls=[f"ssh://{address.name}/{address.location.rpartition(':')[2]}"])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        return await check_repository(context, checkpoint, self.branches)
