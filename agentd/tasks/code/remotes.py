"""The repository's remotes, which agentd reaches as the owner and without their checkout."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from agentd.core.errors import AgentdError, Conflict
from agentd.tasks.code import git
from agentd.tasks.code.git import WorkTree

NETWORK = "http:https:ssh"  # git's protocols
# What git needs to sign in as the owner.
_SIGN_IN = ("HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS")
_HOST = re.compile(r"(?:(https?|ssh)://)?(?:[^@/]*@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+(?=/))?([:/].*)")
_QUIET = ("--no-tags", "--no-recurse-submodules", "--no-auto-maintenance", "--quiet")


class Start(NamedTuple):
    """Where a new branch begins."""

    commit: str  # empty if there is none of that name
    name: str
    remote: str = ""  # from which it was just fetched
    failure: str = ""  # why it was not


class Destination(NamedTuple):
    host: str  # empty for a repository on this computer
    shown: str  # without a password


def destination(url: str) -> Destination | None:
    """None unless it is an http, https or ssh address."""
    found = _HOST.fullmatch(url)
    if not found or not (found[1] or re.match(r":(?!:|//)", found[4])):
        return None
    web = (found[1] or "").startswith("http")
    host = f"{found[1]}://{found[2]}{found[3] or ''}" if web else found[2]
    return Destination(host, f"{found[2]}{found[3] or ''}{found[4]}")


async def on_disk(repo: Path, url: str, writable: Sequence[Path]) -> Destination | None:
    """A push to it runs its hooks as the owner, so they and its settings must be out of reach."""
    path = (repo / (unquote(url[7:]) if url.startswith("file:///") else url)).resolve()
    try:
        if await git.in_repo(path, "rev-parse", "--is-bare-repository") != "true":
            return None
        asked = ("--local", "--includes", "--type=path", "--get", "core.hooksPath")
        hooks = path / (await git.in_repo(path, "config", *asked, most=1) or "hooks")
    except Conflict:
        return None
    for part in map(Path.resolve, (path, path / "config", hooks, *hooks.glob("*"))):
        if any(part.is_relative_to(each) or each.is_relative_to(part) for each in writable):
            return None
    return Destination("", str(path))


async def destinations(repo: Path, writable: Sequence[Path]) -> dict[str, Destination]:
    """Where a Task could push, by the remote's name."""
    listed = re.findall(r"^(\S+)\t(.+) \(push\)$", await git.in_repo(repo, "remote", "-v"), re.M)
    found = {name: destination(url) or await on_disk(repo, url, writable) for name, url in listed}
    return {name: to for name, to in found.items() if to}


async def reach(tree: WorkTree, *words: str, protocols: str = NETWORK) -> str:
    """Run git with the owner's global settings, and none of the repository's."""
    env = {name: os.environ[name] for name in _SIGN_IN if name in os.environ} | {
        "GIT_DIR": str(tree.own),
        "GIT_OBJECT_DIRECTORY": str(tree.objects),
        "GIT_ALLOW_PROTOCOL": protocols,
        "GIT_TERMINAL_PROMPT": "0",
    }
    return await git.run(tree.repo, *words, env=env)


async def newest(tree: WorkTree, name: str, keep_in: str) -> Start:
    """The branch `name` as its remote has it now; with no name, the remote's default branch.

    What is fetched goes below the ref `keep_in`. What no remote has is looked up locally.
    """
    remote, branch = await _remote_of(tree, name)
    if not remote:
        here = name or await tree.in_repo("branch", "--show-current") or "HEAD"
        return Start(await tree.commit_named(here), here)
    kept = f"{keep_in}/{quote(branch, safe='').replace('.', '%2E')}"
    try:
        fetched = await _fetch(tree, remote, branch)
    except AgentdError as error:
        copies = (kept, f"refs/remotes/{remote}/{branch}")
        asked = ("--count=1", "--sort=-committerdate", "--format=%(objectname)", *copies)
        known = await tree.in_repo("for-each-ref", *asked) or await tree.commit_named(branch)
        why = re.sub(r"//[^/@\s]*@", "//", str(error))  # an address may hold a token
        return Start(known, name or "the default branch", failure=why)
    if not fetched:
        return Start(await tree.commit_named(name or "HEAD"), name or "HEAD")
    await tree.in_repo("update-ref", kept, fetched.commit)
    return fetched


async def _remote_of(tree: WorkTree, name: str) -> tuple[str, str]:
    """Also the branch's name there."""
    remotes = (await tree.in_repo("remote")).splitlines()
    first, _, rest = name.removeprefix("refs/remotes/").partition("/")
    if rest and first in remotes:
        return first, rest
    branch = name.removeprefix("refs/heads/") or "HEAD"
    tracked = await tree.in_repo("config", "--get", f"branch.{branch}.remote", most=1)
    return next((each for each in (tracked, "origin", *remotes) if each in remotes), ""), branch


async def _fetch(tree: WorkTree, remote: str, branch: str) -> Start | None:
    """None if the remote answers that it has no such branch."""
    url = await tree.in_repo("remote", "get-url", "--", remote)
    scratch = replace(tree, own=tree.own.with_name(f"{tree.own.name}.fetch"))
    ref, protocols = "HEAD" if branch == "HEAD" else f"refs/heads/{branch}", "http:https:ssh:file"
    try:
        await scratch.init()
        # With these the remote sends only what is new.
        tips = ("--count=100", "--sort=-committerdate", "--format=%(objectname) %(refname)")
        if known := await tree.in_repo("for-each-ref", *tips):
            (scratch.own / "packed-refs").write_bytes(os.fsencode(f"{known}\n"))
        listed = await reach(scratch, "ls-remote", "--symref", "--", url, ref, protocols=protocols)
        found = [line.split("\t")[0] for line in listed.splitlines() if line.endswith(f"\t{ref}")]
        if not found and ref == "HEAD" and await tree.in_repo("branch", "--remotes"):
            raise Conflict(f"{remote} names no default branch")
        if not found:
            return None
        await reach(scratch, "fetch", *_QUIET, "--", url, ref, protocols=protocols)
        commit = (scratch.own / "FETCH_HEAD").read_text(errors="replace").split()[0]
    finally:
        shutil.rmtree(scratch.own, ignore_errors=True)
    points_at = found[0].partition("ref: refs/heads/")[2]
    return Start(commit, points_at or branch, remote)
