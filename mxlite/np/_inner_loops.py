"""The kernel that calls a ufunc's inner loop from C, on our threads and with no Python."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from mxlite import _core
from mxlite._backends.geometry import threads_for
from mxlite._backends.native.pointwise.sweep import collapse
from mxlite._ops.linalg.products import MatMul
from mxlite._runtime import Call, Decline, DType, Input, Plan, Shape, Spec, Storage, kernel
from mxlite._runtime.spec import contiguous_strides
from mxlite.np._operators import Product, UfuncCall

# As a native loop's thresholds, for a function that costs four times an add.
_ELEMENTS_PER_THREAD = 16 * 1024
_ELEMENTS_TO_RELEASE_GIL = 32 * 1024


class Nest(NamedTuple):
    """The loops around an inner one. Operands are in the ufunc's order, and end with the result."""

    ufunc: numpy.ufunc
    loop: int  # Its place in `ufunc.types`.
    shape: Shape  # The inner loop walks the last axis.
    strides: Sequence[Shape]  # For each operand, in bytes.
    core_shape: Shape  # For matmul: rows, terms and columns,
    core_strides: Shape  # and two strides for each operand.
    scalar_place: int  # The operand that is the run-time argument, or -1.
    scalar_dtype: DType
    threads: int
    releases_gil: bool


def _byte_strides(spec: Spec, rank: int) -> Shape:
    """Return the strides with which an array is broadcast to `rank` axes."""
    pairs = zip(spec.shape, spec.strides or contiguous_strides(spec.shape), strict=True)
    return (0,) * (rank - spec.ndim) + tuple(step * spec.dtype.itemsize * (extent > 1) for extent, step in pairs)


def _as_matrices(spec: Spec, shape: Shape, rank: int) -> tuple[Shape, Shape]:
    """Return the strides of the batch and those of a matrix. BLAS takes an axis of 1 only if it looks contiguous."""
    steps = (step for extent, step in zip(spec.shape, _byte_strides(spec, spec.ndim), strict=True) if extent > 1)
    *batch, row, column = [next(steps) if extent > 1 else 0 for extent in shape]
    column = column if shape[-1] > 1 else spec.dtype.itemsize
    return (0,) * (rank - len(batch)) + tuple(batch), (row if shape[-2] > 1 else column * shape[-1], column)


@kernel(UfuncCall, backend="numpy", storage=Storage.DENSE | Storage.STRIDED, priority=1)
def inner_loop(op: UfuncCall, call: Call) -> Plan | Decline:
    dtypes, (out,) = op.loop_dtypes(call.inputs), call.outputs
    listed = [tuple(map(numpy.dtype, types.replace("->", ""))) for types in op.ufunc.types]
    if dtypes not in listed:
        return Decline(f"NumPy lists no inner loop for {dtypes[0]}")
    if any(spec.size == 0 for spec in (*call.inputs, out)):
        return Decline("an array has no elements")
    if op.function == "power" and dtypes[1].kind == "i":
        return Decline("NumPy's loop raises for a negative exponent, which needs the interpreter")
    scalar_dtype = dtypes[max(op.scalar_place, 0)]
    if op.scalar_place >= 0 and scalar_dtype == numpy.float16:
        return Decline("the number would have to be rounded to float16")

    array_dtypes = [dtype for place, dtype in enumerate(dtypes[:-1]) if place != op.scalar_place]
    pairs = zip(call.inputs, array_dtypes, strict=True)
    inputs = [spec if spec.dtype == dtype else Spec(spec.shape, dtype) for spec, dtype in pairs]
    core: tuple[Shape, Shape]
    if isinstance(op, Product):
        shape, (_, m, k, n) = MatMul.batch_shape(*inputs), MatMul().dimensions(*inputs)
        forms = (*inputs[0].shape[:-2], m, k), (*inputs[1].shape[:-2], k, n), (*shape, m, n)
        parts = [_as_matrices(spec, form, len(shape)) for spec, form in zip([*inputs, out], forms, strict=True)]
        strides, core = [batch for batch, _ in parts], ((m, k, n), sum((matrix for _, matrix in parts), ()))
        work, threads = math.prod(shape) * m * k * n // 16, 1  # BLAS has threads of its own.
    else:
        shape, core, work = out.shape, ((), ()), out.size
        strides = op.operands([_byte_strides(spec, out.ndim) for spec in inputs], lambda _: (0,) * out.ndim)
        strides.append(_byte_strides(out, out.ndim))
        threads = threads_for(work, _ELEMENTS_PER_THREAD, call.threads)

    # `collapse` follows the first operand's order in memory.
    loops = [(extent, [each[axis] for each in strides[::-1]]) for axis, extent in enumerate(shape) if extent > 1]
    shape, strides = collapse(loops or [(1, [dtype.itemsize for dtype in dtypes[::-1]])])
    index, releases_gil = listed.index(dtypes), work >= _ELEMENTS_TO_RELEASE_GIL
    nest = Nest(
        op.ufunc, index, shape, strides[::-1], core[0], core[1], op.scalar_place, scalar_dtype, threads, releases_gil
    )
    if (native := _core.np.inner_loop(nest)) is None:
        return Decline(f"NumPy's inner loop for {dtypes[0]} cannot be called from outside")
    return Plan(native, "inner_loop", [Input(position, spec) for position, spec in enumerate(inputs)])
