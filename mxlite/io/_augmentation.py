"""What `ImageRecordIter` does to a decoded image, before it normalises it.

Every draw comes from the image's own generator, not from the shared ones that `mxlite.image` uses,
so a seed gives the same batches on any number of threads.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from mxlite import nd
from mxlite._ops.checks import check_at_least
from mxlite._ops.vision.image_color import EIGENVALUES, EIGENVECTORS, LUMA
from mxlite._ops.vision.image_resampling import Interpolation, warped
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidValueError, UnsupportedError, check_choice
from mxlite.io import _geometry as geometry
from mxlite.io._data_set import Options, Values

_RANDOM_INTERPOLATION = 10
_CROP_ATTEMPTS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation(Options):
    data_shape: tuple[int, ...]
    resize: int = -1
    inter_method: int = 1
    pad: int = 0
    fill_value: int = 255
    rand_crop: bool = False
    min_crop_size: int = -1
    max_crop_size: int = -1
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    aug_seq: str = "aug_default"
    rotate: int = -1
    rotate_list: str = ""
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_img_size: float = 0
    max_img_size: float = 1e10

    def __post_init__(self) -> None:
        if len(self.data_shape) != 3 or self.data_shape[0] not in (1, 3, 4) or min(self.data_shape) < 1:
            raise InvalidValueError(f"data_shape is {self.data_shape}, expected 1, 3 or 4 channels, height and width")
        if self.aug_seq != "aug_default":
            raise UnsupportedError(f"aug_seq is {self.aug_seq!r}, but mxlite's ImageRecordIter has only 'aug_default'")
        if self._warps:
            _check_range("the least and greatest scale", *self._scales)
            _check_range("the least and greatest aspect ratio", *self._ratios)
            check_at_least(0, max_rotate_angle=self.max_rotate_angle, max_shear_ratio=self.max_shear_ratio)
        if self._changes_colors and self.data_shape[0] != 3:
            raise InvalidValueError(f"data_shape is {self.data_shape}, but jittering colours needs 3 channels")
        check_at_least(0, pad=self.pad, pca_noise=self.pca_noise)
        if self.random_resized_crop:
            _check_range("min_random_area and max_random_area", self.min_random_area, self.max_random_area)
            _check_range("the least and greatest aspect ratio", *self._ratios)
        elif (self.min_crop_size, self.max_crop_size) != (-1, -1):
            _check_range("min_crop_size and max_crop_size", self.min_crop_size, self.max_crop_size)

    def overruled(self) -> dict[str, str]:
        if self.random_resized_crop:
            names = dict.fromkeys(
                ["min_crop_size", "max_crop_size", "min_random_scale", "max_random_scale"], "random_resized_crop is set"
            )
        else:
            names = dict.fromkeys(["min_random_area", "max_random_area"], "random_resized_crop is not set")
        return names | ({"rand_mirror": "mirror is set"} if self.mirror else {})

    @property
    def _ratios(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @property
    def _scales(self) -> tuple[float, float]:
        return (1, 1) if self.random_resized_crop else (self.min_random_scale, self.max_random_scale)

    @functools.cached_property
    def _angles(self) -> Sequence[int]:
        if self.rotate_list:
            listed: tuple[int, ...] = parse("rotate_list", self.rotate_list, tuple[int, ...])
            return listed
        return [self.rotate] if self.rotate > 0 else range(-self.max_rotate_angle, self.max_rotate_angle + 1)

    @property
    def _warps(self) -> bool:
        stretches = self._scales != (1, 1) or (self._ratios != (1, 1) and not self.random_resized_crop)
        is_bounded = (self.min_img_size, self.max_img_size) != (0, 1e10)
        return bool(any(self._angles) or self.max_rotate_angle or self.max_shear_ratio or stretches or is_bounded)

    @property
    def _changes_colors(self) -> bool:
        shifts = self.random_h, self.random_s, self.random_l
        return any((self.brightness, self.contrast, self.saturation, self.pca_noise, *shifts))

    def augment(self, pixels: Values, random: Generator) -> Values:
        """Return `pixels`, of shape (height, width, channels), at the height and width of `data_shape`."""
        method = int(random.integers(5)) if self.inter_method == _RANDOM_INTERPOLATION else self.inter_method
        source = nd.array(pixels, dtype=np.uint8)
        if self.resize > 0:
            source = geometry.resize_short(source, self.resize, method)
        if self._warps:
            source = nd.array(self._warp(source.asnumpy(), method, random), dtype=np.uint8)
        if self.pad:
            source = geometry.copyMakeBorder(source, self.pad, self.pad, self.pad, self.pad, value=self.fill_value)
        pixels = self._crop(source, method, random).asnumpy()
        return self._jitter(pixels, random) if self._changes_colors else pixels

    def _warp(self, pixels: Values, method: int, random: Generator) -> Values:
        """Rotate, stretch and shear about the centre, onto a canvas that follows the scale alone."""
        angle, scale = math.radians(random.choice(self._angles)), random.uniform(*self._scales)
        ratio = 1 if self.random_resized_crop else random.uniform(*self._ratios)
        rotation = [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
        stretch = np.diag([1, ratio]) * 2 * scale / (1 + ratio)
        linear = [[1, self.max_shear_ratio * random.uniform(-1, 1)], [0, 1]] @ stretch @ rotation
        old = np.array(pixels.shape[1::-1], np.float32)  # MXNet's sizes come from float32 products.
        new = (old * scale).clip(None, self.max_img_size).clip(max(self.min_img_size, 1))
        size = int(new[0]), int(new[1])
        method = geometry.chosen_interp(method, pixels.shape[1::-1], size)
        check_choice("inter_method", method, list(map(int, Interpolation)))
        matrix = np.column_stack([linear, (new - linear @ old) / 2])
        return np.asarray(warped(pixels, matrix, size, Interpolation(method), self.fill_value))

    def _crop(self, source: nd.NDArray, method: int, random: Generator) -> nd.NDArray:
        size = self.data_shape[2], self.data_shape[1]
        drawn = self._draw_extent(source.shape[1], source.shape[0], random)
        if drawn is None:
            source = _enlarged(source, size, method)
        width, height = drawn or size
        slack = np.array([source.shape[1] - width, source.shape[0] - height])
        is_random = self.rand_crop or (self.random_resized_crop and drawn)
        left, top = (random.integers(slack + 1) if is_random else slack // 2).tolist()
        return geometry.fixed_crop(source, left, top, width, height, size, method)

    def _draw_extent(self, width: int, height: int, random: Generator) -> tuple[int, int] | None:
        """Return the width and height of a crop that is then resized, or None for a crop of the final size."""
        if self.random_resized_crop:
            varies = (self.min_random_area, self.max_random_area, *self._ratios) != (1, 1, 1, 1)
            for _ in range(_CROP_ATTEMPTS if varies else 0):
                area = width * height * random.uniform(self.min_random_area, self.max_random_area)
                ratio = random.uniform(*self._ratios) ** random.choice([-1.0, 1.0])
                extent = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
                if 0 < extent[0] <= width and 0 < extent[1] <= height:
                    return extent
        elif self.max_crop_size > 0:
            if self.max_crop_size > min(width, height):
                raise InvalidValueError(f"the image is {width} by {height}, but max_crop_size is {self.max_crop_size}")
            edge = int(random.integers(self.min_crop_size, self.max_crop_size + 1))
            return edge, edge
        return None

    def _jitter(self, pixels: Values, random: Generator) -> Values:
        colors = pixels.astype(np.float32)
        # Each of these three scales the distance from an origin: black, the image's grey, the pixel's grey.
        for step in random.permutation(3):
            if spread := (self.brightness, self.contrast, self.saturation)[step]:
                grey = (colors * LUMA).sum(-1, keepdims=True)
                origin = (0, grey.mean(), grey)[step]
                colors = (origin + (colors - origin) * (1 + spread * random.uniform(-1, 1))).clip(0, 255)
        if self.random_h or self.random_s or self.random_l:
            shifts = random.uniform(-1, 1, 3) * [self.random_h / 180, self.random_s / 255, self.random_l / 255]
            colors = 255 * shift_hsl(colors / 255, *shifts.tolist())
        colors = colors + EIGENVECTORS @ (EIGENVALUES * random.normal(0, self.pca_noise, 3))
        return np.asarray(colors.round().clip(0, 255), np.uint8)


def _check_range(names: str, least: float, most: float) -> None:
    if not 0 < least <= most < math.inf:
        raise InvalidValueError(f"{names} are {least} and {most}, expected positive values in rising order")


def _enlarged(source: nd.NDArray, size: tuple[int, int], method: int) -> nd.NDArray:
    """Scale an image up until it covers `size`: first for its height, then for its width, as MXNet did."""
    for axis in (1, 0):
        extent = [source.shape[1], source.shape[0]]
        if extent[axis] < size[axis]:
            extent[1 - axis] = int(np.float32(size[axis]) / np.float32(extent[axis]) * np.float32(extent[1 - axis]))
            extent[axis] = size[axis]
            source = geometry.imresize(source, extent[0], extent[1], method)
    return source


def shift_hsl(colors: Values, hue: float, saturation: float, lightness: float) -> Values:
    """Add to the hue (in turns), saturation and lightness of RGB `colors`, which lie between 0 and 1."""
    high, low = colors.max(-1, keepdims=True), colors.min(-1, keepdims=True)
    chroma, light = high - low, (high + low) / 2
    red, green, blue = np.split(colors / np.maximum(chroma, 1e-6), 3, -1)
    sixths = np.choose(colors.argmax(-1, keepdims=True), [green - blue, 2 + blue - red, 4 + red - green])
    vividness = (chroma / np.maximum(1 - abs(2 * light - 1), 1e-6) + saturation).clip(0, 1)
    light = (light + lightness).clip(0, 1)
    twelfths = (np.array([0, 8, 4], colors.dtype) + 2 * sixths + 12 * hue) % 12
    ramp = np.minimum(twelfths - 3, 9 - twelfths).clip(-1, 1)
    return np.asarray(light - vividness * np.minimum(light, 1 - light) * ramp)
