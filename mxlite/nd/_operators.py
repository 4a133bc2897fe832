"""The entry points of registered operators, for the rest of the package."""

from mxlite import _ops  # noqa: F401 (announces the operators)
from mxlite._core import Function
from mxlite._runtime.entry import function_named
from mxlite._runtime.operator import operator_names


def entry_point(name: str) -> Function:
    return function_named(name)


def entry_points(prefix: str = "") -> dict[str, Function]:
    """Return the entry points whose name or alias begins with `prefix`, by the rest of that name."""
    return {name.removeprefix(prefix): function_named(name) for name in operator_names(prefix)}
