"""Running sums, moments, histograms, and tests of whole arrays."""

import math
from collections.abc import Sequence

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array, moments, wider
from mxlite._ops.checks import (
    check_alike,
    check_axis,
    check_count,
    check_floating,
    check_numeric,
    check_rank,
)
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.reductions.reduction import reduced_shape, sorted_axes
from mxlite._ops.scalars import INT64
from mxlite._runtime import Argument, DType, Operator, Spec, calls, operator
from mxlite.errors import InvalidTypeError, InvalidValueError


@operator("cumsum", inputs=["a"])
class CumSum(Operator):
    """Return the running sum along `axis`, by default of all elements as a vector, after converting to `dtype`."""

    axis: int | None = None
    dtype: DType | None = None

    def infer(self, a: Spec) -> Spec:
        if self.axis is not None:
            check_axis(self.axis, a.ndim)
        dtype = self.dtype or (INT64 if a.dtype.kind == "b" else a.dtype)
        result = Spec((a.size,) if self.axis is None else a.shape, dtype)
        check_numeric(result, "the result")
        return result

    def reference(self, a: Array) -> Array:
        return a.cumsum(self.axis, np.float64 if self.infer(a).dtype.kind == "f" else np.int64)

    def gradient_a(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        axis = self.axis or 0
        return reshaped(calls.reverse(calls.cumsum(calls.reverse(grad, axis), axis), axis), specs[0].shape)


@operator("moments", inputs=["data"])
class Moments(Operator):
    """Return the mean and the variance over `axes`, by default over all."""

    axes: tuple[int, ...] | None = None
    keepdims: bool = False

    def output_names(self) -> list[str]:
        return ["output0", "output1"]

    def infer(self, data: Spec) -> list[Spec]:
        check_floating(data)
        return [Spec(reduced_shape(data, sorted_axes(self.axes, data), self.keepdims), data.dtype)] * 2

    def reference(self, data: Array) -> Array:
        shape = self.infer(data)[0].shape
        return [
            moment.reshape(shape) for moment in moments(data.astype(wider(data.dtype)), sorted_axes(self.axes, data))
        ]

    def gradient(self, grads: Sequence[NDArray | None], data: NDArray, specs: Sequence[Spec]) -> NDArray:
        axes = sorted_axes(self.axes, specs[0])
        kept = reduced_shape(specs[0], axes, True)
        count = math.prod(data.shape[axis] for axis in axes) or 1
        to_mean, to_variance = (
            calls._zeros(shape=kept, dtype=data.dtype) if grad is None else grad._view(kept) / count for grad in grads
        )
        return to_mean + (data - calls.mean(data, axes, keepdims=True)) * (2 * to_variance)


@operator("_histogram", inputs=["data", "bins?"])
class Histogram(Operator):
    """Count the elements between rising edges: `bins`, or those that cut `range` into `bin_cnt` equal parts.

    Return the int64 counts and the edges. Only the last bin includes its upper edge.
    """

    has_zero_gradient = True

    bin_cnt: int | None = None
    range: tuple[float, ...] | None = None

    def used_inputs(self) -> list[str]:
        return ["data", "bins"] if self.bin_cnt is None else ["data"]

    def output_names(self) -> list[str]:
        return ["output0", "output1"]

    def infer(self, data: Spec, bins: Spec | None = None) -> list[Spec]:
        check_numeric(data)
        if bins is not None and self.bin_cnt is None and self.range is None:
            check_rank(bins, 1, 1, "bins")
            count = bins.size - 1
        elif bins is None and self.bin_cnt is not None and self.range is not None:
            if len(self.range) != 2 or not 0 <= self.range[1] - self.range[0] < math.inf:
                raise InvalidValueError(f"range is {self.range}, expected two finite numbers, the lower first")
            count = self.bin_cnt
        else:
            raise InvalidTypeError("it takes either bins, or both bin_cnt and range")
        if count < 1:
            raise InvalidValueError(f"there are {count} bins, expected at least 1")
        return [Spec((count,), INT64), Spec((count + 1,), (bins or data).dtype)]

    def reference(self, data: Array, bins: Array | None = None) -> Array:
        try:
            cuts: Array = (self.bin_cnt, self.range) if bins is None else (bins,)
            return np.histogram(data.astype(np.float64), *cuts)
        except ValueError:
            raise InvalidValueError("the edges of the bins do not rise") from None


@operator("_contrib_allclose", inputs=["a", "b"])
class AllClose(Operator):
    """Return a 0-d uint8: 1 if |a - b| <= atol + rtol * |b| everywhere. With `equal_nan`, NaN matches NaN."""

    has_zero_gradient = True

    rtol: Argument = 1e-5
    atol: Argument = 1e-8
    equal_nan: bool = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        check_alike({"a": a, "b": b})
        return Spec((), np.dtype(np.uint8))

    def reference(self, a: Array, b: Array) -> Array:
        return np.allclose(a.astype(np.float64), b.astype(np.float64), self.rtol, self.atol, self.equal_nan)


def _verdict(init_output: bool) -> Spec:
    if not init_output:
        raise InvalidValueError("init_output is False, but operators never read `out`; multiply the results instead")
    return Spec((1,), FLOAT32)


@operator("all_finite", inputs=["data"])
class AllFinite(Operator):
    """Return one float32: 1 if no element is infinite or NaN, else 0."""

    has_zero_gradient = True

    init_output: bool = True

    def infer(self, data: Spec) -> Spec:
        return _verdict(self.init_output)

    def reference(self, data: Array) -> Array:
        return np.isfinite(data).all()


@operator("multi_all_finite", inputs=["*data"])
class MultiAllFinite(Operator):
    """Return one float32: 1 if no element of any array is infinite or NaN, else 0."""

    has_zero_gradient = True

    num_arrays: int = 1
    init_output: bool = True

    def infer(self, *data: Spec) -> Spec:
        check_count("num_arrays", self.num_arrays, data)
        return _verdict(self.init_output)

    def reference(self, *data: Array) -> Array:
        return all(np.isfinite(array).all() for array in data)


@operator("multi_sum_sq", inputs=["*data"])
class MultiSumSq(Operator):
    """Return a float32 vector with each array's sum of squares."""

    num_arrays: int

    def infer(self, *data: Spec) -> Spec:
        check_count("num_arrays", self.num_arrays, data)
        return Spec((len(data),), FLOAT32)

    def reference(self, *data: Array) -> Array:
        return np.array([np.square(array, dtype=np.float64).sum() for array in data])
