"""How builders see memory, and how many threads they give a loop."""

import math
from typing import NamedTuple

from mxlite._runtime import Shape, Spec, Storage
from mxlite._runtime.refitting import clamped, tiled_layout

ANY_LAYOUT = Storage.DENSE | Storage.OPAQUE


class AroundAxis(NamedTuple):
    """An array in C order, with the axes before one axis merged, and those after it."""

    outer: int
    extent: int
    inner: int


def around(shape: Shape, axis: int) -> AroundAxis:
    return AroundAxis(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def tiles(data: Spec) -> list[tuple[int, int]]:
    """Return the logical axis and the extent of each axis of the buffer."""
    return list(enumerate(data.shape)) if data.layout is None else data.layout.tiles


def memory_order(data: Spec) -> list[tuple[int, int]]:
    """Return the logical axis and the extent of each axis of the memory, outermost first."""
    strides = data.strides
    return sorted(tiles(data), key=lambda tile: -strides[tile[0]]) if strides else tiles(data)


def physical_shape(data: Spec) -> Shape:
    return data.shape if data.layout is None else data.layout.physical_shape


def places_of(data: Spec, axis: int) -> list[int]:
    """Return the axes of the buffer that make up a logical axis. There are two if it is blocked."""
    return [place for place, (logical, _) in enumerate(tiles(data)) if logical == axis]


def is_padded(data: Spec) -> bool:
    return data.layout is not None and data.layout.is_padded


def resized(data: Spec, shape: Shape) -> Spec:
    """Return a spec with the same order and blocks for another shape of the same rank."""
    if data.layout is None:
        return Spec(shape, data.dtype)
    changed = list(tiles(data))
    for axis, extent in enumerate(shape):
        if extent != data.shape[axis]:
            outermost, *inner = places_of(data, axis)
            changed[outermost] = axis, -(-extent // math.prod(changed[place][1] for place in inner))
    return Spec(shape, data.dtype, tiled_layout(data.layout.name, shape, changed))


def threads_for(work: int, grain: int, limit: int) -> int:
    """Return how many threads are worth waking, when each should get at least `grain` of `work`.

    A grain should take about 4 us: a second thread breaks even on a LayerNorm of 5.5 us and saves 28% of
    one of 11 us. The times beside each grain are for float32 on one thread of Zen 3.
    """
    return clamped(work // grain, 1, limit)
