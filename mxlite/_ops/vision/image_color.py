"""Operators that vary the colours of an RGB or grey image of shape (height, width, channels)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_numeric, check_rank
from mxlite._ops.family import define
from mxlite._ops.random.generator import generator
from mxlite._runtime import Operator, Spec, operator
from mxlite.errors import InvalidValueError

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601.

# The principal components of ImageNet's colours, a column each.
EIGENVALUES = np.array([55.46, 4.794, 1.148])
EIGENVECTORS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])


def _grey(image: Array) -> Array:
    return image if image.shape[2] == 1 else image @ LUMA[:, None]


def _brightness(image: Array, factor: float) -> Array:
    return image * factor


def _contrast(image: Array, factor: float) -> Array:
    return image * factor + (1 - factor) * float(_grey(image).mean())


def _saturation(image: Array, factor: float) -> Array:
    grey = _grey(image)
    return grey + factor * (image - grey)


def _hue(image: Array, turns: float) -> Array:
    """Move each pixel around the colour hexagon, which keeps its largest and smallest channel."""
    if image.shape[2] == 1:
        return image
    red, green, blue = np.moveaxis(image, 2, 0)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    chroma = high - low
    offset = np.select([high == red, high == green], [green - blue, blue - red + 2 * chroma], red - green + 4 * chroma)
    sixths = offset / np.where(chroma == 0, 1, chroma) + 6 * turns
    distances = (np.abs((sixths - primary + 3) % 6 - 3) for primary in (0, 2, 4))
    return np.stack([high - chroma * (distance - 1).clip(0, 1) for distance in distances], 2)


def _lighting(image: Array, alpha: Array) -> Array:
    return image if image.shape[2] == 1 else image + (EIGENVECTORS @ (EIGENVALUES * alpha)).astype(image.dtype)


def _adjusted(image: Array, adjust: Callable[..., Array], amount: float | Array) -> Array:
    """Apply `adjust` in floating point. Integers saturate, and then are truncated as in MXNet."""
    if image.size == 0:
        return image
    result = adjust(image.astype(np.result_type(image.dtype, np.float32), copy=False), amount)
    if image.dtype.kind != "f":
        result = result.clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result.astype(image.dtype, copy=False)


class _Recolor(Operator):
    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 3)
        check_numeric(data)
        if data.shape[2] not in (1, 3):
            raise InvalidValueError(f"data has shape {data.shape}, expected 1 or 3 channels on the last axis")
        self._check_attributes()
        return Spec(data.shape, data.dtype)

    def _check_attributes(self) -> None:
        check_at_least(0, **vars(self))


class _RandomFactor(_Recolor):
    is_random = True
    adjust: ClassVar[Callable[[Array, float], Array]]

    min_factor: float
    max_factor: float

    def _check_attributes(self) -> None:
        if not -np.inf < self.min_factor <= self.max_factor < np.inf:
            raise InvalidValueError(
                f"the factors run from {self.min_factor} to {self.max_factor}, expected a finite range"
            )

    def reference(self, data: Array) -> Array:
        # NumPy's `uniform` refuses a range from 0 to -0.0, and one whose width overflows.
        middle, reach = self.min_factor / 2 + self.max_factor / 2, self.max_factor / 2 - self.min_factor / 2
        return _adjusted(data, type(self).adjust, middle + reach * generator().uniform(-1, 1))


_ADJUSTMENTS = {  # Each with the factor that changes nothing, and what it does.
    "brightness": (_brightness, 1, "Multiply an image by a factor"),
    "contrast": (_contrast, 1, "Scale an image's distance from its mean grey by a factor"),
    "saturation": (_saturation, 1, "Scale each pixel's distance from its own grey by a factor"),
    "hue": (_hue, 0, "Turn an image's hue by a share of the full circle"),
}

for _name, (_adjust, _, _summary) in _ADJUSTMENTS.items():
    _doc = f"{_summary} drawn uniformly from `min_factor` to `max_factor`."
    define(_RandomFactor, f"_image_random_{_name}", ["data"], _doc, adjust=_adjust)


@operator("_image_random_color_jitter", inputs=["data"])
class RandomColorJitter(_Recolor):
    """Vary an image's `brightness`, `contrast`, `saturation` and `hue` in a random order, each by up to that much."""

    is_random = True

    brightness: float
    contrast: float
    saturation: float
    hue: float

    def reference(self, data: Array) -> Array:
        for name in generator().permutation(list(_ADJUSTMENTS)):
            adjust, neutral, _ = _ADJUSTMENTS[name]
            if spread := getattr(self, name):
                data = _adjusted(data, adjust, neutral + spread * generator().uniform(-1, 1))
        return data


class _Lighting(_Recolor):
    def gradient_data(self, grad: NDArray) -> NDArray:
        return grad


@operator("_image_adjust_lighting", inputs=["data"])
class AdjustLighting(_Lighting):
    """Add the three principal components of ImageNet's colours to an image, weighted by `alpha`, as AlexNet did."""

    alpha: tuple[float, ...]

    def _check_attributes(self) -> None:
        if len(self.alpha) != 3:
            raise InvalidValueError(f"alpha is {self.alpha}, expected three values")

    def reference(self, data: Array) -> Array:
        return _adjusted(data, _lighting, np.array(self.alpha))


@operator("_image_random_lighting", inputs=["data"])
class RandomLighting(_Lighting):
    """Apply `adjust_lighting` with an alpha drawn from the normal distribution of deviation `alpha_std`."""

    is_random = True

    alpha_std: float = 0.05

    def reference(self, data: Array) -> Array:
        return _adjusted(data, _lighting, self.alpha_std * generator().standard_normal(3))
