"""A convolution's shape as the native kernels take it, and the rule that picks Winograd's tile."""

import math
from typing import NamedTuple

from mxlite._ops.layers.window import Window
from mxlite._runtime import Call, Decline, Shape, Spec

# The cost rule counts multiply-adds. Fetching a weight from memory takes as long as this many, whatever uses it
# (12 on Ice Lake and 20 on Zen 5),
_WEIGHT_COST = 16
# and transforming one channel at one point of a tile, as many as this.
_TRANSFORM_COST = 20
_WINOGRAD_LIMIT = 0.9
_LEAST_WINOGRAD_CHANNELS = 16


class Geometry(NamedTuple):
    """The ConvolutionShape of kernels/native/products/kernels.h, which always has three spatial axes."""

    batch: int
    channels: int
    filters: int
    groups: int
    input: Shape
    output: Shape
    kernel: Shape = (1, 1, 1)
    stride: Shape = (1, 1, 1)
    dilation: Shape = (1, 1, 1)
    padding: Shape = (0, 0, 0)
    is_channels_first: bool = False
    is_transposed: bool = False

    @classmethod
    def of(cls, window: Window, groups: int, data: Spec, output: Spec) -> "Geometry":
        missing = 5 - data.ndim
        axes = (data.shape[2:], output.shape[2:], window.kernel, window.stride, window.dilation)
        image, result, taps, stride, dilation = ((1,) * missing + axis for axis in axes)
        batch, channels, padding = *data.shape[:2], (0,) * missing + window.before
        return cls(batch, channels, output.shape[1], groups, image, result, taps, stride, dilation, padding)

    def transposed(self) -> "Geometry":
        """Return that of a deconvolution, which crops by what this one pads."""
        axes = zip(self.kernel, self.dilation, self.padding, strict=True)
        return self._replace(padding=tuple((taps - 1) * gap - crop for taps, gap, crop in axes), is_transposed=True)

    def reading(self, data: Spec) -> "Geometry":
        """Take a photo as it is: it is copied anyway to pad it, and that copy can interleave its few channels."""
        return self._replace(is_channels_first=self.channels <= 4 and any(self.padding) and data.layout is None)

    def bars_staging(self) -> Decline | None:
        padded = math.prod(extent + 2 * pad for extent, pad in zip(self.input, self.padding, strict=True))
        if padded > 64 * (math.prod(self.input) + math.prod(self.output)):
            return Decline(f"padding by {self.padding} would take far more memory than the image")
        return None


def winograd_tile(geometry: Geometry, window: Window, call: Call, direct_speed: int = 1) -> int | Decline:
    """Return the side of the cheapest tile, if Winograd's method beats the direct one."""
    if not call.settings.winograd:
        return Decline("it is switched off")
    for name, needed in {"kernel": (3, 3), "stride": (1, 1), "dilation": (1, 1)}.items():
        if (value := getattr(window, name)) != needed:
            return Decline(f"{name} is {value}; only {needed} is supported")
    if geometry.groups != 1:
        return Decline(f"num_group is {geometry.groups}; only 1 is supported")
    if min(geometry.channels, geometry.filters) < _LEAST_WINOGRAD_CHANNELS:
        counts = f"{geometry.channels} channels and {geometry.filters} filters"
        return Decline(f"there are {counts}; it needs {_LEAST_WINOGRAD_CHANNELS} of each")
    if window.before != window.after or min(geometry.padding) < 0:
        return Decline(f"it crops {window.before} and {window.after}; only up to 2 on both sides is supported")
    cost, tile = min((_winograd_cost(geometry, tile), tile) for tile in (2, 4))
    if (share := cost * direct_speed / _direct_cost(geometry)) > _WINOGRAD_LIMIT:
        shape = geometry.batch, geometry.filters, *geometry.output[1:]
        return Decline(f"for {shape} it would cost {share:.2f} of the direct method, more than {_WINOGRAD_LIMIT}")
    return tile


def _direct_cost(geometry: Geometry) -> float:
    pixels, weights = geometry.batch * math.prod(geometry.output), 9 * geometry.channels * geometry.filters
    return weights * max(pixels, _WEIGHT_COST)


def _winograd_cost(geometry: Geometry, tile: int) -> float:
    tiles = geometry.batch * math.prod(-(-extent // tile) for extent in geometry.output[1:])
    products = geometry.channels * geometry.filters * max(tiles + _WEIGHT_COST / 4, _WEIGHT_COST)
    return (tile + 2) ** 2 * (products + _TRANSFORM_COST * tiles * (geometry.channels + geometry.filters))
