"""Pooling: reducing each position of a sliding window to one value."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.layers.window import Window, check_image, per_axis
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError


class Pool(Operator):
    """The attributes that pooling shares with its gradients, and what follows from them."""

    kernel: tuple[int, ...] = ()
    pool_type: Literal["max", "avg", "sum", "lp"] = "max"
    global_pool: bool = False
    cudnn_off: bool = False
    pooling_convention: Literal["valid", "full", "same"] = "valid"
    stride: tuple[int, ...] = ()
    pad: tuple[int, ...] = ()
    p_value: int | None = None
    count_include_pad: bool | None = None

    @property
    def counts_padding(self) -> bool:
        return self.count_include_pad is not False

    def window(self, data: Spec) -> Window:
        extents = data.shape[2:]
        ones, zeros = (1,) * len(extents), (0,) * len(extents)
        if self.global_pool:
            return Window(extents, ones, ones, zeros, zeros)
        kernel = per_axis("kernel", self.kernel, self.kernel, 1)
        stride = per_axis("stride", self.stride, kernel, 1)
        pad = per_axis("pad", self.pad if any(self.pad) else (), kernel, 0)  # MXNet takes any number of zeros.
        if self.pooling_convention == "same":  # Its windows begin in the image, so the rest would be all overhang.
            kernel = tuple(map(min, kernel, extents))
        # A longer step would leave the image just the same, and the overhang would take memory for nothing.
        stride = tuple(min(step, extent + 2 * side) for step, extent, side in zip(stride, extents, pad, strict=True))
        return Window(kernel, stride, ones, pad, tuple(map(self._padding_after, extents, kernel, stride, pad)))

    def _padding_after(self, extent: int, kernel: int, stride: int, pad: int) -> int:
        if self.pooling_convention == "same":
            return max((extent - 1) // stride * stride + kernel - extent, 0)
        slack = extent + 2 * pad - kernel
        return pad + (-slack % stride if self.pooling_convention == "full" and slack > 0 else 0)

    def _pooled(self, data: Spec) -> Spec:
        check_image(data, data.shape[2:] if self.global_pool else self.kernel, None)
        if 0 in data.shape[2:]:
            raise InvalidValueError(f"data has shape {data.shape}, expected an image that is not empty")
        if self.pool_type == "lp" and (self.p_value is None or self.p_value < 1):
            raise InvalidValueError(f"p_value is {self.p_value}, expected a positive integer for pool_type 'lp'")
        if self.pooling_convention == "same" and any(self.pad) and not self.global_pool:
            raise InvalidValueError(f"pad is {self.pad}, expected none with pooling_convention 'same'")
        window = self.window(data)
        return Spec(data.shape[:2] + window.positions(data.shape[2:]), data.dtype)

    def _check_type(self, *expected: str) -> None:
        if self.pool_type not in expected:
            raise InvalidValueError(f"pool_type is {self.pool_type!r}, expected {' or '.join(map(repr, expected))}")

    def _check_output(self, output: Spec, data: Spec) -> None:
        check_floating(data)
        check_same_dtype({"output": output, "data": data})
        check_shape("output", output, self._pooled(data).shape, f"data has shape {data.shape}")

    def _attributes(self, **changes: object) -> dict[str, object]:
        return {name: getattr(self, name) for name in Pool.attributes()} | changes

    def _counts(self, window: Window, data: Array) -> Array:
        """Return how many elements each window's average is over."""
        counts = []
        for axis, (extent, positions) in enumerate(zip(data.shape[2:], window.positions(data.shape[2:]), strict=True)):
            margin = window.before[axis] if self.counts_padding else 0
            first = np.arange(positions) * window.stride[axis] - window.before[axis]
            first, end = np.clip([first, first + window.kernel[axis]], -margin, extent + margin)
            counts.append(np.maximum(end - first, 1))
        return functools.reduce(np.multiply.outer, counts)


@operator("Pooling", inputs=["data"])
class Pooling(Pool):
    """Reduce windows of 1-D, 2-D or 3-D `data` of shape (batch, channels, ...) to their max, avg, sum or lp norm.

    Each spatial extent n becomes (n + 2 * pad - kernel) / stride + 1, rounded down by the 'valid' convention
    and up by 'full'; by 'same' it becomes n / stride, rounded up. The last two let windows hang over the end.
    `global_pool` takes the whole image as one window, whatever the other attributes. With a `layout` such as 'NHWC',
    the channels are the last axis.

    The maximum skips padding, and is the dtype's lowest finite value where nothing is left. It takes 8-bit codes.
    The average counts padding unless `count_include_pad` is False, but never the overhang; of nothing it is 0.
    'lp' is sum(x ** p_value) ** (1 / p_value), with no magnitudes taken.

    The gradient of a maximum goes to the first element that equals it, or to the first NaN.
    """

    layout: Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"] | None = None

    @property
    def _has_channels_last(self) -> bool:
        return self.layout is not None and self.layout.endswith("C")

    def expands(self, settings: Settings) -> bool:
        return self._has_channels_last

    def expand(self, data: NDArray) -> NDArray:
        last = data.ndim - 1
        pooled = calls.Pooling(calls.transpose(data, (0, last, *range(1, last))), **vars(self) | {"layout": None})
        return calls.transpose(pooled, (0, *range(2, data.ndim), 1))

    def infer(self, data: Spec) -> Spec:
        if self.pool_type != "max" or data.dtype not in ("uint8", "int8"):
            check_floating(data)
        check_rank(data, 3, 5)
        if self.layout is not None and len(self.layout) != data.ndim:
            raise InvalidValueError(f"layout is {self.layout!r}, expected a letter for each axis of data {data.shape}")
        if not self._has_channels_last:
            return self._pooled(data)
        batch, *image, channels = data.shape
        positions = self._pooled(Spec((batch, channels, *image), data.dtype)).shape[2:]
        return Spec((batch, *positions, channels), data.dtype)

    def reference(self, data: Array) -> Array:
        window = self.window(data)
        if self.pool_type == "max":
            meets_data = _reduce(np.logical_or, window, np.ones((1, 1, *data.shape[2:]), bool), False)
            is_real = data.dtype.kind == "f"
            lowest = (np.finfo if is_real else np.iinfo)(data.dtype).min
            return np.where(meets_data, _reduce(np.maximum, window, data, -np.inf if is_real else lowest), lowest)
        data = data.astype(np.float64)
        if self.pool_type == "lp":
            assert self.p_value is not None
            total = _reduce(np.add, window, data**self.p_value, 0)
            return np.cbrt(total) if self.p_value == 3 else total ** (1 / self.p_value)
        total = _reduce(np.add, window, data, 0)
        return total if self.pool_type == "sum" else total / self._counts(window, data)

    def gradient(self, grad: NDArray, data: NDArray) -> NDArray:
        if self.pool_type == "max":
            return calls._backward_max_pooling(grad, data, **self._attributes())
        if self.pool_type != "lp":
            return calls._backward_sum_pooling(grad, **self._attributes(), extents=data.shape[2:])
        assert self.p_value is not None
        scale = calls.Pooling(data, **self._attributes()) ** (self.p_value - 1)
        shares = grad / (scale + (scale == 0))  # A norm of 0 would give NaN.
        spread = calls._backward_sum_pooling(shares, **self._attributes(pool_type="sum"), extents=data.shape[2:])
        return spread * data ** (self.p_value - 1) if self.p_value > 1 else spread


@operator("_backward_sum_pooling", inputs=["output"])
class SumPoolingGradient(Pool):
    """Spread the gradient of the `output` of 'sum' or 'avg' pooling over an image of `extents`."""

    extents: tuple[int, ...]

    def infer(self, output: Spec) -> Spec:
        self._check_type("sum", "avg")
        data = Spec(output.shape[:2] + self.extents, output.dtype)
        self._check_output(output, data)
        return data

    def reference(self, output: Array) -> Array:
        data = self.infer(output)
        window, output = self.window(data), widened(output)
        if self.pool_type == "avg":
            output = output / self._counts(window, data).astype(output.dtype)
        if self.global_pool:
            return np.broadcast_to(output, data.shape)
        return _spread(window, itertools.repeat(output), data.shape, output)

    def gradient(self, grad: NDArray) -> NDArray:
        return calls.Pooling(grad, **self._attributes())


@operator("_backward_max_pooling", inputs=["output", "data"])
class MaxPoolingGradient(Pool):
    """Pass the gradient of the `output` of max pooling to the first largest element of each window of `data`."""

    def infer(self, output: Spec, data: Spec) -> Spec:
        self._check_type("max")
        self._check_output(output, data)
        return Spec(data.shape, data.dtype)

    def reference(self, output: Array, data: Array) -> Array:
        window, output = self.window(data), widened(output)
        return _spread(window, (np.where(won, output, 0) for won in _winners(window, data)), data.shape, output)

    def gradient(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_backward_max_pooling(grad, data, **self._attributes())


@operator("_backward_backward_max_pooling", inputs=["values", "data"])
class MaxPoolingChoice(Pool):
    """Take from each window of `values` the element at which `data` is first largest."""

    def infer(self, values: Spec, data: Spec) -> Spec:
        check_floating(data)
        check_same_dtype({"values": values, "data": data})
        check_shape("values", values, data.shape, "that is the shape of data")
        return self._pooled(data)

    def reference(self, values: Array, data: Array) -> Array:
        window = self.window(data)
        taps = window.taps(window.pad(values), window.positions(data.shape[2:]))
        return sum(np.where(won, tap, 0) for won, tap in zip(_winners(window, data), taps, strict=True))

    def gradient(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_max_pooling(grad, data, **self._attributes())


def _winners(window: Window, data: Array) -> Iterator[Array]:
    """Yield, for each tap, at which positions it is the first to meet the maximum."""
    peaks = _reduce(np.maximum, window, data, -np.inf)
    is_open, positions = np.ones(peaks.shape, bool), peaks.shape[2:]
    are_data = window.taps(window.pad(np.ones(data.shape[2:], bool), False), positions)
    for tap, is_data in zip(window.taps(window.pad(data), positions), are_data, strict=True):
        won = is_open & is_data & ((tap == peaks) | np.isnan(tap))
        is_open ^= won
        yield won


def _spread(window: Window, terms: Iterable[Array], shape: Shape, output: Array) -> Array:
    """Return an image of `shape` in which each tap has added its term, an array like `output`."""
    padded = np.zeros(shape[:2] + window.padded(shape[2:]), output.dtype)
    for tap, term in zip(window.taps(padded, output.shape[2:]), terms, strict=False):
        tap += term
    return window.crop(padded, shape[2:])


def _reduce(function: np.ufunc, window: Window, data: Array, neutral: float) -> Array:
    positions, padded = window.positions(data.shape[2:]), window.pad(data, neutral)
    if padded.shape[2:] == window.kernel:
        return function.reduce(padded, tuple(range(2, data.ndim)), keepdims=True, initial=neutral)
    result = np.full(data.shape[:2] + positions, neutral, data.dtype)
    for tap in window.taps(padded, positions):
        function(result, tap, out=result)
    return result
