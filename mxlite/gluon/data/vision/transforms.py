"""Blocks that prepare and augment images.

An image has shape (height, width, channels) until `ToTensor`, and a size is (width, height) or one number for both.
For `interpolation`, see `mx.image.imresize`.
"""

import numbers
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from mxlite import image
from mxlite._runtime.dialect import built_in
from mxlite.errors import InvalidValueError
from mxlite.gluon import Block, HybridBlock, nn

__all__ = [
    "Cast",
    "CenterCrop",
    "Compose",
    "CropResize",
    "Normalize",
    "RandomApply",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomHue",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSaturation",
    "Resize",
    "Rotate",
    "ToTensor",
]

_Size: TypeAlias = int | Sequence[int]


def _pair(size: Any) -> Any:
    return (size, size) if isinstance(size, numbers.Real) else size


class Compose(nn.Sequential):
    """Apply `transforms`, which are blocks or functions, in turn."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any] | None]) -> None:
        super().__init__()
        self.add(*(step if isinstance(step, Block) else _Function(step) for step in transforms if step is not None))


class RandomApply(nn.Sequential):
    """Apply the block `transforms` with probability `p`."""

    def __init__(self, transforms: Callable[[Any], Any], p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms, p

    @built_in
    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


class _Function(Block):
    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        super().__init__()
        self._function, self._args = function, args

    @built_in
    def forward(self, x: Any) -> Any:
        return self._function(x, *self._args)


class _Crop(_Function):
    @built_in
    def forward(self, x: Any) -> Any:
        crop, _box = super().forward(x)
        return crop


class CenterCrop(_Crop):
    """Cut out the middle at `size`, enlarged if the image is smaller."""

    def __init__(self, size: _Size, interpolation: int = 1) -> None:
        super().__init__(image.center_crop, _pair(size), interpolation)


class RandomResizedCrop(_Crop):
    """Cut out a random share `scale` of the area, with a random `ratio` of width to height, and resize it to `size`."""

    def __init__(
        self,
        size: _Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(image.random_size_crop, _pair(size), scale, ratio, interpolation)


class Rotate(_Function):
    """Turn the result of `ToTensor` anticlockwise, as `mx.image.imrotate` does."""

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(image.imrotate, rotation_degrees, zoom_in, zoom_out)


class RandomRotation(_Function):
    """`Rotate` by an angle between the two `angle_limits`, with probability `rotate_with_proba`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__(image.random_rotate, angle_limits, zoom_in, zoom_out)
        if len(angle_limits) != 2 or angle_limits[0] >= angle_limits[1]:
            raise InvalidValueError(f"angle_limits is {angle_limits}, expected a lower angle and a higher one")
        if not 0 <= rotate_with_proba <= 1:
            raise InvalidValueError(f"rotate_with_proba is {rotate_with_proba}, expected 0 to 1")
        self._probability = rotate_with_proba

    @built_in
    def forward(self, x: Any) -> Any:
        return super().forward(x) if np.random.random() < self._probability else x


class Cast(HybridBlock):
    """Convert to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)


class _ImageOperator(HybridBlock):
    """The operator of `nd.image` that a subclass names, with fixed attributes."""

    _operator: ClassVar[str]

    def __init__(self, **attributes: object) -> None:
        super().__init__()
        self._attributes = attributes

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, **self._attributes)


class ToTensor(_ImageOperator):
    """Turn an image or a batch into float32 of shape (..., channels, height, width), divided by 255."""

    _operator = "to_tensor"


class Normalize(_ImageOperator):
    """Compute `(x - mean) / std` on the result of `ToTensor`, with one value or one for each channel."""

    _operator = "normalize"

    def __init__(self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> None:
        super().__init__(mean=mean, std=std)


class Resize(_ImageOperator):
    """Resize an image or a batch to `size`. With `keep_ratio`, one number is the length of the shorter edge."""

    _operator = "resize"

    def __init__(self, size: _Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__(size=size, keep_ratio=keep_ratio, interp=interpolation)


class CropResize(_ImageOperator):
    """Cut out `width` by `height` pixels from column `x` and row `y`, and resize them to any `size`."""

    _operator = "crop"

    def __init__(
        self, x: int, y: int, width: int, height: int, size: _Size | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__(x=x, y=y, width=width, height=height)
        self._size, self._interpolation = size, 1 if interpolation is None else interpolation

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        crop = super().hybrid_forward(F, x)
        return F.image.resize(crop, size=self._size, interp=self._interpolation) if self._size else crop


class RandomFlipLeftRight(_ImageOperator):
    """Mirror from left to right, half of the time."""

    _operator = "random_flip_left_right"


class RandomFlipTopBottom(_ImageOperator):
    """Mirror from top to bottom, half of the time."""

    _operator = "random_flip_top_bottom"


def _factors(spread: float) -> dict[str, float]:
    return {"min_factor": max(1 - spread, 0), "max_factor": 1 + spread}


class RandomBrightness(_ImageOperator):
    """Scale the brightness by a random factor within `brightness` of 1."""

    _operator = "random_brightness"

    def __init__(self, brightness: float) -> None:
        super().__init__(**_factors(brightness))


class RandomContrast(_ImageOperator):
    """Scale the contrast by a random factor within `contrast` of 1."""

    _operator = "random_contrast"

    def __init__(self, contrast: float) -> None:
        super().__init__(**_factors(contrast))


class RandomSaturation(_ImageOperator):
    """Scale the saturation by a random factor within `saturation` of 1."""

    _operator = "random_saturation"

    def __init__(self, saturation: float) -> None:
        super().__init__(**_factors(saturation))


class RandomHue(_ImageOperator):
    """Shift the hue at random, by up to `hue` turns of the colour wheel."""

    _operator = "random_hue"

    def __init__(self, hue: float) -> None:
        super().__init__(**_factors(hue))


class RandomColorJitter(_ImageOperator):
    """Change brightness, contrast, saturation and hue by up to these amounts, in a random order."""

    _operator = "random_color_jitter"

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)


class RandomLighting(_ImageOperator):
    """Add noise of deviation `alpha` along the principal components of ImageNet's colours."""

    _operator = "random_lighting"

    def __init__(self, alpha: float) -> None:
        super().__init__(alpha_std=alpha)
