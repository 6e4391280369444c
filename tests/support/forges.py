"""A forge on loopback with one repository, team/app. It refuses what the real ones refuse, and
also any parameter that they would ignore."""

import hashlib
import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from aiohttp import web

from tests.support.web import Request, Site

KINDS = ("github", "gitea", "forgejo", "gitlab")
TOKEN, SECRET = "forge-token-0123", "hook-secret-4567"
DIFF = "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-old\n+new\n"
_PARAMETERS = {
    "github": {"page", "per_page", "state", "sort", "direction"},
    "gitea": {"page", "limit", "per_page", "state", "sort", "type", "since"},
    "gitlab": {"page", "per_page", "state", "order_by", "sort", "action"},
}


def iso(time):
    return time and f"{time:%Y-%m-%dT%H:%M:%SZ}"


def refusal(status, message, headers=None):
    return web.json_response({"message": message}, status=status, headers=headers)


class Forge(Site):
    """Its clock is its own, and each change takes a minute. Set `answer` to fail all requests."""

    def __init__(self, kind, storage):
        super().__init__()
        self.kind, self.storage, self.lab = kind, storage, kind == "gitlab"
        self.family = "gitea" if kind == "forgejo" else kind
        self.time, self.things, self.statuses = datetime(2027, 2, 1, tzinfo=UTC), [], []
        self.page_size, self.answer, self.headers, self.drop_answers = 50, None, {}, False
        self.base = {"github": "/api/v3", "gitea": "/api/v1", "gitlab": "/api/v4"}[self.family]
        self.root = self.base + ("/projects/team%2Fapp" if self.lab else "/repos/team/app")
        self.old_root, self.files = None, 1
        self.obeyed = []  # GitLab's quick actions

    @property
    def repo(self):
        return self.url("/team/app")

    def settings(self):
        return {"home": {"kind": self.kind, "url": self.url(""), "token": "env:FORGE_TOKEN"}}

    def add(self, what, title="", **fields):
        """`what` is release, issue, pull, comment or review (with `on`), or run."""
        thing = {"what": what, "id": len(self.things) + 1, "title": title, "body": ""}
        thing |= {"state": "open", "attempt": 1, "ended": None}
        self.things.append(self.change(thing, **fields))
        thing["created"] = self.time
        if what == "review":
            thing["on"]["updated"] = self.time
        return thing

    def change(self, thing, **fields):
        self.time += timedelta(minutes=1)
        if "state" in fields:
            thing["ended"] = None if fields["state"] == "open" else self.time
        thing.update(fields, updated=self.time)
        return thing

    def all(self, *whats):
        return [thing for thing in self.things if thing["what"] in whats]

    def hook(self, thing, secret=SECRET, repository="team/app"):
        """The headers and body of the webhook for the latest change to `thing`."""
        what, state, row = thing["what"], thing["state"], self._row(thing, full=True)
        if self.lab:
            name = {"pull": "merge_request", "comment": "note", "run": "pipeline"}.get(what, what)
            row = {
                key: value.replace("T", " ").replace(".250Z", " UTC")
                if value and key.endswith("_at")
                else value
                for key, value in row.items()
                if key not in ("closed_at", "merged_at", "author", "web_url", "body")
            }
            row["action"] = {"open": "open", "closed": "close", "merged": "merge"}.get(state)
            row["url"] = self._link(thing)
            if what == "comment":
                row |= {"action": "create", "note": thing["body"]}
            body = {"object_attributes": row}
            if what == "release":
                body = row | {"action": "create", "id": 9, "tag": row.pop("tag_name")}
            body |= {"object_kind": name, "user": {"username": "dev"}}
            body["project"] = {"path_with_namespace": repository, "web_url": self.repo}
            headers = {"X-Gitlab-Event": f"{name.title()} Hook", "X-Gitlab-Token": secret}
            return headers | {"Content-Type": "application/json"}, json.dumps(body).encode()
        change = "opened" if state == "open" else "closed"
        event, field, action = {
            "release": ("release", "release", "published"),
            "issue": ("issues", "issue", change),
            "pull": ("pull_request", "pull_request", change),
            "comment": ("issue_comment", "comment", "created"),
            "review": ("pull_request_review", "review", "submitted"),
            "run": ("action_run_failure", "run", "failure")
            if self.kind == "forgejo"
            else ("workflow_run", "workflow_run", "completed"),
        }[what]
        home = {"repository": {"full_name": repository, "html_url": self.repo}}
        content = {"run": row | home} if field == "run" else {field: row} | home
        if what == "review":
            content["pull_request"], row["state"] = self._row(thing["on"]), state.lower()
        body = json.dumps(content | {"action": action}).encode()
        mac = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {f"X-{self.kind}-Event": event, "Content-Type": "application/json"}
        if self.kind == "github":
            return headers | {"X-Hub-Signature-256": f"sha256={mac}"}, body
        return headers | {f"X-{self.kind}-Signature": mac}, body

    def _link(self, thing):
        if thing["what"] == "comment":
            return f"{self._link(thing['on'])}#comment-{thing['id']}"
        place = "merge_requests" if self.lab and thing["what"] == "pull" else f"{thing['what']}s"
        return f"{self.repo}/{'-/' * self.lab}{place}/{thing['id']}"

    def _row(self, thing, full=False):
        what, state, index = thing["what"], thing["state"], thing["id"]
        created, updated, ended = (
            thing[name] and iso(thing[name]).replace("Z", ".250Z" if self.lab else "Z")
            for name in ("created", "updated", "ended")
        )
        row = {"id": index, "created_at": created, "updated_at": updated}
        if self.lab:
            row |= {"web_url": self._link(thing), "author": {"username": "dev"}}
        else:
            row |= {"html_url": self._link(thing), "user": {"login": "dev"}}
        row["description" if self.lab and what != "comment" else "body"] = thing["body"]
        if what == "release":
            row |= {"tag_name": thing["title"], "name": None}
            if self.lab:
                return {k: v for k, v in row.items() if k != "id"} | {"released_at": created}
            return row | {"draft": state == "draft", "published_at": updated}
        if what == "review":
            del row["created_at"], row["updated_at"]
            return (
                row | {"state": state} | ({} if state == "PENDING" else {"submitted_at": created})
            )
        if what == "comment" and self.lab:
            noun = "Issue" if thing["on"]["what"] == "issue" else "MergeRequest"
            del row["web_url"]
            return row | {"noteable_type": noun, "noteable_iid": thing["on"]["id"]}
        if what == "run":
            if self.lab:
                status = {"open": "running", "failure": "failed"}.get(state, state)
                row |= {"status": status, "ref": "main"}
                return row | (
                    {"finished_at": ended, "yaml_errors": thing.get("yaml_errors")} if full else {}
                )
            if self.kind == "forgejo":
                row = {"id": index, "html_url": row["html_url"], "created": created}
                row |= {"status": "running" if state == "open" else state, "prettyref": "main"}
                return row | {"stopped": ended or "1970-01-01T00:00:00Z", "workflow_id": "ci.yml"}
            row |= {"status": "completed" if ended else "in_progress", "head_branch": "main"}
            row |= {"conclusion": ended and state, "path": "ci.yml@refs/heads/main"}
            if self.kind == "github":
                return row | {"run_attempt": thing["attempt"]}
            del row["created_at"], row["updated_at"]
            return row | {"started_at": created, "completed_at": ended or "1970-01-01T00:00:00Z"}
        if branch := thing.get("branch"):
            row |= {"source_branch": branch} if self.lab else {"head": {"ref": branch}}
        if what != "comment":
            row |= {"iid" if self.lab else "number": index, "title": thing["title"]}
            row |= {"closed_at": ended, "merged_at": ended if state == "merged" else None}
            names = {"open": "opened"} if self.lab else {"merged": "closed"}
            row |= {"state": names.get(state, state)}
        return row

    async def _answer(self, request):
        if not request.path.startswith("/api/"):
            return await super()._answer(request)
        body = await request.read()
        self.requests.append(
            Request(request.method, request.path, request.query, request.headers, body)
        )
        response = self.answer() if self.answer else self._route(request, body)
        if self.drop_answers and request.method == "POST":
            response = refusal(502, "Bad gateway")
        response.headers.update({"Date": format_datetime(self.time, usegmt=True), **self.headers})
        self.statuses.append(response.status)
        return response

    def _route(self, request, body):
        header, value = {
            "github": ("Authorization", f"Bearer {TOKEN}"),
            "gitea": ("Authorization", f"token {TOKEN}"),
            "gitlab": ("PRIVATE-TOKEN", TOKEN),
        }[self.family]
        path = request.rel_url.raw_path
        if request.headers.get(header, value) != value:
            return refusal(401, "Bad credentials")
        if self.old_root and path.startswith(self.old_root):
            to = request.raw_path.replace(self.old_root, self.root)
            if request.method != "GET" and self.lab:
                return refusal(405, "Non GET methods are not allowed for moved projects")
            status = 307 if request.method != "GET" and self.kind == "github" else 301
            return refusal(status, "Moved Permanently", {"Location": self.url(to)})
        if header not in request.headers or not f"{path}/".startswith(self.root + "/"):
            return refusal(404, "Not Found")
        if self.kind == "github" and "X-GitHub-Api-Version" not in request.headers:
            return refusal(400, "no API version")
        if unknown := set(request.query) - _PARAMETERS[self.family]:
            return refusal(400, f"unknown parameters {unknown}")
        path = path.removeprefix(self.root)
        index = int(found[1]) if (found := re.search(r"/(\d+)(?=[/.]|$)", path)) else 0
        thing = next((thing for thing in self.things if thing["id"] == index), None)
        if index and not thing:
            return refusal(404, "Not Found")
        route = re.sub(r"/(\d+|[0-9a-f]{40})(?=[/.]|$)", "/N", path)
        if request.method == "GET":
            return self._get(request, route, thing)
        if request.content_type != "application/json":
            return refusal(415, "send JSON")
        return self._post(route, thing, json.loads(body))

    def _is_comments(self, route, thing):
        if not self.lab:
            return route == "/issues/N/comments"
        return thing and route == f"/{self._link(thing).split('/')[-2]}/N/notes"

    def _get(self, request, route, thing):
        query, lab, hub = request.query, self.lab, self.kind == "github"
        runs = "/pipelines" if lab else "/actions/runs"
        lists = {"/releases": "release", "/issues": "issue", runs: "run"}
        lists |= {"/merge_requests": "pull", "/events": "comment"} if lab else {"/pulls": "pull"}
        lists |= {} if lab else {"/issues/comments": "comment"}
        if not route:
            return web.json_response({"id": 7})
        if what := lists.get(route):
            mixed = what == "issue" and not lab and query.get("type") != "issues"
            things = self.all(what, "pull" if mixed else what)
            if what in ("issue", "pull") and not lab and query.get("state") != "all":
                things = [thing for thing in things if thing["state"] == "open"]
            things = [thing for thing in things if iso(thing["updated"]) >= query.get("since", "")]
            things = [thing for thing in things if "parent" not in thing]
            order = query.get("order_by" if lab else "sort")
            if order == {"github": "updated", "gitlab": "updated_at"}.get(
                self.kind, "recentupdate"
            ):
                things.sort(key=lambda thing: thing["updated"])
            if what != "comment" or lab or query.get("direction") == "desc":
                things.reverse()
            rows = [
                self._row(t) | ({"pull_request": {"url": "x"}} if t["what"] != what else {})
                for t in things
            ]
            if route == "/events":
                rows = [{"created_at": row["created_at"], "note": row} for row in rows]
            return self._list(request, rows, "workflow_runs" if route == "/actions/runs" else "")
        if route == "/pulls/comments" and hub:
            return self._list(request, [])
        if self._is_comments(route, thing) or (hub and route == "/pulls/N/reviews"):
            said = self.all("review" if route.endswith("reviews") else "comment")
            return self._list(request, [self._row(one) for one in said if one["on"] is thing])
        if lab and route == "/pipelines/N/bridges":
            children = [run for run in self.things if run.get("parent") is thing]
            return self._list(request, list(map(self._bridge, children)))
        if route == f"{runs}/N":
            return web.json_response(self._row(thing, full=True))
        if route == f"{runs}/N/jobs":
            return self._list(request, self._jobs(thing), "" if lab else "jobs")
        if route == ("/jobs/N/trace" if lab else "/actions/jobs/N/logs"):
            if hub:
                location = self.storage.serve("/log", thing["log"])
                return web.Response(status=302, headers={"Location": location})
            return web.Response(text=thing["log"])
        if lab and route in ("/merge_requests/N/diffs", "/repository/commits/N/diff"):
            file = {"old_path": "app.py", "new_path": "app.py", "diff": DIFF.split("\n", 2)[2]}
            return self._list(request, [file])
        if hub and route in ("/pulls/N", "/pulls/N/files", "/commits/N"):
            if request.headers["Accept"] == "application/vnd.github.diff":
                too_large = refusal(406, "the diff exceeded the maximum number of files (300)")
                return too_large if self.files > 300 else web.Response(text=DIFF)
            patch = DIFF.split("\n", 2)[2].rstrip()
            files = [{"filename": f"{n}.py", "patch": patch} for n in range(self.files)]
            if route == "/pulls/N":
                return web.json_response({})
            return self._list(request, files, "files" if route == "/commits/N" else "")
        if self.family == "gitea" and route in ("/pulls/N.diff", "/git/commits/N.diff"):
            return web.Response(text=DIFF)
        return refusal(404, "Not Found")

    def _jobs(self, run):
        """A run's `jobs` are names, results and ids. Only the id of a run has a log."""
        usual = [("lint", "success", 999), ("test", "failure", run["id"])]
        field, words = "conclusion", {}
        if self.lab:
            field, words = "status", {"failure": "failed", "cancelled": "canceled"}
        return [
            {"id": index, "name": name, field: words.get(result, result)}
            for name, result, index in run.get("jobs", usual)
        ]

    def _bridge(self, child):
        downstream = self._row(child) | {"project_id": child.get("project", 7)}
        row = {"name": "deploy", "status": downstream["status"], "pipeline": {"project_id": 7}}
        return row | {"downstream_pipeline": downstream}

    def _post(self, route, thing, content):
        rerun = {"github": "/actions/runs/N/rerun-failed-jobs", "gitlab": "/pipelines/N/retry"}
        if self._is_comments(route, thing):
            made = self.add("comment", on=thing, body=content["body"])
        elif route == rerun.get(self.kind, "/actions/runs/N/rerun"):
            if not self.lab or any(job["status"] != "success" for job in self._jobs(thing)):
                self.change(thing, state="open", attempt=thing["attempt"] + 1)
            return web.json_response(self._row(thing, full=True) if self.lab else {}, status=201)
        elif route == ("/merge_requests" if self.lab else "/pulls"):
            names = "source_branch target_branch description" if self.lab else "head base body"
            head, base, body = (content[name] for name in names.split())
            if any(pull.get("branches") == (head, base) for pull in self.all("pull")):
                return refusal(422 if self.kind == "github" else 409, "it already exists")
            made = self.add("pull", content["title"], body=body, branches=(head, base))
        else:
            return refusal(404, "Not Found")
        if self.lab:
            self.obeyed += re.findall(r"(?m)^/(\w+)(?: .*|\s*)$", made["body"].replace("\r", ""))
        return web.json_response(self._row(made), status=201)

    def _list(self, request, rows, field=""):
        asked = request.query.get("limit" if self.family == "gitea" else "per_page", 30)
        size, page = min(int(asked), self.page_size), int(request.query.get("page", 1))
        shown, headers = rows[(page - 1) * size : page * size], {}
        body = json.dumps({"total_count": len(rows), field: shown} if field else shown)
        if page * size < len(rows) and not (field and self.family == "gitea"):
            headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
        if self.family != "gitea":
            headers["ETag"] = f'W/"{hashlib.sha256(body.encode()).hexdigest()}"'
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return web.Response(status=304, headers=headers)
        return web.Response(text=body, content_type="application/json", headers=headers)
