import pytest

from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from connectors.forges.project import find_project

HOME = {"kind": "gitea", "url": "https://home.example/git/", "token": "env:T"}
SETTINGS = Settings.model_validate({"forges": {"home": HOME}})


@pytest.mark.parametrize(
    ("source", "api"),
    [
        ("github.com/a/b", "https://api.github.com/repos/a/b"),
        ("https://GitHub.com/a/b/actions?query=x#top", "https://api.github.com/repos/a/b"),
        ("git@codeberg.org:a/b.git", "https://codeberg.org/api/v1/repos/a/b"),
        ("https://gitlab.com/a/b/c/-/issues/1", "https://gitlab.com/api/v4/projects/a%2Fb%2Fc"),
        ("https://home.example/git/a/b.git", "https://home.example/git/api/v1/repos/a/b"),
        ("ssh://git@home.example:2222/a/b", "https://home.example/git/api/v1/repos/a/b"),
    ],
)
def test_an_address_leads_to_its_forge_and_only_its_token(source, api):
    project = find_project(SETTINGS, source)
    assert project.api == api
    assert bool(project.forge.token) == ("home.example" in api)


@pytest.mark.parametrize(
    "source",
    [
        "https://home.example.org/git/a/b",
        "https://home.example:8443/git/a/b",
        "https://home.example/gitx/a/b",
        "https://home.example/git/../b",
        "https://github.com/a",
        "/srv/a/b",
    ],
)
def test_other_addresses_are_refused_with_the_fix(source):
    with pytest.raises(Invalid, match=r"forges\.NAME|OWNER/NAME"):
        find_project(SETTINGS, source)
