"""Operators that resample whole images: to another size, or along a grid of coordinates."""

import math
from typing import Literal

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.interpolation import (
    Taps,
    check_images,
    clamped_taps,
    gather,
    image_taps,
    linear_taps,
    pixel_table,
    scatter,
    slope_taps,
    table_images,
)
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidTypeError, InvalidValueError


@with_reference_gradient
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

    def taps(self, old: int, new: int, like: Array) -> Taps:
        """Return the taps that take one axis from `old` pixels to `new`, in the dtype of `like`."""
        position = np.arange(new, dtype=like.dtype)
        if self.align_corners or new == 1:  # In MXNet a single output is the first pixel, and not the middle one.
            return clamped_taps(position * ((old - 1) / max(new - 1, 1)), old)
        return clamped_taps((position + 0.5) * (old / new) - 0.5, old)

    def reference(self, data: Array, like: Array | None = None) -> Array:
        (height, width), data = self._extents(data, like), widened(data)
        for axis, new in ((3, width), (2, height)):
            if new != data.shape[axis]:
                pixel, weight = self.taps(data.shape[axis], new, data)
                data, second = (data.take(pixels, axis) for pixels in pixel.T)
                for term, share in zip((data, second), weight.T.copy(), strict=True):
                    term *= share if axis == 3 else share[:, None]
                data += second
        return data

    def reference_gradient(self, grad: Array, data: Array, like: Array | None) -> Array:
        matrices = [
            np.zeros((new, old + 1), grad.dtype) for old, new in zip(data.shape[2:], grad.shape[2:], strict=True)
        ]
        for matrix in matrices:
            pixel, weight = self.taps(matrix.shape[1] - 1, len(matrix), data)
            np.put_along_axis(matrix, pixel, weight, 1)
        return matrices[0][:, :-1].T @ grad @ matrices[1][:, :-1]


@with_reference_gradient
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

    @staticmethod
    def windows(old: int, new: int) -> list[slice]:
        """Return the pixels that each of `new` outputs covers, along an axis of `old`."""
        return [slice(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]

    def reference(self, data: Array) -> Array:
        rows, columns = map(self.windows, data.shape[2:], self._extents())
        data = np.stack([data[:, :, window].mean(2, np.float64) for window in rows], 2)
        return np.stack([data[..., window].mean(3) for window in columns], 3)

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        for axis in (3, 2):
            outputs = np.moveaxis(grad, axis, 0)
            spread = np.zeros((data.shape[axis], *outputs.shape[1:]), grad.dtype)
            for share, window in zip(outputs, self.windows(len(spread), len(outputs)), strict=True):
                spread[window] += share / (window.stop - window.start)
            grad = np.moveaxis(spread, 0, axis)
        return grad


@with_reference_gradient
@operator("GridGenerator", inputs=["data"])
class GridGenerator(Operator):
    """Make a grid for `BilinearSampler`, of shape (batch, 2, height, width).

    For `affine`, `data` holds a flattened 2x3 matrix for each image, and the extents are `target_shape`.
    For `warp`, it holds each pixel's displacement along x and y, in pixels.
    """

    transform_type: Literal["affine", "warp"]
    target_shape: tuple[int, ...] = (0, 0)

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        if self.transform_type == "affine":
            check_shape("data", data, (*data.shape[:1], 6), "each row is a 2x3 matrix")
            return Spec((data.shape[0], 2, *_check_target(self.target_shape)), data.dtype)
        check_images(data)
        check_shape("data", data, (data.shape[0], 2, *data.shape[2:]), "a displacement has an x and a y")
        return data.dense()

    def reference(self, data: Array) -> Array:
        if self.transform_type == "affine":
            return affine_grid(data, self.target_shape)
        return (data + np.indices(data.shape[2:])[::-1]) / _pixels_per_unit(data) - 1

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        return _affine_gradient(grad) if self.transform_type == "affine" else grad / _pixels_per_unit(data)


@with_reference_gradient
@operator("BilinearSampler", inputs=["data", "grid"])
class BilinearSampler(Operator):
    """Interpolate images at the points of `grid`, which has shape (batch, 2, height, width).

    Its channels are x and y, from -1 at the centre of the first pixel to 1 at that of the last. Zeros lie beyond.
    """

    cudnn_off: bool | None = None

    def infer(self, data: Spec, grid: Spec) -> Spec:
        check_images(data)
        check_rank(grid, 4, 4, "grid")
        check_shape("grid", grid, (data.shape[0], 2, *grid.shape[2:]), f"each image of {data.shape} needs an x and a y")
        check_same_dtype({"data": data, "grid": grid})
        return Spec(data.shape[:2] + grid.shape[2:], data.dtype)

    def reference(self, data: Array, grid: Array) -> Array:
        return _sample(data, grid)

    def reference_gradient(self, grad: Array, data: Array, grid: Array) -> list[Array]:
        return _sample_gradient(grad, data, grid)


@with_reference_gradient
@operator("SpatialTransformer", inputs=["data", "loc"])
class SpatialTransformer(Operator):
    """Apply `BilinearSampler` to the affine grid that `GridGenerator` makes of `loc`, which has shape (batch, 6)."""

    target_shape: tuple[int, ...] = (0, 0)
    transform_type: Literal["affine"]
    sampler_type: Literal["bilinear"]
    cudnn_off: bool | None = None

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return {"loc": (data.shape[0], 6)}

    def infer(self, data: Spec, loc: Spec) -> Spec:
        check_images(data)
        check_shape("loc", loc, self.parameters(data)["loc"], f"each image of {data.shape} needs a 2x3 matrix")
        check_same_dtype({"data": data, "loc": loc})
        return Spec(data.shape[:2] + _check_target(self.target_shape), data.dtype)

    def reference(self, data: Array, loc: Array) -> Array:
        return _sample(data, affine_grid(loc, self.target_shape))

    def reference_gradient(self, grad: Array, data: Array, loc: Array) -> list[Array]:
        of_data, of_grid = _sample_gradient(grad, data, affine_grid(loc, self.target_shape))
        return [of_data, _affine_gradient(of_grid)]


def _points(extents: Shape, like: Array) -> Array:
    """Return x, y and 1 for evenly spaced points of the square from -1 to 1."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, extent, dtype=like.dtype) for extent in extents[::-1]))
    return np.stack([x, y, np.ones_like(x)]).reshape(3, math.prod(extents))


def affine_grid(matrices: Array, extents: Shape) -> Array:
    """Map the points through each flattened 2x3 matrix."""
    matrices = widened(matrices).reshape(-1, 2, 3)
    return (matrices @ _points(extents, matrices)).reshape(-1, 2, *extents)


def _affine_gradient(grad: Array) -> Array:
    points = _points(grad.shape[2:], grad)
    return (grad.reshape(-1, 2, points.shape[1]) @ points.T).reshape(-1, 6)


def _pixels_per_unit(images: Array) -> Array:
    """Return the scale of a grid's x and y."""
    return (np.array(images.shape[:1:-1]).reshape(2, 1, 1) - 1) / 2


def _axis_taps(grid: Array, extents: Shape) -> list[Taps]:
    x, y = widened(grid).swapaxes(0, 1)
    return [linear_taps((axis + 1) * (n - 1) / 2, n) for axis, n in zip((y, x), extents, strict=True)]


def _batch_taps(rows: Taps, columns: Taps, data: Array) -> Taps:
    return image_taps(rows, columns, data.shape[2:], np.arange(len(data))[:, None, None])


def _sample(data: Array, grid: Array) -> Array:
    rows, columns = _axis_taps(grid, data.shape[2:])
    return np.moveaxis(gather(pixel_table(data), _batch_taps(rows, columns, data)), -1, 1)


def _sample_gradient(grad: Array, data: Array, grid: Array) -> list[Array]:
    (rows, columns), table, grad = _axis_taps(grid, data.shape[2:]), pixel_table(data), np.moveaxis(grad, 1, -1)
    scatter(of_table := np.zeros_like(table), _batch_taps(rows, columns, data), grad)
    slopes = _batch_taps(rows, slope_taps(columns), data), _batch_taps(slope_taps(rows), columns, data)
    of_grid = np.stack([(gather(table, taps) * grad).sum(-1) for taps in slopes], 1)
    return [table_images(of_table, data.shape), of_grid * _pixels_per_unit(data)]


def _check_target(target_shape: Shape) -> Shape:
    if len(target_shape) != 2 or min(target_shape) < 1:
        raise InvalidValueError(f"target_shape is {target_shape}, expected a height and a width of at least 1")
    return target_shape
