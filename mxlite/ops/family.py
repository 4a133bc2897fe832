"""Defining the members of a family of operators, which differ only in a few class variables."""

from collections.abc import Sequence

from mxlite.dispatch import Operator, operator


def define(
    base: type[Operator], name: str, inputs: Sequence[str], doc: str, aliases: Sequence[str] = (), **members: object
) -> None:
    """Register a subclass of `base` that has the given class `members`."""
    operator(name, inputs, aliases)(type(name, (base,), {"__doc__": doc, "__module__": base.__module__, **members}))
