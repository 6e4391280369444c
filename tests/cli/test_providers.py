import warnings
from datetime import UTC, date, datetime

import pytest

from agentd.core.settings import BudgetSettings, ModelSettings
from agentd.models import catalog, figures
from agentd.models.contract import Figures
from agentd.setup import providers

TODAY = date(2030, 1, 10)


def warn_of_shutdown(name, today):
    found = providers.availability(ModelSettings(model=name), {}, today)
    if found.state != "ok":
        warnings.warn(f"setup's default {name}: {found.detail}", stacklevel=1)


@pytest.mark.filterwarnings("default:setup's default")
@pytest.mark.parametrize("name", [provider.default for provider in providers.PROVIDERS.values()])
def test_a_default_is_priced_and_has_room_to_think(name):
    """The date alone must not break the build, so a shutdown is only a warning."""
    model = ModelSettings(model=name)
    assert figures.cost(figures.prices(model), 1, 1) > 0
    assert figures.resolved(model).max_output_tokens >= 25_000
    assert catalog.entry(name)["supports_function_calling"]
    warn_of_shutdown(name, datetime.now(UTC).date())


def test_a_default_that_nears_its_shutdown_is_warned_of(monkeypatch):
    monkeypatch.setattr(catalog, "entry", lambda _: {"deprecation_date": "2030-03-01"})
    with pytest.warns(UserWarning, match="shuts down on 2030-03-01"):
        warn_of_shutdown("any/model", TODAY)


@pytest.mark.parametrize(
    ("name", "shutdown", "listed", "state"),
    [
        ("a/m", "2030-06-01", None, "ok"),
        ("a/m", "2030-01-10", None, "warning"),
        ("a/m", "2030-01-09", None, "fault"),
        ("a/m", "2030-01-09", "a/m", "warning"),
        ("a/m", None, "a/m-2", "warning"),
        ("a/m", None, "a/m-20291001", "ok"),
        ("openrouter/a/m:nitro", None, "openrouter/a/m", "ok"),
    ],
)
def test_availability(monkeypatch, name, shutdown, listed, state):
    monkeypatch.setattr(catalog, "entry", lambda _: {"deprecation_date": shutdown})
    offered = {listed: Figures()} if listed else {}
    assert providers.availability(ModelSettings(model=name), offered, TODAY).state == state


def test_a_local_model_does_not_shut_down_with_its_namesake():
    model = ModelSettings(model="openai/gpt-3.5-turbo", api_base="http://127.0.0.1:8080/v1")
    assert providers.availability(model, {}, TODAY).state == "ok"


def test_the_menu_starts_with_the_default_and_leaves_out_what_ends_soon():
    offered = {
        "a/ending": Figures(shutdown=date(2030, 2, 1)),
        **{f"a/{n}": Figures() for n in range(40)},
        "a/usual": Figures(usd_per_million_input=2, usd_per_million_output=10),
    }
    first, *rest, last = providers.menu(ModelSettings(model="a/usual"), offered, TODAY)
    assert "a/usual" in first and "$2 in and $10 out" in first
    assert "11 more" in last and "ending" not in "".join(rest)


@pytest.mark.parametrize(
    ("keys", "state", "cap"),
    [
        ({"model": providers.EXAMPLE}, "ok", "$2.00 a day"),
        ({"model": "anthropic/claude-newer-9"}, "warning", "1,000,000 tokens a day"),
        ({"model": "x", "usd_per_million_input": 0, "usd_per_million_output": 0}, "ok", "no daily"),
    ],
)
def test_the_owner_learns_which_cap_applies(keys, state, cap):
    found = providers.cost(ModelSettings(**keys), {}, BudgetSettings())
    assert found.state == state and cap in found.detail
