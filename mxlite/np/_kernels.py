"""The functions that nd's kernels serve in their usual cases. NumPy serves the others, and raises its own errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import ndarray
from mxlite._runtime import calls
from mxlite.np._carrying import LONGEST_RUN
from mxlite.np._delegation import Function, delegate, named

_clip, _concatenate = (delegate(name, getattr(numpy, name)) for name in ("clip", "concatenate"))
_stack, _where = (delegate(name, getattr(numpy, name)) for name in ("stack", "where"))
_norm = delegate("linalg.norm", numpy.linalg.norm)
_NUMBERS = (int, float)
_ABSENT: Any = object()


def reduced(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    """Reduce with nd's operator, which gives a vector where NumPy gives one number."""
    result = getattr(calls, name)(a, axis, keepdims)
    is_whole = axis is None or (len(axis) if isinstance(axis, tuple) else 1) == a.ndim
    return result._view(()) if is_whole and not keepdims else result


def _has_values(options: Mapping[str, Any]) -> bool:
    return any(value is not None for value in options.values())


def _is_worth_copying(view: Any) -> bool:
    """Tell whether to sum a dense copy: NumPy's sums drift along most axes. A broadcast view might not fit."""
    is_long = view.size > LONGEST_RUN and view.dtype.char in "fd"
    return is_long and 0 not in (view._spec.strides or ()) and not _core.np.reports_errors()


def _reduction(name: str) -> Function:
    by_kernel, by_numpy = getattr(calls, name), delegate(name, getattr(numpy, name))
    adds = name in ("sum", "mean")
    of_array = delegate(name, getattr(numpy.ndarray, name))

    def reduce(a: Any, axis: Any = None, *args: Any, keepdims: bool = False, **options: Any) -> Any:
        is_served = isinstance(a, ndarray) and (a._suits_kernels or (adds and _is_worth_copying(a)))
        if is_served and not args and not (options and _has_values(options)):
            try:
                if axis is None:
                    return by_kernel(a, None, True) if keepdims else by_kernel(a)._view(())
                if type(axis) is int:
                    return by_kernel(a, axis, keepdims) if keepdims or a.ndim > 1 else by_kernel(a, axis)._view(())
                if type(axis) is tuple and axis and all(type(each) is int for each in axis):
                    return reduced(name, a, axis, keepdims)
            except ValueError:
                pass
        if keepdims:
            options["keepdims"] = keepdims
        return (of_array if isinstance(a, ndarray) else by_numpy)(a, axis, *args, **options)

    vars(reduce)["__wrapped__"] = by_numpy  # For its signature.
    return named(reduce, name, by_numpy.__doc__)  # type: ignore[no-any-return]


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """As NumPy's `linalg.norm`."""
    is_whole = ord is None and axis is None and not keepdims
    if is_whole and isinstance(x, ndarray) and x._suits_kernels and x.dtype.char == "f":
        return calls.norm(x)._view(())
    return _norm(x, ord, axis, keepdims)


def _are_alike(arrays: Any) -> bool:
    if type(arrays) not in (list, tuple) or not arrays or not isinstance(arrays[0], ndarray):
        return False
    dtype = arrays[0].dtype
    for each in arrays:  # A generator would cost more than the kernel.
        if not isinstance(each, ndarray) or not each._suits_kernels or each.dtype is not dtype:
            return False
    return True


def concatenate(arrays: Sequence[Any], /, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    """As NumPy's `concatenate`."""
    if type(axis) is int and out is None and not options and _are_alike(arrays):
        try:
            return calls.Concat(*arrays, dim=axis)
        except ValueError:
            pass
    return _concatenate(arrays, axis, out=out, **options)


def stack(arrays: Sequence[Any], axis: Any = 0, out: Any = None, **options: Any) -> Any:
    """As NumPy's `stack`."""
    if type(axis) is int and out is None and not options and _are_alike(arrays):
        try:
            return calls.stack(*arrays, axis=axis)
        except ValueError:
            pass
    return _stack(arrays, axis, out=out, **options)


def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Any:
    """As NumPy's `where`."""
    if y is _ABSENT:
        return _where(condition) if x is _ABSENT else _where(condition, x)
    # Below this size the checks cost more than the kernel saves.
    is_large = isinstance(condition, ndarray) and condition.size > 500
    if is_large and _are_alike((x, y)) and condition.dtype.kind == "b" and condition.shape == x.shape == y.shape:
        return calls.where(condition, x, y)
    return _where(condition, x, y)


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> Any:
    """As NumPy's `clip`."""
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("clip: the bounds are given both as a_min and a_max, and as min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if out is None and not options and isinstance(a, ndarray) and a._suits_kernels:
        least, greatest = -numpy.inf if low is None else low, numpy.inf if high is None else high
        if type(least) in _NUMBERS and type(greatest) in _NUMBERS and least <= greatest:
            return calls.clip(a, least, greatest)
    return _clip(a, low, high, out=out, **options)


FUNCTIONS: dict[str, Any] = {name: _reduction(name) for name in ("sum", "mean", "max", "min")}
FUNCTIONS |= {each.__name__: named(each, each.__name__) for each in (concatenate, stack, where, clip)}
FUNCTIONS |= {"amax": FUNCTIONS["max"], "amin": FUNCTIONS["min"], "concat": concatenate}
named(norm, "linalg.norm")
