"""Unfolding images into the patches that a window meets, and folding those back."""

import math
from collections.abc import Sequence

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_floating, check_rank, check_shape
from mxlite._ops.layers.window import Sliding, check_image
from mxlite._runtime import Operator, Spec, calls, operator
from mxlite.errors import InvalidValueError


@operator("im2col", inputs=["data"])
class Im2Col(Sliding):
    """Unfold (batch, channels, ...) into (batch, channels * taps, positions), as `Convolution` would meet it."""

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_image(data, self.kernel, None)
        batch, channels = data.shape[:2]
        positions = self.plain_window().positions(data.shape[2:])
        return Spec((batch, channels * math.prod(self.kernel), math.prod(positions)), data.dtype)

    def reference(self, data: Array) -> Array:
        window = self.plain_window()
        taps = window.taps(window.pad(data), window.positions(data.shape[2:]))
        return np.stack(list(taps), axis=2).reshape(self.infer(data).shape)

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls.col2im(grad, specs[0].shape[2:], **vars(self))


class _WithOutputSize(Operator):
    output_size: tuple[int, ...]


@operator("col2im", inputs=["data"])
class Col2Im(Sliding, _WithOutputSize):
    """Fold what `im2col` makes back into images of `output_size`, adding where patches overlap."""

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_rank(data, 3, 3)
        check_at_least(1, output_size=self.output_size)
        if len(self.output_size) != len(self.kernel):
            raise InvalidValueError(f"output_size is {self.output_size}, expected an entry for each of {self.kernel}")
        positions, taps = self.plain_window().positions(self.output_size), math.prod(self.kernel)
        batch, channels = data.shape[0], max(data.shape[1] // taps, 1)
        result = Spec((batch, channels, *self.output_size), data.dtype)
        check_image(result, self.kernel, None)
        reason = f"kernel {self.kernel} takes {positions} positions in output_size {self.output_size}"
        check_shape("data", data, (batch, channels * taps, math.prod(positions)), reason)
        return result

    def reference(self, data: Array) -> Array:
        window, leading = self.plain_window(), self.infer(data).shape[:2]
        positions = window.positions(self.output_size)
        patches = widened(data).reshape(*leading, math.prod(self.kernel), *positions)
        padded = np.zeros(leading + window.padded(self.output_size), patches.dtype)
        for tap, values in zip(window.taps(padded, positions), np.moveaxis(patches, 2, 0), strict=True):
            tap += values
        return window.crop(padded, self.output_size)

    def gradient(self, grad: NDArray) -> NDArray:
        return calls.im2col(grad, self.kernel, self.stride, self.dilate, self.pad)
