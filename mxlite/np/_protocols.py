"""How NumPy's own functions, Pillow, pickle, Dask and SciPy treat an np array."""

import functools
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import NDArray, ndarray
from mxlite._runtime import small
from mxlite.errors import InvalidValueError
from mxlite.nd import _pickling
from mxlite.nd._pickling import DTYPES, contents, payload, unpacked
from mxlite.np import _ufuncs
from mxlite.np._creation import array
from mxlite.np._delegation import delegate, is_numpy_subclass, is_numpys
from mxlite.np._namespace import FUNCTIONS

_OURS = {getattr(numpy, name): function for name, function in FUNCTIONS.items() if hasattr(numpy, name)}
# Version 1 holds the dtype with its byte order, the shape, and the values in C order or, if flagged, in Fortran's.
_FORMAT_VERSION = 1
_DTYPES = {each.str: each for dtype in DTYPES.values() for each in (dtype, dtype.newbyteorder())}
_SCALAR_TYPES = frozenset(kind.__base__ for kind, _ in _core.np.scalar_types)


def _is_foreign(kind: type) -> bool:
    """Tell whether it is another library's array, such as Dask's, which then serves the call."""
    is_known = issubclass(kind, NDArray | numpy.ndarray) or isinstance(kind, _core.np.ScalarType)
    return hasattr(kind, "__array_ufunc__") and not is_known


def array_ufunc(self: ndarray, ufunc: numpy.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
    # As in `numpy.float64(2) * x`, which is common enough to skip the checks.
    if not options and method == "__call__" and len(args) == 2 and type(args[0]) in _SCALAR_TYPES and ufunc in _OURS:
        return _OURS[ufunc](*args)
    outs = options.get("out", ())
    if any(_is_foreign(type(operand)) for operand in (*args, *outs)):
        return NotImplemented
    is_ours = method == "__call__" and ufunc in _OURS and not any(map(is_numpy_subclass, args))
    result = (_OURS[ufunc] if is_ours else _ufuncs.delegated(ufunc, method))(*args, **options)
    if len(outs) > 1:
        return tuple(made if given is None else given for made, given in zip(result, outs, strict=True))
    return outs[0] if outs else result


@functools.cache
def _delegated(function: Any) -> Any:
    return delegate(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), function)


def array_function(
    self: ndarray, function: Any, types: Collection[type], args: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    if any(map(_is_foreign, types)):
        return NotImplemented
    result = (_OURS.get(function) or _delegated(function))(*args, **options)
    return options["out"] if is_numpys(options.get("out")) else result


def array_interface(self: ndarray) -> dict[str, Any]:
    """Describe the memory. It counts as shared while the description lives, as that holds a view."""
    view = self._export()
    return {**view.__array_interface__, "__ref": view}


def reduce(self: ndarray, protocol: Any) -> tuple[Callable[..., ndarray], tuple[object, ...]]:
    """Describe the array with no trace of a backend's layout, which another machine may not have."""
    if self.layout in small.NAMES:
        return restore_small, _pickling.reduce(self, protocol)[1]
    values = contents(self, protocol)
    description = _FORMAT_VERSION, values.dtype.str, values.shape
    if values.flags.fnc:  # A transpose need not be copied either.
        return restore, (*description, payload(values.T, protocol), True)
    return restore, (*description, payload(values, protocol))


def restore(version: int, *fields: object) -> Any:
    """Stored pickles name this function, so it may not move."""
    if version != _FORMAT_VERSION:
        raise InvalidValueError(f"the pickled array has format version {version}, expected 1; update mxlite")
    match fields:
        case (str(name), tuple(shape), data, *is_fortran) if name in _DTYPES and is_fortran in ([], [True]):
            dtype = _DTYPES[name]
            values = unpacked(data, dtype, shape[::-1]).T if is_fortran else unpacked(data, dtype, shape)
            # Bytes from the stream become private, so that weights may be packed. A buffer from beside it stays shared.
            return array(values, copy=isinstance(data, bytes | bytearray) or None)
    raise InvalidValueError("the pickled array is damaged: it lacks a known dtype, a shape or its bytes")


def restore_small(*fields: Any) -> ndarray:
    """Stored pickles name this function too. The fields are those of an nd array."""
    return _core.as_np(_pickling.restore(*fields))


def restore_scalar(value: Any) -> Any:
    """Stored pickles name this function too."""
    return _core.np.as_scalar(value)


def dask_token(self: ndarray) -> object:
    """Name the array by its values. Dask asks whenever it takes one in."""
    introduce_to_dask()
    return "mxlite.np.ndarray", sys.modules["dask.base"].normalize_token(self.asnumpy())


def introduce_to_dask() -> None:
    """If `dask.array` is in use, tell it that our arrays are chunks. It refuses to mix with types it does not know."""
    chunk_types, lookups = sys.modules.get("dask.array.chunk_types"), sys.modules.get("dask.array.dispatch")
    if chunk_types and lookups and not chunk_types.is_valid_chunk_type(ndarray):
        chunk_types.register_chunk_type(ndarray)
        lookups.percentile_lookup.register(ndarray, lookups.percentile_lookup.dispatch(numpy.ndarray))


def heed_array_api_switch() -> None:
    """Under it SciPy and scikit-learn take any subtype of NumPy's scalars for NumPy's, and refuse it beside ours."""
    if os.environ.get("SCIPY_ARRAY_API"):
        _core.np.avoid_scalar_subtypes()


introduce_to_dask()
heed_array_api_switch()
