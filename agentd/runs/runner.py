"""Moves Runs on, one model call or one action at a time. Between moves a Run is only rows."""

import logging
from datetime import datetime

from agentd.core.errors import Unwritable
from agentd.gate.queries import current_mode
from agentd.gate.rows import Agent
from agentd.runs import endings, thinking, turns
from agentd.runs.queries import first_do_in_line, first_in_line
from agentd.runs.rows import Run
from agentd.store.tables import columns
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop
from agentd.worker import Worker

log = logging.getLogger(__name__)
MOST_DOING = 20  # Loops whose `do` moves at once; they never wait for a model's Run


class Runner(Worker):
    watches = (
        *columns(Run, "state", "due", "after"),
        *columns(Task, "paused"),
        *columns(Loop, "state"),
        *columns(Agent, "mode"),
    )

    def most_tasks(self) -> int:
        """How many Tasks move at once. Chat always does."""
        return self.runtime.settings.limits.parallel_runs

    async def step(self) -> datetime | None:
        db, now = self.runtime.db, self.runtime.now()
        if current_mode(db) == "killed":  # before any other read, which may meet damage
            for job in self.jobs.values():
                job.cancel()
        moving = [db.get(Run, id) for id in self.jobs]
        for run in moving:
            if run.state == "ended" and current_mode(db) != "killed":
                self.jobs[run.id].cancel()
        if current_mode(db) != "running":
            return None
        busy, most = {run.task for run in moving if not run.loop}, self.most_tasks()
        line = first_in_line(db, 2 * most + 2)
        for run in line:
            has_room = run.task is None or len(busy - {None}) < most
            if run.due and run.due <= now and run.task not in busy and has_room:
                busy.add(run.task)
                self.spawn(run.id, self._move(run))
        acting_loops, calls = (
            {run.loop for run in moving if run.loop},
            first_do_in_line(db, 2 * MOST_DOING),
        )
        for run in calls:
            if (
                run.due
                and run.due <= now
                and run.loop not in acting_loops
                and len(acting_loops) < MOST_DOING
            ):
                acting_loops.add(run.loop or 0)
                self.spawn(run.id, self._move(run))
        line += calls
        return min((run.due for run in line if run.due and run.due > now), default=None)

    async def _move(self, run: Run) -> None:
        runtime = self.runtime
        try:
            if run.loop:
                from agentd.runs import doing

                await doing.move(runtime, run)
            elif action := turns.next_action(runtime.db, run):
                from agentd.runs import acting

                await acting.act(runtime, run, action)
            else:
                await thinking.think(runtime, run)
        except Unwritable:
            raise  # the Run goes on when it can
        except Exception as error:
            if runtime.store.health.blamed(error) is not error:
                raise
            log.exception("Run %s crashed", run.id)
            async with runtime.store.write(run.id) as tx:
                why = f"agentd hit a fault of its own ({type(error).__name__}); see its log"
                endings.cut_short(runtime, tx, tx.get(Run, run.id), why)
