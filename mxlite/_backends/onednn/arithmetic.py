"""Sums of any number of arrays, and the four basic operations with broadcasting."""

import itertools
import math

from mxlite._backends.geometry import is_padded, tiles
from mxlite._backends.onednn.builder import UnsupportedError, onednn_kernel, optimized
from mxlite._backends.onednn.guards import if_finite, with_fallback
from mxlite._backends.onednn.views import common_layout, flat
from mxlite._core import onednn
from mxlite._ops.family import members
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise.elementwise import AddN, Binary
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._runtime import Call, Input, Plan, Shape, Spec


@onednn_kernel(AddN)
def add_n(op: AddN, call: Call) -> Plan:
    each = call.outputs[0].in_layout(common_layout(call, list(call.inputs)))
    # "ref:any", which takes over at 17 inputs, is no scalar loop: it accumulates with vectorised reorders.
    primitive = onednn.sum(flat(each), len(call.inputs))
    plan = Plan(primitive, primitive.implementation, [Input(i, each) for i in range(len(call.inputs))], [each])
    if len(call.inputs) < 3:
        return plan
    return with_fallback(op, call, plan._replace(native=if_finite(primitive, -1, each)))  # A partial sum may overflow.


@onednn_kernel(*members(Binary, lambda function: bool(FUNCTIONS[function].onednn)))
def binary(op: Binary, call: Call) -> Plan:
    out = call.outputs[0]
    out = out.in_layout(common_layout(call, [operand for operand in call.inputs if operand.shape == out.shape]))
    inputs = [Input(position, _in_order_of(out, operand)) for position, operand in enumerate(call.inputs)]
    if op.row.commutes and inputs[0].spec.size < inputs[1].spec.size:
        inputs.reverse()  # oneDNN's fast kernel broadcasts only its second operand.
    lhs, rhs = (spec.shape for _, spec in inputs)
    if is_padded(out) and (not op.row.keeps_zero or lhs != rhs):
        raise UnsupportedError(f"to {op.function} these shapes would fill the padding of {out}")
    primitive = optimized(onednn.binary(op.row.onednn, *_merged(lhs, rhs, out)))
    return Plan(primitive, primitive.implementation, inputs, [out])


def _aligned(shape: Shape, out: Spec) -> Shape:
    return (1,) * (out.ndim - len(shape)) + shape


def _in_order_of(out: Spec, operand: Spec) -> Spec:
    """Return the form of `operand` whose axes lie in memory in the same order as those of `out`."""
    if operand.shape == out.shape:
        return out
    shape = _aligned(operand.shape, out)
    order = [axis for axis, _ in tiles(out) if shape[axis] > 1]
    if order == sorted(order):
        return operand.dense()
    if operand.ndim < out.ndim:
        raise UnsupportedError(f"the axes of {operand} lie in another order than those of {out}")
    return operand.in_layout(out.layout_name)


def _merged(lhs: Shape, rhs: Shape, out: Spec) -> tuple[Spec, Spec, Spec]:
    """View both operands and the result with all neighbouring axes merged that broadcast alike.

    oneDNN's fast kernel knows few patterns of broadcasting, and merging turns most shapes into one of them.
    """
    lhs, rhs = _aligned(lhs, out), _aligned(rhs, out)
    axes = [
        ((lhs[axis] == out.shape[axis], rhs[axis] == out.shape[axis]), extent)
        for axis, extent in tiles(out)
        if extent > 1
    ]
    groups = itertools.groupby(axes, lambda axis: axis[0])
    runs = [(spans, math.prod(extent for _, extent in group)) for spans, group in groups]

    def view(*operands: int) -> Spec:
        shape = tuple(extent if any(spans[i] for i in operands) else 1 for spans, extent in runs)
        return Spec(shape or (1,), FLOAT32)

    return view(0), view(1), view(0, 1)
