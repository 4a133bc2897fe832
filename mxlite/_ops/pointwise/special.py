"""The special functions that NumPy lacks, in float64: from libm, or else composed of whole-array steps."""

import math
from collections.abc import Callable

import numpy as np

from mxlite import _core
from mxlite._ops.arithmetic import Array


def from_libm(loop: str) -> Callable[[Array], Array]:
    """Return the function that a loop of `kLibm`, in kernels/native/pointwise/functions.simd.cc, computes."""

    def function(x: Array) -> Array:
        values = np.array(x, np.float64, order="C")
        _core.np.map_in_place(loop, values.reshape(-1))
        return values

    return function


erf, erfc, gammaln = map(from_libm, ("erf", "erfc", "gammaln"))


def gelu(x: Array) -> Array:
    # 1 + erf(z) cancels for negative z, where erfc(-z) does not.
    return x / 2 * erfc(x.astype(np.float64) / -math.sqrt(2))


def digamma(x: Array) -> Array:
    x = x.astype(np.float64)
    # Reflection makes the argument positive, and a recurrence makes it large enough for the asymptotic series.
    reflected = np.where(x < 0, 1 - x, x)
    far = reflected + 12
    series = np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    value = np.log(far) - 0.5 / far - series - sum(1 / (reflected + step) for step in range(12))
    value = np.where(x < 0, value - np.pi / np.tan(np.pi * (x % 1)), value)
    return np.where((x <= 0) & (x % 1 == 0), np.inf, value)  # A pole has no sign of its own, so it takes MXNet's.
