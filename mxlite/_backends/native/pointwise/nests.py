"""Loop nests over an array's indices, and what they become under broadcasts, reshapes and layouts.

A nest stays evenly strided through all of those, if need be by being split or cut into several.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from mxlite._runtime import Shape, Spec
from mxlite._runtime.spec import contiguous_strides

_MOST_ATTEMPTS = 200

_Result = TypeVar("_Result")


class Loop(NamedTuple):
    """It takes `extent` turns, each of which moves `step` along `axis`."""

    extent: int
    axis: int
    step: int


class Nest(NamedTuple):
    """Loops, outermost first and none of one turn, that visit indices from `starts` on."""

    starts: Shape
    loops: Sequence[Loop]


class Address(NamedTuple):
    """Where a nest's points lie in memory, in elements. There is a stride for each loop."""

    offset: int
    strides: Shape


class UnwalkableError(Exception):
    """No few nests are evenly strided in all the arrays."""


class _UnevenError(Exception):
    """Loop number `place` must become two: nested, the inner of `turns` turns; or in a row, the first of so many."""

    def __init__(self, place: int, turns: int, nests: bool) -> None:
        self.place, self.turns, self.nests = place, turns, nests

    def refined(self, nest: Nest) -> list[Nest]:
        extent, axis, step = nest.loops[self.place]

        def with_loops(start: int, *loops: Loop) -> Nest:
            starts = (*nest.starts[:axis], nest.starts[axis] + start, *nest.starts[axis + 1 :])
            kept = (loop for loop in loops if loop.extent > 1)
            return Nest(starts, [*nest.loops[: self.place], *kept, *nest.loops[self.place + 1 :]])

        first = Loop(self.turns, axis, step)
        if self.nests:
            return [with_loops(0, Loop(extent // self.turns, axis, step * self.turns), first)]
        return [with_loops(0, first), with_loops(step * self.turns, Loop(extent - self.turns, axis, step))]


def box(shape: Shape, starts: Shape | None = None, order: Iterable[int] | None = None) -> Nest:
    """Return the nest over `shape` indices from `starts` on. `order` lists the axes, outermost first."""
    axes = range(len(shape)) if order is None else order
    return Nest(starts or (0,) * len(shape), [Loop(shape[axis], axis, 1) for axis in axes if shape[axis] > 1])


def cover(nest: Nest, write: Callable[[Nest], _Result]) -> list[_Result]:
    """Return what `write` makes of `nest`, or of its parts, where that meets an array in which it is uneven."""
    unwritten, written = [nest], []
    for _ in range(_MOST_ATTEMPTS):
        try:
            written.append(write(part := unwritten.pop()))
        except _UnevenError as uneven:
            unwritten += uneven.refined(part)[::-1]
        if not unwritten:
            return written
    raise UnwalkableError("its elements lie in too many stretches")


def address(nest: Nest, strides: Shape, offset: int = 0) -> Address:
    first = sum((start * stride for start, stride in zip(nest.starts, strides, strict=True)), offset)
    return Address(first, tuple(step and step * strides[axis] for _, axis, step in nest.loops))


def broadcast(nest: Nest, shape: Shape) -> Nest:
    """Return the nest over an operand of `shape` that is stretched to meet `nest`."""
    skipped = len(nest.starts) - len(shape)
    starts = tuple(start if extent > 1 else 0 for start, extent in zip(nest.starts[skipped:], shape, strict=True))
    loops = [
        Loop(extent, axis - skipped, step) if axis >= skipped and shape[axis - skipped] > 1 else Loop(extent, 0, 0)
        for extent, axis, step in nest.loops
    ]
    return Nest(starts, loops)


def confine(nest: Nest, axis: int, low: int, high: int, repeats: bool = False) -> None:
    """Require that a nest which starts from `low` to below `high` along `axis` stays there.

    If that stretch `repeats`, a loop that runs through several can become two nested ones.
    """
    reaches = {place: (loop.extent - 1) * loop.step for place, loop in enumerate(nest.loops) if loop.axis == axis}
    least = sum((min(reach, 0) for reach in reaches.values()), nest.starts[axis])
    most = sum((max(reach, 0) for reach in reaches.values()), nest.starts[axis])
    if low <= least and most < high:
        return
    place = max(reaches, key=lambda place: abs(nest.loops[place].step))
    extent, _, step = nest.loops[place]
    room = high - 1 - (most - reaches[place]) if step > 0 else least - reaches[place] - low
    turns = min(max(room // abs(step) + 1, 1), extent - 1)
    if not repeats or turns * abs(step) != high - low:
        raise _UnevenError(place, turns, nests=False)
    rest = extent % turns
    raise _UnevenError(place, extent - rest, nests=False) if rest else _UnevenError(place, turns, nests=True)


def unravelled(nest: Nest, flat: Address, shape: Shape) -> Nest:
    """Return the nest, with the turns of `nest`, that visits the elements of `shape` which `flat` counts in C order."""
    places = contiguous_strides(shape)
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    loops = []
    for (extent, _, _), stride in zip(nest.loops, flat.strides, strict=True):
        axis = next((axis for axis in axes if places[axis] <= abs(stride)), None)
        if axis is not None and stride % places[axis]:
            raise UnwalkableError(f"its order cuts across the axes of {shape}")
        loops.append(Loop(extent, 0, 0) if axis is None else Loop(extent, axis, stride // places[axis]))
    starts = tuple(flat.offset and flat.offset // place % extent for extent, place in zip(shape, places, strict=True))
    for axis in axes[:0:-1]:
        confine(Nest(starts, loops), axis, 0, shape[axis], repeats=True)
    return Nest(starts, loops)


def reshaped(nest: Nest, shape: Shape, to: Shape) -> Nest:
    return nest if shape == to else unravelled(nest, address(nest, contiguous_strides(shape)), to)


def _digits(spec: Spec) -> list[list[tuple[int, int]]]:
    """Return the extent and stride of each tile of each axis of an opaque array, outermost first."""
    assert spec.layout
    tiles = list(zip(spec.layout.tiles, contiguous_strides(spec.layout.physical_shape), strict=True))
    return [[(extent, stride) for (tiled, extent), stride in tiles if tiled == axis] for axis in range(spec.ndim)]


def _padded_shape(spec: Spec) -> Shape:
    return tuple(math.prod(extent for extent, _ in digits) for digits in _digits(spec))


def locate(nest: Nest, spec: Spec) -> Address:
    if (strides := spec.element_strides()) is None:
        extents, strides = zip(*itertools.chain(*_digits(spec)), strict=True)
        nest = reshaped(nest, _padded_shape(spec), extents)
    return address(nest, strides)


def blocks(spec: Spec, axis: int) -> list[int]:
    """Return the sizes of the blocks in which a layout splits an axis, largest first and down to 1."""
    return list(contiguous_strides(tuple(extent for extent, _ in _digits(spec)[axis]))) if spec.layout else [1]


def blocks_nest(specs: Sequence[Spec]) -> bool:
    """Tell whether arrays that broadcast can be walked together: blocks of 8 and 16 can, but not of 16 and 24."""
    blocked = [spec for spec in specs if spec.element_strides() is None]
    for back in range(1, max((spec.ndim for spec in blocked), default=0) + 1):
        sizes = sorted(size for spec in blocked if back <= spec.ndim for size in blocks(spec, spec.ndim - back))
        if any(larger % smaller for smaller, larger in itertools.pairwise(sizes)):
            return False
    return True


def padding(spec: Spec) -> Iterator[Nest]:
    """Yield disjoint nests that cover the padding of `spec`."""
    if spec.layout is None or not spec.layout.is_padded:
        return
    padded = _padded_shape(spec)
    for axis, extent in enumerate(spec.shape):
        if padded[axis] > extent:
            starts = tuple(extent if each == axis else 0 for each in range(spec.ndim))
            yield box((*spec.shape[:axis], padded[axis] - extent, *padded[axis + 1 :]), starts)
