"""Activation functions and softmax, each with what makes it right at NaN and where its result is small."""

import numpy as np

from mxlite._backends.geometry import is_padded
from mxlite._backends.onednn.builder import UnsupportedError, onednn_kernel, optimized
from mxlite._backends.onednn.guards import with_fallback
from mxlite._backends.onednn.views import flat, rows_along
from mxlite._core import onednn
from mxlite._ops.family import members
from mxlite._ops.layers.softmax import Softmax
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise.activation import Activation, HardSigmoid, LeakyReLU
from mxlite._ops.pointwise.elementwise import Unary
from mxlite._runtime import Call, Operator, Plan, Spec

_ALGORITHMS = {
    "relu": "eltwise_relu",
    "leaky": "eltwise_relu",
    "rrelu": "eltwise_relu",
    "elu": "eltwise_elu",
    "gelu": "eltwise_gelu_erf",
    "hard_sigmoid": "eltwise_hardsigmoid",
    "sigmoid": "eltwise_logistic",
    "softrelu": "eltwise_soft_relu",
    "tanh": "eltwise_tanh",
}
# oneDNN's softmax puts 0 beside NaN, and for a subnormal. Two such logits are too close to give one.
_LARGEST_LOGIT = 38


@onednn_kernel(Activation)
def activation(op: Activation, call: Call) -> Plan:
    alpha = 1 if op.act_type == "softrelu" else 0  # oneDNN's is log(1 + exp(alpha * x)) / alpha.
    return _eltwise(op, call.inputs[0], op.act_type, alpha)


@onednn_kernel(LeakyReLU)
def leaky_relu(op: LeakyReLU, call: Call) -> Plan:
    return _eltwise(op, call.inputs[0], op.act_type, op.negative_slope)


@onednn_kernel(HardSigmoid)
def hard_sigmoid(op: HardSigmoid, call: Call) -> Plan:
    return _eltwise(op, call.inputs[0], "hard_sigmoid", op.alpha, op.beta)


@onednn_kernel(*members(Unary, lambda function: function in _ALGORITHMS))
def unary(op: Unary, call: Call) -> Plan:
    return _eltwise(op, call.inputs[0], op.function)


def _eltwise(op: Operator, data: Spec, function: str, alpha: float = 0, beta: float = 0) -> Plan:
    if function not in _ALGORITHMS:
        raise UnsupportedError(f"{function} is not one of the activations that oneDNN serves")
    # Told of the padding, oneDNN keeps it zero.
    algorithm, values = _ALGORITHMS[function], flat(data)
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
