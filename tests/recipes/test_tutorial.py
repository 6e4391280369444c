import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import Process

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "examples/agentd-lines"
TUTORIAL = (ROOT / "docs/plugins.md").read_text().partition("## Channels and tools")[0]
BLOCKS = dict(re.findall(r"(?s)```(\w+)\n(.*?)```", TUTORIAL))


@pytest.fixture
def install(tmp_path):
    def install(project):
        offline = ("--no-index", "--no-build-isolation", "--no-deps", "--no-compile")
        pip = [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "lib"]
        subprocess.run([*pip, project], check=True)
        return tmp_path / "lib"

    return install


def test_the_page_shows_the_package_as_it_is():
    assert BLOCKS["python"] == (PACKAGE / "agentd_lines.py").read_text()
    assert BLOCKS["toml"] == (PACKAGE / "pyproject.toml").read_text()


async def test_the_installed_kind_watches_with_the_pages_commands(tmp_path, site, install):
    url = site.serve("/list.txt", "first\n")
    commands = BLOCKS["sh"].replace("https://example.org/list.txt", url).splitlines()
    add, poll, events = (shlex.split(command)[1:] for command in commands)
    agent = Process(tmp_path / "home")
    agent.env["PYTHONPATH"] = str(install(PACKAGE))
    async with agent:
        assert f"new lines in {url}" in (await agent.cli(*add)).out
        site.serve("/list.txt", "first\n// aside\nsecond\n")
        assert (await agent.cli(*poll)).code == 0
        assert "second" in (await agent.cli(*events)).out
        [event] = await agent.items("/events")
    assert (event["title"], event["data"]) == ("second", {"number": 3})


def test_an_installed_wheel_finds_its_recipes(tmp_path, install):
    library = install(ROOT)
    code = "from agentd.documents.recipes import *; print(*installed().values(), sep='\\n')"
    environment = {"PYTHONPATH": str(library)}
    found = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path)
    names = sorted(path.name for path in (ROOT / "config/recipes").iterdir())
    folder = library / "agentd/share/config/recipes"
    assert found.decode().splitlines() == [str(folder / name) for name in names]
