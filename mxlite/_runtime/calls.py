"""Every operator's function by name, as in `calls.take(...)`, for definitions that are built from other operators."""

from mxlite._core import Function
from mxlite._runtime.entry import function
from mxlite._runtime.operator import find_operator


def __getattr__(name: str) -> Function:
    if name.startswith("__"):
        raise AttributeError(name)
    found = globals()[name] = function(find_operator(name))
    return found
