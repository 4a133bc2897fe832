"""Rows that resample images, and that choose among boxes."""

import functools
import itertools
import math
from typing import Any, Literal, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from mxlite import nd
from mxlite.onnx._table import Array, Floats, Function, Ints, Number, cast, np, row

_TIE = 1e-6  # A place that is this close to halfway counts as halfway.
_ROUNDINGS: dict[str, Function] = {
    "round_prefer_floor": lambda at: numpy.ceil(at - 0.5 - _TIE),
    "round_prefer_ceil": lambda at: numpy.floor(at + 0.5 + _TIE),
    "floor": numpy.floor,
    "ceil": numpy.ceil,
}


class _Axis(NamedTuple):
    old: int
    new: int
    scale: float
    start: float
    end: float

    def sources(self, transformation: str, dtype: str = "float64") -> Any:
        """Return where in the old axis each new pixel lies."""
        old, new, scale, start, end = self
        at = numpy.arange(new, dtype=dtype)
        match transformation:
            case "asymmetric":
                return at / scale
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / scale
            case "align_corners":
                return at * (old - 1) / max(new - 1, 1)
            case "tf_crop_and_resize":
                return (start + (at * (end - start) / (new - 1) if new > 1 else at + (end - start) / 2)) * (old - 1)
            case "pytorch_half_pixel" if new == 1:
                return at
        offset = old / 2 * (1 - new / (scale * old)) if transformation == "half_pixel_symmetric" else 0
        return offset + (at + 0.5) / scale - 0.5


def _cubic(distance: Array, a: float, where: Any) -> Array:
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


@functools.lru_cache(64)
def _taps(axis: _Axis, transformation: str, mode: str, rounding: str, a: float, antialias: int, excludes: int) -> Any:
    """Return the old pixels of each new one, a row for each tap, and their weights unless there is only one."""
    last = axis.old - 1
    if mode == "nearest":
        # Scales are float32, and so is other engines' arithmetic. In float64, 6 over such a 1.2 is less than 5.
        at = axis.sources(transformation, "float32").astype("float64")
        return _ROUNDINGS[rounding](at).clip(0, last).astype("int64")[None], None
    at, squeeze = axis.sources(transformation), min(axis.scale, 1) if antialias else 1
    reach = math.ceil((2 if mode == "cubic" else 1) / squeeze)
    pixels = numpy.floor(at) + numpy.arange(1 - reach, 1 + reach)[:, None]
    distance = abs(pixels - at) * squeeze
    weights = _cubic(distance, a, numpy.where) if mode == "cubic" else numpy.maximum(1 - distance, 0)
    if excludes:
        weights = weights * ((pixels >= 0) & (pixels <= last))
    total = weights.sum(0)
    # A tap of no weight reads the nearest pixel, so that it brings in no NaN.
    pixels = numpy.where(weights == 0, numpy.rint(at), pixels)
    return pixels.clip(0, last).astype("int64"), weights / numpy.where(total == 0, 1, total)


def _axes(shape: Any, places: Any, roi: Any, scales: Any, sizes: Any, policy: str) -> dict[int, _Axis]:
    olds, count = [shape[place] for place in places], len(places)
    given = scales or sizes or ()
    if (scales and sizes) or len(given) != count or any(a <= 0 < old for a, old in zip(given, olds, strict=True)):
        raise ValueError(f"scales is {scales} and sizes is {sizes}, expected {count} positive numbers in one of them")
    if scales:
        sizes = [int(numpy.float32(scale) * old) for scale, old in zip(scales, olds, strict=True)]
    else:
        scales = [new / old if new or old else 1 for new, old in zip(sizes, olds, strict=True)]
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * count
            sizes = [int(scales[0] * old + 0.5) for old in olds]
    roi = roi or (0,) * count + (1,) * count
    return dict(zip(places, map(_Axis, olds, sizes, scales, roi[:count], roi[count:]), strict=True))


@row("Resize", since=11)
def _resize(
    x: Array,
    roi: Floats = None,
    scales: Floats = None,
    sizes: Ints = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
) -> Array:
    transformation, dtype = coordinate_transformation_mode, x.dtype
    crops, places = transformation == "tf_crop_and_resize", normalize_axis_tuple(axes or range(x.ndim), x.ndim)
    every = _axes(x.shape, places, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)
    changed = {place: axis for place, axis in every.items() if axis != (axis.old, axis.old, 1, 0, 1)}
    is_image = x.ndim == 4 and changed.keys() == {2, 3} and dtype.kind == "f" and x.size
    is_whole = all(axis.new == numpy.float32(axis.scale * axis.old) > 1 for axis in changed.values())
    if is_image and is_whole and mode == "linear" and not antialias:
        aligns = transformation == "align_corners"
        if aligns or transformation in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"):
            return nd.contrib.BilinearResize2D(x, height=every[2].new, width=every[3].new, align_corners=aligns)
    x = x if mode == "nearest" or dtype.kind == "f" else x.astype("float64")
    for place, axis in changed.items():
        pixels, weights = _taps(axis, transformation, mode, nearest_mode, cubic_coeff_a, antialias, exclude_outside)
        spread, factor = (-1, *[1] * (x.ndim - 1 - place)), axis.new // axis.old
        if weights is not None:
            taps = zip(np.array(pixels), np.array(weights, x.dtype), strict=True)
            x = functools.reduce(np.add, (np.take(x, at, place) * share.reshape(spread) for at, share in taps))
        elif numpy.array_equal(pixels[0], numpy.arange(axis.old).repeat(factor)):
            x = np.repeat(x, factor, place)
        else:
            x = np.take(x, np.array(pixels[0]), place)
    for place, axis in changed.items() if crops else ():
        at = axis.sources(transformation).reshape(-1, *[1] * (x.ndim - 1 - place))
        x = np.where(np.array((at < 0) | (at > axis.old - 1)), extrapolation_value, x)
    if dtype.kind in "iu" and mode != "nearest":
        x = np.clip(np.rint(x), numpy.iinfo(dtype).min, numpy.iinfo(dtype).max)
    return cast(x, dtype)


@row("Resize", "Upsample")
def _upsample(
    x: Array, given: Floats = None, *, scales: Any = None, mode: Literal["nearest", "linear"] = "nearest"
) -> Array:
    scales = given or scales
    resize = functools.partial(_resize, coordinate_transformation_mode="asymmetric")
    if mode == "linear":
        return resize(x, None, scales, mode=mode)
    for place, scale in enumerate(scales):
        x = resize(x, None, (scale,), axes=(place,), nearest_mode="floor" if scale > 1 else "ceil")
    return x


def _reflected(at: Array, low: float, high: float) -> Array:
    span = high - low
    return high - abs((at - low) % (2 * span) - span) if span else at * 0


@row("GridSample")
def _grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Array:
    def taps(unit: Array, extent: int) -> Any:
        low, high = (0, extent - 1) if align_corners else (-0.5, extent - 0.5)
        at, reach = (unit + 1) / 2 * (high - low) + low, 2 if mode.endswith("cubic") else 1
        for pixel in (
            [np.rint(at)] if mode == "nearest" else [np.floor(at) + step for step in range(1 - reach, 1 + reach)]
        ):
            distance = abs(pixel - at)
            weight = (
                1 + 0 * at if mode == "nearest" else _cubic(distance, -0.75, np.where) if reach == 2 else 1 - distance
            )
            if padding_mode == "zeros":
                weight = weight * ((pixel >= 0) & (pixel < extent))
            elif padding_mode == "reflection":
                pixel = np.rint(_reflected(pixel, low, high))
            yield np.clip(np.nan_to_num(pixel), 0, extent - 1).astype("int64"), weight

    axes = [list(taps(grid[..., ~place], extent)) for place, extent in enumerate(x.shape[2:])]
    samples, pixels = np.arange(len(x)).reshape(-1, *[1] * len(axes)), np.moveaxis(x, 1, -1)
    corners = (zip(*corner, strict=True) for corner in itertools.product(*axes))
    total = sum(pixels[(samples, *key)] * functools.reduce(np.multiply, weights)[..., None] for key, weights in corners)
    return cast(np.moveaxis(total, -1, 1), x.dtype)


@row("NonMaxSuppression")
def _suppress(
    boxes: Array,
    scores: Array,
    most: Number = None,
    overlap: Number = None,
    least: Number = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Array:
    first, second = numpy.split(boxes.asnumpy(), 2, -1)
    ends = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    lows, highs, marks, chosen = numpy.minimum(*ends), numpy.maximum(*ends), scores.asnumpy(), []
    for sample, kind in numpy.ndindex(marks.shape[:2]):
        low, high, mark = lows[sample], highs[sample], marks[sample, kind]
        left = numpy.arange(len(mark)) if least is None else numpy.flatnonzero(mark > least)
        left = left[numpy.argsort(-mark[left], kind="stable")]
        for _ in range(most or 0):
            if not left.size:
                break
            best, left = left[0], left[1:]
            chosen.append((sample, kind, best))
            shared = (numpy.minimum(high[left], high[best]) - numpy.maximum(low[left], low[best])).clip(0).prod(-1)
            union = (high[left] - low[left]).prod(-1) + (high[best] - low[best]).prod() - shared
            left = left[~(shared / numpy.where(union > 0, union, 1) > (overlap or 0))]
    return np.array(chosen, "int64").reshape(-1, 3)
