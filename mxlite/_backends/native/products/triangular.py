"""Cholesky factors and triangular solves, for stacks of small matrices."""

import math

from mxlite import _core
from mxlite._ops.linalg.matrices import Potrf, ScaleTriangles, Trsm
from mxlite._runtime import Call, Decline, Plan, Spec, kernel


def _refuse(a: Spec) -> Decline | None:
    if a.dtype.name not in ("float32", "float64"):
        return Decline(f"there is no loop for {a.dtype}")
    if a.shape[-1] > (largest := _core.products.LARGEST_TRIANGLE):
        return Decline(f"A has {a.shape[-1]} columns; LAPACK serves more than {largest}")
    return None


def _stack(a: Spec) -> tuple[int, int]:
    """Return the number of matrices, and their side."""
    return math.prod(a.shape[:-2]), a.shape[-1]


@kernel(Potrf, backend="loops")
def cholesky(op: Potrf, call: Call) -> Plan | Decline:
    (a,) = call.inputs
    return _refuse(a) or Plan(_core.products.cholesky(*_stack(a), op.lower, a.dtype, call.threads), "cholesky")


@kernel(Trsm, backend="loops")
def substitution(op: Trsm, call: Call) -> Plan | Decline:
    a, b = call.inputs
    if refusal := _refuse(a):
        return refusal
    # Solving from the right is solving from the left for each row, with the transpose.
    vectors, flips = b.shape[-2 if op.rightside else -1], op.transpose != op.rightside
    (count, size), solver = _stack(a), _core.products.substitution
    native = solver(count, size, vectors, op.lower, flips, op.rightside, op.alpha, a.dtype, call.threads)
    return Plan(native, "substitution")


@kernel(ScaleTriangles, backend="loops")
def triangle_scaling(op: ScaleTriangles, call: Call) -> Plan | Decline:
    (a,), factors = call.inputs, (op.below, op.diagonal, op.above)
    return _refuse(a) or Plan(_core.products.triangle_scaling(*_stack(a), *factors, a.dtype, call.threads), "triangles")
