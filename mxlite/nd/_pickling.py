"""The pickled form of an array. Stored pickles name `restore` in this module, so neither may move."""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.movement.creation import new_shape
from mxlite._runtime import small
from mxlite.errors import InvalidValueError
from mxlite.nd._serialization import load_record, record_of

# Version 1 holds the dtype's name, the shape, and the values in C order as little-endian bytes.
# Version 2, for sparse arrays, holds the array's bytes in a parameter file.
# Version 3, for small weights, holds the layout's name, the shape, and the bytes as they are.
_DENSE, _SPARSE, _SMALL = 1, 2, 3
# An nd array that views an np one may have any of np's dtypes.
DTYPES = {dtype.name: dtype for dtype in map(np.dtype, "?bhilBHILefdFD")}


def contents(array: NDArray, protocol: int) -> np.ndarray[Any, Any]:
    """Return the values to pickle. From protocol 5 on, dense memory is lent and not copied."""
    return array._export() if protocol >= 5 and array.layout == "dense" else array.asnumpy()


def payload(values: np.ndarray[Any, Any], protocol: int) -> pickle.PickleBuffer | bytes:
    """Return the bytes of `values` in C order."""
    return (
        pickle.PickleBuffer(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        if protocol >= 5
        else values.tobytes()
    )


def reduce(array: NDArray, protocol: Any) -> tuple[Callable[..., NDArray], tuple[object, ...]]:
    """Describe `array` with no trace of a backend's layout, which another machine may not have."""
    if array.layout in small.NAMES:
        return restore, (_SMALL, array.layout, array.shape, payload(small.to_bytes(array), protocol))
    if array.stype != "default":
        return restore, (_SPARSE, b"".join(record_of(array)))
    values = contents(array, protocol)
    data = payload(values.astype(values.dtype.newbyteorder("<"), copy=False), protocol)
    return restore, (_DENSE, values.dtype.name, values.shape, data)


def _raw_bytes(data: Any) -> memoryview:
    try:
        return pickle.PickleBuffer(data).raw()
    except (TypeError, BufferError):
        raise InvalidValueError("the pickled array is damaged: it holds no contiguous bytes") from None


def unpacked(data: Any, dtype: np.dtype[Any], shape: tuple[Any, ...]) -> np.ndarray[Any, Any]:
    """Return a view of what `payload` gave."""
    raw = _raw_bytes(data)
    if all(type(extent) is int and extent >= 0 for extent in shape):
        with contextlib.suppress(ValueError):
            return np.frombuffer(raw, dtype).reshape(shape)
    raise InvalidValueError(f"the pickled array is damaged: its bytes do not fit its shape {shape!r:.100} and dtype")


def restore(version: int, *fields: object) -> NDArray:
    if version not in (_DENSE, _SPARSE, _SMALL):
        raise InvalidValueError(f"the pickled array has format version {version}, expected 1 to 3; update mxlite")
    match fields:
        case (_, tuple(shape), _) if not all(isinstance(extent, int) for extent in shape):
            raise InvalidValueError(f"the pickled array is damaged: its shape is {shape!r:.100}")
        case (bytes(record),) if version == _SPARSE:
            return load_record(record)
        case (str(name), tuple(shape), data) if version == _SMALL and name in small.NAMES:
            held = np.frombuffer(_raw_bytes(data), np.uint8)
            return small.from_bytes(name, new_shape(shape), held if isinstance(data, bytes) else held.copy())
        case (str(name), tuple(shape), data) if version == _DENSE and name in DTYPES:
            # Even a buffer from beside the stream is copied: weights in shared memory are packed on every call.
            return _core.copy_of(unpacked(data, DTYPES[name].newbyteorder("<"), shape), DTYPES[name])
    raise InvalidValueError("the pickled array is damaged: its bytes do not fit its shape and dtype")


def set_mxnet_state(placeholder: NDArray, state: object) -> None:
    """Finish an array that MXNet pickled."""
    match state:
        case {"handle": bytes(record) | bytearray(record)}:
            array = load_record(record)
            if array.stype != placeholder.stype:
                raise InvalidValueError(f"the pickled array is damaged: it is {array.stype}, not {placeholder.stype}")
            _core.fill_placeholder(placeholder, array)
        case _:
            raise InvalidValueError("the pickled array is damaged: it holds no bytes")
