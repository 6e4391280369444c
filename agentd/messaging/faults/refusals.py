"""Webhooks that could not be stored. They are counted in memory, for the word that it is over."""

from collections import Counter
from datetime import datetime

from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.support.text import plural
from agentd.watch import silence
from agentd.watch.queries import loop_at_hook

MOST_NAMED = 10


class Refusals:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._latest: dict[str, datetime] = {}  # by hook, until its silence has been put off

    def note(self, hook: str, count: int) -> None:
        """No check is stored before the debt is, so none can take the sender for silent."""

        def excuse(tx: Tx) -> None:
            if loop := loop_at_hook(tx, hook):
                silence.excuse(tx, loop, self._latest[hook])

        def paid() -> None:
            del self._latest[hook]

        if hook not in self._latest:
            self._runtime.store.owe(excuse, paid)
        self._latest[hook] = self._runtime.now()
        self._runtime.refused[hook] += count


def told(db: Db, refused: Counter[str]) -> str:
    loops = ((loop_at_hook(db, hook), count) for hook, count in refused.most_common())
    named = [f"{count} for {loop.name}" for loop, count in loops if loop]
    if not named:
        return "A webhook that was refused must be sent again."
    if more := len(named[MOST_NAMED:]):
        named[MOST_NAMED:] = [f"and some for {plural(more, 'other Loop')}"]
    return f"It refused webhooks, which must be sent again: {', '.join(named)}."
