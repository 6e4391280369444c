"""The scratch home of one trial: the real Runs and judge, with no way out but the model."""

import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from agentd import daemon
from agentd.config.home import Home
from agentd.core.errors import AgentdError, Permanent, Transient
from agentd.core.http import Response
from agentd.core.settings import ModelSettings, Settings
from agentd.messaging import alarms
from agentd.messaging.queries import alarms_matching
from agentd.messaging.rows import Alarm
from agentd.models import budget
from agentd.runs.queries import any_run_may_move
from agentd.runs.rows import Run
from agentd.runs.runner import Runner
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.store.tables import columns
from agentd.support.clock import SystemClock
from agentd.watch.dispatcher import Dispatcher
from agentd.watch.judging.judge import Judge
from agentd.watch.rows import Loop

OPENING = datetime.fromisoformat("2027-03-01T09:00+01:00")  # a Monday
_SETTINGS = {
    "timezone": "Europe/Berlin",
    # Its password is missing, so no connection is ever opened.
    "mail": {
        "work": {
            "address": "me@home.example",
            "imap": "imaps://mail.home.example",
            "smtp": "smtps://mail.home.example",
            "password": "file:/dev/null",
        }
    },
    "limits": {"run_steps": 6},
}


class _Clock(SystemClock):
    """Runs from `OPENING`, so that "tomorrow" has one right answer."""

    def __init__(self) -> None:
        super().__init__()
        self._offset = OPENING - super().now()

    def now(self) -> datetime:
        return super().now() + self._offset


class _Web:
    """Implements `Http` with a case's own pages."""

    def __init__(self, pages: Mapping[str, str]) -> None:
        self._pages = pages

    async def request(self, url: str, **_: Any) -> Response:
        found = url in self._pages
        return Response(200 if found else 404, {}, self._pages.get(url, "").encode(), url)

    async def resolve(self, host: str) -> list[str]:
        raise Transient(f"{host} is not answering now")


class ChatRunner(Runner):
    """Starts no Task, for a case that grades only how it was set up."""

    def most_tasks(self) -> int:
        return 0


@asynccontextmanager
async def stage(
    models: Mapping[str, ModelSettings], pages: Mapping[str, str], runner: type[Runner]
) -> AsyncIterator[Runtime]:
    settings = Settings.model_validate(_SETTINGS | {"models": models})
    with tempfile.TemporaryDirectory(prefix="agentd-eval-") as folder:
        home = Home(Path(folder))
        async with daemon.opened(home, settings, _Clock(), lambda _: _Web(pages)) as runtime:
            runtime.workers = [worker(runtime) for worker in (Judge, Dispatcher, runner)]
            async with daemon.at_work(runtime):
                yield runtime


def elapsed(now: datetime) -> timedelta:
    return now - OPENING


def working(db: Db) -> bool:
    return any_run_may_move(db)


def failing(runtime: Runtime) -> list[AgentdError]:
    return [route.error for route in runtime.routes.values() if route.error]


def require_model(runtime: Runtime) -> None:
    """An outage or a spent cap says nothing of the model's skill, so it ends the evaluation."""
    for key in (alarms.of_model("*"), f"{budget.ALARM}*"):
        for alarm in alarms_matching(runtime.db, key):
            raise Permanent(f"the evaluation cannot go on: {[*failing(runtime), alarm.text][0]}")


async def until(runtime: Runtime, condition: Callable[[], object]) -> None:
    with runtime.store.hints.of(
        (*columns(Alarm), *columns(Run, "state"), *columns(Loop, "judge_at", "release_at"))
    ) as hint:
        while True:
            require_model(runtime)
            if condition():
                return
            await hint.wait()
            hint.clear()
