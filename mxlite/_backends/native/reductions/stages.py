"""Breaking a reduction over any axes into stages, each over the rows of some matrices."""

import itertools
import math
from collections.abc import Collection
from typing import NamedTuple

from mxlite._backends.geometry import AroundAxis, around, is_padded, memory_order, threads_for
from mxlite._runtime import Spec
from mxlite._runtime.spec import contiguous_strides

# In elements, at 0.06 ns for a sum in cache. Finishing a matrix, such as one short row, takes 1.5 ns or more.
GRAIN = 65536
WORK_PER_MATRIX = 24

# Narrower rows are joined, up to the second width. Summing 300,000 rows of 3 then takes 0.1 ns an element.
NARROW_ROW = 64
JOINED_ROW = 512


class Stage(NamedTuple):
    """`ReduceStage` of kernels/native/reductions/reduce.h."""

    outer: int
    length: int
    width: int
    parts: int
    strips: int
    threads: int


class MergedAxes(NamedTuple):
    """The extents of a buffer whose axes are kept and reduced in turn, and the positions of the reduced."""

    shape: tuple[int, ...]
    reduced: list[int]


def fills_its_memory(data: Spec) -> bool:
    """Tell whether its elements lie side by side in some order, as those of a transpose do."""
    if not data.strides:
        return not is_padded(data)
    order = [tile for tile in memory_order(data) if tile[1] > 1]
    return tuple(data.strides[axis] for axis, _ in order) == contiguous_strides(tuple(extent for _, extent in order))


def merge_axes(data: Spec, axes: Collection[int]) -> MergedAxes:
    """Merge neighbours of the same kind. At least one axis is reduced, if only of extent 1."""
    groups = itertools.groupby((tile for tile in memory_order(data) if tile[1] > 1), lambda tile: tile[0] in axes)
    merged = [(is_reduced, math.prod(extent for _, extent in group)) for is_reduced, group in groups]
    if not any(is_reduced for is_reduced, _ in merged):
        merged.insert(0, (True, 1))
    return MergedAxes(
        tuple(extent for _, extent in merged), [place for place, (is_reduced, _) in enumerate(merged) if is_reduced]
    )


def stage_for(matrices: AroundAxis, limit: int, *, splits_rows: bool = True, joined: int = 1) -> Stage:
    """Share one stage among up to `limit` threads, reading `joined` rows as one."""
    outer, extent, inner = matrices
    rows, width = extent // joined, inner * joined
    threads = threads_for(outer * (extent * inner + WORK_PER_MATRIX), GRAIN, limit)
    pieces = 1 if outer >= 8 * threads else threads // math.gcd(outer % threads, threads)
    # Runs of rows are contiguous, but leave partial results, which cost too much beside a few long rows.
    if splits_rows and (rows >= 32 * pieces or width <= JOINED_ROW):
        parts, strips = threads_for(rows, 2, pieces), 1
    else:
        parts, strips = 1, threads_for(width, NARROW_ROW, pieces)
    return Stage(outer, extent * inner, width, parts, strips, min(threads, outer * parts * strips))


def pairwise_stages(merged: MergedAxes, limit: int) -> list[Stage]:
    """Return the stages of a fold that may be regrouped. The longest axis goes first, as that leaves the least."""
    shape, stages = list(merged.shape), list[Stage]()
    while not stages or any(shape[place] > 1 for place in merged.reduced):
        place = max(merged.reduced, key=lambda place: (shape[place], place))
        matrices = around(tuple(shape), place)
        joined = _rows_to_join(matrices)
        stages.append(stage_for(matrices, limit, joined=joined))
        shape[place] = stages[-1].parts * joined
    return stages


def _rows_to_join(matrices: AroundAxis) -> int:
    """Return how many narrow rows to read as one, so that they fill vectors. A later stage folds them."""
    most = min(JOINED_ROW // matrices.inner, matrices.extent // 8) if 1 < matrices.inner < NARROW_ROW else 1
    return next((rows for rows in (256, 128, 64, 32, 16, 8, 4) if rows <= most), 1)
