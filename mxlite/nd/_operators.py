"""The entry points of registered operators, for the rest of the package."""

from mxlite import ops  # noqa: F401 (registers the operators)
from mxlite._core import Function
from mxlite.dispatch import find_operator, function, operators


def entry_point(name: str) -> Function:
    return function(find_operator(name))


def entry_points() -> dict[str, Function]:
    """Return every operator's entry point, by its name and by each alias."""
    return {name: function(definition) for definition in operators() for name in (definition.name, *definition.aliases)}
