"""A forge's webhook as the item that polling would find."""

from collections.abc import Mapping
from typing import Any

from agentd.core.kinds import Item
from connectors.forges import events
from connectors.rows import Row, moment, part, text

EVENT_HEADERS = ("X-Forgejo-Event", "X-Gitea-Event", "X-GitHub-Event", "X-Gitlab-Event")
_TOPICS = {"release": "releases", "issue": "issues", "pull": "pulls", "comment": "comments"}
_TOPICS |= {"review": "comments"}


def event_name(headers: Mapping[str, str]) -> str:
    return next(filter(None, map(headers.get, EVENT_HEADERS)), "")


def repository(body: Any) -> str:
    """The owner/name that a payload is about."""
    paths = ("project.path_with_namespace", "repository.full_name", "run.repository.full_name")
    return text(body, *paths)


def topic(item: Item) -> str:
    noun: str = item.data["type"].partition("_")[0]
    return _TOPICS.get(noun, noun)


def read_hook(repo: str, event: str, body: Any) -> Item | None:
    """None for what polling would not report either, such as a new label."""
    if not isinstance(body, dict):
        return None
    items = _gitlab(repo, body) if "object_kind" in body else _github(repo, event, body)
    return items[-1] if items else None


def _github(repo: str, event: str, body: Row) -> list[Item]:
    """Gitea and Forgejo follow GitHub here."""
    match event, text(body, "action"):
        case "release", "published" | "released" | "prereleased":
            return events.release(repo, part(body, "release"))
        case "issues", "opened" | "closed":
            return events.issue(repo, part(body, "issue"))
        case "pull_request", "opened" | "closed":
            return events.pull(repo, part(body, "pull_request"))
        case "issue_comment" | "pull_request_review_comment", "created":
            return events.comment(repo, part(body, "comment"))
        case "pull_request_review", "submitted":
            return events.review(repo, part(body, "pull_request"), part(body, "review"))
        case "workflow_run", "completed":
            return events.run(repo, part(body, "workflow_run"))
    return events.run(repo, part(body, "run")) if event.startswith("action_run_") else []


def _gitlab(repo: str, body: Row) -> list[Item]:
    row = part(body, "object_attributes") | {"user": body.get("user")}
    match text(body, "object_kind"), text(row, "action") or text(body, "action"):
        case "release", "create":
            released, created = moment(body, "released_at"), moment(body, "created_at")
            upcoming = released and created and released > created
            return [] if upcoming else events.release(repo, body)
        case "issue", "open" | "close":
            return events.issue(repo, row)
        case "merge_request", "open" | "close" | "merge":
            return events.pull(repo, row)
        case "note", "create" | "":
            return events.comment(repo, row)
        case "pipeline", _:
            link = f"{repo}/-/pipelines/{text(row, 'id')}"
            return events.run(repo, {"url": link, "title": text(body, "commit.title")} | row)
    return []
