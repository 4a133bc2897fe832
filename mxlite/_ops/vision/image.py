"""Operators that prepare images, of shape (height, width, channels), for a network. Most take a batch too."""

from typing import ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_floating, check_rank
from mxlite._ops.family import define
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.random.generator import generator
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.image_resampling import Interpolation, resized
from mxlite._runtime import Operator, Spec, calls, operator
from mxlite.errors import InvalidTypeError, InvalidValueError


@with_reference_gradient
@operator("_image_to_tensor", inputs=["data"])
class ToTensor(Operator):
    """Turn images of shape (..., height, width, channels) into float32 (..., channels, height, width), over 255."""

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 4)
        *batch, height, width, channels = data.shape
        return Spec((*batch, channels, height, width), FLOAT32)

    def reference(self, data: Array) -> Array:
        planes = np.moveaxis(data, -1, -3).astype(np.float32, order="C")
        planes /= 255
        return planes

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        return np.moveaxis(grad, -3, -1) / 255


@with_reference_gradient
@operator("_image_normalize", inputs=["data"])
class Normalize(Operator):
    """Compute `(data - mean) / std` on shape (..., channels, height, width), with one value or one for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 4)
        check_floating(data)
        for name, values in {"mean": self.mean, "std": self.std}.items():
            if len(values) not in (1, data.shape[-3]):
                raise InvalidValueError(
                    f"{name} is {values}, expected one value, or one for each of the {data.shape[-3]} channels "
                    f"of data {data.shape}, which come before height and width"
                )
        return Spec(data.shape, data.dtype)

    def reference(self, data: Array) -> Array:
        data = widened(data)
        mean, std = (np.array(values, data.dtype)[:, None, None] for values in (self.mean, self.std))
        result: Array = data - mean
        result /= std
        return result

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        return grad / np.array(self.std, grad.dtype)[:, None, None]


@with_reference_gradient
@operator("_image_crop", inputs=["data"])
class Crop(Operator):
    """Cut from each image the rectangle of `width` by `height` whose top left corner is column `x`, row `y`."""

    x: int
    y: int
    width: int
    height: int

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 4)
        check_at_least(0, x=self.x, y=self.y)
        check_at_least(1, width=self.width, height=self.height)
        *batch, height, width, channels = data.shape
        if self.x + self.width > width or self.y + self.height > height:
            raise InvalidValueError(
                f"a crop of {self.width}x{self.height} at ({self.x}, {self.y}) leaves the image of {width}x{height}"
            )
        return Spec((*batch, self.height, self.width, channels), data.dtype)

    def reference(self, data: Array) -> Array:
        return data[..., self.y : self.y + self.height, self.x : self.x + self.width, :]

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        result = np.zeros(data.shape, grad.dtype)
        self.reference(result)[...] = grad
        return result


@operator("_image_resize", inputs=["data"])
class Resize(Operator):
    """Resize images to `size`: (width, height), or one number for both or, with `keep_ratio`, for the shorter edge.

    `interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area) or 4 (Lanczos), with the results of OpenCV.
    """

    size: tuple[int, ...] = ()
    keep_ratio: bool = False
    interp: int = 1

    def _height_and_width(self, height: int, width: int) -> tuple[int, int]:
        if self.keep_ratio and len(self.size) == 1:
            shorter = min(height, width)
            return height * self.size[0] // shorter, width * self.size[0] // shorter
        return self.size[-1], self.size[0]

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 4)
        if len(self.size) not in (1, 2):
            raise InvalidValueError(f"size is {self.size}, expected one number or (width, height)")
        check_at_least(1, size=self.size)
        if self.interp not in list(Interpolation):
            methods = ", ".join(f"{method.value} ({method.name.lower()})" for method in Interpolation)
            raise InvalidValueError(f"interp is {self.interp}, expected one of {methods}")
        if self.interp != Interpolation.NEAREST and data.dtype != np.uint8 and data.dtype.kind != "f":
            raise InvalidTypeError(f"data has dtype {data.dtype}, expected uint8 or floating point unless interp is 0")
        *batch, height, width, channels = data.shape
        if 0 in (height, width, channels):
            raise InvalidValueError(f"data has shape {data.shape}, expected images that are not empty")
        return Spec((*batch, *self._height_and_width(height, width), channels), data.dtype)

    def reference(self, data: Array) -> Array:
        return resized(data, *self._height_and_width(*data.shape[-3:-1]), Interpolation(self.interp))


class _Flip(Operator):
    axis: ClassVar[int]

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 3, 3)
        return Spec(data.shape, data.dtype)

    def reference(self, data: Array) -> Array:
        return data if self.is_random and generator().random() < 0.5 else np.flip(data, self.axis)


class _FixedFlip(_Flip):
    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls.reverse(grad, self.axis)


for _axis, _direction in enumerate(["top_bottom", "left_right"]):
    _summary = f"Mirror an image from {_direction.replace('_', ' to ')}"
    define(_FixedFlip, f"_image_flip_{_direction}", ["data"], f"{_summary}.", axis=_axis)
    define(
        _Flip,
        f"_image_random_flip_{_direction}",
        ["data"],
        f"{_summary}, half of the time.",
        axis=_axis,
        is_random=True,
    )
