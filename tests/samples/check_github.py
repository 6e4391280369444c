"""GitHub's own example webhooks, sent to a `webhook` Loop and to a `repo` Loop."""

import hmac
import json
import os
from pathlib import Path

import pytest
from multidict import CIMultiDict

from agentd.core.kinds import Delivery
from loops.repo import Repo
from loops.webhook import Webhook
from tests.support.plugins import Watcher, make_services

FILES = sorted((Path(os.environ["SAMPLES"]) / "github").glob("*.*.json"))
NEWS = {
    "issue_comment.created": "comment",
    "issues.opened": "issue_opened",
    "pull_request.closed": "pull_closed",
    "pull_request.opened": "pull_opened",
    "pull_request_review_comment.created": "comment",
    "release.published": "release",
    "workflow_run.completed": "ci_passed",
}


def test_the_samples_are_there():
    assert NEWS.keys() < {file.stem for file in FILES}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
async def test_a_real_payload_is_readable(file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", "secret")
    raw = file.read_bytes()
    body = json.loads(raw)
    home = body["repository"]
    signature = "sha256=" + hmac.new(b"secret", raw, "sha256").hexdigest()
    headers = {"X-GitHub-Event": file.name.partition(".")[0], "X-Hub-Signature-256": signature}

    async def receive(kind, source):
        context = Watcher(kind, make_services(tmp_path), source).context
        return await kind.receive(context, Delivery(CIMultiDict(headers), {}, raw))

    [item] = await receive(Webhook(secret="env:HOOK"), "")
    assert item.title.startswith(f"{home['full_name']}: ")
    assert not set(item.title) & set("{_")
    assert item.url.startswith("https://github.com/")
    assert (item.author, item.data) == (body["sender"]["login"], body)
    for name in ("comment", "review", "pull_request", "issue", "release", "workflow_run"):
        if name in body:
            assert (item.url, item.text) == (
                body[name]["html_url"],
                body[name].get("body") or item.text,
            )
            break

    repo = Repo(watch="releases issues pulls comments ci", secret="env:HOOK")
    types = [item.data["type"] for item in await receive(repo, home["html_url"])]
    assert types == ([NEWS[file.stem]] if file.stem in NEWS else [])
