"""The model's tool for the few settings that chat can change."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from agentd.config import preferences
from agentd.config.preferences import Preference
from agentd.core.effects import Need
from agentd.core.errors import Conflict, Invalid
from agentd.core.tools import Tool
from agentd.gate.queries import adjustment_of
from agentd.gate.rows import Adjustment
from agentd.maintenance import adjusting
from agentd.messaging import routing
from agentd.messaging.rows import ChatMessage
from agentd.models import budget
from agentd.runs import taint
from agentd.tools.scope import Scope
from agentd.watch.queries import live_loops

MOST_NAMED = 20  # Loops


def _as_line(value: object) -> object:
    """A model may well write a number or a list as one."""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value) if isinstance(value, int | float) else value


class Configure(Tool[Scope]):
    """Set or list settings."""

    tool = "configure"
    on_demand = True
    result_source = "own"

    name: preferences.Name | None = Field(None, description="none: list them")
    value: Annotated[str, BeforeValidator(_as_line)] | None = Field(
        None, description="22-7; 8,18; a route's channels; none"
    )
    tag: str = Field("", description="route only its Loops")

    async def assess(self, call: Scope) -> Need:
        if self.value is None:
            return Need("read", "List the settings")
        plan = self._plan(call)
        why = _why_it_asks(call, plan) if plan.changes else ""
        return Need("authority" if why else "own", plan.summary, why, state=plan.values[0])

    async def perform(self, call: Scope) -> str:
        runtime = call.runtime
        if self.value is None:
            listed = preferences.listed(runtime.settings)
            return "\n".join(f"{each.label}: {each.shown(runtime.settings)}" for each in listed)
        plan, action = self._plan(call), call.action()
        if plan.changes:
            (name, tag), (before, after) = plan.preference, plan.values
            kept = Adjustment(action=action.id, name=name, tag=tag, before=before, after=after)
            async with runtime.store.write(action.id) as tx:
                tx.add(kept, "kept for undo")  # first, so that a crash cannot lose the old value
        await adjusting.carry_out(runtime, plan, action.id)
        return " ".join([f"Done: {plan.summary}.", *_caveats(call, plan)])

    async def reconcile(self, call: Scope) -> bool | None:
        plan = self._plan(call)
        if plan.changes or not adjustment_of(call.runtime.db, call.action().id):
            return False
        await adjusting.carry_out(call.runtime, plan)  # it is written, but may not be in use yet
        return True

    async def undo(self, call: Scope) -> str:
        if not (kept := adjustment_of(call.runtime.db, call.action().id)):
            raise Conflict("that call changed no setting")
        preference = Preference(kept.name, kept.tag)
        back = adjusting.plan(call.runtime, preference, kept.before)
        if back.values[0] not in (kept.after, kept.before):
            raise Conflict(f"{preference.label} has changed since, and was left as it is")
        await adjusting.carry_out(call.runtime, back)
        return f"Put {preference.label} back to {preference.shown(back.new)}"

    def _plan(self, call: Scope) -> adjusting.Plan:
        if not self.name:
            raise Invalid("name: say which setting gets this value")
        return adjusting.plan(call.runtime, Preference.of(self.name, self.tag), self.value or "")


def _why_it_asks(call: Scope, plan: adjusting.Plan) -> str:
    preference, new = plan.preference, plan.new
    if plan.raises_cap:
        return "More may then be spent on every day from now on."
    if preference.tags:
        # Taking a route out hands its alerts to a later one.
        later = [name for route in new.routes for name in route.to]
        names = preference.parsed(plan.values[1]) or later
        if guests := routing.guests(new, names):
            return (
                f"Someone else ({', '.join(guests)}) may then get those alerts, of later Loops too."
            )
    if call.run.taint and not (_delays_nothing(call, plan) or _is_the_owners_wish(call, plan)):
        return "This can delay or divert alerts, and outside text was in the conversation."
    return ""


def _delays_nothing(call: Scope, plan: adjusting.Plan) -> bool:
    if plan.preference.key != "budget":
        return plan.only_hastens
    day = budget.today(call.runtime.db, plan.new, call.runtime.now())
    return not day.spent.reaches(day.cap)  # else the lower cap stops the judge at once


def _is_the_owners_wish(call: Scope, plan: adjusting.Plan) -> bool:
    from agentd.maintenance import wishes

    db = call.runtime.db
    if call.task or not (said := db.maybe(ChatMessage, call.run.message)):
        return False
    if plan.preference.name == "route" and not taint.is_only_inherited(db, call.run):
        return False
    return wishes.bear_out(said.text, plan)


def _caveats(call: Scope, plan: adjusting.Plan) -> list[str]:
    """Where it may not do what the owner expects."""
    preference, is_set = plan.preference, bool(plan.values[1])
    if preference.name in ("quiet_hours", "digest") and is_set:
        holds = [preferences.DIGEST_HOLDS] if preference.name == "digest" else []
        return [*holds, "Urgent alerts and the owner's reminders still come at once."]
    if preference.name == "timezone":
        return ["Quiet hours, digests and repeating schedules follow it until it is changed back."]
    if preference.name != "route":
        return []
    if not is_set and any(preference.tag in route.tags for route in plan.new.routes):
        return ["A route of several tags still takes these; give this tag channels of its own."]
    loops = live_loops(call.runtime.db, 10_000)
    if preference.tags:
        if not (loops := [loop for loop in loops if preference.tag in loop.tags]):
            return ["No Loop has that tag yet; change_loop sets `tags`."]
    elif preference.tag:
        return []
    others = "Approvals, faults, urgent messages and tags keep their own routes."
    caveats = [] if preference.tags else [others]
    if own := [loop.name for loop in loops if loop.to]:
        caveats.append(f"These Loops keep their own `to`: {', '.join(own[:MOST_NAMED])}.")
    return caveats
