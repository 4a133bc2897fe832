"""The arithmetic that references share, where NumPy lacks it or MXNet defines it otherwise."""

import math
from typing import Any, TypeAlias

import numpy as np

from mxlite._runtime import DType

# A NumPy array, or the scalar that NumPy returns for one without axes. NumPy's own annotations lose
# the array type in most arithmetic, so naming it would take a cast on nearly every line of a reference.
# It has a Spec's shape, ndim, size and dtype, so references pass it to the shape rules that `infer` uses.
Array: TypeAlias = Any

LONGEST_DOT = 2**13  # So many equal terms, added one after another, drift by 1e-4 in float32.


def widened(values: Array) -> Array:
    """Return float16 as float32, so that a formula rounds once, at its end."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


def as_real(values: Array) -> Array:
    """Return `values` in the floating-point dtype in which their functions are computed."""
    return widened(values) if values.dtype.kind in "fc" else values.astype(np.float64)


def wider(dtype: DType) -> DType:
    """Return the floating-point dtype in which sums and squares of `dtype` keep their digits and stay in range."""
    return np.dtype(np.longdouble if dtype == np.float64 else np.float64)


def balancing_exponents(rows: Array) -> Array:
    """Return the powers of two to divide `rows` by, so that the product of any run of a row is near 1."""
    sizes = np.where(np.isfinite(rows) & (rows != 0), np.abs(rows, dtype=np.float64), 1)
    return np.diff(np.rint(np.log2(sizes).cumsum(-1)).astype(np.int64), prepend=0)


def divide(a: Array, b: Array) -> Array:
    """Divide. Integer quotients are truncated towards zero, and are 0 where `b` is."""
    if a.dtype.kind in "fc":
        return a / b
    return (a - np.fmod(a, b)) // b


def mod(a: Array, b: Array) -> Array:
    """Return the remainder with the sign of `b`, and 0 where `b` is, unless `a` is NaN."""
    return np.where((b == 0) & ~np.isnan(a), 0, np.mod(a, b))


def matrix_product(a: Array, b: Array) -> Array:
    """Return `a @ b`. BLAS may add the terms one after another, so many of them are added in float64."""
    if a.dtype.kind == "f" and a.shape[-1] > LONGEST_DOT:
        return np.matmul(a, b, dtype=np.float64)
    return widened(a) @ widened(b)


def integer_mean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """Return the exact mean, truncated towards zero. Quotients and remainders are summed apart, as a sum may wrap."""
    count = math.prod(x.shape[axis] for axis in axes) or 1
    quotients, remainders = np.divmod(x.astype(np.uint64 if x.dtype.kind == "u" else np.int64), count)
    carry, rest = np.divmod(remainders.sum(axes, keepdims=keepdims), count)
    floor = quotients.sum(axes, keepdims=keepdims) + carry
    return floor + ((floor < 0) & (rest != 0))


def power(a: Array, b: Array) -> Array:
    """Raise `a` to `b`. A negative power of an integer is truncated, so it is 0 unless `a` is 1 or -1."""
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def round_half_away(x: Array) -> Array:
    # Adding 0.5 first would round the largest number below a half up.
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def round_half_down(x: Array) -> Array:
    nearest = np.rint(x)
    return np.where(nearest - x == 0.5, np.floor(x), nearest)


def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # Never overflows, so the lower tail keeps its digits.
    return np.where(x < 0, small, 1) / (1 + small)


def softsign(x: Array) -> Array:
    return x / (1 + np.abs(x))


def moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the mean and the variance in float64 or longer, with `axes` kept. Of nothing, both are NaN."""
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, np.promote_types(x.dtype, np.float64), keepdims=True) / count
    return mean, np.square(x - mean).sum(axes, keepdims=True) / count
