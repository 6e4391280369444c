"""Logs and diffs, cut to what the model needs."""

import re

from connectors.forges.client import Client
from connectors.forges.dialects import DIALECTS
from connectors.forges.events import FAILURES
from connectors.rows import Row, number, text

MOST_JOBS = 3
MAX_LOG = 32 * 2**20
# Colours, GitLab's section marks and the time at the start of each line.
_NOISE = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|section_(start|end):\d+:\S*|^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE
)


async def failed_logs(client: Client, run: int, job: str, lines: int) -> str:
    dialect = DIALECTS[client.project.forge.kind]
    failed = [
        row
        async for row in client.each(dialect.jobs.format(run=run), "jobs")
        if text(row, "conclusion", "status") in FAILURES
    ]
    failed.sort(key=lambda row: bool(row.get("allow_failure")))
    parts = [f"Failed jobs: {', '.join(text(row, 'name') for row in failed) or 'none'}."]
    for row in [row for row in failed if job in ("", text(row, "name"))][:MOST_JOBS]:
        log = await client.get(dialect.log.format(job=number(row, "id")), limit=MAX_LOG)
        parts.append(f"== {text(row, 'name')} ==\n{_ending(log, lines)}")
    return "\n".join(parts)


async def diff(client: Client, pull: int | None, sha: str | None) -> str:
    kind = client.project.forge.kind
    dialect = DIALECTS[kind]
    path = dialect.pull_diff.format(number=pull) if pull else dialect.commit_diff.format(sha=sha)
    if kind == "gitlab":
        return "".join([_file_diff(row) async for row in client.each(f"{path}?per_page=30")])
    return await client.get(path, "application/vnd.github.diff" if kind == "github" else "*/*")


def _ending(log: str, lines: int) -> str:
    """The lines up to the last error. What follows that is the runner cleaning up."""
    before, error, after = log.rpartition("##[error]")
    log = before + error + after.partition("\n")[0] if error else log
    return "\n".join(_NOISE.sub("", log[-lines * 300 :]).strip().splitlines()[-lines:])


def _file_diff(row: Row) -> str:
    change = text(row, "diff") or "[no text: empty, binary or too large]\n"
    return f"--- a/{text(row, 'old_path')}\n+++ b/{text(row, 'new_path')}\n{change}"
