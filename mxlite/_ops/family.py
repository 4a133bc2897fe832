"""Defining the members of a family of operators, which differ only in a few class variables."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from mxlite._runtime import Operator, operator
from mxlite._runtime.config import Settings
from mxlite._runtime.operator import loaded_operators


class Composite(Operator):
    """An operator that is always served by `expand`, so that it gets the kernels and fusion of those that it calls."""

    def expands(self, settings: Settings) -> bool:
        return True


def define(
    base: type[Operator] | tuple[type[Operator], ...],
    name: str,
    inputs: Sequence[str],
    doc: str,
    aliases: Sequence[str] = (),
    **members: object,
) -> type[Operator]:
    """Register and return a subclass of `base`, or of several, that has the given class `members`."""
    bases = base if isinstance(base, tuple) else (base,)
    namespace = {"__doc__": doc, "__module__": sys._getframe(1).f_globals["__name__"], **members}
    return operator(name, inputs, aliases)(type(name, bases, namespace))


def members(base: type[Operator], is_served: Callable[[str], bool]) -> list[type[Operator]]:
    """Return the members in the file of `base` whose `function` a kernel serves, so that the table lists no others."""
    family = [each for each in loaded_operators() if issubclass(each, base) and each.__module__ == base.__module__]
    return [member for member in family if is_served(vars(member)["function"])]


def with_parameters(names: Sequence[str], method: Callable[..., Any]) -> Callable[..., Any]:
    """Declare the parameters of a method that takes them as `*arguments`."""
    vars(method)["__signature__"] = _signature(*names)
    return method


@functools.cache
def _signature(*names: str) -> inspect.Signature:
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("self", *names)])
