"""Fully connected layers and matrix products."""

import math
from collections.abc import Sequence

from mxlite._backends.onednn.builder import (
    LayerViews,
    UnsupportedError,
    first_supported,
    layer_plan,
    onednn_kernel,
    optimized,
)
from mxlite._backends.onednn.integer import plan_rounded
from mxlite._backends.onednn.post_ops import Step, post_ops
from mxlite._backends.onednn.precision import floating_precision, is_rounded
from mxlite._backends.onednn.views import matrix_views, swapped
from mxlite._backends.precision import asks_int8, bars_int8
from mxlite._core import onednn
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.linalg.products import BatchDot, Dot, MatMul
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Plan, Shape, Spec, Storage

# The least number of terms from which oneDNN's matmul shares one sum among threads.
_SPLIT_SUM = 2048
# With 0.1 for every value, a single row's sum is off by up to 1.5e-4 at 20,000 terms and by 1e-2 at 2 million.
_MOST_TERMS = 2**14


@onednn_kernel(FullyConnected)
def inner_product(op: FullyConnected, call: Call) -> Plan:
    return plan_rounded(op, call) if is_rounded(op, call) else plan_inner_product(op, call, [])


def plan_inner_product(op: FullyConnected, call: Call, steps: Sequence[Step]) -> Plan:
    data = call.inputs[0]
    _, rows, features, hidden = op.dimensions(data)
    _refuse_long_sums(features)
    precision, why = floating_precision(op, call)

    def build(source: Spec) -> Plan:
        create, views = onednn.matmul_layer, matrix_views(rows, features, hidden)
        if source.layout:  # It keeps its axes, and packing puts the weights in the same order.
            create, views = (
                onednn.inner_product,
                LayerViews(source, Spec((hidden, *source.shape[1:]), FLOAT32), views.out),
            )
        plan = layer_plan(create, call, views, post_ops(steps, views.out, 1), precision)
        return plan._replace(outputs=[call.outputs[0].dense()], why_float32=why)

    return first_supported(build, [data, data.dense()] if data.layout and op.flatten else [data.dense()])


@onednn_kernel(Dot, BatchDot, storage=Storage.DENSE)
def dot(op: Dot | BatchDot, call: Call) -> Plan:
    if isinstance(op, Dot):
        _refuse_rounded(op, call)
    return plan_dot(op, call, [])


def plan_dot(op: Dot | BatchDot, call: Call, steps: Sequence[Step]) -> Plan:
    batch, m, k, n = op.dimensions(*call.inputs)

    # With threads to spare, oneDNN 3.2.0 splits such a sum among them, and then adds up only one matrix's parts.
    one_by_one = op.transpose_a and k >= _SPLIT_SUM and 1 < batch < call.threads
    depth = 1 if one_by_one else batch

    def stack(rows: int, columns: int, is_transposed: bool) -> Spec:
        if is_transposed and min(rows, columns) > 1:
            return swapped(Spec((depth, columns, rows), FLOAT32), 1, 2)
        return Spec((depth, rows, columns), FLOAT32)

    return _product(stack(m, k, op.transpose_a), stack(k, n, op.transpose_b), steps, batch // depth)


@onednn_kernel(MatMul, storage=Storage.DENSE)
def matmul(op: MatMul, call: Call) -> Plan:
    if call.inputs[1].ndim <= 2:
        _refuse_rounded(op, call)
    return plan_matmul(call, [])


def plan_matmul(call: Call, steps: Sequence[Step]) -> Plan:
    lhs, rhs = (operand.shape for operand in call.inputs)
    rhs = rhs if len(rhs) > 1 else (*rhs, 1)
    if len(rhs) == 2:  # One matrix serves the whole stack, whose rows then make a single product.
        lhs = math.prod(lhs[:-1]), lhs[-1]

    def stack(shape: Shape) -> Spec:
        return Spec((1,) * (max(len(lhs), len(rhs)) - len(shape)) + shape, FLOAT32)

    return _product(stack(lhs), stack(rhs), steps)


def _refuse_rounded(op: Dot | MatMul, call: Call) -> None:
    if asks_int8(call) and not bars_int8(call, *op.dimensions(*call.inputs)[2:]):
        raise UnsupportedError("oneDNN rounds only layers to int8")


def _refuse_long_sums(terms: int) -> None:
    if terms > _MOST_TERMS:
        raise UnsupportedError(f"oneDNN's sum of {terms} terms loses digits")


def _product(lhs: Spec, rhs: Spec, steps: Sequence[Step], runs: int = 1) -> Plan:
    _refuse_long_sums(lhs.shape[-1])
    out = Spec((*map(max, lhs.shape[:-2], rhs.shape[:-2]), lhs.shape[-2], rhs.shape[-1]), FLOAT32)
    if runs == 1:
        primitive = onednn.matmul(lhs, rhs, out, post_ops(steps, out, out.ndim - 1))
    elif steps:
        raise UnsupportedError("each matrix is a run of its own")
    else:
        primitive = onednn.matmul_one_by_one(runs, lhs, rhs, out)
    return Plan(optimized(primitive), primitive.implementation)
