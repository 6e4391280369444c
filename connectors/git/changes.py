"""Turns the difference between two states of a repository's refs into items."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from agentd.core.errors import Transient
from agentd.core.kinds import Item
from agentd.support.text import printable
from connectors.git.remote import BRANCH, TAG, Commit, Mirror, Refs

PAGE = 200  # events in one check; the rest wait for the next
PREVIEW = 5
_MOST_DROPPED = 1000
_MOST_COMPARED = 1000  # of a branch's new commits, with the tips of the others
_HASH = re.compile(r"(?:^commit|cherry picked from commit) ([0-9a-f]{40,64})", re.M)
_TITLES = {
    "branch": "New branch {}",
    "branch_moved": "Branch {} moved to a known commit",
    "branch_deleted": "Branch {} was deleted",
    "force_push": "Force push to {}",
    "tag": "New tag {}",
    "tag_moved": "Tag {} was moved",
    "tag_deleted": "Tag {} was deleted",
}


async def preview(mirror: Mirror, refs: Refs) -> list[Item]:
    """The latest commits of the first branch and the highest tags, from a shallow fetch."""
    items = []
    if branch := next((ref for ref in refs if ref.startswith(BRANCH)), None):
        with suppress(Transient):  # a slow server, or one without shallow fetches, can be watched
            await mirror.fetch([refs[branch]], depth=PREVIEW)
            latest = (await mirror.between([], refs[branch]))[-PREVIEW:]
            items = [_commit_item(commit, branch) for commit in await mirror.commits(latest)]
    tags = [ref for ref in refs if ref.startswith(TAG)][-PREVIEW:]
    return items + [_ref_item("tag", ref, "", refs[ref], serial=0) for ref in tags]


@dataclass
class Changes:
    """One page of what happened between `before` and `after`."""

    mirror: Mirror
    before: Refs
    after: Refs
    seen: Callable[[str], bool]
    since: datetime  # when `before` was true
    serial: int  # tells apart two events that are otherwise alike
    wants: frozenset[str]  # the keys of `data` that the Loop's filter names
    items: list[Item] = field(default_factory=list)
    known: list[str] = field(default_factory=list)

    async def read(self) -> Refs:
        """Fill `items` and `known`, and return the state that they bring the Loop up to."""
        before, after = self.before, self.after
        changed = [ref for ref in after | before if before.get(ref) != after.get(ref)]
        pushed = _branches(after).keys() & changed
        held = await self._fetch() if pushed else set()
        reached = dict(before)
        for ref in changed:
            if len(self.items) >= PAGE:
                break
            if ref not in after:
                self._add("tag_deleted" if ref.startswith(TAG) else "branch_deleted", ref)
                del reached[ref]
                continue
            if ref.startswith(TAG):
                self._add("tag_moved" if ref in before else "tag", ref)
            elif not await self._read_branch(ref, held):
                break
            reached[ref] = after[ref]
        return {ref: reached[ref] for ref in after | before if ref in reached}

    async def _fetch(self) -> set[str]:
        """Fetch the branches, and return those of their earlier tips that could be had."""
        await self.mirror.fetch(_branches(self.after).values())
        earlier = set(filter(None, _branches(self.before).values()))
        # A tip that was overwritten usually stays on the server for a while.
        with suppress(Transient):
            await self.mirror.fetch(earlier - await self.mirror.holds(earlier))
        return await self.mirror.holds(earlier)

    async def _read_branch(self, ref: str, held: set[str]) -> bool:
        """Return whether all its new commits found room on this page."""
        old, new = self.before.get(ref), self.after[ref]
        # Without the old tip, only their dates tell new commits from the history under them.
        since = self.since if old is not None and old not in held else None
        taken = {item.keys[0] for item in self.items} | set(self.known)
        due = fresh = [
            sha
            for sha in await self.mirror.between(held, new, since)
            if _key(sha) not in taken and not self.seen(_key(sha))
        ]
        # A filter on the branch has turned away what was first reported for another.
        place = ref if "branch" in self.wants and old in held else ""
        if place and old:
            arrived = await self.mirror.between([old], new)
            due = [sha for sha in arrived if not self.seen(_key(sha, place))]
        room = PAGE - len(self.items)
        self.items += [_commit_item(x, ref, place) for x in await self.mirror.commits(due[:room])]
        if place:
            self.known += map(_key, due[:room])
        if len(due) > room:
            return False

        dropped = await self.mirror.between([new], old) if old in held else []
        # They are not news if they are put back.
        self.known += {_key(sha, at) for sha in dropped[-_MOST_DROPPED:] for at in ("", place)}
        if "merged" in self.wants and old and old in held:
            await self._add_merges(ref, old, held)
        if old is None:
            self._add("branch", ref)
        elif dropped or (old and old not in held):
            self._add("force_push", ref)
        elif not fresh:
            self._add("branch_moved", ref)
        return True

    async def _add_merges(self, ref: str, old: str, held: set[str]) -> None:
        """For each other branch whose last commit has now reached `ref`, or a copy of it has."""
        arrived = await self.mirror.between([old], self.after[ref])
        latest = await self.mirror.commits(arrived[-_MOST_COMPARED:])
        # git's messages for a squash and for `cherry-pick -x` name the original.
        named = {*arrived, *(sha for each in latest for sha in _HASH.findall(each.message))}
        copied = set(map(_authorship, latest))
        others = {x: sha for x, sha in _branches(self.before).items() if x != ref and sha in held}
        tips = {other: self.after.get(other, sha) for other, sha in others.items()}
        commits = {each.sha: each for each in await self.mirror.commits([*{*tips.values()}])}
        for other, tip in tips.items():
            is_in = tip in named or _authorship(commits[tip]) in copied
            # One that had no commit of its own has only kept up with `ref`.
            if is_in and await self.mirror.between([old], others[other]):
                self.items.append(_merge_item(other, tip, ref, old, self.after[ref]))

    def _add(self, change: str, ref: str) -> None:
        old, new = self.before.get(ref, ""), self.after.get(ref, "")
        self.items.append(_ref_item(change, ref, old, new, self.serial))


def _branches(refs: Refs) -> Refs:
    return {ref: sha for ref, sha in refs.items() if ref.startswith(BRANCH)}


def _key(sha: str, place: str = "") -> str:
    return f"commit:{sha}:{place}" if place else f"commit:{sha}"


def _authorship(commit: Commit) -> tuple[str, str, str]:
    """What a rebase leaves as it is."""
    return commit.email, commit.written, commit.subject


def _data(change: str, ref: str, old: str, new: str) -> dict[str, str]:
    """The same fields for every type, so that a filter never meets a missing one."""
    name = printable(ref.split("/", 2)[2])
    branch, tag = ("", name) if ref.startswith(TAG) else (name, "")
    return {"type": change, "branch": branch, "tag": tag, "sha": new, "before": old, "email": ""}


def _ref_item(change: str, ref: str, old: str, new: str, serial: int) -> Item:
    data = _data(change, ref, old, new)
    title = _TITLES[change].format(data["branch"] or data["tag"])
    return Item([f"{change}:{ref}:{new or old}:{serial}"], title, data=data)


def _merge_item(merged: str, tip: str, ref: str, old: str, new: str) -> Item:
    data = _data("merge", ref, old, new) | {"merged": printable(merged.removeprefix(BRANCH))}
    title = f"Branch {data['merged']} was merged into {data['branch']}"
    return Item([f"merge:{merged}:{tip}:{ref}"], title, data=data)


def _commit_item(commit: Commit, ref: str, place: str = "") -> Item:
    return Item(
        [_key(commit.sha, place)],
        title=commit.subject,
        text=commit.message,
        author=commit.author,
        time=commit.time,
        data=_data("commit", ref, "", commit.sha) | {"email": commit.email},
    )
