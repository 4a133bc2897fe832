"""A convolution's shape as the native kernels take it, and the rule that picks Winograd's tile."""

import math
from typing import NamedTuple

from mxlite import _core
from mxlite._ops.layers.window import Window
from mxlite._runtime import Call, Decline, Shape, Spec

# The cost rule counts multiply-adds. Fetching a weight from memory takes as long as this many, whatever uses it
# (12 on Ice Lake and 20 on Zen 5),
_WEIGHT_COST = 16
# and transforming one channel at one point of a tile, as many as this.
_TRANSFORM_COST = 20
_WINOGRAD_LIMIT = 0.9
_LEAST_WINOGRAD_CHANNELS = 16
# With 4 tiles of 512 channels, working from the taps takes 0.8 of the time. With 16 of 256 it takes 1.2 (two threads,
# Zen 5). Its sums need 32 registers.
_MOST_TILES_FROM_TAPS = 8
# So few are shared out by tiles, and each thread fetches them all.
# Then 16 tiles of 128 channels take 0.67, and 49 take 1.1.
_FEW_FILTERS = 32
# On two threads of Zen 5, a 1x1 and a depthwise layer together take 0.75 of their time apart for 96x112x112 values,
# 0.95 for 192x28x28, and 1.0 for 576x14x14.
_LEAST_EXPANSION = 128 << 10
_MOST_EXPANSION_WEIGHTS = 64 << 10
_LINES_FOR_EACH_SHARED = 6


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

    @classmethod
    def of_rows(cls, rows: int, features: int, outputs: int) -> "Geometry":
        return cls(1, features, outputs, 1, (1, 1, rows), (1, 1, rows))

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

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


def reads_taps(geometry: Geometry, tile: int) -> bool:
    """Tell whether transforming the filters in registers is quicker than fetching their larger form from memory."""
    most = _MOST_TILES_FROM_TAPS * (2 if geometry.filters <= _FEW_FILTERS else 1)
    return tile == 4 and geometry.channels % 16 == 0 and _core.active_isa() == "avx512" and _tiles(geometry, 4) <= most


def bars_expansion(first: Geometry, depthwise: Geometry, threads: int) -> str | None:
    """Say why a depthwise layer should not make its image from the convolution before it."""
    is_plane = depthwise.input[0] == depthwise.kernel[0] == depthwise.output[0] == 1 and depthwise.input[1] > 1
    if first.groups != 1 or not is_plane:
        return "only an ungrouped 2-D convolution can make its image"
    if (size := depthwise.batch * math.prod(depthwise.input) * depthwise.channels) < _LEAST_EXPANSION:
        return f"its image of {size} values stays in the cache anyway"
    if (weights := first.channels * first.taps * first.filters) > _MOST_EXPANSION_WEIGHTS:
        return f"{weights} weights would not stay in the cache"
    # Neighbouring threads both make the lines at their border.
    shared = (depthwise.kernel[1] - 1) * depthwise.dilation[1] + 1 - depthwise.stride[1]
    if threads * max(shared, 1) * _LINES_FOR_EACH_SHARED > depthwise.batch * depthwise.input[1]:
        return f"its image has too few lines for {threads} threads"
    return None


def _tiles(geometry: Geometry, tile: int) -> int:
    return geometry.batch * math.prod(-(-extent // tile) for extent in geometry.output[1:])


def _direct_cost(geometry: Geometry) -> float:
    pixels, weights = geometry.batch * math.prod(geometry.output), 9 * geometry.channels * geometry.filters
    return weights * max(pixels, _WEIGHT_COST)


def _winograd_cost(geometry: Geometry, tile: int) -> float:
    tiles = _tiles(geometry, tile)
    if reads_taps(geometry, tile):  # Each four tiles transform the filters anew, at the cost of two more.
        for_each_weight = max(tiles + 2 * -(-tiles // 4), _WEIGHT_COST / 4)
    else:
        for_each_weight = max(tiles + _WEIGHT_COST / 4, _WEIGHT_COST)
    products = geometry.channels * geometry.filters * for_each_weight
    return (tile + 2) ** 2 * (products + _TRANSFORM_COST * tiles * (geometry.channels + geometry.filters))
