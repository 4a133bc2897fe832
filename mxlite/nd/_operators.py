"""The entry points of registered operators, for the rest of the package."""

from mxlite import _ops  # noqa: F401 (registers the operators)
from mxlite._core import Function
from mxlite._runtime import find_operator, function
from mxlite._runtime.operator import operators_by_name


def entry_point(name: str) -> Function:
    return function(find_operator(name))


def entry_points(prefix: str = "") -> dict[str, Function]:
    """Return the entry points whose name or alias begins with `prefix`, by the rest of that name."""
    return {name: function(definition) for name, definition in operators_by_name(prefix).items()}
