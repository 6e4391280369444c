"""The `repo` kind: what happens in a git repository, and around it on its forge."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from agentd.core.errors import AgentdError, Invalid, Unauthorized
from agentd.core.fields import SecretRef
from agentd.core.kinds import Checkpoint, Context, Delivery, Found, Item, Kind, Reach
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.field_help import Rare
from agentd.support.formats import clones
from connectors.bodies import read_body
from connectors.forges import events, hooks
from connectors.forges.project import Project, find_project
from connectors.git.address import parse_address
from connectors.git.remote import locate
from connectors.git.watch import check_repository
from connectors.options import Globs
from connectors.signatures import verify

Topic = Literal["git", "releases", "issues", "pulls", "comments", "ci"]
_PHRASES = {"pulls": "pull requests", "ci": "CI results"}
_FORGE_PAGE = re.compile(
    r"https://(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/[^/]+/[^/]+"
)


def _is_forge_page(services: Services, location: str) -> bool:
    """Told from the address alone, since a private repository answers 404."""
    if location.endswith((".atom", ".rss")):
        return False
    with suppress(Invalid):
        if find_project(services.settings, location).url == location:
            return True
    return bool(_FORGE_PAGE.fullmatch(location))


def _with_merged(context: Context, items: Sequence[Item]) -> Sequence[Item]:
    """For a filter that names `merged`, which must never meet it missing."""

    def merged(item: Item) -> str:
        return str(item.data["branch"]) if item.data["type"] == "pull_merged" else ""

    if "merged" not in context.wants:
        return items
    return [replace(item, data={"merged": merged(item)} | item.data) for item in items]


_TYPES = """commit tag branch force_push tag_moved tag_deleted branch_moved branch_deleted release
issue_opened issue_closed pull_opened pull_merged pull_closed comment review ci_failed
ci_passed ci_cancelled"""


class Repo(Kind):
    """A git repository and its forge. source: URL or path. data.type, by options.watch: git
    (default): commit, tag, branch, force_push; releases: release; issues: issue_opened,
    issue_closed; pulls: pull_opened, pull_merged, pull_closed; comments: comment, review; ci:
    ci_failed, ci_passed, ci_cancelled. data also: branch, tag, number, labels, prerelease,
    merged (a branch's name).

    The forges are GitHub, Gitea, Forgejo and GitLab. Further types of git: tag_moved, tag_deleted,
    branch_moved, branch_deleted. Further keys of data: sha, before and email, and with a forge
    repo, on, run, name, draft and verdict (of a review: approved, changes_requested).
    """

    data_choices = {"type": _TYPES.split()}
    inbound = True
    secrets = ("secret",)

    watch: list[Topic] = Field(["git"], min_length=1, description="all but git need a forge")
    secret: Rare[SecretRef | None] = Field(None, description="secret:NAME that signs requests")
    branches: Rare[Globs] = Field(
        ["*"], max_length=20, description="globs, for git; [] for tags only"
    )

    @field_validator("watch", mode="before")
    @classmethod
    def _as_typed(cls, topics: object) -> object:
        if isinstance(topics, str):
            topics = topics.replace(",", " ").split()
        if isinstance(topics, list):
            return list(dict.fromkeys(str(topic).strip().lower() for topic in topics))
        return topics

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        try:
            address = parse_address(source)
            location = address.location
            if address.scheme == "file":
                found = any(Path(location, inner).exists() for inner in (".git", "objects/pack"))
            elif location.endswith(".git") or _is_forge_page(services, location):
                found = True
            elif address.scheme in ("http", "https"):
                found = await locate(services.http, address) is not None
            else:  # a bare word:word is more often something else
                found = "@" in location or "://" in location
        except (AgentdError, OSError):
            return 0
        return 90 if found else 0

    def vet(self, context: Context) -> str:
        if self._on_forge:
            project = self._project(context)
            if "git" not in self.watch:
                return project.url
        return parse_address(context.source).location

    def describe(self, context: Context) -> str:
        git = "commits, branches and tags" if self.branches else "tags"
        if self.branches and "*" not in self.branches:
            git = f"commits on {' or '.join(self.branches)}, and tags"
        phrases = _PHRASES | {"git": git}
        return f"new {', '.join(phrases.get(t, t) for t in self.watch)} in {context.source}"

    def blind_spot(self, context: Context) -> str:
        is_local = context.source.startswith("/")
        if not (remote := is_local and clones.remote_of(Path(context.source))):
            return ""
        return (
            f"{context.source} is a clone, so only commits that are made or pulled there count. "
            f"It will not see pushes to its remote; for those, the source must be {remote}"
        )

    def example(self, context: Context) -> Item:
        data = events.BLANK | {"type": "commit", "branch": "main"}
        if not self._on_forge:
            data = {key: data[key] for key in ("type", "branch", "tag", "sha", "before", "email")}
        return _with_merged(context, [Item([], "An example", data=data)])[0]

    @classmethod
    def as_message(cls, item: Item) -> Message:
        if item.data.get("type") != "commit":  # a template's hints are hidden on the forge too
            text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", item.text)
            return Message(item.title, plain=text, link=item.url)
        title = f"Commit on {item.data['branch']}: {item.title}"
        return Message(title, plain=item.text.removeprefix(item.title), link=item.url)

    def reach(self, context: Context) -> Reach:
        address = parse_address(context.source)
        if address.scheme == "file":
            return Reach(paths=[address.location])
        api = [self._project(context).api] if self._on_forge else []
        if "://" in address.location:
            return Reach(urls=[address.location, *api])
        return Reach(urls=[f"ssh://{address.name}/{address.location.rpartition(':')[2]}", *api])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        if self.secret:  # without it every delivery would be refused, so the Loop is not healthy
            await context.services.secret(self.secret)
        found = await self._check(context, checkpoint)
        return replace(found, items=_with_merged(context, found.items))

    async def _check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        if not self._on_forge:
            return await check_repository(context, checkpoint, self.branches)
        from connectors.forges.watch import check_forge

        project, last = self._project(context), checkpoint or {}
        forge = await check_forge(context, project, self.watch, last.get("forge"))
        git = Found()
        if "git" in self.watch:
            git = await check_repository(context, last.get("git"), self.branches)
        blank = events.BLANK | {"repo": project.url}
        return replace(
            forge,
            items=[*(replace(item, data=blank | item.data) for item in git.items), *forge.items],
            checkpoint={"git": git.checkpoint, "forge": forge.checkpoint},
            known=git.known,
            again=forge.again or (git.again and (forge.not_before or git.again)),
        )

    def takes_webhooks(self) -> bool:
        return self._on_forge and bool(self.secret)

    async def receive(self, context: Context, delivery: Delivery) -> Sequence[Item]:
        if not self._on_forge:
            raise Invalid("git is only polled; add to `watch` what the webhook is for")
        if not self.secret:
            raise Unauthorized("set this Loop's option `secret`, and give the forge the same")
        project, services = self._project(context), context.services
        verify(None, await services.secret(self.secret), delivery, services.now())
        body = read_body(delivery.headers.get("Content-Type", ""), delivery.body)
        # An organisation's webhook also reports its other repositories.
        if hooks.repository(body).lower() != project.path.lower():
            return []
        item = hooks.read_hook(project.url, hooks.event_name(delivery.headers), body)
        return _with_merged(context, [item]) if item and hooks.topic(item) in self.watch else []

    @property
    def _on_forge(self) -> bool:
        return self.watch != ["git"]

    def _project(self, context: Context) -> Project:
        return find_project(context.services.settings, context.source)
