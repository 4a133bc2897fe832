"""BatchNorm, LayerNorm and LRN."""

import numpy as np

from mxlite._core import onednn
from mxlite.backends.onednn.builder import UnsupportedError, dense_inputs, first_supported, onednn_kernel, optimized
from mxlite.backends.onednn.views import around, is_blocked, is_padded, opaque_forms, rows_along
from mxlite.dispatch import Call, Input, Plan, Spec
from mxlite.ops.normalization import LRN, BatchNorm, LayerNorm


@onednn_kernel(BatchNorm)
def batch_norm(op: BatchNorm, call: Call) -> Plan:
    _refuse_statistics(op)
    data = call.inputs[0]
    axis = op.parameter_axis(data)
    if is_padded(data) and op.eps < np.finfo(data.dtype).tiny.item():
        raise UnsupportedError(f"eps is {op.eps}, which would put NaN in the padding of {data}")
    if data.layout and axis == 1:
        view = data
    elif is_blocked(data):
        raise UnsupportedError(f"axis is {axis}, but {data.layout_name} is blocked along axis 1")
    else:
        outer, channels, inner = around(data, axis).shape
        view = Spec((outer, channels, 1, inner) if inner > 1 else (outer, channels), data.dtype)
    primitive = optimized(onednn.batch_norm(view, not op.fix_gamma, op.eps))
    parameters = dense_inputs(call, range(2 if op.fix_gamma else 1, 5))
    return Plan(primitive, primitive.implementation, [Input(0, data), *parameters], [data])


@onednn_kernel(LayerNorm)
def layer_norm(op: LayerNorm, call: Call) -> Plan:
    _refuse_statistics(op)
    data = call.inputs[0]
    primitive = optimized(onednn.layer_norm(rows_along(data, op.axis), op.eps))
    return Plan(primitive, primitive.implementation, outputs=[data])


@onednn_kernel(LRN)
def lrn(op: LRN, call: Call) -> Plan:
    (data,) = call.inputs

    def build(source: Spec) -> Plan:
        primitive = optimized(onednn.lrn(source, op.nsize, op.alpha, op.beta, op.knorm))
        return Plan(primitive, primitive.implementation, [Input(0, source)], [source])

    # The kernel for dense data keeps a running sum, which one huge value or NaN spoils for all later channels.
    return first_supported(build, opaque_forms(data))


def _refuse_statistics(op: BatchNorm | LayerNorm) -> None:
    if op.output_mean_var:
        raise UnsupportedError("output_mean_var is True, and oneDNN's statistics are not the ones that it asks for")
