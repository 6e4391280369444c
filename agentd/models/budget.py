"""The daily cap: in dollars, and in tokens for calls whose price is unknown."""

from datetime import datetime, time, timedelta
from typing import NamedTuple

from agentd.core.errors import AgentdError
from agentd.core.rows import Extension
from agentd.runtime import Runtime
from agentd.store import alarms, runs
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


def today(runtime: Runtime, db: Db) -> Day:
    zone, budget = runtime.settings.zone, runtime.settings.budget
    start = datetime.combine(runtime.now().astimezone(zone), time(), zone)

    more = db.all(Extension, "created >= ?", start)
    cap = Amount(
        budget.daily_usd + sum(extension.usd for extension in more),
        budget.daily_tokens + sum(extension.tokens for extension in more),
    )
    spent, reserve = _spent(db, start, "purse = 'cap'"), _spent(db, start, "purse != 'cap'")
    return Day(spent, cap, reserve, start, start + timedelta(days=1))


def _spent(db: Db, start: datetime, where: str) -> Amount:
    [(usd, tokens)] = db.sql(
        "SELECT total(usd), total(iif(usd IS NULL, input_tokens + output_tokens, 0)) "
        f"FROM usage WHERE created >= ? AND {where}",
        start,
    )
    return Amount(usd, int(tokens))


def check(runtime: Runtime, tx: Tx, role: str, chat: bool) -> bool | OverBudget:
    """Whether the next call is paid from the reserve for chat, or why it cannot be made."""
    day, budget = today(runtime, tx), runtime.settings.budget
    if not day.spent.reaches(day.cap):
        # A flood at one source must leave something for the work itself.
        share = Amount(day.cap.usd * budget.judge_share, int(day.cap.tokens * budget.judge_share))
        if role != "judge" or not _spent(tx, day.start, "role = 'judge' AND purse = 'cap'").reaches(
            share
        ):
            return False
        text = (
            f"The judge has used its share of today's cap. Its events wait {_until(runtime, day)}"
        )
        alarms.sound(tx, JUDGE_ALARM, text, expires=day.resets)
        return OverBudget(text, day.resets)
    in_dollars = day.spent.usd >= day.cap.usd
    cap = f"${day.cap.usd:.2f}" if in_dollars else f"{day.cap.tokens:,} tokens"
    text = (
        f"Today's cap of {cap} is reached. Loops keep watching; work waits {_until(runtime, day)}"
    )
    alarms.sound(tx, ALARM, text, expires=day.resets)
    if chat and not _spent(tx, day.start, "purse = 'reserve'").reaches(
        Amount(budget.reserve_usd, budget.reserve_tokens)
    ):
        return True
    return OverBudget(text, day.resets)


def extend(runtime: Runtime, tx: Tx, usd: float | None = None, tokens: int | None = None) -> None:
    """Raise today's cap. With no amount, add one more day's worth."""
    if usd is None and tokens is None:
        usd, tokens = runtime.settings.budget.daily_usd, runtime.settings.budget.daily_tokens
    tx.add(Extension(usd=usd or 0, tokens=tokens or 0))
    alarms.clear(tx, ALARM)
    alarms.clear(tx, JUDGE_ALARM)
    runs.retry_delayed(tx)


def _until(runtime: Runtime, day: Day) -> str:
    how = "To go on now, run `agentd budget extend`, or say /extend in chat."
    return f"until {runtime.local(day.resets)}. {how}"
