"""BatchNorm, LayerNorm and LRN, and the gradients of the first two and of softmax."""

import math

import numpy as np

from mxlite._backends.geometry import is_padded
from mxlite._backends.onednn.builder import UnsupportedError, dense_inputs, first_supported, onednn_kernel, optimized
from mxlite._backends.onednn.guards import MOST_TERMS, if_finite, with_fallback
from mxlite._backends.onednn.views import around, flat, is_blocked, opaque_forms, rows_along
from mxlite._core import onednn
from mxlite._ops.layers.normalization import LRN, BatchNorm, LayerNorm
from mxlite._ops.layers.normalization_training import (
    BatchNormBackward,
    BatchNormTraining,
    BatchStatistics,
    LayerNormBackward,
)
from mxlite._ops.layers.softmax import SoftmaxBackward
from mxlite._runtime import Call, Input, Plan, Spec, Storage

# oneDNN's LRN cubes its base, which must lie within this factor of 1.
_LARGEST_BASE = 1e12


@onednn_kernel(BatchNorm)
def batch_norm(op: BatchNorm, call: Call) -> Plan:
    _refuse_statistics(op)
    data = call.inputs[0]
    primitive = optimized(onednn.batch_norm(_channels_second(op, data), not op.fix_gamma, op.eps))
    parameters = dense_inputs(call, range(2 if op.fix_gamma else 1, 5))
    return Plan(primitive, primitive.implementation, [Input(0, data), *parameters], [data])


@onednn_kernel(BatchNormTraining, spins=True)
def batch_norm_training(op: BatchNormTraining, call: Call) -> Plan:
    data = call.inputs[0]
    channels = _summed_channels(data, op.axis)
    primitive = optimized(onednn.batch_norm_training(_channels_second(op, data), not op.fix_gamma, op.eps))
    native = onednn.if_statistics_are_centred(primitive, -2, channels, op.eps)
    inputs = [Input(0, data), *dense_inputs(call, range(2 if op.fix_gamma else 1, 3))]
    return with_fallback(op, call, Plan(native, primitive.implementation, inputs, [data, *call.outputs[1:]]))


@onednn_kernel(BatchNormBackward, spins=True)
def batch_norm_backward(op: BatchNormBackward, call: Call) -> Plan:
    data = call.inputs[1]
    view, channels = _channels_second(op, data), _summed_channels(data, op.axis)
    primitive = optimized(onednn.batch_norm_backward(view, not op.fix_gamma, op.use_global_stats, op.eps))
    inputs = [Input(0, data), Input(1, data), *dense_inputs(call, range(3 if op.fix_gamma else 2, 5))]
    native = onednn.if_statistics_are_centred(primitive, len(inputs) - 2, channels, op.eps)
    return with_fallback(op, call, Plan(native, primitive.implementation, inputs, [data, *call.outputs[1:]]))


@onednn_kernel(LayerNorm)
def layer_norm(op: LayerNorm, call: Call) -> Plan:
    _refuse_statistics(op)
    data = call.inputs[0]
    rows = rows_along(data, op.axis)
    primitive = optimized(onednn.layer_norm(rows, op.eps))
    native = onednn.if_rows_are_centred(primitive, 0, rows.shape[0], rows.shape[1], op.eps)
    return with_fallback(op, call, Plan(native, primitive.implementation, outputs=[data]))


@onednn_kernel(LayerNormBackward, storage=Storage.DENSE)
def layer_norm_backward(op: LayerNormBackward, call: Call) -> Plan:
    rows = rows_along(call.inputs[1], -1)
    length = _summed_channels(rows, -1)
    primitive = optimized(onednn.layer_norm_backward(rows, op.eps))
    native = onednn.if_rows_are_centred(primitive, 1, rows.shape[0], length, op.eps)
    return with_fallback(op, call, Plan(native, primitive.implementation))


@onednn_kernel(SoftmaxBackward)
def softmax_backward(op: SoftmaxBackward, call: Call) -> Plan:
    if op.scale != 1:
        raise UnsupportedError(f"the data was scaled by {op.scale:g}, and oneDNN's softmax takes no scale")
    result = call.inputs[1]
    rows = rows_along(result, op.axis)
    primitive = optimized(onednn.softmax_backward(rows, op.logarithm))
    plan = Plan(primitive, primitive.implementation, [Input(1, result), Input(0, result)], [result])
    if not op.logarithm:
        return plan
    # oneDNN's exp loses NaN.
    return with_fallback(op, call, plan._replace(native=if_finite(primitive, 0, rows)))


@onednn_kernel(LRN)
def lrn(op: LRN, call: Call) -> Plan:
    (data,) = call.inputs
    if op.alpha < 0 or not 1 / _LARGEST_BASE <= op.knorm <= _LARGEST_BASE:
        raise UnsupportedError(f"alpha is {op.alpha} and knorm is {op.knorm}, so oneDNN's power may be out of range")
    bound = math.sqrt(_LARGEST_BASE / max(op.alpha, 1 / _LARGEST_BASE))

    def build(source: Spec) -> Plan:
        primitive = optimized(onednn.lrn(source, op.nsize, op.alpha, op.beta, op.knorm))
        native = onednn.if_within(primitive, 0, flat(source).size, bound)
        return with_fallback(op, call, Plan(native, primitive.implementation, [Input(0, source)], [source]))

    # The kernel for dense data keeps a running sum, which one huge value or NaN spoils for all later channels.
    return first_supported(build, opaque_forms(data))


def _summed_channels(data: Spec, axis: int) -> int:
    """Return the extent of `axis`, if oneDNN can sum over the others. Its threads and lanes each take a part."""
    if (terms := data.size // data.shape[axis]) > 4 * MOST_TERMS:
        raise UnsupportedError(f"oneDNN's sum of {terms} values for each channel loses digits")
    return data.shape[axis]


def _channels_second(op: BatchNorm | BatchStatistics, data: Spec) -> Spec:
    """View `data` with the normalised axis second, as oneDNN wants it."""
    axis = op.axis % data.ndim
    if is_padded(data) and op.eps < np.finfo(data.dtype).tiny.item():
        raise UnsupportedError(f"eps is {op.eps}, which would put NaN in the padding of {data}")
    if data.layout and axis == 1:
        return data
    if is_blocked(data):
        raise UnsupportedError(f"axis is {axis}, but {data.layout_name} is blocked along axis 1")
    outer, channels, inner = around(data, axis).shape
    return Spec((outer, channels, 1, inner) if inner > 1 else (outer, channels), data.dtype)


def _refuse_statistics(op: BatchNorm | LayerNorm) -> None:
    if op.output_mean_var:
        raise UnsupportedError("output_mean_var is True, and oneDNN's statistics are not the ones that it asks for")
