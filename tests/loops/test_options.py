import pytest

from agentd.core.fields import validated
from loops.files import Files
from loops.page import Page
from loops.repo import Repo
from loops.script import Script


@pytest.mark.parametrize(
    ("kind", "option"),
    [(Files, "match"), (Files, "ignore"), (Page, "ignore"), (Repo, "branches"), (Script, "hosts")],
)
def test_one_text_stands_for_a_list_of_one(kind, option):
    assert getattr(validated(kind, {option: "a.b"}), option) == ["a.b"]
