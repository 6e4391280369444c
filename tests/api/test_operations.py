"""What mypy cannot check of the declarations."""

import inspect
import re
from pathlib import Path
from typing import get_origin

import agentd
from agentd.api.catalogue import OPERATIONS
from agentd.console import forms
from agentd.operation import _parts
from agentd.store.db import Tx


def test_the_catalogue_imports_every_module_of_operations():
    root = Path(agentd.__file__).parent
    catalogue = (root / "api/catalogue.py").read_text()
    declaring = [file for file in root.rglob("*.py") if "\n@operation(" in file.read_text()]
    modules = {".".join(file.relative_to(root.parent).with_suffix("").parts) for file in declaring}
    assert modules == {*re.findall(r"^import (\S+)", catalogue, re.M), "agentd.api.server"}


async def test_each_parameter_gets_what_its_type_says(agent):
    parts = {name: type(part) for name, part in _parts(agent.runtime).items()}
    for each in OPERATIONS:
        path = {name: int if name == "id" else str for name in re.findall(r"{(\w+)}", each.path)}
        takes = inspect.get_annotations(each.function)
        returned = takes.pop("return")
        assert set(path) <= set(takes), each.path
        assert not ("tx" in takes and inspect.iscoroutinefunction(each.function)), each.path
        if each.view:
            row = returned.__args__[0] if get_origin(returned) is list else returned
            takes |= inspect.get_annotations(each.view)
            del takes["return"]
            assert takes.pop("row") is row, each.path
        offered = parts | path | {"tx": Tx, "given": each.given}
        for name, hint in takes.items():
            assert issubclass(offered[name], get_origin(hint) or hint), (each.path, name)


def test_a_console_session_can_make_no_token_pin_link_or_invitation():
    lasting = re.compile(r"(/tokens|/pins|/console/links|/devices)$")
    assert not [path for path in forms.offered() if lasting.search(path)]
