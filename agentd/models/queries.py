"""The queries for what models have cost."""

from datetime import datetime, timedelta
from typing import NamedTuple

from agentd.models.rows import Cost, Extension, Purse
from agentd.store.db import AMONG, WITHIN, Db, Period
from agentd.store.tables import to_json

# With an end, or what was spent while the clock was ahead would count on every day until then.
_ON_DAY, _DAY = "created >= ? AND created < ?", timedelta(days=1)

_UNPRICED = "total(iif(usd IS NULL, input_tokens + output_tokens, 0))"
_COST = f"total(usd), total(input_tokens + output_tokens), {_UNPRICED}"
# One call's verdicts are journalled in one transaction, so their ids are closer than this.
# No index holds their cause.
_VERDICT_SPAN = 200


class Spender(NamedTuple):
    role: str
    task: int | None
    loop: int | None
    run: int | None
    model: str


class ModelUse(NamedTuple):
    model: str
    role: str
    calls: int
    input_tokens: float
    output_tokens: float
    usd: float


def extensions_on(db: Db, start: datetime) -> list[Extension]:
    return db.all(Extension, _ON_DAY, start, start + _DAY)


def cost_on(db: Db, start: datetime, *purses: Purse, role: str | None = None) -> Cost:
    where = f"{_ON_DAY} AND purse IN {AMONG} AND role = coalesce(?, role)"
    return _cost(db, where, start, start + _DAY, to_json(purses), role)


def cost_within(db: Db, period: Period) -> Cost:
    return _cost(db, WITHIN, *period)


def cost_besides(db: Db, run: int, since: datetime) -> Cost:
    return _cost(db, "created >= ? AND run IS NOT ?", since, run)


def cost_of_all(db: Db) -> Cost:
    return _cost(db, "1")


def cost_of_run(db: Db, run: int) -> Cost:
    return _cost(db, "run = ?", run)


def cost_of_judging(db: Db, event: int | None = None, delivery: int | None = None) -> Cost:
    """An event's equal share in the judge's call, or those of all in one delivery."""
    calls = db.sql(
        """SELECT usage.id, min(journal.id), count(*) FROM journal
        CROSS JOIN usage ON usage.id = cause
        WHERE subject IN (SELECT id FROM event WHERE id = ? OR delivery = ?) GROUP BY 1""",
        *(event, delivery),
    )
    cost = Cost()
    for usage, verdict, ours in calls.fetchall():
        decided = db.value(
            "SELECT count(*) FROM journal "
            "WHERE id BETWEEN ? AND ? AND cause = ? AND kind = 'event' AND subject",
            *(verdict - _VERDICT_SPAN, verdict + _VERDICT_SPAN, usage),
        )
        cost += _cost(db, "id = ?", usage) * (ours / decided)
    return cost


def costs_by_spender(db: Db, start: datetime, end: datetime) -> dict[Spender, Cost]:
    groups = db.sql(
        f"SELECT role, task, loop, run, model, {_COST} FROM usage "
        "WHERE created >= ? AND created < ? GROUP BY 1, 2, 3, 4, 5",
        *(start, end),
    )
    return {Spender(*group[:5]): Cost(*group[5:]) for group in groups}


def cost_of_recent_runs(db: Db) -> tuple[int, Cost]:
    """How many Runs of Tasks made the last 200 such calls, and what those cost."""
    recent = "SELECT * FROM usage WHERE task AND run ORDER BY id DESC LIMIT 200"
    [(runs, *sums)] = db.sql(f"SELECT count(DISTINCT run), {_COST} FROM ({recent})")
    return runs, Cost(*sums)


def use_by_model(db: Db, start: datetime) -> list[ModelUse]:
    query = """SELECT model, role, count(*), total(input_tokens), total(output_tokens), total(usd)
        FROM usage WHERE created >= ? GROUP BY model, role"""
    return [ModelUse(*group) for group in db.sql(query, start)]


def last_call_in_role(db: Db, role: str) -> int:
    """Its id, or 0."""
    return int(db.value("SELECT id FROM usage WHERE role = ? ORDER BY id DESC LIMIT 1", role) or 0)


def _cost(db: Db, where: str, *values: object) -> Cost:
    [sums] = db.sql(f"SELECT {_COST} FROM usage WHERE {where}", *values)
    return Cost(*sums)


def was_priced(db: Db, model: str) -> bool:
    """Whether a price came with one of the model's last answers."""
    last = "SELECT usd FROM usage WHERE model = ? AND output_tokens ORDER BY id DESC LIMIT 3"
    return bool(db.value(f"SELECT count(usd) FROM ({last})", model))
