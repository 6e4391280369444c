"""Reading and writing the owner's calendars."""

from pydantic import Field

from agentd.calendars.accounts import connector
from agentd.calendars.contract import Plan, Wish
from agentd.core.effects import Need, Target
from agentd.core.settings import Settings
from agentd.core.tools import Tool
from agentd.devices.files import digest
from agentd.gate import undo
from agentd.tools.scope import Scope


class ReadCalendar(Tool[Scope]):
    """List or search the owner's appointments."""

    tool = "read_calendar"

    period: str = Field(
        "",
        max_length=100,
        description="tomorrow, next week, 14d, DATE..DATE; default 7d, or with words a year",
    )
    words: str = Field("", max_length=200, description="that it must have")
    calendar: str = Field("", max_length=300, description="default all")

    @classmethod
    def available(cls, settings: Settings) -> bool:
        return bool(settings.calendars)

    async def assess(self, call: Scope) -> Need:
        return Need("read", "Read the calendar")

    async def perform(self, call: Scope) -> str:
        return await connector().listing(call.services, self.calendar, self.period, self.words)


class WriteCalendar(Wish, Tool[Scope]):
    """Add, change or cancel an appointment. It names clashes.

    A change keeps what you leave out: a move keeps the length, and with a date alone the time.
    """

    tool = "write_calendar"
    on_demand = True

    _plan: Plan

    @classmethod
    def available(cls, settings: Settings) -> bool:
        return any(account.password for account in settings.calendars.values())

    async def assess(self, call: Scope) -> Need:
        wish = Wish(**self.model_dump())
        plan = await connector().plan(call.services, wish, call.key, call.action().created)
        self._plan, edit = plan, plan.writes[-1].edit
        return Need(
            "change",
            plan.summary,
            plan.detail,
            (Target("calendar", edit.account),),
            always_ask=plan.involves_others,
            state=digest(f"{edit.url} {edit.before}".encode()),
        )

    async def perform(self, call: Scope) -> str:
        await undo.keep_events(call.runtime, call.action(), self._plan.writes)
        await connector().write(call.services, self._plan)
        return self._plan.result

    async def reconcile(self, call: Scope) -> bool | None:
        """The edits are kept before they are sent, so without any nothing was sent."""
        edits = await undo.kept_events(call.runtime, call.action())
        return await connector().is_written(call.services, edits) if edits else False
