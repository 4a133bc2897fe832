"""MXNet's switches to NumPy's semantics. Here an array's type says what it means, so they only pick a type."""

import inspect
from typing import Any, TypeVar

from mxlite._runtime import dialect
from mxlite.errors import InvalidTypeError, InvalidValueError

_Target = TypeVar("_Target")


def set_np(shape: bool = True, array: bool = True) -> None:
    """Have Gluon's parameters and loaders hand out np arrays, or without `array` nd's. No existing array changes."""
    if array and not shape:
        raise InvalidValueError("array is True and shape is False, but np arrays always have NumPy's shapes")
    dialect.set_np_shape(shape)
    dialect.choose(bool(array))


def reset_np() -> None:
    """Have Gluon's parameters and loaders hand out nd arrays again."""
    set_np(shape=False, array=False)


def use_np(func: _Target) -> _Target:
    """Decorate a function, or each method of a class, to run as under `set_np()`."""
    return within(dialect.choosing(True), func)


def within(scope: Any, target: _Target) -> _Target:
    """Apply the decorator `scope` to a function, or to the methods and properties of a class."""
    if not callable(target):
        raise InvalidTypeError(f"{target!r:.100} cannot be decorated, expected a function or a class")
    if not isinstance(target, type):
        return scope(target)  # type: ignore[no-any-return]
    for name in dir(target):
        member = inspect.getattr_static(target, name)
        if isinstance(member, property) and member.fget:
            setattr(target, name, member.getter(scope(member.fget)))
        elif inspect.isfunction(member) and (not name.startswith("__") or name in ("__init__", "__call__")):
            setattr(target, name, scope(member))
    return target
