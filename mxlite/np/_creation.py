"""Turning other things into np arrays, and np arrays into other dtypes."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import DTypeLike

from mxlite import _core
from mxlite._core import NDArray, ndarray
from mxlite._runtime import DTYPES, calls
from mxlite.errors import InvalidValueError
from mxlite.np._delegation import Function, delegate, is_numpy_subclass, named
from mxlite.np._operator_calls import spelled

_array = delegate("array", numpy.array, computes=False)
numpy_astype = delegate("astype", numpy.ndarray.astype)


def check_device(device: object) -> None:
    if device is not None and str(device) not in ("cpu", "cpu(0)"):
        raise InvalidValueError(f"device is {device!r:.100}, but arrays are only on 'cpu'")


def _asarray(
    a: Any, dtype: DTypeLike | None = None, order: Any = None, *, device: Any = None, copy: bool | None = None
) -> ndarray:
    """Return `a` as an np array, which shares its memory where it can, unless `copy` says otherwise."""
    check_device(device)
    return _new_array(a, dtype, copy=copy, order=order or "K")


def _new_array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> ndarray:
    """Return a new array. With `copy` None it shares the memory of `object` if it can, and with False it must."""
    if isinstance(object, NDArray) and order == "K" and ndmin <= object.ndim:
        same = _core.as_np(object)
        if dtype is None or same.dtype == dtype:
            return astype(same, same.dtype) if copy else same
        if copy is not False:
            return astype(same, dtype)
    if subok and is_numpy_subclass(object):
        return numpy.array(object, dtype, copy=copy, order=order, subok=True, ndmin=ndmin)  # type: ignore[return-value]
    if copy is False and not isinstance(object, NDArray):
        object = numpy.array(object, dtype, copy=False, order=order)
        is_whole = object.flags.c_contiguous or not any(stride % object.itemsize for stride in object.strides)
        if not (object.dtype.isnative and object.flags.aligned and is_whole):
            raise InvalidValueError("copy is False, but memory that is misaligned or byte-swapped must be copied")
    result: ndarray = _array(object, dtype, copy=copy, order=order, ndmin=ndmin)
    return result


def _converted(x: ndarray, dtype: DTypeLike | None, /, *, copy: bool = True, device: Any = None) -> ndarray:
    """Return the values in `dtype`. Without `copy`, an array that has it is returned as it is."""
    if device is not None:
        check_device(device)
    if isinstance(x, numpy.generic):
        return _core.np.as_scalar(astype(asarray(x), dtype))
    x, wanted = asarray(x), numpy.dtype(dtype)
    result: Any
    if wanted == x.dtype:
        result = calls._copy(x) if copy else x
    elif wanted in DTYPES and x.dtype in DTYPES and not _core.np.reports_errors():
        result = calls.Cast(x, wanted.type)
    else:
        result = numpy_astype(x, wanted)
    return _core.as_np(result)


def asanyarray(a: Any, dtype: DTypeLike | None = None, order: Any = None, **options: Any) -> Any:
    """As `asarray`, but a subclass of NumPy's array, such as a masked one, stays what it is."""
    return (numpy.asanyarray if is_numpy_subclass(a) else asarray)(a, dtype, order, **options)


def _converter(name: str, general: Function, copies: bool) -> Any:
    converter = _core.np.new_converter(_array, general, copies)
    converter.__wrapped__ = general
    return named(converter, name, general.__doc__)


array, asarray = _converter("array", _new_array, True), _converter("asarray", _asarray, False)
astype: Callable[..., ndarray] = named(spelled("astype", _converted), "astype")
named(asanyarray, "asanyarray")
