"""Print a module's public API, one feature a line.

Usage: python_api.py FOLDER MODULE [MODULE:NAME ...]

MODULE:NAME adds a class that is left out of __all__.
"""

import dataclasses
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator


def describe_function(name: str, function: Callable[..., object]) -> Iterator[str]:
    signature = inspect.signature(function)
    yield f"{name}: {'async def' if inspect.iscoroutinefunction(function) else 'def'}"
    if signature.return_annotation not in (signature.empty, None, "None"):
        yield f"{name}: returns {signature.return_annotation}"
    for position, p in enumerate(p for p in signature.parameters.values() if p.name != "self"):
        if p.kind is p.VAR_POSITIONAL:
            yield f"{name}: takes *args from position {position}"
        elif p.kind is p.VAR_KEYWORD:
            yield f"{name}: takes **kwargs"
        else:
            if p.kind is not p.KEYWORD_ONLY:
                yield f"{name}: takes {p.name} at position {position}"
            if p.kind is not p.POSITIONAL_ONLY:
                yield f"{name}: takes {p.name} by keyword"
            yield (
                f"{name}: needs {p.name}"
                if p.default is p.empty
                else f"{name}: default {p.name}={p.default!r}"
            )


def describe_class(name: str, cls: type) -> Iterator[str]:
    yield from (f"{name}: subclass of {base.__name__}" for base in cls.__mro__[1:] if base.__name__[0] != "_")
    if cls.__hash__ is not None:
        yield f"{name}: hashable"
    if dataclasses.is_dataclass(cls):
        yield from (
            f"{name}.{f.name}: attribute {f.type}" for f in dataclasses.fields(cls) if f.name[0] != "_"
        )
    for attribute in re.findall(r"self\.([a-z]\w*)(?::[^=\n]+)? = ", inspect.getsource(cls)):
        yield f"{name}.{attribute}: attribute"
    for member, value in inspect.getmembers(cls):
        if re.fullmatch(r"[^_].*|__(init|a?enter|a?exit|a?iter|call)__", member):
            if isinstance(value, property):
                yield f"{name}.{member}: attribute"
            elif inspect.isfunction(value) or inspect.ismethod(value):
                yield from describe_function(f"{name}.{member}", value)


def describe(name: str, value: object) -> Iterator[str]:
    if inspect.isclass(value):
        return describe_class(name, value)
    return describe_function(name, value) if callable(value) else iter([f"{name}: value"])


def main(folder: str, module: str, *handed_out: str) -> None:
    sys.path.insert(0, folder)
    for path in [*(f"{module}:{name}" for name in pkgutil.resolve_name(module).__all__), *handed_out]:
        print(*describe(path.partition(":")[2], pkgutil.resolve_name(path)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
