"""A repository elsewhere, and a local copy of its commits without their files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from agentd.core.errors import TooLarge, Transient
from agentd.core.http import Http
from agentd.support.text import clip, one_line, printable
from connectors.git.address import Address, parse_address
from connectors.git.command import git

Refs = dict[str, str]  # a full ref name -> the commit that it points to
BRANCH, TAG = "refs/heads/", "refs/tags/"
_DISCOVERY = "/info/refs?service=git-upload-pack"
_FIELDS = "%H%n%an%n%ae%n%ct%n%at%n%s%n%B"  # as `_commit` takes them
_REF_LINE = re.compile(r"^([0-9a-f]{40,64})\t(refs/(?:heads|tags)/[^\n^]+)(?:\^\{\})?$", re.M)


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    email: str
    time: datetime | None
    subject: str
    message: str
    written: str = ""  # the author's time, which a rebase keeps


async def locate(http: Http, address: Address) -> Address | None:
    """Where a web address serves git, after redirects that `http` has checked one by one."""
    response = await http.request(
        address.location + _DISCOVERY, headers={"Git-Protocol": "version=2"}, timeout=10
    )
    serves_git = "x-git-upload-pack" in response.headers.get("Content-Type", "")
    if serves_git and response.url.endswith(_DISCOVERY):
        return parse_address(response.url.removesuffix(_DISCOVERY))
    return None


class Remote:
    def __init__(self, http: Http, address: Address) -> None:
        self._http, self.address = http, address

    async def refs(self) -> Refs:
        """Every branch and tag, in version order. A redirect changes `address`."""
        try:
            return await self._list()
        except Transient as error:
            redirected = re.search(r"returned error: 30\d", str(error))
            if not redirected or not (moved := await locate(self._http, self.address)):
                raise
        self.address = moved
        return await self._list()

    async def _list(self) -> Refs:
        listing = await self.run(
            "ls-remote", "--heads", "--tags", "--sort=v:refname", "--", self.address.location
        )
        # An annotated tag is listed twice. The second line, which names its commit, wins.
        return {name: sha for sha, name in _REF_LINE.findall(listing)}

    async def run(self, *arguments: str, lines: Iterable[str] = (), timeout: float = 60) -> str:
        """Run a git command that contacts the repository, if its host may be contacted."""
        address = self.address
        settings = [f"remote.origin.url={address.location}"]
        if address.scheme == "file":
            settings.append("remote.origin.uploadpack=git -c uploadpack.allowFilter upload-pack")
        else:
            checked = [f"[{x}]" if ":" in x else x for x in await self._http.resolve(address.host)]
            if not address.name.startswith("["):
                pin = f"{address.name}:{address.port}:{','.join(checked)}"
                settings.append(f"http.curloptResolve={pin}")
        return await git(
            *arguments, settings=settings, protocol=address.scheme, lines=lines, timeout=timeout
        )


class Mirror:
    """A bare repository in `folder` that holds commits only, where the server can filter."""

    def __init__(self, remote: Remote, folder: Path) -> None:
        self._remote, self.folder = remote, folder
        self._here = f"--git-dir={folder}"

    async def fetch(self, shas: Iterable[str], depth: int | None = None) -> None:
        """Fetch by id, so that a push in the meantime cannot change what arrives."""
        wanted = sorted(set(shas))
        if not wanted:
            return
        if not self.folder.exists():
            hashing = "sha256" if len(wanted[0]) == 64 else "sha1"
            await git(
                "init", "--bare", "--template=", f"--object-format={hashing}", str(self.folder)
            )
        await self._remote.run(
            self._here,
            *("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--filter=tree:0"),
            *([f"--depth={depth}"] if depth else []),
            *("--stdin", "origin"),
            # The refs tell the next fetch what is here already.
            lines=(f"+{sha}:refs/tips/{number}" for number, sha in enumerate(wanted)),
            timeout=30 if depth else 100,
        )

    async def holds(self, shas: Iterable[str]) -> set[str]:
        """Those of `shas` that have been fetched."""
        return set(await self._walk("--no-walk", lines=shas))

    async def between(
        self, old: Iterable[str], new: str, since: datetime | None = None
    ) -> list[str]:
        """The commits that lead to `new` and to none of `old`, parents first."""
        recent = [f"--max-age={since.timestamp():.0f}"] if since else []
        lines = [new, *(f"^{sha}" for sha in old)]
        return await self._walk("--topo-order", "--reverse", *recent, lines=lines)

    async def commits(self, shas: list[str]) -> list[Commit]:
        if not shas:
            return []
        options = ("--no-walk=unsorted", "--no-mailmap", "--encoding=UTF-8", "-z", "--stdin")
        try:
            log = await git(self._here, "log", *options, f"--format={_FIELDS}", lines=shas)
        except TooLarge:
            if half := len(shas) // 2:
                return await self.commits(shas[:half]) + await self.commits(shas[half:])
            return [Commit(shas[0], "", "", None, "(too long to read)", "")]
        return [_commit(*record.split("\n", 6)) for record in log.split("\0") if record]

    async def _walk(self, *options: str, lines: Iterable[str]) -> list[str]:
        command = (self._here, "rev-list", "--ignore-missing", "--missing=allow-any")
        return (await git(*command, *options, "--stdin", lines=lines)).split()


def _commit(
    sha: str, author: str, email: str, stamp: str, written: str, subject: str, message: str
) -> Commit:
    time = datetime.fromtimestamp(int(stamp), UTC) if re.fullmatch(r"\d{1,11}", stamp) else None
    message = clip(printable(message).strip(), 10_000)
    author, email, subject = one_line(author), one_line(email), one_line(subject, 500)
    return Commit(sha, author, email, time, subject, message, written)
