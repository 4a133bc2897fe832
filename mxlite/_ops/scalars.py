"""How a Python number, or an array of positions, takes another dtype."""

import math
from typing import Any

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._runtime import DType
from mxlite.errors import InvalidIndexError

INT64: DType = np.dtype(np.int64)


def as_dtype(value: float, dtype: DType) -> Any:
    """Return `value` as a NumPy scalar, as `Scalar::As` in plan.h does: narrow integers wrap."""
    if dtype.kind in "iu":
        return saturated(value, INT64).astype(dtype)
    return np.float64(value).astype(dtype)


def saturated(value: float, dtype: DType) -> Any:
    """Return the value of `dtype` that stands for a bound: an integer is truncated and saturates, and NaN is 0."""
    if dtype.kind not in "iu":
        return as_dtype(value, dtype)
    limits = np.iinfo(dtype)
    return dtype.type(0 if math.isnan(value) else int(min(max(value, limits.min), limits.max)))


def as_indices(values: Array) -> Array:
    """Return int64 positions. Floating-point ones are truncated, and huge ones stay huge."""
    if values.dtype.kind == "f":
        if np.isnan(values).any():
            raise InvalidIndexError("an index is NaN")
        values = values.astype(np.float64).clip(-(2.0**62), 2.0**62)
    elif values.dtype == np.uint64:  # Only a NumPy key can be, and it must not wrap round to a negative index.
        values = np.minimum(values, 2**62)
    return values.astype(np.int64, copy=False)
