"""The sliding window that convolution, deconvolution and pooling share."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxlite import _core
from mxlite._ops.arithmetic import Array
from mxlite._runtime import Operator, Shape, Spec
from mxlite.errors import InvalidValueError

_CHANNELS_FIRST = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
# Far beyond any real window, and small enough that kernels may multiply three entries in 64 bits.
_LARGEST_ENTRY = 2**20


class Window(NamedTuple):
    """A window with every default and convention resolved. Each field has an entry for each spatial axis.

    `before` is the padding that the user asked for on both sides. Pooling's `after` exceeds it by the
    overhang of the last window. Deconvolution's falls short of it by `adj`, and so may be negative.
    """

    kernel: Shape
    stride: Shape
    dilation: Shape  # 1 for adjacent taps.
    before: Shape
    after: Shape

    @property
    def span(self) -> Shape:
        """The extent from the first tap to the last."""
        return tuple((taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilation, strict=True))

    @property
    def attributes(self) -> dict[str, Shape]:
        """Those of a `Sliding` operator that pads both sides by `before`."""
        return {"kernel": self.kernel, "stride": self.stride, "dilate": self.dilation, "pad": self.before}

    def padded(self, extents: Shape) -> Shape:
        return tuple(map(sum, zip(self.before, extents, self.after, strict=True)))

    def positions(self, extents: Shape) -> Shape:
        """Return how many places the window takes along each axis of an image, which it must fit."""
        axes = list(zip(self.padded(extents), self.span, self.stride, strict=True))
        if any(span > extent for extent, span, _ in axes):
            raise InvalidValueError(
                f"kernel {self.kernel} spans {self.span}, expected at most the padded image, {self.padded(extents)}"
            )
        return tuple((extent - span) // stride + 1 for extent, span, stride in axes)

    def pad(self, data: Array, value: float = 0) -> Array:
        """Pad the trailing axes of `data`."""
        if not any(self.before + self.after):
            return data
        rank = len(self.kernel)
        extents = data.shape[-rank:]
        _core.check_spec(Spec(shape := data.shape[:-rank] + self.padded(extents), data.dtype))
        padded: Array = np.full(shape, value, data.dtype)
        self.crop(padded, extents)[...] = data
        return padded

    def crop(self, padded: Array, extents: Shape) -> Array:
        """Return a view of the image of `extents` that lies within the padding."""
        return padded[(..., *(slice(at, at + extent) for at, extent in zip(self.before, extents, strict=True)))]

    def taps(self, padded: Array, positions: Shape) -> Iterator[Array]:
        """Yield, for each tap of the kernel in C order, a view of what it meets at all of the window's positions."""
        axes = zip(self.span, self.dilation, self.stride, positions, strict=True)
        slices = [
            [slice(first, first + count * stride, stride) for first in range(0, span, gap)]
            for span, gap, stride, count in axes
        ]
        return (padded[(..., *key)] for key in itertools.product(*slices))


class Sliding(Operator):
    """An operator whose attributes begin with those of a convolution's window."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...] = ()
    dilate: tuple[int, ...] = ()
    pad: tuple[int, ...] = ()

    def plain_window(self) -> Window:
        """Return the window that these four attributes alone describe."""
        kernel = per_axis("kernel", self.kernel, self.kernel, 1)
        stride, dilation = per_axis("stride", self.stride, kernel, 1), per_axis("dilate", self.dilate, kernel, 1)
        pad = per_axis("pad", self.pad, kernel, 0)
        return Window(kernel, stride, dilation, pad, pad)


def check_image(data: Spec, kernel: Shape, layout: str | None) -> None:
    """Check that `data` has a batch axis, a channel axis, and then the axes of `kernel`."""
    if len(kernel) not in _CHANNELS_FIRST:
        raise InvalidValueError(f"kernel is {kernel}, expected 1, 2 or 3 extents")
    if data.ndim != len(kernel) + 2:
        raise InvalidValueError(
            f"data has shape {data.shape}, expected {len(kernel) + 2} axes: batch, channel and those of kernel {kernel}"
        )
    if layout not in (None, expected := _CHANNELS_FIRST[len(kernel)]):
        raise InvalidValueError(f"layout is {layout!r}, expected {expected!r}: channels must be axis 1 of the data")


def per_axis(name: str, values: Shape, kernel: Shape, default: int) -> Shape:
    """Return an attribute that has an entry for each axis of `kernel`. Its default is its least value."""
    if values and len(values) != len(kernel):
        raise InvalidValueError(f"{name} is {values}, expected {len(kernel)} entries, as kernel {kernel} has")
    if not all(default <= value <= _LARGEST_ENTRY for value in values):
        raise InvalidValueError(f"{name} is {values}, expected entries from {default} to {_LARGEST_ENTRY}")
    return values or (default,) * len(kernel)
