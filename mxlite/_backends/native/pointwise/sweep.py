"""The passes that kernels/native/pointwise runs, and the threads that they get."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mxlite import _core
from mxlite._backends.formula import InnerLoop, Source, constant
from mxlite._backends.geometry import threads_for
from mxlite._backends.loop_order import in_memory_order, merged
from mxlite._backends.native.pointwise.nests import Address, Nest, box, cover, locate, padding
from mxlite._core.pointwise import SourceKind
from mxlite._runtime import DType, Shape, Spec, Storage
from mxlite._runtime.refitting import reaches

ANY_STORAGE = Storage.DENSE | Storage.STRIDED | Storage.OPAQUE

# Work is counted in the bytes that a plain copy would write in the same time. All figures are for float32 on Zen 3.
# A second thread breaks even at 7 us: 64k elements of add, 10k of tanh, 20k of a transpose.
WORK_PER_THREAD = 128 * 1024
# An add of 128k elements takes 19 us.
WORK_TO_RELEASE_GIL = 512 * 1024


class Operand(NamedTuple):
    source: Source
    dtype: DType
    offset: int
    strides: Shape
    is_per_row: bool = False


class Instruction(NamedTuple):
    """Its operands are the results of instructions, counted from 0 up, or the pass's inputs, from -1 down."""

    function: str | InnerLoop
    dtype: DType
    operands: Sequence[int]
    parameter: float = 0.0
    is_per_row: bool = False


class Pass(NamedTuple):
    """As kernels/native/pointwise/pass.h describes it."""

    shape: Shape
    inputs: Sequence[Operand]
    instructions: Sequence[Instruction]
    outputs: Sequence[Operand]
    results: Sequence[int]

    def with_loops(self, loops: Sequence[tuple[int, Sequence[int]]]) -> "Pass":
        """Return it with other loops: each an extent, and the strides of the outputs and then of the inputs."""
        strides = zip(*(strides for _, strides in loops), strict=True)
        outputs, inputs = (
            [Operand(*operand[:3], next(strides), operand.is_per_row) for operand in operands]
            for operands in (self.outputs, self.inputs)
        )
        return Pass(tuple(extent for extent, _ in loops), inputs, self.instructions, outputs, self.results)

    def loops(self) -> list[tuple[int, Sequence[int]]]:
        strides = zip(*(operand.strides for operand in (*self.outputs, *self.inputs)), strict=True)
        return list(zip(self.shape, strides, strict=True))

    def merged(self, loops: Sequence[tuple[int, Sequence[int]]]) -> list[tuple[int, Sequence[int]]]:
        """Merge some of its loops, and leave at least one."""
        return merged(loops) or [(1, (0,) * (len(self.outputs) + len(self.inputs)))]

    def collapsed(self) -> "Pass":
        return self.with_loops(self.merged(in_memory_order(self.loops())))


def turns(nest: Nest) -> Shape:
    return tuple(loop.extent for loop in nest.loops)


def array(position: int, dtype: DType, address: Address) -> Operand:
    return Operand(Source(SourceKind.ARRAY, position), dtype, *address)


def scalar(source: Source, dtype: DType, nest: Nest) -> Operand:
    return Operand(source, dtype, 0, (0,) * len(nest.loops))


def copy_pass(nest: Nest, target: Operand, source: Operand) -> Pass:
    """Return the pass that copies, and casts if the dtypes differ."""
    cast = [] if source.dtype == target.dtype else [Instruction("copy", target.dtype, [-1])]
    return Pass(turns(nest), [source], cast, [target], [len(cast) - 1]).collapsed()


def copies(out: Spec, read: Callable[[Nest], Operand], nest: Nest | None = None, position: int = 0) -> list[Pass]:
    """Return the passes that copy to the indices of `nest` in an output, by default all."""

    def write(part: Nest) -> Pass:
        return copy_pass(part, array(position, out.dtype, locate(part, out)), read(part))

    return cover(nest or box(out.shape), write)


def padding_passes(spec: Spec, position: int = 0) -> Iterator[Pass]:
    """Yield the passes that zero the padding of the output at `position`."""
    for nest in padding(spec):
        yield from copies(spec, lambda part: scalar(constant(0), spec.dtype, part), nest, position)


def native_kernel(passes: Sequence[Pass], threads: int, cost: int = 1, in_place: bool = False) -> _core.Kernel:
    """Prepare the passes. `cost` is their time for each element, in multiples of a plain copy's."""
    work = cost * sum(map(_work, passes))
    return _core.pointwise.sweep(
        passes, threads_for(work, WORK_PER_THREAD, threads), in_place, reaches(work, WORK_TO_RELEASE_GIL)
    )


def _work(one: Pass) -> int:
    operands = (*one.outputs, *one.inputs)
    is_scattered = any(operand.strides[-1] not in (0, 1) for operand in operands)
    return math.prod(one.shape) * max(operand.dtype.itemsize for operand in operands) * (2 if is_scattered else 1)


def filling(native: _core.Kernel, dtype: DType) -> _core.Kernel:
    """Make a plan that writes its argument refuse one that an integer `dtype` would wrap."""
    if dtype.kind not in "iu":
        return native
    return _core.pointwise.if_argument_fits(native, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)
