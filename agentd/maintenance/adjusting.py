"""Changing a preference while the daemon runs. config.toml stays the one place that holds it."""

import asyncio
import os
from functools import partial
from typing import NamedTuple

from agentd.config import editing
from agentd.config.attention import minutes_in, parse_hour
from agentd.config.loading import load_settings
from agentd.config.preferences import Preference
from agentd.core.errors import BadConfig, Conflict, Invalid
from agentd.core.settings import Settings
from agentd.messaging import alarms, channels, routing
from agentd.messaging.queries import weigh_held_again
from agentd.models import budget
from agentd.runs import lifecycle
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.watch.drafts import reword_schedules
from agentd.watch.queries import failing_loops, live_loops_of_kind

# The kinds of Loop that depend on a key. A check shows a mistake, and works out the next time.
_CHECKED_AGAIN = {
    "timezone": ("schedule", "calendar"),
    "mail": ("inbox",),
    "calendars": ("calendar",),
    "forges": ("repo",),
}


class Plan(NamedTuple):
    preference: Preference
    old: Settings
    new: Settings
    change: editing.Change

    @property
    def values(self) -> tuple[str, str]:
        return self.preference.value(self.old), self.preference.value(self.new)

    @property
    def changes(self) -> bool:
        return self.values[0] != self.values[1] or self.old.routes != self.new.routes

    @property
    def summary(self) -> str:
        old, new = map(self.preference.shown, (self.old, self.new))
        if old == new:
            return f"Keep {self.preference.label} at {new}"
        return f"Change {self.preference.label} from {old} to {new}"

    @property
    def raises_cap(self) -> bool:
        old, new = self.old.budget, self.new.budget
        return new.daily_usd > old.daily_usd or new.daily_tokens > old.daily_tokens

    @property
    def only_hastens(self) -> bool:
        """Whether alerts can only come sooner for it."""
        old, new = self.old.attention, self.new.attention
        match self.preference.name:
            case "quiet_hours":
                return minutes_in(new.quiet_hours) <= minutes_in(old.quiet_hours)
            case "digest":  # with none, nothing waits
                before, after = ({*map(parse_hour, each.digest)} for each in (old, new))
                return not after or (bool(before) and before <= after)
            case "daily_interruptions":
                return new.daily_interruptions >= old.daily_interruptions
        return False


def plan(runtime: Runtime, preference: Preference, text: str) -> Plan:
    """Raises unless the change can be made."""
    from agentd.config.rewriting import with_value  # tomlkit is seldom needed

    old = in_file(runtime)
    try:
        value = preference.parsed(text)
    except Invalid as error:
        raise Invalid(f"value: {error}") from None
    if preference.name == "route" and value:
        routing.check(old, "value", value)
        if not preference.tags and (guests := routing.guests(old, value)):
            raise Invalid(
                f"{guests[0]} is a guest's, and gets only Loops' alerts; give their `tag`"
            )
    change = partial(with_value, preference=preference, value=value)
    return Plan(preference, old, editing.tried(runtime.home, change), change)


def in_file(runtime: Runtime) -> Settings:
    """What config.toml holds. Raises unless it can be changed."""
    file = runtime.home.config.resolve()
    if not file.exists():
        if runtime.settings != Settings():
            raise Conflict("config.toml is gone; put it back on the server first")
    elif not (file.stat().st_mode & 0o200 and os.access(file, os.W_OK)):
        raise Conflict("config.toml is read-only; change the setting where that file is kept")
    try:
        return load_settings(runtime.home.config)
    except BadConfig as error:
        mistake = str(error).replace(f"{runtime.home.config}, ", "")
        raise Conflict(
            f"config.toml has a mistake to mend on the server first: {mistake}"
        ) from None


async def carry_out(runtime: Runtime, plan: Plan, cause: int | None = None) -> None:
    """It may be repeated."""
    await carry_out_all(runtime, [plan], cause)


async def carry_out_all(runtime: Runtime, plans: list[Plan], cause: int | None = None) -> None:
    """The file is written once, so it gets all of them or none."""

    def change(text: str) -> str:
        for each in changing:
            text = each.change(text)
        return text

    saved = plans[0].old
    if changing := [each for each in plans if each.changes]:
        try:
            saved = await asyncio.to_thread(editing.save, runtime.home, change)
        except OSError as error:
            why = f"config.toml cannot be written ({error.strerror})"
            raise Conflict(f"{why}; change the setting where that file is kept") from None
    keys = [each.preference.key for each in plans]
    runtime.settings = runtime.settings.model_copy(
        update={key: getattr(saved, key) for key in keys}
    )
    async with runtime.store.write(cause) as tx:
        try_again(runtime, tx, keys)


def try_again(runtime: Runtime, tx: Tx, changed: list[str]) -> None:
    """These top-level keys have changed, so whatever waited or failed may now go on."""
    runtime.routes.forgive()
    if "budget" in changed and not budget.today(tx, runtime.settings, tx.now).reached:
        alarms.clear(tx, budget.ALARM)
        alarms.clear(tx, budget.JUDGE_ALARM)
    lifecycle.retry_delayed(tx)
    channels.register(tx, runtime.settings)
    for loop in failing_loops(tx):
        tx.set(loop, next_check=tx.now)
    for kind in (kind for key in changed for kind in _CHECKED_AGAIN.get(key, ())):
        for loop in live_loops_of_kind(tx, kind):
            if loop.next_check:
                tx.set(loop, next_check=tx.now)
    if "timezone" in changed:
        reword_schedules(runtime, tx)
    if {"timezone", "attention"} & set(changed):
        weigh_held_again(tx)
    tx.changed.update(column for worker in runtime.workers for column in worker.watches)
