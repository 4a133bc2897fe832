"""Builders that serve an operator by calls of others, so that it gets their kernels and their fusion."""

from mxlite._backends.dtypes import require_float32
from mxlite._core import NDArray
from mxlite._ops.linalg.products import Gemm2
from mxlite._ops.pointwise.slopes import ClipBackward
from mxlite._runtime import Call, Decline, Plan, calls, kernel
from mxlite._runtime.plan import expansion_plan


@kernel(ClipBackward, backend="loops")
def clip_gradient(op: ClipBackward, call: Call) -> Plan | Decline:
    return require_float32(*call.inputs) or expansion_plan(_clip_gradient, "comparisons, and relu's gradient")


def _clip_gradient(op: ClipBackward, head: NDArray, data: NDArray) -> NDArray:
    data = data.detach()
    # It is 1 within the bounds, 0 beyond them, and NaN where the data is.
    gate = calls.clip(data, 1, 1) - (data < op.a_min) - (data > op.a_max)
    return calls._backward_relu(head, gate)


@kernel(Gemm2, backend="loops")
def scaled_product(op: Gemm2, call: Call) -> Plan | Decline:
    if op.axis not in (-2, call.inputs[0].ndim - 2):
        return Decline(f"axis is {op.axis}; only the last but one is supported")
    return require_float32(*call.inputs) or expansion_plan(_scaled_product, "a product, and a scale")


def _scaled_product(op: Gemm2, a: NDArray, b: NDArray) -> NDArray:
    product = (calls.dot if a.ndim == 2 else calls.batch_dot)(a, b, op.transpose_a, op.transpose_b)
    return product if op.alpha == 1 else product * op.alpha
