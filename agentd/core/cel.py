"""The CEL that filters and rules are written in."""

from collections.abc import Callable, Mapping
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
    return cel.NewEnv(variables=typed, functions=functions)


def _split(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text)
