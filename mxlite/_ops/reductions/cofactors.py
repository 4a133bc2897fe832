"""The product of all elements but each one, which is the gradient of their product."""

import math
from collections.abc import Sequence

import numpy as np

from mxlite._core import NDArray, copy_of, is_recording
from mxlite._ops.arithmetic import Array, balancing_exponents
from mxlite._runtime import calls


def times_others(weights: NDArray, data: NDArray, axes: Sequence[int]) -> NDArray:
    """Return for each element the product of the others over `axes`, times the whole product's entry in `weights`."""
    if data.size == 0:
        return calls.zeros_like(data)
    if axes and data._spec.dtype.kind == "f" and not is_recording():
        # A quotient is 20 times as fast, and right if the whole product is in range. Its own gradient would cancel.
        whole = calls.prod(data, axes, keepdims=True)
        sizes, limits = np.abs(whole.asnumpy()), np.finfo(whole.dtype)
        if ((limits.tiny <= sizes) & (sizes <= limits.max)).all():
            return whole / data * weights._view(whole.shape)
    order = [*(axis for axis in range(data.ndim) if axis not in axes), *axes]
    moved = calls.transpose(calls.Cast(data, "float64"), order)
    rows = moved._view((weights.size, math.prod(data.shape[axis] for axis in axes)))
    exponents = balancing_exponents(rows.asnumpy())
    others = _others(_scaled(rows, -exponents)) * calls.Cast(weights, "float64")._view((weights.size, 1))
    others = _scaled(others, exponents.sum(1, keepdims=True) - exponents)
    return calls.transpose(others._view(moved.shape), np.argsort(order).tolist()).astype(data.dtype)


def _others(rows: NDArray) -> NDArray:
    """Multiply each element's neighbour by the product of the other pairs. Zeros need no care, as nothing divides."""
    count, length = rows.shape
    if length == 1:
        return calls.ones_like(rows)
    if length % 2:
        padded = calls.Concat(rows, calls._ones(shape=(count, 1), dtype=rows.dtype))
        return calls.slice_axis(_others(padded), 1, 0, length)
    first, second = calls.split(rows._view((count, length // 2, 2)), 2, 2, squeeze_axis=True)
    of_pairs = _others(first * second)
    return calls.stack(of_pairs * second, of_pairs * first, axis=2)._view(rows.shape)


def _scaled(values: NDArray, exponents: Array) -> NDArray:
    """Multiply by powers of two, in two steps, as neither may be infinite or zero."""
    exponents = exponents.clip(-2046, 2046)
    for part in (exponents // 2, exponents - exponents // 2):
        values = values * copy_of(np.ldexp(1.0, part), np.dtype(np.float64))
    return values
