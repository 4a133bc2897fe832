"""The names of `mxnet.np`: the functions of `mxlite.np`, with MXNet's arrays, its float32 defaults and `ctx`."""

import functools
from typing import Any

import numpy

from mxlite import np
from mxlite._core import NDArray
from mxlite.alias._array import (
    AVERAGES,
    COPIERS,
    REDUCTIONS,
    Function,
    adopted,
    adopting,
    indexing,
    ndarray,
    promoting,
    reducing,
)
from mxlite.alias._supplements import numpy_linalg as linalg
from mxlite.alias._supplements import numpy_random as random
from mxlite.context import Context
from mxlite.np import _scalars

_OLD_NAMES = {"alltrue": "all", "sometrue": "any", "product": "prod", "round_": "round", "row_stack": "vstack"}
_OLD_NAMES |= {"trapz": "trapezoid", "NAN": "nan", "NaN": "nan", "PINF": "inf"}
NAMES: dict[str, Any] = {name: getattr(np, name) for name in np.__all__}
NAMES |= {name: getattr(numpy, name) for name in _scalars.NAMES}  # MXNet has no scalars of its own.
NAMES |= {old: NAMES[new] for old, new in _OLD_NAMES.items()}
NAMES |= {"NINF": -numpy.inf, "PZERO": 0.0, "NZERO": -0.0, "linalg": linalg, "random": random}


def _placing(function: Function) -> Function:
    def make(*args: Any, ctx: Any = None, **options: Any) -> Any:
        if args and isinstance(args[-1], Context):
            args, ctx = args[:-1], args[-1]
        result = function(*args, **options)
        return result if ctx is None or not isinstance(result, NDArray) else result.as_in_ctx(ctx)

    return functools.update_wrapper(make, function, updated=())


def _in_float32(function: Function, place: int) -> Function:
    """Give a default to the dtype, which is argument number `place`."""

    def make(*args: Any, **options: Any) -> Any:
        if len(args) <= place and options.get("dtype") is None:
            options["dtype"] = numpy.float32
        elif len(args) > place and args[place] is None:
            args = (*args[:place], numpy.float32, *args[place + 1 :])
        return function(*args, **options)

    return functools.update_wrapper(make, function, updated=())


def _array(object: Any, dtype: Any = None, ctx: Any = None) -> Any:
    """Return a new array. It is float32, unless `dtype` is given or `object` is an array."""
    result = np.array(object, dtype or (None if isinstance(object, NDArray | numpy.ndarray) else numpy.float32))
    return result if ctx is None else result.as_in_ctx(ctx)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    """Return evenly spaced values, by default in float32."""
    bounds = [each.item() if isinstance(each, NDArray) else each for each in (start, stop, step)]
    return np.arange(*bounds).astype(dtype or numpy.float32)  # In float32 itself, the step's error would add up.


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", out: Any = None) -> Any:
    """Return an array of one value. It is float32, unless `dtype` is given or the value is an array or a bool."""
    result = np.full(shape, fill_value, dtype or (None if isinstance(fill_value, NDArray | bool) else "float32"), order)
    return result if out is None else result.copyto(out)


def _linspace(*args: Any, **options: Any) -> Any:
    """As NumPy's `linspace`, but the step is a Python number."""
    result: Any = np.linspace(*args, **options)
    return (result[0], result[1].tolist()) if type(result) is tuple else result


def _argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None) -> Any:
    """As NumPy's `argsort`, but equal values keep their order."""
    return np.argsort(a, axis, "stable", order)


def _window(function: Function) -> Function:
    return lambda M, dtype=None: function(M).astype(dtype or numpy.float32)


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """As NumPy's `where`, but a choice between two numbers is float32."""
    if x is None and y is None:
        return np.where(condition)
    result = np.where(condition, x, y)
    return result.astype(numpy.float32) if numpy.isscalar(x) and numpy.isscalar(y) else result


def _ufunc(ufunc: Any) -> Function:
    """Give a Python number for numbers, as MXNet does."""
    of_ours, of_others = promoting(ufunc), promoting(adopting(ufunc))

    def call(*args: Any, **options: Any) -> Any:
        if type(args[0]) is ndarray:
            return of_ours(*args, **options)
        if options or any(isinstance(arg, NDArray) or not numpy.isscalar(arg) for arg in args):
            return of_others(*args, **options)
        result = ufunc(*args)
        return tuple(part.item() for part in result) if type(result) is tuple else result.item()

    return functools.update_wrapper(call, ufunc)


def _broadcast_arrays(*args: Any) -> Any:
    """Return arrays of one shape: those given if they have that, or else copies."""
    return adopted(list(np.broadcast_arrays(*args)), copies=len(set(map(np.shape, args))) > 1)


NAMES |= {name: reducing(NAMES[name]) for name in (*REDUCTIONS, "amax", "amin")}
NAMES |= {
    "array": _array,
    "arange": _arange,
    "argsort": _argsort,
    "full": _full,
    "linspace": _linspace,
    "where": _where,
}
NAMES |= {name: _window(NAMES[name]) for name in ("blackman", "hamming", "hanning")}
NAMES |= {name: indexing(NAMES[name]) for name in ("take", "take_along_axis")}
_DTYPE_PLACES = {"empty": 1, "eye": 3, "identity": 1, "linspace": 5, "logspace": 5, "ones": 1, "tri": 3, "zeros": 1}
NAMES |= {name: _in_float32(NAMES[name], place) for name, place in _DTYPE_PLACES.items()}
_MAKERS = "arange blackman empty_like full full_like genfromtxt hamming hanning indices ones_like zeros_like"
NAMES |= {name: _placing(NAMES[name]) for name in (*_DTYPE_PLACES, *_MAKERS.split())}
NAMES |= {"broadcast_arrays": _broadcast_arrays, "ndarray": ndarray}
for _name, _function in NAMES.items():
    if callable(_function) and not isinstance(_function, type) and _function is not getattr(numpy, _name, None):
        _function = _ufunc(_function) if hasattr(_function, "nin") else adopting(_function, _name in COPIERS)
        NAMES[_name] = _function = promoting(_function) if _name in (*AVERAGES, "average", "bincount") else _function
        _function.__module__, _function.__qualname__ = "mxlite.alias._supplements.numpy", _name  # For pickle.
