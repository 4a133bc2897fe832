"""The functions of which the Array API standard, or code written to it, asks more than NumPy gives."""

from typing import Any

import numpy
from numpy.typing import NDArray as Values

from mxlite.np._delegation import delegate

# From here on an unstable sort and a search for ties beat a stable sort.
_LENGTH_TO_TRY_UNSTABLE = 128


def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> Values[Any]:
    result: Values[Any] = numpy.array(a, subok=True)
    if axis is None:
        result, axis = result.ravel(), -1
    result.sort(axis, kind, order, stable=stable)
    return numpy.flip(result, axis).copy() if descending else result


def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> Values[Any]:
    """Unlike NumPy's, it is stable unless told otherwise."""
    if not isinstance(a, numpy.ndarray | numpy.generic) and hasattr(a, "argsort") and not descending:
        return numpy.argsort(a, axis, kind or (None if stable is not None else "stable"), order, stable=stable)
    values: Values[Any] = numpy.asanyarray(a)
    if descending:
        values, axis = (values.ravel(), -1) if axis is None or not values.ndim else (values, axis)
        backwards = argsort(numpy.flip(values, axis), axis, kind, order, stable=stable)
        places: Values[Any] = values.shape[axis] - 1 - numpy.flip(backwards, axis)
        return places
    if kind is not None or stable is not None:
        return values.argsort(axis, kind, order, stable=stable)
    if values.size >= _LENGTH_TO_TRY_UNSTABLE and values.dtype.kind == "f" and axis == -1:
        ordered = numpy.sort(values)
        if (ordered[..., :-1] < ordered[..., 1:]).all():
            return values.argsort(axis, None, order)
    return values.argsort(axis, "stable", order)


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> Any:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("clip: the bounds are given both as a_min and a_max, and as min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return (numpy.ndarray.clip if type(a) is numpy.ndarray else numpy.clip)(a, low, high, out=out, **options)


def unique_values(x: Any, /) -> Values[Any]:
    """They are sorted. The standard does not promise that, nor NumPy since 2.3, but scikit-learn counts on it."""
    return numpy.unique(x, equal_nan=False)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Values[Any]:
    x = numpy.asarray(x) if isinstance(x, numpy.generic) else x  # NumPy's scalars cannot be exported.
    is_plain = device is None and copy is None  # NumPy 2.0 takes neither.
    values: Values[Any] = numpy.from_dlpack(x) if is_plain else numpy.from_dlpack(x, device=device, copy=copy)
    if copy is False and not values.flags.aligned:
        raise BufferError("copy is False, but memory that is misaligned must be copied")
    return values


def finfo(dtype: Any) -> Any:
    return numpy.finfo(dtype.dtype if isinstance(dtype, numpy.ndarray) else dtype)


def iinfo(int_type: Any) -> Any:
    return numpy.iinfo(int_type.dtype if isinstance(int_type, numpy.ndarray) else int_type)


def _frequencies(name: str) -> Any:
    def frequencies(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
        if dtype is not None and numpy.dtype(dtype).kind != "f":
            raise TypeError(f"{name}: dtype is {numpy.dtype(dtype)}, expected a real floating-point type")
        return numpy.asarray(getattr(numpy.fft, name)(n, d, device), dtype)

    return delegate(f"fft.{name}", frequencies, computes=False)


FUNCTIONS = {each.__name__: delegate(each.__name__, each) for each in (sort, argsort, clip, unique_values)}
FUNCTIONS |= {each.__name__: delegate(each.__name__, each, computes=False) for each in (finfo, from_dlpack, iinfo)}
FFT_FUNCTIONS = {name: _frequencies(name) for name in ("fftfreq", "rfftfreq")}
