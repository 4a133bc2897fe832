"""Defining the members of a family of operators, which differ only in a few class variables."""

from collections.abc import Sequence

from mxlite.dispatch import Operator, operator


def define(
    base: type[Operator] | tuple[type[Operator], ...],
    name: str,
    inputs: Sequence[str],
    doc: str,
    aliases: Sequence[str] = (),
    **members: object,
) -> None:
    """Register a subclass of `base`, or of several, that has the given class `members`."""
    bases = base if isinstance(base, tuple) else (base,)
    operator(name, inputs, aliases)(type(name, bases, {"__doc__": doc, "__module__": bases[0].__module__, **members}))
