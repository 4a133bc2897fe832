"""Resizing, cropping, padding and rotating images, for both `mx.image` and `mx.io`. A size is (width, height)."""

import math
import numbers
import operator
import random
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import nd
from mxlite._ops.checks import check_at_least
from mxlite._ops.vision.image_resampling import Interpolation
from mxlite._runtime import calls
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.nd import NDArray

Size: TypeAlias = Sequence[int]
Box: TypeAlias = tuple[int, int, int, int]  # Left, top, width, height.

_BY_SIZE, _AT_RANDOM = 9, 10  # The two values of `interp` that choose among the others.
_CROP_ATTEMPTS = 10
_BORDER_MODES: dict[int, Any] = {0: "constant", 1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}


def _size(src: NDArray) -> tuple[int, int]:
    if not isinstance(src, NDArray):
        raise InvalidTypeError(f"the image is a {type(src).__name__}, expected an NDArray; convert it with nd.array")
    if src.ndim != 3 or src.size == 0:
        raise InvalidValueError(f"the image has shape {src.shape}, expected (height, width, channels), none of them 0")
    return src.shape[1], src.shape[0]


def chosen_interp(interp: int, old_size: Size, new_size: Size) -> int:
    """Return the method that `interp` stands for, if it is one of the two values that choose."""
    if interp == _AT_RANDOM:
        return random.choice(list(Interpolation))
    if interp != _BY_SIZE:
        return interp
    if all(map(operator.gt, new_size, old_size)):
        return Interpolation.CUBIC
    return Interpolation.AREA if all(map(operator.lt, new_size, old_size)) else Interpolation.LINEAR


def imresize(
    src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """Resize an image of shape (height, width, channels) to `w` by `h`, with the results of OpenCV.

    `interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area), 4 (Lanczos), 9 (bicubic to enlarge, area to shrink,
    otherwise bilinear) or 10 (one of the first five at random).
    """
    width, height = _size(src)
    return calls._image_resize(src, size=(w, h), interp=chosen_interp(interp, (width, height), (w, h)), out=out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize an image so that its shorter edge is `size`, keeping its proportions."""
    edges = _size(src)
    width, height = (edge * size // min(edges) for edge in edges)
    return imresize(src, width, height, interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """Shrink `size`, keeping its proportions, until it fits in `src_size`."""
    fitted: list[float] = list(size)
    for axis in (1, 0):
        if fitted[axis] > src_size[axis]:
            fitted[1 - axis], fitted[axis] = fitted[1 - axis] * src_size[axis] / fitted[axis], src_size[axis]
    return int(fitted[0]), int(fitted[1])


def fixed_crop(src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> NDArray:
    """Cut out `w` by `h` pixels from column `x0` and row `y0`, as a slice would, and resize them to any `size`."""
    crop: NDArray = src[y0 : y0 + h, x0 : x0 + w]
    return crop if size is None or tuple(size) == (w, h) else imresize(crop, size[0], size[1], interp)


def _crop(src: NDArray, extent: Size, size: Size, interp: int, *, is_centred: bool) -> tuple[NDArray, Box]:
    slack = (whole - part for whole, part in zip(_size(src), extent, strict=True))
    left, top = (room // 2 if is_centred else random.randint(0, room) for room in slack)
    box = left, top, extent[0], extent[1]
    return fixed_crop(src, *box, size, interp), box


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """Return the middle of an image at `size`, enlarged if the image is smaller, and the (x, y, width, height) cut."""
    return _crop(src, scale_down(_size(src), size), size, interp, is_centred=True)


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """Do as `center_crop`, at a place that Python's `random` picks."""
    return _crop(src, scale_down(_size(src), size), size, interp, is_centred=False)


def random_size_crop(
    src: NDArray, size: Size, area: float | Sequence[float], ratio: Sequence[float], interp: int = 2
) -> tuple[NDArray, Box]:
    """Do as `random_crop`, with a random share of the image and ratio of width to height, each from a (low, high).

    A single `area` is the lowest share. After ten draws that do not fit, the result is `center_crop`'s.
    """
    width, height = _size(src)
    least, most = area if isinstance(area, Sequence | np.ndarray) else (area, 1)
    if min(least, most) < 0 or min(ratio) <= 0:
        raise InvalidValueError(f"area is {area} and ratio is {ratio}, expected positive values")
    for _ in range(_CROP_ATTEMPTS):
        pixels = random.uniform(least, most) * (width * height)
        aspect = math.exp(random.uniform(*map(math.log, ratio)))
        extent = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < extent[0] <= width and 0 < extent[1] <= height:
            return _crop(src, extent, size, interp, is_centred=False)
    return center_crop(src, size, interp)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Give an image a border of OpenCV's `type`: 0 (constant), 1 (aa|abc), 2 (ba|abc), 3 (bc|abc) or 4 (cb|abc).

    A constant border is `value`, or has one of `values` in each channel and 0 in any further ones.
    """
    width, height = _size(src)
    check_at_least(0, top=top, bot=bot, left=left, right=right)
    if type not in _BORDER_MODES:
        raise InvalidValueError(f"type is {type!r}, expected one of {_BORDER_MODES}")
    pixels = src.asnumpy()
    if type:
        framed = np.pad(pixels, [(top, bot), (left, right), (0, 0)], _BORDER_MODES[type])
    else:
        channels = src.shape[2]
        color = np.pad(np.ravel(values), (0, channels))[:channels] if np.size(values) else np.array(value)
        if pixels.dtype.kind in "iu":
            color = np.rint(color).clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
        framed = np.full((top + height + bot, left + width + right, channels), color, pixels.dtype)
        framed[top : top + height, left : left + width] = pixels
    return calls._copy(nd.array(framed, dtype=framed.dtype), out=out)


def imrotate(src: NDArray, rotation_degrees: float | NDArray, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """Turn a float32 image of shape (channels, height, width), or each of a batch by its own angle, anticlockwise.

    Corners fill with zeros. `zoom_in` enlarges until there are none, and `zoom_out` shrinks until nothing is cut off.
    """
    if zoom_in and zoom_out:
        raise InvalidValueError("zoom_in and zoom_out are both set, expected at most one")
    if src.dtype != np.float32:
        raise InvalidTypeError(f"the image has dtype {np.dtype(src.dtype)}, expected float32")
    if src.ndim not in (3, 4):
        raise InvalidValueError(f"the image has shape {src.shape}, expected (channels, height, width) or a batch")
    is_one_angle = isinstance(rotation_degrees, numbers.Real)
    if src.ndim == 3 and not is_one_angle:
        raise InvalidTypeError(f"the angle of a single image is a {type(rotation_degrees).__name__}, expected a number")
    batch = src if src.ndim == 4 else src.reshape((1, *src.shape))
    count, _, height, width = batch.shape
    angles = np.radians(np.full(count, rotation_degrees) if is_one_angle else np.asarray(rotation_degrees), dtype=float)
    if angles.shape != (count,):
        raise InvalidValueError(f"the angles have shape {angles.shape}, expected one for each of {count} images")

    turns = np.exp(1j * angles)  # A point is x + iy, so a product rotates and scales it.
    growth = np.abs(turns.real) + np.abs(turns.imag) * max(width / height, height / width)
    turns *= growth if zoom_out else 1 / growth if zoom_in else 1
    centre = complex(width - 1, height - 1) / 2
    points = turns[:, None, None] * (np.arange(width) + 1j * np.arange(height)[:, None] - centre)
    grid = np.stack([points.real / (centre.real or 1), points.imag / (centre.imag or 1)], 1)
    return nd.BilinearSampler(batch, nd.array(grid)).reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Apply `imrotate` with an angle for each image that `numpy.random` draws between the two `angle_limits`."""
    low, high = angle_limits
    angles = nd.array(np.random.uniform(low, high, len(src))) if src.ndim == 4 else np.random.uniform(low, high)
    return imrotate(src, angles, zoom_in, zoom_out)
