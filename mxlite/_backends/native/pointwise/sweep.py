"""Turns views into the loop nests, cache blocks and thread count that kernels/native/pointwise/sweep.cc replays."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mxlite import _core
from mxlite._backends.geometry import threads_for
from mxlite._backends.loop_order import collapse
from mxlite._backends.native.pointwise.views import (
    Source,
    Span,
    View,
    array_view,
    constant,
    padding,
    place_values,
    runs,
    scalar_view,
    whole,
)
from mxlite._runtime import DType, Shape, Spec

# Work is counted in the bytes that a plain copy would write in the same time. All figures are for float32 on Zen 3.
# A second thread breaks even at 7 us: 64k elements of add, 10k of tanh, 20k of a transpose.
WORK_PER_THREAD = 128 * 1024
# An add of 128k elements takes 19 us.
WORK_TO_RELEASE_GIL = 512 * 1024
# From this length on, a broadcast row is not worth gathering. Adding a column to 2000 rows on one thread
# takes 0.18 ns an element for gathered rows of 300, and 0.14 for rows of 512 taken one by one.
LONG_ROW = 512
# Blocks of 64x64 transpose 1000x1000 in 0.19 ns an element on one thread; no other up to 256x256 did better.
TRANSPOSED_RUN_BYTES = 256


class Operand(NamedTuple):
    source: Source
    dtype: DType
    offset: int
    strides: Shape


class Pass(NamedTuple):
    """One loop nest, as kernels/native/pointwise/sweep.h describes it. The function "copy" also casts."""

    function: str
    shape: Shape
    block: Shape
    output: Operand
    inputs: Sequence[Operand]


def passes(function: str, box: Iterable[Span], output: View, inputs: Sequence[View]) -> Iterator[Pass]:
    """Yield the passes that compute `output` at the indices in `box`. The views' blocks must nest."""
    views = [output, *inputs]
    for part in itertools.product(*(runs(indices, place_values(views, axis)) for axis, indices in enumerate(box))):
        loops = [
            (extent, [view.distance(axis, step) for view in views])
            for axis, run in enumerate(part)
            for extent, step in run.loops
            if extent > 1
        ]
        shape, strides = collapse(loops) if loops else ((1,), [(1,)] * len(views))
        offsets = (view.offset + sum(view.distance(axis, run.start) for axis, run in enumerate(part)) for view in views)
        written, *read = (
            Operand(view.source, view.dtype, offset, steps)
            for view, offset, steps in zip(views, offsets, strides, strict=True)
        )
        yield Pass(function, shape, _block(function, shape, written, read), written, read)


def padding_passes(spec: Spec, position: int = 0) -> Iterator[Pass]:
    """Yield the passes that zero the padding of the output at `position`."""
    for box in padding(spec):
        yield from passes("copy", box, array_view(position, spec), [scalar_view(constant(0), spec.dtype, spec.ndim)])


def whole_passes(function: str, output: Spec, inputs: Sequence[View], position: int = 0) -> list[Pass]:
    """Return the passes that write all of an output, padding included."""
    values = passes(function, whole(output.shape), array_view(position, output), inputs)
    return [*values, *padding_passes(output, position)]


def native_kernel(all_passes: Sequence[Pass], threads: int, cost: int = 1, in_place: bool = False) -> _core.Kernel:
    """Prepare the passes. `cost` is their time for each element, in multiples of a plain copy's."""
    work = cost * sum(map(_work, all_passes))
    threads = threads_for(work, WORK_PER_THREAD, threads)
    return _core.pointwise.sweep(all_passes, threads, in_place, work >= WORK_TO_RELEASE_GIL)


def _work(one: Pass) -> int:
    is_scattered = any(operand.strides[-1] not in (0, 1) for operand in (one.output, *one.inputs))
    return math.prod(one.shape) * _item_size(one.output, one.inputs) * (2 if is_scattered else 1)


def _item_size(output: Operand, inputs: Sequence[Operand]) -> int:
    return max(operand.dtype.itemsize for operand in (output, *inputs))


def _block(function: str, shape: Shape, output: Operand, inputs: Sequence[Operand]) -> Shape:
    """Choose a box that stays in the L1 cache, and uses whole cache lines of the output and of the inputs."""
    item_size = _item_size(output, inputs)
    is_plain_copy = function == "copy" and output.dtype == inputs[0].dtype
    capacity = (_core.pointwise.COPY_BLOCK_BYTES if is_plain_copy else _core.pointwise.TILE_BYTES) // item_size
    block = [1] * len(shape)

    def grow(order: Iterable[int], limit: int) -> None:
        for axis in order:
            room = limit // (math.prod(block) // block[axis])
            block[axis] = max(block[axis], _even_share(shape[axis], room))
            if block[axis] < shape[axis]:
                return

    output_order = range(len(shape))[::-1]
    for operand in inputs:
        order = [
            axis for _, axis in sorted((abs(stride), axis) for axis, stride in enumerate(operand.strides) if stride)
        ]
        if order != sorted(order, reverse=True):
            grow(order, TRANSPOSED_RUN_BYTES // item_size)
            break
    has_long_rows = shape[-1] >= LONG_ROW and all(operand.strides[-1] in (0, 1) for operand in inputs)
    grow(output_order[:1] if has_long_rows and not is_plain_copy else output_order, capacity)
    return tuple(block)


def _even_share(extent: int, limit: int) -> int:
    """Return a block extent up to `limit` that leaves no sliver, and is whole vectors where it can be."""
    if extent <= limit:
        return extent
    unit = 16 if limit >= 16 else 1
    blocks = -(-extent // (limit - limit % unit))
    return -(-extent // (blocks * unit)) * unit


def filling(native: _core.Kernel, dtype: DType) -> _core.Kernel:
    """Make a plan that writes its argument refuse one that an integer `dtype` would wrap."""
    if dtype.kind not in "iu":
        return native
    return _core.pointwise.if_argument_fits(native, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)
