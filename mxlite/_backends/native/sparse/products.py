"""Builders for products with a csr matrix, and for Embedding with a row_sparse table or gradient."""

from mxlite import _core
from mxlite._backends.native.movement.gather import INDEX_DTYPES
from mxlite._backends.native.sparse.builder import sparse_kernel, unlocked
from mxlite._core import NDArray
from mxlite._ops.linalg.products import Dot
from mxlite._ops.movement.gather import Embedding, SparseEmbeddingBackward
from mxlite._runtime import Call, Decline, Input, Plan, calls
from mxlite._runtime.plan import expansion_plan


@sparse_kernel(Dot)
def csr_product(op: Dot, call: Call) -> Plan | Decline:
    (lhs, rhs), (out,) = call.inputs, call.outputs
    _, m, _, n = op.dimensions(lhs, rhs)
    if lhs.stype == "csr":
        native = _core.sparse.product(lhs, rhs, out, n, op.transpose_a, op.transpose_b, False, call.threads)
        return Plan(unlocked(native, call), "csr_product")
    if op.transpose_b and out.stype == "csr":
        return expansion_plan(_compressed_product, "a dense product, and then cast_storage")
    # The transpose of this product has the csr matrix on the left.
    native = _core.sparse.product(rhs, lhs, out, m, not op.transpose_b, not op.transpose_a, True, call.threads)
    return Plan(unlocked(native, call), "csr_product", [Input(1, rhs), Input(0, lhs)])


def _compressed_product(op: Dot, lhs: NDArray, rhs: NDArray) -> NDArray:
    return calls.cast_storage(calls.dot(lhs, rhs, op.transpose_a, op.transpose_b, "default"), "csr")


@sparse_kernel(Embedding, SparseEmbeddingBackward)
def sparse_lookup(op: Embedding | SparseEmbeddingBackward, call: Call) -> Plan | Decline:
    is_backward = isinstance(op, SparseEmbeddingBackward)
    rows, indices = (Input(position, call.inputs[position]) for position in ((0, 1) if is_backward else (1, 0)))
    if indices.spec.dtype.name not in INDEX_DTYPES:
        return Decline(f"there is no loop for indices of {indices.spec.dtype}")
    native = _core.sparse.lookup(call.outputs[0] if is_backward else rows.spec, indices.spec, is_backward, call.threads)
    return Plan(unlocked(native, call), "lookup_backward" if is_backward else "lookup", [rows, indices])
