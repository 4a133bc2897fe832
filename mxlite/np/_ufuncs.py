"""The ufuncs' entry points. The core serves arrays and Python numbers, and passes every other call back here."""

import functools
import inspect
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import ndarray
from mxlite.dispatch import function
from mxlite.np import _inner_loops, _operators  # noqa: F401 (registers the kernel)
from mxlite.np._creation import asarray
from mxlite.np._delegation import Function, delegate, named

_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
# A Python number beside an array does not take the dtype that these need, or they have several results or core axes.
_IRREGULAR = {"ldexp", "divmod", "frexp", "modf", "vecdot", "matvec", "vecmat"}


@functools.cache
def delegated(ufunc: numpy.ufunc, method: str = "__call__") -> Any:
    if method == "__call__":
        return delegate(ufunc.__name__, ufunc)
    return delegate(f"{ufunc.__name__}.{method}", getattr(ufunc, method), writes_first=method == "at")


def _is_dispatched(operand: object) -> bool:
    return isinstance(operand, ndarray) or type(operand) in (int, float, complex)


def _general(ufunc: numpy.ufunc) -> Function:
    def call(*args: Any, **options: Any) -> Any:
        operands, rest = args[: ufunc.nin], args[ufunc.nin :]
        if rest:
            options["out"] = rest + (None,) * (ufunc.nout - len(rest))
        out = options.get("out")
        if isinstance(out, tuple) and len(out) == 1:
            options["out"] = out = out[0]
        if options.keys() <= {"out"} and not all(map(_is_dispatched, operands)):
            return ours(ufunc)(*(each if _is_dispatched(each) else asarray(each) for each in operands), **options)
        result = delegated(ufunc)(*operands, **options)
        return out if isinstance(out, numpy.ndarray) else result

    return call


@functools.cache
def _signature(operands: int, has_axis: bool) -> inspect.Signature:
    """Libraries look for `dtype` in it, and NumPy's ufuncs have none before 2.4."""
    make = inspect.Parameter
    parameters = [make(name, make.POSITIONAL_ONLY) for name in (["x"] if operands == 1 else ["x1", "x2"])]
    parameters.append(make("out", make.POSITIONAL_OR_KEYWORD, default=None))
    parameters += [make("axis", make.KEYWORD_ONLY, default=-1)] * has_axis
    parameters += [make("dtype", make.KEYWORD_ONLY, default=None), make("options", make.VAR_KEYWORD)]
    return inspect.Signature(parameters)


@functools.cache
def ours(ufunc: numpy.ufunc) -> Any:
    """Return what stands for one of NumPy's ufuncs."""
    result: Any = _general(ufunc)
    if ufunc is numpy.matmul:
        result = _core.np.new_ufunc(function(_operators.Product), None, None, result, True, False)
    elif ufunc.__name__ not in _IRREGULAR:
        arrays = function(_operators.define(ufunc))
        second, first = (function(_operators.define(ufunc, place)) if ufunc.nin == 2 else None for place in (1, 0))
        loops = [types for types in ufunc.types if types[0] in "fdFD"] or ufunc.types
        keeps_dtype = all(types[0] == types[-1] for types in loops)
        result = _core.np.new_ufunc(arrays, second, first, result, keeps_dtype, False)
    vars(result).update({method: delegated(ufunc, method) for method in _METHODS if ufunc.nin == 2 or method == "at"})
    vars(result).update({name: getattr(ufunc, name) for name in ("nin", "nout", "nargs", "identity", "types")})
    result.__signature__ = _signature(ufunc.nin, ufunc is numpy.vecdot)
    return named(result, ufunc.__name__, f"As NumPy's ufunc `{ufunc.__name__}`.")


UFUNCS = {
    name: ours(value) for name, value in vars(numpy).items() if isinstance(value, numpy.ufunc) and name != "isnat"
}
_core.np.bind_operators(UFUNCS)

# For vectors and matrices it is matmul.
dot = _core.np.new_ufunc(function(_operators.Product), None, None, delegate("dot", numpy.dot), False, True)
dot.__wrapped__ = numpy.dot
named(dot, "dot", "As NumPy's `dot`.")
