"""Working out expected values in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxlite._ops.arithmetic import Array


def np_reduce(
    dat: Array, axis: int | Sequence[int] | None, keepdims: bool, numpy_reduce_func: Callable[..., Any]
) -> Any:
    """Reduce `dat` over each `axis` in turn, with a function such as `np.sum` that need take only one."""
    axes = np.arange(dat.ndim) if axis is None else np.arange(dat.ndim)[np.asarray(axis, int).ravel()]
    for one in np.sort(axes)[::-1]:
        dat = np.expand_dims(numpy_reduce_func(dat, axis=one), one)
    return dat if keepdims else dat.squeeze(tuple(axes))[()]


def collapse_sum_like(a: Array, shape: Sequence[int]) -> Array:
    """Sum `a` over the axes along which an array of `shape` broadcasts to it."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return np.reshape(a.sum(tuple(axis for axis, extent in enumerate(padded) if extent == 1)), shape)


def assign_each(the_input: Array, function: Callable[[Any], Any] | None) -> Array:
    """Return `function` of each element in float64, or for None a copy."""
    return np.array(the_input if function is None else np.vectorize(function, [float])(the_input))


def assign_each2(input1: Array, input2: Array, function: Callable[[Any, Any], Any] | None) -> Array:
    """Return `function` of each pair of elements in float64, or for None a copy of `input1`."""
    return np.array(input1 if function is None else np.vectorize(function, [float])(input1, input2))
