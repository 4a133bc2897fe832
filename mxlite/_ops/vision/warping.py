"""Operators that resample whole images along a grid of coordinates."""

import math
from typing import Literal

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.interpolation import (
    Taps,
    check_images,
    gather,
    image_taps,
    linear_taps,
    pixel_table,
    scatter,
    slope_taps,
    table_images,
)
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError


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
