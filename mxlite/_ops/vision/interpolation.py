"""Reading an image between its pixels, as indices and weights: `gather` applies them, and `scatter` transposes that."""

import math
from typing import NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_rank
from mxlite._runtime import Shape, Spec
from mxlite.errors import InvalidValueError

OUTSIDE = -1  # The index of a tap that misses the image. A pixel table ends with a row of zeros for it.
_GATHERED_AT_ONCE = 2**17  # Elements. It bounds memory, whatever the number of points.


class Taps(NamedTuple):
    """Weighted sums of pixels. Both arrays have the axes of the points, and then one for the terms of a sum."""

    pixel: Array
    weight: Array


def check_images(data: Spec, name: str = "data") -> None:
    """Check that `data` is (batch, channels, height, width), and has pixels to read."""
    check_rank(data, 4, 4, name)
    check_floating(data, name)
    if 0 in data.shape[2:]:
        raise InvalidValueError(f"{name} has shape {data.shape}, expected a height and width of at least 1")


def linear_taps(position: Array, extent: int) -> Taps:
    """Interpolate along an axis with zeros beyond its ends. A position of NaN gives NaN."""
    position = np.clip(position, -2, extent + 1)
    below = np.floor(position)
    pixel, share = np.stack([below, below + 1], -1), position - below
    pixel = np.where((pixel >= 0) & (pixel < extent), pixel, OUTSIDE)
    return Taps(pixel.astype(np.intp), np.stack([1 - share, share], -1))


def clamped_taps(position: Array, extent: int, is_outside: Array = False) -> Taps:
    """Interpolate along an axis whose end pixels extend outwards, but give zero where `is_outside`."""
    return linear_taps(np.where(is_outside, -np.inf, np.clip(position, 0, extent - 1)), extent)


def sparse_taps(weights: Array) -> Taps:
    """Return the taps that are not zero, given a weight for every pixel along the last axis."""
    most = np.count_nonzero(weights, axis=-1).max(initial=0)
    pixel = np.argsort(weights == 0, axis=-1, kind="stable")[..., :most]
    weight = np.take_along_axis(weights, pixel, -1)
    return Taps(np.where(weight == 0, OUTSIDE, pixel), weight)


def image_taps(rows: Taps, columns: Taps, extents: Shape, image: Array) -> Taps:
    """Combine the taps of two axes into taps of a pixel table. `image` says which of its images each point reads."""
    row, column = rows.pixel[..., :, None], columns.pixel[..., None, :]
    pixel = (np.asarray(image)[..., None, None] * extents[0] + row) * extents[1] + column
    pixel = np.where((row == OUTSIDE) | (column == OUTSIDE), OUTSIDE, pixel)
    weight = np.broadcast_to(rows.weight[..., :, None] * columns.weight[..., None, :], pixel.shape)
    shape = (*pixel.shape[:-2], math.prod(pixel.shape[-2:]))
    return Taps(pixel.reshape(shape), weight.reshape(shape))


def pixel_table(images: Array) -> Array:
    """Turn (..., channels, height, width) into a row of channels for each pixel of each image, and one of zeros."""
    pixels = np.moveaxis(widened(images), -3, -1)
    table = np.zeros((math.prod(pixels.shape[:-1]) + 1, pixels.shape[-1]), pixels.dtype)
    table[:-1].reshape(pixels.shape)[...] = pixels
    return table


def gather(table: Array, taps: Taps) -> Array:
    """Return the sums that `taps` describe, with the axes of the points and then the channels."""
    *points, terms = taps.pixel.shape
    count, channels = math.prod(points), table.shape[1]
    pixel, weight = taps.pixel.reshape(count, terms), taps.weight.astype(table.dtype).reshape(count, 1, terms)
    result = np.empty((count, 1, channels), table.dtype)
    step = max(_GATHERED_AT_ONCE // max(terms * channels, 1), 1)
    for first in range(0, count, step):
        part = slice(first, first + step)
        np.matmul(weight[part], table.take(pixel[part], 0), out=result[part])
    return result.reshape(*points, channels)


def scatter(table: Array, taps: Taps, sums: Array) -> None:
    """Add to `table` its gradient under `gather`, given that of the `sums`. Its last row collects what is outside."""
    terms, sums = taps.pixel.shape[-1], sums.reshape(-1, 1, table.shape[1])
    pixel, weight = taps.pixel.reshape(len(sums), terms), taps.weight.reshape(len(sums), terms, 1)
    step = max(_GATHERED_AT_ONCE // max(terms * table.shape[1], 1), 1)
    for first in range(0, len(sums), step):
        part = slice(first, first + step)
        np.add.at(table, pixel[part], weight[part].astype(table.dtype) * sums[part])


def table_images(table: Array, shape: Shape) -> Array:
    """Undo `pixel_table` for images of that shape."""
    return np.moveaxis(table[:-1].reshape(*shape[:-3], *shape[-2:], shape[-3]), -1, -3)


def slope_taps(taps: Taps, moves: Array = True) -> Taps:
    """Return the derivative of one axis's linear taps by something that `moves` their position at that rate."""
    return Taps(taps.pixel, np.broadcast_to(np.asarray(moves)[..., None] * np.array([-1, 1]), taps.pixel.shape))
