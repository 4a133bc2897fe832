"""Operators that grow an array by repeating or padding it, or trade its channels for pixels."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray, copy_of
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import (
    check_at_least,
    check_axis,
    check_fits,
    check_numeric,
    check_rank,
    check_same_dtype,
    numbered,
)
from mxlite._ops.layers.convolution import Deconvolution
from mxlite._ops.scalars import INT64, as_dtype
from mxlite._runtime import Argument, Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidTypeError, InvalidValueError


@operator("tile", inputs=["data"])
class Tile(Operator):
    """Repeat the whole of `data`, `reps` times along each axis. The shorter of the two gains leading ones."""

    reps: tuple[int, ...]

    def infer(self, data: Spec) -> Spec:
        check_at_least(0, reps=self.reps)
        missing = len(self.reps) - data.ndim
        pairs = zip((1,) * missing + data.shape, (1,) * -missing + self.reps, strict=True)
        return Spec(tuple(extent * times for extent, times in pairs), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.tile(data, self.reps)

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        shape = (1,) * (grad.ndim - specs[0].ndim) + specs[0].shape
        for axis, times in enumerate(self.reps, grad.ndim - len(self.reps)):
            grad = _summed_copies(grad, (*grad.shape[:axis], shape[axis], *grad.shape[axis + 1 :]), axis, times)
        return reshaped(grad, specs[0].shape)


@operator("repeat", inputs=["data"])
class Repeat(Operator):
    """Repeat each element `repeats` times along `axis`, or in the flattened array."""

    extent_attributes = ("repeats",)

    repeats: int
    axis: int | None = None

    def infer(self, data: Spec) -> Spec:
        check_at_least(0, repeats=self.repeats)
        shape, axis = ((data.size,), 0) if self.axis is None else (data.shape, check_axis(self.axis, data.ndim))
        return Spec((*shape[:axis], shape[axis] * self.repeats, *shape[axis + 1 :]), data.dtype)

    def reference(self, data: Array) -> Array:
        return data.repeat(self.repeats, self.axis)

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        rank = specs[0].ndim
        return _summed_copies(grad, specs[0].shape, rank if self.axis is None else self.axis % rank + 1, self.repeats)


def _summed_copies(grad: NDArray, shape: Shape, axis: int, times: int) -> NDArray:
    """Return the gradient of an array of `shape`, of which each block from `axis` on was copied `times` in a row."""
    if times != 1:
        grad = calls.sum(reshaped(grad, (math.prod(shape[:axis]), times, math.prod(shape[axis:]))), axis=1)
    return reshaped(grad, shape)


@operator("Pad", inputs=["data"], aliases=["pad"])
class Pad(Operator):
    """Extend `data` with a 'constant', with its 'edge' elements, or by a 'reflect'ion that does not repeat them.

    `pad_width` holds two entries for each axis: how much to add before it, and after.
    """

    extent_attributes = ("pad_width",)

    mode: Literal["constant", "edge", "reflect"]
    pad_width: tuple[int, ...]
    constant_value: Argument = 0

    def widths(self) -> list[tuple[int, int]]:
        return list(zip(self.pad_width[::2], self.pad_width[1::2], strict=True))

    def infer(self, data: Spec) -> Spec:
        if len(self.pad_width) != 2 * data.ndim:
            raise InvalidValueError(f"pad_width is {self.pad_width}, expected two entries an axis of data {data.shape}")
        check_at_least(0, pad_width=self.pad_width)
        axes = list(zip(data.shape, self.widths(), strict=True))
        for axis, (extent, widths) in enumerate(axes):
            needed = {"constant": 0, "edge": 1, "reflect": max(widths) + 1}[self.mode]
            if any(widths) and extent < needed:
                raise InvalidValueError(
                    f"axis {axis} of data {data.shape} is too short to pad by {widths} in mode {self.mode!r}"
                )
        return Spec(tuple(extent + sum(widths) for extent, widths in axes), data.dtype)

    def reference(self, data: Array) -> Array:
        if self.mode == "constant":
            check_fits("constant_value", self.constant_value, data.dtype)
            return np.pad(data, self.widths(), constant_values=as_dtype(self.constant_value, data.dtype))
        return np.pad(data, self.widths(), self.mode)

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        shape, starts = specs[0].shape, self.pad_width[::2]
        if self.mode == "constant":
            return calls.slice(grad, starts, [start + extent for start, extent in zip(starts, shape, strict=True)])
        for axis, (extent, widths) in enumerate(zip(shape, self.widths(), strict=True)):
            if any(widths):
                sources = copy_of(np.pad(np.arange(extent), widths, self.mode), INT64)
                grad = calls._backward_take(grad, sources, extent=extent, axis=axis)
        return grad


@operator("UpSampling", inputs=["*data"])
class UpSampling(Operator):
    """Enlarge images of shape (batch, channels, height, width) by the whole factor `scale`.

    'nearest' repeats pixels. Any further inputs are enlarged to the same size, and concatenated or summed.
    'bilinear' is a deconvolution of each channel with the second input, of shape (channels, 1, k, k), where k is
    2 * scale - scale % 2. It interpolates only if that holds the bilinear weights.
    """

    scale: int
    num_filter: int = 0
    sample_type: Literal["nearest", "bilinear"]
    multi_input_mode: Literal["concat", "sum"] = "concat"
    num_args: int | None = None
    workspace: int = 512

    def used_inputs(self) -> list[str]:
        return ["data", "weight"] if self.sample_type == "bilinear" else []

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return self._deconvolution(data).parameters(data) if self.sample_type == "bilinear" else {}

    def expands(self, settings: Settings) -> bool:
        return self.sample_type == "bilinear"

    def expand(self, data: NDArray, weight: NDArray) -> NDArray:
        return calls.Deconvolution(data, weight, **vars(self._deconvolution(Spec(data.shape, np.dtype(data.dtype)))))

    def _deconvolution(self, data: Spec) -> Deconvolution:
        channels, scale = self.num_filter or data.shape[1], self.scale
        kernel, pad = 2 * scale - scale % 2, scale // 2
        return Deconvolution(
            kernel=(kernel, kernel), stride=(scale, scale), pad=(pad, pad), num_filter=channels, num_group=channels
        )

    def infer(self, *data: Spec) -> Spec:
        images = numbered(data)
        check_at_least(1, scale=self.scale)
        check_rank(data[0], 4, 4)
        if self.sample_type == "bilinear":
            if len(data) != 2:
                raise InvalidTypeError(f"got {len(data)} arrays, expected data and weight for sample_type 'bilinear'")
            return self._deconvolution(data[0]).infer(*data)
        check_same_dtype(images)
        batch, channels, height, width = data[0].shape
        size = (height * self.scale, width * self.scale)
        sums = self.multi_input_mode == "sum"
        if sums:
            check_numeric(data[0])
        for name, image in images.items():
            check_rank(image, 4, 4, name)
            if any(extent == 0 or target % extent for extent, target in zip(image.shape[2:], size, strict=True)):
                raise InvalidValueError(f"{name} has shape {image.shape}, expected an image size that divides {size}")
            if image.shape[0] != batch or (sums and image.shape[1] != channels):
                axes = "batch and channels" if sums else "batch"
                raise InvalidValueError(f"{name} has shape {image.shape}, expected the {axes} of {data[0].shape}")
        return Spec((batch, channels if sums else sum(image.shape[1] for image in data), *size), data[0].dtype)

    def reference(self, *data: Array) -> Array:
        height, width = (extent * self.scale for extent in data[0].shape[2:])
        first, *others = (x.repeat(width // x.shape[3], 3).repeat(height // x.shape[2], 2) for x in data)
        if not others:
            return first
        return sum(others, widened(first)) if self.multi_input_mode == "sum" else np.concatenate([first, *others], 1)

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> list[NDArray]:
        results, first = [], 0
        for image in specs:
            share, last = grad, first + image.shape[1]
            if image.shape[1] != grad.shape[1]:
                share = calls.slice_axis(grad, axis=1, begin=first, end=last)
            block = [new // old for new, old in zip(grad.shape[2:], image.shape[2:], strict=True)]
            results.append(calls.Pooling(share, kernel=block, stride=block, pool_type="sum"))
            first = last
        return results


@operator("depth_to_space", inputs=["data"])
class DepthToSpace(Operator):
    """Spread channels over squares of `block_size` pixels: (n, b * b * c, h, w) becomes (n, c, h * b, w * b)."""

    block_size: int

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 4, 4)
        check_at_least(1, block_size=self.block_size)
        (n, c, h, w), b = data.shape, self.block_size
        if c % (b * b):
            raise InvalidValueError(f"data has shape {data.shape}, expected channels that divide by {b} squared")
        return Spec((n, c // (b * b), h * b, w * b), data.dtype)

    def reference(self, data: Array) -> Array:
        (n, c, h, w), b = data.shape, self.block_size
        return data.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2).reshape(self.infer(data).shape)

    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls.space_to_depth(grad, self.block_size)


@operator("space_to_depth", inputs=["data"])
class SpaceToDepth(Operator):
    """Undo `depth_to_space`: (n, c, h * b, w * b) becomes (n, b * b * c, h, w), where b is `block_size`."""

    block_size: int

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 4, 4)
        check_at_least(1, block_size=self.block_size)
        (n, c, h, w), b = data.shape, self.block_size
        if h % b or w % b:
            raise InvalidValueError(f"data has shape {data.shape}, expected a height and width that divide by {b}")
        return Spec((n, c * b * b, h // b, w // b), data.dtype)

    def reference(self, data: Array) -> Array:
        (n, c, h, w), b = data.shape, self.block_size
        return data.reshape(n, c, h // b, b, w // b, b).transpose(0, 3, 5, 1, 2, 4).reshape(self.infer(data).shape)

    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls.depth_to_space(grad, self.block_size)
