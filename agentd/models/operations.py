"""The operations on what is spent."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import Strict
from agentd.core.settings import Settings
from agentd.models import budget, costs
from agentd.models.costs import Bill, Grouping
from agentd.models.rows import Cost
from agentd.operation import operation
from agentd.shapes import TypedDict
from agentd.store.db import Db, Tx

MOST_DAYS = 366
Day = Annotated[date, Field(ge=date(2000, 1, 1), lt=date(3000, 1, 1))]


class More(Strict):
    usd: float | None = Field(None, gt=0, le=1e6)
    tokens: int | None = Field(None, gt=0, le=10**12)


class CostQuery(Strict):
    by: Grouping = "day"
    days: int = Field(30, ge=1, le=MOST_DAYS, description="how many, if `since` is left out")
    since: Day | None = Field(None, description="the first day")
    until: Day | None = Field(None, description="the last day; default: today")

    def period(self, today: date) -> tuple[date, date]:
        if self.since and "days" in self.model_fields_set:
            raise Invalid("give the first day or a number of days, not both")
        last = self.until or today
        first = self.since or last - timedelta(days=self.days - 1)
        if first > last:
            raise Invalid(f"the period begins after its last day, {last}; choose an earlier start")
        if (last - first).days >= MOST_DAYS:
            raise Invalid(f"the period is longer than {MOST_DAYS} days; choose a shorter one")
        return first, last


class SpendView(TypedDict):
    usd: float
    cap_usd: float
    unpriced_tokens: float
    cap_tokens: float
    resets: datetime
    reached: Literal["usd", "tokens"] | None  # the cap for which work waits
    over: float  # by how much, in its unit
    has_reserve: bool  # from which chat goes on past the cap


class AmountView(TypedDict):
    usd: float | None
    tokens: int
    unpriced_tokens: int
    text: str


class BillView(TypedDict):
    watching: AmountView
    working: AmountView
    total: AmountView


class NamedBillView(BillView):
    name: str | None


class CostView(BillView):
    by: Grouping
    since: str
    until: str
    items: list[NamedBillView]


@operation("POST", "/budget/extend", "Add to today's budget")
def extend(tx: Tx, settings: Settings, given: More) -> SpendView:
    budget.extend(tx, settings, given.usd, given.tokens)
    return spend(tx, settings, tx.now)


@operation("GET", "/cost", "What watching and working have cost")
def get_cost(db: Db, settings: Settings, now: datetime, given: CostQuery) -> CostView:
    zone = settings.zone
    first, last = given.period(now.astimezone(zone).date())
    bills = costs.bills(db, given.by, first, (last - first).days + 1, zone)
    items: list[NamedBillView] = [{"name": name, **parts(bill)} for name, bill in bills.items()]
    if given.by != "day":
        items.sort(key=lambda item: (-(item["total"]["usd"] or 0), -item["total"]["tokens"]))
    watching = sum((bill.watching for bill in bills.values()), Cost())
    working = sum((bill.working for bill in bills.values()), Cost())
    whole = parts(Bill(watching, working))
    return {"by": given.by, "since": str(first), "until": str(last), "items": items, **whole}


def spend(db: Db, settings: Settings, now: datetime) -> SpendView:
    day = budget.today(db, settings, now)
    over = {"usd": day.spent.usd - day.cap.usd, "tokens": day.spent.tokens - day.cap.tokens}
    return {
        "usd": day.spent.usd + day.apart.usd,
        "cap_usd": day.cap.usd,
        "unpriced_tokens": day.spent.tokens + day.apart.tokens,
        "cap_tokens": day.cap.tokens,
        "resets": day.resets,
        "reached": day.reached,
        "over": over[day.reached] if day.reached else 0,
        "has_reserve": budget.has_reserve(db, settings, day),
    }


def amount(cost: Cost) -> AmountView:
    return {
        "usd": cost.usd if cost.priced else None,
        "tokens": round(cost.tokens),
        "unpriced_tokens": round(cost.unpriced),
        "text": str(cost),
    }


def parts(bill: Bill) -> BillView:
    return {
        "watching": amount(bill.watching),
        "working": amount(bill.working),
        "total": amount(bill.watching + bill.working),
    }
