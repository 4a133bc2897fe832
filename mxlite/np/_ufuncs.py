"""The ufuncs' entry points. The core serves arrays and Python numbers, and passes every other call back here."""

import functools
import inspect
import operator
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.pointwise.numpy_only import ROWS
from mxlite.np._creation import asarray
from mxlite.np._delegation import Function, delegate, is_numpys, named
from mxlite.np._spellings import MATMUL, spellings

_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
_OPERATOR_NAMES = {"less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne", "greater": "gt"}
_OPERATOR_NAMES |= {"greater_equal": "ge", "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}
_OPERATOR_NAMES |= {"floor_divide": "floordiv", "remainder": "mod", "power": "pow", "matmul": "matmul"}
_OPERATOR_NAMES |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_OPERATOR_NAMES |= {"left_shift": "lshift", "right_shift": "rshift"}


@functools.cache
def delegated(ufunc: numpy.ufunc, method: str = "__call__") -> Any:
    if method == "__call__":
        return delegate(ufunc.__name__, ufunc)
    return delegate(f"{ufunc.__name__}.{method}", getattr(ufunc, method), writes_first=method == "at")


def _is_dispatched(operand: object) -> bool:
    return _core.is_np(operand) or type(operand) in (int, float, complex)


def _converted(operand: Any) -> Any:
    """Return an np array for what means no more than its numbers. A Series, for one, also has an index."""
    if _is_dispatched(operand):
        return operand
    is_plain = type(operand) is numpy.ndarray or isinstance(operand, (NDArray, list, tuple, range))
    return asarray(operand) if is_plain else _core.np.as_scalar(operand)


def _general(ufunc: numpy.ufunc) -> Function:
    def call(*args: Any, **options: Any) -> Any:
        operands, rest = args[: ufunc.nin], args[ufunc.nin :]
        if rest:
            options["out"] = rest + (None,) * (ufunc.nout - len(rest))
        out = options.get("out")
        if isinstance(out, tuple) and len(out) == 1:
            options["out"] = out = out[0]
        if options.keys() <= {"out"} and not all(map(_is_dispatched, operands)):
            converted = tuple(map(_converted, operands))
            if all(map(_is_dispatched, converted)):
                return ours(ufunc)(*converted, **options)
        result = delegated(ufunc)(*operands, **options)
        return out if is_numpys(out) else result

    return call


_is_finite = delegate("isfinite", lambda values: bool(numpy.isfinite(values).all()), computes=False)._unwatched


def _report_errors(ufunc: numpy.ufunc, result: Any, *operands: Any) -> None:
    """Have NumPy warn, raise or call as `errstate` says. Only underflow leaves no trace in a floating-point result."""
    kind = "" if result is None else result.dtype.kind
    if kind != "b" and not (kind in ("f", "c") and numpy.geterr()["under"] == "ignore" and _is_finite(result)):
        delegated(ufunc)._unwatched(*operands)


@functools.cache
def _operator(name: str, is_in_place: bool) -> Function:
    short = _OPERATOR_NAMES[name]
    return delegate(name, getattr(operator, f"__{'i' * is_in_place}{short}__"), writes_first=is_in_place)  # type: ignore[no-any-return]


def _with_foreign(name: str, left: Any, right: Any, is_in_place: bool) -> Any:
    """Serve an operator between our array and anything else as NumPy's array would, or leave it to another array."""
    kind = type(right if _core.is_np(left) else left)
    is_duck_array = hasattr(kind, "__array_function__") and not issubclass(kind, numpy.ndarray)
    if is_duck_array or getattr(kind, "__array_ufunc__", True) is None:
        return NotImplemented
    return _operator(name, is_in_place)(left, right)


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
        result = _core.np.new_ufunc(MATMUL, None, None, result, True, False)
        result._definition = MATMUL._definition
    elif ufunc in ROWS:
        arrays, second, first = spellings(ufunc)
        loops = [types for types in ufunc.types if set(types[: ufunc.nin]) <= set("fdFD")] or ufunc.types
        keeps_dtype = all(types[0] == types[-1] for types in loops)
        result = _core.np.new_ufunc(arrays, second, first, result, keeps_dtype, False)
        result._definition = arrays._definition  # The operator that it spells, as on the functions of nd.
    vars(result).update({method: delegated(ufunc, method) for method in _METHODS if ufunc.nin == 2 or method == "at"})
    vars(result).update({name: getattr(ufunc, name) for name in ("nin", "nout", "nargs", "identity", "types")})
    result._report_errors = functools.partial(_report_errors, ufunc)
    result.__signature__ = _signature(ufunc.nin, ufunc is numpy.vecdot)
    return named(result, ufunc.__name__, f"As NumPy's ufunc `{ufunc.__name__}`.")


UFUNCS = {
    name: ours(value) for name, value in vars(numpy).items() if isinstance(value, numpy.ufunc) and name != "isnat"
}
_core.np.bind_operators(UFUNCS, _with_foreign)

# For vectors and matrices it is matmul.
dot = _core.np.new_ufunc(MATMUL, None, None, delegate("dot", numpy.dot), False, True)
dot.__wrapped__, dot._report_errors = numpy.dot, functools.partial(_report_errors, numpy.matmul)
dot._definition = MATMUL._definition
named(dot, "dot", "As NumPy's `dot`.")
