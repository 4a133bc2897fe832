"""Graphs of operators, with the names and semantics of MXNet 1.9.1's `mx.sym`."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from mxlite._support.stored_names import publish as _publish
from mxlite.symbol import _custom, _symbol, contrib, image, linalg, op, random, sparse
from mxlite.symbol._executor import Executor
from mxlite.symbol._functions import (
    arange,
    eye,
    full,
    histogram,
    hypot,
    linspace,
    maximum,
    minimum,
    ones,
    power,
    split_v2,
    zeros,
)
from mxlite.symbol._symbol import Group, Symbol, load, load_json
from mxlite.symbol._variables import var

Custom = _symbol.function(_custom.Custom, "Custom")
Variable = var
fromjson = load_json
pow = power

__all__ = [
    "Custom",
    "Executor",
    "Group",
    "Symbol",
    "Variable",
    "arange",
    "contrib",
    "eye",
    "fromjson",
    "full",
    "histogram",
    "hypot",
    "image",
    "linalg",
    "linspace",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "op",
    "pow",
    "power",
    "random",
    "sparse",
    "split_v2",
    "var",
    "zeros",
]

globals().update({name: function for name, function in op._operators.items() if name not in __all__})
__all__ += [name for name in op.__all__ if name not in __all__]
_publish(__name__, ["Executor"])

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Callable[..., Symbol]: ...

else:

    def __getattr__(name):
        if name not in ("np", "npx"):  # They load on first use, as they need all of `mxlite.np`.
            raise AttributeError(
                f"module {__name__!r} has no attribute {name!r}", name=name, obj=_sys.modules[__name__]
            )
        return _importlib.import_module(f"{__name__}.{name}")
