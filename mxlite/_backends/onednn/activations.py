"""Activation functions and softmax, each with what makes it right at NaN and where its result is small."""

import numpy as np

from mxlite._backends.formula import is_large
from mxlite._backends.geometry import is_padded
from mxlite._backends.onednn.builder import UnsupportedError, onednn_kernel, optimized
from mxlite._backends.onednn.guards import with_fallback
from mxlite._backends.onednn.views import flat, rows_along
from mxlite._core import onednn
from mxlite._ops.family import members
from mxlite._ops.layers.softmax import Softmax
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise.activation import Activating, LeakyReLU
from mxlite._ops.pointwise.elementwise import Unary
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._runtime import Call, Plan, Spec

# oneDNN's softmax puts 0 beside NaN, and for a subnormal. Two such logits are too close to give one.
_LARGEST_LOGIT = 38


@onednn_kernel(Activating)
def activation(op: Activating, call: Call) -> Plan:
    # oneDNN's relu takes one slope, and its elu no scale.
    if not op.row.onednn or (isinstance(op, LeakyReLU) and op.act_type in ("prelu", "selu")):
        raise UnsupportedError(f"{getattr(op, 'act_type', op.name)} is not one of the activations that oneDNN serves")
    if op.row.name == "gelu" and is_large(call.inputs[0]):
        raise UnsupportedError("oneDNN's gelu loses digits below -2.2, and mending a large array takes too long")
    # oneDNN's softrelu is log(1 + exp(alpha * x)) / alpha.
    return _eltwise(op, call.inputs[0], *((1,) if op.row.onednn == "eltwise_soft_relu" else op.constants))


@onednn_kernel(*members(Unary, lambda function: bool(FUNCTIONS[function].onednn)))
def unary(op: Unary, call: Call) -> Plan:
    return _eltwise(op, call.inputs[0])


def _eltwise(op: Activating | Unary, data: Spec, alpha: float = 0, beta: float = 0) -> Plan:
    # Told of the padding, oneDNN keeps it zero.
    algorithm, values = op.row.onednn, flat(data)
    primitive = optimized(onednn.eltwise(algorithm, data if is_padded(data) else values, alpha, beta))
    with np.errstate(all="ignore"):
        limits = onednn.Limits(*op.reference(np.array([np.nan, -np.inf, np.inf], FLOAT32)))
    native = onednn.restore_small_results(primitive, values.size, algorithm, alpha)
    native = onednn.restore_limits(native, values.size, limits)
    return Plan(native, primitive.implementation, outputs=[data])


@onednn_kernel(Softmax)
def softmax(op: Softmax, call: Call) -> Plan:
    if op.use_length:
        raise UnsupportedError("use_length is True, and oneDNN's softmax takes no lengths")
    if op.scale != 1:
        raise UnsupportedError(f"the data is scaled by {op.scale:g}, and oneDNN's softmax takes no scale")
    (data,) = call.inputs
    rows = rows_along(data, op.axis)
    primitive = optimized(
        onednn.softmax("softmax_log" if op.function == "log_softmax" else "softmax_accurate", rows, 1)
    )
    native = onednn.if_within(primitive, 0, rows.size, _LARGEST_LOGIT)
    return with_fallback(op, call, Plan(native, primitive.implementation, outputs=[data]))
