"""The kernel that calls a ufunc's inner loop from C, on our threads and with no Python."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from mxlite import _core
from mxlite._backends.dtypes import refuse_dtypes
from mxlite._backends.formula import Formula, InnerLoop, Term, argument, fusible
from mxlite._backends.geometry import threads_for
from mxlite._backends.loop_order import in_memory_order, merged
from mxlite._ops.arithmetic import LONGEST_DOT
from mxlite._ops.family import members
from mxlite._ops.linalg.products import BatchDot, Dot, MatMul
from mxlite._ops.pointwise.elementwise import OfNumPy, Pointwise, WithScalar
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._runtime import Call, Decline, DType, Input, Plan, Shape, Spec, Storage, kernel
from mxlite._runtime.refitting import reaches
from mxlite._runtime.spec import contiguous_strides

_COST = 4  # In multiples of an add's time.
# As a native loop's thresholds, for such a function.
_ELEMENTS_PER_THREAD = 16 * 1024
_ELEMENTS_TO_RELEASE_GIL = 32 * 1024
# NumPy has no BLAS for float16, so more multiply-adds than these repay the reference, which widens.
_MOST_HALF_TERMS = 4096
_ANY_STRIDES = Storage.DENSE | Storage.STRIDED
_NO_ELEMENTS = Decline("an array has no elements")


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


def _as_matrices(spec: Spec, shape: Shape, rank: int, is_transposed: bool = False) -> tuple[Shape, Shape]:
    """Return the strides of the batch and those of a matrix. BLAS takes an axis of 1 only if it looks contiguous."""
    steps = (step for extent, step in zip(spec.shape, _byte_strides(spec, spec.ndim), strict=True) if extent > 1)
    *batch, row, column = [next(steps) if extent > 1 else 0 for extent in shape]
    rows, columns = shape[-2:]
    if is_transposed:
        row, column, rows, columns = column, row, columns, rows
    column = column if columns > 1 else spec.dtype.itemsize
    return (0,) * (rank - len(batch)) + tuple(batch), (row if rows > 1 else column * columns, column)


def _stacked_rows(
    shape: Shape, rows: int, batches: Sequence[Shape], matrices: Sequence[Shape]
) -> tuple[Shape, ...] | None:
    """Return the strides of one tall product, if a batch shares its right operand. BLAS then reads that only once."""
    axes = [*zip(shape, zip(*batches, strict=True), strict=True), (rows, (matrices[0][0], 0, matrices[2][0]))]
    loops = merged([(extent, list(steps)) for extent, steps in axes if extent > 1])
    if len(loops) != 1:
        return None
    left, right, out = loops[0][1]
    is_tall = right == 0 and left > matrices[0][1] > 0
    return ((left, matrices[0][1]), matrices[1], (out, matrices[2][1])) if is_tall else None


@kernel(
    *members(Pointwise, lambda function: bool(FUNCTIONS[function].ufuncs)),
    OfNumPy,
    backend="numpy",
    storage=_ANY_STRIDES,
    priority=1,
)
def inner_loop(op: Pointwise, call: Call) -> Plan | Decline:
    ufunc, (out,), scalar_place = op.row.ufuncs[0], call.outputs, -1
    operands = list(call.inputs)
    if isinstance(op, WithScalar):
        if operands[0].dtype == numpy.float16:
            return Decline("the number would have to be rounded to float16")
        operands.insert(scalar_place := int(not op.scalar_first), Spec((), operands[0].dtype))
    if ufunc is numpy.power and operands[1].dtype.kind == "i":
        return Decline("NumPy's loop raises for a negative exponent, which needs the interpreter")
    strides = [_byte_strides(spec, out.ndim) for spec in (*operands, out)]
    threads, releases_gil = (
        threads_for(out.size, _ELEMENTS_PER_THREAD, call.threads),
        reaches(out.size, _ELEMENTS_TO_RELEASE_GIL),
    )
    nest = Nest(ufunc, 0, out.shape, strides, (), (), scalar_place, operands[0].dtype, threads, releases_gil)
    plan = _plan(nest, [*operands, out], call)
    if isinstance(plan, Decline) or refuse_dtypes(*operands, out) or operands[0].dtype != operands[-1].dtype:
        return plan
    terms: list[Term] = list(range(len(call.inputs)))
    if scalar_place >= 0:
        terms.insert(scalar_place, argument(0))
    loop = InnerLoop(ufunc, _loops(ufunc).index(tuple(spec.dtype for spec in (*operands, out))))
    return plan._replace(fuses=fusible(Formula(loop, operands[0].dtype, terms, _COST, out.dtype), call))


@kernel(MatMul, Dot, BatchDot, backend="numpy", storage=_ANY_STRIDES, priority=1)
def matmul_loop(op: MatMul | Dot | BatchDot, call: Call) -> Plan | Decline:
    (count, m, k, n), (lhs, rhs), (out,) = op.dimensions(*call.inputs), call.inputs, call.outputs
    if out.dtype == numpy.float32 and k > LONGEST_DOT:
        return Decline(f"NumPy's loop may add the {k} terms one after another, and drift")
    if out.dtype == numpy.float16 and count * m * k * n > _MOST_HALF_TERMS:
        return Decline("NumPy's loop is slow for float16")
    if isinstance(op, MatMul):
        shape, flips = op.batch_shape(lhs, rhs), (False, False, False)
        specs, forms = [lhs, rhs, out], [(*lhs.shape[:-2], m, k), (*rhs.shape[:-2], k, n), (*shape, m, n)]
    else:  # These merge axes, which only dense arrays allow.
        shape, flips = (count,), (op.transpose_a, op.transpose_b, False)
        forms = [
            (count, k, m) if flips[0] else (count, m, k),
            (count, n, k) if flips[1] else (count, k, n),
            (count, m, n),
        ]
        specs = [Spec(form, out.dtype) for form in forms]
        call = call._replace(inputs=(lhs.dense(), rhs.dense()), outputs=(out.dense(),))
    if count * m * k * n == 0:
        return _NO_ELEMENTS
    batches, matrices = zip(*map(_as_matrices, specs, forms, [len(shape)] * 3, flips), strict=True)
    if shape and (tall := _stacked_rows(shape, m, batches, matrices)):
        shape, batches, matrices, m, count = (), ((),) * 3, tall, count * m, 1
    releases_gil = count * m * k * n // 16 >= _ELEMENTS_TO_RELEASE_GIL
    # BLAS has threads of its own.
    nest = Nest(numpy.matmul, 0, shape, batches, (m, k, n), sum(matrices, ()), -1, out.dtype, 1, releases_gil)
    return _plan(nest, specs, call)


@functools.cache
def _loops(ufunc: numpy.ufunc) -> list[tuple[DType, ...]]:
    return [tuple(map(numpy.dtype, types.replace("->", ""))) for types in ufunc.types]


def _plan(nest: Nest, operands: Sequence[Spec], call: Call) -> Plan | Decline:
    """Find the loop for the operands' dtypes, and merge the axes of `nest`."""
    dtypes = tuple(spec.dtype for spec in operands)
    if dtypes not in _loops(nest.ufunc):
        return Decline(f"NumPy lists no inner loop for {dtypes[0]}")
    if any(spec.size == 0 for spec in operands):
        return _NO_ELEMENTS
    axes = [
        (extent, [each[axis] for each in nest.strides[::-1]]) for axis, extent in enumerate(nest.shape) if extent > 1
    ]
    loops = merged(in_memory_order(axes or [(1, [dtype.itemsize for dtype in dtypes[::-1]])]))
    shape, strides = tuple(extent for extent, _ in loops), list(zip(*(each for _, each in loops), strict=True))
    nest = nest._replace(loop=_loops(nest.ufunc).index(dtypes), shape=shape, strides=strides[::-1])
    if (native := _core.np.inner_loop(nest)) is None:
        return Decline(f"NumPy's inner loop for {dtypes[0]} cannot be called from outside")
    return Plan(native, "inner_loop", [Input(*each) for each in enumerate(call.inputs)], call.outputs)
