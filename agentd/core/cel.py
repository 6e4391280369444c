"""The CEL that filters and rules are written in."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# CEL's own string extension weighs 3 MiB, and can build a text of any size.
_FROM_TEXT: dict[str, Callable[[str], str]] = {
    "lowerAscii": lambda text: text.encode().lower().decode(),
    "upperAscii": lambda text: text.encode().upper().decode(),
    "trim": str.strip,
}


def environment(variables: Mapping[str, str]) -> Any:
    """`variables` maps each name to its type: STRING, BOOL, TIMESTAMP or DYN."""
    from cel_expr_python import cel

    def method(name: str, function: Callable[..., Any], result: Any, *more: Any) -> Any:
        parameters = [cel.Type.STRING, *more]
        overload = cel.Overload(f"string_{name}", result, parameters, True, function)
        return cel.FunctionDecl(name, [overload])

    text = cel.Type.STRING
    functions = [method(name, function, text) for name, function in _FROM_TEXT.items()]
    functions.append(method("split", _split, cel.Type.List(text), text))
    typed = {name: getattr(cel.Type, kind) for name, kind in variables.items()}
    # CEL works without protobuf, but loads it where an extra has installed it: nearly 2 MiB.
    with _hidden("google.protobuf.descriptor_pool"):
        return cel.NewEnv(variables=typed, functions=functions)


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Importing `module` fails meanwhile, unless it is loaded already."""
    modules: dict[str, Any] = sys.modules
    loaded = modules.setdefault(module, None)
    try:
        yield
    finally:
        if not loaded:
            del modules[module]


def _split(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text)
