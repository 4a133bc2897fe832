"""Operators that resample whole images to another size, one axis after the other."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_rank
from mxlite._ops.vision.interpolation import check_images
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite.errors import InvalidTypeError, InvalidValueError


def bilinear_taps(old: int, new: int, aligns_corners: bool) -> tuple[Array, Array]:
    """Return for each of `new` outputs the one of `old` pixels that is at or before it, and the next pixel's share."""
    outputs = np.arange(new, dtype=np.float64)
    if aligns_corners or new == 1:  # In MXNet a single output is the first pixel, and not the middle one.
        position = outputs * (old - 1) / max(new - 1, 1)
    else:
        position = np.clip((outputs + 0.5) * old / new - 0.5, 0, old - 1)
    return position.astype(np.intp), position % 1


def windows(old: int, new: int) -> list[slice]:
    """Return the pixels that each of `new` averages covers, along an axis of `old`."""
    return [slice(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]


@operator("_contrib_BilinearResize2D", inputs=["data", "like?"])
class BilinearResize2D(Operator):
    """Resize images of shape (batch, channels, height, width) by bilinear interpolation.

    Mode `size` gives `height` and `width`, or scales an axis whose scale is set. `odd_scale` takes an even extent n
    to n * scale and an odd one to (n - 1) * scale + 1. `like` copies the extents of that input. The other modes move
    each extent by at most 1. `align_corners` aligns the centres of the corner pixels, and not their outer edges.
    """

    extent_attributes = ("height", "width")

    height: int = 1
    width: int = 1
    scale_height: float | None = None
    scale_width: float | None = None
    mode: Literal["size", "odd_scale", "like", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size"
    align_corners: bool = True

    def used_inputs(self) -> list[str]:
        return ["data", "like"] if self.mode == "like" else ["data"]

    def _extent(self, old: int, size: int, scale: float | None) -> int:
        if self.mode.startswith("to_"):
            _, parity, direction = self.mode.split("_")
            return old if old % 2 == (parity == "odd") else old + (1 if direction == "up" else -1)
        if scale is None:
            if self.mode == "odd_scale":
                raise InvalidTypeError("mode is 'odd_scale', which needs both scale_height and scale_width")
            return size
        if not 0 < scale < 2**31:
            raise InvalidValueError(f"a scale is {scale}, expected a positive number below 2**31")
        odd = old % 2 if self.mode == "odd_scale" else 0
        return int(np.float32(scale) * np.float32(old - odd)) + odd  # MXNet's sizes come from float32 products.

    def _extents(self, data: Spec, like: Spec | None) -> Shape:
        if like is not None:
            check_rank(like, 4, 4, "like")
            return like.shape[2:]
        sizes, scales = (self.height, self.width), (self.scale_height, self.scale_width)
        return tuple(map(self._extent, data.shape[2:], sizes, scales))

    def infer(self, data: Spec, like: Spec | None = None) -> Spec:
        check_images(data)
        if (like is None) == (self.mode == "like"):
            raise InvalidTypeError(f"mode is {self.mode!r}, which {'needs' if like is None else 'takes no'} input like")
        height, width = self._extents(data, like)
        check_at_least(1, height=height, width=width)
        return Spec((*data.shape[:2], height, width), data.dtype)

    @property
    def method(self) -> str:
        return "bilinear_corners" if self.align_corners else "bilinear"

    def reference(self, data: Array, like: Array | None = None) -> Array:
        (height, width), data = self._extents(data, like), widened(data)
        for new in (width, height):
            below, share = bilinear_taps(data.shape[3], new, self.align_corners)
            # A pixel without a share is not read, so that it cannot spread NaN.
            following = np.where(share > 0, data.take(below + 1, 3, mode="clip"), 0)
            data = data.take(below, 3) * (1 - share).astype(data.dtype) + following * share.astype(data.dtype)
            data = data.swapaxes(2, 3)
        return data

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls._backward_resampling(grad, *specs[0].shape[2:], self.method)


@operator("_contrib_AdaptiveAvgPooling2D", inputs=["data"])
class AdaptiveAvgPooling2D(Operator):
    """Average images of shape (batch, channels, height, width) down to `output_size`, by default one pixel.

    Output i of m along an axis of n pixels covers those from floor(i * n / m) to before ceil((i + 1) * n / m).
    """

    output_size: tuple[int, ...] = ()

    def _extents(self) -> Shape:
        if len(self.output_size) > 2:
            raise InvalidValueError(f"output_size is {self.output_size}, expected at most a height and a width")
        check_at_least(1, output_size=self.output_size)
        return ((self.output_size or (1,)) * 2)[:2]

    def infer(self, data: Spec) -> Spec:
        check_images(data)
        return Spec(data.shape[:2] + self._extents(), data.dtype)

    @property
    def method(self) -> str:
        return "average"

    def reference(self, data: Array) -> Array:
        rows, columns = map(windows, data.shape[2:], self._extents())
        data = np.stack([data[:, :, window].mean(2, np.float64) for window in rows], 2)
        return np.stack([data[..., window].mean(3) for window in columns], 3)

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls._backward_resampling(grad, *specs[0].shape[2:], self.method)


@operator("_backward_resampling", inputs=["head"])
class ResamplingBackward(Operator):
    """Return the gradient of images of `height` and `width`, given that of their resized or pooled form."""

    extent_attributes = ("height", "width")

    height: int
    width: int
    method: Literal["bilinear", "bilinear_corners", "average"]

    def infer(self, head: Spec) -> Spec:
        check_images(head, "head")
        check_at_least(1, height=self.height, width=self.width)
        return Spec((*head.shape[:2], self.height, self.width), head.dtype)

    def _sources(self, old: int, new: int) -> list[tuple[slice, Array]]:
        """Return the pixels that each of `new` outputs read, and their weights."""
        if self.method == "average":
            return [(window, np.array([1 / (window.stop - window.start)])) for window in windows(old, new)]
        taps = zip(*bilinear_taps(old, new, self.method == "bilinear_corners"), strict=True)
        return [(slice(at, at + 1 + (share > 0)), np.trim_zeros(np.array([1 - share, share]))) for at, share in taps]

    def reference(self, head: Array) -> Array:
        for axis, old in ((3, self.width), (2, self.height)):
            outputs = np.moveaxis(head, axis, 0)
            spread = np.zeros((old, *outputs.shape[1:]), np.promote_types(head.dtype, np.float64))
            for output, (window, weights) in zip(outputs, self._sources(old, len(outputs)), strict=True):
                spread[window] += np.multiply.outer(weights, output)
            head = np.moveaxis(spread, 0, axis)
        return head

    def gradient_head(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        height, width = specs[0].shape[2:]
        if self.method == "average":
            return calls._contrib_AdaptiveAvgPooling2D(grad, output_size=(height, width))
        aligns = self.method == "bilinear_corners"
        return calls._contrib_BilinearResize2D(grad, height=height, width=width, align_corners=aligns)
