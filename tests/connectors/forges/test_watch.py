import json
from dataclasses import replace
from datetime import timedelta

import pytest
from aiohttp import web
from multidict import CIMultiDict

from agentd.core.errors import Permanent, TooLarge, Transient, Unauthorized
from agentd.core.kinds import Delivery
from loops.repo import Repo
from tests.support.forges import refusal
from tests.support.git import Repository
from tests.support.plugins import Watcher, make_services

ALL = "releases, issues, pulls, comments, CI"
github = pytest.mark.parametrize("forge", ["github"], indirect=True)


async def watching(forge, services, watch=ALL):
    watcher = Watcher(Repo(watch=watch, secret="env:FORGE_HOOK"), services, forge.repo)
    assert await watcher.check() == []
    return watcher


async def news(watcher):
    watcher.checkpoint = json.loads(json.dumps(watcher.checkpoint))  # as after a restart
    items = await watcher.check()
    while watcher.found.again:
        items += await watcher.check()
    return items


async def types(watcher):
    return [item.data["type"] for item in await news(watcher)]


async def push(watcher, hook):
    return await watcher.kind.receive(watcher.context, Delivery(CIMultiDict(hook[0]), {}, hook[1]))


def story(forge):
    yield forge.add("release", "v1"), "release"
    yield (issue := forge.add("issue", "It crashes")), "issue_opened"
    yield (pull := forge.add("pull", "Fix it")), "pull_opened"
    yield forge.add("comment", on=pull, body="Thanks"), "comment"
    yield (run := forge.add("run", state="failure")), "ci_failed"
    yield forge.change(run, state="failure", attempt=2), "ci_failed"
    yield forge.change(run, state="success", attempt=3), "ci_passed"
    yield forge.change(pull, state="merged"), "pull_merged"
    yield forge.change(issue, state="closed"), "issue_closed"


async def test_each_thing_is_found_once_and_its_webhook_has_the_same_key(forge, services):
    list(story(forge))
    watcher = await watching(forge, services)
    forge.time += timedelta(days=1)
    for thing, expected in story(forge):
        if expected == "release":
            thing["title"] = "v2"
        [polled] = await news(watcher)
        [pushed] = await push(watcher, forge.hook(thing))
        assert polled.data["type"] == pushed.data["type"] == expected
        assert (polled.keys[0], polled.title) == (pushed.keys[0], pushed.title)
        assert polled.url.startswith(forge.repo + "/")
        assert await news(watcher) == []


async def test_a_touched_old_issue_is_no_news_but_its_end_is(forge, services):
    forge.page_size = 2
    old, *_ = (forge.add("issue", f"Old {n}") for n in range(5))
    watcher = await watching(forge, services)
    forge.change(old, title="Renamed")
    assert await news(watcher) == []
    forge.change(old, state="closed")
    assert [item.title for item in await news(watcher)] == ["Issue #1 closed: Renamed"]


async def test_a_backlog_of_many_pages_arrives_whole(forge, services):
    forge.page_size = 3
    watcher = await watching(forge, services)
    for _ in range(20):
        forge.add("comment", on=forge.add("issue"), body="Same here")
        forge.add("run", state="success")
    assert sorted(await types(watcher)) == sorted(["ci_passed", "comment", "issue_opened"] * 20)


async def test_a_slow_run_is_found_behind_later_ones(forge, services):
    forge.page_size = 2
    watcher = await watching(forge, services, "ci")
    slow = forge.add("run")
    for _ in range(6):
        forge.time += timedelta(hours=1)
        forge.add("run", state="success")
        assert await types(watcher) == ["ci_passed"]
    forge.change(slow, state="failure")
    [item] = await news(watcher)
    assert (item.data["type"], item.data["run"], item.data["branch"]) == ("ci_failed", 1, "main")


@pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
async def test_an_idle_check_gets_only_304(forge, services):
    list(story(forge))
    watcher = await watching(forge, services)
    forge.statuses.clear()
    assert await news(watcher) == []
    assert set(forge.statuses) == {304}


@github
async def test_a_draft_is_news_once_it_is_published(forge, services):
    watcher = await watching(forge, services)
    draft = forge.add("release", "v1", state="draft")
    assert await news(watcher) == []
    forge.change(draft, state="open")
    assert await types(watcher) == ["release"]


@github
@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "120"}, 120),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1801440900"}, 900),
        (403, {}, 60),
    ],
)
async def test_a_rate_limit_is_waited_out(forge, services, status, headers, seconds):
    watcher = await watching(forge, services)
    forge.answer = lambda: refusal(status, "API rate limit exceeded", headers)
    with pytest.raises(Transient, match="rate limit") as raised:
        await watcher.check()
    assert round(raised.value.retry_after.total_seconds()) == seconds


@github
async def test_a_used_up_allowance_delays_the_next_check(forge, services):
    forge.headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1801443600"}
    watcher = await watching(forge, services, "ci")
    assert watcher.found.not_before > services.now() + timedelta(minutes=50)


@github
@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (lambda: refusal(503, "Down"), Transient),
        (lambda: refusal(404, "Not Found"), Transient),
        (lambda: refusal(401, "Bad credentials"), Permanent),
        (lambda: web.Response(text="<html>Sign in"), Transient),
        (lambda: web.json_response({"message": "hello"}), Transient),
        (lambda: web.Response(body=b" " * 11 * 2**20), TooLarge),
    ],
)
async def test_an_outage_loses_nothing(forge, services, answer, error):
    watcher = await watching(forge, services)
    forge.add("issue")
    forge.answer = answer
    with pytest.raises(error):
        await watcher.check()
    forge.answer = None
    assert await types(watcher) == ["issue_opened"]


@github
async def test_a_private_repository_without_a_token_says_so(forge, tmp_path):
    services = make_services(tmp_path, forges={"home": forge.settings()["home"] | {"token": None}})
    with pytest.raises(Transient, match="set a token"):
        await watching(forge, services)


@github
async def test_a_rename_is_followed_and_remembered(forge, services):
    watcher = await watching(forge, services)
    forge.old_root, forge.root = forge.root, "/api/v3/repositories/7"
    await news(watcher)
    forge.add("issue")
    assert await types(watcher) == ["issue_opened"]
    assert forge.statuses.count(301) == 1


@github
async def test_a_link_to_another_host_is_not_followed_there(forge, services):
    watcher = await watching(forge, services, "issues")
    forge.add("issue")
    forge.headers = {"Link": f'<{forge.storage.url("/x")}?page=2>; rel="next"'}
    assert len(await watcher.check()) == 1
    assert forge.storage.requests == []


@github
async def test_git_and_the_forge_share_a_loop_and_the_fields_of_data(forge, services, tmp_path):
    repository = Repository(tmp_path / "app")
    repository.commit("First")
    repository.serve(forge, "/team/app")
    watcher = await watching(forge, services, ["git", "ci"])
    repository.commit("Second")
    forge.add("run", state="failure")
    commit, run = await news(watcher)
    assert (commit.title, run.title) == ("Second", "CI failed on main: ci.yml")
    assert commit.data.keys() == run.data.keys()


async def test_a_webhook_must_be_signed_and_about_what_is_watched(forge, services):
    watcher, issue = await watching(forge, services, "issues"), forge.add("issue")
    assert await push(watcher, forge.hook(issue, repository="team/other")) == []
    assert await push(watcher, forge.hook(forge.add("pull"))) == []
    with pytest.raises(Unauthorized, match="does not match"):
        await push(watcher, forge.hook(issue, secret="wrong"))
    watcher.kind = Repo(watch="issues")
    with pytest.raises(Unauthorized, match="option `secret`"):
        await push(watcher, forge.hook(issue))


async def test_a_private_repository_is_recognised_by_its_address(forge, services):
    assert await Repo.recognise(services, forge.repo) == 90
    assert forge.requests == []
    assert await Repo.recognise(services, forge.repo + "/releases.atom") == 0


async def test_a_comment_is_news_only_to_a_loop_that_watches_comments(forge, services):
    issue = forge.add("issue", "It crashes")
    plain, curious = [await watching(forge, services, w) for w in ("issues", "issues, comments")]
    forge.add("comment", on=forge.change(issue), body="Here too")
    assert (await types(plain), await types(curious)) == ([], ["comment"])


@github
async def test_a_review_is_found_once_and_its_webhook_has_the_same_key(forge, services):
    pull = forge.add("pull", "Fix it")
    forge.add("review", on=pull, state="APPROVED")
    forge.time += timedelta(minutes=1)
    watcher = await watching(forge, services, "comments")
    forge.add("review", on=pull, state="COMMENTED")
    forge.add("review", on=pull, state="PENDING", body="Not sent yet")
    review = forge.add("review", on=pull, state="CHANGES_REQUESTED", body="Add a test")
    [polled], [pushed] = await news(watcher), await push(watcher, forge.hook(review))
    assert polled == pushed
    assert polled.title == "Changes requested on pull request #1: Fix it"
    assert (polled.text, polled.data["verdict"]) == ("Add a test", "changes_requested")
    forge.change(pull)
    assert await news(watcher) == []


@github
async def test_a_release_far_down_the_list_is_found(forge, services):
    draft = forge.add("release", "v0", state="draft")
    for version in range(1, 30):
        forge.add("release", f"v{version}")
    forge.time += timedelta(days=1)
    watcher = await watching(forge, services, "releases")
    forge.change(draft, state="open")
    assert [item.title for item in await news(watcher)] == ["Release v0"]


@github
async def test_bulky_releases_are_read_in_shorter_pages(forge, services):
    for version in range(50):
        forge.add("release", f"v{version}", body="x" * 250_000)
    watcher = await watching(forge, services, "releases")
    forge.requests.clear()
    forge.add("release", "v50")
    assert [item.title for item in await news(watcher)] == ["Release v50"]
    assert [request.query["per_page"] for request in forge.requests] == ["20"]


async def test_a_merged_pull_request_names_its_branch_as_merged(forge, services):
    watcher = await watching(forge, services)
    watcher.context = replace(watcher.context, wants=frozenset({"merged"}))
    forge.time += timedelta(days=1)
    forge.change(forge.add("pull", "Fix it", branch="fix"), state="merged")
    found = {item.data["type"]: item.data for item in await news(watcher)}
    assert found["pull_opened"]["merged"] == ""
    assert found["pull_merged"]["merged"] == "fix"
