"""A readable title, text and link for the webhooks of well-known senders."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentd.core.errors import Invalid
from agentd.core.kinds import Item
from connectors.forges import hooks
from connectors.rows import Row, dig, moment, number, rows, text
from connectors.wording import in_words

MAX_ALERTS = 1000
_KUMA_STATES = {"0": "down", "1": "up", "2": "pending", "3": "in maintenance"}
MOST_NAMED = 3  # episodes, albums or books in a title
# The other events of Sonarr and its kin read well as they are, such as SeriesAdd.
_ARR_EVENTS = {"Grab": "Grabbed", "Download": "Imported", "Health": "Health issue"}
_ARR_WORKS = ("series.title", "movie.title", "artist.name", "author.name")
_ARR_RELEASES = ("release.releaseTitle", "releaseTitle", "downloadInfo.title")
_ARR_FILES = ("episodeFile", "movieFile", "trackFile", "bookFile", "release")
_SUBJECTS = (
    "pull_request",
    "issue",
    "release",
    "workflow_run",
    "workflow_job",
    "check_run",
    "check_suite",
    "discussion",
    "object_attributes",
)


def read_payload(headers: Mapping[str, str], body: Any) -> list[Item]:
    """Nothing if the sender is unknown. An item has keys only if the body says what it is."""
    if not isinstance(body, dict):
        return []
    if (event := hooks.event_name(headers)) and hooks.repository(body):
        return [_forge(event, body)]
    if "groupKey" in body and (alerts := rows(body.get("alerts"))):
        if len(alerts) > MAX_ALERTS:
            raise Invalid(f"more than {MAX_ALERTS} alerts at once; set the sender's max_alerts")
        return [_alert(alert, body) for alert in alerts]
    if isinstance(body.get("heartbeat"), dict) and isinstance(body.get("monitor"), dict):
        return [_uptime_kuma(body)]
    if "title" not in body and text(body, "eventType") and text(body, "instanceName", *_ARR_WORKS):
        return [_arr(body)]
    return []


def is_known(data: Any) -> bool:
    """Whether a stored item's data is one that `read_payload` gave a telling title."""
    marks = {"labels", "heartbeat", "eventType", "repository", "object_kind"}
    return isinstance(data, dict) and bool(marks & data.keys())


def without_labels(item: Item) -> str:
    """An alert's text ends in its values and labels, which are there for filters and the model."""
    if isinstance(item.data, dict) and item.data.keys() >= {"labels", "status", "startsAt"}:
        return text(item.data, "annotations.description", "annotations.message")
    return item.text


def _alert(alert: Row, body: Row) -> Item:
    """Grafana sends Alertmanager's format with more links. Both repeat an alert while it fires."""
    status, fingerprint = text(alert, "status"), text(alert, "fingerprint")
    name, place = text(alert, "labels.alertname") or "Alert", text(alert, "labels.instance")
    summary, labels = text(alert, "annotations.summary"), alert.get("labels")
    title = f"{status.capitalize()}: {name}" + (f" on {place}" if place else "")
    lines = [
        text(alert, "annotations.description", "annotations.message"),
        text(alert, "valueString"),
        ", ".join(f"{k}={v}" for k, v in labels.items()) if isinstance(labels, dict) else "",
    ]
    return Item(
        [f"alert:{fingerprint}:{text(alert, 'startsAt')}:{status}"] if fingerprint else [],
        title=f"{title}: {summary}" if summary else title,
        text="\n".join(filter(None, lines)),
        url=link(alert, "panelURL", "dashboardURL", "generatorURL") or link(body, "externalURL"),
        time=moment(alert, "endsAt" if status == "resolved" else "startsAt"),
        data=alert,
        subject=fingerprint,
        good=status == "resolved",
        matter=fingerprint or f"{name} {place}",
    )


def _uptime_kuma(body: Row) -> Item:
    state = _KUMA_STATES.get(str(dig(body, "heartbeat.status")), "in an unknown state")
    return Item(
        [],
        title=f"{text(body, 'monitor.name') or 'A monitor'} is {state}",
        text=text(body, "heartbeat.msg", "msg"),
        url=link(body, "monitor.url"),
        data=body,
        good=state == "up",
        matter=f"monitor {text(body, 'monitor.name')}",
    )


def _arr(body: Row) -> Item:
    """Sonarr, Radarr, Lidarr, Readarr, Prowlarr and Whisparr share one format."""
    event, message = text(body, "eventType"), text(body, "message")
    what = "Upgraded" if body.get("isUpgrade") else _ARR_EVENTS.get(event) or in_words(event)
    work, release = text(body, *_ARR_WORKS), text(body, *_ARR_RELEASES)
    if year := number(body, "movie.year"):
        work += f" ({year})"
    parts = [body.get("album"), body.get("book")]
    parts += [row for name in ("episodes", "albums", "books") for row in rows(body.get(name))]
    names = list(filter(None, map(_arr_part, parts)))
    more = f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    subject = " - ".join(filter(None, (work, ", ".join(names[:MOST_NAMED]) + more)))
    quality = text(body, *(f"{name}.quality" for name in _ARR_FILES))
    title = (text(body, "instanceName"), what, subject or release or message.partition("\n")[0])
    return Item(
        [],
        title=": ".join(filter(None, title)),
        text=message or "\n".join(filter(None, (release, quality))),
        url=link(body, "wikiUrl", "applicationUrl", "url"),
        data=body,
        fault=False,
        good=event == "HealthRestored",
        matter=f"health {message}" if event.startswith("Health") else "",
    )


def _arr_part(row: Any) -> str:
    episode = number(row, "episodeNumber")
    code = f"S{number(row, 'seasonNumber'):02}E{episode:02}" if episode else ""
    return f"{code} {text(row, 'title')}".strip()


def _forge(event: str, body: Row) -> Item:
    home = link(body, "project.web_url", "repository.html_url", "run.repository.html_url")
    item = hooks.read_hook(home, event, body)
    if item is None:
        item = _push(body) if "ref" in body and "after" in body else _other(event, body)
    return replace(
        item,
        keys=[],
        title=f"{hooks.repository(body)}: {item.title}",
        url=item.url or home,
        author=text(body, "sender.login", "user.username", "user_username") or item.author,
        time=None,
        data=body,
    )


def _push(body: Row) -> Item:
    ref, commits = text(body, "ref"), rows(body.get("commits"))
    name = f"{'tag' if ref.startswith('refs/tags/') else 'branch'} {ref.split('/', 2)[-1]}"
    if not text(body, "after").strip("0"):
        title = f"Deleted {name}"
    elif not text(body, "before").strip("0"):
        title = f"New {name}"
    else:
        title = f"{'Force push' if body.get('forced') else 'Push'} to {name}"
    subjects = "\n".join(text(commit, "message").partition("\n")[0] for commit in commits)
    return Item([], title, subjects, link(body, "compare", "compare_url"))


def _other(event: str, body: Row) -> Item:
    subject: Row = next((body[name] for name in _SUBJECTS if isinstance(body.get(name), dict)), {})
    remark = body.get("comment") or body.get("review")
    index = number(subject, "number", "iid")
    words = [
        event.removesuffix(" Hook").replace("issues", "issue").replace("_", " ").capitalize(),
        f"#{index}" if index else "",
        text(body, "action", "object_attributes.action").replace("_", " "),
    ]
    title = " ".join(filter(None, words))
    if outcome := text(subject, "conclusion") or text(body, "review.state", "label.name"):
        title += f" ({outcome})"
    if name := text(subject, "title", "name", "tag_name", "head_branch"):
        title += f": {name}"
    return Item(
        [],
        title,
        text(remark, "body", "content") if remark else text(subject, "body", "description", "note"),
        link(remark, "html_url")
        or link(subject, "html_url")
        or link(body, "object_attributes.url"),
    )


def link(row: Any, *paths: str) -> str:
    for path in paths:
        scheme, _, rest = (link := text(row, path)).partition("://")
        if scheme in ("https", "http") and rest:  # a monitor without an address has "https://"
            return link
    return ""
