import json
import shutil
from dataclasses import replace

import pytest

from agentd.core.errors import Invalid, Permanent, Refused, TooLarge, Transient
from agentd.core.kinds import MAX_CHECKPOINT, Reach
from agentd.gate.network import Network
from agentd.support.formats.clones import remote_of
from connectors.git.address import parse_address
from connectors.git.changes import PAGE
from connectors.git.command import git
from loops.feed import Feed
from loops.repo import Repo
from tests.support.git import ISOLATED, Repository
from tests.support.plugins import Watcher, make_services
from tests.support.web import Site

LONG_AGO = {"GIT_COMMITTER_DATE": "2020-01-02T03:04:05Z"}


@pytest.fixture
def services(tmp_path, monkeypatch):
    for name, value in ISOLATED.items():
        monkeypatch.setenv(name, value)
    return make_services(tmp_path / "cache")


@pytest.fixture
def repo(tmp_path):
    repo = Repository(tmp_path / "my project")
    repo.commit("First", **LONG_AGO)
    repo.commit("Second", **LONG_AGO)
    return repo


@pytest.fixture
async def watcher(services, repo):
    return await watching(services, repo.path)


async def watching(services, source, **options):
    watcher = Watcher(Repo(**options), services, str(source))
    assert await watcher.check() == []
    return watcher


async def news(watcher):
    return [item.title for item in await watcher.check()]


async def test_the_first_check_previews_the_latest_commits_and_tags(services, repo):
    repo.git("tag", "v1")
    watcher = await watching(services, repo.path)
    assert [item.title for item in watcher.found.items] == ["First", "Second", "New tag v1"]


async def test_new_commits_come_once_and_oldest_first(watcher, repo):
    sha = repo.commit("Café \x1b[31mopens\n\nThe body.", **LONG_AGO)
    repo.commit("Fourth")
    third, fourth = await watcher.check()
    assert (third.title, fourth.title) == ("Café opens", "Fourth")
    assert third.text.endswith("\n\nThe body.")
    assert (third.author, third.time.isoformat()) == ("Tester", "2020-01-02T03:04:05+00:00")
    assert third.data == {
        "type": "commit",
        "branch": "main",
        "tag": "",
        "sha": sha,
        "before": "",
        "email": "tester@example.org",
    }
    assert await news(watcher) == []


async def test_a_branch_from_birth_to_deletion(watcher, repo):
    repo.git("switch", "--create", "fix/typo")
    repo.commit("Fix a typo")
    assert await news(watcher) == ["Fix a typo", "New branch fix/typo"]
    repo.git("switch", "main")
    repo.git("merge", "fix/typo")
    assert await news(watcher) == ["Branch main moved to a known commit"]
    repo.git("branch", "--delete", "fix/typo")
    assert await news(watcher) == ["Branch fix/typo was deleted"]
    repo.git("branch", "fix/typo")
    assert await news(watcher) == ["New branch fix/typo"]


async def test_a_commit_on_two_branches_is_credited_to_the_trunk(watcher, repo):
    repo.commit("Third")
    repo.git("branch", "alpha")
    found = [(item.data["type"], item.data["branch"]) for item in await watcher.check()]
    assert found == [("commit", "main"), ("branch", "alpha")]


async def test_a_tag_from_birth_to_deletion(watcher, repo):
    repo.git("tag", "--annotate", "--message", "Release", "v1")
    [tag] = await watcher.check()
    assert (tag.data["tag"], tag.data["sha"]) == ("v1", repo.git("rev-parse", "HEAD"))
    repo.git("tag", "--force", "v1", "HEAD~")
    assert await news(watcher) == ["Tag v1 was moved"]
    repo.git("tag", "--delete", "v1")
    assert await news(watcher) == ["Tag v1 was deleted"]


@pytest.mark.parametrize("pruned", [False, True])
async def test_a_force_push_names_both_tips_and_only_the_new_commits(watcher, repo, pruned):
    old = repo.git("rev-parse", "HEAD")
    new = repo.commit("Reworded", "--amend", GIT_COMMITTER_DATE="2090-01-01T00:00:00Z")
    if pruned:
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "--prune=now")
    commit, push = await watcher.check()
    assert (commit.title, push.title) == ("Reworded", "Force push to main")
    assert (push.data["before"], push.data["sha"]) == (old, new)


async def test_commits_that_are_dropped_and_put_back_are_not_new(watcher, repo):
    tip = repo.git("rev-parse", "HEAD")
    repo.git("reset", "--hard", "HEAD~")
    assert await news(watcher) == ["Force push to main"]
    repo.git("reset", "--hard", tip)
    assert await news(watcher) == ["Branch main moved to a known commit"]


async def test_branches_limits_what_is_watched_and_widening_it_is_silent(services, repo):
    watcher = await watching(services, repo.path, branches=["release/*"])
    repo.commit("Third")
    repo.git("tag", "v1")
    assert await news(watcher) == ["New tag v1"]
    watcher.kind = Repo()
    assert await news(watcher) == []
    repo.commit("Fourth")
    assert await news(watcher) == ["Fourth"]


async def test_a_large_push_comes_in_pages_and_whole(watcher, repo):
    repo.commit_many(PAGE + 30)
    first = await news(watcher)
    assert len(first) == PAGE and watcher.found.again
    assert first + await news(watcher) == [f"Commit {n}" for n in range(PAGE + 30)]
    assert not watcher.found.again


@pytest.mark.parametrize("cache_lost", [False, True])
async def test_thousands_of_tags_fit_the_checkpoint(services, repo, cache_lost):
    sha = repo.git("rev-parse", "HEAD")
    tags = sorted(f"{sha} refs/tags/v{number}\n" for number in range(3000))
    (repo.path / ".git/packed-refs").write_text("".join(tags))
    watcher = await watching(services, repo.path)
    assert len(json.dumps(watcher.checkpoint)) < MAX_CHECKPOINT
    if cache_lost:
        shutil.rmtree(services.cache)
    repo.git("tag", "--force", "v2999", "HEAD~")
    repo.git("tag", "v3000")
    assert await news(watcher) == ["Tag v2999 was moved", "New tag v3000"]


async def test_a_check_that_was_never_committed_is_repeated(watcher, repo):
    repo.commit("Third")
    await watcher.kind.check(watcher.context, watcher.checkpoint)
    assert await news(watcher) == ["Third"]


async def test_a_damaged_cache_is_rebuilt(watcher, repo, services):
    repo.commit("Third")
    await watcher.check()
    [head] = services.cache.glob("git/*/commits.git/HEAD")
    head.unlink()
    repo.commit("Fourth")
    assert await news(watcher) == ["Fourth"]


async def test_a_repository_that_is_away_or_empty_for_a_moment_loses_nothing(watcher, repo):
    away = repo.path.rename(repo.path.with_name("away"))
    with pytest.raises(Transient, match="git repository"):
        await watcher.check()
    Repository(repo.path)
    assert await news(watcher) == []
    shutil.rmtree(repo.path)
    away.rename(repo.path)
    repo.commit("Third")
    assert await news(watcher) == ["Third"]


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
async def test_the_first_commit_of_an_empty_repository(services, tmp_path, hashing):
    repo = Repository(tmp_path / "empty", f"--object-format={hashing}")
    watcher = await watching(services, repo.path.as_uri())
    repo.commit("First")
    assert await news(watcher) == ["First", "New branch main"]


async def test_a_shallow_clone_can_be_watched(services, repo, tmp_path):
    clone = Repository(tmp_path / "clone")
    clone.git("pull", "--depth=1", repo.path.as_uri(), "main")
    watcher = await watching(services, clone.path)
    clone.commit("Third")
    assert await news(watcher) == ["Third"]


async def test_over_http_an_idle_check_fetches_nothing(services, repo, site):
    watcher = await watching(services, repo.serve(site, "/project"))
    assert await news(watcher) == []
    site.requests.clear()
    await watcher.check()
    assert site.requests and not any(b"command=fetch" in x.body for x in site.requests)
    repo.commit("Third")
    assert await news(watcher) == ["Third"]


def move(site, path, to, status=301):
    site.redirect(f"{path}/info/refs", f"{to}/info/refs?service=git-upload-pack", status)
    return site.url(path)


async def test_a_renamed_repository_is_followed(services, repo, site):
    watcher = await watching(services, repo.serve(site, "/old"))
    move(site, "/old", repo.serve(site, "/new"))
    repo.commit("Third")
    assert await news(watcher) == ["Third"]
    assert watcher.checkpoint["url"] == site.url("/new")


async def test_a_private_host_needs_a_grant_also_behind_a_redirect(services, repo, site):
    guarded = replace(services, http=Network(frozenset({site.host})))
    async with Site() as other:
        hidden = repo.serve(other, "/project")
        for source in (hidden, move(site, "/project", hidden)):
            with pytest.raises(Refused):
                await watching(guarded, source)
        assert other.requests == []


async def test_a_repository_that_wants_a_password_stops_with_the_fix(services, site):
    site.serve("/private/info/refs", status=401, headers={"WWW-Authenticate": "Basic realm=git"})
    with pytest.raises(Permanent, match="credential helper"):
        await watching(services, site.url("/private"))


async def test_git_has_a_limit_on_its_output(services):
    with pytest.raises(TooLarge):
        await git("version", limit=5)


async def test_recognise_tells_repositories_from_other_sources(services, repo, site, tmp_path):
    bare = Repository(tmp_path / "bare", "--bare")
    served = repo.serve(site, "/project")
    site.serve("/project", '<link rel=alternate type="application/atom+xml" href=/log>')
    site.serve("/log", "<feed></feed>")
    for source in (str(repo.path), repo.path.as_uri(), str(bare.path), served):
        assert await Repo.recognise(services, source) > await Feed.recognise(services, source)
    for source in (str(tmp_path), site.url("/log"), "0 9 * * *", "09:00", "work"):
        assert await Repo.recognise(services, source) == 0


@pytest.mark.parametrize(
    "source",
    ["git@example.org:a/b", "ssh://example.org/a", "git://example.org/a", "github.com/a/b"],
)
async def test_an_unmistakable_address_is_recognised_without_the_network(services, source):
    assert await Repo.recognise(replace(services, http=None), source) == 90


@pytest.mark.parametrize(
    ("source", "reach"),
    [
        (" HTTPS://example.org/a.git/ ", "https://example.org/a.git"),
        ("example.org/a", "https://example.org/a"),
        ("git@example.org:a/b.git", "ssh://example.org/a/b.git"),
    ],
)
def test_reach_names_the_address(services, source, reach):
    watcher = Watcher(Repo(), services, source)
    assert watcher.kind.reach(watcher.context) == Reach(urls=[reach])


@pytest.mark.parametrize(
    "source",
    [
        "",
        "./relative",
        "--version",
        "ext::true",
        "ssh://-v/a",
        "example.org:-v",
        "ftp://example.org/a",
        "/a\nb",
        "https://me:hunter2@example.org/a",
    ],
)
def test_what_git_could_misread_is_refused(source):
    with pytest.raises(Invalid) as raised:
        parse_address(source)
    assert "hunter2" not in str(raised.value)


MERGES = {
    "fast-forward": ["merge --ff-only fix"],
    "merge commit": ["merge --no-ff --no-edit fix"],
    "squash": ["merge --squash fix", "commit --no-edit"],
    "rebase": ["commit --allow-empty -m Other", "cherry-pick fix"],
    "deleted": ["merge fix", "branch --delete fix"],
}


@pytest.mark.parametrize("how", MERGES)
async def test_a_merge_is_told_however_it_was_made(agent, services, repo, how):
    loop = {"kind": "repo", "source": str(repo.path), "every": "1m", "batch": "0s"}
    when = "event.data.merged == 'fix'"
    await agent.post("/loops", name="fix", when=when, options={"branches": ["main"]}, **loop)
    await agent.settle()
    repo.git("branch", "fix")
    await agent.advance("2m")
    repo.commit("Third")
    repo.git("branch", "--force", "fix")  # it only keeps up
    await agent.advance("2m")
    repo.git("switch", "fix")
    (repo.path / "a").write_text("a")
    repo.git("add", "a")
    repo.commit("Fix")
    repo.git("switch", "main")
    await agent.advance("2m")
    assert not await agent.told()

    for line in MERGES[how]:
        repo.git(*line.split())
    await agent.advance("2m")
    repo.commit("Later")
    await agent.advance("2m")
    [told] = await agent.told()
    assert "Branch fix was merged into main" in told


async def test_a_filter_on_the_branch_gets_the_commits_of_a_fast_forward(watcher, repo):
    watcher.context = replace(watcher.context, wants=frozenset({"type", "branch"}))
    repo.git("switch", "--create", "fix")
    repo.commit("Fix")
    assert await news(watcher) == ["Fix", "New branch fix"]
    repo.git("switch", "main")
    repo.git("merge", "fix")
    found = [(item.data["type"], item.data["branch"]) for item in await watcher.check()]
    assert found == [("commit", "main"), ("branch_moved", "main")]
    repo.commit_many(PAGE + 1)
    repo.git("branch", "alpha")
    commits = [f"Commit {n}" for n in range(PAGE + 1)]
    assert await news(watcher) + await news(watcher) == [*commits, "New branch alpha"]


async def test_a_fast_forward_from_a_branch_that_is_not_watched_brings_commits(services, repo):
    watcher = await watching(services, repo.path, branches=["main"])
    repo.git("switch", "--create", "fix")
    repo.commit("Fix")
    assert await news(watcher) == []
    repo.git("switch", "main")
    repo.git("merge", "fix")
    assert await news(watcher) == ["Fix"]


def test_a_clones_remote_is_named_without_credentials(repo, tmp_path):
    assert remote_of(repo.path) == ""
    repo.git("remote", "add", "fork", "https://example.org/fork")
    repo.git("remote", "add", "origin", "unset")
    repo.git("worktree", "add", str(linked := tmp_path / "linked"))
    for url, shown in {
        "https://me:p@ss@example.org/a.git?token=x": "https://example.org/a.git",
        "https://token@example.org/a.git": "https://example.org/a.git",
        "ssh://git:secret@example.org:22/a": "ssh://git@example.org:22/a",
        "git@example.org:team/a.git": "git@example.org:team/a.git",
        "../my project": str(repo.path),
        "https://me:se#cret@example.org/a": "https://example.org/a",
        "https://me:se/cret@example.org/a": "https://example.org/fork",
        "https://me:se?cret@example.org/a": "https://example.org/a",
        "ext::run this": "https://example.org/fork",
    }.items():
        repo.git("remote", "set-url", "origin", url)
        assert remote_of(repo.path) == remote_of(linked) == shown
