"""Augmenters for detection, which move an image's boxes along with its pixels. They draw from Python's `random`.

A label has a row for each object: its class, its left, top, right and bottom as shares of the image, and any extras.
"""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from mxlite.image._augmenters import Augmenter, Described, ForceResizeAug, ResizeAug, Values, color_steps
from mxlite.io._geometry import Size, copyMakeBorder, fixed_crop
from mxlite.nd import NDArray

Sample: TypeAlias = tuple[NDArray, Array]  # An image and its label.
Range: TypeAlias = Sequence[float] | float  # The least and the greatest value, or one that is both.

_SMALLEST_OBJECT = 2  # In pixels. Smaller ones have no say in the choice of a crop.


def box_areas(label: Array) -> Array:
    """Return the area of each object's box, which is 0 if that is inside out."""
    return np.subtract(label[:, 3:5], label[:, 1:3], dtype=np.float64).clip(0).prod(1)


def _seen_through(label: Array, size: Size, corner: Size, extent: Size) -> Array:
    """Return `label` for a window on an image of `size`. The window's `corner` and `extent` are in pixels."""
    moved = label.copy()
    moved[:, 1:5] = (label[:, 1:5] * np.tile(size, 2) - np.tile(corner, 2)) / np.tile(extent, 2)
    return moved


def _bounds(name: str, values: Range) -> tuple[float, float]:
    least, most = np.broadcast_to(values, 2).tolist()
    if not (0 <= least <= most < math.inf and most):
        raise InvalidValueError(f"{name} is {values}, expected positive values in rising order")
    return least, most


def _draw_extent(size: Size, ratios: Range, areas: Range, *, is_inside: bool) -> tuple[int, int] | None:
    """Draw the width and height of a window inside or around an image. Return None if the drawn ratio allows none."""
    ratio = random.uniform(*_bounds("aspect_ratio_range", ratios))
    least, most = (math.sqrt(share * size[0] * size[1] / ratio) for share in _bounds("area_range", areas))
    fitting = size[0] / ratio, size[1]  # The heights at which the window is as wide as the image, and as high.
    least, most = (least, min(most, *fitting)) if is_inside else (max(least, *fitting), most)
    if not (heights := range(max(math.ceil(least), 1), math.floor(most) + 1)):
        return None
    height = random.choice(heights)
    return max(round(height * ratio), 1), height


class DetAugmenter(Described):
    """The base of augmenters that are called with an image and its label, and return both."""

    def __call__(self, src: NDArray, label: Array) -> Sample:
        raise UnsupportedError(f"{type(self).__name__} does not define __call__")


class DetBorrowAug(DetAugmenter):
    """Apply an `Augmenter` that leaves the boxes where they are."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise InvalidTypeError(f"augmenter is a {type(augmenter).__name__}, expected an Augmenter")
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: Array) -> Sample:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Apply one of `aug_list` at random, or with probability `skip_prob` none."""

    def __init__(self, aug_list: Sequence[DetAugmenter] | DetAugmenter, skip_prob: float = 0) -> None:
        self.aug_list, self.skip_prob = list(aug_list) if isinstance(aug_list, Sequence) else [aug_list], skip_prob
        if not all(isinstance(step, DetAugmenter) for step in self.aug_list):
            raise InvalidValueError(f"aug_list is {aug_list!r:.100}, expected DetAugmenters")

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.aug_list]]

    def __call__(self, src: NDArray, label: Array) -> Sample:
        if not self.aug_list or random.random() < self.skip_prob:
            return src, label
        return random.choice(self.aug_list)(src, label)


@dataclasses.dataclass(eq=False)
class DetHorizontalFlipAug(DetAugmenter):
    """Mirror from left to right, with probability `p`."""

    p: float

    def __call__(self, src: NDArray, label: Array) -> Sample:
        if random.random() >= self.p:
            return src, label
        mirrored = label.copy()
        mirrored[:, [1, 3]] = 1 - label[:, [3, 1]]
        return nd.flip(src, axis=1), mirrored


@dataclasses.dataclass(eq=False)
class DetRandomCropAug(DetAugmenter):
    """Cut out a random window that shows over `min_object_covered` of each object that it touches.

    An object is dropped unless over `min_eject_coverage` of it shows, and at least one must stay.
    After `max_attempts` windows that fail, the image is left whole.
    """

    min_object_covered: float = 0.1
    aspect_ratio_range: Range = (0.75, 1.33)
    area_range: Range = (0.05, 1.0)
    min_eject_coverage: float = 0.3
    max_attempts: int = 50

    def __call__(self, src: NDArray, label: Array) -> Sample:
        size = src.shape[1], src.shape[0]
        pixels = box_areas(label) * math.prod(size)
        for _ in range(self.max_attempts):
            if not (extent := _draw_extent(size, self.aspect_ratio_range, self.area_range, is_inside=True)):
                continue
            left, top = (random.randint(0, whole - part) for whole, part in zip(size, extent, strict=True))
            cropped = _seen_through(label, size, (left, top), extent)
            cropped[:, 1:5] = cropped[:, 1:5].clip(0, 1)
            shown = box_areas(cropped) * math.prod(extent) / np.where(pixels > 0, pixels, np.inf)
            touched, stays = shown[(shown > 0) & (pixels > _SMALLEST_OBJECT)], shown > max(self.min_eject_coverage, 0)
            if touched.size and touched.min() > self.min_object_covered and stays.any():
                return fixed_crop(src, left, top, *extent), cropped[stays]
        return src, label


@dataclasses.dataclass(eq=False)
class DetRandomPadAug(DetAugmenter):
    """Put the image at a random place on a larger one of the colour `pad_val`, if `max_attempts` draws find a size."""

    aspect_ratio_range: Range = (0.75, 1.33)
    area_range: Range = (1.0, 3.0)
    max_attempts: int = 50
    pad_val: Sequence[float] | float = (128, 128, 128)

    def __call__(self, src: NDArray, label: Array) -> Sample:
        size = src.shape[1], src.shape[0]
        for _ in range(self.max_attempts):
            if extent := _draw_extent(size, self.aspect_ratio_range, self.area_range, is_inside=False):
                across, down = extent[0] - size[0], extent[1] - size[1]
                left, top = random.randint(0, across), random.randint(0, down)
                color = np.resize(self.pad_val, src.shape[2]).tolist()
                padded = copyMakeBorder(src, top, down - top, left, across - left, values=color)
                return padded, _seen_through(label, size, (-left, -top), extent)
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """Return a random choice among `DetRandomCropAug`s. A setting that is a list has a value for each of them."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    settings = [setting if isinstance(setting, list) else [setting] for setting in given]
    counts = list(map(len, settings))
    if not set(counts) <= {1, max(counts)}:
        raise InvalidValueError(f"the settings have {counts} values, expected 1 or {max(counts)} of each")
    crops = [DetRandomCropAug(*(values[place % len(values)] for values in settings)) for place in range(max(counts))]
    return DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Values | None = None,
    std: Values | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Sequence[float] | float = (127, 127, 127),
) -> list[DetAugmenter]:
    """Return steps that crop, mirror, pad and stretch an image to `data_shape`, and end as `CreateAugmenter`'s do.

    `rand_crop` and `rand_pad` are probabilities.
    """
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*limits, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        pad = DetRandomPadAug(aspect_ratio_range, (1.0, max(area_range[1], 1.0)), max_attempts, pad_val)
        steps.append(DetRandomSelectAug(pad, skip_prob=1 - rand_pad))
    stretch = ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    colors = color_steps(mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return steps + [DetBorrowAug(step) for step in (stretch, *colors)]
