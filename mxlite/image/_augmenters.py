"""Augmenters: the steps that take a decoded image to a network's input.

They draw from Python's `random` (`LightingAug` from `numpy.random`), so a seeded script gets MXNet's images.
Most of those that vary colours write into the image that they are given. One of integers gets a float32 copy instead.
"""

import dataclasses
import json
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite._ops.vision.image_color import EIGENVALUES, EIGENVECTORS, LUMA
from mxlite.errors import FailedCheckError, UnsupportedError
from mxlite.io._geometry import Size, center_crop, imresize, random_crop, random_size_crop, resize_short
from mxlite.nd import NDArray

Step: TypeAlias = Callable[[NDArray], NDArray]
Values: TypeAlias = NDArray | Array | Sequence[float] | float

_IMAGENET_MEAN = (123.68, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)
_LUMINOSITY = (0.21, 0.72, 0.07)
# NTSC's matrices, each to three places, so that neither is quite the other's inverse.
_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_YIQ_TO_RGB = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])


def _floating(src: NDArray) -> NDArray:
    """Return an image on which arithmetic neither wraps nor truncates."""
    return src if np.dtype(src.dtype).kind == "f" else src.astype("float32")


def _operand(values: Values, src: NDArray) -> NDArray | float:
    return nd.array(values, dtype=src.dtype) if isinstance(values, Sequence | np.ndarray) else values


def color_normalize(src: NDArray, mean: Values | None, std: Values | None = None) -> NDArray:
    """Subtract `mean` from `src` and divide it by `std`, in place if it holds floats. Either may be None."""
    src = _floating(src)
    if mean is not None:
        src -= _operand(mean, src)
    if std is not None:
        src /= _operand(std, src)
    return src


def _mix_channels(src: NDArray, matrix: Array) -> NDArray:
    """Multiply each pixel, as a column, by `matrix`."""
    return nd.dot(_floating(src), nd.array(matrix.T))


class Described:
    """It keeps the settings that `dumps` shows: those that it is given, or the fields of a dataclass."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __post_init__(self) -> None:
        Described.__init__(self, **vars(self))

    def dumps(self) -> Any:
        """Return the class's name in lower case and its settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda array: np.asarray(array).tolist())


class Augmenter(Described):
    """The base of augmenters. A subclass defines `__call__`, and passes on the settings that `dumps` should show."""

    def __call__(self, src: NDArray) -> NDArray:
        raise UnsupportedError(f"{type(self).__name__} does not define __call__")


@dataclasses.dataclass(eq=False)
class SequentialAug(Augmenter):
    """Apply the augmenters `ts` in order."""

    ts: list[Augmenter]

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for step in self.ts:
            src = step(src)
        return src


class RandomOrderAug(SequentialAug):
    """Apply the augmenters `ts` in a random order."""

    def __call__(self, src: NDArray) -> NDArray:
        steps = list(self.ts)  # Another thread may be going through the old list.
        random.shuffle(steps)
        self.ts = steps
        for step in steps:
            src = step(src)
        return src


@dataclasses.dataclass(eq=False)
class ResizeAug(Augmenter):
    """Apply `resize_short`."""

    size: int
    interp: int = 2

    def __call__(self, src: NDArray) -> NDArray:
        return resize_short(src, self.size, self.interp)


@dataclasses.dataclass(eq=False)
class _ToSize(Augmenter):
    size: Size
    interp: int = 2


class ForceResizeAug(_ToSize):
    """Resize to `size`, which is (width, height), whatever the image's proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return imresize(src, self.size[0], self.size[1], self.interp)


class CenterCropAug(_ToSize):
    """Apply `center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return center_crop(src, self.size, self.interp)[0]


class RandomCropAug(_ToSize):
    """Apply `random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return random_crop(src, self.size, self.interp)[0]


@dataclasses.dataclass(eq=False)
class RandomSizedCropAug(Augmenter):
    """Apply `random_size_crop`."""

    size: Size
    area: float | Sequence[float]
    ratio: Sequence[float]
    interp: int = 2

    def __call__(self, src: NDArray) -> NDArray:
        return random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


@dataclasses.dataclass(eq=False)
class HorizontalFlipAug(Augmenter):
    """Mirror from left to right, with probability `p`."""

    p: float

    def __call__(self, src: NDArray) -> NDArray:
        return nd.flip(src, axis=1) if random.random() < self.p else src


class CastAug(Augmenter):
    """Convert to the dtype `typ`."""

    def __init__(self, typ: str = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return nd.Cast(src, dtype=self.typ)


def _jitter(src: NDArray, spread: float, origin: NDArray | float) -> NDArray:
    """Scale the distance of `src` from `origin`, in place, by a random factor within `spread` of 1."""
    src, change = _floating(src), random.uniform(-spread, spread)
    src *= 1 + change
    src -= origin * change
    return src


@dataclasses.dataclass(eq=False)
class BrightnessJitterAug(Augmenter):
    """Multiply by a random factor within `brightness` of 1."""

    brightness: float

    def __call__(self, src: NDArray) -> NDArray:
        return _jitter(src, self.brightness, 0)


@dataclasses.dataclass(eq=False)
class ContrastJitterAug(Augmenter):
    """Scale the distance from the image's mean grey by a random factor within `contrast` of 1."""

    contrast: float

    def __call__(self, src: NDArray) -> NDArray:
        return _jitter(src, self.contrast, nd.mean(_mix_channels(src, LUMA[None])))


@dataclasses.dataclass(eq=False)
class SaturationJitterAug(Augmenter):
    """Scale each pixel's distance from its own grey by a random factor within `saturation` of 1."""

    saturation: float

    def __call__(self, src: NDArray) -> NDArray:
        return _jitter(src, self.saturation, _mix_channels(src, LUMA[None]))


class ColorJitterAug(RandomOrderAug):
    """Jitter brightness, contrast and saturation in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        spreads = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(spread) for kind, spread in spreads.items() if spread > 0])


@dataclasses.dataclass(eq=False)
class HueJitterAug(Augmenter):
    """Rotate colours about the grey axis of YIQ space, by up to `hue` half turns either way."""

    hue: float

    def __call__(self, src: NDArray) -> NDArray:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        rotation = np.eye(3)
        rotation[1:, 1:] = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        return _mix_channels(src, _YIQ_TO_RGB @ rotation @ _RGB_TO_YIQ)


@dataclasses.dataclass(eq=False)
class LightingAug(Augmenter):
    """Add the columns of `eigvec`, each weighted by its `eigval` and a normal number of deviation `alphastd`."""

    alphastd: float
    eigval: Array
    eigvec: Array

    def __call__(self, src: NDArray) -> NDArray:
        src = _floating(src)
        src += nd.array(self.eigvec @ (self.eigval * np.random.normal(0, self.alphastd, 3)))
        return src


@dataclasses.dataclass(eq=False)
class RandomGrayAug(Augmenter):
    """Make all three channels the pixel's grey, with probability `p`."""

    p: float

    def __call__(self, src: NDArray) -> NDArray:
        return _mix_channels(src, np.array([_LUMINOSITY] * 3)) if random.random() < self.p else src


@dataclasses.dataclass(eq=False)
class ColorNormalizeAug(Augmenter):
    """Apply `color_normalize`."""

    mean: Values | None
    std: Values | None

    def __call__(self, src: NDArray) -> NDArray:
        return color_normalize(src, self.mean, self.std)


def _statistic(name: str, values: Values | None, imagenet: Values) -> Values | None:
    if values is True:
        return imagenet
    if values is not None and np.shape(values)[-1:] not in [(1,), (3,)]:
        raise FailedCheckError(f"{name} is {values!r:.100}, expected None, True or an array of 1 or 3 values")
    return values


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Values | None = None,
    std: Values | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """Return the usual steps to a float32 image of the height and width in `data_shape`, (channels, height, width).

    They resize the shorter edge, crop, mirror, vary colours and normalise. `mean` and `std` are ImageNet's if True.
    """
    if rand_resize and not rand_crop:
        raise FailedCheckError("rand_resize is set, which needs rand_crop too")
    size = data_shape[2], data_shape[1]
    steps: list[tuple[object, Augmenter]] = [
        (resize > 0, ResizeAug(resize, inter_method)),
        (not rand_crop, CenterCropAug(size, inter_method)),
        (rand_crop and not rand_resize, RandomCropAug(size, inter_method)),
        (rand_resize, RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method)),
        (rand_mirror, HorizontalFlipAug(0.5)),
    ]
    colors = color_steps(mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return [step for is_wanted, step in steps if is_wanted] + colors


def color_steps(
    mean: Values | None,
    std: Values | None,
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    pca_noise: float,
    rand_gray: float,
) -> list[Augmenter]:
    """Return the steps that cast an image to float32, vary its colours and normalise it."""
    mean, std = _statistic("mean", mean, _IMAGENET_MEAN), _statistic("std", std, _IMAGENET_STD)
    steps: list[tuple[object, Augmenter]] = [
        (True, CastAug()),
        (brightness or contrast or saturation, ColorJitterAug(brightness, contrast, saturation)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise, EIGENVALUES, EIGENVECTORS)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [step for is_wanted, step in steps if is_wanted]
