"""Specs and layouts: all that inference and kernel builders know of an array."""

import enum
import math
from operator import methodcaller
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mxlite._core import Layout
from mxlite._runtime.encoding import encodings
from mxlite._runtime.refitting import tiled_layout
from mxlite.errors import InvalidValueError, suggestion

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

CHANNEL_BLOCKS = {"nChw8c": 8, "nChw16c": 16}
LAYOUT_NAMES = ("dense", "nhwc", *CHANNEL_BLOCKS)
LAYOUT_RANKS = range(3, 6)


class Storage(enum.Flag):
    """The storage types that the dispatch table tells apart."""

    DENSE = enum.auto()
    STRIDED = enum.auto()  # Dense, but not contiguous.
    OPAQUE = enum.auto()  # In tiles, which every backend can read.
    ENCODED = enum.auto()  # In a layout that a user has added.
    SMALL = enum.auto()  # Weights in fewer bits, as small.py describes.
    CSR = enum.auto()
    ROW_SPARSE = enum.auto()
    SPARSE = CSR | ROW_SPARSE


class Spec(NamedTuple):
    """Everything about an array but its values."""

    shape: Shape
    dtype: DType
    layout: Layout | None = None
    strides: Shape | None = None  # In elements; None unless the storage is STRIDED.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> Storage:
        if self.layout is not None:
            return encodings[self.layout.name].storage if self.layout.is_encoded else Storage.OPAQUE
        return Storage.DENSE if self.strides is None else Storage.STRIDED

    @property
    def layout_name(self) -> str:
        if self.layout is not None:
            return self.layout.name
        return "dense" if self.strides is None else "strided"

    @property
    def is_encoded(self) -> bool:
        return self.layout is not None and self.layout.is_encoded

    @property
    def stype(self) -> str:
        """The storage type, which an array keeps for life, whereas its layout may change."""
        return self.layout_name if self.is_encoded and encodings[self.layout_name].array_type else "default"

    def dense(self) -> "Spec":
        return Spec(self.shape, self.dtype)

    def in_layout(self, name: str) -> "Spec":
        return Spec(self.shape, self.dtype, named_layout(name, self.shape))

    def in_stype(self, stype: str) -> "Spec":
        return self.dense() if stype == "default" else self.in_layout(stype)

    def element_strides(self) -> Shape | None:
        """Return the stride of each logical axis, or None if a layout splits an axis in blocks."""
        if self.layout is None:
            return self.strides or contiguous_strides(self.shape)
        axes = [axis for axis, _ in self.layout.tiles]
        if len(axes) != self.ndim or self.layout.is_encoded:
            return None
        by_axis = dict(zip(axes, contiguous_strides(self.layout.physical_shape), strict=True))
        return tuple(by_axis[axis] for axis in range(self.ndim))

    def same_memory(self, other: "Spec") -> bool:
        """Tell whether both put each element at the same address, as one-channel nhwc and dense do."""
        if self == other:
            return True
        ours, theirs = self.element_strides(), other.element_strides()
        if ours is None or theirs is None or (self.shape, self.dtype) != (other.shape, other.dtype):
            return False
        return all(a == b for extent, a, b in zip(self.shape, ours, theirs, strict=True) if extent > 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a layout by its name."""
        if self.layout is None:
            return Spec, tuple(self)
        return methodcaller("in_layout", self.layout.name), (self.dense(),)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} {self.layout_name}".replace(", ", ",")


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def named_layout(name: str, shape: Shape) -> Layout | None:
    """Make an encoded layout or one of `LAYOUT_NAMES`. The "hw" in a name stands for one, two or three spatial axes."""
    if name not in (known := (*LAYOUT_NAMES, *encodings)):
        raise InvalidValueError(
            f"layout is {name!r}, expected one of {', '.join(known)}.{suggestion(str(name), known)}"
        )
    if name in encodings:
        encodings[name].check(shape)
        return Layout.encoded(name, shape, encodings[name].array_type)
    if name == "dense":
        return None
    if len(shape) not in LAYOUT_RANKS:
        raise InvalidValueError(f"layout {name} needs batch, channel and 1 to 3 spatial axes, but the shape is {shape}")
    batch, channels, *spatial = enumerate(shape)
    if name == "nhwc":
        return tiled_layout(name, shape, [batch, *spatial, channels])
    block = CHANNEL_BLOCKS[name]
    return tiled_layout(name, shape, [batch, (1, -(-shape[1] // block)), *spatial, (1, block)])
