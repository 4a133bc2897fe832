"""`mxnet.npx`: the names of `mxlite.npx`. Those that pick or make arrays give MXNet's."""

from typing import Any

from mxlite import npx
from mxlite._runtime import dialect
from mxlite.alias._array import handing_out, ndarray
from mxlite.alias._supplements import numpy  # noqa: F401 (it sets `F.np`)
from mxlite.alias._supplements import numpy_extension_random as random  # noqa: F401
from mxlite.npx._switches import within

__all__ = list(npx.__all__)


def set_np(shape: bool = True, array: bool = True) -> None:
    """Have Gluon's parameters and loaders hand out MXNet's np arrays, or without `array` nd's."""
    npx.set_np(shape, array)
    dialect.choose(bool(array), ndarray)


def use_np(func: Any) -> Any:
    """Decorate a function, or each method of a class, to run as under `set_np()`."""
    return within(dialect.choosing(True, ndarray), func)


load = handing_out(npx.load, __name__)
globals().update({name: getattr(npx, name) for name in __all__ if name not in globals()})
