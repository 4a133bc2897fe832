"""The special functions that NumPy lacks, from the standard library's, in float64 and an element at a time."""

import math
from collections.abc import Callable

import numpy as np

from mxlite._ops.arithmetic import Array


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.flat), np.float64, x.size).reshape(x.shape)


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def gelu(x: Array) -> Array:
    # 1 + erf(z) cancels for negative z, where erfc(-z) does not.
    return x / 2 * _each(math.erfc, x.astype(np.float64) / -math.sqrt(2))


def erfinv(x: Array) -> Array:
    import statistics  # Here, as it is slow to load and seldom needed.

    size = np.abs(x, dtype=np.float64)
    root = _each(statistics.NormalDist().inv_cdf, np.where(size < 1, 1 - size, 1) / 2) / -math.sqrt(2)
    # 1 - size loses the digits of a small size, and one step of Newton's method restores them.
    refined = root - (erf(root) - size) * np.exp(root**2) * math.sqrt(math.pi) / 2
    return np.copysign(np.select([size < 0.5, size < 1, size == 1], [refined, root, np.inf], np.nan), x)


def gamma(x: Array) -> Array:
    return _each(_gamma, x)


def gammaln(x: Array) -> Array:
    return _each(_gammaln, x)


def digamma(x: Array) -> Array:
    x = x.astype(np.float64)
    # Reflection makes the argument positive, and a recurrence makes it large enough for the asymptotic series.
    reflected = np.where(x < 0, 1 - x, x)
    far = reflected + 12
    series = np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    value = np.log(far) - 0.5 / far - series - sum(1 / (reflected + step) for step in range(12))
    value = np.where(x < 0, value - np.pi / np.tan(np.pi * (x % 1)), value)
    return np.where((x <= 0) & (x % 1 == 0), np.inf, value)  # A pole has no sign of its own, so it takes MXNet's.


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf
