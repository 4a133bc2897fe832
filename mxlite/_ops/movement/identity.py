"""Operators whose result, outside training, is a copy of their input."""

from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_axes, check_floating, check_probability
from mxlite._ops.random.generator import generator
from mxlite._ops.sparse.stored import OfStored
from mxlite._runtime import Argument, Operator, Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError


class Identity(Operator):
    """A copy with the same shape, dtype and values, in any layout. Kernels must decline unless `is_identity`.

    It has no gradient rule, as most subclasses exist to change the gradient.
    """

    takes_complex = True

    @property
    def is_identity(self) -> bool:
        return True

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, data: Array) -> Array:
        return data


@operator("_copy", inputs=["data"], aliases=["identity"])
class Copy(Identity, OfStored):
    """Return a copy of `data`."""

    takes_sparse_gradient = True

    def gradient(self, grad: NDArray) -> NDArray:
        return grad


@operator("BlockGrad", inputs=["data"], aliases=["stop_gradient"])
class BlockGrad(Identity, OfStored):
    """Return a copy of `data` through which no gradient flows."""

    has_zero_gradient = True


@operator("_contrib_gradientmultiplier", inputs=["data"])
class GradientMultiplier(Identity):
    """Return a copy of `data` whose gradient is multiplied by `scalar`."""

    scalar: float = 1.0
    is_int: bool = True

    def gradient(self, grad: NDArray) -> NDArray:
        return grad * self.scalar


@operator("Dropout", inputs=["data"])
class Dropout(Copy):
    """In training, or with `mode='always'`, zero each element with probability `p` and scale up the rest.

    Otherwise return a copy of `data`. One draw serves all positions along each of `axes`.
    """

    is_random = True

    p: float = 0.5
    mode: Literal["training", "always"] = "training"
    axes: tuple[int, ...] = ()
    cudnn_off: bool | None = False

    @property
    def is_identity(self) -> bool:
        return self.mode == "training" or self.p == 0

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_axes(self.axes, data.ndim, "axes")
        check_probability(self.p)
        return data

    def keeps_zero(self, data: Spec) -> bool:
        return False  # So that training and prediction give the same storage type.

    def expands(self, settings: Settings) -> bool:
        return self.p > 0 and (settings.training or self.mode == "always")

    def expand(self, data: NDArray) -> NDArray:
        # A seed of 53 bits is exact as an argument.
        seed = int(generator().random() * 2**53)
        if not self.axes:
            return calls._SeededDropout(data, self.p, seed)
        shared = check_axes(self.axes, data.ndim)
        shape = [1 if axis in shared else extent for axis, extent in enumerate(data.shape)]
        return data * calls._SeededDropout(calls._ones(shape=shape, dtype=data.dtype), self.p, seed)


@operator("_SeededDropout", inputs=["data"])
class SeededDropout(Operator):
    """Drop the elements that `seed` picks, and scale up the rest.

    Each element's draw is a hash of the seed and its index in C order. So the mask is the same on every backend and
    for any number of threads, and the seed is all that the gradient keeps of it.
    """

    p: float
    seed: Argument

    @property
    def threshold(self) -> int:
        """The least draw, of 32 bits, that keeps its element."""
        return min(round(self.p * 2**32), 2**32 - 1)

    @property
    def scale(self) -> float:
        return 1 / (1 - self.p) if self.p < 1 else 0

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_probability(self.p)
        return data

    def reference(self, data: Array) -> Array:
        if not abs(self.seed) < 2**62:
            raise InvalidValueError(f"seed is {self.seed}, expected a magnitude below 2**62")
        x, counters = widened(data), np.arange(data.size) + int(self.seed)
        draws = _mixed(_mixed(counters.astype(np.uint32)) ^ (counters >> 32).astype(np.uint32))
        return x * ((draws >= self.threshold).reshape(x.shape) * x.dtype.type(self.scale))

    def gradient(self, grad: NDArray) -> NDArray:
        return calls._SeededDropout(grad, self.p, self.seed)


def _mixed(bits: Array) -> Array:
    """Scramble 32 bits with the finaliser of MurmurHash3, which is in the public domain."""
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    return bits ^ bits >> 16
