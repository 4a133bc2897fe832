"""Where each element of an operand lies, in one form for dense, strided and opaque storage and for scalars."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from mxlite._core.pointwise import SourceKind
from mxlite._runtime import DType, Spec, Storage
from mxlite._runtime.spec import contiguous_strides

ANY_STORAGE = Storage.DENSE | Storage.STRIDED | Storage.OPAQUE

# An index is a number with a digit for each tile of its axis. These are each digit's place value and
# stride, highest first: the channels of nChw8c are ((8, 8 * H * W), (1, 1)). A broadcast axis has none.
Digits: TypeAlias = tuple[tuple[int, int], ...]


class Source(NamedTuple):
    """An operand's values: an array or a run-time argument, by position, or a constant."""

    kind: SourceKind
    position: int = 0
    constant: float = 0.0


def argument(position: int) -> Source:
    return Source(SourceKind.ARGUMENT, position)


def bound(position: int) -> Source:
    return Source(SourceKind.BOUND, position)


def constant(value: float) -> Source:
    return Source(SourceKind.CONSTANT, constant=value)


class View(NamedTuple):
    """A map from indices to offsets, in elements."""

    source: Source
    dtype: DType
    axes: tuple[Digits, ...]
    offset: int = 0

    def distance(self, axis: int, index: int) -> int:
        """Return how far `index` lies from index 0 along `axis`."""
        total = 0
        for place, stride in self.axes[axis]:
            digit, index = divmod(index, place)
            total += digit * stride
        return total

    def starting_at(self, axis: int, index: int) -> "View":
        """Skip to `index`, which must not be inside a block."""
        return self._replace(offset=self.offset + self.distance(axis, index))


def scalar_view(source: Source, dtype: DType, ndim: int) -> View:
    return View(source, dtype, ((),) * ndim)


def strided_view(position: int, dtype: DType, strides: Iterable[int], offset: int = 0) -> View:
    return View(Source(SourceKind.ARRAY, position), dtype, tuple(((1, stride),) for stride in strides), offset)


def array_view(position: int, spec: Spec) -> View:
    if spec.layout is None:
        return strided_view(position, spec.dtype, spec.strides or contiguous_strides(spec.shape))
    axes: list[Digits] = [()] * spec.ndim
    places, stride = [1] * spec.ndim, 1
    for axis, extent in reversed(spec.layout.tiles):
        axes[axis] = ((places[axis], stride), *axes[axis])
        places[axis] *= extent
        stride *= extent
    return View(Source(SourceKind.ARRAY, position), spec.dtype, tuple(axes))


def broadcast_view(position: int, spec: Spec, ndim: int) -> View:
    view = array_view(position, spec)
    axes = (digits if extent > 1 else () for extent, digits in zip(spec.shape, view.axes, strict=True))
    return view._replace(axes=((),) * (ndim - spec.ndim) + tuple(axes))


def place_values(views: Iterable[View], axis: int) -> list[int]:
    """Return the place values that any of `views` has along `axis`, highest first."""
    places = sorted([1, *(place for view in views for place, _ in view.axes[axis])], reverse=True)
    return [place for place, _ in itertools.groupby(places)]


def blocks_nest(views: Sequence[View]) -> bool:
    """Tell whether the views can be walked together: blocks of 8 and 16 can, but not of 16 and 24."""
    return all(
        outer % inner == 0
        for axis in range(len(views[0].axes))
        for outer, inner in itertools.pairwise(place_values(views, axis))
    )


class Span(NamedTuple):
    """Indices along one axis. A `range` would pin their extents."""

    start: int
    stop: int


def whole(shape: Iterable[int]) -> list[Span]:
    return [Span(0, extent) for extent in shape]


class Run(NamedTuple):
    """Indices from `start` on that nested loops cover, each loop with an extent and a step."""

    start: int
    loops: list[tuple[int, int]]


def runs(indices: Span, places: Sequence[int]) -> Iterator[Run]:
    """Split `indices` where a block is incomplete, so that within a run every view has fixed strides."""
    start = indices.start
    while start < indices.stop:
        level = next(i for i, place in enumerate(places) if start % place == 0 and start + place <= indices.stop)
        stop = min(indices.stop, start - start % places[level - 1] + places[level - 1]) if level else indices.stop
        count = (stop - start) // places[level]
        inner = [(outer // place, place) for outer, place in itertools.pairwise(places[level:])]
        yield Run(start, [(count, places[level]), *inner])
        start += count * places[level]


def padding(spec: Spec) -> Iterator[list[Span]]:
    """Yield disjoint boxes of indices that cover the padding of `spec`."""
    if spec.layout is None or not spec.layout.is_padded:
        return
    tiles = spec.layout.tiles
    padded = [math.prod(extent for tiled, extent in tiles if tiled == axis) for axis in range(spec.ndim)]
    for axis, extent in enumerate(spec.shape):
        if padded[axis] > extent:
            yield [*whole(spec.shape[:axis]), Span(extent, padded[axis]), *whole(padded[axis + 1 :])]
