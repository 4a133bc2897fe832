"""Builders for the training of BatchNorm, LayerNorm, softmax and Dropout.

A gradient takes the layout of the array that the tape saved, which is the one that the layer before it wants.
"""

import math

from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT, AroundAxis, around, threads_for
from mxlite._backends.native.layers.normalization import BATCH_NORM_GRAIN, LAYER_NORM_GRAIN, SOFTMAX_GRAIN, lines_along
from mxlite._core import Kernel, layers
from mxlite._ops.layers.loss import SoftmaxOutput, SoftmaxOutputBackward
from mxlite._ops.layers.normalization_training import BatchNormBackward, BatchNormTraining, LayerNormBackward
from mxlite._ops.layers.softmax import SoftmaxBackward
from mxlite._ops.movement.identity import SeededDropout
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel


@kernel(BatchNormTraining, backend="loops", storage=ANY_LAYOUT)
def batch_norm_training(op: BatchNormTraining, call: Call) -> Plan | Decline:
    data, lines = _channels(call.inputs[0], op.axis)
    native = layers.batch_norm_training(lines, op.eps, op.fix_gamma, _threads(call, BATCH_NORM_GRAIN))
    return _plan(call, native, "batch_norm_training", data, 1)


@kernel(BatchNormBackward, backend="loops", storage=ANY_LAYOUT)
def batch_norm_backward(op: BatchNormBackward, call: Call) -> Plan | Decline:
    data, lines = _channels(call.inputs[1], op.axis)
    threads = _threads(call, BATCH_NORM_GRAIN)
    native = layers.batch_norm_backward(lines, op.eps, op.fix_gamma, op.use_global_stats, threads)
    return _plan(call, native, "batch_norm_backward", data, 2)


@kernel(LayerNormBackward, backend="loops")
def layer_norm_backward(op: LayerNormBackward, call: Call) -> Plan | Decline:
    data = call.inputs[1]
    rows, width, _ = around(data.shape, data.ndim - 1)
    native = layers.layer_norm_backward(rows, width, op.eps, _threads(call, LAYER_NORM_GRAIN))
    return _plan(call, native, "layer_norm_backward", data, 2)


@kernel(SoftmaxBackward, backend="loops", storage=ANY_LAYOUT)
def softmax_backward(op: SoftmaxBackward, call: Call) -> Plan | Decline:
    result, lines = lines_along(call.inputs[1], op.axis)
    native = layers.softmax_backward(lines, op.scale, op.logarithm, _threads(call, LAYER_NORM_GRAIN))
    return _plan(call, native, "softmax_backward", result, 2)


@kernel(SoftmaxOutput, backend="loops", storage=ANY_LAYOUT)
def softmax_output(op: SoftmaxOutput, call: Call) -> Plan | Decline:
    data, lines = _classes(op, call.inputs[0])
    native = layers.softmax(lines, 1, False, _threads(call, SOFTMAX_GRAIN))
    return _plan(call._replace(inputs=call.inputs[:1]), native, "softmax", data, 1)


@kernel(SoftmaxOutputBackward, backend="loops", storage=ANY_LAYOUT)
def softmax_output_backward(op: SoftmaxOutputBackward, call: Call) -> Plan | Decline:
    result, lines = _classes(op, call.inputs[0])
    loss = layers.CrossEntropy(
        *op.targets(result), op.factor(result), op.ignore_label, op.use_ignore, op.normalization == "valid"
    )
    native = layers.softmax_output_backward(lines, loss, _threads(call, BATCH_NORM_GRAIN))
    return _plan(call, native, "softmax_output_backward", result, 1)


@kernel(SeededDropout, backend="loops", storage=ANY_LAYOUT)
def dropout(op: SeededDropout, call: Call) -> Plan | Decline:
    (data,) = call.inputs
    if data.layout_name == "nhwc" and data.size // data.shape[0] < 2**32:
        shape = AroundAxis(data.shape[0], math.prod(data.shape[2:]), data.shape[1])
    else:
        data, shape = data.dense(), AroundAxis(1, 1, data.size)
    native = layers.dropout(shape, op.threshold, op.scale, _threads(call, LAYER_NORM_GRAIN))
    return _plan(call, native, "dropout", data, 1)


def _threads(call: Call, grain: int) -> int:
    return threads_for(call.inputs[0].size, grain, call.threads)


def _plan(call: Call, native: Kernel, name: str, data: Spec, count: int) -> Plan | Decline:
    """Read the first `count` inputs and write the first output in the form of `data`. All others are dense."""
    if declined := require_float32(*call.inputs):
        return declined
    inputs = [Input(position, data if position < count else spec.dense()) for position, spec in enumerate(call.inputs)]
    return Plan(native, name, inputs, [data, *call.outputs[1:]])


def _channels(data: Spec, axis: int) -> tuple[Spec, AroundAxis]:
    return lines_along(data.in_layout("nhwc") if data.layout else data, axis)


def _classes(op: SoftmaxOutput | SoftmaxOutputBackward, data: Spec) -> tuple[Spec, AroundAxis]:
    """Return the form in which to read `data`, and its lines, which are in the order of their labels."""
    return _channels(data, 1) if op.multi_output else (data.dense(), AroundAxis(*op.lines(data)))
