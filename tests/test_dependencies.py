import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
OURS = {"agentd", "connectors", "loops"}
# These are part of a declared library's own interface.
THROUGH = {
    "compression": "backports.zstd",  # its name in the standard library, from Python 3.14
    "markupsafe": "jinja2",
    "multidict": "aiohttp",
    "pydantic_core": "pydantic",
    "yarl": "aiohttp",
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_a_declared_dependency():
    """The tests' own environment holds more than a user's, and would hide a missing one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {plain(requirement) for requirements in lists for requirement in requirements}
    files = [file for package in OURS for file in (ROOT / package).rglob("*.py")]
    names = {name for file in files for name in imported(file)} - OURS - sys.stdlib_module_names
    owners = packages_distributions()
    assert {"aiohttp", "psutil"} <= names
    assert not {
        name
        for name in names
        if not declared & set(map(plain, [THROUGH.get(name, name), *owners.get(name, [])]))
    }
