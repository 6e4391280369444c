"""The providers that `agentd setup` offers, and what setup and doctor say of a model."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import NamedTuple

from agentd.core.settings import BudgetSettings, ModelSettings, Settings
from agentd.models import figures
from agentd.models.contract import Figures
from agentd.setup.finding import Finding


class Provider(NamedTuple):
    variable: str  # where its key usually is
    default: str


PROVIDERS = {
    "anthropic": Provider("ANTHROPIC_API_KEY", "anthropic/claude-sonnet-5-5"),
    "openai": Provider("OPENAI_API_KEY", "openai/gpt-6-luna"),
    "gemini": Provider("GEMINI_API_KEY", "gemini/gemini-3.8-flash"),
    "openrouter": Provider("OPENROUTER_API_KEY", "openrouter/openai/gpt-6.2-sol"),
}
EXAMPLE = PROVIDERS["anthropic"].default
OLLAMA = "http://127.0.0.1:11434/v1"
NOTICE = timedelta(days=60)
MOST_SHOWN = 30
ENLARGE = "give the server a larger window (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768)"
_ANOTHER = "choose another model with `agentd setup`"
Offered = Mapping[str, Figures]


def menu(like: ModelSettings, offered: Offered, today: date) -> Iterator[str]:
    """A line for each model that is not about to shut down; the one in `like` comes first."""
    names = sorted(offered, key=lambda name: name != like.model)
    models = (ModelSettings(model=name, api_base=like.api_base) for name in names)
    lasting = [model for model in models if not _ends(model, offered, today + NOTICE)]
    for model in lasting[:MOST_SHOWN]:
        yield f"  {model.model}  {_price(model, offered)}".rstrip()
    if len(lasting) > MOST_SHOWN:
        yield f"  and {len(lasting) - MOST_SHOWN} more"


def findings(model: ModelSettings, offered: Offered, settings: Settings) -> dict[str, Finding]:
    return {
        "limits": limits(model, offered),
        "cost": cost(model, offered, settings.budget),
        "availability": availability(model, offered, datetime.now(settings.zone).date()),
    }


def limits(model: ModelSettings, offered: Offered) -> Finding:
    served = _served(model, offered)
    window = served.context_tokens or figures.listed(model).context_tokens
    used = figures.resolved(model, served)
    detail = f"a window of {used.context_tokens:,} tokens, answers of {used.max_output_tokens:,}"
    is_set, is_own = "context_tokens" in model.model_fields_set, figures.self_hosted(model)
    if window and is_set and window < model.context_tokens:
        detail = f"its window is {window:,} tokens, and context_tokens is {model.context_tokens:,}"
        return Finding(
            "warning", detail, (f"{ENLARGE}, or " if is_own else "") + "lower context_tokens"
        )
    if is_own and not (window or is_set):
        fix = "set context_tokens to the server's window (for Ollama, OLLAMA_CONTEXT_LENGTH)"
        return Finding("warning", f"no window is known from its server; assuming {detail}", fix)
    if window and is_own and window < figures.SMALL_WINDOW:
        fix = f"{ENLARGE}, and run `agentd setup` again"
        return Finding("warning", f"{detail}: too small for long mails and files", fix)
    if window and is_own and window > used.context_tokens:
        detail += f"; the server holds {window:,}"
    return Finding("ok", detail if window or is_set else f"not known, so assuming {detail}")


def cost(model: ModelSettings, offered: Offered, budget: BudgetSettings) -> Finding:
    if figures.cost(figures.prices(model, _served(model, offered)), 1, 1) == 0:
        return Finding("ok", "it is free, so no daily cap applies")
    if price := _price(model, offered):
        return Finding("ok", f"{price}; the cap is ${budget.daily_usd:.2f} a day")
    detail = (
        f"its price is unknown, so the cap is {budget.daily_tokens:,} tokens a day, "
        "unless the provider states each call's cost"
    )
    if figures.self_hosted(model):
        return Finding("ok", detail)
    fix = "for a cap in dollars, set usd_per_million_input and usd_per_million_output"
    return Finding("warning", detail, fix)


def availability(model: ModelSettings, offered: Offered, today: date) -> Finding:
    is_listed = _listed_as(model.model, offered) is not None
    if day := _ends(model, offered, today):
        return Finding(
            "warning" if is_listed else "fault", f"its shutdown date, {day}, has passed", _ANOTHER
        )
    if offered and not is_listed:
        return Finding("warning", f"its provider does not list {model.model}", _ANOTHER)
    if day := _ends(model, offered, today + NOTICE):
        return Finding("warning", f"it shuts down on {day}", f"before then, {_ANOTHER}")
    return Finding("ok", f"no shutdown is known in the next {NOTICE.days} days")


def _listed_as(name: str, offered: Offered) -> str | None:
    """Anthropic lists some models only with a date, and OpenRouter none with a :variant."""
    base = name.partition(":")[0] if name.startswith("openrouter/") else name
    aliases = (each for each in offered if re.sub(r"-\d{8}$", "", each) == base)
    return name if name in offered else next(aliases, None)


def _served(model: ModelSettings, offered: Offered) -> Figures:
    return offered.get(model.model, figures.UNKNOWN)


def _ends(model: ModelSettings, offered: Offered, by: date) -> date | None:
    day = _served(model, offered).shutdown or figures.listed(model).shutdown
    return day if day and day < by else None


def _price(model: ModelSettings, offered: Offered) -> str:
    prices = figures.prices(model, _served(model, offered))
    read, written = prices.usd_per_million_input, prices.usd_per_million_output
    return "" if read is None else f"${read:g} in and ${written:g} out per million tokens"
