"""Resizing and warping images to the values that OpenCV gives, on which MXNet's models were trained.

Pixel centres lie at halves, edges repeat, and only `AREA` smooths as it shrinks. Pillow's filters differ on each count.
"""

import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array

_FIXED_ONE = 2048  # OpenCV weighs bytes in steps of 1 / 2048.
_WARP_ONE, _WARP_STEPS = 1024, 32  # It sums a warp's positions in 1 / 1024 pixels, and samples at the nearest 1 / 32.


class Interpolation(enum.IntEnum):
    NEAREST = 0
    LINEAR = 1
    CUBIC = 2
    AREA = 3
    LANCZOS = 4


class _Taps(NamedTuple):
    """What each output position along one axis sums. Both arrays have shape (taps, positions)."""

    sources: Array
    weights: Array


def _triangle(distance: Array) -> Array:
    return 1 - distance


def _cubic(distance: Array) -> Array:
    """Return Keys' cubic convolution kernel, with a = -3/4."""
    return np.where(
        distance < 1, (1.25 * distance - 2.25) * distance**2 + 1, 0.75 * (1 - distance) * (distance - 2) ** 2
    )


def _lanczos(distance: Array) -> Array:
    weights: Array = np.sinc(distance) * np.sinc(distance / 4)
    weights /= weights.sum(0)
    return weights


# Each with its radius.
_KERNELS: dict[Interpolation, tuple[int, Callable[[Array], Array]]] = {
    Interpolation.LINEAR: (1, _triangle),
    Interpolation.CUBIC: (2, _cubic),
    Interpolation.LANCZOS: (4, _lanczos),
}


def _step(old: int, new: int) -> float:
    return 1 / (new / old)  # Rounded twice, as in OpenCV, which decides ties between two pixels.


def _kernel_taps(old: int, new: int, method: Interpolation) -> _Taps:
    radius, kernel = _KERNELS[method]
    centres = ((np.arange(new) + 0.5) * _step(old, new) - 0.5).astype(np.float32)
    sources = np.floor(centres).astype(np.intp) + np.arange(1 - radius, radius + 1)[:, None]
    return _Taps(sources.clip(0, old - 1), kernel(np.abs(sources - centres)))


def _box_taps(old: int, new: int) -> _Taps:
    """Weigh each source pixel by the share of the output pixel that it covers."""
    starts = np.arange(new) * old  # In units of 1 / new source pixels, which keeps overlaps exact.
    first, last = starts // new, (starts + old - 1) // new
    sources = first + np.arange((last - first).max() + 1)[:, None]
    overlaps = np.minimum(starts + old, (sources + 1) * new) - np.maximum(starts, sources * new)
    return _Taps(np.minimum(sources, last), overlaps.clip(0) / old)


def _two_box_taps(old: int, new: int) -> _Taps:
    """Return OpenCV's stand-in for `_box_taps` when either axis grows. It equals them on an axis that does."""
    first = np.floor(np.arange(new) * _step(old, new)).astype(np.intp)
    share = (np.arange(1, new + 1) - (first + 1) * (new / old)).astype(np.float32).clip(0) % 1
    return _Taps(np.stack([first, first + 1]).clip(0, old - 1), np.stack([1 - share, share]))


def _terms(rows: Array, taps: _Taps, axis: int) -> Iterator[Array]:
    for sources, weights in zip(*taps, strict=True):
        yield rows.take(sources, axis, mode="wrap") * (weights[:, None] if axis == -2 else weights)


def _weigh(rows: Array, taps: _Taps, axis: int) -> Array:
    terms = _terms(rows, taps, axis)
    total = next(terms)
    for term in terms:
        total += term
    return total


def resized(images: Array, height: int, width: int, method: Interpolation) -> Array:
    """Return `images`, of shape (..., rows, columns, channels) and dtype uint8 or floating, at another size."""
    *batch, old_height, old_width, channels = images.shape
    axes = [(old_height, height), (old_width, width)]
    if (old_height, old_width) == (height, width):
        return images
    if method == Interpolation.NEAREST:
        y, x = ((np.arange(new) * _step(old, new)).astype(np.intp) for old, new in axes)
        return images.take(y, -3, mode="clip").take(x, -2, mode="clip")

    if method == Interpolation.AREA and all(old == 2 * new for old, new in axes):
        method = Interpolation.LINEAR  # The same mean, with halves rounded up.
    averages = method == Interpolation.AREA and all(old >= new for old, new in axes)
    if method == Interpolation.AREA:
        down, across = ((_box_taps if averages else _two_box_taps)(old, new) for old, new in axes)
    else:
        down, across = (_kernel_taps(old, new, method) for old, new in axes)

    # Channels join the columns, so that NumPy's inner loops are long.
    rows = images.reshape(*batch, old_height, old_width * channels)
    columns = across.sources[..., None] * channels + np.arange(channels)
    across = _Taps(columns.reshape(len(columns), -1), across.weights.repeat(channels, 1))

    is_bytes = images.dtype == np.uint8
    if is_bytes and not averages:
        down, across = (
            _Taps(sources, np.rint(weights * _FIXED_ONE) / _FIXED_ONE) for sources, weights in (down, across)
        )
    if is_bytes and not averages and len(down.sources) == 2:
        rows = _blend_bytes(rows, down, across)
    else:
        dtype = np.result_type(images.dtype, np.float32)
        for (sources, weights), axis in [(down, -2), (across, -1)]:
            rows = _weigh(rows, _Taps(sources, weights.astype(dtype)), axis)
        if is_bytes:
            np.rint(rows, out=rows).clip(0, 255, out=rows)
    return rows.astype(images.dtype, copy=False).reshape(*batch, height, width, channels)


def _blend_bytes(rows: Array, down: _Taps, across: _Taps) -> Array:
    """Interpolate linearly in fixed point, dropping the 22 bits of the weights just where OpenCV does."""
    down, across = (_Taps(sources, (weights * _FIXED_ONE).astype(np.int32)) for sources, weights in (down, across))
    used, positions = np.unique(down.sources, return_inverse=True)
    rows = _weigh(rows.take(used, -2), across, -1)
    rows >>= 4
    upper, lower = _terms(rows, _Taps(positions.reshape(2, -1), down.weights), -2)
    upper >>= 16
    lower >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    return upper


def _warp_taps(positions: Array, extent: int, method: Interpolation) -> _Taps:
    """Return the taps along an axis that has a border of one pixel, which stands for all that lies outside."""
    if method == Interpolation.NEAREST:
        sources, weights = np.floor(positions + 0.5)[None], np.ones((1, len(positions)))
    else:
        radius, kernel = _KERNELS[Interpolation.LINEAR if method == Interpolation.AREA else method]
        centres = np.floor(positions * _WARP_STEPS + 0.5) / _WARP_STEPS
        sources = np.floor(centres) + np.arange(1 - radius, radius + 1)[:, None]
        weights = kernel(np.abs(sources - centres))
    return _Taps(sources.clip(-1, extent).astype(np.intp) + 1, weights.astype(np.float32))


def warped(image: Array, matrix: Array, size: tuple[int, int], method: Interpolation, fill: int) -> Array:
    """Return a uint8 `image` on a canvas of `size` and the grey `fill`, with each (x, y) at `matrix @ (x, y, 1)`."""
    (height, width, channels), inverse = image.shape, np.linalg.inv([*matrix, (0, 0, 1)])
    x, y = (
        np.add.outer(np.rint(down * np.arange(size[1]) + start), np.rint(across * np.arange(size[0]))).ravel()
        / _WARP_ONE
        for across, down, start in inverse[:2] * _WARP_ONE
    )
    framed = np.pad(np.moveaxis(image, 2, 0).astype(np.float32), [(0, 0), (1, 1), (1, 1)], constant_values=fill)
    planes, columns = framed.reshape(channels, -1), _warp_taps(x, width, method)
    total = sum(
        _weigh(planes, _Taps(columns.sources + rows * (width + 2), columns.weights), -1) * weights
        for rows, weights in zip(*_warp_taps(y, height, method), strict=True)
    )
    return np.rint(total).clip(0, 255).astype(np.uint8).T.reshape(*size[::-1], channels)
