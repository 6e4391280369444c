"""The daily cap: in dollars, and in tokens for calls whose price is unknown."""

from datetime import datetime, time, timedelta
from typing import Literal, NamedTuple

from agentd.core.errors import AgentdError
from agentd.core.messages import Message
from agentd.core.settings import Settings
from agentd.messaging import alarms, phone
from agentd.models.queries import cost_on, extensions_on
from agentd.models.rows import Extension, Purse
from agentd.runs import lifecycle
from agentd.store.db import Db, Tx

ALARM, JUDGE_ALARM = "budget", "budget:judge"


class OverBudget(AgentdError):
    code, status = "over_budget", 429

    def __init__(self, message: str, resets: datetime) -> None:
        super().__init__(message)
        self.resets = resets


class Amount(NamedTuple):
    usd: float
    tokens: int

    def reaches(self, cap: "Amount") -> bool:
        return self.usd >= cap.usd or self.tokens >= cap.tokens


class Day(NamedTuple):
    spent: Amount
    cap: Amount
    apart: Amount  # from the reserve for chat, and from allowances
    start: datetime
    resets: datetime

    @property
    def reached(self) -> Literal["usd", "tokens"] | None:
        if self.spent.usd >= self.cap.usd:
            return "usd"
        return "tokens" if self.spent.tokens >= self.cap.tokens else None


def today(db: Db, settings: Settings, now: datetime) -> Day:
    zone, budget = settings.zone, settings.budget
    start = datetime.combine(now.astimezone(zone), time(), zone)

    more = extensions_on(db, start)
    cap = Amount(
        budget.daily_usd + sum(extension.usd for extension in more),
        budget.daily_tokens + sum(extension.tokens for extension in more),
    )
    spent, apart = _spent(db, start, "cap"), _spent(db, start, "reserve", "allowance")
    return Day(spent, cap, apart, start, start + timedelta(days=1))


def _spent(db: Db, start: datetime, *purses: Purse, role: str | None = None) -> Amount:
    cost = cost_on(db, start, *purses, role=role)
    return Amount(cost.usd, int(cost.unpriced))


def has_reserve(db: Db, settings: Settings, day: Day) -> bool:
    """Whether chat can go on past the cap."""
    reserve = Amount(settings.budget.reserve_usd, settings.budget.reserve_tokens)
    return not _spent(db, day.start, "reserve").reaches(reserve)


def purse(tx: Tx, settings: Settings, role: str, chat: bool = False) -> Purse | OverBudget:
    """What pays for the next call. A refusal is returned, so that its alarm gets committed."""
    day, budget = today(tx, settings, tx.now), settings.budget

    def refusal(alarm: str, why: str, chatting: str = "") -> OverBudget:
        how = "To go on now, say /extend in chat, or run `agentd budget extend`."
        text = f"{why} until {settings.local(day.resets)}.{chatting} {how}"
        alarms.sound(tx, alarm, Message(plain=text, buttons=[phone.EXTEND]), expires=day.resets)
        return OverBudget(text, day.resets)

    if day.reached:
        cap = f"${day.cap.usd:.2f}" if day.reached == "usd" else f"{day.cap.tokens:,} tokens"
        may_chat = has_reserve(tx, settings, day)
        over = refusal(
            ALARM,
            f"Today's cap of {cap} is reached. Loops keep watching; work waits",
            " Chat goes on from a small reserve." if may_chat else " Chat has no reserve left.",
        )
        return "reserve" if chat and may_chat else over
    # A flood at one source must leave something for the work itself.
    share = Amount(day.cap.usd * budget.judge_share, int(day.cap.tokens * budget.judge_share))
    if role == "judge" and _spent(tx, day.start, "cap", role="judge").reaches(share):
        return refusal(JUDGE_ALARM, "The judge has used its share of today's cap. Its events wait")
    return "cap"


def extend(tx: Tx, settings: Settings, usd: float | None = None, tokens: int | None = None) -> None:
    """Raise today's cap. With no amount, add one more day's worth.

    Where that would leave the cap reached, what was overspent is added too.
    """
    if usd is None and tokens is None:
        usd, tokens = settings.budget.daily_usd, settings.budget.daily_tokens
        day = today(tx, settings, tx.now)
        if 0 < usd <= day.spent.usd - day.cap.usd:
            usd += day.spent.usd - day.cap.usd
        if 0 < tokens <= day.spent.tokens - day.cap.tokens:
            tokens += day.spent.tokens - day.cap.tokens
    tx.add(Extension(usd=usd or 0, tokens=tokens or 0))
    alarms.clear(tx, ALARM)
    alarms.clear(tx, JUDGE_ALARM)
    lifecycle.retry_delayed(tx)
